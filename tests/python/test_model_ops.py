"""Products, attention and the ops on images, against PyTorch in f64 and in several layouts."""

import random
import shutil
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import kernary

TOLERANCE = {torch.float64: 1e-11, torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 2e-2}


def widened(value):
    return value.double() if torch.is_tensor(value) and value.is_floating_point() else value


def assert_near(result, expected):
    tolerance = TOLERANCE[result.dtype]
    size = expected.nan_to_num(0, 0, 0).abs().max().item() if expected.numel() else 0
    torch.testing.assert_close(
        result.double(), expected, rtol=tolerance, atol=tolerance * size, equal_nan=True
    )


def check(cache, name, *arguments, **named):
    result = cache.op(name)(*arguments, **named)
    assert result.dtype == arguments[0].dtype
    wide = {key: widened(value) for key, value in named.items()}
    assert_near(result, getattr(F, name)(*map(widened, arguments), **wide))
    return result


def channels_last(tensor):
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def with_gaps(tensor):
    return torch.stack([tensor, torch.full_like(tensor, torch.nan)], -1)[..., 0]


LAYOUTS = [torch.clone, channels_last, with_gaps]


def packed(weight):
    """As the graph compiler lays out the weight of `linear` or `conv2d`."""
    weight = weight.movedim(1, -1)
    spare = weight.new_zeros(-len(weight) % 16, *weight.shape[1:])
    return torch.cat([weight, spare]).unflatten(0, (-1, 16)).movedim(1, -1).contiguous()


@pytest.mark.parametrize("dtype", list(TOLERANCE), ids=str)
def test_a_row_of_a_product_has_the_same_bits_in_any_batch_and_layout(cache, dtype):
    linear, packed_linear = cache.op("linear"), cache.op("packed_linear")
    for columns, depth in [(150, 700), (17, 5), (40, 130), (64, 128), (1100, 131)]:
        x, weight, bias = (
            torch.randn(size).to(dtype) for size in [(200, depth), (columns, depth), (columns,)]
        )
        whole = check(cache, "linear", x, weight, bias)
        panels, transposed = packed(weight), weight.T.contiguous().T
        for rows in [*range(1, 15), 50, 200]:
            assert torch.equal(linear(x[:rows], weight, bias), whole[:rows])
            assert torch.equal(linear(x[:rows], transposed, bias), whole[:rows])
            assert torch.equal(
                packed_linear(x[:rows], panels, bias, features=columns), whole[:rows]
            )


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 3), (7, 3)])
def test_a_long_sum_keeps_its_precision(cache, rows, columns):
    x, weight = torch.rand(rows, 3_000_000), torch.rand(columns, 3_000_000)
    expected = F.linear(x.double(), weight.double())
    results = [cache.op("linear")(x, weight)]
    results.append(
        cache.op("packed_linear")(x[:, :300_000], packed(weight[:, :300_000]), features=columns)
    )
    shorter = F.linear(x[:, :300_000].double(), weight[:, :300_000].double())
    for result, wanted in zip(results, [expected, shorter], strict=True):
        torch.testing.assert_close(result.double(), wanted, rtol=1e-6, atol=0)


