#pragma once

// The C++ API, except for <kernary/dlpack.h> and <kernary/testing.h>.

#include <kernary/bundle.h>          // IWYU pragma: export
#include <kernary/cache.h>           // IWYU pragma: export
#include <kernary/current_stream.h>  // IWYU pragma: export
#include <kernary/error.h>           // IWYU pragma: export
#include <kernary/groups.h>          // IWYU pragma: export
#include <kernary/invocation.h>      // IWYU pragma: export
#include <kernary/op.h>              // IWYU pragma: export
#include <kernary/profiler.h>        // IWYU pragma: export
#include <kernary/tensor.h>          // IWYU pragma: export
