"""An ahead-of-time kernel cache for NumPy arrays, PyTorch tensors and any DLPack producer."""

from kernary._core import Cache, Op, Profiler, Tensor, __version__, synchronize
from kernary._errors import CompileError, Error, MissError

TYPE_CHECKING = False  # Spares the import of `typing`.
if TYPE_CHECKING:
    from kernary import testing, torch  # noqa: F401
    from kernary._bundles import generalize, precompile
    from kernary._groups import group_by_device_and_dtype
    from kernary._sources import source
    from kernary._values import Difference, Explanation, Match, TensorMeta, match
else:
    # These are imported on first use, so that a program which only makes calls starts at once.
    _HOMES = {
        "Difference": "_values",
        "Explanation": "_values",
        "Match": "_values",
        "TensorMeta": "_values",
        "generalize": "_bundles",
        "group_by_device_and_dtype": "_groups",
        "match": "_values",
        "precompile": "_bundles",
        "source": "_sources",
    }

    def __getattr__(name):
        from importlib import import_module

        if name in ("testing", "torch"):
            return import_module(f"kernary.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'kernary' has no attribute '{name}'")
        globals()[name] = getattr(import_module(f"kernary.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__():
        return __all__


del TYPE_CHECKING

__all__ = [
    "Cache",
    "CompileError",
    "Difference",
    "Error",
    "Explanation",
    "Match",
    "MissError",
    "Op",
    "Profiler",
    "Tensor",
    "TensorMeta",
    "__version__",
    "generalize",
    "group_by_device_and_dtype",
    "match",
    "precompile",
    "source",
    "synchronize",
]
