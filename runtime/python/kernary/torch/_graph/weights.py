"""Collects a graph's constants, and saves them as safetensors."""

import ctypes
import hashlib
import json
import struct
from typing import Any, BinaryIO

import torch

from kernary.torch._graph.body import Value
from kernary.torch._graph.text import DTYPE_NAMES, quoted


class Weights:
    def __init__(self) -> None:
        self.tensors: dict[str, torch.Tensor] = {}
        self._names: dict[Any, str] = {}

    def spell(self, value: Value) -> str:
        """Gives the expression that reads a constant. Tied and broadcast data is saved once."""
        whole = value.constant.detach().resolve_neg()
        tensor = whole[tuple(slice(0, 1 if stride == 0 else None) for stride in whole.stride())]
        key = tensor.data_ptr(), tensor.device, tensor.dtype, tensor.shape, tensor.stride()
        if key not in self._names:
            is_taken = value.name in self.tensors or value.name == "__metadata__"
            self._names[key] = f"{value.name}#{len(self.tensors)}" if is_taken else value.name
            self.tensors[self._names[key]] = tensor
        text = f"weight({quoted(self._names[key])})"
        return text if tensor.shape == whole.shape else f"expand({text}, {list(whole.shape)})"

    def save(self, file: BinaryIO) -> str:
        """Gives the digest of what it wrote."""
        # With the widest elements first, every tensor is aligned.
        tensors = sorted(self.tensors.items(), key=lambda item: -item[1].element_size())
        header, end = {}, 0
        for name, tensor in tensors:
            start, end = end, end + tensor.numel() * tensor.element_size()
            dtype = DTYPE_NAMES[tensor.dtype].upper()
            header[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": [start, end]}
        text = json.dumps(header, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)

        digest = hashlib.blake2b(digest_size=32)

        def write(data: Any) -> None:
            digest.update(data)
            file.write(data)

        write(struct.pack("<Q", len(text)) + text)
        for _, tensor in tensors:
            if tensor.numel():
                write(_bytes_of(tensor.cpu().contiguous()))
        return digest.hexdigest()


def _bytes_of(tensor: torch.Tensor) -> Any:
    """Needs no NumPy, and copies nothing."""
    view = (ctypes.c_char * (tensor.numel() * tensor.element_size())).from_address(
        tensor.data_ptr()
    )
    view.owner = tensor
    return view
