// Makes integer division safe. A zero divisor sets the kernel's fault word, and the lowest value
// divided by -1 wraps. Call the three functions in this order.
//
// Divisors are first only marked, and the checks are added once dead code has gone. A row op runs
// its body in several passes, and an early pass may divide by a sum that is still 0 and drop the
// result.
#pragma once

#include <llvm/IR/Module.h>

namespace kernary::worker {

/// Call before inlining. It leaves out the loop templates, whose divisors are never 0.
void mark_divisors(llvm::Module& module);

/// Lets the optimiser see the divisors that inlining has made constant.
void unmark_constant_divisors(llvm::Module& module);

/// Replaces the marks by checks, and has a failed `assert` set the same word. Returns whether there
/// were any.
bool check_marked_divisors(llvm::Module& module);

}  // namespace kernary::worker
