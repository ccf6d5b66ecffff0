#include "runtime/python/module/callable.h"

#include <kernary/current_stream.h>
#include <kernary/invocation.h>

#include <algorithm>

#include "cache/base/text.h"
#include "cache/types/dtypes.h"
#include "runtime/api/op_access.h"
#include "runtime/jit/op_slot.h"
#include "runtime/python/interop/gil.h"

namespace kernary::python {
namespace {

using Output = Invocation::Output;

/// A shorter call keeps the GIL, because getting it back can take far longer than the kernel.
constexpr std::int64_t most_elements_under_gil = 512;

bool takes_long(const CallArguments& given, const Invocation& call) {
  for (const auto* tensor = given.last_operand(); tensor != nullptr; tensor = tensor->previous) {
    if (tensor->view.numel() > most_elements_under_gil) return true;
  }
  return call.is_long() || std::ranges::any_of(call.outputs(), [](const Output& output) {
           return output.meta.numel() > most_elements_under_gil;
         });
}

/// Refuses a call whose library would draw a wrong conclusion from not seeing it.
void require_nothing_hidden(const CallArguments& given, const Invocation& call) {
  const CallArguments::Operand* tracked = nullptr;
  for (const auto* tensor = given.last_operand(); tensor != nullptr; tensor = tensor->previous) {
    if (tensor->framework->is_tracked(tensor->object)) tracked = tensor;
    if (tensor->framework != &given.framework() && tensor->view.device().type == DeviceType::cuda) {
      fail(
          "{} is on a GPU, and from another library than the other tensors, whose streams differ; "
          "convert it with from_dlpack",
          tensor->name);
    }
  }
  const auto has_gradient = [](const Output& it) {
    return kind_of(it.meta.dtype()) >= Kind::floating;
  };
  if (tracked != nullptr && std::ranges::any_of(call.outputs(), has_gradient)) {
    fail(
        "{} requires grad, and a direct call has no derivative. Call under torch.no_grad(), or use "
        "kernary.torch.accelerate or kernary.torch.custom_op.",
        tracked->name);
  }
  given.framework().require_unobserved(given.destination().is_valid());
}

void note_writes(const CallArguments& given) {
  for (const auto* tensor = given.last_operand(); tensor != nullptr; tensor = tensor->previous) {
    try {
      if (tensor->is_written) tensor->framework->note_write(tensor->object);
    } catch (const Error& error) {
      fail_within(tensor->name, error);
    }
  }
}

/// DLPack orders a producer's stream before ours, but has no way to order ours before what the
/// producer does next, such as reading `out` or reusing an input's memory. So the host waits.
void wait_for_dlpack_operands(const CallArguments& given) {
  std::optional<Device> waited;
  for (const auto* tensor = given.last_operand(); tensor != nullptr; tensor = tensor->previous) {
    const Device device = tensor->view.device();
    if (device.type != DeviceType::cuda || std::exchange(waited, device) == device) continue;
    const ReleasedGil released;
    synchronize(Stream(device));
  }
}

/// The new outputs of one call, as Python objects.
class Results {
 public:
  Results(const Invocation& call, CallArguments& given)
      : memory_(given.arena().room_for<void*>(call.new_output_count()), call.new_output_count()) {
    auto address = memory_.begin();
    for (const Output& output : call.outputs()) {
      if (!output.is_new) continue;
      nb::object tensor = nb::steal(given.framework().allocate(output.meta, *address++));
      if (!tensor) throw nb::python_error();
      (first_ ? others_.emplace_back() : first_) = std::move(tensor);
    }
  }

  [[nodiscard]] std::span<void* const> memory() const { return memory_; }

  /// A tensor; or a list for a foreach op; or a tuple if there are several.
  [[nodiscard]] nb::object to_python(const Declaration& declaration, nb::handle producer) const {
    const auto convert = [&](const nb::object& tensor) {
      return producer ? interop_helper("like")(producer, tensor) : tensor;
    };
    if (memory_.size() == 1 && !returns_tensor_list(declaration)) return convert(first_);
    nb::list all;
    if (first_) all.append(convert(first_));
    for (const nb::object& tensor : others_) all.append(convert(tensor));
    return returns_tensor_list(declaration) ? nb::object(all) : nb::tuple(all);
  }

 private:
  std::span<void*> memory_;
  nb::object first_;  ///< Most calls have one, which needs no list.
  std::vector<nb::object> others_;
};

}  // namespace

bool returns_tensor_list(const Declaration& declaration) {
  return declaration.form == Declaration::Form::foreach && declaration.returns_list();
}

const OpDefinition& Callable::definition() {
  OpSlot& slot = OpAccess::slot(op_);
  if (definitions_.empty() || version_ != slot.id()) {
    const OpSlot::Version current = slot.current();
    const OpDefinition* latest = &current.finder->op();
    if (definitions_.empty() || definitions_.back().get() != latest) {
      definitions_.emplace_back(current.finder, latest);
    }
    version_ = current.id;
  }
  return *definitions_.back();
}

nb::object Callable::call(const Passed& passed) {
  const OpDefinition& op = definition();
  CallArguments given(op, passed);
  const Framework::ProfilerEvent event = given.framework().start_event(name());
  Invocation call(op_, given.arguments());
  if (!call.is_ready()) {
    const ReleasedGil released;
    call.prepare();
  }
  std::optional<Results> results;
  try {
    require_nothing_hidden(given, call);
    results.emplace(call, given);
    if (given.destination()) note_writes(given);
  } catch (const Error& error) {
    fail_within(name(), error);
  }
  {
    std::optional<ReleasedGil> released;
    if (takes_long(given, call)) released.emplace();
    call.run(results->memory(), given.framework().executor());
  }
  if (given.producer()) wait_for_dlpack_operands(given);
  if (given.destination() && results->memory().empty()) return nb::borrow(given.destination());
  return results->to_python(op.overloads().front(), given.producer());
}

bool Callable::is_ready(const Passed& passed) {
  const CallArguments given(definition(), passed);
  Invocation call(op_, given.arguments());
  if (call.is_ready()) return true;
  const ReleasedGil released;
  return call.try_prepare();
}

Explanation Callable::explain(const Passed& passed) {
  const CallArguments given(definition(), passed);
  const ReleasedGil released;
  return op_.explain(given.arguments());
}

}  // namespace kernary::python
