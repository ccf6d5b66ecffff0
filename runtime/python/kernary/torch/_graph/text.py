"""Prints a body in the graph language."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import sympy
import torch

from kernary.torch._dtypes import DTYPES
from kernary.torch._graph.body import VIEWS, Body, Value
from kernary.torch._graph.sizes import formula

DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}

_WORDS = "out self none true false inf nan min max len ceil_div where int cpu cuda meta half double"
_RESERVED = {*_WORDS.split(), *DTYPES, *(str(each).partition(".")[2] for each in DTYPE_NAMES)}
_RESERVED |= {"float", "long", "short"}
# A view that is used once is written where it is used, if it is no longer than this.
_LONGEST_NESTED = 90


class Names:
    """Hands out distinct identifiers."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._counts: Counter[str] = Counter()

    def take(self, wish: str) -> str:
        stem = re.sub(r"\W|^(?=\d)|^$", "_", wish, flags=re.ASCII)[:200]
        name = stem
        while name in self._taken or name.lower() in _RESERVED:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name


def quoted(text: str) -> str:
    return '"' + re.sub(r'["\\\x00-\x1f]', lambda found: f"\\x{ord(found[0]):02x}", text) + '"'


def statements(
    body: Body,
    results: Mapping[str, Value],
    names: Names,
    spell_input: Callable[[Value], str],
) -> list[str]:
    """Gives the lines that compute the results. `spell_input` names parameters and constants."""

    def spelled(item: Any) -> str:
        if isinstance(item, Value):
            return known[item] if item.op else spell_input(item)
        if isinstance(item, list | tuple):
            return f"[{', '.join(map(spelled, item))}]"
        if isinstance(item, sympy.Basic):
            return formula(item, body.symbols)
        if isinstance(item, torch.dtype):
            return DTYPE_NAMES[item]
        return quoted(item) if isinstance(item, str) else repr(item).lower()

    calls = body.needed(list(results.values()))
    uses = Counter(each for call in calls for each in call.operands() if isinstance(each, Value))
    result_names = {value: name for name, value in reversed(list(results.items()))}
    known: dict[Value, str] = {}
    lines = []
    for call in calls:
        words = [*map(spelled, call.args), *(f"{k}={spelled(v)}" for k, v in call.kwargs.items())]
        text = f"{call.op}({', '.join(words)})"
        is_nested = call.op in VIEWS and uses[call] == 1 and len(text) <= _LONGEST_NESTED
        if call.op == "[]":
            known[call] = f"{words[0]}[{words[1]}]"
        elif call not in result_names and is_nested:
            known[call] = text
        elif call not in result_names and not uses[call]:
            lines.append(text)
        else:
            known[call] = result_names.get(call) or names.take(call.op)
            lines.append(f"{known[call]} = {text}")
    lines += [f"{name} = {spelled(v)}" for name, v in results.items() if known.get(v) != name]
    return lines


def definition(
    name: str, parameters: list[str], results: list[str], lines: list[str], clauses: str = ""
) -> str:
    returned = results[0] if len(results) == 1 else f"({', '.join(results)})"
    declaration = f"#pragma kernary graph {name}({', '.join(parameters)})"
    declaration += f" -> {returned}" if results else ""
    declaration += f" \\\n    {clauses}" if clauses else ""
    return "\n".join([declaration, "{", *(f"  {line}" for line in lines), "}", ""])
