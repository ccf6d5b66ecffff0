// Puts kernels in PyTorch's dispatcher, and takes them out again.

#include <ATen/core/dispatch/Dispatcher.h>
#include <kernary/error.h>
#include <pthread.h>

#include <atomic>
#include <map>

#include "runtime/python/adapter/boxed_call.h"
#include "runtime/python/adapter/interpreter.h"

namespace kernary::adapter {
namespace {

using c10::DispatchKey;
using python::Route;
using python::Takeover;

/// A cache must not be used in a child of the process that made it, such as a data loader's worker.
std::atomic<bool> has_forked = false;

/// What the kernel of one overload under one key does now.
struct Assignment {
  c10::SafeKernelFunction original;
  std::shared_ptr<const Takeover> takeover;  ///< Null once the block has ended.
  const Route* route;
};

/// Never destroyed, because another thread may be inside one when it leaves the dispatcher.
class Kernel final : public c10::OperatorKernel {
 public:
  explicit Kernel(DispatchKey key)
      : is_above_autograd_(c10::isIncludedInAlias(key, DispatchKey::Autograd)) {}

  void assign(Assignment assignment) {
    assignment_ = std::make_shared<const Assignment>(std::move(assignment));
  }
  void release() { assign({assignment_.load()->original, nullptr, nullptr}); }

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) const {
    const std::shared_ptr<const Assignment> now = assignment_;
    if (now->takeover) {
      const std::optional<Reason> reason = serve(*now, op, keys, *stack);
      if (!reason) return;
      ++(*now->takeover->fallbacks)[static_cast<std::size_t>(*reason)];
    }
    now->original.callBoxed(op, keys, stack);
  }

 private:
  std::optional<Reason> serve(const Assignment& now, const c10::OperatorHandle& op,
                              c10::DispatchKeySet keys, torch::jit::Stack& stack) const {
    if (has_forked.load(std::memory_order_relaxed)) return Reason::fork;
    if (is_above_autograd_) {
      // A mode or a transform further down must see the ops that this one is made of.
      const DispatchKey next = (keys & c10::after_ADInplaceOrView_keyset).highestPriorityTypeId();
      if (next != DispatchKey::CPU && next != DispatchKey::CUDA) return Reason::keys;
    }
    try {
      return BoxedCall(*now.route, op.schema(), stack)
          .serve(tensors(), now.takeover->on_miss, is_above_autograd_);
    } catch (const Error& error) {
      raise_through_torch(error);
    }
  }

  bool is_above_autograd_;
  std::atomic<std::shared_ptr<const Assignment>> assignment_;
};

/// PyTorch warns when a kernel is overridden, which here is what the user asked for.
class Silence final : public c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

std::vector<DispatchKey> keys_to_take(const c10::OperatorHandle& op, bool has_cuda) {
  struct Backend {
    DispatchKey dense, autograd, sparse, compressed;
  };
  using enum DispatchKey;
  static constexpr std::array<Backend, 2> backends = {
      {{CPU, AutogradCPU, SparseCPU, SparseCsrCPU},
       {CUDA, AutogradCUDA, SparseCUDA, SparseCsrCUDA}}};
  std::vector<DispatchKey> keys;
  for (const Backend& backend : std::span(backends).first(has_cuda ? 2 : 1)) {
    if (!op.hasComputedKernelForDispatchKey(backend.dense)) continue;
    keys.push_back(backend.dense);
    // A backend's kernel would switch off the decomposition that gives such an op its derivative.
    if (op.hasKernelForDispatchKey(CompositeImplicitAutograd) &&
        !op.hasKernelForDispatchKey(backend.dense)) {
      keys.push_back(backend.autograd);
    }
    // These calls are never served, but they are counted.
    for (const DispatchKey key : {backend.sparse, backend.compressed}) {
      if (op.hasKernelForDispatchKey(key)) keys.push_back(key);
    }
  }
  return keys;
}

class Registrar final : public python::Adapter {
 public:
  Registrar() {
    ::pthread_atfork(nullptr, nullptr, [] { has_forked = true; });
  }

  [[nodiscard]] const python::Framework& tensors() const override { return adapter::tensors(); }

  void take_over(Takeover takeover) override {
    restore();
    has_forked = false;
    const auto shared = std::make_shared<const Takeover>(std::move(takeover));
    Silence silence;
    const c10::WarningUtils::WarningHandlerGuard guard(&silence);
    for (const Route& route : shared->routes) add(route, shared);
  }

  void restore() override {
    registrations_.clear();
    for (Kernel* kernel : std::exchange(assigned_, {})) kernel->release();
  }

 private:
  struct Boxed {
    Kernel* kernel;
    c10::KernelFunction function;  ///< Owns it.
  };

  const Boxed& kernel_for(const Route& route, DispatchKey key) {
    Boxed& boxed = kernels_[{route.name, route.overload, key}];
    if (boxed.kernel == nullptr) {
      auto kernel = std::make_unique<Kernel>(key);
      boxed.kernel = kernel.get();
      boxed.function = c10::KernelFunction::makeFromBoxedFunctor(std::move(kernel));
    }
    return boxed;
  }

  void add(const Route& route, const std::shared_ptr<const Takeover>& takeover) {
    c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
    const auto op = dispatcher.findSchemaOrThrow(route.name.c_str(), route.overload.c_str());
    const std::vector<DispatchKey> keys = keys_to_take(op, takeover->has_cuda);
    // All the originals first, because a kernel under one key can change what another key runs.
    for (const DispatchKey key : keys) {
      Kernel* kernel = kernel_for(route, key).kernel;
      kernel->assign({op.getComputedKernelForDispatchKey(key), takeover, &route});
      assigned_.push_back(kernel);
    }
    for (const DispatchKey key : keys) {
      registrations_.push_back(dispatcher.registerImpl(op.operator_name(), key,
                                                       kernel_for(route, key).function,
                                                       std::nullopt, nullptr, "kernary"));
    }
  }

  std::map<std::tuple<std::string, std::string, DispatchKey>, Boxed> kernels_;
  std::vector<Kernel*> assigned_;
  std::vector<c10::RegistrationHandleRAII> registrations_;
};

}  // namespace
}  // namespace kernary::adapter

kernary::python::Adapter* kernary_torch_adapter() {
  static auto* const instance =
      new kernary::adapter::Registrar;  // Never destroyed, as its kernels.
  return instance;
}
