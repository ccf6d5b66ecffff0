// The bounds are integers, because they set the size of the result.
// clang-format off
#pragma kernary general arange(int end, *, dtype dtype = i64, Device device = cpu) \
    -> dtype[N := max(end, 0)] check(end >= 0, "end must not be negative") epilogue \
    body(arange(out, 0, 1, i)) over(i < N)
#pragma kernary general arange(int start, int end, int step = 1, *, dtype dtype = i64, \
        Device device = cpu) \
    -> dtype[N := ceil_div(max(end - start, start - end), max(step, 0 - step))] \
    check(step != 0, "step must not be 0") \
    check((step > 0 && end >= start) || (step < 0 && end <= start), \
        "step must lead from start towards end") \
    epilogue body(arange(out, start, step, i)) over(i < N)
// clang-format on
void arange(auto out, i64 start, i64 step, i64 i) {
  out(i) = cast<ValueOf<decltype(out)>>(start + i * step);
}
