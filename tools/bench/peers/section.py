"""What a section of the benchmark is given, and what it provides."""

import multiprocessing
import re
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

ROOT = (Path(__file__).parent / "../../..").resolve()
BUILD = ROOT / "build/release"

Result = TypeVar("Result")


@dataclass(frozen=True)
class Options:
    only: str
    threads: list[int]
    device: str
    eager_only: bool
    model: str
    output: Path

    def wants(self, case: str) -> bool:
        return re.search(self.only, case) is not None


class Section(Protocol):
    """A module of this package, named in `__main__.SECTIONS`."""

    def measure(self, options: Options) -> Any:
        """Gives figures that JSON can hold, with times in seconds."""

    def report(self, results: Any, folder: Path) -> str:
        """Gives Markdown made from those figures alone. A chart goes in `folder`."""


def progress(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def in_new_process(function: Callable[..., Result], *arguments: Any) -> Result:
    """For work that changes, or depends on, the state of a process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
