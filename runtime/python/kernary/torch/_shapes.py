"""An op's outputs for fake tensors, whose sizes may be symbolic. The planner works them out."""

import itertools
import json
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map

from kernary import _core
from kernary._errors import Error
from kernary._values import TensorMeta
from kernary.torch._dtypes import DTYPES

Size = Any  # An int or a torch.SymInt.

# The example's value for a size that depends on data, such as the length of `x[mask]`.
_UNKNOWN_SIZE = 1009


def fake_outputs(op: _core.Op, arguments: dict[str, Any]) -> list[torch.Tensor]:
    """The example that is being traced decides dtypes and layouts, and a guard the sizes."""
    leaves = tree_leaves(arguments)
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    devices = [tensor.device for tensor in tensors]
    devices += [leaf for leaf in leaves if isinstance(leaf, torch.device)]
    device = next((each for each in devices if each.type != "cpu"), torch.device("cpu"))
    if not tensors:  # The numbers decide the result's sizes, so they cannot stay symbolic.
        arguments = {name: _fixed(value) for name, value in arguments.items()}
    sizes = [size for tensor in tensors for size in tensor.shape]
    examples = _example_outputs(op, arguments)
    all_sizes = _SymbolicSizes(op, arguments, sizes).of_outputs()
    return [
        _empty(each, example, device) for each, example in zip(all_sizes, examples, strict=False)
    ]


def _example_outputs(op: _core.Op, arguments: dict[str, Any]) -> tuple[TensorMeta, ...]:
    """From a direct call's own rules, on tensors that have the example's metadata and no memory."""

    def example(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            sizes, strides = [*map(_hint, value.shape)], [*map(_hint, value.stride())]
            return torch.empty_strided(sizes, strides, dtype=value.dtype, device="meta")
        return torch.device("meta") if isinstance(value, torch.device) else _hint(value)

    with _disable_current_modes():
        return op.explain(**tree_map(example, arguments)).outputs


class _SymbolicSizes:
    """Finds a guard that the op can plan for, and that leaves the most sizes free.

    Comparing two symbolic sizes narrows what the compiled graph accepts. So the search uses only
    the example's values, and PyTorch is told of just the equalities that the op turns out to need.
    """

    def __init__(self, op: _core.Op, arguments: dict[str, Any], sizes: list[Size]) -> None:
        self._op, self._arguments = op, arguments
        distinct = {str(size): size for size in sizes if not str(size).isdigit()}
        self._names = {text: f"S{number}" for number, text in enumerate(distinct)}
        self._sizes = {self._names[text]: size for text, size in distinct.items()}
        self._hints = {name: _hint(size) for name, size in self._sizes.items()}

    def of_outputs(self) -> list[list[Size]]:
        spellings = self._loosest_spellings()
        guard = self._guard(spellings)
        for name, spelling in spellings.items():
            size = self._sizes[name]
            if spelling.isdigit() and size.node.hint is None:
                raise Error(f"{self._op.name}: the size {size} must be fixed, but depends on data")
            if spelling != name:
                torch._check(size == self._sizes.get(spelling, self._hints[name]))
        return _core.output_sizes(self._op, guard, self._sizes)

    def _loosest_spellings(self) -> dict[str, str]:
        """For each symbol: its own name, that of an equal symbol, or its value."""
        free = {name: name for name in self._hints}
        if self._can_plan(free):
            return free
        spellings = {name: str(hint) for name, hint in self._hints.items()}
        for hint in dict.fromkeys(self._hints.values()):
            equals = [name for name in self._hints if self._hints[name] == hint]
            # First all together. Then alone, or in pairs in case some are equal only by chance.
            pairs = itertools.combinations(equals, 2) if len(equals) <= 8 else ()
            for group in [equals, *([name] for name in equals), *pairs]:
                others = [name for name in equals if name not in group]
                is_tighter = any(spellings[name] == name for name in group) and len(group) > 1
                if is_tighter or any(spellings[name] in group for name in others):
                    continue
                if self._can_plan(looser := spellings | dict.fromkeys(group, group[0])):
                    spellings = looser
        return spellings

    def _can_plan(self, spellings: dict[str, str]) -> bool:
        try:
            _core.output_sizes(self._op, self._guard(spellings), self._hints)
        except Error:
            return False
        return True

    def _guard(self, spellings: dict[str, str]) -> str:
        def text(value: Any) -> str:
            if isinstance(value, torch.Tensor):
                sizes = (spellings.get(self._names.get(str(n), ""), str(n)) for n in value.shape)
                # One device stands for all, so that tracing needs no GPU.
                return f"{value.dtype}[{','.join(sizes)}]@meta"
            if isinstance(value, torch.device):
                return "meta"
            if isinstance(value, list | tuple):
                return f"[{','.join(map(text, value))}]"
            if isinstance(value, str):
                return json.dumps(value, ensure_ascii=False)
            return str(_hint(value)).lower()

        named = (f"{name}={text(value)}" for name, value in self._arguments.items())
        return f"{self._op.name}({', '.join(named)})"


def _fixed(value: Any) -> Any:
    if isinstance(value, torch.SymInt):
        return int(value)
    return float(value) if isinstance(value, torch.SymFloat) else value


def _hint(number: Any) -> Any:
    """The value in the example, without fixing the graph to it."""
    if not isinstance(number, torch.SymInt | torch.SymFloat | torch.SymBool):
        return number
    node = number.node
    if node.hint is not None:
        return node.hint
    environment = node.shape_env
    known = getattr(environment, "backed_var_to_val", None)  # PyTorch has renamed it.
    known = environment.var_to_val if known is None else known
    values = {symbol: known.get(symbol, _UNKNOWN_SIZE) for symbol in node.expr.free_symbols}
    return node.pytype(node.expr.xreplace(values))


def _empty(sizes: list[Size], example: TensorMeta, device: torch.device) -> torch.Tensor:
    outermost_first = sorted(
        range(len(sizes)), key=lambda dim: (-example.strides[dim], example.sizes[dim] <= 1)
    )
    return torch.empty_permuted(sizes, outermost_first, dtype=DTYPES[example.dtype], device=device)
