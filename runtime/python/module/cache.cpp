// The classes `kernary.Cache` and `kernary.Op`.

#include "runtime/python/module/cache.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "cache/base/quantities.h"
#include "cache/base/text.h"
#include "runtime/api/op_access.h"
#include "runtime/jit/engine.h"
#include "runtime/python/interop/frameworks.h"
#include "runtime/python/interop/gil.h"
#include "runtime/python/module/op_type.h"
#include "runtime/python/module/values.h"

namespace kernary::python {
namespace {

using namespace nb::literals;

OnMiss policy_named(std::string_view name) {
  if (name == "compile") return OnMiss::compile;
  if (name == "background") return OnMiss::background;
  if (name == "error") return OnMiss::error;
  if (name == "fallback") return OnMiss::fallback;
  fail(R"(on_miss must be "compile", "background", "error" or "fallback", not "{}")", name);
}

std::shared_ptr<Engine> start_engine(CacheOptions options) {
  const ReleasedGil released;
  // Its destructor waits for a background build and for uploads.
  return {new Engine(std::move(options)), [](Engine* engine) {
            std::optional<nb::gil_scoped_acquire> held;
            std::optional<ReleasedGil> lent;
            if (nb::is_alive()) {
              held.emplace();
              lent.emplace();
            }
            std::default_delete<Engine>()(engine);
          }};
}

std::uint64_t cache_size_of(nb::handle given) {
  if (given.is_none()) return 0;
  const std::int64_t bytes = parse_size(nb::str(given).c_str(), "cache_size");
  if (bytes == 0) fail("cache_size must be more than 0");
  return bytes;
}

void construct(PythonCache* self, nb::handle dir, nb::handle bundles, nb::handle kernels,
               std::string_view on_miss, const std::optional<std::string>& remote,
               nb::handle record, nb::handle trust, nb::handle sign, bool allow_unsigned,
               nb::handle cache_size) {
  CacheOptions options = build_options(dir, kernels, remote, trust, sign, allow_unsigned);
  const OnMiss policy = options.on_miss = policy_named(on_miss);
  options.bundles = paths_of(bundles, "bundles");
  if (!record.is_none()) options.record = path_of(record, "record");
  options.cache_size = cache_size_of(cache_size);
  new (self) PythonCache{start_engine(std::move(options)), policy};
}

nb::object op_named(PythonCache& cache, const nb::str& name) {
  if (PyObject* known = PyDict_GetItem(cache.ops.ptr(), name.ptr())) return nb::borrow(known);
  OpSlot& slot = cache.engine->op(nb::cast<std::string_view>(name));
  nb::object op = make_op(OpAccess::make(cache.engine, slot));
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
  all["upgrades"] = counts.upgrades;
  all["fallbacks"] = fallback_count;
  all["misses_by_reason"] = misses;
  all["fallbacks_by_reason"] = fallbacks;
  return all;
}

}  // namespace

CacheOptions build_options(nb::handle dir, nb::handle kernels,
                           const std::optional<std::string>& remote, nb::handle trust,
                           nb::handle sign, bool allow_unsigned) {
  CacheOptions options;
  if (!dir.is_none()) options.dir = path_of(dir, "dir");
  options.kernels = paths_of(kernels, "kernels");
  options.remote = remote.value_or("");
  if (!trust.is_none()) {
    for (const std::filesystem::path& key : paths_of(trust, "trust")) options.trust.push_back(key);
  }
  if (!sign.is_none()) {
    options.sign = path_of(sign, "sign");
    if (options.sign.empty()) fail("the path of a secret key is empty");
  }
  options.allow_unsigned = allow_unsigned;
  return options;
}

void define_cache(nb::module_& module) {
  nb::class_<PythonCache>(module, "Cache", nb::is_weak_referenceable(),
                          "Finds, loads and builds kernels. Any number of threads may use one.")
      .def("__init__", construct, "dir"_a = nb::none(), "bundles"_a = nb::tuple(),
           "kernels"_a = nb::tuple(), "on_miss"_a = "compile", "remote"_a = nb::none(),
           nb::kw_only(), "record"_a = nb::none(), "trust"_a.none() = nb::tuple(),
           "sign"_a = nb::none(), "allow_unsigned"_a = false, "cache_size"_a = nb::none())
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
