"""The triton_launches section: a Triton kernel from a bundle, beside Triton's own launcher.

It needs a GPU. The kernel is the softmax of tests/python/triton_kernels.
"""

import importlib
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

import kernary
from peers.markdown import duration, ratio, table
from peers.section import ROOT, Options, in_new_process
from peers.timing import Call, best_times

KERNELS = ROOT / "tests/python/triton_kernels"
COLUMNS = 1024


def _call(contender: str, bundle: Path, rows: int) -> Call:
    x = torch.randn(rows, COLUMNS, device="cuda")
    out = torch.empty_like(x)
    if contender == "Kernary":
        op = kernary.Cache(bundles=bundle, on_miss="error").op("triton_softmax")
        return lambda: op(x, out=out)
    sys.path.insert(0, str(KERNELS))
    kernel = importlib.import_module("kernels").softmax
    return lambda: kernel[(rows,)](out, x, COLUMNS, COLUMNS, BLOCK=COLUMNS, num_warps=8)


def _first_result(contender: str, bundle: Path) -> float:
    torch.randn(1, device="cuda").item()  # Starting CUDA is not timed.
    start = time.perf_counter()
    _call(contender, bundle, 1)()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def measure(options: Options) -> dict[str, dict[str, float]]:
    if not torch.cuda.is_available():
        return {}
    contenders, results = ("Kernary", "Triton"), {}
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder, "triton.kbundle")
        guard = f"triton_softmax(f32[M,{COLUMNS}]@cuda, out=f32[M,{COLUMNS}]@cuda)"
        target = "sm_{}{}".format(*torch.cuda.get_device_capability())
        kernary.precompile([guard], bundle, kernels=KERNELS, targets=[target])
        for case, rows in {"One row: the host's time": 1, "64K rows": 1 << 16}.items():
            calls = {each: _call(each, bundle, rows) for each in contenders}
            results[case] = best_times(calls, 1, torch.cuda.synchronize)
        results["First result in a new process"] = {
            each: in_new_process(_first_result, each, bundle) for each in contenders
        }
    return results


def report(results: dict[str, Any], folder: Path) -> str:
    rows = [
        [case, *map(duration, seconds.values()), ratio(seconds["Triton"] / seconds["Kernary"])]
        for case, seconds in results.items()
    ]
    body = table(["Case", "Kernary", "Triton", "Speed-up"], rows) if rows else "Skipped: no GPU."
    return f"## Triton\n\n{body}"
