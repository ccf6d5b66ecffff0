"""Kernel files made from text."""

import atexit
import functools
import hashlib
import os
import shutil
import tempfile
from pathlib import Path

from kernary._errors import Error


def source(text: str) -> Path:
    """Saves a kernel file's text until the process ends, and gives its path.

    Pass that wherever `kernels` is taken. Kernels are keyed by their content, so the same text
    hits in a later process, and an edited one is compiled afresh.
    """
    if not isinstance(text, str):
        raise Error(f"source: text must be a str, not {type(text).__name__}")
    content = text.encode()
    path = _folder() / hashlib.sha256(content).hexdigest()[:32] / "source.cpp"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        # Renamed into place, because another thread may be reading the same text.
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            draft.write(content)
        os.replace(draft.name, path)
    return path


@functools.cache
def _folder() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="kernary-"))
    atexit.register(_remove, folder, os.getpid())
    return folder


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked child shares it.
        shutil.rmtree(folder, ignore_errors=True)