CONVOLUTIONS = [
    # input, weight, the other arguments
    ((2, 20, 9, 11), (35, 20, 3, 3), {"padding": 1}),
    ((1, 3, 30, 37), (18, 3, 7, 7), {"stride": 2, "padding": 3}),
    ((3, 150, 5, 4), (200, 150, 1, 1), {}),
    ((2, 64, 7, 8), (70, 64, 3, 2), {"stride": (2, 1), "padding": (4, 0), "dilation": (2, 3)}),
    ((2, 6, 8, 9), (9, 2, 2, 4), {"padding": "same", "groups": 3}),
    ((2, 70, 11, 19), (70, 1, 3, 3), {"stride": 2, "padding": 1, "groups": 70}),
    ((1, 3, 14, 14), (3, 1, 13, 13), {"padding": "valid", "groups": 3}),
    ((2, 5, 600), (5, 1, 4), {"padding": 3, "dilation": 2, "groups": 5}),
    ((2, 7, 90), (9, 7, 5), {"stride": 3, "padding": 2}),
]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(("sizes", "filters", "named"), CONVOLUTIONS, ids=str)
def test_convolution(cache, sizes, filters, named):
    x, weight, bias = torch.randn(sizes), torch.randn(filters), torch.randn(filters[0])
    name = f"conv{len(sizes) - 2}d"
    whole = check(cache, name, x, weight, bias, **named)
    assert torch.equal(cache.op(name)(x[-1], weight, bias, **named), whole[-1])
    for layout in LAYOUTS[1:]:
        assert_near(cache.op(name)(layout(x), layout(weight), bias, **named), whole.double())
    if name == "conv2d" and "groups" not in named:
        for layout in LAYOUTS[:2]:
            out = layout(torch.empty_like(whole))
            cache.op("packed_conv2d")(
                layout(x), packed(weight), bias, **named, features=filters[0], out=out
            )
            assert_near(out, whole.double())


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64], ids=str)
def test_convolution_in_other_dtypes(cache, dtype):
    x, weight = torch.randn(2, 20, 9, 11).to(dtype), torch.randn(35, 20, 3, 3).to(dtype)
    whole = check(cache, "conv2d", x, weight, padding=1)
    result = cache.op("packed_conv2d")(channels_last(x), packed(weight), padding=1, features=35)
    assert_near(result, whole.double())
    check(cache, "conv2d", x, weight[:20, :1], groups=20)


