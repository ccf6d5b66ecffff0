"""The tables of the latency section."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from peers.latency_contenders import CONTENDERS
from peers.markdown import duration, ratio, table

Results = dict[str, Any]

ROWS = {
    "first miss": "First miss in a process",
    "add": "Miss, warm compiler: `add`",
    "tanh": "The same: `tanh`",
    "softmax": "The same: softmax",
    "from disk": "From its cache on disk to a first result",
    "bytes": "Machine code of an `add`",
}


def size(count: float) -> str:
    return f"{count / 1e3:.3g} KB" if count < 999_500 else f"{count / 1e6:.3g} MB"


def python_hits(results: Results) -> Iterator[str]:
    hits = results["hits"]
    compilers = {
        name: results[name]["hit"] for name in CONTENDERS if "hit" in results.get(name, {})
    }
    rows = []
    for name, seconds in (hits | compilers).items():
        ours = hits["Kernary on arrays" if name in ("NumPy", "Numba") else "Kernary on tensors"]
        is_peer = name in ("NumPy", "Eager", *compilers)
        rows.append([name, duration(seconds), ratio(seconds / ours) if is_peer else ""])
    yield "A one-element `add` from Python, which allocates its result:"
    yield table(["Call", "Takes", "Kernary's speed-up"], rows)


def cpp_hits(results: Results) -> Iterator[str]:
    runs = results["libtorch"]
    rows = [
        [
            run["threads"],
            *(duration(run[name]) for name in ("kernary", "libtorch")),
            ratio(run["libtorch"] / run["kernary"]),
            f"{run['threads'] / run['kernary'] / 1e6:.0f} million",
        ]
        for run in runs
    ]
    yield "The same from C++, into `out`, with each thread making its own calls:"
    yield table(
        ["Threads", "Kernary", "`at::add_out`", "Speed-up", "Kernary's calls a second"], rows
    )


def compilers(results: Results) -> Iterator[str]:
    names = [name for name in CONTENDERS if name in results]

    def cell(name: str, row: str) -> str:
        if (value := results[name].get(row)) is None:
            return ""
        lead = "" if name == "Kernary" else f" ({ratio(value / results['Kernary'][row])})"
        return (size if row == "bytes" else duration)(value) + lead

    numba = f" Numba is {results['Numba']['version']}." if "Numba" in results else ""
    yield f"Imports are not timed. In brackets is the ratio to Kernary.{numba}"
    yield table(["", *names], ([ROWS[row], *(cell(name, row) for name in names)] for row in ROWS))


def bundle(results: Results) -> Iterator[str]:
    found = results["bundle"]
    yield (
        f"From a bundle of {found['entries']:,} entries, a new Python process has its first result "
        f"in {duration(found['arrays'])} on arrays and {duration(found['tensors'])} on tensors."
    )


def sizes(results: Results) -> Iterator[str]:
    found = results["bytes"]
    yield (
        f"Over {found['kernels']} kernels of the built-ins, the mean image is "
        f"{size(found['mean'])} and the largest {size(found['largest'])}. Their bundle takes "
        f"{size(found['bundled'])} for each, with its entry and generated source."
    )


def report(results: Results, folder: Path) -> str:
    parts = ["## Hits, misses and starts"]
    writers = {
        "hits": python_hits,
        "libtorch": cpp_hits,
        "Kernary": compilers,
        "bundle": bundle,
        "bytes": sizes,
    }
    for name, write in writers.items():
        parts += write(results) if name in results else []
    parts += [f"{name} could not run: {why}" for name, why in results["failures"].items()]
    return "\n\n".join(parts)
