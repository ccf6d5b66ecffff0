// The types that kernels are written in. Nothing in the prelude needs a system header.
#pragma once

namespace kernary {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long;
using f32 = float;
using f64 = double;

template <class T>
struct Complex;

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;

template <class T>
constexpr bool is_floating = is_same<T, f32> || is_same<T, f64>;
/// True for bool too.
template <class T>
constexpr bool is_integer = requires(T x) { x % x; };
template <class T>
constexpr bool is_complex = false;
template <class T>
constexpr bool is_complex<Complex<T>> = true;

/// No value is above the one or below the other: they are infinite for a float.
template <class T>
constexpr T highest =
    is_floating<T> ? static_cast<T>(__builtin_bit_cast(f32, 0x7F80'0000 * is_floating<T>))
                   : static_cast<T>(~u64{0} >> (64 - 8 * sizeof(T) + (T(-1) < T(0))));
template <class T>
constexpr T lowest = is_floating<T> ? -highest<T>
                     : T(-1) < T(0) ? -highest<T> - 1
                                    : 0;

/// The value of a parameter that is declared with `?`.
template <class T>
struct Optional {
  bool present = false;
  T value{};

  constexpr explicit operator bool() const { return present; }
  constexpr T operator*() const { return value; }
  constexpr T& operator*() { return value; }
  constexpr T value_or(T fallback) const { return present ? value : fallback; }
};

/// The value of a `str` parameter. Compare it with a literal: `mode == "tanh"`.
class Choice {
 public:
  constexpr Choice() = default;
  consteval Choice(const char* text) {
    // FNV-1a, so that a comparison is of two constants and leaves no code.
    for (; *text != '\0'; ++text) hash_ = (hash_ ^ static_cast<u8>(*text)) * 0x100'0000'01B3;
  }
  friend constexpr bool operator==(Choice a, Choice b) { return a.hash_ == b.hash_; }

 private:
  u64 hash_ = 0xCBF2'9CE4'8422'2325;
};

/// The value of an `int[]` parameter.
class IntList {
 public:
  constexpr IntList() = default;
  constexpr IntList(const i64* items, i64 size) : items_(items), size_(size) {}

  constexpr i64 size() const { return size_; }
  /// 0 past either end.
  constexpr i64 operator[](i64 index) const {
    return index >= 0 && index < size_ ? items_[index] : 0;
  }
  constexpr const i64* begin() const { return items_; }
  constexpr const i64* end() const { return items_ + size_; }

 private:
  const i64* items_ = nullptr;
  i64 size_ = 0;
};

/// How a body reports bad data. It is the last parameter of an op declared with `fails(...)`.
struct Status {
  i32 code = 0;

  Status() = default;
  Status(const Status&) = delete;  // A body must take `Status&`, or its failures would be lost.

  /// Makes the call fail with the op's message of that number, counted from 1.
  void fail_if(bool condition, i32 message = 1) {
    const i32 raised = condition ? message : 0;
    code = raised > code ? raised : code;
  }
};

namespace detail {

template <bool condition, class Then, class Else>
struct Select {
  using Type = Then;
};
template <class Then, class Else>
struct Select<false, Then, Else> {
  using Type = Else;
};
template <bool condition, class Then, class Else>
using If = typename Select<condition, Then, Else>::Type;

template <class To, class From>
constexpr To bit_cast(From value) {
  return __builtin_bit_cast(To, value);
}

}  // namespace detail
}  // namespace kernary
