"""The GPT-2 section: the C++ example beside eager Transformers, in greedy tokens a second."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import torch
import transformers

from peers.markdown import ratio, table
from peers.section import BUILD, ROOT, Options, progress
from peers.timing import best_times

PROMPT = [464, 3139, 286, 4881, 318]
# The lengths of the prompt, and of what follows it.
LENGTHS = [(5, 40), (100, 20)]
TURNS = 3


def build_example(model: str, folder: Path) -> list[Path]:
    """Gives the start of the command that runs it."""
    prefix, build, graph = folder / "prefix", folder / "build", folder / "graph"
    subprocess.run(
        [sys.executable, ROOT / "docs/examples/gpt2/export.py", model, graph], check=True
    )
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_BUILD_TYPE=Release", "-GNinja"]
    settings.append(f"-DMODEL={graph}")
    for words in (
        ["--install", str(BUILD), "--prefix", str(prefix)],
        ["-S", str(ROOT / "docs/examples/gpt2"), "-B", str(build), *settings],
        ["--build", str(build)],
    ):
        subprocess.run(["cmake", *words], check=True, stdout=subprocess.DEVNULL)
    return [build / "gpt2", build / "gpt2_step.kbundle"]


def reading_rate(model: Any) -> float:
    """Gives how many times a second PyTorch's threads can read as many bytes as a token needs."""
    count = sum(each.numel() for name, each in model.named_parameters() if "wpe" not in name)
    weights = torch.ones(count // 1024, 1024)
    reads = {"sum": weights.sum, "product": lambda: weights @ weights[0]}
    return 1 / min(best_times(reads, 1).values())


def run_example(
    command: list[Path], prompt: list[int], count: int, threads: int
) -> tuple[list[int], float]:
    done = subprocess.run(
        [*command, *map(str, [count, *prompt])],
        env=os.environ | {"KERNARY_NUM_THREADS": str(threads)},
        capture_output=True,
        text=True,
    )
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return list(map(int, done.stdout.split())), float(done.stderr.splitlines()[-1].split()[0])


def run_transformers(model: Any, prompt: list[int], count: int) -> tuple[list[int], float]:
    """A bare loop with a key-value cache, which has less overhead than `generate`."""
    tokens: list[int] = []
    past = None
    start = time.perf_counter()
    with torch.inference_mode():
        for _ in range(count):
            given = torch.tensor([tokens[-1:] or prompt])
            output = model(given, past_key_values=past, use_cache=True, logits_to_keep=1)
            past = output.past_key_values
            tokens.append(int(output.logits[0, -1].argmax()))
    return tokens, count / (time.perf_counter() - start)


def measure(options: Options) -> dict[str, Any]:
    lengths = [(p, n) for p, n in LENGTHS if options.wants(f"gpt2, prompt of {p}")]
    rows: list[dict[str, Any]] = []
    if not lengths:
        return {"model": options.model, "rows": rows}
    command = build_example(options.model, BUILD / "gpt2")
    model = transformers.GPT2LMHeadModel.from_pretrained(options.model).eval()
    for threads in options.threads:
        torch.set_num_threads(threads)
        limit = reading_rate(model)
        for length, count in lengths:
            prompt = (PROMPT * length)[:length]
            ours, theirs = 0.0, 0.0
            for _ in range(TURNS):
                tokens, own_rate = run_example(command, prompt, count, threads)
                expected, peer_rate = run_transformers(model, prompt, count)
                if tokens != expected:
                    raise SystemExit(f"The example gave {tokens}, and Transformers {expected}.")
                ours, theirs = max(ours, own_rate), max(theirs, peer_rate)
            sizes = {"threads": threads, "prompt": length, "new_tokens": count}
            rows.append(sizes | {"kernary": ours, "transformers": theirs, "limit": limit})
            progress(f"gpt2, prompt of {length}: {ours:.1f} tokens a second, beside {theirs:.1f}")
    return {"model": options.model, "rows": rows}


def report(results: dict[str, Any], folder: Path) -> str:
    header = ["Threads", "Prompt", "New tokens", "Kernary", "Transformers", "Speed-up"]
    header.append("Share of the memory's limit")
    rows = [
        [
            *(row[size] for size in ("threads", "prompt", "new_tokens")),
            *(f"{row[contender]:.1f}" for contender in ("kernary", "transformers")),
            ratio(row["kernary"] / row["transformers"]),
            f"{row['kernary'] / row['limit']:.0%}",
        ]
        for row in results["rows"]
    ]
    about = f"Greedy tokens a second from `{results['model']}`, the prompt's time included."
    return "\n\n".join(["## GPT-2", about, table(header, rows)])
