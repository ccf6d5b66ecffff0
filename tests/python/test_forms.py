"""The built-ins that are not elementwise, beside PyTorch, in layouts that reach each loop."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import kernary


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


def layouts(device, *sizes, dtype=torch.float32):
    """The same values: contiguous, with the dimensions reversed in memory, and with gaps."""
    x = torch.randn(sizes, device=device).to(dtype)
    order = list(reversed(range(x.dim())))
    gapped = torch.zeros([size + 3 for size in sizes], dtype=dtype, device=device)
    gapped = gapped[tuple(slice(1, size + 1) for size in sizes)].copy_(x)
    return [x, x.permute(order).contiguous().permute(order), gapped]


SHAPES = [
    ((3, 70001), [1]),
    ((70001, 9), [0]),
    ((1100, 37), [1]),
    ((700, 1030), [0]),
    ((300, 5), [1]),
    ((3, 11, 8), [2]),
    ((13, 128), [1]),
    ((21, 129), [1]),
    ((3, 4099), [1]),
    ((5, 513), [1]),
    ((9, 4133), [1]),
    ((50021, 3), [0]),
    ((1031, 6), [1]),
    ((90, 3, 17, 5), [0, 2]),
    ((401, 2, 99), [0, 2]),
    ((9, 40, 33), [0, 2]),
    ((9, 300, 33), [1]),
    ((40, 50, 60), [0, 1, 2]),
]


@pytest.mark.parametrize(("sizes", "dims"), SHAPES)
def test_reductions(cache, device, sizes, dims):
    for x in layouts(device, *sizes):
        exact = x.double()
        assert_close(cache.op("sum")(x, dims), exact.sum(dims).float(), rtol=1e-6, atol=2e-4)
        assert_close(cache.op("var")(x, dims), exact.var(dims).float())
        # Rounded, so that there are ties.
        dim = dims[0] if len(dims) == 1 else None
        assert_close(cache.op("argmax")(x.round_(), dim).cpu(), x.cpu().argmax(dim))


@pytest.mark.parametrize(("sizes", "dims"), [case for case in SHAPES if len(case[1]) == 1])
def test_rows(cache, device, sizes, dims):
    for x in layouts(device, *sizes):
        exact = x.double()
        assert_close(
            cache.op("softmax")(x, dims[0]), exact.softmax(dims[0]).float(), rtol=3e-6, atol=0
        )
        assert_close(cache.op("cumsum")(x, dims[0]), exact.cumsum(dims[0]).float())


@pytest.mark.parametrize("sizes", [(2, 5), (41, 13), (41, 70), (9, 131), (3, 1027), (1, 70001)])
def test_a_reduction_of_a_scan_meets_each_element_once(device, sizes):
    kernels = kernary.source("""
