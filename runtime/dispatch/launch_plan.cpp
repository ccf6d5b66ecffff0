// The part of LaunchPlan that works a recipe out.

#include "runtime/dispatch/launch_plan.h"

#include <algorithm>

#include "cache/base/checked.h"
#include "cache/base/environment.h"
#include "cache/base/text.h"
#include "cache/types/overlap.h"
#include "runtime/jit/code.h"

namespace kernary {
namespace {

using Source = Recipe::Operand::Source;

/// The argument, or that item of it if it is a list. Null if that is no tensor.
const TensorPattern* tensor_at(const Value& argument, std::int64_t index) {
  const auto* list = argument.as<List>();
  if (list == nullptr) return argument.as<TensorPattern>();
  return index >= 0 && index < std::ssize(*list) ? (*list)[index].as<TensorPattern>() : nullptr;
}

TensorMeta evaluate(const Recipe::Output& output, const Symbols& symbols, const Guard& call,
                    Device device) {
  if (!output.argument.empty()) {
    const Value& argument = call[output.argument];
    const TensorPattern* given = tensor_at(argument, output.index);
    if (given == nullptr) fail("a recipe writes to {}, which is no tensor", output.argument);
    const TensorMeta meta = meta_of(*given);
    refuse_self_overlap(
        meta, argument.is<List>() ? item_name(output.argument, output.index) : output.argument);
    return meta;
  }
  const std::size_t rank = std::min(output.sizes.size(), output.strides.size());
  std::array<std::int64_t, max_rank> sizes{};
  std::array<std::int64_t, max_rank> strides{};
  for (std::size_t dim = 0; dim < rank; ++dim) {
    sizes.at(dim) = output.sizes[dim].evaluate(symbols);
    strides.at(dim) = output.strides[dim].evaluate(symbols);
  }
  return {output.dtype,
          std::span(sizes).first(rank),
          {.strides = std::span(strides).first(rank), .device = device}};
}

bool may_replay() { return environment("KERNARY_CUDA_GRAPHS") != "0"; }

}  // namespace

std::vector<TensorMeta> outputs_of(const Recipe& recipe, const Symbols& symbols,
                                   const Guard& call) {
  try {
    for (const Recipe::Check& check : recipe.checks) {
      if (check.condition.evaluate(symbols) == 0) fail("{}", check.message);
    }
    const Device device = device_of(call);
    std::vector<TensorMeta> outputs;
    outputs.reserve(recipe.outputs.size());
    for (const Recipe::Output& output : recipe.outputs) {
      outputs.push_back(evaluate(output, symbols, call, device));
    }
    return outputs;
  } catch (const Error& error) {
    fail_within(call.op, error);
  }
}

class LaunchPlan::Maker {
 public:
  Maker(LaunchPlan& plan, const Binding& call, const Recipe& recipe, const Symbols& symbols)
      : plan_(plan), call_(call), recipe_(recipe), symbols_(symbols) {
    add_list_items();
    add_outputs();
  }

  void add_launches(const LoadedEntry& loaded) {
    plan_.prepared_ = PreparedRecipe::of(recipe_, loaded);
    const PreparedRecipe& prepared = *plan_.prepared_;
    values_.emplace(prepared.expressions, symbols_);
    add_overlap_check();
    is_checked_.resize(plan_.slot_count_);
    plan_.bindings_.reserve(prepared.operand_count);
    plan_.integers_.reserve(prepared.integer_count);
    const bool is_on_gpu = plan_.device_.type == DeviceType::cuda;
    if (!is_on_gpu) plan_.cpu_launches_.reserve(prepared.steps.size());
    bool has_product = false;
    for (std::uint32_t i = 0; i < prepared.steps.size(); ++i) {
      const Step& step = prepared.steps[i];
      if (value(step.condition) == 0) continue;
      if (step.code == nullptr) {
        fail(ErrorCode::load, "{}: a launch names an artifact that its entry lacks", plan_.op_);
      }
      const Recipe::Launch& written = recipe_.launches[i];
      if (std::holds_alternative<Recipe::Range>(written.geometry)) {
        add_cpu_launch(i, step);
      } else if (written.product) {
        has_product = add_product(i, step, *written.product);
      } else if (written.if_product.value_or(has_product) == has_product) {
        add_gpu_launch(i, step);
      }
    }
    const std::int64_t workspace_bytes = value(prepared.workspace_bytes);
    if (workspace_bytes < 0) fail("a recipe asks for a workspace of {} bytes", workspace_bytes);
    if (takes_runtime_memory_) plan_.workspace_bytes_ = checked_add(workspace_bytes, cublas_bytes_);
    if (plan_.gpu_launches_.size() >= cuda::Replay::min_launches && may_replay()) {
      plan_.replay_ = std::make_unique<cuda::Replay>(*plan_.gpu_);
    }
    const auto& on_cpu = plan_.cpu_launches_;
    plan_.is_long_ = on_cpu.size() + plan_.gpu_launches_.size() > 1 ||
                     std::ranges::any_of(on_cpu, &CpuLaunch::is_parallel);
    plan_.is_simple_ = on_cpu.size() == 1 && !plan_.is_long_ && !takes_runtime_memory_ &&
                       !plan_.prepared_->weights_owner && plan_.new_output_count_ <= 1 &&
                       plan_.slot_count_ == status + 1 + plan_.new_output_count_ &&
                       plan_.written_arguments_.empty() && plan_.max_operands_ <= few_operands;
  }

