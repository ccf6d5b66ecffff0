// Loads the adapter, and hands it what kernary.torch asks for.

#include "runtime/python/module/accelerate.h"

#include <dlfcn.h>

#include "cache/base/text.h"
#include "runtime/jit/engine.h"
#include "runtime/python/interop/frameworks.h"
#include "runtime/python/module/cache.h"
#include "runtime/python/module/values.h"
#include "runtime/python/torch_adapter/adapter.h"

namespace kernary::python {
namespace {

Adapter* loaded = nullptr;

void load_adapter(nb::handle path) {
  if (loaded != nullptr) return;
  void* library = ::dlopen(path_of(path, "path").c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? ::dlsym(library, "kernary_torch_adapter") : nullptr;
  if (entry == nullptr) {
    fail("cannot load the adapter: {}. Delete it, and run `python -m kernary.torch build`.",
         ::dlerror());  // NOLINT(concurrency-mt-unsafe): glibc keeps it for each thread.
  }
  loaded = reinterpret_cast<decltype(&kernary_torch_adapter)>(entry)();
}

std::string text(nb::handle object) { return nb::str(object).c_str(); }

Route::Feed feed_of(nb::handle feed) {
  using enum Route::Feed::Role;
  const std::string role = text(feed[0]);
  if (role == "positional") return {positional, ""};
  if (role == "named") return {named, text(feed[1])};
  return {role == "ignored" ? ignored : must_be_off, ""};
}

void take_over(const PythonCache& cache, const nb::list& routes, bool has_cuda) {
  Takeover takeover{{}, &pytorch(), has_cuda, cache.on_miss, cache.fallbacks};
  for (const nb::handle route : routes) {
    std::vector<Route::Feed> feeds;
    for (const nb::handle feed : nb::list(route.attr("feeds"))) feeds.push_back(feed_of(feed));
    takeover.routes.push_back({text(route.attr("name")),
                               text(route.attr("overload")),
                               {cache.engine, &cache.engine->op(text(route.attr("op")))},
                               std::move(feeds),
                               nb::cast<bool>(route.attr("self_is_out"))});
  }
  loaded->take_over(std::move(takeover));
}

}  // namespace

void define_accelerate(nb::module_& module) {
  module.def("load_adapter", load_adapter);
  module.def("has_adapter", [] { return loaded != nullptr; });
  module.def("take_over", take_over);
  module.def("restore", [] { loaded->restore(); });
}

}  // namespace kernary::python
