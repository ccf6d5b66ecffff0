"""PyTorch's dtypes, by the notation's names."""

import torch

from kernary import _core

DTYPES = {ours: getattr(torch, theirs) for ours, theirs in _core.library_dtype_names().items()}
