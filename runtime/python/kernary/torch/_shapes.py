"""An op's outputs for fake tensors, whose sizes may be symbolic. The planner works them out."""

import contextlib
import json
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from kernary import _core
from kernary._errors import Error
from kernary._values import TensorMeta
from kernary.torch._dtypes import DTYPES

Size = Any  # An int or a torch.SymInt.
Spell = Callable[[Size], str]

_OPERATORS: dict[str, Callable[[Size, Size], Size]] = {
    "add": operator.add,
    "multiply": operator.mul,
    "ceil_divide": lambda a, b: (a + b - 1) // b,
    "modulo": operator.mod,
    "min": torch.sym_min,
    "max": torch.sym_max,
    "less": lambda a, b: 1 if a < b else 0,
}


def fake_outputs(op: _core.Op, arguments: dict[str, Any]) -> list[torch.Tensor]:
    """The example that is being traced decides dtypes and layouts, and a guard the sizes."""
    tensors = [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, torch.Tensor)]
    devices = [tensor.device for tensor in tensors]
    device = next((each for each in devices if each.type != "cpu"), torch.device("cpu"))
    examples = _core.explain_text(op, _text_of(op, arguments, None)).outputs
    all_sizes = _symbolic_sizes(op, arguments, [size for each in tensors for size in each.shape])
    new = examples[: len(all_sizes)]
    return [_empty(sizes, example, device) for sizes, example in zip(all_sizes, new, strict=True)]


def _symbolic_sizes(op: _core.Op, arguments: dict[str, Any], sizes: list[Size]) -> list[list[Size]]:
    # Each comparison of symbolic sizes narrows what the compiled graph accepts, so the guard ties
    # sizes together only if the op needs that, and fixes them only if even that is not enough.
    def tied(size: Size) -> Size:
        peers = [other for other in sizes if _hint(other) == _hint(size)]
        first = next((other for other in peers if isinstance(other, int)), peers[0])
        return first if size == first else size

    def plan(choose: Callable[[Size], Size]) -> list[list[Size]]:
        symbols: dict[str, tuple[str, Size]] = {}

        def spell(size: Size) -> str:
            size = choose(size)
            if isinstance(size, int) or str(size).isdigit():
                return str(size)
            return symbols.setdefault(str(size), (f"S{len(symbols)}", size))[0]

        outputs = _core.output_sizes(op, _text_of(op, arguments, spell))
        return [[_evaluate(tree, dict(symbols.values())) for tree in each] for each in outputs]

    for choose in (lambda size: size, tied):
        with contextlib.suppress(Error):
            return plan(choose)
    return plan(int)


def _hint(number: Any) -> Any:
    """The value in the example, without fixing the graph to it."""
    if not isinstance(number, torch.SymInt | torch.SymFloat | torch.SymBool):
        return number
    return number.node.hint if number.node.hint is not None else int(number)


def _text_of(op: _core.Op, arguments: dict[str, Any], spell: Spell | None) -> str:
    """A guard with each size as `spell` has it, or else the example's own call."""

    def text(value: Any) -> str:
        if isinstance(value, torch.Tensor):
            sizes = ",".join(spell(size) if spell else str(_hint(size)) for size in value.shape)
            strides = "" if spell else f"{{strides={[_hint(step) for step in value.stride()]}}}"
            # One device stands for all, so that tracing needs no GPU.
            return f"{value.dtype}[{sizes}]@meta{strides}"
        if isinstance(value, list | tuple):
            return f"[{','.join(map(text, value))}]"
        if isinstance(value, str):
            return json.dumps(value, ensure_ascii=False)
        return str(_hint(value)).lower()

    return f"{op.name}({', '.join(f'{name}={text(value)}' for name, value in arguments.items())})"


def _evaluate(tree: Any, symbols: dict[str, Size]) -> Size:
    if isinstance(tree, tuple):
        return _OPERATORS[tree[0]](_evaluate(tree[1], symbols), _evaluate(tree[2], symbols))
    return symbols[tree] if isinstance(tree, str) else tree


def _empty(sizes: list[Size], example: TensorMeta, device: torch.device) -> torch.Tensor:
    outermost_first = sorted(
        range(len(sizes)), key=lambda dim: (-example.strides[dim], example.sizes[dim] <= 1)
    )
    return torch.empty_permuted(sizes, outermost_first, dtype=DTYPES[example.dtype], device=device)
