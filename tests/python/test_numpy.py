import gc
import sys

import numpy as np
import pytest

import kernary

DTYPES = "bool uint8 int8 int16 int32 int64 longlong float16 float32 float64 complex64 complex128"
DTYPES += " uint16 uint32 uint64 ulonglong"
GRID = np.arange(24, dtype=np.float32).reshape(4, 6)


@pytest.mark.parametrize("dtype", DTYPES.split())
def test_arrays_give_an_array_of_their_dtype(cache, dtype):
    a = np.arange(5).astype(dtype)
    result = cache.op("add")(a, a)
    assert type(result) is np.ndarray
    assert result.flags.owndata and result.flags.writeable
    np.testing.assert_array_equal(result, a + a, strict=True)


def test_bfloat16_is_that_of_ml_dtypes(cache):
    ml_dtypes = pytest.importorskip("ml_dtypes")
    a = np.arange(5).astype(ml_dtypes.bfloat16)
    np.testing.assert_array_equal(cache.op("mul")(a, a), a * a, strict=True)


@pytest.mark.parametrize(
    "view",
    [
        GRID.T,
        GRID[::-1, ::2],
        GRID[:, None, 1:],
        GRID[:0],
        GRID[1, 2, ...],
        np.broadcast_to(GRID[0], (3, 6)),
        np.frombuffer(b"\0" + GRID.tobytes(), np.float32, offset=1),
    ],
    ids=["transposed", "reversed", "new axis", "empty", "0-dim", "broadcast", "unaligned"],
)
def test_any_layout_is_read_in_place(cache, view):
    np.testing.assert_array_equal(cache.op("add")(view, view, alpha=2), view * 3, strict=True)


def test_a_new_axis_does_not_change_the_guard(cache):
    assert cache.op("neg").explain(GRID[0][:, None]).call == "neg(f32[6,1])"


def test_a_large_call_is_right_on_several_threads(cache):
    a = np.arange(1_000_003, dtype=np.float32)
    np.testing.assert_array_equal(cache.op("mul")(a, 2), a * 2)


def test_out_is_written_in_place_and_returned(cache):
    whole = GRID.copy()
    out = whole[:, ::2]
    assert cache.op("neg")(out, out=out) is out
    np.testing.assert_array_equal(whole, GRID * np.tile([-1, 1], 3))


def test_out_may_be_none(cache):
    np.testing.assert_array_equal(cache.op("neg")(GRID, out=None), -GRID)


@pytest.mark.parametrize("number", [2, 2.0, True, np.float32(2), np.int64(2), np.True_])
def test_a_number_may_stand_for_a_tensor(cache, number):
    np.testing.assert_array_equal(cache.op("mul")(GRID, number), GRID * float(number), strict=True)


@pytest.mark.parametrize(
    ("a", "b", "dtype"),
    [
        (np.float64(16777217), np.float64(1), "f8"),
        (np.float64(16777217), 1, "f8"),
        (np.array([16777217], "i4"), np.float64(1), "f8"),
        (np.array([1], "f4"), np.float64(1), "f4"),
        (np.array(1, "f2"), np.float32(1), "f4"),
        (np.int8(1), np.int16(1), "i2"),
        (np.uint64(2**63 + 1), np.uint64(1), "u8"),
        (np.array([1], "f4"), np.complex64(1j), "c8"),
    ],
)
def test_a_numpy_scalar_promotes_as_a_zero_dim_array(cache, a, b, dtype):
    expected = np.asarray(a).astype(dtype) + np.asarray(b).astype(dtype)
    np.testing.assert_array_equal(cache.op("add")(a, b), expected, strict=True)


def test_a_numpy_scalar_is_a_plain_number_where_that_changes_nothing(cache):
    add = cache.op("add")
    assert add.explain(GRID, np.float64(1), alpha=np.float64(2)) == add.explain(
        GRID, 1.0, alpha=2.0
    )


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])
def test_8_bit_floats_are_those_of_ml_dtypes(cache, name):
    dtype = getattr(pytest.importorskip("ml_dtypes"), name)
    narrow = cache.op("copy")(GRID, dtype=dtype)
    np.testing.assert_array_equal(narrow, GRID.astype(dtype), strict=True)
    np.testing.assert_array_equal(cache.op("copy")(narrow, dtype="f32"), narrow.astype("f4"))


@pytest.mark.parametrize("hook", ["__array_ufunc__", "__array_function__", "__array_wrap__"])
def test_a_subclass_with_a_meaning_of_its_own_is_refused(cache, hook):
    plain = type("Tagged", (np.ndarray,), {})
    np.testing.assert_array_equal(cache.op("neg")(GRID.view(plain)), -GRID)
    with pytest.raises(kernary.Error, match=f"neg: self: Metres has its own {hook}.*np.asarray"):
        cache.op("neg")(GRID.view(type("Metres", (plain,), {hook: None})))


