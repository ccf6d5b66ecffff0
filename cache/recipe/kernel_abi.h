/* How the runtime calls a CPU kernel. Stored kernels rely on this: add versions, never edit one. */
#pragma once

#define KERNARY_KERNEL_ABI_VERSION 2

/* Since version 2, `operands[-1].pointer` is the address of an i32 that starts as 0. A kernel sets
 * it to this if its body divides an integer by zero. A kernel of version 1 never looks there. */
#define KERNARY_DIVISION_BY_ZERO 1
/* For a failed assertion it is set to this plus the line. */
#define KERNARY_FAILED_ASSERTION 2

/* A launch's operand. Its recipe says which member is live. */
union KernaryOperand {
  void* pointer;
  __INT64_TYPE__ integer;
  double real;
};

/* Does the units of work from `begin` up to `end`, where begin < end. The runtime splits a launch
 * among threads, so separate ranges must write separate memory. */
/* NOLINTNEXTLINE(modernize-use-using): this header is also C. */
typedef void (*KernaryKernel)(const union KernaryOperand* operands, const __INT64_TYPE__* integers,
                              __INT64_TYPE__ begin, __INT64_TYPE__ end);
