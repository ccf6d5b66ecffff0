"""Splits parallel lists of tensors into groups that share a device and a dtype."""

from collections.abc import Sequence
from typing import Any, TypeVar

from kernary import _core
from kernary._errors import Error

Tensor = TypeVar("Tensor")

_DLPACK_DEVICES = {1: "cpu", 2: "cuda:{}"}


def group_by_device_and_dtype(
    lists: Sequence[Sequence[Tensor | None]], with_indices: bool = False
) -> dict[tuple[Any, Any], tuple[list[list[Tensor | None]], list[int]]]:
    """Groups each position of the lists by the `device` and `dtype` of the first list's tensor.

    A group has the same lists, with only its own positions, and then those positions if they were
    asked for. As in PyTorch, the other lists may be empty, and may hold None or an optimizer's
    state: float32, float64 or bfloat16 on the same device, or float32 or float64 on the CPU.
    """
    described = [
        [_describe(tensor, f"lists[{number}][{position}]") for position, tensor in enumerate(each)]
        for number, each in enumerate(lists)
    ]
    groups = {}
    for positions in sorted(_core.group_positions(described)):
        first: Any = lists[0][positions[0]]
        parts = [[each[position] for position in positions] if len(each) else [] for each in lists]
        groups[first.device, first.dtype] = (parts, positions if with_indices else [])
    return groups


def _describe(tensor: Any, place: str) -> tuple[str, str] | None:
    if tensor is None:
        return None
    if not hasattr(tensor, "dtype") or not hasattr(tensor, "device"):
        raise Error(f"group_by_device_and_dtype: {place} is not a tensor")
    device = str(tensor.device)
    if not device.startswith(("cpu", "cuda", "meta")) and hasattr(tensor, "__dlpack_device__"):
        kind, index = tensor.__dlpack_device__()
        device = _DLPACK_DEVICES.get(kind, device).format(index)
    return str(tensor.dtype).rpartition(".")[2], device
