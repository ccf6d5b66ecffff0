"""Finds out whether a program holds for sizes of 1 and 0.

PyTorch traces as if every dynamic size were at least 2, and records no guard for that. So the
program is run at the smaller sizes. Each tensor must have the shape that was traced, and the
results must be those of the model, which may have branched on a size.
"""

import contextlib
import warnings
from typing import Any

import sympy
import torch
from torch.utils import _pytree as pytree

from kernary.torch._graph.body import leaves
from kernary.torch._graph.program import arguments_of, constants_of
from kernary.torch._graph.sizes import shape_of

Sizes = dict[sympy.Symbol, int]


class _WrongShape(Exception):
    pass


class _ShapeChecker(torch.fx.Interpreter):  # type: ignore[misc]
    def __init__(self, module: torch.fx.GraphModule, sizes: Sizes) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self._sizes = {symbol: sympy.Integer(size) for symbol, size in sizes.items()}
        self._known: dict[Any, Any] = {}

    def evaluate(self, size: Any) -> Any:
        if size not in self._known:
            self._known[size] = sympy.sympify(size).xreplace(self._sizes)
        return self._known[size]

    def run_node(self, node: torch.fx.Node) -> Any:
        result = super().run_node(node)
        for real, fake in zip(leaves(result), leaves(node.meta.get("val")), strict=False):
            if isinstance(real, torch.Tensor) and isinstance(fake, torch.Tensor):
                traced = [self.evaluate(size) for size in shape_of(fake)]
                if all(size.is_number for size in traced) and list(real.shape) != traced:
                    raise _WrongShape
        return result


def smallest_sizes(
    program: torch.export.ExportedProgram, model: Any, lowest: Sizes, example: Sizes
) -> Sizes:
    """Gives each symbol's least value. `lowest` has those that the program was exported for."""
    least = {symbol: 1 if size <= 2 else size for symbol, size in lowest.items()}
    if program.example_inputs is None:
        return least
    for symbol in [each for each in least if least[each] == 1]:
        if _holds(program, model, example | {symbol: 1}) is False:
            least[symbol] = 2
        elif lowest[symbol] == 0 and _holds(program, model, example | {symbol: 0}):
            least[symbol] = 0
    ones = {symbol: 1 for symbol, size in least.items() if size <= 1}
    if len(ones) > 1 and _holds(program, model, example | ones) is False:
        least |= dict.fromkeys(ones, 2)
    return least


def _holds(program: torch.export.ExportedProgram, model: Any, sizes: Sizes) -> bool | None:
    """Gives None if that is unknown, as when cutting the example short makes an index too large."""
    checker = _ShapeChecker(program.graph_module, sizes)
    examples, structure = pytree.tree_flatten(program.example_inputs)
    nodes = arguments_of(program)

    def inputs() -> list[Any]:
        return [
            each[tuple(slice(int(checker.evaluate(n))) for n in shape_of(node.meta["val"]))].clone()
            if isinstance(each, torch.Tensor)
            else each
            for each, node in zip(examples, nodes, strict=True)
        ]

    expected = actual = None
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with contextlib.suppress(Exception):
            args, kwargs = pytree.tree_unflatten(inputs(), structure)
            expected = None if model is None else pytree.tree_leaves(model(*args, **kwargs))
        try:
            given = {node: value for node, (_, value) in constants_of(program).items()}
            given |= dict(zip(nodes, inputs(), strict=True))
            actual = checker.run(*(given[n] for n in program.graph.find_nodes(op="placeholder")))
        except _WrongShape:
            return False
        except Exception:
            return None if expected is None else False
    if expected is None:
        return True if model is None else None
    # Any changed arguments come first.
    actual = actual[len(actual) - len(program.graph_signature.user_outputs) :]
    return len(actual) == len(expected) and all(map(_is_close, actual, expected))


def _is_close(a: Any, b: Any) -> bool:
    if not (isinstance(a, torch.Tensor) and isinstance(b, torch.Tensor)):
        return not isinstance(a, torch.Tensor) and not isinstance(b, torch.Tensor)
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    if not a.is_floating_point() or a.numel() == 0:
        return bool(torch.equal(a, b))
    # The model may take another path to the same result, such as attention with no mask.
    scale = float(b.nan_to_num(0, 0, 0).abs().max())
    tolerance = scale * (1e-4 if a.element_size() >= 4 else 5e-2)
    return bool(torch.allclose(a, b, rtol=0, atol=tolerance, equal_nan=True))
