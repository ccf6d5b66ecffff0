#include <kernary/launcher.h>
#include <kernary/op.h>

#include <algorithm>

#include "cache/notation.h"
#include "cache/text.h"
#include "runtime/engine.h"

namespace kernary {

struct Launcher::Binding {
  /// One of the values that the launcher takes.
  struct Slot {
    Type type;  ///< A `const_pointer` takes either kind of pointer.
    std::uint8_t position;
    std::optional<std::int64_t> pinned;  ///< The one value that the guard allows, if so.
    std::string name;
  };

  /// For an operand of another type than its slot's, or a slot that is pinned.
  [[nodiscard]] std::int64_t convert(const Slot& slot, Operand operand) const {
    if (slot.type == Type::real && operand.type == Type::integer) {
      operand = Launcher::operand(static_cast<double>(operand.bits));
    }
    if (operand.type != slot.type) {
      static constexpr std::array wanted = {"a pointer to writable memory", "a pointer", "a bool",
                                            "an integer", "a number"};
      fail("{}: the launcher takes {} for {}", op, wanted.at(static_cast<std::size_t>(slot.type)),
           slot.name);
    }
    if (slot.pinned && slot.pinned != operand.bits) {
      fail("{}: the launcher's guard allows just one value of {}: {}", op, slot.name, guard);
    }
    return operand.bits;
  }

  ReadyCall call;
  std::vector<Slot> slots;
  std::shared_ptr<Engine> engine;
  std::string op;
  std::string guard;
};

void Launcher::launch(std::span<const Operand> operands) const {
  const Binding& binding = *binding_;
  if (operands.size() != binding.slots.size()) {
    fail("{}: the launcher takes {} values ({}), not {}", binding.op, binding.slots.size(),
         join(binding.slots, ", ", [](const Binding::Slot& slot) { return slot.name; }),
         operands.size());
  }
  ReadyCall::Values values;
  const Operand* operand = operands.data();
  for (const Binding::Slot& slot : binding.slots) {
    const bool fits = operand->type == slot.type ||
                      (operand->type == Type::pointer && slot.type == Type::const_pointer);
    values[slot.position].integer =
        fits && !slot.pinned ? operand->bits : binding.convert(slot, *operand);
    ++operand;
  }
  binding.call.run_into(values, binding.engine->host());
}

Launcher Op::make_launcher(Span arguments) const {
  using Type = Launcher::Type;
  Guard given = Arguments(arguments).to_guard(name());
  if (!given[out_name].is<TensorPattern>()) fail("{}: bind needs out(...)", name());
  const Engine::Served served =
      engine_->serve(*slot_, std::move(given), Engine::Patience::wait).value();
  const Guard& guard = served.found.candidate->guard();

  std::vector<Launcher::Binding::Slot> slots;
  for (std::size_t i = 0; i < served.call.origins.size(); ++i) {
    const std::string& parameter = served.call.guard.arguments[i].name;
    const std::optional<std::size_t>& origin = served.call.origins[i];
    if (!origin || !std::ranges::find(served.schema(), parameter, &Parameter::name)
                        ->takes_run_time_number()) {
      continue;
    }
    const auto position = static_cast<std::uint8_t>(*origin);
    if (const auto* number = guard[parameter].as<Number>()) {
      static constexpr std::array types = {Type::boolean, Type::integer, Type::real};
      slots.push_back(
          {types.at(static_cast<std::size_t>(number->kind)), position, number->bits, parameter});
    } else if (guard[parameter].is<TensorPattern>()) {
      slots.push_back(
          {parameter == out_name ? Type::pointer : Type::const_pointer, position, {}, parameter});
    }
  }
  std::ranges::sort(slots, {}, &Launcher::Binding::Slot::position);
  return Launcher(std::make_shared<const Launcher::Binding>(Launcher::Binding{
      served.ready_call(), std::move(slots), engine_, name(), to_string(guard)}));
}

}  // namespace kernary
