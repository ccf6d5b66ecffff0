#pragma once

#include <kernary/invocation.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cache/guard/schema.h"
#include "cache/recipe/kernel_abi.h"
#include "cache/recipe/recipe.h"
#include "runtime/backends/cuda/gpu.h"
#include "runtime/backends/cuda/replay.h"
#include "runtime/dispatch/arguments.h"
#include "runtime/dispatch/call_timer.h"
#include "runtime/dispatch/host.h"
#include "runtime/dispatch/loaded_entry.h"
#include "runtime/dispatch/overlap_check.h"
#include "runtime/dispatch/prepared_recipe.h"
#include "runtime/dispatch/small_buffer.h"

namespace kernary {

/// A recipe worked out for one call's metadata, so that only addresses and numbers are left to
/// supply. Safe to share between threads. The code that it runs must outlive it.
class LaunchPlan {
 public:
  using Output = Invocation::Output;

  /// `loaded` is null on the meta device.
  LaunchPlan(const Binding& call, const Recipe& recipe, const Symbols& symbols,
             const LoadedEntry* loaded, std::optional<std::size_t> stream_position);

  /// `given` is `Arguments` or `Words`, and `memory` has the address of each new output.
  template <class Given>
  void run(Given given, std::span<void* const> memory, const Host& host,
           const Executor* executor = nullptr) const {
    void* const result = memory.empty() ? nullptr : memory.front();
    if (is_simple() && (memory.empty() || result != nullptr)) return run_simple(given, result);
    run_any(given, memory, host, executor);
  }

  /// Whether it is one untimed launch on the calling thread, which needs only the arguments' own
  /// values and at most one new output.
  [[nodiscard]] bool is_simple() const { return is_simple_ && !CallTimer::is_wanted(); }

  /// `result` is null unless there is a new output.
  template <class Given>
  void run_simple(Given given, void* result) const {
    // The values are read where they stand, because a copy would be a fifth of a hit's time.
    check_values(given);
    overlaps_.check_one_output(given);
    const CpuLaunch& launch = cpu_launches_.front();
    std::array<KernaryOperand, 1 + few_operands> operands;  // NOLINT(*-member-init)
    std::int32_t trap = 0;
    operands[0].pointer = &trap;
    KernaryOperand* next = &operands[1];
    for (const ArgBinding& binding : bindings_) {
      (next++)->integer = result != nullptr && binding.from > status
                              ? std::bit_cast<std::int64_t>(result) + binding.constant
                              : read(binding, given);
    }
    launch.kernel(&operands[1], integers_.data(), 0, launch.units);
    if (trap != 0) [[unlikely]] {
      raise_trap(trap);
    }
  }

  /// Allocates the new outputs, runs, and returns every output.
  template <class Given>
  [[nodiscard]] std::vector<Tensor> run_all(Given given, const Host& host) const {
    std::vector<Tensor> tensors;
    tensors.reserve(outputs_.size());
    SmallBuffer<void*, 16> memory(new_output_count_);
    auto next = memory.all.begin();
    for (const Output& output : outputs_) {
      tensors.push_back(make_tensor(output, given, host));
      if (output.is_new) *next++ = tensors.back().data();
    }
    run(given, memory.all, host);
    return tensors;
  }

  /// A view if the output is an argument, and otherwise new memory.
  template <class Given>
  [[nodiscard]] Tensor make_tensor(const Output& output, Given given, const Host& host) const {
    if (output.is_new)
      return allocate(output, stream_position_ ? given[*stream_position_] : 0, host);
    const std::int64_t address =
        output.item < 0 ? given[output.position] : given.address(output.position, output.item);
    return {TensorView(std::bit_cast<void*>(address), output.meta), nullptr};
  }

  /// Throws whatever `run` would before its first launch.
  void check(Arguments given) const;

  [[nodiscard]] std::span<const Output> outputs() const { return outputs_; }
  [[nodiscard]] std::size_t new_output_count() const { return new_output_count_; }
  /// Whether its kernels declare errors for bad data.
  [[nodiscard]] bool can_fail() const { return can_fail_; }
  [[nodiscard]] bool is_long() const { return is_long_; }
  /// About how much memory it owns.
  [[nodiscard]] std::size_t heap_bytes() const;

