"""The rarer cases of passing other libraries' objects in and out, for the native module.

A library is taken from `sys.modules`, because an object of its own proves that it is imported.
"""

import numbers
import sys
from typing import Any

_USE_CUSTOM_OP = "Register the op with kernary.torch.custom_op, and call that."


def classify(value: Any) -> tuple[str, object]:
    """Gives a kind and a plainer value.

    The kind is "dtype", "torch.dtype" or "torch.device", with its name. Or it is the name of a
    NumPy scalar's dtype, or else "plain", with a bool, int, float, str or 0-dim array.
    """
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if torch and isinstance(value, torch.dtype):
        return "torch.dtype", str(value)
    if torch and isinstance(value, torch.device):
        is_current_gpu = value.type == "cuda" and value.index is None and torch.cuda.is_available()
        return "torch.device", f"cuda:{torch.cuda.current_device()}" if is_current_gpu else str(
            value
        )
    if numpy and isinstance(value, numpy.dtype):
        return "dtype", value.name
    if numpy and isinstance(value, type) and issubclass(value, numpy.generic):
        return "dtype", numpy.dtype(value).name
    if numpy and isinstance(value, numpy.generic) and value.dtype.kind not in "mM":
        number = value.item()
        if isinstance(number, complex) or (isinstance(number, int) and number >= 2**63):
            return "plain", numpy.asarray(value)
        if isinstance(number, int | float):
            return value.dtype.type.__name__.replace("longlong", "int64"), number
    if isinstance(value, numbers.Integral):
        return "plain", int(value)
    if isinstance(value, numbers.Real):
        return "plain", float(value)
    if isinstance(value, str):
        return "plain", str.__str__(value)
    if isinstance(value, numbers.Complex):
        raise TypeError("pass a complex number as a 0-dim tensor")
    raise TypeError(
        f"a {type(value).__name__} is not a tensor, number, string, dtype, device, list or None"
    )


def like(producer: Any, tensor: object) -> object:
    """Hands a `kernary.Tensor` to the producer's library, if that can be found."""
    if hasattr(producer, "__array_namespace__"):
        library = producer.__array_namespace__()
    else:
        library = sys.modules.get(type(producer).__module__.partition(".")[0])
    return library.from_dlpack(tensor) if hasattr(library, "from_dlpack") else tensor


def check_array_subclass(array: Any) -> None:
    """Raises if the array's class changes what NumPy's functions do, as one with units does."""
    numpy, masked = sys.modules["numpy"], sys.modules.get("numpy.ma")
    if masked and isinstance(array, masked.MaskedArray):
        raise TypeError("it is a masked array, and a kernel would ignore the mask")
    for hook in ("__array_ufunc__", "__array_function__", "__array_wrap__"):
        if _definer(type(array), hook) not in (numpy.ndarray, numpy.memmap):
            raise TypeError(
                f"{type(array).__name__} has its own {hook}, which a kernel would ignore. "
                "To use its bare values, pass np.asarray(x)."
            )


def check_tensor_subclass(tensor: Any) -> None:
    """Raises if the tensor's class changes what PyTorch's functions do."""
    torch = sys.modules["torch"]
    # This is false where the class, or the code that is running, has switched the hook off.
    if (
        not torch.overrides.has_torch_function_unary(tensor)
        or not torch._C._is_torch_function_enabled()
    ):
        return
    if _definer(type(tensor), "__torch_function__") not in (torch.Tensor, torch.nn.Parameter):
        raise TypeError(
            f"{type(tensor).__name__} has its own __torch_function__, which a kernel would ignore. "
            f"{_USE_CUSTOM_OP} To use its bare values, pass x.as_subclass(torch.Tensor)."
        )


def _definer(kind: type, attribute: str) -> type:
    return next(base for base in kind.__mro__ if attribute in vars(base))


def why_observed(writes: bool) -> str | None:
    """Why a direct call cannot be made under the tracer or the dispatch mode that is active."""
    torch = sys.modules["torch"]
    internals, key = torch._C, torch._C.DispatchKey

    def is_on(dispatch_key: object) -> bool:
        return bool(
            internals._dispatch_tls_is_dispatch_key_included(dispatch_key)
            and not internals._dispatch_tls_is_dispatch_key_excluded(dispatch_key)
        )

    proxy = internals._TorchDispatchModeKey.PROXY
    is_making_graph = is_on(key.Python) and internals._get_dispatch_mode(proxy) is not None
    if torch.jit.is_tracing() or is_making_graph or is_on(key.PreDispatch):
        return (
            "PyTorch is tracing, and would record a direct call's result as a constant. "
            + _USE_CUSTOM_OP
        )
    if writes and (is_on(key.Python) or is_on(key.Functionalize)):
        return (
            "a PyTorch dispatch mode is active, and would not see what a direct call writes. "
            "Use the result that the call returns in place of `out`, or call the op through "
            "kernary.torch.custom_op."
        )
    return None


def to_default_dtype(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [to_default_dtype(item) for item in value]
    torch = sys.modules["torch"]
    device = value.device if isinstance(value, torch.Tensor) else "cpu"
    return torch.as_tensor(value, dtype=torch.get_default_dtype(), device=device)


def load_adapter_if_built() -> None:
    from kernary.torch import _adapter

    _adapter.load_if_built()
