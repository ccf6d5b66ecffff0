"""The size of the built-ins' kernels, as images and in a bundle."""

import json
import statistics
import subprocess
from pathlib import Path

from peers.section import BUILD

CALLS = [
    *(f"{op}(T[N])" for op in ("relu", "exp", "log", "tanh", "sin", "gelu", "silu", "rsqrt")),
    *(f"{op}(T[N], T[N])" for op in ("add", "mul", "div", "lt", "pow")),
    "add(T[B,N], T[N])",
    "add(T[B,N], T[B,N]{strides=[1,B]})",
    "where(bool[N], T[N], T[N])",
    *(f"{op}(T[B,N], dim={dim})" for op in ("sum", "amax", "softmax") for dim in (0, 1)),
    *(f"{op}(T[B,N], dim=1)" for op in ("argmax", "var", "cumsum")),
    "layer_norm(T[B,768], [768], T[768], T[768])",
    "rms_norm(T[B,768], [768], T[768])",
    "embedding(i64[N], T[V,768])",
    "linear(T[B,768], T[768,768], T[768])",
    "foreach_add([T[A], T[B]], [T[A], T[B]])",
]


def listed_bytes(*where: str | Path) -> list[int]:
    """Each kernel's, as `kernary ls` gives them."""
    lines = subprocess.check_output([BUILD / "bin/kernary", "ls", "--json", *where]).splitlines()
    return list({row["artifact"]: row["bytes"] for row in map(json.loads, lines)}.values())


def of_built_ins(folder: Path) -> dict[str, float]:
    import kernary

    bundle = folder / "built-ins.kbundle"
    calls = [{"call": call, "for": {"T": ["f32", "bf16", "f16"]}} for call in CALLS]
    kernary.precompile({"calls": calls}, bundle, dir=folder)
    sizes = listed_bytes(bundle)
    return {
        "kernels": len(sizes),
        "mean": statistics.mean(sizes),
        "largest": max(sizes),
        "bundled": bundle.stat().st_size / len(sizes),
    }
