"""The table of rules, and the view of an ATen call that a rule is given."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from kernary.torch._graph.body import Body, Value, mapped
from kernary.torch._graph.sizes import Size, plain, shape_of


class Call:
    """One call of an ATen op. Its arguments are attributes, and one that it lacks is None."""

    def __init__(self, body: Body, op: Any, args: Sequence[Any], kwargs: Any, fake: Any) -> None:
        self.body = body
        self.emit = body.call
        self.parameters = op._schema.arguments
        self.name: str = op._schema.name.partition("::")[2]
        self.fakes = list(fake) if isinstance(fake, list | tuple) else [fake]
        given = {each.name: each.default_value for each in self.parameters}
        given |= dict(zip(given, args, strict=False)) | dict(kwargs)
        self.arguments: dict[str, Any] = mapped(plain, given)

    def __getattr__(self, name: str) -> Any:
        return self.arguments.get(name)

    @property
    def x(self) -> Value:
        """The first argument."""
        first: Value = next(iter(self.arguments.values()))
        return first

    @property
    def result_shape(self) -> list[Size]:
        return shape_of(self.fakes[0])

    @property
    def result_dtype(self) -> torch.dtype:
        return self.fakes[0].dtype

    def options(self, *names: str) -> dict[str, Any]:
        """Gives those of the arguments that the op has, and that differ from their defaults."""
        return {
            each.name: self.arguments[each.name]
            for each in self.parameters
            # Unlike ==, this tells 1 from 1.0.
            if each.name in names
            and repr(_brief(self.arguments[each.name])) != repr(each.default_value)
        }

    def cast(self, value: Value, dtype: torch.dtype | None = None) -> Value:
        """Converts a value, by default to the result's dtype."""
        dtype = dtype or self.result_dtype
        if value.fake is not None and value.dtype == dtype:
            return value
        return self.emit("copy", value, dtype=dtype)

    def aligned(self, value: Any, but: int | None = None) -> Any:
        """Restates a tensor's sizes as the result's, in all but one dimension.

        Two formulas may be equal only by a check, or be written differently by the ops that made
        them. Kernary takes them as one size once `expand` has compared them.
        """
        if not isinstance(value, Value) or value.fake is None:
            return value
        own = value.shape
        wanted = self.result_shape[len(self.result_shape) - len(own) :]
        sizes = [
            a if a == 1 or i == but else b for i, (a, b) in enumerate(zip(own, wanted, strict=True))
        ]
        if sizes == own and all(isinstance(each, int) or each.is_polynomial() for each in own):
            return value
        return self.emit("expand", value, sizes)


def _brief(argument: Any) -> Any:
    return mapped(lambda each: "tensor" if isinstance(each, Value) else each, argument)


# A rule gives a value, or a list of them in which None stands for one that Kernary cannot compute.
Rule = Callable[[Call], Any]

_rules: dict[str, Rule] = {}


def rule(names: str) -> Callable[[Rule], Rule]:
    """Registers a rule for ATen ops. `add` stands for all overloads, and `add.Tensor` for one."""

    def register(function: Rule) -> Rule:
        _rules.update(dict.fromkeys(names.split(), function))
        return function

    return register


def name_of(op: Any) -> str:
    """Gives an ATen op's name without its overload, and an empty string for anything else."""
    return str(op._schema.name[6:]) if getattr(op, "namespace", "") == "aten" else ""


def rule_for(op: Any) -> Rule | None:
    name = name_of(op)
    if not name or op._schema.is_mutable:
        return None
    return _rules.get(f"{name}.{op._overloadname}") or _rules.get(name)
