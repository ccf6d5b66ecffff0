#include "runtime/python/module/callable.h"

#include <algorithm>

#include "cache/base/text.h"
#include "cache/types/dtypes.h"
#include "runtime/jit/engine.h"
#include "runtime/python/module/gil.h"

namespace kernary::python {
namespace {

/// A shorter call keeps the GIL, because getting it back can take far longer than the kernel.
constexpr std::int64_t most_elements_under_gil = 512;

const TensorMeta& meta_of_need(const Invocation::Need& need) { return need.meta; }

bool is_long(const TensorMeta& meta) { return meta.numel() > most_elements_under_gil; }

bool has_gradient(const TensorMeta& meta) { return kind_of(meta.dtype()) >= Kind::floating; }

void refuse_what_autograd_needs(std::string_view op, const CallArguments& given,
                                const Invocation& call) {
  bool writes_gradient =
      std::ranges::any_of(call.needs().first(call.output_count()), has_gradient, meta_of_need);
  const CallArguments::Operand* tracked = nullptr;
  for (const auto* tensor = given.last_operand(); tensor != nullptr; tensor = tensor->previous) {
    writes_gradient |= tensor->is_written && has_gradient(tensor->view);
    if (tensor->framework->is_tracked(tensor->object)) tracked = tensor;
  }
  if (tracked == nullptr || !writes_gradient) return;
  fail(
      "{}: {} requires grad, and a direct call has no derivative. Call under torch.no_grad(), or "
      "use kernary.torch.accelerate or kernary.torch.custom_op.",
      op, tracked->name);
}

void note_writes(std::string_view op, const CallArguments& given) {
  for (const auto* tensor = given.last_operand(); tensor != nullptr; tensor = tensor->previous) {
    if (tensor->framework != &given.framework() && tensor->view.device().type == DeviceType::cuda) {
      fail(
          "{}: {} is on a GPU, and from another library than the other tensors, whose streams "
          "differ; convert it with from_dlpack",
          op, tensor->name);
    }
    if (!tensor->is_written) continue;
    try {
      tensor->framework->note_write(tensor->object);
    } catch (const Error& error) {
      fail("{}: {}: {}", op, tensor->name, error.what());
    }
  }
}

nb::object allocate(const Framework& framework, Invocation::Need need) {
  PyObject* tensor = framework.allocate(need.meta, need.data);
  if (tensor == nullptr) throw nb::python_error();
  return nb::steal(tensor);
}

nb::object in_callers_kind(nb::object tensor, const CallArguments& given) {
  if (!given.producer()) return tensor;
  return nb::module_::import_("kernary._interop").attr("like")(given.producer(), tensor);
}

}  // namespace

const std::string& Callable::name() const { return callee_.slot->name(); }

const std::vector<Declaration>& Callable::overloads() {
  if (overloads_.empty() || version_ != callee_.slot->id()) {
    const OpSlot::Version current = callee_.slot->current();
    overloads_.emplace_back(current.finder, &current.finder->op().overloads());
    version_ = current.id;
  }
  return *overloads_.back();
}

nb::object Callable::call(const Passed& passed) {
  const Declaration& declaration = overloads().front();
  CallArguments given(name(), declaration.schema, passed);
  Invocation call(callee_, given.arguments(), given.arena());
  if (!call.is_ready()) {
    const ReleasedGil released;
    call.prepare(true);
  }
  refuse_what_autograd_needs(name(), given, call);
  note_writes(name(), given);

  const Framework& framework = given.framework();
  const std::span<const Invocation::Need> needs = call.needs();
  // Most calls allocate one tensor, which needs no list.
  const nb::object first = needs.empty() ? nb::object() : allocate(framework, needs[0]);
  std::vector<nb::object> others;
  for (std::size_t i = 1; i < needs.size(); ++i) {
    others.push_back(allocate(framework, needs[i]));
  }

  bool takes_long = std::ranges::any_of(needs, is_long, meta_of_need);
  for (const auto* tensor = given.last_operand(); tensor != nullptr; tensor = tensor->previous) {
    takes_long |= is_long(tensor->view);
  }
  {
    std::optional<ReleasedGil> released;
    if (takes_long) released.emplace();
    call.run(framework);
  }

  if (given.destination() && call.output_count() == 0) return nb::borrow(given.destination());
  if (call.output_count() == 1 && !declaration.returns_list()) return in_callers_kind(first, given);
  nb::list results;
  for (std::size_t i = 0; i < call.output_count(); ++i) {
    results.append(in_callers_kind(i == 0 ? first : others[i - 1], given));
  }
  return declaration.returns_list() ? nb::object(results) : nb::tuple(results);
}

bool Callable::is_ready(const Passed& passed) {
  const Schema& schema = overloads().front().schema;
  CallArguments given(name(), schema, passed);
  Invocation call(callee_, given.arguments(), given.arena());
  if (!call.is_ready()) {
    const ReleasedGil released;
    call.prepare(false);
  }
  return call.is_ready();
}

Explanation Callable::explain(const Passed& passed) {
  const Schema& schema = overloads().front().schema;
  const CallArguments given(name(), schema, passed);
  const ReleasedGil released;
  return callee_.engine->explain(*callee_.slot, Arguments(given.arguments()).to_guard(name()));
}

}  // namespace kernary::python
