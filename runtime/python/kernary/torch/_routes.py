"""Which ATen overloads `accelerate` takes over, and on what conditions.

An op is listed only once tests/python/test_invisible.py shows that it matches PyTorch's own kernel
in values, dtype, strides, errors and warnings. torch_adapter/adapter.h explains each field.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from kernary import _core


class Rules(NamedTuple):
    one_dtype: bool = False
    floats_only: bool = False
    no_bools: bool = False
    contiguous_input: bool = False
    contiguous_result: bool = False
    fails_on_integers: bool = False
    has_correction: bool = False
    out_dtype: str = ""


class Parameter(NamedTuple):
    passing: str
    name: str
    role: str


class Route(NamedTuple):
    name: str
    overload: str
    op: str
    parameters: list[Parameter]
    rules: Rules
    self_is_out: bool


_REDUCTION = Rules(contiguous_result=True)
_FLOAT_ROWS = Rules(contiguous_result=True, floats_only=True, one_dtype=True)

_RULES_BY_OPS = {
    "add sub mul neg abs sign reciprocal floor ceil round maximum minimum": Rules(),
    "exp expm1 log log1p sqrt rsqrt sin cos tanh erf sigmoid relu gelu silu": Rules(),
    "eq ne lt le gt ge isnan logical_and logical_or logical_not": Rules(out_dtype="bool"),
    "bitwise_and bitwise_or bitwise_xor where copy": Rules(),
    "clamp addcmul addcdiv": Rules(no_bools=True),
    "div remainder": Rules(fails_on_integers=True),
    "pow": Rules(fails_on_integers=True, no_bools=True),
    "lerp adamw": Rules(one_dtype=True),
    "masked_fill": Rules(one_dtype=True, contiguous_input=True, contiguous_result=True),
    "sum mean prod amax amin": _REDUCTION,
    "cumsum": _REDUCTION._replace(no_bools=True),
    "argmax argmin": _REDUCTION._replace(out_dtype="i64"),
    "any all": _REDUCTION._replace(out_dtype="bool"),
    "var": _FLOAT_ROWS._replace(has_correction=True),
    "softmax log_softmax layer_norm": _FLOAT_ROWS,
    # PyTorch makes this one of elementwise ops.
    "rms_norm": _FLOAT_ROWS._replace(contiguous_input=True, contiguous_result=False),
}
RULES = {op: rules for ops, rules in _RULES_BY_OPS.items() for op in ops.split()}

# Where an op's work is done by an ATen op of another name.
_ATEN_NAMES = {"softmax": "_softmax", "log_softmax": "_log_softmax", "adamw": "_fused_adamw"}

# PyTorch decomposes these above autograd into ops that Kernary lacks. Any other op that it
# decomposes is taken over through its parts.
_DECOMPOSED = ("layer_norm", "rms_norm")

# Hints that do not change the result.
_IGNORED = ("cudnn_enable", "non_blocking")


@functools.cache
def routes() -> list[Route]:
    return [
        route
        for name, rules in RULES.items()
        for op in (name, f"foreach_{name}")
        for route in _routes_to(op, rules)
    ]


def _routes_to(op: str, rules: Rules) -> Iterator[Route]:
    parameters = [each for overload in _core.built_in(op) or () for each in overload["parameters"]]
    if not parameters:
        return
    must_be_named = {parameter["name"]: parameter["is_keyword_only"] for parameter in parameters}
    writes = any(parameter["is_written"] for parameter in parameters)
    base = _ATEN_NAMES.get(op, f"_{op}" if op.startswith("foreach_") else op)
    for name in [f"aten::{base}_"] if writes else [f"aten::{base}", f"aten::{base}_"]:
        for schema in filter(_can_take, torch._C._jit_get_schemas_for_operator(name)):
            own = [
                Parameter(*_passing(argument, must_be_named), role=_role(op, argument))
                for argument in schema.arguments
            ]
            in_place = name.endswith("_") and not writes
            yield Route(
                name, schema.overload_name, op, own, _rules_for(op, schema, rules), in_place
            )


def _can_take(schema: Any) -> bool:
    name = f"{schema.name}.{schema.overload_name}".rstrip(".")
    if not torch._C._dispatch_has_kernel(name):
        return False  # One of TorchScript's, on plain numbers.
    if torch._C._dispatch_has_kernel_for_dispatch_key(name, "CompositeImplicitAutograd"):
        return name.removeprefix("aten::") in _DECOMPOSED
    packet = getattr(torch.ops.aten, schema.name.removeprefix("aten::"))
    # These exist for PyTorch's own compilers, and call an overload that is taken over.
    if torch.Tag.generated in getattr(packet, schema.overload_name or "default").tags:
        return False
    if name == "aten::copy":
        return False  # Its result keeps the gaps and the offset of `self`.
    # A foreach op takes one plain number for all its tensors.
    has_other_numbers = schema.overload_name == "tensor_lr" or any(
        str(argument.type) == "List[number]" or argument.name == "scalars"
        for argument in schema.arguments
    )
    return len(schema.returns) <= 1 and not has_other_numbers


def _rules_for(op: str, schema: Any, rules: Rules) -> Rules:
    """Adapts an op's rules to one overload."""
    if op.startswith("foreach_"):
        return rules._replace(floats_only=True, one_dtype=True)
    if op == "pow" and str(schema.arguments[0].type) == "number":
        rules = rules._replace(contiguous_input=True, contiguous_result=True)
    if op == "div" and "mode" not in schema.overload_name:
        rules = rules._replace(fails_on_integers=False)
    if schema.is_mutable:
        # Each reduction and row op has its own conditions on an `out` of another dtype.
        one_dtype = rules.one_dtype or rules.contiguous_result
        return rules._replace(one_dtype=one_dtype, contiguous_input=False)
    return rules


def _passing(argument: Any, must_be_named: dict[str, bool]) -> tuple[str, str]:
    if argument.is_out:
        return "named", "out"
    if argument.name in _IGNORED:
        return "ignored", ""
    if argument.name in must_be_named and (argument.kwarg_only or must_be_named[argument.name]):
        return "named", argument.name
    if argument.kwarg_only or argument.name == "half_to_float":
        return "must_be_off", ""
    return "positional", ""


def _role(op: str, argument: Any) -> str:
    kind = str(argument.type)
    if "number" in kind and argument.name != "correction":
        return "operand_number" if argument.name in ("self", "other") else "number"
    if argument.name in ("mask", "condition"):
        return "mask"
    if argument.name == "state_steps":
        return "step_counts"
    if kind == "Tensor" and (op.startswith("foreach_") or argument.name == "value"):
        return "zero_dim"
    return "plain"
