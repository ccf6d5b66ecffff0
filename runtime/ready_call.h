#pragma once

#include <kernary/tensor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cache/recipe.h"
#include "cache/schema.h"
#include "runtime/arguments.h"
#include "runtime/code.h"
#include "runtime/host.h"

namespace kernary {

/// A recipe worked out for one call's metadata, so that only addresses and numbers are left to
/// supply. Immutable. The code that it runs must outlive it.
class ReadyCall {
 public:
  /// The addresses and numbers of a call's arguments by position, with room for what it allocates.
  using Values = std::array<KernaryOperand, max_operands + 3>;

  /// `code` is null on the meta device.
  ReadyCall(const Binding& call, const Recipe& recipe, const Symbols& symbols, const Code* code);

  [[nodiscard]] bool has_out() const { return output_ != fresh_output; }

  /// Runs a call that has `out`.
  void run_into(Values& values, const Host& host) const {
    check_overlaps(values);
    if (needs_more_) [[unlikely]] {
      return run_with_extras(values, host);
    }
    launch(values, host);
  }

  /// Runs any call. The result borrows the memory of `out`, if there is one.
  [[nodiscard]] Tensor run(Values& values, const Host& host) const;

 private:
  static constexpr std::uint8_t fresh_output = max_operands;
  static constexpr std::uint8_t workspace = max_operands + 1;
  static constexpr std::uint8_t status = max_operands + 2;

  /// Where a launch gets one operand.
  struct Wire {
    enum class Kind : std::uint8_t { copy, address, integer_to_real, constant };
    Kind kind;
    std::uint8_t from;
    KernaryOperand constant;
  };
  struct Launch {
    KernaryKernel kernel;
    std::int64_t units;
    std::int64_t grain;
    std::vector<Wire> wires;
    std::vector<std::int64_t> integers;
  };
  /// An input beside `out`. Their extents meet if `input - out - nearest` is below `span`.
  struct Neighbour {
    std::uint64_t nearest;
    std::uint64_t span;
    std::uint8_t from;
    bool may_be_out;
    std::string name;
    TensorMeta meta;
  };
  struct RangeCheck {
    std::uint8_t from;
    Recipe::Operand operand;
  };

  Wire wire(const Recipe::Operand& operand, const Binding& call);
  void add_neighbours(const Binding& call, bool in_place);

  void check_overlaps(const Values& values) const {
    for (const Neighbour& input : neighbours_) {
      const std::uint64_t distance = static_cast<std::uint64_t>(values[input.from].integer) -
                                     static_cast<std::uint64_t>(values[output_].integer);
      if (distance - input.nearest < input.span && (distance != 0 || !input.may_be_out))
          [[unlikely]] {
        check_closely(input, values);
      }
    }
  }

  void launch(const Values& values, const Host& host) const {
    for (const Launch& launch : launches_) {
      std::array<KernaryOperand, max_operands> operands;  // NOLINT(*-member-init): the wires fill it.
      KernaryOperand* operand = operands.data();
      for (const Wire& wire : launch.wires) *operand++ = read(wire, values);
      if (launch.units / 2 < launch.grain) {
        launch.kernel(operands.data(), launch.integers.data(), 0, launch.units);
      } else {
        host.run_in_parallel(launch.kernel, operands.data(), launch.integers.data(), launch.units,
                             launch.grain);
      }
    }
  }

  [[nodiscard]] KernaryOperand read(const Wire& wire, const Values& values) const {
    if (wire.kind == Wire::Kind::constant) return wire.constant;
    const KernaryOperand value = values[wire.from];
    if (wire.kind == Wire::Kind::integer_to_real) {
      return {.real = static_cast<double>(value.integer)};
    }
    if (value.integer == 0 && wire.kind == Wire::Kind::address) refuse_null(wire.from);
    return value;
  }

  void run_with_extras(Values& values, const Host& host) const;
  void check_closely(const Neighbour& input, const Values& values) const;
  [[noreturn]] void refuse_null(std::size_t position) const;

  std::vector<Launch> launches_;
  std::vector<Neighbour> neighbours_;
  std::uint8_t output_ = fresh_output;
  bool needs_more_ = false;  ///< Range checks, a workspace or a status word.
  std::vector<RangeCheck> range_checks_;
  std::size_t workspace_bytes_ = 0;
  std::vector<std::string> errors_;
  std::string op_;
  TensorMeta result_;
};

/// The metadata of a recipe's outputs for one call.
std::vector<TensorMeta> outputs_of(const Recipe& recipe, const Symbols& symbols, const Guard& call);

/// The device that a call runs on.
Device device_of(const Guard& call);

}  // namespace kernary
