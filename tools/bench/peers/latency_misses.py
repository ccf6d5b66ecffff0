"""The time to a first result: from nothing, from a warm compiler, and from disk.

Each function here is for a new process.
"""

import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np

from peers.latency_contenders import CONTENDERS, Contender

LENGTH = 1000


def inputs_for(formula: str) -> list[Any]:
    shape = (64, LENGTH) if formula == "softmax" else (LENGTH,)
    random = np.random.default_rng(0)
    return [random.standard_normal(shape, np.float32) for _ in range(1 + (formula == "add"))]


def check(result: Any, formula: str, k: int, inputs: list[Any]) -> None:
    scaled = k * inputs[-1].astype(np.float64)
    if formula == "softmax":
        expected = np.exp(scaled) / np.exp(scaled).sum(-1, keepdims=True)
    else:
        expected = inputs[0] + scaled if formula == "add" else np.tanh(scaled)
    if not np.allclose(np.asarray(result), expected, rtol=1e-4, atol=1e-5):
        raise ValueError(f"its {formula} is wrong")


def time_to_result(contender: Contender, formula: str, k: int) -> float:
    inputs = inputs_for(formula)
    tensors = [contender.convert(array) for array in inputs]
    start = time.perf_counter()
    result = contender.function(formula, k)(*tensors)
    seconds = time.perf_counter() - start
    check(result, formula, k, inputs)
    return seconds


def first_result(name: str, folder: Path) -> float:
    """A miss if the folder is empty, and else a load from it."""
    return time_to_result(CONTENDERS[name](folder), "add", 2)


def misses(name: str, folder: Path) -> dict[str, float]:
    contender = CONTENDERS[name](folder)
    figures = {"first miss": time_to_result(contender, "add", 2)}
    constants = range(3, 3 + contender.compiles)
    before = contender.code_bytes()
    for formula in contender.formulas:
        figures[formula] = statistics.median(
            time_to_result(contender, formula, k) for k in constants
        )
        if formula == "add":
            figures["bytes"] = (contender.code_bytes() - before) / len(constants)
    if not figures["bytes"]:
        raise ValueError("it compiled nothing")
    return figures


def first_result_from_bundle(bundle: Path, on_tensors: bool) -> float:
    import kernary

    tensors = inputs = inputs_for("add")
    if on_tensors:
        import torch

        tensors = [torch.tensor(array) for array in inputs]
    start = time.perf_counter()
    cache = kernary.Cache(bundles=bundle, on_miss="error")
    result = cache.op("add")(*tensors)
    seconds = time.perf_counter() - start
    check(result, "add", 1, inputs)
    return seconds
