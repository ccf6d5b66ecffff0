#pragma once

#include <kernary/dtype.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kernary {

inline constexpr std::array all_dtypes = {DType::boolean, DType::u8,  DType::i8,  DType::i16,
                                          DType::i32,     DType::i64, DType::f16, DType::bf16,
                                          DType::f32,     DType::f64, DType::c64, DType::c128};

/// The families of dtypes and of plain numbers. Each can hold the values of those before it.
enum class Kind : std::uint8_t { boolean, integer, floating, complex };

Kind kind_of(DType dtype);
/// "bool", "int", "float" or "complex".
std::string_view to_string(Kind kind);

std::optional<DType> find_dtype(std::string_view name);

class DTypeSet {
 public:
  static DTypeSet all() { return DTypeSet(0xFFF); }
  /// A dtype's name, or that of a kind for all of its dtypes. Throws on any other word.
  static DTypeSet named(std::string_view name);

  DTypeSet() = default;
  [[nodiscard]] bool has(DType dtype) const {
    return ((bits_ >> static_cast<unsigned>(dtype)) & 1U) != 0;
  }
  DTypeSet& operator|=(DTypeSet other) {
    bits_ |= other.bits_;
    return *this;
  }

 private:
  explicit DTypeSet(unsigned bits) : bits_(bits) {}
  unsigned bits_ = 0;
};

/// "f32, f64".
std::string to_string(DTypeSet set);

}  // namespace kernary