def test_several_results_are_a_tuple():
    kernels = kernary.source("""
#pragma kernary general two(f32[N] x) -> (f32[N] a, f32[N] b) body(two(a, b, x, i)) over(i < N)
void two(auto a, auto b, auto x, i64 i) { a(i) = x(i), b(i) = -x(i); }
""")
    results = kernary.Cache(kernels=kernels).op("two")(GRID[0])
    assert type(results) is tuple
    np.testing.assert_array_equal(results, [GRID[0], -GRID[0]])


def test_memcpy_and_memset_touch_just_their_bytes():
    kernels = kernary.source("""
#include <cstring>
#pragma kernary general moves(u8[N] x, u8![M] to, u8![M] filled, int fixed) \\
    pointers(x, to, filled) body(moves(x, to, filled, fixed ? fixed : N)) over()
void moves(const u8* x, u8* to, u8* filled, i64 count) {
  memcpy(to + 1, x, count);
  memset(filled + 1, 7, count);
}
""")
    moves = kernary.Cache(kernels=kernels).op("moves")
    at_run_time = [(count, 0) for count in (2, 31, 32, 33, 64, 1001)]
    for count, fixed in [*at_run_time, (256, 256), (257, 257), (512, 512)]:
        x = np.random.default_rng(count).integers(1, 256, count, np.uint8)
        to, filled = np.zeros((2, count + 40), np.uint8)
        moves(x, to, filled, fixed)
        np.testing.assert_array_equal(to, np.pad(x, (1, 39)))
        np.testing.assert_array_equal(filled, np.pad(np.full(count, 7), (1, 39)))


def test_named_arguments_are_not_confused(cache):
    clamp = cache.op("clamp")
    np.testing.assert_array_equal(clamp(GRID, min=5), GRID.clip(min=5))
    np.testing.assert_array_equal(clamp(GRID, max=5), GRID.clip(max=5))
    np.testing.assert_array_equal(clamp(input=GRID, min=None, max=7), GRID.clip(max=7))


def test_a_string_picks_a_formula(cache):
    np.testing.assert_array_equal(cache.op("div")(GRID, 5, rounding_mode="floor"), GRID // 5)


def test_integers_and_dtypes_are_arguments(cache):
    for dim, dtype in [(1, np.float64), ([1], np.dtype("f8")), ((np.int64(-1),), np.float64)]:
        result = cache.op("sum")(GRID, dim, dtype=dtype)
        np.testing.assert_array_equal(result, GRID.sum(1, np.float64), strict=True)


def test_a_foreach_op_takes_and_gives_lists(cache):
    arrays = [GRID.copy(), np.arange(3.0)]
    results = cache.op("foreach_mul")(arrays, 2)
    assert type(results) is list
    assert cache.op("foreach_add")(arrays, tuple(arrays), out=arrays) is arrays
    for result, changed, original in zip(results, arrays, [GRID, np.arange(3.0)], strict=True):
        np.testing.assert_array_equal(result, original * 2, strict=True)
        np.testing.assert_array_equal(changed, original * 2, strict=True)


def test_a_list_may_hold_none(cache):
    result = cache.op("index")(GRID, [None, np.array([5, 0])])
    np.testing.assert_array_equal(result, GRID[:, [5, 0]])


def test_a_memory_map_is_an_array(cache, tmp_path):
    mapped = np.memmap(tmp_path / "data", np.float32, "w+", shape=GRID.shape)
    cache.op("neg")(GRID, out=mapped)
    mapped.flush()
    np.testing.assert_array_equal(np.fromfile(tmp_path / "data", np.float32), -GRID.ravel())


def test_calls_keep_no_references(cache):
    a, out = GRID.copy(), GRID.copy()
    before = sys.getrefcount(a), sys.getrefcount(out)
    cache.op("add")(a, a, out=out)
    with pytest.raises(kernary.Error):
        cache.op("add")(a, [a], out=out)
    gc.collect()
    assert (sys.getrefcount(a), sys.getrefcount(out)) == before


def test_an_op_outlives_its_cache():
    neg = kernary.Cache().op("neg")
    gc.collect()
    np.testing.assert_array_equal(neg(GRID), -GRID)


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32", "int64", "complex128"])
def test_a_column_is_broadcast_over_short_rows(cache, dtype):
    random = np.random.default_rng(0)
    for width in (2, 3, 4, 7, 16):
        x = random.integers(0, 9, (333, width + 1)).astype(dtype)
        rows, column = x[:, :width].copy(), x[:, width:]
        np.testing.assert_array_equal(cache.op("mul")(rows, column), rows * column)