 private:
  using Binds = ArgBinding::Kind;
  using Step = PreparedRecipe::Step;

  std::int64_t value(ExprTable::Id expression) { return (*values_)[expression]; }

  static bool is_empty(const TensorPattern& tensor) {
    return std::ranges::count(tensor.sizes, 0, &Product::factor) != 0;
  }

  [[nodiscard]] std::size_t index_of(std::string_view name) const {
    const auto& arguments = call_.guard.arguments;
    const auto found = std::ranges::find(arguments, name, &NamedValue::name);
    if (found == arguments.end()) fail("a recipe uses {}, which its guard lacks", name);
    return found - arguments.begin();
  }

  [[nodiscard]] bool is_list(std::size_t argument) const {
    return call_.guard.arguments[argument].value.is<List>();
  }

  [[nodiscard]] Slot slot_of(std::size_t argument, std::int64_t item) const {
    return static_cast<Slot>(is_list(argument) ? first_items_.at(argument) + item
                                               : call_.origins[argument].value());
  }

  void add_list_items() {
    for (std::size_t i = 0; i < call_.origins.size(); ++i) {
      const auto* list = call_.guard.arguments[i].value.as<List>();
      if (list == nullptr || !call_.origins[i] || (!list->empty() && list->front().is<Number>()))
        continue;
      first_items_.resize(call_.origins.size());
      first_items_[i] = plan_.slot_count_;
      for (std::uint32_t item = 0; item < list->size(); ++item) {
        const Slot slot = plan_.slot_count_++;
        if (!(*list)[item].is<TensorPattern>()) continue;
        plan_.list_items_.push_back({static_cast<Slot>(*call_.origins[i]), item, slot});
      }
    }
  }

  void add_outputs() {
    plan_.outputs_.reserve(recipe_.outputs.size());
    for (const TensorMeta& meta : outputs_of(recipe_, symbols_, call_.guard)) {
      const Recipe::Output& output = recipe_.outputs[plan_.outputs_.size()];
      if (output.argument.empty()) {
        const auto bytes = static_cast<std::size_t>(extent_of(meta).end);
        plan_.outputs_.push_back({meta, bytes, true, 0, -1});
        output_slots_.push_back(plan_.slot_count_++);
        ++plan_.new_output_count_;
        continue;
      }
      const std::size_t argument = index_of(output.argument);
      const auto position = static_cast<Slot>(call_.origins[argument].value());
      const auto item = static_cast<std::int32_t>(is_list(argument) ? output.index : -1);
      plan_.outputs_.push_back({meta, 0, false, position, item});
      output_slots_.push_back(slot_of(argument, output.index));
      auto& written = plan_.written_arguments_;
      if ((output.argument != out_name || item >= 0) &&
          std::ranges::count(written, position, &std::pair<Slot, std::string>::first) == 0) {
        written.emplace_back(position, output.argument);
      }
    }
  }

