"""Measures Kernary beside its peers.

Each section writes SECTION.json. The report, report.md, is made from all such files in the folder.
"""

import argparse
import importlib
import json
import os
import platform
import re
from importlib import metadata
from pathlib import Path
from typing import Any, cast

from peers.section import ROOT, Options, Section

SECTIONS = ["latency", "kernels", "models", "gpt2", "triton_launches"]


def load(name: str) -> Section:
    return cast(Section, importlib.import_module(f"peers.{name}"))


def machine() -> dict[str, Any]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    names = ("torch", "transformers", "numba", "numpy", "onnxruntime", "openvino")
    peers = [name for name in names if name in installed]
    return {
        "processor": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "versions": {"python": platform.python_version()} | {n: installed[n] for n in peers},
    }


def report(folder: Path) -> str:
    parts = []
    for name in SECTIONS:
        if (path := folder / f"{name}.json").exists():
            stored = json.loads(path.read_text())
            host = stored["machine"]
            versions = ", ".join(" ".join(pair) for pair in host["versions"].items())
            parts.append(load(name).report(stored["results"], folder))
            parts.append(f"Measured on {host['cores']} cores of {host['processor']}: {versions}.")
    return "\n\n".join(parts) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser("tools/benchmark", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)}; by default, all")
    add("--only", default="", metavar="PATTERN", help="measure the cases whose names match")
    add("--threads", type=int, nargs="+", default=[1, 2], metavar="N", help="by default, 1 and 2")
    add("--device", default="cpu", choices=["cpu", "cuda"], help="where the kernels section runs")
    add("--eager-only", action="store_true", help="leave out every peer that must compile")
    add("--model", default="distilbert/distilgpt2", help="GPT-2's folder, or Hugging Face name")
    add("--output", type=Path, default=ROOT / "build/benchmark", metavar="FOLDER")
    add("--report-only", action="store_true", help="measure nothing, and make the report again")
    given = vars(parser.parse_args())
    sections, report_only = given.pop("sections") or SECTIONS, given.pop("report_only")
    options = Options(**given)
    if unknown := [name for name in sections if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]}; there are {', '.join(SECTIONS)}")
    if min(options.threads) < 1:
        parser.error("--threads must be at least 1")
    try:
        re.compile(options.only)
    except re.error as error:
        parser.error(f"--only is not a regular expression: {error}")

    options.output.mkdir(parents=True, exist_ok=True)
    for name in [] if report_only else sections:
        stored = {"machine": machine(), "results": load(name).measure(options)}
        (options.output / f"{name}.json").write_text(json.dumps(stored, indent=1) + "\n")
    text = report(options.output)
    (options.output / "report.md").write_text(text)
    print(text, end="")


if __name__ == "__main__":
    main()
