"""The latency section: what a hit, a miss and a start cost, and the bytes that a kernel takes."""

import importlib.metadata
import importlib.util
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import kernary
from peers import inductor, latency_bytes, latency_hits, latency_misses
from peers.latency_contenders import CONTENDERS
from peers.latency_report import report
from peers.section import ROOT, Options, in_new_process, progress

__all__ = ["measure", "report"]

ENTRIES = 10_000
# If one of these cannot run, the report says why.
PEERS = {"libtorch", *CONTENDERS} - {"Kernary"}
NUMBA = ROOT / "build/numba"


def install_numba() -> str:
    """Into a folder of its own, and without what it depends on, so that NumPy stays as it is."""
    if not NUMBA.exists() and not importlib.util.find_spec("numba"):
        options = ["--quiet", "--no-deps", "--root-user-action=ignore", f"--target={NUMBA}"]
        command = [sys.executable, "-m", "pip", "install", *options]
        subprocess.run([*command, "numba==0.68.*", "llvmlite==0.50.*"], check=True)
    sys.path.append(str(NUMBA))
    return importlib.metadata.version("numba")


def plain_errors(function: Callable[..., Any], *arguments: Any) -> Any:
    """Some of PyTorch's exceptions cannot leave their process."""
    try:
        return function(*arguments)
    except Exception as error:
        raise RuntimeError(f"{type(error).__name__}: {error}") from None


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    return in_new_process(plain_errors, function, *arguments)


def measure_compiler(name: str, scratch: Path) -> dict[str, Any]:
    version = {"version": install_numba()} if name == "Numba" else {}
    folders = [Path(tempfile.mkdtemp(dir=scratch)) for _ in range(CONTENDERS[name].starts)]
    filled, *empty = folders
    figures: dict[str, Any] = apart(latency_misses.misses, name, filled)
    first_result = partial(apart, latency_misses.first_result, name)
    figures["first miss"] = statistics.median([figures["first miss"], *map(first_result, empty)])
    figures["from disk"] = statistics.median(first_result(filled) for _ in folders)
    if name != "Kernary":
        figures["hit"] = apart(latency_hits.of_compiler, name, filled)
    return figures | version


def measure_bundle(folder: Path) -> dict[str, float]:
    bundle = folder / "many.kbundle"
    calls = [f"add(f32[{size}], f32[{size}])" for size in range(1, ENTRIES + 1)]
    entries = kernary.precompile(calls, bundle, dir=folder)["entries"]
    return {"entries": entries} | {
        kind: statistics.median(
            apart(latency_misses.first_result_from_bundle, bundle, kind == "tensors")
            for _ in range(5)
        )
        for kind in ("arrays", "tensors")
    }


def measure(options: Options) -> dict[str, Any]:
    inductor.link_with_sleef()
    parts: dict[str, Callable[[Path], Any]] = {
        "hits": partial(apart, latency_hits.beside_libraries),
        "libtorch": partial(latency_hits.from_cpp, threads=options.threads),
        "bundle": measure_bundle,
        "bytes": latency_bytes.of_built_ins,
        **{name: partial(measure_compiler, name) for name in CONTENDERS},
    }
    wanted = {name for name in parts if options.wants(f"latency, {name}")}
    if wanted & CONTENDERS.keys():
        wanted |= {"hits", "Kernary"}
    results: dict[str, Any] = {"failures": {}}
    for name in filter(wanted.__contains__, parts):
        with tempfile.TemporaryDirectory(prefix="kernary-") as folder:
            try:
                results[name] = parts[name](Path(folder))
            except (RuntimeError, subprocess.CalledProcessError) as error:
                if name not in PEERS:
                    raise
                results["failures"][name] = " ".join(str(error).split())[:300]
        progress(f"latency, {name}: {results.get(name) or results['failures'][name]}")
    return results
