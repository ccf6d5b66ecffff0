#pragma once

#include <kernary/cache.h>
#include <nanobind/nanobind.h>

#include <memory>
#include <optional>
#include <string>

#include "runtime/python/torch_adapter/fallbacks.h"

namespace kernary::python {

/// `kernary.Cache`.
struct PythonCache {
  std::shared_ptr<Engine> engine;
  OnMiss on_miss;
  std::shared_ptr<Fallbacks> fallbacks = std::make_shared<Fallbacks>();
  nanobind::dict ops;  ///< Those that were asked for, by name.
};

/// The options that `Cache` and `precompile` share, from their Python arguments.
CacheOptions build_options(nanobind::handle dir, nanobind::handle kernels,
                           const std::optional<std::string>& remote, nanobind::handle trust,
                           nanobind::handle sign, bool allow_unsigned);

void define_cache(nanobind::module_& module);

}  // namespace kernary::python
