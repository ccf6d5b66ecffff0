#pragma once

#include <kernary/argument.h>
#include <kernary/difference.h>
#include <kernary/export.h>
#include <kernary/launcher.h>
#include <kernary/tensor.h>

#include <array>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

namespace kernary {

/// What would become of a call.
struct Explanation {
  std::string call;  ///< In the notation, with names and defaults filled in.
  std::vector<TensorMeta> outputs;
  bool hit = false;
  std::string guard;   ///< The one that matched, else the nearest. Empty if the op has no entry.
  std::string origin;  ///< The bundle, cache file or remote that holds it.
  std::vector<Difference> differences;
};

class Engine;
class OpSlot;

/// A named kernel, from `Cache::op`. Copies are cheap and keep the cache alive. Any number of
/// threads may call one.
///
/// Each method takes the op's arguments, or one span of `Argument` if their number varies.
class KERNARY_API Op {
 public:
  /// Runs the call. Returns the result as a new `Tensor`, or nothing if `out(...)` is given. If
  /// the op only changes its arguments, returns a view of the first.
  template <class... Values>
  auto operator()(const Values&... values) const {
    if constexpr ((std::is_same_v<Values, Out> || ...)) {
      run_into(pack(values...));
    } else {
      return run(pack(values...));
    }
  }

  /// Runs a call with any number of outputs, and returns them. One that is an argument is a view.
  template <class... Values>
  [[nodiscard]] std::vector<Tensor> run_all(const Values&... values) const {
    return run_for_all(pack(values...));
  }

  /// Whether the call can run with no wait for a compiler. Under `OnMiss::background`, a no starts
  /// the build, and a build that has failed is thrown from here.
  template <class... Values>
  [[nodiscard]] bool ready(const Values&... values) const {
    return is_ready(pack(values...));
  }

  /// Fixes the metadata of a call that has `out(...)`. Tensors may be given as `TensorMeta`.
  /// Waits for a compile if one is needed and allowed.
  template <class... Values>
  [[nodiscard]] Launcher bind(const Values&... values) const {
    return make_launcher(pack(values...));
  }

  /// Looks the call up. Compiles, loads and runs nothing.
  template <class... Values>
  [[nodiscard]] Explanation explain(const Values&... values) const {
    return make_explanation(pack(values...));
  }

  [[nodiscard]] const std::string& name() const;

 private:
  friend class Cache;
  friend struct OpAccess;
  using Span = std::span<const Argument>;

  Op(std::shared_ptr<Engine> engine, OpSlot& slot) : engine_(std::move(engine)), slot_(&slot) {}

  template <class... Values>
  static auto pack(const Values&... values) {
    if constexpr (sizeof...(Values) == 1 && (std::is_convertible_v<const Values&, Span> && ...)) {
      return Span(values...);
    } else {
      return std::array<Argument, sizeof...(Values)>{Argument(values)...};
    }
  }

  [[nodiscard]] Tensor run(Span arguments) const;
  [[nodiscard]] std::vector<Tensor> run_for_all(Span arguments) const;
  void run_into(Span arguments) const;
  [[nodiscard]] bool is_ready(Span arguments) const;
  [[nodiscard]] Launcher make_launcher(Span arguments) const;
  [[nodiscard]] Explanation make_explanation(Span arguments) const;

  std::shared_ptr<Engine> engine_;
  OpSlot* slot_;
};

}  // namespace kernary
