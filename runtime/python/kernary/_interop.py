"""The rarer cases of passing other libraries' objects in and out, for the native module."""

import numbers
import sys
from typing import Any


def classify(value: Any) -> tuple[str, object]:
    """Gives ("dtype", name), ("device", name), or ("plain", a bool, int, float or str)."""
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if torch and isinstance(value, torch.dtype):
        return "dtype", str(value)
    if torch and isinstance(value, torch.device):
        return "device", str(value)
    if numpy and isinstance(value, numpy.dtype):
        return "dtype", value.name
    if numpy and isinstance(value, type) and issubclass(value, numpy.generic):
        return "dtype", numpy.dtype(value).name
    if numpy and isinstance(value, numpy.bool_):
        return "plain", bool(value)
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
