"""Assertions about guards and bundles. None needs tensor data, a compiler or a GPU.

Text that is not a valid call raises `kernary.Error`, so that a mistyped call cannot pass.
"""

import contextlib
from collections.abc import Iterable, Iterator

from kernary import _core
from kernary._values import Match, Paths, StrPath, match

__all__ = [
    "assert_covered",
    "assert_matches",
    "assert_misses_on",
    "no_compiles",
    "read_calls",
]

__tracebackhide__ = True  # Has pytest point at the caller's line.


def assert_matches(call: str, guard: str, *, kernels: Paths = (), bundles: Paths = ()) -> None:
    """`kernels` or `bundles` declare an op that is not built in."""
    found = match(guard, call, kernels=kernels, bundles=bundles)
    if not found:
        raise AssertionError(f"{call} does not match the guard {guard}{_lines_of(found)}")


def assert_misses_on(
    call: str, guard: str, field: str, *, kernels: Paths = (), bundles: Paths = ()
) -> None:
    """The call differs from the guard in this field, such as "dtype", and perhaps in others."""
    found = match(guard, call, kernels=kernels, bundles=bundles)
    if field not in [difference.field for difference in found.differences]:
        instead = _lines_of(found) or ": it matches"
        raise AssertionError(f"{call} does not miss the guard {guard} on {field}{instead}")


def assert_covered(calls: str | Iterable[str], bundle: StrPath, *, kernels: Paths = ()) -> None:
    """Every target in the bundle serves each call. With `kernels`, it was built from those."""
    gaps = _core.uncovered(bundle, calls, kernels)
    if gaps:
        raise AssertionError("\n".join([f"{bundle} does not cover every call", *gaps]))


def read_calls(path: StrPath) -> list[str]:
    """The calls in a recording, or in any text file with one a line."""
    return _core.read_calls(path)


@contextlib.contextmanager
def no_compiles() -> Iterator[None]:
    """Fails if any cache in the process starts a compile during the block."""
    counter = _core.CompileCounter()
    yield
    if counter.count() != 0:
        raise AssertionError(
            f"Expected no compiles, and there were {counter.count()}. "
            f"The last was for {counter.last()}"
        )


def _lines_of(found: Match) -> str:
    return "".join(f"\n  {difference}" for difference in found.differences)
