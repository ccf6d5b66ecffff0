#pragma once

#include <kernary/cache.h>
#include <nanobind/nanobind.h>

#include <memory>

#include "runtime/python/torch_adapter/fallbacks.h"

namespace kernary::python {

/// `kernary.Cache`.
struct PythonCache {
  std::shared_ptr<Engine> engine;
  OnMiss on_miss;
  std::shared_ptr<Fallbacks> fallbacks = std::make_shared<Fallbacks>();
  nanobind::dict ops;  ///< Those that were asked for, by name.
};

void define_cache(nanobind::module_& module);

}  // namespace kernary::python
