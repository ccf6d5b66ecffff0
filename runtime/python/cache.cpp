// The classes `kernary.Cache` and `kernary.Op`.

#include "runtime/python/cache.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "cache/text.h"
#include "runtime/engine.h"
#include "runtime/python/frameworks.h"
#include "runtime/python/gil.h"
#include "runtime/python/op_type.h"
#include "runtime/python/values.h"

namespace kernary::python {
namespace {

using namespace nb::literals;
using Path = std::filesystem::path;

OnMiss policy_named(std::string_view name) {
  if (name == "compile") return OnMiss::compile;
  if (name == "background") return OnMiss::background;
  if (name == "error") return OnMiss::error;
  fail(R"(on_miss must be "compile", "background" or "error", not "{}")", name);
}

std::shared_ptr<Engine> start_engine(CacheOptions options) {
  const ReleasedGil released;
  return std::make_shared<Engine>(std::move(options));
}

void construct(PythonCache* self, const std::optional<Path>& dir, nb::handle bundles,
               nb::handle kernels, std::string_view on_miss,
               const std::optional<std::string>& remote, const std::optional<Path>& record,
               nb::handle trust, const std::optional<Path>& sign,
               std::optional<std::int64_t> cache_size) {
  if (cache_size.value_or(1) <= 0) fail("cache_size must be more than 0");
  if (sign && sign->empty()) fail("the path of a secret key is empty");
  const OnMiss policy = policy_named(on_miss);
  const std::vector<Path> trusted = paths_of(trust, "trust");
  new (self)
      PythonCache{start_engine({.dir = dir.value_or(Path()),
                                .bundles = paths_of(bundles, "bundles"),
                                .kernels = paths_of(kernels, "kernels"),
                                .on_miss = policy,
                                .record = record.value_or(Path()),
                                .cache_size = static_cast<std::uint64_t>(cache_size.value_or(0)),
                                .remote = remote.value_or(""),
                                .trust = {trusted.begin(), trusted.end()},
                                .sign = sign.value_or(Path())}),
                  policy};
}

nb::object op_named(PythonCache& cache, const nb::str& name) {
  if (PyObject* known = PyDict_GetItem(cache.ops.ptr(), name.ptr())) return nb::borrow(known);
  OpSlot& slot = cache.engine->op(nb::cast<std::string_view>(name));
  nb::object op = make_op({cache.engine, &slot});
  cache.ops[name] = op;
  return op;
}

nb::object explain(const PythonCache& cache, std::string_view call) {
  Explanation explanation;
  {
    const ReleasedGil released;
    explanation = cache.engine->explain(call);
  }
  return to_python(explanation);
}

void preload(const PythonCache& cache, const std::optional<std::string>& call,
             std::string_view device) {
  const ReleasedGil released;
  if (!call) return cache.engine->preload_bundles(parse_device(device));
  cache.engine->preload(*call);
}

nb::dict stats(const PythonCache& cache) {
  const Stats counts = cache.engine->stats();
  nb::dict misses;
  for (const auto& [field, count] : counts.misses_by_reason)
    misses[text_of(to_string(field))] = count;
  nb::dict fallbacks;
  std::uint64_t fallback_count = 0;
  for (std::size_t reason = 0; reason < reason_names.size(); ++reason) {
    const std::uint64_t count = (*cache.fallbacks)[reason];
    if (count != 0) fallbacks[text_of(reason_names[reason])] = count;
    fallback_count += count;
  }
  nb::dict all;
  all["hits"] = counts.hits;
  all["misses"] = counts.misses;
  all["compiles"] = counts.compiles;
  all["fallbacks"] = fallback_count;
  all["misses_by_reason"] = misses;
  all["fallbacks_by_reason"] = fallbacks;
  return all;
}

}  // namespace

void define_cache(nb::module_& module) {
  nb::class_<PythonCache>(module, "Cache", nb::is_weak_referenceable(),
                          "Finds, loads and builds kernels. Any number of threads may use one.")
      .def("__init__", construct, "dir"_a = nb::none(), "bundles"_a = nb::tuple(),
           "kernels"_a = nb::tuple(), "on_miss"_a = "compile", "remote"_a = nb::none(),
           nb::kw_only(), "record"_a = nb::none(), "trust"_a = nb::tuple(), "sign"_a = nb::none(),
           "cache_size"_a = nb::none())
      .def("op", op_named, "name"_a, "Raises if there is no such op.")
      .def("explain", explain, "call"_a,
           "Looks up a call in the notation. Compiles, loads and runs nothing.")
      .def("preload", preload, "call"_a = nb::none(), nb::kw_only(), "device"_a = "cpu",
           "Loads one call's kernel now, or else every entry of the bundles for the device.")
      .def(
          "wait",
          [](const PythonCache& cache) {
            const ReleasedGil released;
            cache.engine->wait();
          },
          "Returns when no background build or upload is left.")
      .def("stats", stats, "Counts since the cache was made.");
}

}  // namespace kernary::python
