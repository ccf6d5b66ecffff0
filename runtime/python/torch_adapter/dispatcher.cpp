// Puts kernels in PyTorch's dispatcher, and takes them out again.

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/ScopeExit.h>
#include <kernary/error.h>
#include <pthread.h>

#include <atomic>
#include <unordered_map>

#include "runtime/python/torch_adapter/boxed_call.h"
#include "runtime/python/torch_adapter/interpreter.h"

namespace kernary::adapter {
namespace {

using c10::DispatchKey;
using python::Route;
using python::Takeover;

/// PyTorch's own kernel for each overload and key that has been taken over.
class Originals {
 public:
  struct Original {
    c10::SafeKernelFunction kernel;
    std::size_t route;
  };

  void note(const c10::OperatorHandle& op, DispatchKey key, std::size_t route) {
    all_.insert_or_assign(id_of(op, key), Original{op.getComputedKernelForDispatchKey(key), route});
  }
  [[nodiscard]] const Original& of(const c10::OperatorHandle& op, DispatchKey key) const {
    return all_.at(id_of(op, key));
  }

 private:
  static std::uint64_t id_of(const c10::OperatorHandle& op, DispatchKey key) {
    return (std::bit_cast<std::uint64_t>(&op.operator_name()) << 8) +
           static_cast<std::uint8_t>(key);
  }

  std::unordered_map<std::uint64_t, Original> all_;
};

struct State {
  std::shared_ptr<const Originals> originals;
  std::optional<Takeover> takeover;  ///< Unset once the last block has ended.
};

/// PyTorch swaps kernels with no lock, while other threads may be calling them. So ours have no
/// state of their own, and each call holds on to this. Never destroyed: threads outlive statics.
auto& current = *new std::atomic<std::shared_ptr<const State>>;

/// A cache must not be used in a child of the process that made it, such as a data loader's worker.
std::atomic<bool> has_forked = false;

/// What PyTorch's kernel does to serve a call, such as a cast, is PyTorch's too.
thread_local bool is_falling_back = false;

constexpr bool is_above_autograd(DispatchKey key) {
  return key == DispatchKey::AutogradCPU || key == DispatchKey::AutogradCUDA;
}

std::optional<Reason> serve(const Takeover& takeover, const Route& route, DispatchKey key,
                            const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                            torch::jit::Stack& stack) {
  if (has_forked.load(std::memory_order_relaxed)) return Reason::fork;
  if (is_above_autograd(key)) {
    // A mode or a transform further down must see the ops that this one is made of.
    const DispatchKey next = (keys & c10::after_ADInplaceOrView_keyset).highestPriorityTypeId();
    if (next != DispatchKey::CPU && next != DispatchKey::CUDA) return Reason::keys;
  }
  try {
    return BoxedCall(route, op.schema(), stack)
        .serve(*takeover.torch, takeover.on_miss, is_above_autograd(key));
  } catch (const Error& error) {
    raise_through_torch(error);
  }
}

template <DispatchKey key>
void kernel(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  const std::shared_ptr<const State> state = current;
  const auto& [original, route] = state->originals->of(op, key);
  const std::optional<Takeover>& takeover = state->takeover;
  if (!takeover || is_falling_back) return original.callBoxed(op, keys, stack);

  const auto reason = serve(*takeover, takeover->routes[route], key, op, keys, *stack);
  if (!reason) return;
  ++(*takeover->fallbacks)[static_cast<std::size_t>(*reason)];
  is_falling_back = !is_above_autograd(key);
  const auto reset = c10::make_scope_exit([] { is_falling_back = false; });
  original.callBoxed(op, keys, stack);
}

struct Override {
  c10::OperatorHandle op;
  DispatchKey key;
  c10::KernelFunction kernel;
};

template <DispatchKey key>
Override override_of(const c10::OperatorHandle& op) {
  return {op, key, c10::KernelFunction::makeFromBoxedFunction<&kernel<key>>()};
}

template <DispatchKey dense, DispatchKey autograd, DispatchKey sparse, DispatchKey compressed>
void add_overrides(const c10::OperatorHandle& op, std::vector<Override>& overrides) {
  if (!op.hasComputedKernelForDispatchKey(dense)) return;
  overrides.push_back(override_of<dense>(op));
  // A backend's kernel would switch off the decomposition that gives such an op its derivative.
  if (op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd) &&
      !op.hasKernelForDispatchKey(dense)) {
    overrides.push_back(override_of<autograd>(op));
  }
  // These calls are never served, but they are counted.
  if (op.hasKernelForDispatchKey(sparse)) overrides.push_back(override_of<sparse>(op));
  if (op.hasKernelForDispatchKey(compressed)) overrides.push_back(override_of<compressed>(op));
}

/// PyTorch warns when a kernel is overridden, which here is what the user asked for.
class Silence final : public c10::WarningHandler {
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
    // All the originals first, because a kernel under one key can change what another key runs.
    auto originals = std::make_shared<Originals>();
    std::vector<Override> overrides;
    for (std::size_t i = 0; i < takeover.routes.size(); ++i) {
      const Route& route = takeover.routes[i];
      const auto op = dispatcher.findSchemaOrThrow(route.name.c_str(), route.overload.c_str());
      const std::size_t first = overrides.size();
      add_overrides<CPU, AutogradCPU, SparseCPU, SparseCsrCPU>(op, overrides);
      if (takeover.has_cuda)
        add_overrides<CUDA, AutogradCUDA, SparseCUDA, SparseCsrCUDA>(op, overrides);
      for (const Override& each : std::span(overrides).subspan(first))
        originals->note(op, each.key, i);
    }
    publish({std::move(originals), std::move(takeover)});
    has_forked = false;

    Silence silence;
    const c10::WarningUtils::WarningHandlerGuard guard(&silence);
    for (const auto& [op, key, kernel] : overrides) {
      registrations_.push_back(dispatcher.registerImpl(op.operator_name(), key, kernel,
                                                       std::nullopt, nullptr, "kernary"));
    }
  }

  void restore() override {
    registrations_.clear();
    if (latest_) publish({latest_->originals, std::nullopt});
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
