#pragma once

#include <Python.h>
#include <unistd.h>

namespace kernary::python {

/// Lets other Python threads run for the life of a local variable.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // An interpreter that is exiting ends a daemon thread here, by unwinding its stack. That
      // would abort the process, so the thread stays where it is, as it does from Python 3.14 on.
      while (true) ::pause();
    }
  }

 private:
  PyThreadState* state_;
};

}  // namespace kernary::python
