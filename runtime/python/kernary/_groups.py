"""Splits parallel lists of tensors into groups that one foreach call can take."""

from collections.abc import Sequence
from typing import Any, TypeVar

from kernary._errors import Error

Tensor = TypeVar("Tensor")


def group_by_device_and_dtype(
    lists: Sequence[Sequence[Tensor | None]], with_indices: bool = False
) -> dict[tuple[Any, Any], tuple[list[list[Tensor | None]], list[int]]]:
    """Groups each position of the lists by the `device` and `dtype` of the first list's tensor.

    A group has the same lists, with only its own positions, and then those positions if they were
    asked for. As in PyTorch, the other lists may be empty, and may hold None or an optimizer's step
    count: a float32 or float64 tensor on the same device or on the CPU.
    """
    if len(lists) == 0 or len(lists[0]) == 0:
        raise Error("group_by_device_and_dtype: lists[0] must have a tensor")
    for number, tensors in enumerate(lists):
        if len(tensors) not in (0, len(lists[0])):
            raise Error(
                f"group_by_device_and_dtype: lists[{number}] has {len(tensors)} items, "
                f"but lists[0] has {len(lists[0])}"
            )

    positions: dict[tuple[Any, Any], list[int]] = {}
    for position in range(len(lists[0])):
        positions.setdefault(_key_at(lists, position), []).append(position)
    return {
        key: (
            [[tensors[position] for position in own] if len(tensors) else [] for tensors in lists],
            own if with_indices else [],
        )
        for key, own in positions.items()
    }


def _key_at(lists: Sequence[Sequence[Any]], position: int) -> tuple[Any, Any]:
    key = None
    for number, tensors in enumerate(lists):
        if number > 0 and (len(tensors) == 0 or tensors[position] is None):
            continue
        try:
            own = (tensors[position].device, tensors[position].dtype)
        except AttributeError:
            raise Error(
                f"group_by_device_and_dtype: lists[{number}][{position}] is not a tensor"
            ) from None
        key = key or own
        if own != key and not _may_be_a_step(*own, key[0]):
            raise Error(
                f"group_by_device_and_dtype: lists[{number}][{position}] is {own[1]} on {own[0]}, "
                f"but lists[0][{position}] is {key[1]} on {key[0]}"
            )
    assert key is not None
    return key


def _may_be_a_step(device: object, dtype: object, group_device: object) -> bool:
    is_wide_float = str(dtype).rpartition(".")[2] in ("float32", "float64")
    return is_wide_float and (device == group_device or str(device) == "cpu")
