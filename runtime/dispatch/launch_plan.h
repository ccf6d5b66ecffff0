#pragma once

#include <kernary/tensor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cache/guard/schema.h"
#include "cache/recipe/recipe.h"
#include "runtime/dispatch/arguments.h"
#include "runtime/dispatch/host.h"
#include "runtime/dispatch/overlap_check.h"
#include "runtime/jit/code.h"

namespace kernary {

/// A recipe worked out for one call's metadata, so that only addresses and numbers are left to
/// supply. Immutable. The code that it runs must outlive it.
class LaunchPlan {
 public:
  /// A slot is a place among a call's values: the arguments' positions, `workspace`, `status`, and
  /// then the lists' items and the new results.
  using Slot = std::uint32_t;

  struct Result {
    TensorMeta meta;
    Slot slot;
    std::size_t bytes;  ///< To allocate.
    bool is_new;
  };

  /// `code` is null on the meta device.
  LaunchPlan(const Binding& call, const Recipe& recipe, const Symbols& symbols, const Code* code,
             std::optional<std::size_t> stream_position);

  // `given` is `Arguments` or `Words`. In the usual call its values are read where they stand,
  // because a copy would be a fifth of a hit's time. A result that is an argument borrows its
  // memory.

  /// Runs a call that has `out`.
  template <class Given>
  void run_into(Given given, const Host& host) const {
    if (needs_more_) [[unlikely]] {
      static_cast<void>(run(given, host));
    } else {
      overlaps_.check_one_output(given);
      std::array<KernaryOperand, few_operands> operands;  // NOLINT(*-member-init)
      launch_on_cpu(given, operands.data(), host);
    }
  }

  /// Returns the first output. Throws if another new one would be lost.
  template <class Given>
  [[nodiscard]] Tensor run(Given given, const Host& host) const {
    Values values(slot_count_);
    gather(given, values.all);
    return run_for_first(values.all, host);
  }

  template <class Given>
  [[nodiscard]] std::vector<Tensor> run_all(Given given, const Host& host) const {
    Values values(slot_count_);
    gather(given, values.all);
    return run_for_all(values.all, host);
  }

  /// For a caller that allocates: `memory` has that of each new result, and then any workspace.
  void run_in(Arguments given, std::span<void* const> memory, const Host& host) const;
  [[nodiscard]] std::span<const Result> results() const { return results_; }
  [[nodiscard]] std::size_t workspace_bytes() const { return workspace_bytes_; }
  /// Whether its kernels can report bad data.
  [[nodiscard]] bool can_fail() const { return !errors_.empty(); }

  [[noreturn]] void refuse_one_result(const std::string& how_many) const;

 private:
  static constexpr Slot workspace = max_arguments;
  static constexpr Slot status = max_arguments + 1;
  static constexpr std::size_t few_operands = 64;

  /// Room for so many things, on the stack if they are few. Left uninitialised.
  template <class T, std::size_t few>
  struct SmallBuffer {
    explicit SmallBuffer(std::size_t count)  // NOLINT(*-member-init)
        : large(count > few ? count : 0), all(count > few ? large.data() : small.data(), count) {}
    std::array<T, few> small;
    std::vector<T> large;
    std::span<T> all;
  };
  using Values = SmallBuffer<std::int64_t, max_arguments + 32>;

  /// Where a launch gets one operand.
  struct ArgBinding {
    enum class Kind : std::uint8_t { copy, address, integer_to_real, constant };
    Kind kind;
    std::uint8_t element_bytes = 1;   ///< Of the tensor at an address.
    std::int8_t element_offset = -1;  ///< If not negative, the operand is the word there.
    Slot from = 0;
    std::int64_t constant = 0;
  };
  struct Inputs {
    std::vector<ArgBinding> wires;
    std::vector<std::int64_t> integers;
  };
  struct CpuLaunch : Inputs {
    KernaryKernel kernel;
    std::int64_t units;
    std::int64_t grain;
    bool is_parallel;
  };
  struct GpuLaunch : Inputs {
    cuda::Handle function;
    cuda::Geometry geometry;
  };
  struct ListItem {
    Slot position;
    std::uint32_t item;
    Slot slot;
  };
  struct RangeCheck {
    Slot from;
    Recipe::Operand operand;
  };
  /// What the constructor works from.
  class Maker;

  template <class Given>
  void gather(const Given& given, std::span<std::int64_t> values) const {
    for (std::size_t i = 0; i < given.size(); ++i) values[i] = given[i];
    for (const ListItem& each : list_items_) {
      values[each.slot] = given.address(each.position, each.item);
    }
    for (const auto& [position, name] : written_arguments_) {
      if (given.is_read_only(position)) refuse_read_only(name);
    }
  }

  template <class Given>
  void launch_on_cpu(const Given& given, KernaryOperand* operands, const Host& host) const {
    for (const CpuLaunch& launch : cpu_launches_) {
      KernaryOperand* operand = operands;
      for (const ArgBinding& wire : launch.wires) (operand++)->integer = read(wire, given);
      if (launch.is_parallel) [[unlikely]] {
        host.run_in_parallel(launch.kernel, operands, launch.integers.data(), launch.units,
                             launch.grain);
      } else {
        launch.kernel(operands, launch.integers.data(), 0, launch.units);
      }
    }
  }

  template <class Given>
  [[nodiscard]] std::int64_t read(const ArgBinding& wire, const Given& given) const {
    if (wire.kind == ArgBinding::Kind::address) [[likely]] {
      if (given[wire.from] == 0) refuse_null(wire.from);
      return given[wire.from];
    }
    if (wire.kind == ArgBinding::Kind::constant) return wire.constant;
    return wire.kind == ArgBinding::Kind::copy ? given[wire.from] : real_bits(given[wire.from]);
  }

  static std::int64_t real_bits(std::int64_t integer) {
    return std::bit_cast<std::int64_t>(static_cast<double>(integer));
  }

  Tensor run_for_first(std::span<std::int64_t> values, const Host& host) const;
  std::vector<Tensor> run_for_all(std::span<std::int64_t> values, const Host& host) const;
  /// `memory` gets that of each new result.
  void execute(std::span<std::int64_t> values, std::span<std::shared_ptr<void>> memory,
               const Host& host) const;
  void check(std::span<const std::int64_t> values) const;
  void launch(std::span<std::int64_t> values, const Host& host) const;
  void launch_on_gpu(std::span<std::int64_t> values) const;
  [[noreturn]] void refuse_null(Slot slot) const;
  [[noreturn]] void refuse_read_only(const std::string& name) const;

  std::vector<CpuLaunch> cpu_launches_;
  OverlapCheck overlaps_;
  bool needs_more_ = false;  ///< Than to check one output and launch on the CPU.
  std::vector<GpuLaunch> gpu_launches_;
  cuda::Gpu* gpu_ = nullptr;
  std::optional<std::size_t> stream_position_;
  std::vector<Result> results_;
  std::vector<ListItem> list_items_;
  std::vector<std::pair<Slot, std::string>> written_arguments_;  ///< But for a single `out`.
  std::vector<RangeCheck> range_checks_;
  Slot slot_count_ = status + 1;
  std::size_t most_operands_ = 0;
  std::size_t workspace_bytes_ = 0;
  std::vector<std::string> errors_;
  std::string op_;
};

/// The metadata of a recipe's outputs for one call. Throws if the call fails one of its checks.
std::vector<TensorMeta> outputs_of(const Recipe& recipe, const Symbols& symbols, const Guard& call);

}  // namespace kernary
