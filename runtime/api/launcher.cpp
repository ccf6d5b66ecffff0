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
        call(served.launch_plan()),
        slots(std::move(taken)),
        op(served.call.guard.op),
        guard(served.found.candidate->entry().guard) {
    for (const Slot& slot : slots) {
      signature.append(slot.type, slot.dtype);
      const_bits = (const_bits << 4) | (slot.type == const_pointer ? 1 : 0);
    }
    // No call has these types, so each one has its values checked.
    if (std::ranges::any_of(slots, [](const Slot& slot) { return slot.pinned.has_value(); })) {
      signature.types = ~std::uint64_t{0};
    }
  }

  [[gnu::noinline]] void check_and_launch(std::span<const std::int64_t> given,
                                          Signature actual) const {
    if (given.size() != slots.size()) {
      fail("{}: the launcher takes {} values ({}), not {}", op, slots.size(),
           join(slots, ", ", [](const Slot& slot) { return slot.name; }), given.size());
    }
    std::array<std::int64_t, 16> values{};
    for (std::size_t i = given.size(); i-- > 0;) {
      const auto take = [](std::uint64_t& word) { return std::exchange(word, word >> 4) & 15; };
      const Slot& slot = slots[i];
      values.at(i) = converted(slot, given[i], static_cast<Type>(take(actual.types)));
      const auto dtype = static_cast<DType>(take(actual.dtypes));
      if (take(actual.has_dtype) != 0 && slot.dtype != dtype) {
        fail("{}: the launcher takes a pointer to {} for {}, not {}", op,
             to_string(slot.dtype.value()), slot.name, to_string(dtype));
      }
    }
    call.run_into(Words{std::span(values).first(given.size())}, engine->host());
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
  std::uint64_t const_bits = 0;  ///< What turns each input's `pointer` into a `const_pointer`.
  std::shared_ptr<Engine> engine;
  LaunchPlan call;
  std::vector<Slot> slots;
  std::string op;
  std::string guard;
};

void Launcher::launch(std::span<const std::int64_t> values, const Signature& signature) const {
  const Binding& binding = *binding_;
  if ((signature.types | binding.const_bits) != binding.signature.types ||
      signature.dtypes != (binding.signature.dtypes & signature.has_dtype)) [[unlikely]] {
    return binding.check_and_launch(values, signature);
  }
  binding.call.run_into(Words{values}, binding.engine->host());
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
  if (slots.size() > 16) fail("{}: a launcher takes 16 values at most", name());
  return Launcher(std::make_shared<const Launcher::Binding>(served, std::move(slots), engine_));
}

}  // namespace kernary
