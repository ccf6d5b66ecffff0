#pragma once

#include <random>
#include <string>
#include <vector>

#include "tests/support/reference.h"

namespace kernary::test {

/// Declares `centred_scan`, a row op that reduces before, within and after a scan.
extern const char* const centred_scan_source;

/// The guards of `op(x, 1)` that leave the sizes of `x` open, with and without its strides.
std::string symbolic_row_guards(const std::string& op, DType dtype, Device device);

/// Draws a batch of rows, and fails the test unless `op(x, 1)` gives each row the bits that it has
/// alone: under every cache, and in several layouts of the batch.
void check_rows_keep_their_bits(std::mt19937& random, const std::vector<Cache>& caches,
                                const std::string& op, const TensorMeta& meta);

}  // namespace kernary::test
