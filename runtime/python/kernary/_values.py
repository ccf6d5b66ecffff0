"""What `explain`, `match` and a miss report."""

import dataclasses
import os
from collections.abc import Iterable
from dataclasses import dataclass

from kernary import _core

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath]


@dataclass(frozen=True)
class Difference:
    """One reason why a call does not match. `argument` is empty if the whole call differs."""

    argument: str
    field: str
    expected: str
    actual: str
    _line: str = dataclasses.field(default="", repr=False, compare=False)

    def __str__(self) -> str:
        return self._line


@dataclass(frozen=True)
class TensorMeta:
    """A tensor's layout. The names are the notation's, and strides count elements."""

    dtype: str
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    device: str


@dataclass(frozen=True)
class Explanation:
    """What would become of a call.

    `guard` is the one that matched, else the nearest, and `origin` is the file or remote with it.
    """

    call: str
    outputs: tuple[TensorMeta, ...]
    hit: bool
    guard: str
    origin: str
    differences: tuple[Difference, ...]


@dataclass(frozen=True)
class Match:
    """True just if nothing differs."""

    differences: tuple[Difference, ...]

    def __bool__(self) -> bool:
        return not self.differences


def match(guard: str, call: str, *, kernels: Paths = (), bundles: Paths = ()) -> Match:
    """Checks a call against a guard. `kernels` or `bundles` declare an op that is not built in."""
    return Match(_core.differences(guard, call, kernels, bundles))
