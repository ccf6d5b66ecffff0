"""What the native module needs to know of PyTorch's tensors, when it has no adapter to ask."""

import ctypes

import torch
from torch.autograd import forward_ad

from kernary import _core
from kernary._errors import Error

TENSOR = torch.Tensor

# By the notation's names, in the order of the library's own list.
DTYPES = {
    "bool": torch.bool,
    "u8": torch.uint8,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "c64": torch.complex64,
    "c128": torch.complex128,
}
_NUMBERED_DTYPES = tuple(DTYPES.values())
_DTYPE_NUMBERS = {dtype: number for number, dtype in enumerate(_NUMBERED_DTYPES)}

# The bits of a key set differ between releases of PyTorch, so each is translated by its names.
_known_keys: dict[int, int] = {}


def _address_of(function: str) -> int:
    found = getattr(ctypes.CDLL(torch._C.__file__), function, None)
    return ctypes.cast(found, ctypes.c_void_p).value or 0 if found else 0


PARALLEL_FOR = _address_of("torch_parallel_for")
CURRENT_CUDA_STREAM = _address_of("aoti_torch_get_current_cuda_stream")
if not PARALLEL_FOR:
    raise ImportError(f"Kernary needs PyTorch 2.11 or later, and this is {torch.__version__}")


def describe(tensor: torch.Tensor) -> tuple[object, ...]:
    keys = torch._C._dispatch_keys(tensor)
    raw_keys = keys.raw_repr()  # type: ignore[attr-defined, unused-ignore]
    if raw_keys not in _known_keys:
        _known_keys[raw_keys] = _core.readable_keys(str(keys))
    dtype = _DTYPE_NUMBERS.get(tensor.dtype)
    if dtype is None:
        raise TypeError(f"the dtype {tensor.dtype} is not supported")
    # As sharded training leaves a parameter between uses. With no offset, its address is null.
    if tensor.storage_offset() and tensor.numel() and not tensor.untyped_storage().nbytes():
        raise TypeError("its storage has been freed")
    return (
        tensor.data_ptr(),
        dtype,
        tensor.shape,
        tensor.stride(),
        "cpu" if tensor.is_cpu else str(tensor.device),
        _known_keys[raw_keys],
        tensor.requires_grad,
    )


def allocate(
    dtype: int, sizes: tuple[int, ...], strides: tuple[int, ...], device: str
) -> tuple[torch.Tensor, int]:
    tensor = torch.empty_strided(sizes, strides, dtype=_NUMBERED_DTYPES[dtype], device=device)
    if type(tensor) is not TENSOR:
        raise Error("a PyTorch mode made the result a tensor that has no memory of its own")
    return tensor, tensor.data_ptr()


def is_tracked(tensor: torch.Tensor) -> bool:
    if tensor.requires_grad and torch.is_grad_enabled():
        return True
    return forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None


def try_to_note_write(tensor: torch.Tensor) -> bool:
    if tensor.is_inference():
        return bool(torch.is_inference_mode_enabled())
    torch.autograd.graph.increment_version(tensor)
    return True
