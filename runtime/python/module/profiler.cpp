// The class `kernary.Profiler`.

#include "runtime/python/module/profiler.h"

#include <kernary/profiler.h>

#include <chrono>
#include <optional>
#include <vector>

#include "cache/base/text.h"
#include "runtime/python/interop/frameworks.h"
#include "runtime/python/module/values.h"

namespace kernary::python {
namespace {

/// A `Profiler` that runs only inside a `with` block, and then keeps what it saw.
class PythonProfiler {
 public:
  void start() {
    if (running_) fail("this Profiler is already running");
    running_.emplace();
  }

  void stop() {
    finished_ = ops();
    running_.reset();
  }

  [[nodiscard]] std::vector<OpProfile> ops() const {
    return running_ ? running_->ops() : finished_;
  }

 private:
  std::optional<Profiler> running_;
  std::vector<OpProfile> finished_;
};

/// For an op or for one of its launches.
template <class Profile>
nb::dict totals_of(const Profile& profile) {
  nb::dict totals;
  totals["calls"] = profile.calls;
  totals["seconds"] = std::chrono::duration<double>(profile.total).count();
  return totals;
}

nb::dict profiles_by_op(const PythonProfiler& profiler) {
  nb::dict all;
  for (const OpProfile& op : profiler.ops()) {
    nb::list launches;
    for (const LaunchProfile& launch : op.launches) {
      const nb::dict totals = totals_of(launch);
      totals["function"] = text_of(launch.function);
      launches.append(totals);
    }
    const nb::dict totals = totals_of(op);
    totals["launches"] = launches;
    all[text_of(op.op)] = totals;
  }
  return all;
}

}  // namespace

void define_profiler(nb::module_& module) {
  nb::class_<PythonProfiler>(module, "Profiler",
                             "Counts and times every call in the process during a `with` block.")
      .def(nb::init<>())
      .def("__enter__",
           [](nb::pointer_and_handle<PythonProfiler> self) {
             self.p->start();
             return nb::borrow(self.h);
           })
      .def("__exit__", [](PythonProfiler& self, const nb::args& /*exception*/) { self.stop(); })
      .def("__str__", [](const PythonProfiler& self) { return text_of(to_string(self.ops())); })
      .def("ops", profiles_by_op, "The calls, seconds and launches of each op, slowest first.");
}

}  // namespace kernary::python