  void add_overlap_check() {
    if (plan_.new_output_count_ == plan_.outputs_.size()) return;
    std::vector<OverlapCheck::Region> regions;
    regions.reserve(call_.origins.size() + plan_.list_items_.size());
    for (std::size_t i = 0; i < call_.origins.size(); ++i) {
      const auto& [name, given, positional] = call_.guard.arguments[i];
      const auto* list = given.as<List>();
      for (std::int64_t item = 0; item < (list != nullptr ? std::ssize(*list) : 1); ++item) {
        const TensorPattern* tensor = tensor_at(given, item);
        if (tensor == nullptr || is_empty(*tensor)) continue;
        regions.push_back({slot_of(i, item), name, list != nullptr ? item : -1, meta_of(*tensor)});
      }
    }
    std::ranges::sort(regions, {}, &OverlapCheck::Region::slot);
    for (std::size_t i = 0; i < recipe_.outputs.size(); ++i) {
      const Slot slot = output_slots_[i];
      const auto region = std::ranges::lower_bound(regions, slot, {}, &OverlapCheck::Region::slot);
      if (region == regions.end() || region->slot != slot) continue;
      region->is_written = true;
      region->may_be = recipe_.outputs[i].may_be;
    }
    plan_.overlaps_ = OverlapCheck(plan_.op_, std::move(regions), recipe_.in_place);
  }

  void add_cpu_launch(std::uint32_t index, const Step& step) {
    const std::int64_t units = value(step.geometry[0]);
    if (units <= 0) return;
    const std::int64_t grain = std::max<std::int64_t>(value(step.geometry[1]), 1);
    plan_.cpu_launches_.push_back(
        {add_inputs(index, step), step.code->cpu_function(step.function), units, grain});
    plan_.max_operands_ = std::max(plan_.max_operands_, step.operands.size());
  }

  void add_gpu_launch(std::uint32_t index, const Step& step) {
    const auto evaluate = [&](std::size_t place, std::int64_t most, std::string_view what) {
      const std::int64_t count = value(step.geometry.at(place));
      if (count < 0 || count > most) {
        fail("{}: the call is too large for one CUDA grid: it needs {} {}, and {} is the most",
             plan_.op_, count, what, most);
      }
      return static_cast<unsigned>(count);
    };
    cuda::Geometry geometry{};
    for (std::size_t axis = 0; axis < 3; ++axis) {
      geometry.blocks.at(axis) = evaluate(axis, axis == 0 ? INT32_MAX : 65535, "blocks");
      geometry.threads.at(axis) = evaluate(3 + axis, 1024, "threads a block");
      if (geometry.blocks.at(axis) == 0 || geometry.threads.at(axis) == 0) return;
    }
    geometry.shared_bytes = evaluate(6, INT32_MAX, "bytes of shared memory");
    if (step.operands.size() + step.integers.size() > Recipe::Grid::most_words) {
      fail("{}: the call has too many operands and dimensions for one CUDA launch", plan_.op_);
    }
    if (plan_.gpu_ == nullptr) plan_.gpu_ = &cuda::gpu(plan_.device_);
    const Recipe::Launch& written = recipe_.launches[index];
    const GpuFunction function = load_function(step, step.function, geometry);
    const GpuFunction unaligned = written.unaligned_function.empty()
                                      ? GpuFunction()
                                      : load_function(step, written.unaligned_function, geometry);
    const Launch launch = add_inputs(index, step);
    if (launch.first_error >= 0 && plan_.gpu_errors_ == nullptr) {
      plan_.gpu_errors_ = &plan_.gpu_->status_words().intern({plan_.op_, recipe_.errors});
    }
    const bool is_separate = !written.parameter_bytes.empty();
    if (is_separate) narrow_parameters(written, launch);
    plan_.gpu_launches_.push_back({launch, function, unaligned, is_separate});
  }

  /// False if cuBLAS will not run it.
  bool add_product(std::uint32_t index, const Step& step, const Recipe::MatrixProduct& product) {
    std::vector<std::int64_t> integers;
    integers.reserve(step.integers.size());
    for (const ExprTable::Id integer : step.integers) integers.push_back(value(integer));
    const std::optional<cuda::Gemm> gemm = cuda::Gemm::of(product, integers);
    if (!gemm) return false;
    if (plan_.gpu_ == nullptr) plan_.gpu_ = &cuda::gpu(plan_.device_);
    if (plan_.gpu_->cublas() == nullptr) return false;
    Launch launch = add_inputs(index, step);
    plan_.bindings_.push_back(bind(Source::workspace, value(plan_.prepared_->workspace_bytes), {}));
    cublas_bytes_ = cuda::Cublas::workspace_bytes;
    launch.integer_count = 0;
    const GpuFunction none{.words = ++launch.binding_count};
    plan_.gpu_launches_.push_back({launch, none, {}, false, std::make_unique<cuda::Gemm>(*gemm)});
    return true;
  }

