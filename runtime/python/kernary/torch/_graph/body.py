"""The body of a graph that is being written: calls, and the tensors that they give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import sympy
import torch

from kernary.torch._graph.sizes import Size, formula, shape_of

# The functions of the graph language that launch nothing.
VIEWS = ("expand", "narrow", "permute", "reshape", "select", "slice")


@dataclass(eq=False, repr=False)
class Value:
    """A tensor: the result of a call if it has an `op`, else a constant or a parameter."""

    op: str = ""
    args: Sequence[Any] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    # Its sizes and dtype. The steps inside a rule have none.
    fake: Any = None
    constant: Any = None
    name: str = ""
    # Whether the graph may write to its memory.
    is_mutable: bool = False
    # How many writes came before it.
    epoch: int = 0

    @property
    def shape(self) -> list[Size]:
        return shape_of(self.fake)

    @property
    def dtype(self) -> torch.dtype:
        return self.fake.dtype

    @property
    def rank(self) -> int:
        return int(self.fake.dim())

    def operands(self) -> Iterator[Any]:
        return leaves([self.args, self.kwargs])


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, list | tuple | dict):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(item)
    else:
        yield tree


def mapped(function: Any, tree: Any) -> Any:
    """Applies a function to the leaves. Tuples become lists."""
    if isinstance(tree, list | tuple):
        return [mapped(function, item) for item in tree]
    if isinstance(tree, dict):
        return {key: mapped(function, item) for key, item in tree.items()}
    return function(tree)


def constant(tensor: torch.Tensor, name: str) -> Value:
    return Value(fake=tensor, constant=tensor, name=name)


class Body:
    def __init__(self, symbols: dict[sympy.Symbol, str], has_weights: bool) -> None:
        # The names of the sizes that are known when the graph runs.
        self.symbols = symbols
        self._has_weights = has_weights
        self.calls: list[Value] = []
        # Checks and writes, which are kept although nothing uses their results.
        self.effects: list[Value] = []
        self._known: dict[Any, Value] = {}
        self._epoch = 0

    def call(self, op: str, /, *args: Any, **kwargs: Any) -> Value:
        """Adds a call, unless an equal one has been made since the last write."""
        key = repr(mapped(lambda x: (id(x),) if isinstance(x, Value) else x, [op, args, kwargs]))
        if key not in self._known:
            self._known[key] = self._add(op, args, kwargs)
        return self._known[key]

    def write(self, op: str, /, *args: Any, **kwargs: Any) -> Value:
        """Adds a call that changes a tensor."""
        self.effects.append(self._add(op, args, kwargs))
        self._known.clear()
        self._epoch += 1
        return self.effects[-1]

    def scalar(self, number: Any, dtype: torch.dtype) -> Value:
        """Gives a tensor with no dimensions. As a weight, it costs no launch."""
        if self._has_weights and not isinstance(number, sympy.Basic):
            return constant(torch.full((), number, dtype=dtype, device="cpu"), str(number).lower())
        return self.call("full", [], number, dtype=dtype)

    def check(self, condition: Size, message: str = "") -> None:
        if condition is not True:
            message = message or f"the model needs {formula(condition, self.symbols)}"
            self.effects.append(self.call("check", condition, message))

    def copy(self, value: Value) -> Value:
        """Gives a tensor that shares its memory with no other."""
        made = self._add("copy", [value], {})
        made.fake = value.fake
        return made

    def made_by(self, value: Any, op: str) -> Sequence[Any]:
        """Gives the arguments of the call to `op` that made a value, if they are unchanged."""
        is_match = isinstance(value, Value) and value.op == op and value.epoch == self._epoch
        return value.args if is_match else ()

    def needed(self, results: Sequence[Value]) -> list[Value]:
        """Gives the calls that the results and effects depend on, in order."""
        wanted = {*results, *self.effects}
        for call in reversed(self.calls):
            if call in wanted:
                wanted.update(each for each in call.operands() if isinstance(each, Value))
        return [call for call in self.calls if call in wanted]

    def _add(self, op: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Value:
        value = Value(op, args, kwargs, epoch=self._epoch)
        for operand in value.operands():
            if isinstance(operand, sympy.Basic):
                formula(operand, self.symbols)  # Refuses it now, while its node is known.
        value.is_mutable = op in VIEWS and args[0].is_mutable
        self.calls.append(value)
        return value
