"""The calls that the kernels section times."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F

SIDES = {"4K": 64, "1M": 1024, "16M": 4096}
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}
LAST = torch.channels_last

# Ops whose peer is not the function of the same name.
PEERS: dict[str, Callable[..., Any]] = {
    "adamw": torch._fused_adamw_,
    "copy": lambda x, y=None, dtype=None: x.to(dtype) if dtype else torch.empty_like(x).copy_(y),
    "foreach_add": torch._foreach_add,
    "foreach_mul": torch._foreach_mul,
    "swiglu": lambda gate, up: F.silu(gate) * up,
}


@dataclass(frozen=True)
class Case:
    op: str
    detail: str
    # Takes a square matrix of the case's size and dtype, and gives the op's arguments.
    make: Callable[[Any], tuple[Any, ...]]
    sizes: str = "1M"
    dtype: str = "f32"
    named: dict[str, Any] = field(default_factory=dict)

    def name(self, size: str) -> str:
        return ", ".join(filter(None, [f"{self.op} {self.dtype} {size}", self.detail]))

    def arguments(self, size: str, device: str) -> tuple[Any, ...]:
        torch.manual_seed(0)
        with torch.device(device):
            return self.make(torch.randn(SIDES[size], SIDES[size]).to(DTYPES[self.dtype]))

    def peer(self) -> Callable[..., Any]:
        return PEERS.get(self.op) or getattr(F, self.op, None) or getattr(torch, self.op)


def one(x: Any) -> tuple[Any, ...]:
    return (x,)


def two(x: Any) -> tuple[Any, ...]:
    return x, torch.randn_like(x)


def in_rows(x: Any, width: int) -> Any:
    return x.flatten()[: x.numel() // width * width].view(-1, width)


def along(dim: int, width: int | None = None) -> Callable[[Any], tuple[Any, ...]]:
    return lambda x: (in_rows(x, width) if width else x, dim)


def images(x: Any, layout: Any = torch.contiguous_format) -> Any:
    return torch.randn_like(x).view(-1, 64, 32, 32).contiguous(memory_format=layout)


def normalised(width: int, parameters: int, *more: Any) -> Callable[[Any], tuple[Any, ...]]:
    def make(x: Any) -> tuple[Any, ...]:
        vectors = [torch.randn(width, dtype=x.dtype) for _ in range(parameters)]
        return in_rows(x, width), [width], *vectors, *more

    return make


def pieces(x: Any, count: int) -> list[Any]:
    return [torch.rand(x.numel() // count + i % 7) for i in range(count)]


def arithmetic() -> Iterator[Case]:
    yield Case("add", "", two, "4K 1M 16M")
    yield Case("add", "", two, "4K 1M 16M", "bf16")
    yield Case("mul", "", two, "1M", "f16")
    yield Case("mul", "by a number", lambda x: (x, 0.5))
    yield Case("where", "", lambda x: (x > 0, *two(x)))
    yield Case("copy", "to bf16", one, "1M 16M", named={"dtype": torch.bfloat16})
    yield Case("copy", "to f32", one, "1M", "f16", {"dtype": torch.float32})


def activations() -> Iterator[Case]:
    yield Case("relu", "", one, "1M 16M")
    yield from (Case(op, "", one) for op in ("exp", "tanh", "sigmoid"))
    yield from (Case(op, "", lambda x: (x.abs(),)) for op in ("log", "sqrt"))
    yield Case("gelu", "", one, "4K 1M 16M")
    yield Case("gelu", "tanh", one, "1M", "bf16", {"approximate": "tanh"})
    yield Case("silu", "", one, "4K 1M", "f16")
    yield Case("swiglu", "", two, "1M", "bf16")


def layouts() -> Iterator[Case]:
    yield Case("add", "row broadcast", lambda x: (x, x[0].clone()), "4K 1M 16M")
    yield Case("mul", "column broadcast", lambda x: (x, x[:, :1].clone()))
    yield Case("add", "transposed", lambda x: (x, torch.randn_like(x).T), "4K 1M 16M")
    yield Case("add", "transposed", lambda x: (x, torch.randn_like(x).T), "1M", "bf16")
    yield Case("add", "channels-last bias", lambda x: (images(x, LAST), torch.randn(64, 1, 1)))
    yield Case("add", "channels first and last", lambda x: (images(x), images(x, LAST)))
    yield Case("copy", "to channels-last", lambda x: (images(x, LAST), images(x)))
    yield Case("add", "rows of 3", lambda x: (torch.randn(x.numel() // 3, 3), torch.randn(3)))
    yield Case("mul", "column over rows of 4", lambda x: (x.view(-1, 4), x.view(4, -1, 1)[0] + 1))


def reductions() -> Iterator[Case]:
    yield Case("sum", "all", one, "1M 16M")
    yield Case("sum", "first dim", along(0), "1M 16M")
    yield Case("sum", "last dim", along(1), "4K 1M 16M")
    yield from (Case("sum", f"rows of {width}", along(1, width)) for width in (6, 8, 64))
    yield Case("sum", "first dim", along(0), "1M", "bf16")
    yield Case("mean", "last dim", along(1), "1M", "f16")
    yield Case("mean", "channels-last pixels", lambda x: (images(x, LAST), [2, 3]))
    yield Case("amax", "first dim", along(0))
    yield from (Case(op, "last dim", along(1)) for op in ("amax", "argmax", "var"))
    yield Case("var", "rows of 64", along(1, 64))


def rows() -> Iterator[Case]:
    yield Case("softmax", "last dim", along(1), "4K 1M 16M")
    yield from (Case("softmax", f"rows of {width}", along(1, width)) for width in (16, 128, 32768))
    yield Case("softmax", "first dim", along(0))
    yield Case("softmax", "last dim", along(1), "1M", "bf16")
    yield Case("log_softmax", "last dim", along(1))
    yield Case("layer_norm", "rows of 8", normalised(8, 2))
    yield Case("layer_norm", "rows of 64", normalised(64, 2), "4K 1M")
    yield Case("layer_norm", "rows of 768", normalised(768, 2), "1M 16M")
    yield Case("layer_norm", "rows of 4096", normalised(4096, 2), "1M", "bf16")
    yield Case("rms_norm", "rows of 128", normalised(128, 1, 1e-6))
    yield Case("rms_norm", "rows of 4096", normalised(4096, 1, 1e-6), "1M 16M", "bf16")
    yield Case("cumsum", "last dim", along(1))


def lists() -> Iterator[Case]:
    yield Case("foreach_add", "100 tensors", lambda x: (pieces(x, 100), pieces(x, 100)), "1M 16M")
    yield Case("foreach_mul", "200 tensors", lambda x: (pieces(x, 200), 2.0))
    settings = {"lr": 1e-3, "beta1": 0.9, "beta2": 0.999, "weight_decay": 0.01, "eps": 1e-8}

    def state(x: Any) -> tuple[Any, ...]:
        return *(pieces(x, 100) for _ in range(4)), [], [torch.tensor(3.0) for _ in range(100)]

    flags = {"amsgrad": False, "maximize": False}
    yield Case("adamw", "100 tensors", state, named=settings | flags)


def moving() -> Iterator[Case]:
    def halves(x: Any) -> list[Any]:
        return [half.clone() for half in x.chunk(2)]

    yield Case("cat", "first dim", lambda x: (halves(x), 0))
    yield Case("cat", "last dim", lambda x: (halves(x), 1))
    yield Case("embedding", "", lambda x: (torch.randperm(len(x)), x))
    yield Case("index_select", "last dim", lambda x: (x, 1, torch.randperm(len(x))))
    yield Case("gather", "last dim", lambda x: (x, 1, torch.randint(len(x), x.shape)))


def products() -> Iterator[Case]:
    def linear_of(rows: int) -> Case:
        return Case("linear", f"{rows} rows", lambda x: (x[:rows].clone(), x, x[1].clone()))

    yield Case("linear", "one row", lambda x: (x[:1].clone(), x, x[1].clone()))
    yield linear_of(128)
    yield Case("matmul", "one row", lambda x: (x[:1].clone(), x))
    for count in (4, 32, 512):
        yield linear_of(count)
    yield Case("linear", "32 rows", lambda x: (x[:32].clone(), x), "1M", "bf16")
    yield Case("matmul", "8 rows", lambda x: (x[:8].clone(), x))
    yield Case("matmul", "batches of 64", lambda x: (x.view(-1, 64, 64), x.view(-1, 64, 64).mT))


def attention() -> Iterator[Case]:
    def heads(queries: int, keys: int) -> Callable[[Any], tuple[Any, ...]]:
        def make(x: Any) -> tuple[Any, ...]:
            query, key, value = (torch.randn_like(x).view(-1, keys, 8, 64) for _ in range(3))
            return tuple(each.transpose(1, 2) for each in (query[:, :queries], key, value))

        return make

    op = "scaled_dot_product_attention"
    yield Case(op, "64 tokens", heads(64, 64))
    yield Case(op, "1,024 tokens, causal", heads(1024, 1024), named={"is_causal": True})
    yield Case(op, "1 query, 512 keys", heads(1, 512))
    yield Case(op, "4 queries, 512 keys", heads(4, 512))


def on_images() -> Iterator[Case]:
    def filtered(*sizes: int, layout: Any = torch.contiguous_format) -> Callable[[Any], Any]:
        return lambda x: (images(x, layout), torch.randn(sizes).contiguous(memory_format=layout))

    same = {"padding": 1}
    yield Case("conv2d", "1x1", filtered(128, 64, 1, 1))
    yield Case("conv2d", "3x3", filtered(64, 64, 3, 3), named=same)
    yield Case("conv2d", "3x3, channels-last", filtered(64, 64, 3, 3, layout=LAST), named=same)
    yield Case("conv2d", "depthwise", filtered(64, 1, 3, 3), named=same | {"groups": 64})
    yield Case(
        "conv2d",
        "7x7 on 3 channels",
        lambda _: (torch.randn(1, 3, 224, 224), torch.randn(64, 3, 7, 7)),
        named={"stride": 2, "padding": 3},
    )
    yield Case("max_pool2d", "channels-last", lambda x: (images(x, LAST), 3, 2, 1))
    yield Case("avg_pool2d", "", lambda x: (images(x), 2))
    yield Case("group_norm", "", lambda x: (images(x), 8))
    yield Case("interpolate", "bilinear", lambda x: (images(x), 48), named={"mode": "bilinear"})


GROUPS = {
    "Arithmetic": arithmetic,
    "Activations": activations,
    "Layouts": layouts,
    "Reductions": reductions,
    "Softmax and norms": rows,
    "Lists": lists,
    "Moving data": moving,
    "Products": products,
    "Attention": attention,
    "Images": on_images,
}


def all_cases() -> Iterator[tuple[str, Case, str]]:
    """Gives each case with its group, once for each of its sizes."""
    for group, cases in GROUPS.items():
        yield from ((group, case, size) for case in cases() for size in case.sizes.split())