  GpuFunction load_function(const Step& step, const std::string& name, cuda::Geometry geometry) {
    GpuFunction function{step.code->cuda_function(*plan_.gpu_, name), geometry,
                         static_cast<std::uint32_t>(step.operands.size() + step.integers.size())};
    if (const ListedFunction* listed = step.code->listed(name)) {
      function.geometry = {geometry.blocks, {listed->threads, 1, 1}, listed->shared_bytes};
      function.words = std::max(function.words, listed->parameters);
    }
    if (function.geometry.shared_bytes != 0)
      plan_.gpu_->allow_shared_memory(function.handle, function.geometry.shared_bytes);
    return function;
  }

  /// The driver copies a word's low bytes, so only reals need converting.
  void narrow_parameters(const Recipe::Launch& step, const Launch& launch) {
    if (step.parameter_bytes.size() != step.operands.size() + step.integers.size()) {
      fail("{}: a recipe lacks the size of a launch's parameter", plan_.op_);
    }
    const auto require_fit = [&](std::int64_t integer, std::size_t place) {
      const int bits = 8 * step.parameter_bytes[place];
      if (bits > 0 && bits < 64 && (integer < 0 ? ~integer : integer) >> (bits - 1) != 0) {
        fail("{}: the call is too large: {} does not fit the kernel's {}-bit parameter", plan_.op_,
             integer, bits);
      }
    };
    for (std::size_t i = 0; i < step.operands.size(); ++i) {
      ArgBinding& binding = plan_.bindings_[launch.first_binding + i];
      const Source source = step.operands[i].source;
      binding.is_f32 = source == Source::real && step.parameter_bytes[i] == sizeof(float);
      binding.is_address = source == Source::tensor || source == Source::output ||
                           source == Source::workspace || source == Source::weights;
      if (source == Source::constant) require_fit(binding.constant, i);
    }
    for (std::size_t i = 0; i < step.integers.size(); ++i)
      require_fit(plan_.integers_[launch.first_integer + i], step.operands.size() + i);
  }

  Launch add_inputs(std::uint32_t index, const Step& step) {
    const auto count = [](const auto& items) { return static_cast<std::uint32_t>(items.size()); };
    Launch launch{index, count(plan_.bindings_), count(step.operands), count(plan_.integers_),
                  count(step.integers)};
    for (std::size_t i = 0; const auto [source, offset] : step.operands) {
      // Most operands of a graph need no more than `step` has, so this is seldom fetched.
      const Recipe::Operand& operand = recipe_.launches[index].operands[i++];
      plan_.bindings_.push_back(bind(source, value(offset), operand));
      if (source != Source::status) continue;
      launch.first_error = static_cast<std::int32_t>(
          std::clamp<std::int64_t>(operand.first_error, 0, std::ssize(recipe_.errors)));
    }
    for (const ExprTable::Id integer : step.integers) plan_.integers_.push_back(value(integer));
    return launch;
  }

  ArgBinding bind(Source source, std::int64_t offset, const Recipe::Operand& operand) {
    switch (source) {
      case Source::constant:
        return {.kind = Binds::constant, .constant = checked_add(operand.index, offset)};
      case Source::weights:
        return {.kind = Binds::constant, .constant = weights_address(offset)};
      case Source::workspace:
      case Source::status:
        takes_runtime_memory_ = true;
        return {.kind = Binds::value,
                .from = source == Source::status ? status : workspace,
                .constant = offset};
      case Source::output: {
        const Output& output = plan_.outputs_.at(operand.index);
        if (output.meta.numel() == 0) return {Binds::constant};
        const Slot slot = output_slots_[operand.index];
        if (!output.is_new) check_address(slot, size_of(output.meta.dtype()));
        return {.kind = Binds::value, .from = slot, .constant = offset};
      }
      case Source::tensor:
      case Source::element:
        return bind_tensor(operand, offset);
      case Source::integer:
      case Source::real:
        break;
    }
    return bind_number(operand);
  }

  std::int64_t weights_address(std::int64_t offset) {
    const std::span<const std::byte> weights = plan_.prepared_->weights;
    if (weights.empty() || offset < 0 || offset > std::ssize(weights)) {
      fail(ErrorCode::load, "{}: its recipe reads past the end of its weights", plan_.op_);
    }
    if (plan_.gpu_ == nullptr) return std::bit_cast<std::int64_t>(weights.data()) + offset;
    if (!plan_.gpu_weights_) plan_.gpu_weights_ = plan_.prepared_->weights_on(*plan_.gpu_);
    return std::bit_cast<std::int64_t>(plan_.gpu_weights_.get()) + offset;
  }