 private:
  /// A place among a call's values: the arguments' positions, `workspace`, `status`, the lists'
  /// items, and last the new outputs.
  using Slot = std::uint32_t;
  static constexpr Slot workspace = max_arguments;
  static constexpr Slot status = max_arguments + 1;
  static constexpr std::size_t few_operands = 64;
  using Values = SmallBuffer<std::int64_t, max_arguments + 128>;

  /// Where a launch gets one operand.
  struct ArgBinding {
    enum class Kind : std::uint8_t {
      value,  ///< That of the slot, plus `constant`.
      constant,
      integer_to_real,
      element,  ///< The `element_bytes` at the address that `value` would give. For a GPU only.
    };
    Kind kind;
    std::uint8_t element_bytes = 0;
    bool is_f32 = false;      ///< A GPU function takes the f64 as an f32.
    bool is_address = false;  ///< Set only where alignment picks the function.
    Slot from = 0;
    std::int64_t constant = 0;
  };
  /// A launch's part of `bindings_` and `integers_`.
  struct Launch {
    std::uint32_t step;  ///< Its place in the recipe.
    std::uint32_t first_binding;
    std::uint32_t binding_count;
    std::uint32_t first_integer;
    std::uint32_t integer_count;
    std::int32_t first_error = -1;  ///< Negative if it takes no status word.
  };
  struct CpuLaunch : Launch {
    KernaryKernel kernel;
    std::int64_t units;
    std::int64_t grain;
    [[nodiscard]] bool is_parallel() const { return units / 2 >= grain; }
  };
  struct GpuFunction {
    cuda::Handle handle = nullptr;
    cuda::Geometry geometry{};
    std::uint32_t words = 0;  ///< Those after the launch's own are 0.
  };
  struct GpuLaunch : Launch {
    GpuFunction function;
    GpuFunction unaligned;  ///< Its handle is null if `function` takes any addresses.
    bool has_separate_parameters;
    std::unique_ptr<const cuda::Gemm> gemm;  ///< In place of `function`.
  };
  struct ListItem {
    Slot position;
    std::uint32_t item;
    Slot slot;
  };
  /// An address that a kernel uses, which may not be null or have any of the low bits.
  struct AddressCheck {
    Slot slot;
    std::uint32_t low_bits;
  };
  /// What a run-time number must satisfy in all the launches that take it.
  struct RangeCheck {
    Slot slot;
    bool is_real;
    std::int64_t min;
    std::int64_t max;
    double limit;
    std::string name;

    [[nodiscard]] bool allows(std::int64_t bits) const {
      const double value = is_real ? std::bit_cast<double>(bits) : static_cast<double>(bits);
      return is_within_bounds(bits) && (!(std::abs(value) > limit) || std::isinf(value));
    }
    /// A real has bounds if it will become an integer, which NaN cannot.
    [[nodiscard]] bool is_within_bounds(std::int64_t bits) const {
      if (!is_real) return bits >= min && bits <= max;
      const auto value = std::bit_cast<double>(bits);
      return !has_bounds() ||
             (value >= static_cast<double>(min) && value <= static_cast<double>(max));
    }
    [[nodiscard]] bool has_bounds() const { return min != INT64_MIN || max != INT64_MAX; }
  };
  class Maker;
  class GpuCall;

  template <class Given>
  [[nodiscard]] static std::int64_t read(const ArgBinding& binding, const Given& given) {
    if (binding.kind == ArgBinding::Kind::constant) return binding.constant;
    if (binding.kind == ArgBinding::Kind::integer_to_real) return real_bits(given[binding.from]);
    return std::bit_cast<std::int64_t>(static_cast<std::uint64_t>(given[binding.from]) +
                                       static_cast<std::uint64_t>(binding.constant));
  }
  static std::int64_t real_bits(std::int64_t integer) {
    return std::bit_cast<std::int64_t>(static_cast<double>(integer));
  }

