"""Direct calls on PyTorch's tensors."""

import shutil
from pathlib import Path

import pytest
import torch
from torch.autograd import forward_ad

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
        (lambda: torch.ones(2).to(torch.uint16), "torch.uint16"),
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


def test_a_result_that_is_too_large_is_pytorchs_error(cache):
    with pytest.raises(torch.OutOfMemoryError, match=r"cannot allocate f32\[1125899906842624\]"):
        cache.op("neg")(torch.ones(1).expand(1 << 50))


def test_only_accelerate_needs_the_adapter(run_python, tmp_path):
    copy = tmp_path / "kernary"
    left_out = shutil.ignore_patterns("adapter-*", "bin", "libexec")
    shutil.copytree(Path(kernary.__file__).parent, copy, ignore=left_out)
    program = """
        import sys, kernary, pytest, torch

        cache = kernary.Cache()
        assert cache.op("neg")(torch.ones(2, device="meta")).shape == (2,)
        with pytest.raises(kernary.Error, match=sys.argv[1]), kernary.torch.accelerate(cache):
            pass
    """
    settings = {"PYTHONPATH": tmp_path, "XDG_CACHE_HOME": tmp_path}
    run_python(program, "is missing.*python -m kernary.torch build", **settings)
    (copy / "torch" / "adapter-torch-2.0.0-0123.so").touch()
    run_python(program, "built for another.*torch-2.0.0", **settings)
