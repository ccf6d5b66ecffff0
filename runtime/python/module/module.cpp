// kernary._core: the functions that belong to no class, and the module itself.

#include <kernary/checks.h>
#include <kernary/current_stream.h>
#include <kernary/groups.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <sys/syscall.h>

#include <deque>

#include "cache/base/interruption.h"
#include "runtime/python/interop/frameworks.h"
#include "runtime/python/interop/gil.h"
#include "runtime/python/module/accelerate.h"
#include "runtime/python/module/bundles.h"
#include "runtime/python/module/cache.h"
#include "runtime/python/module/declarations.h"
#include "runtime/python/module/op_type.h"
#include "runtime/python/module/profiler.h"
#include "runtime/python/module/values.h"
#include "runtime/python/torch_adapter/adapter.h"

namespace kernary::python {
namespace {

using namespace nb::literals;

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    set_python_error(error);
  }
}

/// Python runs its signal handlers on the main thread alone.
bool has_signal_handler_raised() {
  if (::syscall(SYS_gettid) != ::getpid()) return false;
  const nb::gil_scoped_acquire gil;
  return PyErr_CheckSignals() != 0;
}

void synchronize_device(nb::handle device) {
  const Device parsed = parse_device(nb::str(device).c_str());
  const ReleasedGil released;
  synchronize(parsed);
}

/// The positions in each group. An item of a list is None, or the names of a dtype and a device.
std::vector<std::vector<std::size_t>> group_positions(const nb::list& lists) {
  std::deque<TensorView> tensors;
  std::vector<TensorList> views;
  for (const nb::handle list : lists) {
    views.emplace_back();
    for (const nb::handle item : list) {
      if (!item.is_none()) {
        tensors.emplace_back(static_cast<const void*>(nullptr),
                             parse_dtype(nb::cast<std::string>(item[0])), Ints(),
                             TensorOptions{.device = parse_device(nb::cast<std::string>(item[1]))});
      }
      views.back().push_back(item.is_none() ? nullptr : &tensors.back());
    }
  }
  std::vector<std::vector<std::size_t>> positions;
  for (auto& [key, group] : group_by_device_and_dtype(views, true)) {
    positions.push_back(std::move(group.indices));
  }
  return positions;
}

void define_checks(nb::module_& module) {
  module.def("differences", [](std::string_view guard, std::string_view call, nb::handle kernels,
                               nb::handle bundles) {
    return to_python(testing::differences(
        guard, call, {paths_of(kernels, "kernels"), paths_of(bundles, "bundles")}));
  });
  module.def("uncovered", [](nb::handle bundle, nb::handle calls, nb::handle kernels) {
    return texts_of(testing::uncovered(path_of(bundle, "bundle"), strings_of(calls),
                                       paths_of(kernels, "kernels")));
  });
  module.def("read_calls",
             [](nb::handle path) { return texts_of(testing::read_calls(path_of(path, "path"))); });
  nb::class_<testing::CompileCounter>(module, "CompileCounter")
      .def(nb::init<>())
      .def("count", &testing::CompileCounter::count)
      .def("last", &testing::CompileCounter::last);
}

}  // namespace
}  // namespace kernary::python

NB_MODULE(_core, module) {
  using namespace kernary::python;
  // A cache that a daemon thread or a traceback still holds at exit is no fault.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  kernary::set_interruption_check(has_signal_handler_raised);
  module.attr("__version__") = KERNARY_VERSION;
  module.def("synchronize", synchronize_device, "device"_a = "cuda",
             "Waits for a GPU's work. Raises if any failed, or if a kernel reported bad data.");
  define_accelerate(module);
  define_bundles(module);
  define_cache(module);
  define_declarations(module);
  define_checks(module);
  define_dlpack(module);
  define_op(module);
  define_profiler(module);
  module.def("group_positions", group_positions);
  for (const char* name : {"Cache", "Profiler", "Tensor"})
    module.attr(name).attr("__module__") = "kernary";
}
