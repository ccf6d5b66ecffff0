"""`accelerate`."""

import contextlib
import os
import threading
from collections.abc import Iterator

import torch

from kernary import _core
from kernary._errors import Error
from kernary.torch import _adapter, _routes

_lock = threading.RLock()
# The caches of the open blocks, oldest first. Threads may leave theirs in any order.
_blocks: dict[object, _core.Cache] = {}
# A forked child must not go back to its parent's cache when a block of its own ends.
os.register_at_fork(after_in_child=_blocks.clear)


@contextlib.contextmanager
def accelerate(cache: _core.Cache) -> Iterator[None]:
    """Runs the ATen ops that Kernary has from the cache, on every thread, until the block ends.

    Any call that Kernary cannot serve goes to PyTorch's own kernel, and is counted in
    `cache.stats()`. Where blocks nest, the innermost one's cache serves.
    """
    if not isinstance(cache, _core.Cache):
        raise Error(f"accelerate: cache must be a kernary.Cache, not {type(cache).__name__}")
    _adapter.load()
    block = object()
    try:
        with _lock:
            _blocks[block] = cache
            _apply()
        yield
    finally:
        with _lock:
            _blocks.pop(block, None)
            _apply()


def _apply() -> None:
    if _blocks:
        innermost = next(reversed(_blocks.values()))
        _core.take_over(innermost, _routes.routes(), torch.version.cuda is not None)
    else:
        _core.restore()
