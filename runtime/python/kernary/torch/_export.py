"""`export`."""

import json
import os
import platform
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from kernary import _core
from kernary._errors import Error
from kernary._values import StrPath
from kernary.torch._graph import text
from kernary.torch._graph.body import Body, Value
from kernary.torch._graph.program import ProgramTranslator, prepare
from kernary.torch._graph.signature import Signature, dim_names
from kernary.torch._graph.sizes import SYMBOLIC
from kernary.torch._graph.weights import Weights


def export(
    model: torch.nn.Module | torch.export.ExportedProgram,
    args: tuple[Any, ...] | StrPath | None = None,
    folder: StrPath | None = None,
    *,
    kwargs: dict[str, Any] | None = None,
    name: str = "model",
    dynamic_shapes: Any = None,
    strict: bool = False,
) -> Path:
    """Writes a model to a folder as the graph op `name`, and gives the path of its manifest.

    `model`, `args`, `kwargs`, `dynamic_shapes` and `strict` are those of `torch.export.export`. An
    `ExportedProgram` needs none of the others: `export(program, folder)`.
    """
    is_program = isinstance(model, torch.export.ExportedProgram)
    if is_program and folder is None:
        args, folder = None, args
    if not isinstance(folder, str | os.PathLike):
        raise Error("export: give the folder to write, after the model and its arguments")
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise Error(f"export: name must be an identifier, not {name!r}")
    if _core.built_in(name) is not None:
        raise Error(f"export: {name} is the name of a built-in op; choose another name")
    if is_program:
        return _write(model, None, {}, Path(folder), name)
    if not isinstance(model, torch.nn.Module):
        kind = type(model).__name__
        raise Error(f"export: model must be a torch.nn.Module or an ExportedProgram, not {kind}")
    args = () if args is None else args
    with torch.no_grad():
        program = torch.export.export(
            model, args, kwargs, dynamic_shapes=dynamic_shapes, strict=strict
        )
    wishes = dim_names(model, args, kwargs or {}, dynamic_shapes)
    return _write(program, model, wishes, Path(folder), name)


def _write(program: Any, model: Any, wishes: dict[Any, str], folder: Path, name: str) -> Path:
    program, writes = prepare(program)
    names = text.Names()
    signature = Signature(program, names, wishes)
    if not signature.parameters:
        raise Error("export: the model must take a tensor")
    body = Body(dict(signature.symbols), has_weights=True)
    translator = ProgramTranslator(program, writes, body)
    results = _named_results(program, translator.run(signature.parameters), names)
    # The checks go first, so that a wrong size is blamed on them and not on an op.
    calls, body.calls = body.calls, []
    signature.constrain(body, model)
    body.calls += calls

    weights = Weights()

    def spell_input(value: Value) -> str:
        return value.name if value.constant is None else weights.spell(value)

    lines = signature.preamble + text.statements(body, results, names, spell_input)
    manifest = _manifest(folder / "kernels.json", name, signature.guard(name))
    folder.mkdir(parents=True, exist_ok=True)
    # Nothing in the folder changes until the new files are whole, and Kernary has accepted them.
    with tempfile.TemporaryDirectory(prefix=".export-", dir=folder) as temporary:
        draft, clauses = Path(temporary), ""
        if weights.tensors:
            with open(draft / f"{name}.safetensors", "wb") as file:
                clauses = f'weights("{name}.safetensors", "{weights.save(file)}")'
        graph = text.definition(name, signature.declarations(), list(results), lines, clauses)
        (draft / f"{name}.kgraph").write_text(graph, encoding="utf-8")
        _copy_kernel_files(translator.custom_ops, draft / f"{name}.ops")
        _plan(draft, name, signature.guard(name))
        (draft / "kernels.json").write_text(json.dumps(manifest, indent=2) + "\n")
        shutil.rmtree(folder / f"{name}.ops", ignore_errors=True)
        (folder / f"{name}.safetensors").unlink(missing_ok=True)
        for path in draft.iterdir():
            path.replace(folder / path.name)
    return folder / "kernels.json"


def _named_results(program: Any, outputs: list[Any], names: text.Names) -> dict[str, Value]:
    """Names the tensors by their keys or fields, if the model gives them any."""
    numbered = pytree.tree_unflatten(range(len(outputs)), program.call_spec.out_spec)
    results = {}
    for (path, _), value in zip(pytree.tree_flatten_with_path(numbered)[0], outputs, strict=False):
        keys = re.findall(r"\w+", pytree.keystr(path))
        wish = "_".join(keys if keys and not keys[0].isdigit() else ["result", *keys])
        if isinstance(value, Value):
            results[names.take(wish)] = value
        elif isinstance(value, (*SYMBOLIC, int, float)):
            raise Error(f"export: the output {wish} is a number; return it as a tensor")
    return results


def _manifest(path: Path, name: str, guard: str) -> dict[str, Any]:
    """Keeps the guards of other ops, so that several graphs can share a folder."""
    manifest: dict[str, Any] = {"kernels": ["."], "ignore": ["requires_grad", "keys"], "calls": []}
    if path.exists():
        try:
            manifest |= json.loads(path.read_text(encoding="utf-8-sig"))
        except (ValueError, TypeError) as error:
            raise Error(f"export: cannot add to {path}, which is no plain JSON: {error}") from None
    others = [each for each in manifest["calls"] if not str(each).startswith(f"{name}(")]
    calls = [*others, guard]
    return manifest | {"targets": _targets(manifest.get("targets", []), calls), "calls": calls}


def _targets(named: list[str], calls: list[Any]) -> list[str]:
    """Adds the common targets for each kind of device that has calls and none yet."""
    cpus = ["aarch64"] if platform.machine() == "aarch64" else ["x86-64-v3", "x86-64-v4"]
    wanted = {"@cuda" in str(call) for call in calls}
    wanted -= {str(target).startswith(("sm_", "compute_")) for target in named}
    return [*named, *cpus * (False in wanted), *["sm_80", "sm_90", "compute_75"] * (True in wanted)]


def _copy_kernel_files(ops: dict[str, _core.Op], destination: Path) -> None:
    files: set[Path] = set()
    for name, op in ops.items():
        own = _core.input_files(op)
        if not own and _core.built_in(name) is None:
            raise Error(f"export: {name} comes from a bundle; load it from its kernel file")
        files.update(Path(os.path.abspath(each)) for each in own)
    # Headers keep their places relative to the files that include them.
    root = os.path.commonpath([each.parent for each in files]) if files else ""
    for file in files:
        copy = destination / file.relative_to(root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def _plan(folder: Path, name: str, guard: str) -> None:
    """Raises now what `precompile` would raise later, short of compiling."""
    try:
        op = _core.Cache(kernels=folder).op(name)
        _core.output_sizes(op, guard, dict.fromkeys(re.findall(r"\w+", guard), 2))
    except Error as error:
        raise Error(f"export: Kernary cannot run the model: {error}") from None