  template <class Given>
  void check_values(const Given& given) const {
    for (const auto& [slot, low_bits] : address_checks_) {
      if (given[slot] == 0 || (given[slot] & low_bits) != 0) [[unlikely]] {
        refuse_address(slot, given[slot], low_bits);
      }
    }
    for (const RangeCheck& range : range_checks_) {
      if (!range.allows(given[range.slot])) [[unlikely]] {
        refuse_number(range, given[range.slot]);
      }
    }
  }

  /// Copies the caller's values to their slots, and checks them.
  template <class Given>
  void gather(const Given& given, std::span<std::int64_t> values) const {
    for (std::size_t i = 0; i < given.size(); ++i) values[i] = given[i];
    for (const ListItem& each : list_items_) {
      values[each.slot] = given.address(each.position, each.item);
    }
    for (const auto& [position, name] : written_arguments_) {
      if (given.is_read_only(position)) refuse_read_only(name);
    }
    check_values(values);
    overlaps_.check(values);
  }

  template <class Given>
  [[gnu::noinline]] void run_any(const Given& given, std::span<void* const> memory,
                                 const Host& host, const Executor* executor) const {
    Values values(slot_count_);
    gather(given, values.all);
    launch_all(values.all, memory, host, executor);
  }

  [[nodiscard]] Tensor allocate(const Output& output, std::int64_t named_stream,
                                const Host& host) const;
  void launch_all(std::span<std::int64_t> values, std::span<void* const> memory, const Host& host,
                  const Executor* executor) const;
  void launch_on_cpu(std::span<std::int64_t> values, const Host& host, const Executor* executor,
                     CallTimer* timer) const;
  void launch_on_gpu(std::span<std::int64_t> values, const Host& host, const Executor* executor,
                     CallTimer* timer) const;
  [[nodiscard]] CallTimer::Launch describe(const Launch& launch, std::int64_t units,
                                           bool is_parallel) const;
  [[nodiscard]] std::span<const ArgBinding> bindings_of(const Launch& launch) const {
    return std::span(bindings_).subspan(launch.first_binding, launch.binding_count);
  }

  [[noreturn, gnu::noinline]] void raise_trap(std::int32_t trap) const;
  [[noreturn, gnu::noinline]] void refuse_address(Slot slot, std::int64_t address,
                                                  std::uint32_t low_bits) const;
  [[noreturn, gnu::noinline]] void refuse_number(const RangeCheck& range, std::int64_t bits) const;
  [[noreturn, gnu::noinline]] void refuse_read_only(const std::string& name) const;

  bool is_simple_ = false;
  bool is_long_ = false;
  bool can_fail_;
  std::size_t new_output_count_ = 0;
  std::vector<CpuLaunch> cpu_launches_;
  std::vector<ArgBinding> bindings_;
  std::vector<std::int64_t> integers_;
  std::vector<AddressCheck> address_checks_;
  std::vector<RangeCheck> range_checks_;
  OverlapCheck overlaps_;
  std::vector<GpuLaunch> gpu_launches_;
  cuda::Gpu* gpu_ = nullptr;
  const cuda::StatusWords::Errors* gpu_errors_ = nullptr;
  std::shared_ptr<const void> gpu_weights_;
  std::unique_ptr<cuda::Replay> replay_;  ///< Null unless it has enough GPU launches.
  Device device_;
  std::optional<std::size_t> stream_position_;
  std::vector<Output> outputs_;
  std::vector<ListItem> list_items_;
  std::vector<std::pair<Slot, std::string>> written_arguments_;  ///< Except a single `out`.
  Slot slot_count_ = status + 1;
  std::size_t max_operands_ = 0;
  std::size_t workspace_bytes_ = 0;
  std::shared_ptr<const PreparedRecipe> prepared_;  ///< Null on the meta device.
  std::string op_;
};

/// The metadata of a recipe's outputs for one call. Throws if the call fails one of its checks.
std::vector<TensorMeta> outputs_of(const Recipe& recipe, const Symbols& symbols, const Guard& call);

}  // namespace kernary
