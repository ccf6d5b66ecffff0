#include "runtime/python/module/bundles.h"

#include <kernary/bundle.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "cache/base/text.h"
#include "runtime/python/interop/frameworks.h"
#include "runtime/python/interop/gil.h"
#include "runtime/python/module/cache.h"
#include "runtime/python/module/values.h"

namespace kernary::python {
namespace {

Manifest read_manifest_file(nb::handle file) {
  const std::filesystem::path path = path_of(file, "manifest");
  const ReleasedGil released;
  return read_manifest(path);
}

nb::dict build_bundle(Manifest manifest, nb::handle output, nb::handle targets, nb::handle kernels,
                      nb::handle ignore, std::optional<int> jobs, nb::handle dir,
                      const std::optional<std::string>& shard,
                      const std::optional<std::string>& remote, nb::handle trust, nb::handle sign,
                      bool allow_unsigned) {
  if (jobs && *jobs < 1) fail("jobs must be 1 or more, not {}", *jobs);
  const std::filesystem::path path = path_of(output, "output");
  const PrecompileOptions options{
      .targets = strings_of(targets),
      .ignore = strings_of(ignore),
      .jobs = jobs.value_or(0),
      .shard = shard ? Shard::parse(*shard) : Shard(),
      .cache = build_options(dir, kernels, remote, trust, sign, allow_unsigned)};
  BundleSummary summary;
  {
    const ReleasedGil released;
    summary = precompile(std::move(manifest), path, options);
  }
  nb::dict built;
  built["entries"] = summary.entries;
  built["artifacts"] = summary.artifacts;
  built["compiles"] = summary.compiles;
  built["targets"] = texts_of(summary.targets);
  built["weights"] = summary.weights;
  return built;
}

std::string generalize_to_json(nb::handle recordings, nb::handle kernels) {
  const std::vector<std::filesystem::path> files = paths_of(recordings, "recordings");
  const CacheOptions options{.kernels = paths_of(kernels, "kernels")};
  const ReleasedGil released;
  std::vector<Manifest> manifests;
  manifests.reserve(files.size());
  for (const std::filesystem::path& file : files) manifests.push_back(read_manifest(file));
  return to_json(generalize(manifests, options).manifest);
}

}  // namespace

void define_bundles(nb::module_& module) {
  using namespace nb::literals;
  const nb::class_<Manifest> manifest_type(module, "Manifest");
  module.def("read_manifest", read_manifest_file);
  module.def("parse_manifest", [](std::string json) { return parse_manifest(std::move(json)); });
  module.def("precompile", build_bundle, "manifest"_a, "output"_a.none(), "targets"_a, "kernels"_a,
             "ignore"_a, "jobs"_a.none(), "dir"_a.none(), "shard"_a.none(), "remote"_a.none(),
             "trust"_a.none(), "sign"_a.none(), "allow_unsigned"_a);
  module.def("generalize", generalize_to_json);
}

}  // namespace kernary::python
