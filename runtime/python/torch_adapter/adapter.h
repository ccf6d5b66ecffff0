#pragma once

#include <kernary/cache.h>

#include <memory>
#include <string>
#include <vector>

#include "runtime/python/interop/framework.h"
#include "runtime/python/module/invocation.h"
#include "runtime/python/torch_adapter/fallbacks.h"

namespace kernary::python {

/// How the calls of one ATen overload become calls of an op.
struct Route {
  /// What becomes of one of the overload's arguments.
  struct Feed {
    enum class Role : std::uint8_t {
      positional,
      named,
      ignored,
      must_be_off,  ///< The op lacks it, and serves only calls in which it is none or false.
    };
    Role role;
    std::string name;
  };

  std::string name;  ///< Such as "aten::add_".
  std::string overload;
  Callee op;
  std::vector<Feed> feeds;
  bool self_is_out;  ///< The overload works in place, and the op does not.
};

/// All that one `accelerate` block asks for.
struct Takeover {
  std::vector<Route> routes;
  const TorchFramework* torch;
  bool has_cuda;
  OnMiss on_miss;
  std::shared_ptr<Fallbacks> fallbacks;
};

/// The part that is compiled against the installed PyTorch, from the sources in adapter/.
class Adapter {
 public:
  /// Puts the routes in PyTorch's dispatcher, in place of any earlier ones. Needs the GIL.
  virtual void take_over(Takeover takeover) = 0;
  /// Leaves the dispatcher as it was found. Needs the GIL.
  virtual void restore() = 0;

 protected:
  ~Adapter() = default;
};

}  // namespace kernary::python

extern "C" KERNARY_API kernary::python::Adapter* kernary_torch_adapter();
