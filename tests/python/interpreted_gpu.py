"""Has Triton's interpreter run what the stand-in driver is asked to launch.

The stand-in reads each launch's parameters by the CUBIN's own table. Import this before any CUDA
call, in a process of its own.
"""

import ctypes
import os
import struct
import sys
from pathlib import Path

import numpy as np
import torch

import kernary

os.environ["TRITON_INTERPRET"] = "1"
sys.path.append(str(Path(__file__).with_name("triton_kernels")))
import kernels  # noqa: E402

launches = []
memory = []
OPEN_CAPSULE = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class OnGpu:
    """A CPU tensor that says that it is on a GPU, whose memory the stand-in's is."""

    def __init__(self, tensor):
        self.tensor = tensor
        memory.append(tensor)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, **_):
        capsule = self.tensor.__dlpack__(max_version=(1, 0))
        device_type = OPEN_CAPSULE(capsule, b"dltensor_versioned") + 40
        ctypes.c_int.from_address(device_type).value = 2
        return capsule


class Launch:
    def __init__(self, name, cubin, geometry, parameters):
        self.name, self.cubin, self.parameters = name, cubin, parameters
        self.grid, self.threads = tuple(geometry[:3]), geometry[3]

    def arguments(self, layout):
        """`layout` has `struct`'s letter for each parameter. Triton's own must be null."""
        given, hidden = self.parameters[: len(layout)], self.parameters[len(layout) :]
        assert set(hidden) <= {bytes(8)}
        values = [struct.unpack(code, raw)[0] for code, raw in zip(layout, given, strict=True)]
        return [tensor_at(x) if code == "P" else x for code, x in zip(layout, values, strict=True)]


def tensor_at(address):
    [owner] = [each for each in memory if each.data_ptr() == address][-1:]
    storage = owner.untyped_storage()
    return torch.empty(0, dtype=owner.dtype).set_(storage)[owner.storage_offset() :]


@ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_void_p, ctypes.c_void_p)
def note_launch(name, cubin, geometry, parameters):
    """The parameters are each a byte count and then 8 bytes, up to a count of 0."""
    raws = []
    while size := ctypes.string_at(parameters + 9 * len(raws), 1)[0]:
        raws.append(ctypes.string_at(parameters + 9 * len(raws) + 1, size))
    sizes = np.frombuffer(ctypes.string_at(geometry, 24), np.uint32).tolist()
    launches.append(Launch(name.decode(), cubin, sizes, raws))


ctypes.CDLL(os.environ["KERNARY_CUDA_DRIVER"]).standInOnCubinLaunch(note_launch)


def launch_of(op, *arguments, out):
    """Makes a call, and gives its one launch."""

    def moved(value):
        if isinstance(value, list):
            return list(map(moved, value))
        return OnGpu(value) if torch.is_tensor(value) else value

    op(*map(moved, arguments), out=moved(out))
    kernary.synchronize()
    [launch] = launches
    launches.clear()
    return launch


__all__ = ["kernels", "launch_of"]
