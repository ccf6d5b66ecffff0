"""An exported graph's parameters and symbols: its declaration, its checks and its guard."""

import inspect
import math
import warnings
from collections.abc import Iterator
from typing import Any

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
from torch.utils import _pytree as pytree
from torch.utils._sympy.functions import FloorDiv

from kernary._errors import Error
from kernary.torch._graph.body import Body, Value
from kernary.torch._graph.program import arguments_of
from kernary.torch._graph.sizes import SYMBOLIC, Unsupported, formula, no_new_guards, plain
from kernary.torch._graph.small_sizes import smallest_sizes
from kernary.torch._graph.text import DTYPE_NAMES, Names
from kernary.torch._graph.translate import require_plain


def dim_names(model: Any, args: Any, kwargs: Any, dynamic_shapes: Any) -> dict[Any, str]:
    """Gives the name of each `Dim` that has one, by its tensor's id and its dimension."""

    def walk(given: Any, spec: Any) -> Iterator[tuple[Any, str]]:
        if not isinstance(spec, dict | list | tuple):
            return
        for key, part in spec.items() if isinstance(spec, dict) else enumerate(spec):
            if isinstance(given, torch.Tensor):
                if getattr(part, "__name__", "").isidentifier():
                    yield (id(given), key % given.dim()), part.__name__
            elif isinstance(given, dict) and not isinstance(spec, dict):
                yield from walk(list(given.values())[key], part)
            elif isinstance(given, list | tuple) or (isinstance(given, dict) and key in given):
                yield from walk(given[key], part)

    bound = inspect.signature(model.forward).bind(*args, **kwargs)
    return dict(walk(bound.arguments | kwargs, dynamic_shapes))


