"""Conversions, the unsigned integers and the 8-bit floats, beside PyTorch, NumPy and ml_dtypes."""

import math
import platform

import ml_dtypes
import numpy as np
import pytest
import torch
from torch.testing import assert_close

import kernary

INTEGERS = [
    *(torch.uint8, torch.int8, torch.uint16, torch.int16),
    *(torch.uint32, torch.int32, torch.uint64, torch.int64),
]
UNSIGNED = [np.uint16, np.uint32, np.uint64]
FLOAT8 = [
    (torch.float8_e4m3fn, ml_dtypes.float8_e4m3fn),
    (torch.float8_e5m2, ml_dtypes.float8_e5m2),
]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="PyTorch saturates on other CPUs")
@pytest.mark.parametrize("source", [torch.bfloat16, torch.float32, torch.float64])
def test_a_float_becomes_the_integer_that_pytorch_gives(cache, source):
    sizes = [0.5, 1, 1.5, 127, 128, 255, 256, 300.7, 4e4, 7e4, 2**31, 3e9, 5e9 + 513, 1e19, 2e19]
    x = torch.tensor([*sizes, math.inf, *(-size for size in sizes), -math.inf, math.nan])
    x = x.to(source)
    for dtype in INTEGERS:
        # One at a time, because PyTorch's vector loop differs from its scalar one for uint32.
        expected = [each.to(dtype).item() for each in x]
        assert cache.op("copy")(x, dtype=dtype).tolist() == expected, dtype


def test_every_other_conversion_to_an_integer_wraps_too(cache):
    x = torch.tensor([-1.0, -2.5, 300.0])
    assert cache.op("copy")(torch.empty(3, dtype=torch.uint8), x).tolist() == [255, 254, 44]
    assert cache.op("cumsum")(x, 0, dtype=torch.uint8).tolist() == [255, 253, 41]
    source = kernary.source("""
#pragma kernary elementwise by_result(Tensor x) -> u8
float by_result(float x) { return x; }
#pragma kernary general by_view(f32[N] x) -> u8[N] body(by_view(out, x, i)) over(i < N)
void by_view(auto out, auto x, i64 i) { out(i) = x(i); }
""")
    for name in ("by_result", "by_view"):
        assert kernary.Cache(kernels=source).op(name)(x).tolist() == [255, 254, 44]


def test_the_number_one_to_any_complex_power_is_one(cache):
    powers = torch.tensor([math.nan, complex(0, math.inf), 2j], dtype=torch.complex64)
    for base in (1, 1.0, 2, torch.ones(3, dtype=torch.complex64)):
        assert_close(cache.op("pow")(base, powers), torch.pow(base, powers), equal_nan=True)


def unsigned_samples(dtype, seed):
    """Random values of every length in bits, and both ends of the range."""
    random = np.random.default_rng(seed)
    top = np.iinfo(dtype).max
    values = random.integers(0, top, (6, 37), dtype, endpoint=True)
    values[3:] >>= random.integers(0, np.iinfo(dtype).bits, (3, 37), dtype)
    values[0, :3] = np.roll(np.array([0, top, top // 2 + 1], dtype), seed)
    return values


@pytest.mark.parametrize("dtype", UNSIGNED)
def test_unsigned_arithmetic_is_numpys(cache, dtype):
    a, b = unsigned_samples(dtype, 0), np.maximum(unsigned_samples(dtype, 1), 1)
    binary = {
        "add": np.add,
        "sub": np.subtract,
        "mul": np.multiply,
        "remainder": np.remainder,
        "maximum": np.maximum,
        "lt": np.less,
        "bitwise_xor": np.bitwise_xor,
    }
    checks = [(cache.op(name)(a, b), function(a, b)) for name, function in binary.items()]
    checks += [
        (cache.op("div")(a, b, rounding_mode="floor"), a // b),
        (cache.op("pow")(a, b % 70), a ** (b % 70)),
        (cache.op("pow")(a, 5), a**5),
        (cache.op("neg")(a), -a),
        (cache.op("abs")(a), a),
        (cache.op("sign")(a), np.sign(a)),
        (cache.op("sqrt")(a), np.sqrt(a.astype("f4"))),
        (cache.op("amax")(a, [1]), a.max(1)),
        (cache.op("amin")(a, [1]), a.min(1)),
        (cache.op("argmax")(a, 1), a.argmax(1)),
        (cache.op("argmin")(a, 1), a.argmin(1)),
        (cache.op("sum")(a, [1]), a.sum(1).astype("i8")),
        (cache.op("matmul")(a, b.T), a @ b.T),
    ]
    for number, (actual, expected) in enumerate(checks):
        np.testing.assert_array_equal(actual, expected, err_msg=f"check {number}", strict=True)
    with pytest.raises(kernary.Error, match="negative integer powers"):
        cache.op("pow")(a, -1)


@pytest.mark.parametrize(("dtype", "numpy_dtype"), FLOAT8)
def test_every_float8_widens_exactly_and_copies_as_bits(cache, dtype, numpy_dtype):
    bits = torch.arange(256, dtype=torch.uint8)
    wide = cache.op("copy")(bits.view(dtype), dtype=torch.float32)
    assert torch.equal(wide.view(torch.int32), bits.view(dtype).float().view(torch.int32))
    np.testing.assert_array_equal(wide.numpy(), bits.numpy().view(numpy_dtype).astype("f4"))
    assert torch.equal(cache.op("copy")(bits.view(dtype)).view(torch.uint8), bits)


@pytest.mark.parametrize(("dtype", "numpy_dtype"), FLOAT8)
def test_a_float8_is_rounded_to_the_nearest_even(cache, dtype, numpy_dtype):
    # Every bf16 includes every tie, and its two f32 neighbours fall on either side.
    ties = torch.arange(-(2**15), 2**15, dtype=torch.int32) << 16
    x = torch.cat([ties - 1, ties, ties + 1]).view(torch.float32)
    bits = cache.op("copy")(x, dtype=dtype).view(torch.uint8)
    fits = x.abs() <= torch.finfo(dtype).max
    assert torch.equal(bits[fits], x[fits].to(dtype).view(torch.uint8))
    np.testing.assert_array_equal(bits[fits], x[fits].numpy().astype(numpy_dtype).view("u1"))
    if torch.__version__ >= "2.14":  # Older versions overflow to NaN, as ml_dtypes does.
        assert torch.equal(bits, x.to(dtype).view(torch.uint8))


def test_only_a_kernel_that_names_a_float8_takes_one(cache):
    source = kernary.source("""
#pragma kernary elementwise requantize(Tensor<f8e4m3> x, float scale) -> f8e5m2
float requantize(float x, float scale) { return x * scale; }
""")
    x = torch.randn(100).to(torch.float8_e4m3fn)
    actual = kernary.Cache(kernels=source).op("requantize")(x, 3.0)
    assert torch.equal(actual.float(), (x.float() * 3).to(torch.float8_e5m2).float())
    with pytest.raises(kernary.Error, match="f8e4m3"):
        cache.op("add")(x, x)
