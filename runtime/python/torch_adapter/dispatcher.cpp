// Puts kernels in PyTorch's dispatcher, and takes them out again.
//
// Each kernel is registered under the very key that PyTorch's own has, even where that is an alias
// for all backends. PyTorch's Python dispatcher and `torch.export` ask which keys have kernels, and
// remember the answer. A new key would change their graphs, and crash them once it was removed.

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/ScopeExit.h>
#include <kernary/error.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <functional>
#include <map>
#include <unordered_map>

#include "runtime/python/torch_adapter/boxed_call.h"
#include "runtime/python/torch_adapter/interpreter.h"
#include "runtime/python/torch_adapter/tensors.h"

namespace kernary::adapter {
namespace {

using c10::DispatchKey;
using python::Takeover;

using BoxedKernel =
    std::function<void(const c10::OperatorHandle&, c10::DispatchKeySet, torch::jit::Stack*)>;

/// The kernel that a call with this key runs now.
template <class Handle>
BoxedKernel current_kernel(const Handle& op, DispatchKey key) {
  const auto boxed = [](const auto& kernel) {
    return [kernel](const auto&... arguments) { kernel.callBoxed(arguments...); };
  };
  if constexpr (requires { op.lookup(c10::DispatchKeySet(key)); }) {
    return boxed(op.lookup(c10::DispatchKeySet(key)));
  } else {
    // An older PyTorch has only this way, which leaks a token each time. So it is asked again only
    // when the op's registrations have changed.
    static auto& known = *new std::map<std::pair<std::string, DispatchKey>, BoxedKernel>;
    BoxedKernel& kernel = known[{op.dumpState(), key}];
    if (!kernel) kernel = boxed(op.getComputedKernelForDispatchKey(key));
    return kernel;
  }
}

/// What one of our kernels stands in for.
struct Replaced {
  BoxedKernel kernel;
  std::size_t route;
};

using ReplacedKernels = std::unordered_map<std::uint64_t, Replaced>;

std::uint64_t id_of(const c10::OperatorHandle& op, DispatchKey key) {
  return (std::bit_cast<std::uint64_t>(&op.operator_name()) << 10) + static_cast<unsigned>(key);
}

struct State {
  std::shared_ptr<const ReplacedKernels> replaced;
  std::optional<Takeover> takeover;  ///< Unset once the last block has ended.
};

/// PyTorch swaps kernels with no lock, while other threads may be calling them. So ours have no
/// state of their own, and each call holds on to this. Never destroyed: threads outlive statics.
auto& current = *new std::atomic<std::shared_ptr<const State>>;

/// A forked child, such as a data loader's worker, leaves its parent's block to PyTorch.
std::atomic<bool> has_forked = false;

/// What PyTorch's kernel does to serve a call, such as a cast, is PyTorch's too.
thread_local bool is_falling_back = false;

bool is_on_cpu_or_cuda(c10::DispatchKeySet keys) {
  const c10::BackendComponent backend = keys.highestBackendKey();
  return backend == c10::BackendComponent::CPUBit || backend == c10::BackendComponent::CUDABit;
}

/// Whether a mode, a transform or autocast must see the ops that a composite one is made of.
bool has_watchers(c10::DispatchKeySet keys) {
  const DispatchKey next = (keys & c10::after_ADInplaceOrView_keyset).highestPriorityTypeId();
  if (next != DispatchKey::CUDA) return next != DispatchKey::CPU;
  return !c10::impl::tls_is_dispatch_key_excluded(DispatchKey::AutocastCUDA);
}

std::optional<python::Reason> serve(const Takeover& takeover, std::size_t route, bool is_composite,
                                    const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                                    torch::jit::Stack& stack) {
  if (has_forked.load(std::memory_order_relaxed)) return python::Reason::fork;
  if (is_composite && has_watchers(keys)) return python::Reason::keys;
  try {
    return BoxedCall(takeover.routes[route], op.schema(), stack).serve(takeover, is_composite);
  } catch (const Error& error) {
    raise_through_torch(error);
  }
}

void dispatch(DispatchKey key, const c10::OperatorHandle& op, c10::DispatchKeySet keys,
              torch::jit::Stack* stack) {
  const std::shared_ptr<const State> state = current;
  const auto& [original, route] = state->replaced->at(id_of(op, key));
  const std::optional<Takeover>& takeover = state->takeover;
  if (!takeover || is_falling_back || !is_on_cpu_or_cuda(keys)) return original(op, keys, stack);

  const bool is_composite = key == DispatchKey::CompositeImplicitAutograd;
  const auto reason = serve(*takeover, route, is_composite, op, keys, *stack);
  if (!reason) return;
  ++(*takeover->fallbacks)[static_cast<std::size_t>(*reason)];
  is_falling_back = !is_composite;
  const auto reset = c10::make_scope_exit([] { is_falling_back = false; });
  original(op, keys, stack);
}

template <DispatchKey key>
void kernel(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  dispatch(key, op, keys, stack);
}

struct Override {
  c10::OperatorHandle op;
  DispatchKey key;
  c10::KernelFunction kernel;
};

/// Works out every override before any is registered, since a kernel under one key can change what
/// another key runs.
class Overrides {
 public:
  template <DispatchKey dense, DispatchKey sparse, DispatchKey compressed>
  void add_backend(const c10::OperatorHandle& op, std::size_t route) {
    using enum DispatchKey;
    add_first_of<dense, CompositeExplicitAutogradNonFunctional, CompositeExplicitAutograd,
                 CompositeImplicitAutograd>(op, dense, route);
    // These calls are never served, but they are counted.
    add_first_of<sparse>(op, sparse, route);
    add_first_of<compressed>(op, compressed, route);
  }

