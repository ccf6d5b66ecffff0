"""The time of a one-element `add` whose kernel is at hand, from Python and from C++."""

import functools
import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from peers.latency_contenders import CONTENDERS
from peers.section import BUILD, ROOT
from peers.timing import Call, best_times

SECONDS = 2.0


def checked_call(name: str, function: Any, x: Any, y: Any) -> Call:
    if function(x, y).tolist() != [3]:
        raise ValueError(f"{name} gives a wrong sum")
    return functools.partial(function, x, y)


def operands() -> tuple[Any, Any]:
    return np.float32([1]), np.float32([2])


def beside_libraries(folder: Path) -> dict[str, float]:
    """Each call allocates its result."""
    import torch

    import kernary

    cache = kernary.Cache(folder)
    arrays = operands()
    tensors = [torch.tensor(array) for array in arrays]
    contenders = {
        "Kernary on arrays": (cache.op("add"), *arrays),
        "NumPy": (np.add, *arrays),
        "Kernary on tensors": (cache.op("add"), *tensors),
        "Eager": (torch.add, *tensors),
    }
    seconds = best_times(
        {name: checked_call(name, *it) for name, it in contenders.items()}, SECONDS
    )
    with kernary.torch.accelerate(cache):
        name = "`torch.add` under `accelerate`"
        return seconds | best_times({name: checked_call(name, torch.add, *tensors)}, SECONDS / 4)


def of_compiler(name: str, folder: Path) -> float:
    """For a new process, as aoti_eager changes PyTorch's own `add`."""
    contender = CONTENDERS[name](folder)
    call = checked_call(name, contender.function("add", 1), *map(contender.convert, operands()))
    return best_times({name: call}, SECONDS / 4)[name]


def from_cpp(folder: Path, threads: list[int]) -> Any:
    """Gives, for each count of threads, the time of one thread's call."""
    import torch
    from torch.utils import cpp_extension

    program = folder / "hits"
    libraries = [BUILD / "lib", Path(torch.__file__).parent / "lib"]
    command = [
        *("g++", "-std=c++20", "-O2", "-pthread", "-o", program),
        Path(__file__).with_suffix(".cpp"),
        *(f"-I{ROOT / layer}/include" for layer in ("cache", "runtime")),
        *(f"-isystem{path}" for path in cpp_extension.include_paths()),
        # PyTorch may come with a newer C++ library than the system's, which it finds when it runs.
        "-Wl,--allow-shlib-undefined,--no-as-needed,--disable-new-dtags",
        *(f"{flag}{path}" for path in libraries for flag in ("-L", "-Wl,-rpath,")),
        f"-Wl,-rpath,{(libraries[1] / 'libc10.so').resolve().parent}",
        *("-lkernary", "-ltorch_cpu", "-lc10"),
    ]
    for words in (command, [program, folder / "cache", *threads]):
        done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
    return json.loads(done.stdout)
