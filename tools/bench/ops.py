"""Times the built-ins beside eager PyTorch, on its threads and with its allocator.

Each line gives the best of several interleaved turns, after the results have been compared.
"""

import argparse
import functools
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F

import kernary

UNARY = """abs ceil cos erf exp expm1 floor gelu isnan log log1p logical_not neg reciprocal relu
    round rsqrt sigmoid sign silu sin sqrt tanh"""
BINARY = "add div eq ge gt le logical_and logical_or lt maximum minimum mul ne pow remainder sub"


@dataclass
class Case:
    op: str
    label: str
    arguments: tuple[Any, ...]
    named: dict[str, Any] = field(default_factory=dict)
    peer: Callable[..., Any] | None = None


def elementwise(side: int) -> Iterator[Case]:
    a, b, c = torch.rand(3, side, side) + 0.1
    integers = torch.randint(1, 1000, (2, side, side), dtype=torch.int32)
    yield from (Case(op, "f32", (a,), peer=getattr(torch, op, None)) for op in UNARY.split())
    yield from (Case(op, "f32", (a, b)) for op in BINARY.split())
    yield from (Case(op, "f32", (a, b, c)) for op in ("lerp", "addcmul", "addcdiv", "clamp"))
    yield from (Case(f"bitwise_{op}", "i32", tuple(integers)) for op in ("and", "or", "xor"))
    yield Case("pow", "f32 squared", (a, 2))
    yield Case("gelu", "bf16", (a.bfloat16(),))
    yield Case("gelu", "f32 tanh", (a,), {"approximate": "tanh"})
    yield Case("add", "f16", (a.half(), b.half()))
    yield Case("add", "broadcast", (a, b[0]))
    yield Case("add", "transposed", (a, b.T))
    yield Case("where", "f32", (a < b, a, b))
    yield Case("masked_fill", "f32", (a, a < b, 0.0))
    yield Case("copy", "f32 to bf16", (a,), {"dtype": torch.bfloat16}, torch.Tensor.to)
    yield Case("copy", "transposed", (a, b.T), peer=lambda x, y: torch.empty_like(x).copy_(y))


def along_dimensions(side: int) -> Iterator[Case]:
    x = torch.randn(side, side)
    for op in ("sum", "mean", "prod", "amax", "argmax", "var", "any", "all"):
        given = x > 0 if op in ("any", "all") else x
        yield Case(op, "whole", (given,))
        yield Case(op, "first dim", (given, 0))
        yield Case(op, "last dim", (given, 1))
    for width in (8, 64):
        yield Case("sum", f"rows of {width}", (x.view(-1, width), 1))
    for dim in (0, 1):
        yield Case("sum", f"bf16 dim {dim}", (x.bfloat16(), dim))
    for op in ("softmax", "log_softmax", "cumsum"):
        yield Case(op, "first dim", (x, 0))
        yield Case(op, "one row", (x.flatten(), 0))
        yield from (Case(op, f"rows of {n}", (x.view(-1, n), 1)) for n in (8, 128, 1024, 32768))
    yield Case("softmax", "bf16", (x.view(-1, 1024).bfloat16(), 1))
    for dtype, width in [(torch.float32, 128), (torch.float32, 1024), (torch.bfloat16, 4096)]:
        rows = x.view(-1, width).to(dtype)
        label = f"{str(dtype)[6:]} rows of {width}"
        yield Case("layer_norm", label, (rows, [width], rows[0], rows[1]))
        yield Case("rms_norm", label, (rows, [width], rows[0], 1e-6))


def indexing(side: int) -> Iterator[Case]:
    x = torch.randn(side, side)
    order = torch.randperm(side)
    scattered = torch.randint(0, side, (side, side))
    for dim in (0, 1):
        yield Case("cat", f"dim {dim}", ([x[: side // 2], x[side // 2 :]], dim))
        yield Case("index_select", f"dim {dim}", (x, dim, order))
        yield Case("gather", f"dim {dim}", (x, dim, scattered))
    yield Case("embedding", "f32", (order, x))
    yield Case("embedding", "bf16", (order, x.bfloat16()))
    yield Case("index", "rows", (x, [order]), peer=torch.ops.aten.index)
    yield Case("index", "elements", (x, [scattered, order]), peer=torch.ops.aten.index)
    yield Case("index_put", "rows", (x, [order], x))
    yield Case("index_put", "accumulate", (x, [scattered[0]], x, True))
    yield Case("index_put", "mask", (x, [x > 0], x[0, 0]))
    yield Case("index_put", "mask and values", (x, [x > 0], x[x > 0]))


def others(side: int) -> Iterator[Case]:
    lists = [[torch.rand(side * side // 100 + i) for i in range(100)] for _ in range(4)]
    yield Case("foreach_add", "100 tensors", tuple(lists[:2]), peer=torch._foreach_add)
    yield Case("foreach_mul", "100 tensors", (lists[0], 2.0), peer=torch._foreach_mul)
    settings = {"lr": 1e-3, "beta1": 0.9, "beta2": 0.999, "weight_decay": 0.01, "eps": 1e-8}
    steps = [torch.tensor(3.0) for _ in lists[0]]
    flags = {"amsgrad": False, "maximize": False}
    yield Case("adamw", "100 tensors", (*lists, [], steps), settings | flags, torch._fused_adamw_)
    weight, bias = torch.randn(3072, 768), torch.randn(3072)
    for rows in (1, 128):
        x = torch.randn(rows, 768)
        yield Case("linear", f"{rows} by 768 to 3072", (x, weight, bias))
        yield Case("matmul", f"{rows} by 768 to 3072", (x, weight.T.contiguous()))


def seconds(call: Callable[[], Any], repeats: int, device: str) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    if device == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / repeats


def measure(cache: kernary.Cache, case: Case, device: str, turns: int) -> str:
    ours = functools.partial(cache.op(case.op), *case.arguments, **case.named)
    eager = case.peer or getattr(F, case.op, None) or getattr(torch, case.op)
    theirs = functools.partial(eager, *case.arguments, **case.named)
    result, expected = ours(), theirs()
    if expected is not None:  # adamw returns nothing.
        torch.testing.assert_close(result, expected, rtol=0.02, atol=0.05, equal_nan=True)
    del result, expected
    repeats = max(1, int(0.003 / seconds(ours, 1, device)))
    times = [[seconds(call, repeats, device) for call in (ours, theirs)] for _ in range(turns)]
    own, peer = (1e6 * min(column) for column in zip(*times, strict=True))
    return f"{case.op:13} {case.label:24} {own:9.1f} {peer:9.1f} {peer / own:7.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--side", type=int, help="of each matrix: 1024, or 8192 on a GPU")
    parser.add_argument("--turns", type=int, default=15)
    parser.add_argument("--only", default="", help="a pattern for the op's name")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    side = options.side or (8192 if options.device == "cuda" else 1024)
    cache = kernary.Cache()
    print(f"{'op':38} {'ours, us':>9} {'PyTorch':>9} {'ratio':>7}")
    for cases in (elementwise, along_dimensions, indexing, others):
        with torch.device(options.device):
            chosen = [case for case in cases(side) if re.search(options.only, case.op)]
        for case in chosen:
            print(measure(cache, case, options.device, options.turns), flush=True)


if __name__ == "__main__":
    main()