#pragma kernary row below_peak(Tensor x)
template <class T> T below_peak(Row<T> row, T x) {
  const T total = row.keep(row.cumsum(x));
  return row.max(total) - total;
}""")
    x = torch.randint(-9, 10, sizes, device=device).float()
    totals = x.cumsum(1)
    result = kernary.Cache(kernels=kernels).op("below_peak")(x)
    assert torch.equal(result, totals.amax(1, keepdim=True) - totals)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_norms(cache, device, dtype):
    weight, bias = torch.randn(2, 30, 50, device=device).to(dtype)
    for x in layouts(device, 20, 30, 50, dtype=dtype):
        exact = F.layer_norm(x.double(), [30, 50], weight.double(), bias.double())
        assert_close(cache.op("layer_norm")(x, [30, 50], weight, bias), exact.to(dtype))
        exact = F.layer_norm(x.double(), [50], weight[0].double())
        assert_close(cache.op("layer_norm")(x, [50], weight[0]), exact.to(dtype))
        exact = F.rms_norm(x.double(), [50], weight[0].double(), 1e-6)
        assert_close(cache.op("rms_norm")(x, [50], weight[0], 1e-6), exact.to(dtype))


@pytest.mark.parametrize("value", [10.1, 1000000.3])
def test_a_constant_row_normalises_to_zero(cache, device, value):
    x = torch.full([9, 768], value, device=device)
    for each in (x, x.T.contiguous().T):
        assert not cache.op("layer_norm")(each, [768]).any()


SPECIAL = [math.nan, math.inf, -math.inf, 3e38, -3e38, 0.0, -0.0]


@pytest.mark.parametrize(
    "name", ["amax", "amin", "argmax", "argmin", "softmax", "log_softmax", "var"]
)
def test_nans_infinities_and_huge_values(cache, device, name):
    x = torch.randn(64, 67)
    for row in range(49):
        x[row, [row, 66 - row // 2]] = torch.tensor([SPECIAL[row // 7], SPECIAL[row % 7]])
    x[60], x[61], x[62] = -math.inf, math.inf, math.nan
    for each, dim in [(x, 1), (x.T.contiguous(), 0)]:
        expected = getattr(torch, name)(each, dim)
        assert_close(cache.op(name)(each.to(device), dim).cpu(), expected, equal_nan=True)


@pytest.mark.parametrize("sizes", [(1 << 22,), (1 << 18, 16)])
def test_sums_are_as_accurate_as_pytorchs(cache, device, sizes):
    for x in [torch.full(sizes, 0.1), torch.rand(sizes)]:
        exact = x.double().sum(0)
        ours = (cache.op("sum")(x.to(device), 0).cpu() - exact).abs().max()
        theirs = (x.to(device).sum(0).cpu() - exact).abs().max()
        assert ours <= max(theirs, 2 * torch.finfo(x.dtype).eps * exact.max())


@pytest.mark.parametrize("sizes", [(0, 6, 4), (4, 40, 0), (0, 3, 40)])
def test_an_empty_reduction_writes_every_result(cache, device, sizes):
    for x in layouts(device, *sizes):
        out = torch.full([sizes[1]], 7.0, device=device)
        assert cache.op("sum")(x, [0, 2], out=out).tolist() == [0] * sizes[1]


def test_a_width_that_is_built_in_changes_no_result(tmp_path):
    """Each cache builds in the first widths that it meets, and has general code for the rest."""
    inputs = [torch.randn(2000, width) for width in (3, 4, 5, 7)]
    one, other = (kernary.Cache(tmp_path / name) for name in ("one", "other"))
    forward = [one.op("sum")(x, 1) for x in inputs]
    backward = [other.op("sum")(x, 1) for x in reversed(inputs)]
    one.wait()
    assert one.stats()["compiles"] > 1
    assert_close(forward, backward[::-1], rtol=0, atol=0)


def test_a_wider_out_sets_the_dtype_of_the_sum(cache, device):
    x = torch.full([4], 60000, dtype=torch.half, device=device)
    assert cache.op("sum")(x, 0, out=torch.empty([], device=device)) == 240000
    assert cache.op("cumsum")(x, 0, out=torch.empty(4, device=device))[-1] == 240000


def test_half_floats_accumulate_in_f32(cache, device):
    ones = torch.ones(40000, dtype=torch.bfloat16, device=device)
    assert cache.op("sum")(ones) == torch.tensor(40000, dtype=torch.bfloat16)
    assert cache.op("mean")(torch.full([70000], 60000, dtype=torch.half, device=device)) == 60000


def test_a_variance_survives_a_large_mean(cache, device):
    x = torch.randn(5000, device=device) + 1e6
    assert_close(cache.op("var")(x), x.double().var().float())


def test_a_variance_survives_a_first_element_that_is_far_out(cache, device):
    x = torch.randn(1 << 20, device=device)
    x[:8] = 1e4
    assert_close(cache.op("var")(x), x.double().var().float(), rtol=2e-7, atol=0)


@pytest.mark.parametrize("offset", [0, 4, 1])
def test_results_that_are_written_past_the_caches(cache, offset):
    """Each has 16 MB or more, and starts so many bytes into a cache line."""
    x, row = torch.randn(2060, 2051), torch.randn(2051)
    memory = torch.empty(x.nbytes + 128, dtype=torch.uint8)

    def check(name, expected, *arguments):
        memory.fill_(7)
        out = torch.frombuffer(
            memory.numpy(), dtype=x.dtype, offset=offset, count=expected.numel()
        ).view(expected.shape)
        cache.op(name)(*arguments, out=out)
        written = memory[offset : offset + expected.nbytes].clone().view(x.dtype)
        assert_close(written.view(expected.shape), expected)
        assert memory[:offset].eq(7).all() and memory[offset + expected.nbytes :].eq(7).all()

    check("neg", -x, x)
    check("add", x + row, x, row)
    check("add", x.view(-1, 4) + row[:4], x.view(-1, 4), row[:4])
    check("add", x + x.view(2051, 2060).T, x, x.view(2051, 2060).T)
    check("softmax", x.view(-1, 20).softmax(1), x.view(-1, 20), 1)
    check("cumsum", x.cumsum(1), x, 1)
    check("cumsum", x.flatten().cumsum(0), x.flatten(), 0)
    check("cat", x, [x[:, :2048], x[:, 2048:]], 1)
    expected = x + 1
    assert_close(cache.op("add")(x, 1, out=x), expected)


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_cat_of_many_rows(cache, device, dim):
    sizes = [[301, 7, 45] for _ in range(4)]
    for each, length in zip(sizes, [5, 0, 1, 70], strict=True):
        each[dim] = length
    parts = [layouts(device, *each)[i % 3] for i, each in enumerate(sizes)]
    assert torch.equal(cache.op("cat")(parts, dim), torch.cat(parts, dim))


def test_copy_between_all_dtypes(cache, device):
    dtypes = [torch.bool, torch.uint8, torch.int64, torch.half, torch.bfloat16, torch.complex64]
    values = torch.tensor([0, 1, 2.5, 100, 0.25]).repeat(40, 9)
    for source in dtypes:
        x = values.to(source).to(device)
        for target in dtypes:
            blank = torch.empty(45, 40, dtype=target, device=device).T
            expected = (x.real if x.is_complex() else x).to(target)
            assert_close(cache.op("copy")(blank, x, out=blank), expected)


def test_index_and_index_put(cache, device):
    i = torch.tensor([[1, -1, 0]], device=device)
    j = torch.tensor([[2], [-3]], dtype=torch.int32, device=device)
    for x in layouts(device, 4, 5, 6, 7):
        for indices in [[i], [None, i, j], [i, None, j], [None, i, None, j], [i, j, i, j]]:
            assert_close(cache.op("index")(x, indices), torch.ops.aten.index(x, indices))
            # No two points of these name one element.
            values = torch.randn_like(torch.ops.aten.index(x, indices))
            expected = torch.ops.aten.index_put(x, indices, values)
            assert_close(cache.op("index_put")(x, indices, values), expected)
            assert_close(cache.op("index_put")(x, indices, values, out=x), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int8, torch.bfloat16, torch.complex64])
def test_index_put_accumulates_repeats(cache, device, dtype):
    x = torch.ones(3, 9, 5, dtype=dtype, device=device)
    indices = [None, torch.randint(-9, 9, (70,), device=device)]
    values = torch.randint(0, 3, (70, 1), device=device).to(dtype)
    expected = torch.ops.aten.index_put(x, indices, values, True)
    assert_close(cache.op("index_put")(x, indices, values, True), expected)
    assert_close(cache.op("index_put")(x, indices, values, True, out=x), expected)


@pytest.mark.parametrize("accumulate", [False, True])
def test_index_put_with_a_mask(cache, device, accumulate):
    x = torch.randn(2, 300, 501, 3, device=device)
    mask = torch.rand(300, 501, device=device) < 0.4
    count = int(mask.sum())
    for sizes in [(), (3,), (count, 3), (2, count, 1)]:
        arguments = x, [None, mask], torch.randn(sizes, device=device), accumulate
        assert_close(cache.op("index_put")(*arguments), torch.ops.aten.index_put(*arguments))


@pytest.mark.parametrize("bad", [5, -6, 2**62, -(2**63)])
def test_an_index_out_of_range_is_an_error(cache, device, bad):
    x = torch.zeros(5, 4, device=device)
    index = torch.tensor([0, bad], device=device)
    calls = {
        "index_select": (x, 0, index),
        "gather": (x, 0, index[:, None]),
        "embedding": (index, x),
        "index": (x, [index]),
        "index_put": (x, [index], x[0]),
    }
    for name, arguments in calls.items():
        with pytest.raises(kernary.Error, match=f"{name}: an index is out of range"):
            cache.op(name)(*arguments)
            kernary.synchronize(device)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("rows", [1, 2, 4, 139])
def test_matrix_products(cache, device, dtype, rows):
    x = layouts(device, rows, 531, dtype=dtype)[2]
    bias = torch.randn(1103, device=device).to(dtype)
    close = {"rtol": 1e-5, "atol": 1e-4} if dtype == torch.float32 else {}
    for weight in layouts(device, 1103, 531, dtype=dtype)[:2]:
        exact = F.linear(x.double(), weight.double(), bias.double())
        assert_close(cache.op("linear")(x, weight, bias), exact.to(dtype), **close)


def test_rope(cache, device):
    x = torch.randn(2, 5, 3, 40, device=device).transpose(1, 2)
    angles = torch.randn(5, 20, device=device).repeat(1, 2)
    low, high = x.chunk(2, -1)
    expected = x * angles.cos() + torch.cat([-high, low], -1) * angles.sin()
    assert_close(cache.op("rope")(x, angles.cos(), angles.sin()), expected)
    assert_close(cache.op("rope")(x, angles.cos(), angles.sin(), out=x), expected)


def mixed_list(device, count):
    sizes = [(3, 5), (), (0, 2), (70001,), (1,), (33, 70)]
    dtypes = [torch.float32, torch.bfloat16, torch.float32, torch.float64]
    return [torch.randn(sizes[i % 6], device=device).to(dtypes[i % 4]) for i in range(count)]


def test_foreach_takes_any_length_with_one_compile(tmp_path, device):
    cache = kernary.Cache(tmp_path)
    for count in (12, 13, 250):
        a, b = mixed_list(device, count), mixed_list(device, count)
        expected = [
            torch.add(x.double(), y.double(), alpha=2).to(x.dtype)
            for x, y in zip(a, b, strict=True)
        ]
        assert_close(cache.op("foreach_add")(a, b, alpha=2), expected)
    assert cache.stats()["compiles"] == 1


def test_foreach_lifts_any_elementwise_op(cache, device):
    a = [*layouts(device, 40, 50), torch.randn(7, device=device)]
    assert_close(cache.op("foreach_gelu")(a), [F.gelu(x) for x in a])
    expected = torch._foreach_mul(a, 2.5)
    cache.op("foreach_mul")(a, 2.5, out=a)
    assert_close(a, list(expected))


@pytest.mark.parametrize("amsgrad", [False, True])
def test_adamw_follows_pytorchs_optimizer(cache, device, amsgrad):
    theirs = [torch.randn(n, device=device, requires_grad=True) for n in (1, 5, 70001, 300)]
    ours = [p.detach().clone() for p in theirs]
    means, squares, peaks = ([torch.zeros_like(p) for p in ours] for _ in range(3))
    shared = {"lr": 0.01, "weight_decay": 0.1, "eps": 1e-8, "amsgrad": amsgrad, "maximize": amsgrad}
    optimizer = torch.optim.AdamW(theirs, betas=(0.9, 0.999), **shared)
    for step in range(1, 6):
        for p in theirs:
            p.grad = torch.randn_like(p) / step**3
        optimizer.step()
        lists = ours, [p.grad for p in theirs], means, squares, peaks if amsgrad else []
        steps = [torch.tensor(float(step)) for _ in ours]
        cache.op("adamw")(*lists, steps, beta1=0.9, beta2=0.999, **shared)
    assert_close(ours, [p.detach() for p in theirs])


def test_one_symbolic_guard_serves_every_size(tmp_path, device):
    guards = [
        "sum(f32[A,B]@, dim=[0])",
        "sum(f32[A,B]@, dim=[1])",
        "amax(f32[A,B]@, dim=[1])",
        "softmax(f32[A,B]@, 1)",
        "softmax(f32[A,B]@, 0)",
        "cat([f32[A,B]@, f32[A,C]@], 1)",
        "linear(f32[A,B]@, f32[C,B]@)",
        "index_select(f32[A,B]@, 1, i64[C]@)",
        "foreach_neg([f32[A,B]@, f32[C]@])",
    ]
    target = "sm_{}{}".format(*torch.cuda.get_device_capability()) if device == "cuda" else "native"
    bundle = tmp_path / "all.kbundle"
    kernary.precompile([g.replace("@", f"@{device}") for g in guards], bundle, targets=[target])
    op = kernary.Cache(bundles=bundle, on_miss="error").op
    close = {"rtol": 1e-5, "atol": 2e-3}
    for sizes in [(0, 3), (3, 0), (1, 1), (1, 17), (17, 1), (2, 70001), (70001, 2), (150, 300)]:
        x = torch.randn(sizes, device=device)
        for dim in (0, 1):
            assert_close(op("sum")(x, [dim]), x.sum(dim), **close)
            assert_close(op("softmax")(x, dim), x.double().softmax(dim).float())
        part = x[:, :1].clone(memory_format=torch.contiguous_format)
        assert_close(op("cat")([x, part], 1), torch.cat([x, part], 1))
        weight = torch.randn(5, sizes[1], device=device)
        assert_close(
            op("linear")(x, weight), F.linear(x.double(), weight.double()).float(), **close
        )
        assert_close(op("foreach_neg")([x, part.flatten()]), [-x, -part.flatten()])
        index = torch.zeros(4, dtype=torch.int64, device=device)
        if sizes[1] == 0:
            with pytest.raises(kernary.Error, match="amax: self: dimension 1 is empty"):
                op("amax")(x, [1])
            with pytest.raises(kernary.Error, match="index_select: an index is out of range"):
                op("index_select")(x, 1, index)
        else:
            assert_close(op("amax")(x, [1]), x.amax(1))
            assert_close(op("index_select")(x, 1, index), x.index_select(1, index))
