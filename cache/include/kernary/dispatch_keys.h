#pragma once

#include <kernary/device.h>
#include <kernary/export.h>

#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

namespace kernary {

/// A set of PyTorch dispatch keys, which go by their names.
///
/// As in PyTorch, the set holds backends and functionalities, and contains every product of the
/// two: one made from CPU and SparseCUDA also has CUDA and SparseCPU.
class KERNARY_API DispatchKeySet {
 public:
  constexpr DispatchKeySet() = default;
  /// An alias, such as "Autograd", adds the keys that it stands for. Throws on an unknown name.
  DispatchKeySet(std::initializer_list<std::string_view> keys);

  /// The keys of an ordinary dense tensor on such a device.
  static constexpr DispatchKeySet default_for(DeviceType type) {
    // Spelt out so that making a tensor view costs no lookup; a test ties these to the names.
    switch (type) {
      case DeviceType::cpu:
        return DispatchKeySet(0x0000'0128'0001'0001);
      case DeviceType::cuda:
        return DispatchKeySet(0x0001'0028'0001'0002);
      case DeviceType::meta:
        return DispatchKeySet(0x0000'0028'0001'8000);
    }
    return {};
  }

  [[nodiscard]] DispatchKeySet with(std::string_view key) const;
  /// Throws on an alias, which no tensor has.
  [[nodiscard]] bool has(std::string_view key) const;
  [[nodiscard]] bool empty() const;
  /// The key that PyTorch would dispatch to, or "Undefined" for an empty set.
  [[nodiscard]] std::string_view highest() const;
  /// Every key, lowest priority first.
  [[nodiscard]] std::vector<std::string_view> names() const;

  friend constexpr DispatchKeySet operator|(DispatchKeySet a, DispatchKeySet b) {
    return DispatchKeySet(a.bits_ | b.bits_);
  }
  /// Removes the functionalities of `b`. Backends stay, because other keys may need them.
  friend constexpr DispatchKeySet operator-(DispatchKeySet a, DispatchKeySet b) {
    return DispatchKeySet(a.bits_ & ~(b.bits_ & ~backend_bits));
  }
  /// Whether both hold the same keys.
  KERNARY_API friend bool operator==(DispatchKeySet a, DispatchKeySet b);

 private:
  friend class DispatchKeyBits;
  static constexpr std::uint64_t backend_bits = 0xFFFF;
  constexpr explicit DispatchKeySet(std::uint64_t bits) : bits_(bits) {}

  std::uint64_t bits_ = 0;
};

/// "[CPU,AutogradCPU]", lowest priority first.
KERNARY_API std::string to_string(DispatchKeySet keys);
KERNARY_API std::ostream& operator<<(std::ostream& stream, DispatchKeySet keys);
/// Reads what `to_string` writes, and PyTorch's "DispatchKeySet(CPU, AutogradCPU)".
KERNARY_API DispatchKeySet parse_dispatch_keys(std::string_view text);

}  // namespace kernary
