"""Which ATen overloads `accelerate` takes over, and how their arguments reach an op."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from kernary import _core

# Indexing, joining and matrix products stay PyTorch's.
_FORMS = ("elementwise", "reduction", "row", "foreach")
_LEFT = ("cat",)

# Where an op's work is done by an ATen op of another name.
_ATEN_NAMES = {"softmax": "_softmax", "log_softmax": "_log_softmax", "adamw": "_fused_adamw"}

# PyTorch decomposes these above autograd into ops that Kernary lacks. Any other op that it
# decomposes is taken over through its parts.
_DECOMPOSED = ("layer_norm", "rms_norm")

# Hints that do not change the result.
_IGNORED = ("cudnn_enable", "non_blocking")


class Route(NamedTuple):
    name: str
    overload: str
    op: str
    feeds: list[tuple[str, str]]  # A role and a name for each argument. See adapter.h.
    self_is_out: bool


@functools.cache
def routes() -> list[Route]:
    return [route for built_in in _core.built_ins().items() for route in _routes_to(*built_in)]


def _routes_to(op: str, overloads: list[dict[str, Any]]) -> Iterator[Route]:
    if overloads[0]["form"] not in _FORMS or op in _LEFT:
        return
    parameters = [parameter for overload in overloads for parameter in overload["parameters"]]
    must_be_named = {parameter["name"]: parameter["is_keyword_only"] for parameter in parameters}
    writes = any(parameter["is_written"] for parameter in parameters)
    base = _ATEN_NAMES.get(op, f"_{op}" if op.startswith("foreach_") else op)
    for name in [f"aten::{base}_"] if writes else [f"aten::{base}", f"aten::{base}_"]:
        for schema in torch._C._jit_get_schemas_for_operator(name):
            if _can_take(schema):
                feeds = [_feed(argument, must_be_named) for argument in schema.arguments]
                in_place = name.endswith("_") and not writes
                yield Route(name, schema.overload_name, op, feeds, in_place)


def _can_take(schema: Any) -> bool:
    name = f"{schema.name}.{schema.overload_name}".rstrip(".")
    if not torch._C._dispatch_has_kernel(name):
        return False  # One of TorchScript's, on plain numbers.
    if torch._C._dispatch_has_kernel_for_dispatch_key(name, "CompositeImplicitAutograd"):
        return name.removeprefix("aten::") in _DECOMPOSED
    # A foreach op takes one plain number for all its tensors.
    has_other_numbers = schema.overload_name == "tensor_lr" or any(
        str(argument.type) == "List[number]" or argument.name == "scalars"
        for argument in schema.arguments
    )
    return len(schema.returns) <= 1 and not has_other_numbers


def _feed(argument: Any, must_be_named: dict[str, bool]) -> tuple[str, str]:
    if argument.is_out:
        return "named", "out"
    if argument.name in _IGNORED:
        return "ignored", ""
    if argument.name in must_be_named and (argument.kwarg_only or must_be_named[argument.name]):
        return "named", argument.name
    if argument.kwarg_only or argument.name == "half_to_float":
        return "must_be_off", ""
    return "positional", ""