@pytest.mark.parametrize("seed", range(12))
def test_pooling(cache, seed):
    pick = random.Random(seed)
    rank = pick.choice([1, 2, 2])
    x = torch.randn(2, pick.choice([3, 70]), *(pick.randint(9, 21) for _ in range(rank)))
    x.view(-1)[7] = torch.nan
    size = [pick.randint(1, 4) for _ in range(rank)]
    named = {"padding": [pick.randint(0, each // 2) for each in size], "ceil_mode": seed % 2 == 0}
    if seed % 4:
        named["stride"] = [pick.randint(1, 3) for _ in size]
    x = LAYOUTS[seed % 3](x)
    check(cache, f"max_pool{rank}d", x, size, dilation=pick.randint(1, 2), **named)
    if rank == 2 and seed % 5 == 0:
        named["divisor_override"] = 3
    check(cache, f"avg_pool{rank}d", x, size, count_include_pad=pick.random() < 0.5, **named)
    kind = pick.choice(["avg", "max"])
    check(cache, f"adaptive_{kind}_pool{rank}d", x, [pick.choice([1, 4, 25]) for _ in size])


@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize("count_include_pad", [False, True])
def test_an_average_counts_the_taps_at_each_edge(cache, ceil_mode, count_include_pad):
    named = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
    check(cache, "avg_pool2d", torch.randn(2, 3, 10, 20), 3, 2, (1, 0), **named)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_norms(cache, layout):
    for sizes in [(2, 70, 33, 35), (2, 7 * 300, 3), (3, 14, 1), (5, 14)]:
        x = layout(torch.randn(sizes) + 1000)
        mean, variance, weight, bias = torch.rand(4, sizes[1])
        check(cache, "batch_norm", x, mean + 1000, variance, weight, bias)
        check(cache, "group_norm", x, 7, weight, bias, eps=0.01)
    check(cache, "batch_norm", x, mean, variance)
    check(cache, "group_norm", x, 1)


@pytest.mark.parametrize(
    ("sizes", "amounts", "mode"),
    [
        ((5,), [2, 1], "constant"),
        ((4, 5), [-1, 3, 2, -2], "constant"),
        ((2, 0, 5), [0, 0, 1, 1], "constant"),
        ((2, 2, 3, 4, 5), [1, 0, 0, 2, 1, 1, -1, 2], "constant"),
        *(((2, 3, 4, 5), [3, 4, 2, -1], mode) for mode in ["reflect", "replicate", "circular"]),
        *(((3, 5), [-1, 2], mode) for mode in ["reflect", "replicate", "circular"]),
    ],
)
def test_pad(cache, sizes, amounts, mode):
    x = torch.randn(sizes)
    value = 2.5 if mode == "constant" and len(sizes) > 1 else None
    assert torch.equal(cache.op("pad")(x, amounts, mode, value), F.pad(x, amounts, mode, value))


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "linear", "bilinear", "bicubic"])
def test_interpolate(cache, mode):
    x = torch.randn(2, 70, *([11] if mode == "linear" else [7, 11]))
    cases = [{"size": 300 if mode == "linear" else (5, 300)}, {"scale_factor": 3}]
    if not mode.startswith("nearest"):
        cases.append({"size": 4, "align_corners": True})
    for layout, named in zip(LAYOUTS, cases, strict=False):
        expected = F.interpolate(x, mode=mode, **named)
        out = layout(torch.empty_like(expected))
        cache.op("interpolate")(layout(x), mode=mode, out=out, **named)
        assert_near(out, expected.double())
    if mode != "linear":
        expected = F.interpolate(x, scale_factor=(1.7, 0.6), mode=mode)
        result = cache.op("interpolate")(x, (11, 6), mode=mode, scales_h=1.7, scales_w=0.6)
        assert_near(result, expected.double())


def test_tensors_from_nothing(cache):
    for name, arguments, named in [
        ("arange", (5,), {}),
        ("arange", (0,), {}),
        ("arange", (7, -4, -3), {"dtype": torch.float16}),
        ("full", ([2, 3], 1.5), {}),
        ("full", ([], 2**40 + 1), {}),
        ("full", ([2], True), {}),
        ("full", ([0, 2], 7), {"dtype": torch.uint8}),
    ]:
        result = torch.from_dlpack(cache.op(name)(*arguments, **named))
        torch.testing.assert_close(
            result, getattr(torch, name)(*arguments, **named), rtol=0, atol=0
        )


def heads(length, count, size, dtype=torch.float32):
    """Laid out as a projection gives them."""
    return torch.randn(2, length, count, size).to(dtype).transpose(1, 2)


ATTENTION = "scaled_dot_product_attention"


@pytest.mark.parametrize(
    ("queries", "keys", "size", "columns"),
    [
        *[(37, 210, 64, 64), (1, 150, 20, 35), (3, 77, 20, 35), (5, 3, 7, 130)],
        *[(130, 130, 32, 256), (4, 70, 300, 270), (70, 70, 300, 270)],
    ],
)
def test_attention(cache, queries, keys, size, columns):
    q, k, v = heads(queries, 4, size), heads(keys, 4, size), heads(keys, 4, columns)
    whole = check(cache, ATTENTION, q, k, v)
    assert torch.equal(cache.op(ATTENTION)(q[1:], k[1:], v[1:]), whole[1:])
    check(cache, ATTENTION, q, k[:, :2], v[:, :2], is_causal=True, scale=0.3, enable_gqa=True)
    allowed = torch.rand(2, 1, queries, keys) < 0.7
    allowed[0, ..., keys // 3 :] = False
    allowed[1, 0, 0] = False
    allowed[1, ..., 1:, : keys // 2] = True
    check(cache, ATTENTION, q, k, v, allowed)
    added = torch.randn(2, 1, 1, keys).masked_fill(~allowed[:, :, -1:], -torch.inf)
    check(cache, ATTENTION, q, k, v, added)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64], ids=str)
def test_attention_in_other_dtypes(cache, dtype):
    q, k, v = (heads(length, 2, 40, dtype) for length in (19, 110, 110))
    check(cache, ATTENTION, q, k, v, torch.randn(19, 110).to(dtype), 0.0)
    check(cache, ATTENTION, q[0, 0, :1], k[0, 0], v[0, 0])


def test_attention_keeps_a_nan_and_survives_large_scores(cache):
    q, k, v = heads(9, 1, 16) * 30, heads(120, 1, 16), heads(120, 1, 16)
    q[0, 0, 3, 0] = torch.nan
    check(cache, ATTENTION, q, k, v)
    check(cache, ATTENTION, q[:, :, 3:5], k, v)
    assert not cache.op(ATTENTION)(q[1], k[1, :, :0], v[1, :, :0]).any()


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param("constexpr int register_bytes = 64;", id="AVX-512"),
        pytest.param("constexpr int register_bytes = 16;\n#define __aarch64__", id="NEON"),
    ],
)
def test_the_tiles_of_other_targets(tmp_path, settings):
    """Runs those targets' vector widths and tile shapes, though not their instructions."""
    sources = shutil.copytree(Path(__file__).parents[2] / "kernels_src", tmp_path / "sources")
    basics = sources / "gemm" / "basics.h"
    basics.write_text(f"""
        #pragma once
        {settings}
        template <class T> constexpr int vector_lanes = register_bytes / sizeof(T);
        template <class T> using Vector = T __attribute__((ext_vector_type(vector_lanes<T>)));
        {basics.read_text()}""")
    names = ["linear", "packed_linear", "conv2d", ATTENTION]
    cache = kernary.Cache(kernels=[sources / "ops" / f"{name}.cpp" for name in names])
    x, weight = torch.randn(29, 300), torch.randn(150, 300)
    whole = check(cache, "linear", x, weight)
    assert torch.equal(whole, kernary.Cache().op("linear")(x, weight))
    assert torch.equal(cache.op("linear")(x[:1], weight), whole[:1])
    for rows in (1, 5, 29):
        result = cache.op("packed_linear")(x[:rows], packed(weight), features=150)
        assert torch.equal(result, whole[:rows])
    images = torch.randn(2, 20, 9, 21)
    check(cache, "conv2d", images, torch.randn(11, 20, 3, 3), padding=1)
    check(cache, "conv2d", channels_last(images), torch.randn(20, 1, 3, 3), groups=20)
    q, k, v = (heads(length, 2, 20) for length in (37, 110, 110))
    check(cache, ATTENTION, q, k, v, torch.rand(37, 110) < 0.8)


