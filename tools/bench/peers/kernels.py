"""The kernels section: the built-ins beside eager PyTorch and Inductor.

All three are called from Python on the same tensors and threads, and return new tensors. Kernary
keeps the pages of its large results, so PyTorch's allocator is told to keep its own too.
"""

import copy
import ctypes
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

import kernary
from peers import inductor
from peers.kernel_cases import Case, all_cases
from peers.kernel_report import report, speed_up
from peers.markdown import duration, ratio
from peers.section import Options, in_new_process, progress
from peers.timing import Call, best_times

__all__ = ["measure", "report"]

SECONDS_A_CASE = 0.25
# The size that no cache holds.
MEMORY_SIZED = "16M"
WITH_DEFAULT_ALLOCATOR = ["add f32 16M", "gelu f32 16M", "softmax f32 16M, last dim"]


def keep_freed_pages() -> None:
    """Otherwise each large result is newly mapped, and most of the time goes on page faults."""
    trim_threshold, most_mappings = -1, -4
    mallopt = ctypes.CDLL(None).mallopt
    if not (mallopt(trim_threshold, 2**31 - 1) and mallopt(most_mappings, 0)):
        raise SystemExit("This C library's allocator cannot be told to keep its pages.")


def memcpy_call(size: int) -> Call:
    """Copies so many bytes on PyTorch's threads, whose spinning would slow any others."""
    source, target = (torch.ones(size, dtype=torch.uint8) for _ in range(2))

    def copy_range(begin: int, end: int, context: object) -> None:
        ctypes.memmove(target.data_ptr() + begin, source.data_ptr() + begin, end - begin)

    index, pointer = ctypes.c_int64, ctypes.c_void_p
    work = ctypes.CFUNCTYPE(None, index, index, pointer)(copy_range)
    parallel_for = ctypes.CDLL(torch._C.__file__).torch_parallel_for
    return functools.partial(parallel_for, index(0), index(size), index(1), work, None)


def outcome(function: Callable[..., Any], case: Case, arguments: tuple[Any, ...]) -> Any:
    if case.op != "adamw":
        return function(*arguments, **case.named)
    changed = copy.deepcopy(arguments)
    function(*changed, **case.named)
    return changed


def compare(name: str, result: Any, expected: Any) -> None:
    for ours, theirs in zip(tree_leaves(result), tree_leaves(expected), strict=True):
        # Sums cancel, so the error is judged against the largest element too.
        error = {torch.bfloat16: 2e-2, torch.float16: 2e-3}.get(theirs.dtype, 1e-4)
        error = error if theirs.is_floating_point() else 0
        largest = theirs.abs().max().item()
        torch.testing.assert_close(
            ours, theirs, rtol=error, atol=error * largest / 10, msg=lambda why: f"{name}: {why}"
        )


def measure_case(cache: kernary.Cache, case: Case, size: str, options: Options) -> dict[str, float]:
    arguments = case.arguments(size, options.device)
    peer = case.peer()
    functions: dict[str, Callable[..., Any]] = {"kernary": cache.op(case.op), "eager": peer}
    # Inductor cannot compile PyTorch's fused AdamW.
    if not options.eager_only and case.op != "adamw":
        torch.compiler.reset()
        functions["inductor"] = torch.compile(lambda *a, **n: peer(*a, **n), dynamic=False)

    expected = outcome(peer, case, arguments)
    for name in functions.keys() - {"eager"}:
        compare(f"{name}'s {case.name(size)}", outcome(functions[name], case, arguments), expected)
    moved = sum(t.nbytes for t in tree_leaves((arguments, expected)) if torch.is_tensor(t))
    del expected

    calls: dict[str, Call] = {
        name: functools.partial(function, *arguments, **case.named)
        for name, function in functions.items()
    }
    if options.device == "cuda":
        return best_times(calls, SECONDS_A_CASE, torch.cuda.synchronize)
    if size == MEMORY_SIZED:
        calls["memcpy"] = memcpy_call(moved // 2)
    return best_times(calls, SECONDS_A_CASE)


def measure_run(options: Options, threads: int) -> dict[str, Any]:
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    on_cpu = options.device == "cpu"
    vectors = inductor.check_vectorised() if on_cpu and not options.eager_only else None
    cache = kernary.Cache()
    wanted = [found for found in all_cases() if options.wants(found[1].name(found[2]))]

    def row(group: str, case: Case, size: str) -> dict[str, Any]:
        seconds = measure_case(cache, case, size, options)
        times = "  ".join(f"{name} {duration(time):>8}" for name, time in seconds.items())
        progress(f"{case.name(size):44} {ratio(speed_up(seconds)):>6}  {times}")
        return {"name": case.name(size), "group": group, "seconds": seconds}

    run = {"device": options.device, "threads": threads, "inductor_vectors": vectors}
    apart = [found for found in wanted if found[1].name(found[2]) in WITH_DEFAULT_ALLOCATOR]
    run["default_allocator"] = [row(*found) for found in apart if on_cpu]
    keep_freed_pages()
    return run | {"cases": [row(*found) for found in wanted]}


def measure(options: Options) -> list[dict[str, Any]]:
    inductor.link_with_sleef()
    counts = options.threads if options.device == "cpu" else [1]
    return [in_new_process(measure_run, options, threads) for threads in counts]