  ArgBinding bind_tensor(const Recipe::Operand& operand, std::int64_t offset) {
    const std::size_t argument = index_of(operand.argument);
    const TensorPattern* tensor = tensor_at(call_.guard.arguments[argument].value, operand.index);
    if (tensor == nullptr) fail("a recipe takes {} for what it is not", operand.argument);
    // An empty tensor is never reached, so it may have any address.
    if (is_empty(*tensor)) return {Binds::constant};
    const Slot slot = slot_of(argument, operand.index);
    const std::size_t bytes = size_of(tensor->dtype);
    const bool is_by_value = operand.source == Source::element && plan_.gpu_ != nullptr;
    check_address(slot, is_by_value ? 1 : bytes);
    if (!is_by_value) return {.kind = Binds::value, .from = slot, .constant = offset};
    return {.kind = Binds::element,
            .element_bytes = static_cast<std::uint8_t>(std::min<std::size_t>(bytes, 8)),
            .from = slot,
            .constant = checked_add(offset, operand.word == 0 ? 0 : 8)};
  }

  /// Only a GPU needs alignment. There, the fault would cost the process its context.
  void check_address(Slot slot, std::size_t alignment) {
    if (is_checked_[slot]) return;
    is_checked_[slot] = true;
    const auto low_bits = static_cast<std::uint32_t>(plan_.gpu_ != nullptr ? alignment - 1 : 0);
    plan_.address_checks_.push_back({slot, low_bits});
  }

  ArgBinding bind_number(const Recipe::Operand& operand) {
    const std::size_t argument = index_of(operand.argument);
    const auto* number = call_.guard.arguments[argument].value.as<Number>();
    if (number == nullptr) fail("a recipe takes {} for what it is not", operand.argument);
    const bool is_real = number->kind == Kind::floating;
    const bool converts = operand.source == Source::real && !is_real;
    RangeCheck range{0, is_real, operand.min, operand.max, operand.limit, operand.argument};
    if (!call_.origins[argument]) {
      const std::int64_t bits = number->bits.value_or(0);
      if (!range.allows(bits)) plan_.refuse_number(range, bits);
      return {.kind = Binds::constant, .constant = converts ? real_bits(bits) : bits};
    }
    range.slot = slot_of(argument, 0);
    const ArgBinding binding{.kind = converts ? Binds::integer_to_real : Binds::value,
                             .from = range.slot};
    add_range_check(std::move(range));
    return binding;
  }

  /// Keeps one check for each number, and none that every value passes.
  void add_range_check(RangeCheck range) {
    if (!range.has_bounds() && std::isinf(range.limit)) return;
    const auto known = std::ranges::find(plan_.range_checks_, range.slot, &RangeCheck::slot);
    if (known == plan_.range_checks_.end()) return plan_.range_checks_.push_back(std::move(range));
    known->min = std::max(known->min, range.min);
    known->max = std::min(known->max, range.max);
    known->limit = std::min(known->limit, range.limit);
  }

  LaunchPlan& plan_;
  const Binding& call_;
  const Recipe& recipe_;
  const Symbols& symbols_;
  std::optional<ExprTable::Values> values_;
  std::vector<Slot> first_items_;  ///< For each argument that is a list.
  std::vector<Slot> output_slots_;
  std::vector<bool> is_checked_;  ///< For each slot.
  bool takes_runtime_memory_ = false;
  std::int64_t cublas_bytes_ = 0;  ///< They follow the recipe's own workspace.
};

LaunchPlan::LaunchPlan(const Binding& call, const Recipe& recipe, const Symbols& symbols,
                       const LoadedEntry* loaded, std::optional<std::size_t> stream_position)
    : can_fail_(!recipe.errors.empty()),
      device_(device_of(call.guard)),
      stream_position_(stream_position),
      op_(call.guard.op) {
  Maker maker(*this, call, recipe, symbols);
  if (loaded != nullptr) maker.add_launches(*loaded);
}

std::size_t LaunchPlan::heap_bytes() const {
  const auto bytes_of = [](const auto&... lists) {
    return ((lists.capacity() * sizeof lists[0]) + ...);
  };
  std::size_t bytes = bytes_of(cpu_launches_, gpu_launches_, bindings_, integers_, address_checks_,
                               range_checks_, outputs_, list_items_, written_arguments_);
  if (replay_) bytes += gpu_launches_.size() * cuda::Replay::bytes_per_launch;
  return bytes + overlaps_.heap_bytes();
}

}  // namespace kernary