  [[nodiscard]] const std::vector<Override>& all() const { return all_; }
  [[nodiscard]] std::shared_ptr<const ReplacedKernels> replaced() const { return replaced_; }

 private:
  /// The keys are in the order in which PyTorch looks for a kernel for `backend`.
  template <DispatchKey key, DispatchKey... others>
  void add_first_of(const c10::OperatorHandle& op, DispatchKey backend, std::size_t route) {
    if (op.hasKernelForDispatchKey(key)) {
      if (replaced_->contains(id_of(op, key))) return;
      replaced_->emplace(id_of(op, key), Replaced{current_kernel(op, backend), route});
      all_.push_back({op, key, c10::KernelFunction::makeFromBoxedFunction<&kernel<key>>()});
    } else if constexpr (sizeof...(others) > 0) {
      add_first_of<others...>(op, backend, route);
    }
  }

  std::vector<Override> all_;
  std::shared_ptr<ReplacedKernels> replaced_ = std::make_shared<ReplacedKernels>();
};

/// PyTorch warns when a kernel is overridden, which here is what the user asked for.
class IgnoreWarnings final : public c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

class Registrar final : public python::Adapter {
 public:
  Registrar() {
    ::pthread_atfork(nullptr, nullptr, [] {
      has_forked = true;
      // Another of the parent's threads may have held its lock.
      new (&current) std::atomic(instance().latest_);
    });
  }

  static Registrar& instance() {
    static auto& registrar = *new Registrar;  // A block may still be open at exit.
    return registrar;
  }

  void take_over(Takeover takeover) override {
    using enum DispatchKey;
    registrations_.clear();
    c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
    Overrides overrides;
    for (std::size_t i = 0; i < takeover.routes.size(); ++i) {
      const python::Route& route = takeover.routes[i];
      const auto op = dispatcher.findSchemaOrThrow(route.name.c_str(), route.overload.c_str());
      overrides.add_backend<CPU, SparseCPU, SparseCsrCPU>(op, i);
      if (takeover.has_cuda) overrides.add_backend<CUDA, SparseCUDA, SparseCsrCUDA>(op, i);
    }
    publish({overrides.replaced(), std::move(takeover)});
    has_forked = false;

    IgnoreWarnings handler;
    const c10::WarningUtils::WarningHandlerGuard guard(&handler);
    for (const Override& each : overrides.all()) {
      registrations_.push_back(dispatcher.registerImpl(
          each.op.operator_name(), each.key, each.kernel, std::nullopt, nullptr, "kernary"));
    }
  }

  void restore() override {
    registrations_.clear();
    if (latest_) publish({latest_->replaced, std::nullopt});
  }

  void move_to_pool(const void* tensor) const override {
    adapter::move_to_pool(*static_cast<const at::TensorBase*>(tensor));
  }

 private:
  void publish(State state) { current = latest_ = std::make_shared<const State>(std::move(state)); }

  std::shared_ptr<const State> latest_;
  std::vector<c10::RegistrationHandleRAII> registrations_;
};

}  // namespace
}  // namespace kernary::adapter

kernary::python::Adapter* kernary_torch_adapter() {
  return &kernary::adapter::Registrar::instance();
}
