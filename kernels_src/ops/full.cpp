/// As in PyTorch, an unsigned dtype also takes a negative integer whose size it can hold.
template <class Stored, class Given>
bool can_hold(Given value) {
  if constexpr (is_same<Stored, bool> || is_same<Given, bool> || is_complex<Stored>) {
    return true;
  } else if constexpr (!is_integer<Stored>) {
    return !isfinite(value) || isfinite(static_cast<f64>(Stored(value)));
  } else if constexpr (is_floating<Given>) {
    return value >= f64(lowest<Stored>) && trunc(value) < f64(highest<Stored>) + 1;
  } else {
    return sizeof(Stored) == 8 || Stored(value) == value ||
           (lowest<Stored> == 0 && Stored(-value) == -value);
  }
}

template <class Stored>
void fill(auto out, auto value, i64 i, Status& status) {
  status.fail_if(!can_hold<Stored>(value));
  out(i) = cast<ValueOf<decltype(out)>>(value);
}

// The overloads differ in the default dtype.
// clang-format off
#pragma kernary general full(int[] size, Scalar<bool> fill_value, *, dtype dtype = bool, \
        Device device = cpu) -> dtype[*size] \
    body(fill<dtype>(out, fill_value, i, status)) over(i < size) \
        fails("fill_value is too large for the dtype")
#pragma kernary general full(int[] size, Scalar<int> fill_value, *, dtype dtype = i64, \
        Device device = cpu) -> dtype[*size] ditto
#pragma kernary general full(int[] size, Scalar fill_value, *, dtype dtype = f32, \
        Device device = cpu) -> dtype[*size] ditto
// clang-format on
