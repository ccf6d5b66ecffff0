"""Kernary inside PyTorch: under an unchanged model, or as a custom op."""

from kernary.torch._accelerate import accelerate
from kernary.torch._custom_op import custom_op

__all__ = ["accelerate", "custom_op"]
