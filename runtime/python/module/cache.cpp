// The classes `kernary.Cache` and `kernary.Op`.

#include "runtime/python/module/cache.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "cache/base/quantities.h"
#include "cache/base/text.h"
#include "runtime/jit/engine.h"
#include "runtime/python/interop/frameworks.h"
#include "runtime/python/module/gil.h"
#include "runtime/python/module/op_type.h"
#include "runtime/python/module/values.h"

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

/// A child of `multiprocessing` runs no exit handlers but those of the module `threading`.
void flush_uploads_when_threads_end() {
  static bool is_registered = false;
  if (std::exchange(is_registered, true)) return;
  try {
    nb::module_::import_("threading").attr("_register_atexit")(nb::cpp_function([] {
      const ReleasedGil released;
      remote::Uploader::flush_all();
    }));
  } catch (const nb::python_error&) {  // NOLINT(bugprone-empty-catch)
    // They have run already, or this Python lacks that private function.
  }
}

std::uint64_t cache_size_of(nb::handle given) {
  if (given.is_none()) return 0;
  const std::int64_t bytes = parse_size(nb::str(given).c_str(), "cache_size");
  if (bytes == 0) fail("cache_size must be more than 0");
  return bytes;
}

void construct(PythonCache* self, const std::optional<Path>& dir, nb::handle bundles,
               nb::handle kernels, std::string_view on_miss,
               const std::optional<std::string>& remote, const std::optional<Path>& record,
               nb::handle trust, const std::optional<Path>& sign, nb::handle cache_size) {
  if (sign && sign->empty()) fail("the path of a secret key is empty");
  const OnMiss policy = policy_named(on_miss);
  const std::vector<Path> trusted =
      trust.is_none() ? std::vector<Path>() : paths_of(trust, "trust");
  new (self) PythonCache{start_engine({.dir = dir.value_or(Path()),
                                       .bundles = paths_of(bundles, "bundles"),
                                       .kernels = paths_of(kernels, "kernels"),
                                       .on_miss = policy,
                                       .record = record.value_or(Path()),
                                       .cache_size = cache_size_of(cache_size),
                                       .remote = remote.value_or(""),
                                       .trust = {trusted.begin(), trusted.end()},
                                       .sign = sign.value_or(Path())}),
                         policy};
  if (self->engine->has_remote()) flush_uploads_when_threads_end();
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
           nb::kw_only(), "record"_a = nb::none(), "trust"_a.none() = nb::tuple(),
           "sign"_a = nb::none(), "cache_size"_a = nb::none())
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
