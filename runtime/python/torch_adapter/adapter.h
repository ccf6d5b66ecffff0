#pragma once

#include <kernary/cache.h>
#include <kernary/invocation.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/python/torch_adapter/fallbacks.h"

// The boundary between the extension module and the adapter, which `python -m kernary.torch build`
// compiles against the installed PyTorch. This header includes none of PyTorch's.

namespace kernary::python {

/// How the calls of one ATen overload become calls of an op. kernary/torch/_routes.py makes these.
struct Route {
  /// One of the overload's parameters.
  struct Parameter {
    enum class Passing : std::uint8_t {
      positional,
      named,
      ignored,
      must_be_off,  ///< The op lacks it, and serves only calls in which it is none or false.
    };
    /// What PyTorch expects of the argument, beyond its type.
    enum class Role : std::uint8_t {
      plain,
      number,          ///< A number that must fit the tensors' dtype.
      operand_number,  ///< Likewise, and PyTorch treats it as a 0-dim operand.
      mask,            ///< A bool tensor that takes no part in type promotion.
      zero_dim,        ///< A tensor that must have no dimensions.
      step_counts,     ///< Tensors whose dtype is unrelated to that of the others.
    };
    Passing passing;
    Role role;
    std::string name;
  };

  /// Where PyTorch is stricter than the op, or lays its result out in another way.
  struct Rules {
    bool one_dtype = false;  ///< Tensors and any `dtype` argument must all agree.
    bool floats_only = false;
    bool no_bools = false;
    bool contiguous_input = false;
    bool contiguous_result = false;  ///< Otherwise a result is laid out like the inputs.
    bool fails_on_integers = false;  ///< The kernel can report bad data, such as a zero divisor.
    bool has_correction = false;     ///< PyTorch warns if `correction` leaves no degree of freedom.
    std::optional<DType> out_dtype;  ///< If set, `out` must have it, and `one_dtype` skips `out`.
  };

  std::string name;  ///< Such as "aten::add_".
  std::string overload;
  Op op;
  std::vector<Parameter> parameters;
  Rules rules;
  bool self_is_out;  ///< The overload works in place, and the op does not.
};

/// All that one `accelerate` block asks for.
struct Takeover {
  std::vector<Route> routes;
  const Executor* executor;  ///< PyTorch's threads and streams.
  bool has_cuda;
  OnMiss on_miss;
  std::shared_ptr<Fallbacks> fallbacks;
};

/// What the adapter does for the module.
class Adapter {
 public:
  /// Puts the routes in PyTorch's dispatcher, in place of any earlier ones. Needs the GIL.
  virtual void take_over(Takeover takeover) = 0;
  /// Leaves the dispatcher as it was found. Needs the GIL.
  virtual void restore() = 0;
  /// Gives a new CPU `at::TensorBase` a block of Kernary's pool, if it is large enough.
  virtual void move_to_pool(const void* tensor) const = 0;

 protected:
  ~Adapter() = default;
};

/// What PyTorch's profiler calls a kernel. Not "kernary::", which is the custom op around it.
inline std::string event_name(std::string_view op) { return std::string("kernary.").append(op); }

// What the module does for the adapter.

/// Reads PyTorch's text for a tensor's keys. Throws if a kernel could not read such a tensor.
KERNARY_API DispatchKeySet readable_keys(std::string_view text);
/// Null if the pool does not serve this size, or has no memory.
KERNARY_API void* take_from_pool(std::size_t bytes);
KERNARY_API void return_to_pool(void* block);

/// Sets Python's error to the one that stands for a C++ exception. Needs the GIL.
KERNARY_API void set_python_error(const std::exception& error);

}  // namespace kernary::python

extern "C" KERNARY_API kernary::python::Adapter* kernary_torch_adapter();
