#pragma once

#include <kernary/kernary.h>

namespace kernary::test {

/// Declares the row op `add_rms_norm`, as in docs/forms.md, and the elementwise op `split`.
extern const char* const several_results_source;

/// Runs both in several layouts, and fails the test where one departs from a plain loop.
void check_several_results(const Cache& cache, Device device);

}  // namespace kernary::test
