"""Direct calls on PyTorch's tensors."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

import kernary

DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.mark.parametrize("dtype", DTYPES.split())
def test_tensors_give_a_tensor_of_their_dtype(cache, dtype, device):
    a = torch.arange(5, device=device).to(getattr(torch, dtype))
    result = cache.op("add")(a, a)
    assert type(result) is torch.Tensor
    torch.testing.assert_close(result, a + a)


@pytest.mark.parametrize("name", ["uint16", "uint32", "uint64", "float8_e4m3fn", "float8_e5m2"])
def test_the_rarer_dtypes_are_read_and_made(cache, name):
    a, dtype = torch.arange(5.0), getattr(torch, name)
    converted = cache.op("copy")(a, dtype=dtype)
    assert (converted.dtype, converted.float().tolist()) == (dtype, a.tolist())
    torch.testing.assert_close(cache.op("copy")(a.to(dtype), dtype=torch.float32), a)


def test_a_result_is_like_any_of_pytorchs_own(cache, device):
    a = torch.randn(2, 3, 4, 5, device=device).to(memory_format=torch.channels_last)[1:]
    result = cache.op("exp")(a)
    torch.testing.assert_close(result, a.exp(), check_stride=True)
    assert result._version == 0 and result._base is None
    assert result.resize_(1000).numel() == 1000


def test_a_large_call_is_right_on_several_threads(cache, device):
    a = torch.randn(1_000_003, device=device)
    torch.testing.assert_close(cache.op("add")(a, a, alpha=2), a * 3)


def test_a_meta_call_only_plans(cache):
    a, b = torch.empty(4, 1, device="meta"), torch.empty(3, device="meta").double()
    result = cache.op("add")(a, b)
    assert (result.device, result.shape, result.dtype) == (a.device, (a + b).shape, b.dtype)


def test_lazy_negation_and_conjugation_are_honoured(cache, device):
    a = torch.randn(4, dtype=torch.complex64, device=device)
    for view in (a, a.conj(), a.conj().imag, a.imag):
        torch.testing.assert_close(cache.op("mul")(view, 2), view * 2)


def test_a_guard_has_the_tensors_own_keys_and_requires_grad(cache):
    neg = cache.op("neg")
    with torch.inference_mode():
        frozen = torch.ones(2)
    assert neg.explain(torch.ones(2)).call == "neg(f32[2])"
    assert neg.explain(torch.nn.Parameter(torch.ones(2))).call == "neg(f32[2]{requires_grad})"
    assert neg.explain(frozen).call == "neg(f32[2]{keys=[CPU,AutocastCPU]})"


def test_writing_to_out_bumps_its_version(cache, device):
    weight = torch.ones(3, requires_grad=True, device=device)
    saved = torch.ones(3, device=device)
    loss = (weight * saved).sum()
    assert cache.op("neg")(saved, out=saved) is saved
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_an_op_that_changes_its_arguments_bumps_just_those(cache, device):
    def state():
        torch.manual_seed(0)
        return [[torch.rand(9, device=device)] for _ in range(4)] + [
            [],
            [torch.ones((), device=device)],
        ]

    ours, theirs = state(), state()
    options = {"lr": 0.1, "beta1": 0.9, "beta2": 0.99, "weight_decay": 0.1, "eps": 1e-8}
    assert cache.op("adamw")(*ours, **options) is ours[0]
    torch._fused_adamw_(*theirs, **options, amsgrad=False, maximize=False)
    torch.testing.assert_close(ours, theirs)
    assert [tensor._version for tensors in ours for tensor in tensors] == [1, 0, 1, 1, 0]


def test_a_reduction_takes_pytorchs_dtypes(cache, device):
    a = torch.randn(300_000, 2, device=device)
    torch.testing.assert_close(
        cache.op("sum")(a, 0, dtype=torch.double), a.sum(0, dtype=torch.double)
    )


def test_writing_to_out_leaves_a_lazy_clone_alone(cache):
    original = torch.ones(3)
    clone = torch._lazy_clone(original)
    cache.op("neg")(clone, out=clone)
    assert (original.tolist(), clone.tolist()) == ([1, 1, 1], [-1, -1, -1])


def test_an_inference_tensor_is_written_only_in_inference_mode(cache):
    with torch.inference_mode():
        frozen = torch.ones(2)
        cache.op("neg")(frozen, out=frozen)
    with pytest.raises(kernary.Error, match="neg: out: an inference tensor"):
        cache.op("neg")(frozen, out=frozen)
    assert frozen.tolist() == [-1, -1]


def test_a_call_that_autograd_would_record_is_refused(cache):
    add, weight, plain = cache.op("add"), torch.ones(2, requires_grad=True), torch.ones(2)
    with pytest.raises(kernary.Error, match="add: other requires grad"):
        add(plain, weight)
    with pytest.raises(kernary.Error, match="add: out requires grad"):
        add(plain, plain, out=weight)
    with forward_ad.dual_level(), pytest.raises(kernary.Error, match="add: self requires grad"):
        add(forward_ad.make_dual(plain, torch.ones(2)), 1)
    assert weight.tolist() == [1, 1] and weight._version == 0


def test_a_call_that_autograd_would_not_record_runs(cache):
    weight = torch.arange(3.0).requires_grad_()
    torch.testing.assert_close(cache.op("lt")(weight, 1), weight < 1)
    with torch.no_grad():
        torch.testing.assert_close(cache.op("neg")(weight), -weight)


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: torch.ones(2).to_sparse(), "SparseCPU"),
        (lambda: torch.ones(2).to_mkldnn(), "MkldnnCPU"),
        (lambda: torch._efficientzerotensor(2), "ZeroTensor"),
        (lambda: torch._subclasses.FakeTensorMode().from_tensor(torch.ones(2)), "not supported"),
        (lambda: torch.ones(2).to(torch.float8_e5m2fnuz), "torch.float8_e5m2fnuz"),
        (lambda: torch.ones([1] * 17), "17 dimensions"),
    ],
)
def test_a_tensor_that_no_kernel_can_read_is_named(cache, make, said):
    with pytest.raises(kernary.Error, match=f"add: other: .*{said}"):
        cache.op("add")(torch.ones(2), make())


def test_a_tensor_whose_storage_was_freed_is_refused(cache):
    tensor = torch.ones(8)[2:]
    tensor.untyped_storage().resize_(0)
    with pytest.raises(kernary.Error, match="neg: self: .*storage"):
        cache.op("neg")(tensor)


@pytest.mark.gpu
def test_a_call_runs_on_the_current_stream_with_pytorchs_memory(cache):
    add, a = cache.op("add"), torch.zeros(1 << 20, device="cuda")
    add(a, a)
    torch.cuda.synchronize()
    before = torch.cuda.memory_allocated()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)  # A kernel on another stream would overtake the fill.
        a.fill_(1)
        result = add(a, a)
    kernary.synchronize()
    assert torch.cuda.memory_allocated() == before + result.nbytes
    assert result.eq(2).all()


@pytest.mark.gpu
def test_a_call_can_be_captured_in_a_graph(cache):
    a = torch.zeros(100, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = cache.op("exp")(a)
    a.normal_()
    graph.replay()
    torch.testing.assert_close(result, a.exp())


@pytest.mark.gpu
def test_synchronize_raises_what_a_kernel_reported(cache):
    cache.op("div")(torch.ones(2, dtype=torch.int32, device="cuda"), 0, rounding_mode="floor")
    with pytest.raises(kernary.Error, match="division by zero"):
        kernary.synchronize(torch.device("cuda"))


def test_a_mode_neither_sees_a_first_call_nor_changes_its_result(run_python):
    run_python("""
        import kernary, torch
        from torch.utils._python_dispatch import TorchDispatchMode

        class Refuse(TorchDispatchMode):
            def __torch_dispatch__(self, op, *rest):
                raise AssertionError(op)

        a = torch.arange(3.0)
        with Refuse(), torch.device("meta"):
            result = kernary.Cache().op("neg")(a)
        assert result.tolist() == [0, -1, -2]
    """)


@pytest.mark.filterwarnings("ignore:.*jit.trace")
@pytest.mark.parametrize(
    "trace",
    [
        pytest.param(
            lambda function, a: torch.jit.trace(function, a),
            marks=pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="PyTorch dropped it"),
        ),
        lambda function, a: make_fx(function)(a),
        lambda function, a: make_fx(function, pre_dispatch=True)(a),
    ],
    ids=["jit.trace", "make_fx", "pre-dispatch"],
)
def test_a_traced_call_is_refused_and_the_remedy_works(cache, trace):
    with pytest.raises(kernary.Error, match="neg: PyTorch is tracing.*custom_op"):
        trace(lambda a: cache.op("neg")(a) + a, torch.ones(2))
    neg = kernary.torch.custom_op(cache.op("neg"), "traced::neg")
    assert trace(lambda a: neg(a) + a, torch.ones(2))(torch.full([2], 5.0)).tolist() == [0, 0]


def test_a_write_that_a_mode_would_miss_is_refused(cache):
    a = torch.ones(2)
    with torch.autograd.graph.allow_mutation_on_saved_tensors():
        with pytest.raises(kernary.Error, match="neg: a PyTorch dispatch mode is active"):
            cache.op("neg")(a, out=a)
        assert cache.op("neg")(a).tolist() == [-1, -1]
    assert (a.tolist(), a._version) == ([1, 1], 0)


def test_a_result_with_no_memory_is_refused(cache):
    plain = torch.empty(3, device="meta")
    with pytest.raises(kernary.Error, match="neg: .*torch.func.*custom_op"):
        torch.func.grad(lambda a: cache.op("neg")(plain))(torch.ones(()))


def test_a_subclass_with_a_meaning_of_its_own_is_refused_and_the_remedy_works(cache):
    class Tagged(torch.Tensor):
        pass

    class Metres(Tagged):
        @classmethod
        def __torch_function__(cls, *arguments, **named):
            return super().__torch_function__(*arguments, **named)

    neg, a = cache.op("neg"), torch.ones(2)
    assert neg(a.as_subclass(Tagged)).tolist() == [-1, -1]
    with pytest.raises(kernary.Error, match="neg: self: Metres has its own __torch_function__"):
        neg(a.as_subclass(Metres))
    result = kernary.torch.custom_op(neg, "subclassed::neg")(a.as_subclass(Metres))
    assert (type(result), result.tolist()) == (Metres, [-1, -1])


@pytest.fixture(params=[torch.float64, torch.bfloat16])
def other_default_dtype(request):
    torch.set_default_dtype(request.param)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.usefixtures("other_default_dtype")
def test_integers_become_floats_of_the_default_dtype(cache):
    a, floats = torch.tensor([16777217, 3]), torch.ones(2, dtype=torch.float32)
    calls = {
        "div": (a, 1),
        "sqrt": (a,),
        "mul": (a, 0.5),
        "gt": (a, 16777216.5),
        "where": (a > 3, 0.1, 2),
        "add": (a, 1),
        "sub": (a, floats),
        "masked_fill": (a, a > 3, 2.0),
    }
    for name, arguments in calls.items():
        torch.testing.assert_close(cache.op(name)(*arguments), getattr(torch, name)(*arguments))
    torch.testing.assert_close(cache.op("foreach_div")([a], 2), [a / 2])
    op = kernary.torch.custom_op(cache.op("sqrt"), "defaults::sqrt")
    torch.library.opcheck(op, (a,), test_utils="test_faketensor")


def test_an_op_with_no_tensor_gives_one_if_its_dtype_or_device_is_pytorchs(cache):
    full = cache.op("full")
    assert type(full([2], 1.5)) is type(full([2], 1.5, device="cpu")) is np.ndarray
    torch.testing.assert_close(full([2], 1.5, device=torch.device("cpu")), torch.full([2], 1.5))
    torch.testing.assert_close(full([2], 1, dtype=torch.half), torch.ones(2).half())
    registered = kernary.torch.custom_op(full, "made::full")
    torch.library.opcheck(registered, ([2, 3], 1.5))
    for options in ({}, {"dtype": torch.bool}):
        torch.testing.assert_close(registered([2], 1.0, **options), torch.full([2], 1.0, **options))


@pytest.mark.usefixtures("other_default_dtype")
def test_an_op_with_no_tensor_follows_the_default_dtype(cache):
    for value in (0.1, 7):
        result = cache.op("full")([2], value, device=torch.device("cpu"))
        torch.testing.assert_close(result, torch.full([2], value), rtol=0, atol=0)


def test_a_result_that_is_too_large_is_pytorchs_error(cache):
    with pytest.raises(torch.OutOfMemoryError, match=r"cannot allocate f32\[1125899906842624\]"):
        cache.op("neg")(torch.ones(1).expand(1 << 50))


def test_only_accelerate_needs_the_adapter(run_python, tmp_path):
    copy = tmp_path / "kernary"
    left_out = shutil.ignore_patterns("adapter-*", "bin", "libexec")
    kernary.Cache().preload("neg(f32[2097152])")  # The copy has no compiler.
    shutil.copytree(Path(kernary.__file__).parent, copy, ignore=left_out)
    for libraries in Path(kernary.__file__).parents[1].glob("kernary.libs"):  # A wheel has them.
        (tmp_path / libraries.name).symlink_to(libraries)
    program = """
        import sys, kernary, pytest, torch

        cache = kernary.Cache()
        assert cache.op("neg")(torch.ones(2, device="meta")).shape == (2,)
        large = cache.op("neg")(torch.ones(1 << 21))
        assert large.resize_(1 << 22)[: 1 << 21].eq(-1).all()
        with pytest.raises(kernary.Error, match=sys.argv[1]), kernary.torch.accelerate(cache):
            pass
    """
    settings = {"PYTHONPATH": tmp_path, "XDG_CACHE_HOME": tmp_path}
    run_python(program, "is missing.*python -m kernary.torch build", **settings)
    (copy / "torch" / "adapter-torch-2.0.0-0123.so").touch()
    run_python(program, "built for another.*torch-2.0.0", **settings)


@pytest.mark.usefixtures("adapter")
def test_pytorchs_profiler_shows_each_kernel_that_ran(cache):
    a = torch.ones(2)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        cache.op("neg")(a)
        with kernary.torch.accelerate(cache):
            a.exp(), a.to(torch.complex64).exp()
    ours = [event for event in profile.events() if event.name.startswith("kernary")]
    assert [event.name for event in ours] == ["kernary.neg", "kernary.exp"]
    assert ours[1].cpu_parent.name == "aten::exp"
