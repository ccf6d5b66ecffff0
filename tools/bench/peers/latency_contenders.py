"""The compilers that the latency section times, behind one interface.

Making one imports its libraries and does nothing else, so that imports are never timed.
"""

import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Function = Callable[..., Any]

# With k a constant of the code, so that each value is another compile:
# x + k y, tanh(k x), and the softmax of k x along its rows.
FORMULAS = ["add", "tanh", "softmax"]

KERNEL_FILE = """
#pragma kernary elementwise add_k(Tensor x, Tensor y, int k)
template <class T> T add_k(T x, T y, i64 k) { return x + k * y; }
#pragma kernary elementwise tanh_k(Tensor x, int k)
template <class T> T tanh_k(T x, i64 k) { return tanh(k * x); }
#pragma kernary row softmax_k(Tensor x, int k)
template <class T> T softmax_k(Row<T> row, T x, i64 k) {
  const T e = row.keep(exp(k * x - row.max(k * x)));
  return e * row.once(1 / row.sum(e));
}
"""


class Contender:
    formulas = FORMULAS
    # How many new processes to time, and how many warm compiles of each formula.
    starts, compiles = 1, 1
    # Its machine code, among the files that it keeps.
    code_files = "*.so"

    def __init__(self, folder: Path) -> None:
        """`folder` is its cache on disk."""
        self.folder = folder

    def convert(self, array: Any) -> Any:
        return array

    def function(self, formula: str, k: int) -> Function:
        """It is compiled or loaded now, or else by its first call."""
        raise NotImplementedError

    def code_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.folder.rglob(self.code_files))


class Kernary(Contender):
    starts, compiles = 5, 9

    def __init__(self, folder: Path) -> None:
        import kernary

        super().__init__(folder)
        self.cache: kernary.Cache | None = None
        self.make_cache = kernary.Cache
        (folder / "formulas.cpp").write_text(KERNEL_FILE)

    def function(self, formula: str, k: int) -> Function:
        self.cache = self.cache or self.make_cache(
            self.folder / "cache", kernels=self.folder / "formulas.cpp"
        )
        op = self.cache.op(f"{formula}_k")
        return lambda *tensors: op(*tensors, k)

    def code_bytes(self) -> int:
        from peers.latency_bytes import listed_bytes

        return sum(listed_bytes("--cache", self.folder / "cache"))


class Numba(Contender):
    """With plain loops, which it compiles two to ten times as fast as array expressions."""

    starts, compiles = 5, 9
    code_files = "*.nbc"

    def __init__(self, folder: Path) -> None:
        os.environ["NUMBA_CACHE_DIR"] = str(folder)
        import numba

        super().__init__(folder)
        self.compile = numba.njit

    def function(self, formula: str, k: int) -> Function:
        def add(x: Any, y: Any) -> Any:
            result = np.empty_like(x)
            for i in range(len(x)):
                result[i] = x[i] + np.float32(k) * y[i]
            return result

        def tanh(x: Any) -> Any:
            result = np.empty_like(x)
            for i in range(len(x)):
                result[i] = math.tanh(np.float32(k) * x[i])
            return result

        def softmax(x: Any) -> Any:
            result = np.empty_like(x)
            for row in range(x.shape[0]):
                largest, total = x[row, 0], np.float32(0)
                for i in range(x.shape[1]):
                    largest = max(largest, x[row, i])
                for i in range(x.shape[1]):
                    result[row, i] = math.exp(np.float32(k) * (x[row, i] - largest))
                    total += result[row, i]
                for i in range(x.shape[1]):
                    result[row, i] /= total
            return result

        compiled: Function = self.compile(cache=True)(
            {"add": add, "tanh": tanh, "softmax": softmax}[formula]
        )
        return compiled


class PyTorch(Contender):
    def __init__(self, folder: Path) -> None:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder)
        import torch._inductor.compile_fx

        super().__init__(folder)
        self.torch = torch
        torch.set_num_threads(1)

    def convert(self, array: Any) -> Any:
        return self.torch.tensor(array)

    def eager(self, formula: str, k: int) -> Function:
        add = self.torch.add
        functions: dict[str, Function] = {
            "add": lambda x, y: add(x, y, alpha=k),
            "tanh": lambda x: (k * x).tanh(),
            "softmax": lambda x: (k * x).softmax(-1),
        }
        return functions[formula]


class Inductor(PyTorch):
    compiles = 3

    def function(self, formula: str, k: int) -> Function:
        compiled: Function = self.torch.compile(self.eager(formula, k), dynamic=False)
        return compiled


class AotiEager(PyTorch):
    """It takes the place of an ATen kernel for as long as it lives."""

    formulas = ["add"]
    library: Any = None

    def function(self, formula: str, k: int) -> Function:
        if self.library is None:
            self.library = self.torch.library.Library("aten", "IMPL")
            self.library._impl_with_aoti_compile("aten::add.Tensor", "CPU")
        return self.eager(formula, k)


class AotInductor(PyTorch):
    formulas = ["add"]
    code_files = "*.pt2"

    def function(self, formula: str, k: int) -> Function:
        loaded: dict[int, Function] = {}

        def load(*tensors: Any) -> Function:
            package = self.folder / f"{formula}-{k}-{len(tensors[0])}.pt2"
            if not package.exists():
                module = self.torch.nn.Module()
                module.forward = self.eager(formula, k)
                program = self.torch.export.export(module, tensors)
                self.torch._inductor.aoti_compile_and_package(program, package_path=str(package))
            loaded[k] = self.torch._inductor.aoti_load_package(str(package))
            return loaded[k]

        return lambda *tensors: (loaded.get(k) or load(*tensors))(*tensors)


CONTENDERS: dict[str, type[Contender]] = {
    "Kernary": Kernary,
    "Numba": Numba,
    "torch.compile": Inductor,
    "AOTInductor": AotInductor,
    "aoti_eager": AotiEager,
}
