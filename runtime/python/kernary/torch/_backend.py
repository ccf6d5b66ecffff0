"""The backend of `torch.compile`, which PyTorch finds through the package's entry point."""

import functools
import os
import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd

from kernary import _core
from kernary._errors import Error
from kernary._sources import source
from kernary.torch._graph.partition import Part, partition

_OPTIONS = "dir bundles on_miss remote record trust sign allow_unsigned cache_size".split()


def backend(
    module: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: dict[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`options` are arguments of `kernary.Cache`. Every `mode` gives the same result."""
    for name in options or {}:
        if name not in _OPTIONS:
            raise Error(f"torch.compile: '{name}' is not one of the options {', '.join(_OPTIONS)}")
    compiler = functools.partial(_compile, options=options or {})
    compiled: Callable[..., Any] = aot_autograd(fw_compiler=compiler)(module, example_inputs)
    return compiled


def _compile(module: torch.fx.GraphModule, _: Sequence[Any], options: dict[str, Any]) -> Any:
    runners: list[_Runner] = []

    def runner(part: Part) -> Callable[..., Any]:
        runners.append(_Runner(part, options.get("on_miss") not in ("background", "fallback")))
        return runners[-1].run

    outer = partition(module, runner)
    if runners:
        texts = {each.part.name: each.part.text for each in runners}
        cache = _core.Cache(**options | {"kernels": source("\n".join(texts.values()))})
        if recording := options.get("record") or os.environ.get("KERNARY_RECORD"):
            _save_graphs(texts, Path(recording))
        for each in runners:
            each.op = cache.op(each.part.name)

    def run(arguments: list[Any]) -> Any:
        return outer.forward(*arguments)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def _save_graphs(texts: dict[str, str], recording: Path) -> None:
    """Puts the graphs that a recording will name where `precompile` finds them."""
    folder = recording.with_name(f"{recording.name}.graphs")
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        # Renamed into place, because processes may share a recording.
        with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as draft:
            draft.write(text)
        os.chmod(draft.name, folder.stat().st_mode & 0o666)
        os.replace(draft.name, folder / f"{name}.kgraph")
    with open(recording, "a") as file:
        file.write(f"#kernels {folder.name}\n")


class _Runner:
    op: _core.Op

    def __init__(self, part: Part, waits: bool) -> None:
        self.part = part
        self._waits = waits  # For a kernel, where PyTorch could run the part meanwhile.
        self._is_refused = False

    @functools.cached_property
    def _fallback(self) -> Any:
        return torch.fx.GraphModule({}, self.part.fallback)

    def run(self, *arguments: Any) -> Sequence[torch.Tensor]:
        part = self.part
        count = len(arguments) - part.size_count
        tensors = list(arguments[:count])
        if part.size_count or not tensors:
            # A tensor with no elements carries the other sizes, so that a guard can free them.
            tensors.append(torch.empty((0, *arguments[count:]), device=part.device))
        results = None if self._is_refused else self._call(tensors, arguments)
        if results is None:
            return self._fallback(*arguments)  # type: ignore[no-any-return]
        results = (results,) if isinstance(results, torch.Tensor) else results
        for result, permutation in zip(results, part.permutations, strict=True):
            if permutation:
                # In place, because autograd treats a view differently.
                view = result.permute(permutation)
                result.as_strided_(view.shape, view.stride())
        return results  # type: ignore[no-any-return]

    def _call(self, tensors: list[torch.Tensor], arguments: Sequence[Any]) -> Any:
        """Gives None if PyTorch must run the part."""
        try:
            return self.op(tensors) if self._waits or self.op.ready(tensors) else None
        except Error as error:
            if error.code not in ("invalid_argument", "bad_data"):
                raise
            refusal = error
        self._fallback(
            *arguments
        )  # If PyTorch refuses the call too, its error is the one to raise.
        if refusal.code == "invalid_argument":
            self._is_refused = True
            warnings.warn(f"PyTorch runs a part that Kernary refused: {refusal}", stacklevel=1)
        return None
