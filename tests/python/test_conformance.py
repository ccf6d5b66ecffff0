"""Runs the built-ins on PyTorch's own operator test inputs.

Each op gets f32 and one other dtype. KERNARY_TEST_THOROUGH=1 gives it every dtype, and for an op
that is not elementwise, PyTorch's larger set of inputs.
"""

import os
import zlib

import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db

import kernary

THOROUGH = os.environ.get("KERNARY_TEST_THOROUGH") == "1"
DTYPES = [
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.complex64, torch.complex128),
]
OPS = """
    abs add addcdiv addcmul bitwise_and bitwise_or bitwise_xor ceil clamp cos div eq erf exp expm1
    floor ge gelu gt isnan le lerp log log1p logical_and logical_not logical_or lt masked_fill
    maximum minimum mul ne neg pow reciprocal relu remainder round rsqrt sigmoid sign silu sin sqrt
    relu6 hardtanh hardsigmoid hardswish leaky_relu elu celu selu softplus mish logsigmoid softsign
    threshold tan sinh cosh exp2 log2 log10 atan atan2 trunc fmod isinf isfinite logical_xor
    bitwise_not sub tanh where sum mean prod amax amin argmax argmin any all var cumsum softmax
    log_softmax layer_norm rms_norm cat index_select gather embedding index_put tril triu matmul
    linear acos acosh asin asinh atanh copysign erfc hypot lgamma signbit
""".split()  # noqa: SIM905
REAL_ONLY = {"softsign", "tan", "sinh", "cosh", "exp2", "log2", "log10", "atan"}
REAL_ONLY |= {"acos", "acosh", "asin", "asinh", "atanh"}
# These work in 16 bits in PyTorch, or round between their steps, so it is asked in f64.
ACCUMULATING = set(OPS[OPS.index("sum") : OPS.index("cat")]) | {"matmul", "linear"}


def short_name(info):
    return info.name.removeprefix("nn.functional.")


def cases():
    for info in op_db:
        if short_name(info) not in OPS:
            continue
        dtypes = [dtype for dtype in DTYPES if dtype in info.supported_dtypes("cpu")]
        if short_name(info) in REAL_ONLY:
            dtypes = [dtype for dtype in dtypes if not dtype.is_complex]
        if not THOROUGH:
            other = dtypes[zlib.crc32(info.full_name.encode()) % len(dtypes)]
            dtypes = [dtype for dtype in dtypes if dtype in (torch.float32, other)]
        for dtype in dtypes:
            yield pytest.param(info, dtype, id=f"{info.full_name}-{str(dtype)[6:]}")


def each_tensor(change, value):
    if isinstance(value, list | tuple):
        return [each_tensor(change, item) for item in value]
    if isinstance(value, complex):
        value = torch.tensor(value, dtype=torch.complex128)
    return change(value) if isinstance(value, torch.Tensor) else value


def moved(tensor, device):
    """A copy with the same strides, gaps and repeats among them."""
    if device == "cpu":
        return tensor
    storage = tensor.untyped_storage().cuda()
    blank = torch.empty(0, dtype=tensor.dtype, device=device)
    return blank.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


def run(cache, info, sample, device):
    name = short_name(info)
    arguments = [sample.input, *sample.args]
    # The table's entries for these two take their first two arguments the other way round.
    if name in ("where", "embedding"):
        arguments[:2] = arguments[1::-1]
    arguments = each_tensor(lambda tensor: moved(tensor, device), arguments)
    named = {key: each_tensor(lambda t: moved(t, device), v) for key, v in sample.kwargs.items()}
    result = cache.op(name)(*arguments, **named)
    kernary.synchronize(device)
    return result.cpu()


def expected_of(info, sample):
    expected = info(sample.input, *sample.args, **sample.kwargs)
    if short_name(info) == "remainder" and expected.is_floating_point():
        # PyTorch's vector code gives NaN where the quotient overflows, so it is asked in f64.
        exact = info(*each_tensor(torch.Tensor.double, [sample.input, *sample.args]))
        return torch.where(expected.isnan(), exact.to(expected.dtype), expected)
    if short_name(info) not in ACCUMULATING or expected.dtype not in (torch.half, torch.bfloat16):
        return expected
    widened = each_tensor(lambda t: t.to(expected.dtype).double(), [sample.input, *sample.args])
    named = {key: each_tensor(torch.Tensor.double, value) for key, value in sample.kwargs.items()}
    named.pop("dtype", None)
    if short_name(info) == "rms_norm" and named.get("eps") is None:
        named["eps"] = torch.finfo(torch.float32).eps
    return info(*widened, **named).to(expected.dtype)


def is_documented_lack(info, sample):
    """docs/ops.md lists these."""
    dtypes = [sample.kwargs.get("dtype"), *sample.args]
    return sample.kwargs.get("max_norm") is not None or any(d is torch.complex32 for d in dtypes)


def tolerance(info, dtype):
    if short_name(info) in ACCUMULATING and dtype in (torch.float32, torch.complex64):
        return {"rtol": 1e-5, "atol": 1e-4}
    return {"rtol": 2e-3, "atol": 1e-3} if dtype == torch.float16 else {}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("info", "dtype"), list(cases()))
def test_gives_what_pytorch_gives(cache, info, dtype, device):
    is_elementwise = short_name(info) in OPS[: OPS.index("sum")]
    inputs = info.reference_inputs if THOROUGH and not is_elementwise else info.sample_inputs
    checked = 0
    for sample in inputs("cpu", dtype):
        if is_documented_lack(info, sample):
            continue
        try:
            expected = expected_of(info, sample)
        except (RuntimeError, IndexError):
            continue
        torch.testing.assert_close(
            run(cache, info, sample, device),
            expected,
            equal_nan=True,
            msg=lambda text, sample=sample: f"{text}\n{sample.summary()}",
            **tolerance(info, expected.dtype),
        )
        checked += 1
    assert checked > 0


def test_every_op_here_has_inputs():
    assert set(OPS) <= {short_name(info) for info in op_db}