IMAGES = torch.ones(1, 4, 5, 5)


@pytest.mark.parametrize(
    ("name", "arguments", "named", "message"),
    [
        ("conv2d", (IMAGES, torch.ones(2, 3, 1, 1)), {}, "channels of input"),
        ("conv2d", (IMAGES, torch.ones(2, 4, 9, 1)), {}, "larger than the padded input"),
        ("conv2d", (IMAGES, torch.ones(2, 4, 1, 1)), {"stride": 0}, "stride must be positive"),
        ("conv2d", (IMAGES, torch.ones(3, 2, 1, 1)), {"groups": 2}, "multiple of groups"),
        ("max_pool2d", (IMAGES, 2), {"padding": 2}, "at most half"),
        ("avg_pool2d", (IMAGES, 7), {}, "too small"),
        ("group_norm", (IMAGES, 3), {}, "multiple of num_groups"),
        ("pad", (IMAGES, [5, 0], "reflect"), {}, "shorter than its dimension"),
        ("interpolate", (IMAGES,), {}, "either size or scale_factor"),
        ("arange", (0, 5, -1), {}, "towards end"),
        ("full", ([2], 256), {"dtype": torch.uint8}, "too large"),
        ("full", ([2], -1e9), {"dtype": torch.float16}, "too large"),
        (ATTENTION, (IMAGES, IMAGES[:, :2], IMAGES[:, :2]), {}, "enable_gqa"),
        (ATTENTION, (IMAGES, IMAGES, IMAGES), {"dropout_p": 0.1}, "dropout_p must be 0"),
    ],
)
def test_bad_arguments_are_named(cache, name, arguments, named, message):
    with pytest.raises(kernary.Error, match=message):
        cache.op(name)(*arguments, **named)


@pytest.mark.parametrize(
    ("dtype", "number"),
    [(torch.half, 1e9), (torch.half, 100_000), (torch.float, 1e300), (torch.int8, 300)],
    ids=str,
)
def test_a_number_too_large_for_the_dtype_is_refused_where_pytorch_refuses_it(cache, dtype, number):
    x, mask = torch.ones(2, dtype=dtype), torch.tensor([True, False])
    calls = [
        ("masked_fill", (x, mask, number), {}),
        ("where", (mask, x, number), {}),
        ("clamp", (x,), {"min": number}),
        ("threshold", (x, 2, number), {}),
        ("add", (x, x), {"alpha": number}),
        ("add", (x, number), {}),
        ("addcmul", (x, x, x), {"value": number}),
    ]
    if dtype.is_floating_point:
        calls += [("lerp", (x, x + 1, number), {}), ("pow", (x, number), {})]
    for name, arguments, named in calls:
        try:
            expected = getattr(torch, name)(*arguments, **named)
        except RuntimeError:
            with pytest.raises(kernary.Error, match="overflows"):
                cache.op(name)(*arguments, **named)
        else:
            torch.testing.assert_close(cache.op(name)(*arguments, **named), expected)
