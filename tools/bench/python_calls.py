"""Times Kernary from Python beside NumPy and eager PyTorch, and prints a table.

Each figure is the best of many turns, and the two sides of a row take turns alternately.
"""

import argparse
import contextlib
import subprocess
import sys
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import kernary

Turn = Callable[[], float]


def turn(statement: str, names: dict[str, Any], count: int, cache: Any = None) -> Turn:
    """Gives the seconds for one run of the statement, under `accelerate` if there is a cache."""
    timer = timeit.Timer(statement, globals=names)

    def run() -> float:
        with kernary.torch.accelerate(cache) if cache else contextlib.nullcontext():
            return timer.timeit(count) / count

    return run


def compare(what: str, ours: Turn, theirs: Turn, turns: int) -> None:
    times = [(ours(), theirs()) for _ in range(turns)]
    our_best, their_best = map(min, zip(*times, strict=True))
    unit, scale = ("µs", 1e6) if their_best < 1e-3 else ("ms", 1e3)
    figures = " | ".join(f"{best * scale:.3g} {unit}" for best in (our_best, their_best))
    print(f"| {what} | {figures} | {their_best / our_best:.2f}× |", flush=True)


def importing(module: str) -> Turn:
    program = f"from time import perf_counter as t; s = t(); import {module}; print(t() - s)"
    return lambda: float(subprocess.check_output([sys.executable, "-c", program]))


def time_calls(cache: kernary.Cache, device: str) -> None:
    add = cache.op("add")
    names = {"add": add, "a": np.ones(1, np.float32), "peer": np.add}
    ours, theirs = turn("add(a, a)", names, 5000), turn("peer(a, a)", names, 5000)
    compare("One-element `add` on arrays, beside `np.add`", ours, theirs, 100)

    names = {"add": add, "a": torch.ones(1, device=device), "peer": torch.add}
    ours, theirs = turn("add(a, a)", names, 2000), turn("peer(a, a)", names, 2000)
    compare("The same on tensors, beside `torch.add`", ours, theirs, 100)
    ours = turn("peer(a, a)", names, 2000, cache)
    compare("`torch.add` under `accelerate`", ours, theirs, 100)


def time_model(cache: kernary.Cache, device: str, name: str) -> None:
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(name).to(device)
    prompt = torch.arange(100, 228, device=device)[None]
    options = {"max_new_tokens": 32, "min_new_tokens": 32, "do_sample": False, "pad_token_id": 0}
    works: dict[str, Callable[[], object]] = {
        "32 greedy tokens": lambda: model.generate(prompt[:, :8], **options).tolist(),
        "a pass over 128 tokens": lambda: model(prompt).logits.argmax(-1).tolist(),
    }
    for what, work in works.items():
        with torch.no_grad():
            expected = work()
            with kernary.torch.accelerate(cache):
                if work() != expected:
                    sys.exit(f"{name} gives other tokens under accelerate")
            names = {"work": work}
            ours, theirs = turn("work()", names, 1, cache), turn("work()", names, 1)
            compare(f"`{name}` under `accelerate`: {what}", ours, theirs, 20)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a Transformers model, such as distilbert/distilgpt2")
    parser.add_argument("--device", default="cpu", help="for PyTorch's tensors")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    options = parser.parse_args()
    torch.set_num_threads(options.threads)

    print(f"PyTorch {torch.__version__}, {options.threads} threads; NumPy {np.__version__}\n")
    print("| What | Kernary | Peer | Speed-up |\n|---|---|---|---|")
    compare("`import kernary`, beside `import numpy`", importing("kernary"), importing("numpy"), 10)
    cache = kernary.Cache()
    time_calls(cache, options.device)
    if options.model:
        time_model(cache, options.device, options.model)
        print(f"\nFallbacks: {cache.stats()['fallbacks_by_reason']}")


if __name__ == "__main__":
    main()