class Signature:
    def __init__(
        self, program: torch.export.ExportedProgram, names: Names, wishes: dict[Any, str]
    ) -> None:
        self.parameters: dict[torch.fx.Node, Value] = {}
        self.symbols: dict[sympy.Symbol, str] = {}
        # The lines that work out a symbol which no axis has alone.
        self.preamble: list[str] = []
        self._program = program
        # The name of each dynamic size that an axis has. One may be a formula, as for `2 * dim`.
        self._axes: dict[Any, str] = {}
        self._bounds: dict[sympy.Symbol, tuple[int, int | None]] = {}

        nodes = arguments_of(program)
        examples = pytree.tree_leaves(program.example_inputs) if wishes else [None] * len(nodes)
        for node in nodes:
            self._add_parameter(node, names)
        for node, example in zip(nodes, examples, strict=True):
            value = self.parameters.get(node)
            for dim, size in enumerate(value.shape if value else ()):
                if value and not isinstance(size, int) and size not in self._axes:
                    wish = wishes.get((id(example), dim), f"{value.name}_size{dim}")
                    self._axes[size] = names.take(wish)
        self.symbols = {size: name for size, name in self._axes.items() if size.is_Symbol}
        for size, name in self._axes.items():
            for symbol in size.free_symbols - self.symbols.keys():
                self._solve(symbol, size, name, names)

    def _add_parameter(self, node: torch.fx.Node, names: Names) -> None:
        fake = node.meta.get("val")
        if isinstance(fake, SYMBOLIC) and isinstance(plain(fake), sympy.Basic):
            raise Error(f"export: {node.name} is a dynamic number; pass it as a tensor")
        if isinstance(fake, torch.Tensor):
            try:
                require_plain(fake)
            except Unsupported as refusal:
                raise Error(f"export: {node.name} cannot be an argument: {refusal}") from None
            self.parameters[node] = Value(fake=fake, name=names.take(self._written_name(node)))

    def _written_name(self, node: torch.fx.Node) -> str:
        """PyTorch renames an argument that has capitals, or is named like one of its own words."""
        written = self._program.module_call_graph[0].signature.forward_arg_names or ()
        same = (each for each in written if node.name in (each.lower(), f"{each.lower()}_1"))
        return str(node.name if node.name in written else next(same, node.name))

    def _solve(self, symbol: sympy.Symbol, size: Any, axis: str, names: Names) -> None:
        offset = size.subs(symbol, 0)
        scale = sympy.expand((size - offset) / symbol)
        if not (scale.is_Integer and scale > 0 and offset.is_Integer):
            raise Error(f"export: the size {size} of an argument is not a linear function of a Dim")
        whole = sympy.Symbol(axis, integer=True)
        self.symbols[symbol] = names.take(f"{axis}_root")
        text = formula(FloorDiv(whole - offset, scale), {whole: axis})
        self.preamble.append(f"{self.symbols[symbol]} = {text}")

    def constrain(self, body: Body, model: Any) -> None:
        """Adds a check for all that PyTorch assumed about the sizes."""
        if not self.symbols:
            return
        shape_env = next(iter(self.parameters.values())).fake.fake_mode.shape_env
        ranges = {
            symbol: self._program.range_constraints.get(symbol) or shape_env.var_to_range[symbol]
            for symbol in self.symbols
        }
        lowest = {symbol: max(int(each.lower), 0) for symbol, each in ranges.items()}
        hints = getattr(shape_env, "backed_var_to_val", None) or shape_env.var_to_val
        example = {symbol: int(hints[symbol]) for symbol in self.symbols}
        for symbol, least in smallest_sizes(self._program, model, lowest, example).items():
            upper = ranges[symbol].upper
            most = int(upper) if isinstance(upper, sympy.Integer) and upper < 2**62 else None
            self._bounds[symbol] = least, most
            name = self.symbols[symbol]
            if least == 2:
                warnings.warn(
                    f"export: the model acts differently when {name} is 1, so the graph refuses "
                    "that size. Export it again with a fixed size of 1 to serve those calls.",
                    stacklevel=4,
                )
            if least > 0:
                body.check(
                    sympy.Ge(symbol, least, evaluate=False), f"{name} must be at least {least}"
                )
            if most is not None:
                body.check(sympy.Le(symbol, most, evaluate=False), f"{name} must be at most {most}")
        for size, name in self._axes.items():
            if not size.is_Symbol:
                axis = sympy.Symbol(name, integer=True)
                body.symbols[axis] = name
                body.check(sympy.Eq(axis, size))
        for condition in self._assumptions(shape_env):
            try:
                body.check(plain(condition))
            except Unsupported:
                raise Error(f"export: a graph cannot check that {condition}") from None

    def _assumptions(self, shape_env: Any) -> list[Any]:
        if shape_env.guards or not getattr(self._program, "_guards_code", None):
            conditions = [shape_env.simplify(guard.expr) for guard in shape_env.guards]
            return [each for each in conditions if each.free_symbols <= self.symbols.keys()]
        # A program that was saved and loaded has them only as Python, in terms of its arguments.
        fakes = [node.meta.get("val") for node in arguments_of(self._program)]
        args, kwargs = pytree.tree_unflatten(fakes, self._program.call_spec.in_spec)
        written = self._program.module_call_graph[0].signature.forward_arg_names or ()
        scope = dict(zip(written, args, strict=False)) | kwargs
        for i, name in enumerate(written):
            if name.endswith("_0"):
                scope.setdefault(name[:-2], args[i:])
        words = SYMPY_INTERP | {
            "math": math,
            "min": torch.sym_min,
            "max": torch.sym_max,
            "L": scope,
        }
        conditions = []
        for code in self._program._guards_code:
            try:
                with no_new_guards(shape_env):
                    conditions.append(eval(code, words))
            except Exception:
                raise Error(f"export: a graph cannot check that {code}") from None
        return conditions

    def declarations(self) -> list[str]:
        return [
            f"{DTYPE_NAMES[x.dtype]}{'!' * x.is_mutable}[{', '.join(self._sizes(x))}] {x.name}"
            for x in self.parameters.values()
        ]

    def guard(self, op: str) -> str:
        tensors = [
            f"{DTYPE_NAMES[x.dtype]}[{','.join(self._sizes(x))}]{_placement(x.fake)}"
            for x in self.parameters.values()
        ]
        conditions = []
        for symbol, (least, most) in self._bounds.items():
            if symbol in self._axes and (least > 0 or most is not None):
                lower, upper = f"{least}<=" if least else "", "" if most is None else f"<={most}"
                conditions.append(f"{lower}{self._axes[symbol]}{upper}")
        return (
            f"{op}({', '.join(tensors)})"
            + (" where " if conditions else "")
            + ", ".join(conditions)
        )

    def _sizes(self, value: Value) -> list[str]:
        return [self._axes.get(size) or str(size) for size in value.shape]


def _placement(fake: torch.Tensor) -> str:
    """Tokens and masks may have any strides. Floats, which are worth a faster kernel, must be
    contiguous if the example was."""
    device = "@cuda" if fake.device.type == "cuda" else ""
    strides = [plain(each) for each in fake.stride()]
    dense: list[Any] = []
    count = 1
    for size in map(plain, reversed(fake.shape)):
        dense.insert(0, count if size != 1 else strides[-1 - len(dense)])
        count *= size
    if not strides or (fake.is_floating_point() and _without_max(strides) == dense):
        return device
    if fake.is_floating_point() and strides[-1] == 1:
        return f"{device}{{strides=[{'*,' * (len(strides) - 1)}1]}}"
    return f"{device}{{strides=*}}"


def _without_max(strides: list[Any]) -> list[Any]:
    """PyTorch writes a size in a stride as max(1, size)."""

    def is_at_least_one(part: Any) -> bool:
        return type(part).__name__ == "Max" and part.args[0] == 1 and len(part.args) == 2

    return [sympy.sympify(x).replace(is_at_least_one, lambda part: part.args[1]) for x in strides]
