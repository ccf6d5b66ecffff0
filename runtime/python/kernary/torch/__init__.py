"""Kernary inside PyTorch: a whole model as one op, under an unchanged model, or as a custom op."""

from typing import TYPE_CHECKING, Any

from kernary.torch._accelerate import accelerate
from kernary.torch._custom_op import custom_op

if TYPE_CHECKING:
    from kernary.torch._export import export
else:

    def __getattr__(name: str) -> Any:
        # Imported on first use, because PyTorch's tracing takes a second to import.
        if name != "export":
            raise AttributeError(f"module 'kernary.torch' has no attribute '{name}'")
        from kernary.torch._export import export

        return export


__all__ = ["accelerate", "custom_op", "export"]
