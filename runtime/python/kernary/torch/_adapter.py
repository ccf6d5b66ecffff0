"""Builds and finds the adapter: the native code that is compiled against the installed PyTorch."""

import contextlib
import functools
import hashlib
import os
import shlex
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import torch

from kernary import _core
from kernary._errors import Error

_PACKAGE = Path(_core.__file__).parent
_INCLUDE = _PACKAGE / "include"
_COMMAND = "python -m kernary.torch build"


@functools.cache
def _file_name() -> str:
    """Differs for any two builds that could not stand in for each other."""
    digest = hashlib.sha256()
    platform = sysconfig.get_config_var("SOABI")
    digest.update(repr((torch.version.git_version, torch.__config__.show(), platform)).encode())
    for source in sorted([*_INCLUDE.rglob("*.h"), *_INCLUDE.rglob("*.cpp")]):
        digest.update(source.read_bytes())
    return f"adapter-torch-{torch.__version__}-{digest.hexdigest()[:16]}.so"


def _folders() -> list[Path]:
    """The package's own, so that an image carries the adapter, and one for a read-only site."""
    cache = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(cache):  # The XDG rules say to ignore a relative path.
        cache = os.path.expanduser("~/.cache")
    return [_PACKAGE / "torch", Path(cache, "kernary-torch")]


def _all_built() -> list[Path]:
    return [path for folder in _folders() for path in folder.glob("adapter-torch-*.so")]


def _built() -> Path | None:
    return next((path for path in _all_built() if path.name == _file_name()), None)


def load() -> None:
    if _core.has_adapter():
        return
    if built := _built():
        _core.load_adapter(built)
        return
    others = ", ".join(str(path) for path in _all_built())
    state = (
        f"was built for another PyTorch, Python or Kernary ({others})" if others else "is missing"
    )
    raise Error(
        f"the adapter for PyTorch {torch.__version__} {state}. Build it once with `{_COMMAND}`."
    )


def load_if_built() -> None:
    """For direct calls, which work without it."""
    with contextlib.suppress(Error, OSError):
        load()


def build() -> Path:
    """Compiles the adapter, unless it is there already, and gives its path."""
    if built := _built():
        return built
    own, fallback = _folders()
    folder = own if os.access(own, os.W_OK) else fallback
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as drafts:
        draft = Path(drafts, "adapter.so")
        _compile(draft)
        return draft.replace(folder / _file_name())


def compile_options() -> list[str]:
    from torch.utils import cpp_extension

    includes = [*cpp_extension.include_paths(), sysconfig.get_path("include")]
    return ["-std=c++20", f"-I{_INCLUDE}", *(f"-isystem{folder}" for folder in includes)]


def _compile(output: Path) -> None:
    libraries = Path(torch.__file__).parent / "lib"
    command = [
        *shlex.split(os.environ.get("CXX") or "c++"),
        *compile_options(),
        *("-O2", "-DNDEBUG", "-fPIC", "-fvisibility=hidden", "-shared", "-o", str(output)),
        *("-x", "c++", "-", "-x", "none", _core.__file__),
        *(f"-L{libraries}", "-ltorch_python", "-ltorch_cpu", "-lc10"),
    ]
    # As one translation unit, because PyTorch's headers are most of the work.
    unit = "".join(
        f'#include "{path.relative_to(_INCLUDE)}"\n' for path in sorted(_INCLUDE.rglob("*.cpp"))
    )
    try:
        done = subprocess.run(command, input=unit, capture_output=True, text=True)
    except OSError as error:
        raise Error(f"cannot run the C++ compiler: {error}. Install g++, or set CXX.") from None
    if done.returncode != 0:
        raise Error(
            f"the adapter does not compile against PyTorch {torch.__version__}. It needs a C++20 "
            f"compiler and Python's headers.\n{done.stderr}"
        )
