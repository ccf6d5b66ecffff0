"""Symbolic sizes. They are SymPy's expressions here, because comparing a SymInt adds a guard."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import sympy
import torch

# An int, or an expression in the graph's symbols.
Size = Any

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)

_OPERATORS = {
    "Add": " + ",
    "Mul": " * ",
    "FloorDiv": " / ",
    "CleanDiv": " / ",
    "Mod": " % ",
    "PythonMod": " % ",
    "Equality": " == ",
    "Unequality": " != ",
    "LessThan": " <= ",
    "StrictLessThan": " < ",
    "GreaterThan": " >= ",
    "StrictGreaterThan": " > ",
    "And": " && ",
    "Or": " || ",
}
_FUNCTIONS = {"Min": "min", "Max": "max", "CeilDiv": "ceil_div"}


class Unsupported(Exception):
    """The graph language cannot say this. The message, if there is one, says why."""


@contextlib.contextmanager
def no_new_guards(shape_env: Any) -> Iterator[None]:
    """A new guard would make a result hold for only some of the sizes that the graph takes."""

    def refuse(*_: Any) -> None:
        raise Unsupported

    # PyTorch calls this before it adds any guard. Its own switch is newer than 2.11.
    shape_env._check_frozen = refuse
    try:
        yield
    finally:
        del shape_env._check_frozen


def plain(number: Any) -> Any:
    """Gives a symbolic number as an expression, or as Python's own number if it is known."""
    if isinstance(number, SYMBOLIC):
        number = number.node.expr
    if not isinstance(number, sympy.Basic) or number.free_symbols:
        return number
    if number in (sympy.true, sympy.false):
        return bool(number)
    return int(number) if number.is_integer else float(number)


def shape_of(tensor: torch.Tensor) -> list[Size]:
    return [plain(size) for size in tensor.shape]


def formula(size: Size, names: Mapping[sympy.Symbol, str]) -> str:
    """Spells an integer or a condition."""

    def operand(part: Size) -> str:
        text = formula(part, names)
        binds_tighter = kind == "Add" and type(part).__name__ == "Mul"
        is_compound = type(part).__name__ in _OPERATORS or part.is_Pow
        return f"({text})" if is_compound and not binds_tighter else text

    size = plain(size)
    kind = type(size).__name__
    if isinstance(size, int):
        return str(int(size))
    if isinstance(size, sympy.Symbol):
        if size not in names:
            raise Unsupported("a size or number depends on data")
        return names[size]
    if kind in _OPERATORS:
        parts = size.as_ordered_terms() if kind == "Add" else size.args
        return (
            _OPERATORS[kind].join(map(operand, parts)).replace("+ -1 * ", "- ").replace("+ -", "- ")
        )
    if kind in _FUNCTIONS:
        text, *others = (formula(part, names) for part in size.args)
        for other in others:
            text = f"{_FUNCTIONS[kind]}({text}, {other})"
        return text
    if kind == "Not":
        return f"!({formula(size.args[0], names)})"
    if kind in ("Pow", "PowByNatural") and size.args[1].is_Integer and 0 < size.args[1] <= 8:
        return " * ".join([operand(size.args[0])] * int(size.args[1]))
    if kind in ("FloorToInt", "CeilToInt", "TruncToInt", "floor", "ceiling"):
        above, below = _fraction(size.args[0])
        if kind == "TruncToInt" and not above.is_nonnegative:
            raise Unsupported(f"{size} may be negative")
        if kind in ("CeilToInt", "ceiling"):
            return f"ceil_div({formula(above, names)}, {formula(below, names)})"
        return f"({operand(above)} / {operand(below)})"
    raise Unsupported(f"the size {size} is no formula of integers")


def _fraction(real: Size) -> tuple[Size, Size]:
    """Gives a float that is exactly a ratio of sizes as that ratio."""
    kind = type(real).__name__
    if kind == "ToFloat":
        return real.args[0], sympy.S.One
    if kind == "IntTrueDiv":
        return real.args[0], real.args[1]
    if kind == "Mul" and len(real.args) == 2 and real.args[0].is_Number:
        scale = sympy.Rational(real.args[0])
        above, below = _fraction(real.args[1])
        # A longer fraction, such as that of 0.1, would be rounded in the float's product.
        if scale.q <= 1024 and below == 1:
            return above * scale.p, sympy.Integer(scale.q)
    if real.is_integer:
        return real, sympy.S.One
    raise Unsupported(f"the size {real} is no formula of integers")
