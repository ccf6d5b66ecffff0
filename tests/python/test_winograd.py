"""A graph's 3x3 convolutions, which use Winograd's algorithm, against PyTorch in f64."""

import random

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import save_file

import kernary
from test_graphs import write_graph
from test_model_ops import LAYOUTS, assert_near, channels_last, packed


def convolution(folder, weight, bias, settings):
    save_file({"w": weight, "b": bias}, folder / "w.safetensors")
    body = f'y = neg(conv2d(x, weight("w"), weight("b"), {settings}))'
    path = write_graph(folder, 'g(Tensor x) -> y weights("w.safetensors")', body)
    return kernary.Cache(kernels=path).op("g")


def expected(x, weight, bias, **named):
    return -F.conv2d(x.double(), weight.double(), bias.double(), **named)


@pytest.mark.parametrize("target", ["x86-64-v2", "x86-64-v3", "x86-64-v4"])
@pytest.mark.parametrize("seed", range(3))
def test_small_integers_give_exact_results_in_any_layout(seed, target, tmp_path, monkeypatch):
    monkeypatch.setenv("KERNARY_MAX_CPU_TARGET", target)
    pick = random.Random(seed)
    channels, features = [(32, 33), (45, 150), (300, 70)][seed]
    weight = torch.randint(-4, 5, (features, channels, 3, 3)).float()
    bias, padding = torch.randint(-4, 5, (features,)).float(), [(1, 1), (0, 3), (2, 1)][seed]
    op = convolution(tmp_path, weight, bias, f"padding={list(padding)}")
    sizes = [(1, 3, 1), (0, 5, 5), (2, 12, 12), (1, 25, 23), (3, pick.randint(3, 30), 17)]
    for i, (batch, height, width) in enumerate(sizes):
        x = LAYOUTS[i % 3](torch.randint(-4, 5, (batch, channels, height, width)).float())
        assert torch.equal(op(x).double(), expected(x, weight, bias, padding=padding))


@pytest.mark.parametrize("sizes", [(1, 143, 126), (2, 96, 96), (1, 95, 194), (5, 101, 99)], ids=str)
def test_large_batches_go_in_bands_with_the_same_bits(sizes, tmp_path):
    x = torch.randn(sizes[0], 32, *sizes[1:])
    weight, bias = torch.randn(70, 32, 3, 3), torch.randn(70)
    op = convolution(tmp_path, weight, bias, "padding=1")
    whole = op(x)
    assert_near(whole, expected(x, weight, bias, padding=1))
    assert torch.equal(op(x[-1:, :, :20])[..., :19, :], whole[-1:, :, :19])


def test_it_is_as_accurate_as_a_plain_sum_and_has_the_same_bits_in_a_batch(tmp_path):
    x, weight, bias = torch.randn(5, 256, 14, 13), torch.randn(80, 256, 3, 3), torch.randn(80)
    op = convolution(tmp_path, weight, bias, "padding=1")
    whole, exact = op(x), expected(x, weight, bias, padding=1)
    plain = -kernary.Cache().op("conv2d")(x, weight, bias, padding=1)
    assert not torch.equal(whole, plain)
    assert (whole - exact).norm() < 2 * (plain - exact).norm()
    assert torch.equal(op(channels_last(x[3:4])), whole[3:4])


@pytest.mark.parametrize("odd", [torch.inf, -torch.inf, torch.nan, 3e38])
def test_values_at_the_limit_spread_as_in_a_plain_sum(odd, tmp_path):
    x, weight, bias = torch.randn(2, 40, 9, 10), torch.rand(50, 40, 3, 3) - 0.5, torch.randn(50)
    x[0, 0, 0, 0] = x[0, 7, 4, 5] = x[1, 39, 5, 2] = x[1, 39, 6, 2] = odd
    result = convolution(tmp_path, weight, bias, "padding=1")(x)
    exact = expected(x, weight, bias, padding=1)
    assert_near(result, exact)
    is_unaffected = exact.abs() < 1000
    assert_near(result[is_unaffected], exact[is_unaffected])


@pytest.mark.parametrize(
    "named", [{"stride": [1, 2]}, {"dilation": [2, 1]}, {"groups": 2}], ids=str
)
def test_other_windows_are_summed_plainly(named, tmp_path):
    x = torch.randn(1, 32 * named.get("groups", 1), 9, 10)
    weight, bias = torch.randn(32, 32, 3, 3), torch.randn(32)
    [(name, value)] = named.items()
    result = convolution(tmp_path, weight, bias, f"{name}={value}")(x)
    assert_near(result, expected(x, weight, bias, **named))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_op_takes_filters_as_the_manual_says(cache, layout):
    x, weight = layout(torch.randn(2, 19, 6, 7)), torch.randn(5, 19, 3, 3)
    g = torch.tensor([[2.0, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2
    result = cache.op("winograd_conv2d")(x, packed(g @ weight @ g.T), features=5)
    assert_near(result, F.conv2d(x.double(), weight.double()))
