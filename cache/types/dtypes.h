#pragma once

#include <kernary/dtype.h>

#include <array>
#include <optional>
#include <string>

namespace kernary {

/// The families of dtypes and of plain numbers. Each can hold the values of those before it.
enum class Kind : std::uint8_t { boolean, integer, floating, complex };

/// All that the host knows of a dtype.
struct DTypeInfo {
  DType dtype;
  std::string_view name;              ///< In the notation, in stored files and in kernels.
  std::string_view library_name;      ///< In NumPy, ml_dtypes and PyTorch.
  std::string_view safetensors_name;  ///< Empty if that format lacks it.
  std::size_t bytes;
  Kind kind;
  bool is_signed;
  DType widened;  ///< What a body computes it in.
  /// False for a storage-only dtype, which a parameter takes only if it names it.
  bool has_arithmetic = true;
};

// clang-format off
inline constexpr auto dtype_table = std::to_array<DTypeInfo>({
    {DType::boolean, "bool",   "bool",          "BOOL",    1,  Kind::boolean,  false, DType::boolean},
    {DType::u8,      "u8",     "uint8",         "U8",      1,  Kind::integer,  false, DType::u8},
    {DType::u16,     "u16",    "uint16",        "U16",     2,  Kind::integer,  false, DType::u16},
    {DType::u32,     "u32",    "uint32",        "U32",     4,  Kind::integer,  false, DType::u32},
    {DType::u64,     "u64",    "uint64",        "U64",     8,  Kind::integer,  false, DType::u64},
    {DType::i8,      "i8",     "int8",          "I8",      1,  Kind::integer,  true,  DType::i8},
    {DType::i16,     "i16",    "int16",         "I16",     2,  Kind::integer,  true,  DType::i16},
    {DType::i32,     "i32",    "int32",         "I32",     4,  Kind::integer,  true,  DType::i32},
    {DType::i64,     "i64",    "int64",         "I64",     8,  Kind::integer,  true,  DType::i64},
    {DType::f8e4m3,  "f8e4m3", "float8_e4m3fn", "F8_E4M3", 1,  Kind::floating, true,  DType::f32, false},
    {DType::f8e5m2,  "f8e5m2", "float8_e5m2",   "F8_E5M2", 1,  Kind::floating, true,  DType::f32, false},
    {DType::f16,     "f16",    "float16",       "F16",     2,  Kind::floating, true,  DType::f32},
    {DType::bf16,    "bf16",   "bfloat16",      "BF16",    2,  Kind::floating, true,  DType::f32},
    {DType::f32,     "f32",    "float32",       "F32",     4,  Kind::floating, true,  DType::f32},
    {DType::f64,     "f64",    "float64",       "F64",     8,  Kind::floating, true,  DType::f64},
    {DType::c64,     "c64",    "complex64",     "C64",     8,  Kind::complex,  true,  DType::c64},
    {DType::c128,    "c128",   "complex128",    "",        16, Kind::complex,  true,  DType::c128},
});
// clang-format on

/// Throws if the value is not a dtype's.
const DTypeInfo& info(DType dtype);
Kind kind_of(DType dtype);
/// "bool", "int", "float" or "complex".
std::string_view to_string(Kind kind);
std::optional<DType> find_dtype(std::string_view name);

class DTypeSet {
 public:
  /// What a parameter takes unless it says otherwise: no storage-only dtype.
  static DTypeSet arithmetic();
  /// A dtype's name; a kind's, for its dtypes with arithmetic; or "any". Throws on any other word.
  static DTypeSet named(std::string_view name);

  DTypeSet() = default;
  explicit DTypeSet(DType dtype) : bits_(1U << static_cast<unsigned>(dtype)) {}
  [[nodiscard]] bool has(DType dtype) const { return (bits_ & DTypeSet(dtype).bits_) != 0; }
  DTypeSet& operator|=(DTypeSet other) {
    bits_ |= other.bits_;
    return *this;
  }

 private:
  unsigned bits_ = 0;
};

/// "f32, f64".
std::string to_string(DTypeSet set);

}  // namespace kernary
