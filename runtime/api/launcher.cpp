#include <kernary/launcher.h>
#include <kernary/op.h>

#include <algorithm>

#include "cache/base/text.h"
#include "runtime/jit/engine.h"

namespace kernary {
namespace {

/// If the guard that won fixes a number which the caller gave, looks for one that does not.
void free_the_numbers(Engine& engine, OpSlot& op, Engine::Served& served) {
  Guard wanted = served.call.guard;
  const Guard kinds = with_number_kinds(wanted, served.schema());
  bool is_pinned = false;
  for (std::size_t i = 0; i < wanted.arguments.size(); ++i) {
    NamedValue& argument = wanted.arguments[i];
    if (!served.call.origins[i] || argument == kinds.arguments[i]) continue;
    is_pinned |= served.found.candidate->guard()[argument.name] == argument.value;
    argument = kinds.arguments[i];
  }
  if (!is_pinned) return;
  try {
    served.found = engine.serve(op, std::move(wanted), Engine::WaitPolicy::wait).value().found;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the launcher still serves that value.
  }
}

}  // namespace

struct Launcher::Binding {
  /// One of the values that the launcher takes.
  struct Slot {
    Type type;                           ///< A `const_pointer` takes either kind of pointer.
    std::optional<std::int64_t> pinned;  ///< The one value that the guard allows, if so.
    std::string name;
    std::optional<DType> dtype;
  };

  Binding(const Engine::Served& served, std::vector<Slot> taken, std::shared_ptr<Engine> owner)
      : engine(std::move(owner)),
        plan(served.launch_plan()),
        slots(std::move(taken)),
        op(served.call.guard.op),
        guard(served.found.candidate->entry().guard) {
    if (plan.new_output_count() != 0) fail("{}: bind needs out(...) for every result", op);
    for (const Slot& slot : slots) {
      const_bits.at(signature.count) = slot.type == const_pointer ? 1 : 0;
      signature.append(slot.type, slot.dtype);
    }
    // No call has these types, so each one has its values checked.
    if (std::ranges::any_of(slots, [](const Slot& slot) { return slot.pinned.has_value(); })) {
      signature.types.fill(0xFF);
    }
  }

  /// Whether values of these types need no conversion and no further check.
  [[nodiscard]] bool takes_as_is(const Signature& actual) const {
    using Pair = std::array<std::uint64_t, 2>;
    std::uint64_t differences = 0;
    for (std::size_t i = 0; i < 2; ++i) {
      const auto half = [i](const Signature::Bytes& bytes) {
        return std::bit_cast<Pair>(bytes)[i];
      };
      differences |= (half(actual.types) | half(const_bits)) ^ half(signature.types);
      differences |= half(actual.dtypes) ^ (half(signature.dtypes) & half(actual.has_dtype));
    }
    return differences == 0;
  }

  [[gnu::noinline]] void check_and_launch(std::span<const std::int64_t> given,
                                          const Signature& actual) const {
    if (given.size() != slots.size()) {
      fail("{}: the launcher takes {} values ({}), not {}", op, slots.size(),
           join(slots, ", ", [](const Slot& slot) { return slot.name; }), given.size());
    }
    std::array<std::int64_t, max_values> values{};
    for (std::size_t i = 0; i < given.size(); ++i) {
      const Slot& slot = slots[i];
      values.at(i) = converted(slot, given[i], static_cast<Type>(actual.types.at(i)));
      const auto dtype = static_cast<DType>(actual.dtypes.at(i));
      if (actual.has_dtype.at(i) != 0 && slot.dtype != dtype) {
        fail("{}: the launcher takes a pointer to {} for {}, not {}", op,
             to_string(slot.dtype.value()), slot.name, to_string(dtype));
      }
    }
    plan.run(Words{std::span(values).first(given.size())}, {}, engine->host());
  }

  [[nodiscard]] std::int64_t converted(const Slot& slot, std::int64_t bits, Type type) const {
    if (slot.type == real && type == integer) {
      bits = bits_of(static_cast<double>(bits));
    } else if (type != slot.type && (type != pointer || slot.type != const_pointer)) {
      static constexpr std::array wanted = {"a pointer to writable memory", "a pointer", "a bool",
                                            "an integer", "a number"};
      fail("{}: the launcher takes {} for {}", op, wanted.at(slot.type - pointer), slot.name);
    }
    if (slot.pinned && slot.pinned != bits) {
      fail("{}: the launcher's guard allows just one value of {}: {}", op, slot.name, guard);
    }
    return bits;
  }

  Signature signature;
  Signature::Bytes const_bits{};  ///< What turns each input's `pointer` into a `const_pointer`.
  std::shared_ptr<Engine> engine;
  LaunchPlan plan;
  std::vector<Slot> slots;
  std::string op;
  std::string guard;
};

void Launcher::launch(std::span<const std::int64_t> values, const Signature& signature) const {
  const Binding& binding = *binding_;
  if (!binding.takes_as_is(signature)) [[unlikely]] {
    return binding.check_and_launch(values, signature);
  }
  binding.plan.run(Words{values}, {}, binding.engine->host());
}

Launcher Op::make_launcher(Span arguments) const {
  Guard given = Arguments(arguments).to_guard(name());
  if (!given[out_name].is<TensorPattern>()) fail("{}: bind needs out(...)", name());
  Engine::Served served =
      engine_->serve(*slot_, std::move(given), Engine::WaitPolicy::wait).value();
  if (Arguments(arguments).place_stream(served.call, device_of(served.call.guard))) {
    fail("{}: a launcher runs on the current stream; use a StreamGuard, and bind with no stream",
         name());
  }
  free_the_numbers(*engine_, *slot_, served);
  const Guard& guard = served.found.candidate->guard();

  // The launcher takes no constants, so the positions of the other arguments close up.
  std::vector<Launcher::Binding::Slot> slots;
  const std::vector<std::optional<std::size_t>> origins = served.call.origins;
  for (std::size_t position = 0; position < arguments.size(); ++position) {
    const std::size_t i = std::ranges::find(origins, position) - origins.begin();
    if (i == origins.size()) continue;
    const std::string& parameter = served.call.guard.arguments[i].name;
    const Parameter& declared = *std::ranges::find(served.schema(), parameter, &Parameter::name);
    if (declared.takes_tensors() && guard[parameter].is<List>()) {
      fail("{}: a launcher cannot take the list {}; call the op itself", name(), parameter);
    }
    if (!declared.takes_run_time_number()) continue;
    served.call.origins[i] = slots.size();
    if (const auto* number = guard[parameter].as<Number>()) {
      static constexpr std::array types = {Launcher::boolean, Launcher::integer, Launcher::real};
      slots.push_back(
          {types.at(static_cast<std::size_t>(number->kind)), number->bits, parameter, {}});
    } else if (const auto* tensor = guard[parameter].as<TensorPattern>()) {
      slots.push_back({parameter == out_name || declared.is_written ? Launcher::pointer
                                                                    : Launcher::const_pointer,
                       {},
                       parameter,
                       tensor->dtype});
    }
  }
  if (slots.size() > Launcher::max_values) {
    fail("{}: a launcher takes {} values at most", name(), Launcher::max_values);
  }
  return Launcher(std::make_shared<const Launcher::Binding>(served, std::move(slots), engine_));
}

}  // namespace kernary
