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
  /// `code` is null on the meta device.
  ReadyCall(const Binding& call, const Recipe& recipe, const Symbols& symbols, const Code* code,
            std::optional<std::size_t> stream_position);

  // `given[i]` is the address or the bits of the argument at position i, and `given.size()` their
  // count. They are read where they stand, because a copy would be a fifth of a hit's time.

  /// Runs a call that has `out`.
  template <class Given>
  void run_into(Given given, const Host& host) const {
    if (needs_more_) [[unlikely]] {
      static_cast<void>(run(given, host));
    } else {
      launch(given, host);
    }
  }

  /// Runs any call. The result borrows the memory of `out`, if there is one.
  template <class Given>
  [[nodiscard]] Tensor run(Given given, const Host& host) const {
    Values values;
    for (std::size_t i = 0; i < given.size(); ++i) values[i] = given[i];
    return run_with_all(values, host);
  }

 private:
  /// What was given, with room for what the call allocates.
  using Values = std::array<std::int64_t, max_operands + 3>;
  static constexpr std::uint8_t fresh_output = max_operands;
  static constexpr std::uint8_t workspace = max_operands + 1;
  static constexpr std::uint8_t status = max_operands + 2;

  /// Where a launch gets one operand.
  struct Wire {
    enum class Kind : std::uint8_t { copy, address, integer_to_real, constant };
    Kind kind;
    std::uint8_t from;
    std::int64_t constant;
    std::uint8_t element_bytes = 1;   ///< Of the tensor at an address.
    std::int8_t element_offset = -1;  ///< If not negative, the operand is the word there.
  };
  struct Launch {
    KernaryKernel kernel;
    std::int64_t units;
    std::int64_t grain;
    bool is_parallel;
    std::vector<Wire> wires;
    std::vector<std::int64_t> integers;
    cuda::Handle function;
    cuda::Geometry geometry;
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

  // Each says whether the launch has any work.
  static bool aim_at_cpu(Launch& launch, const Recipe::Launch& step, const Symbols& symbols,
                         const Code& code);
  bool aim_at_gpu(Launch& launch, const Recipe::Launch& step, const Symbols& symbols,
                  const Code& code);
  Wire wire(const Recipe::Operand& operand, const Binding& call);
  void add_neighbours(const Binding& call, bool in_place);

  template <class Given>
  void check_overlaps(const Given& given) const {
    for (const Neighbour& input : neighbours_) {
      const std::uint64_t distance = static_cast<std::uint64_t>(given[input.from]) - given[output_];
      if (distance - input.nearest < input.span && (distance != 0 || !input.may_be_out))
          [[unlikely]] {
        check_closely(input, given[input.from], given[output_]);
      }
    }
  }

  template <class Given>
  void launch(const Given& given, const Host& host) const {
    check_overlaps(given);
    for (const Launch& launch : launches_) {
      std::array<KernaryOperand, max_operands>
          operands;  // NOLINT(*-member-init): the wires fill it.
      KernaryOperand* operand = operands.data();
      for (const Wire& wire : launch.wires) (operand++)->integer = read(wire, given);
      if (launch.is_parallel) [[unlikely]] {
        host.run_in_parallel(launch.kernel, operands.data(), launch.integers.data(), launch.units,
                             launch.grain);
      } else {
        launch.kernel(operands.data(), launch.integers.data(), 0, launch.units);
      }
    }
  }

  template <class Given>
  [[nodiscard]] std::int64_t read(const Wire& wire, const Given& given) const {
    if (wire.kind == Wire::Kind::address) [[likely]] {
      if (given[wire.from] == 0) refuse_null(wire.from);
      return given[wire.from];
    }
    if (wire.kind == Wire::Kind::constant) return wire.constant;
    return wire.kind == Wire::Kind::copy ? given[wire.from] : real_bits(given[wire.from]);
  }

  static std::int64_t real_bits(std::int64_t integer) {
    return std::bit_cast<std::int64_t>(static_cast<double>(integer));
  }

  void launch_on_gpu(Values& values) const;
  Tensor run_with_all(Values& values, const Host& host) const;
  void check_closely(const Neighbour& input, std::int64_t address, std::int64_t out) const;
  [[noreturn]] void refuse_null(std::size_t position) const;

  std::vector<Launch> launches_;
  std::vector<Neighbour> neighbours_;
  std::uint8_t output_ = fresh_output;
  bool needs_more_ = false;  ///< Range checks, a workspace, a status word or a GPU.
  cuda::Gpu* gpu_ = nullptr;
  std::optional<std::size_t> stream_position_;
  std::vector<RangeCheck> range_checks_;
  std::size_t result_bytes_ = 0;  ///< To allocate.
  std::size_t workspace_bytes_ = 0;
  std::vector<std::string> errors_;
  std::string op_;
  TensorMeta result_;
};

/// The metadata of a recipe's outputs for one call.
std::vector<TensorMeta> outputs_of(const Recipe& recipe, const Symbols& symbols, const Guard& call);

}  // namespace kernary
