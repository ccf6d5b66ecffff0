"""Splits a functional ATen graph into parts that Kernary runs, and the ops between them.

Nodes are taken in order. One that translates joins the open part. One that does not is left to
PyTorch, and closes the part if it needs one of its results. Views and sizes belong to neither side:
each side works them out again from their source, so a part's inputs and results are whole tensors,
and a view that leaves the graph still shares its base's memory.
"""

import hashlib
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch.fx import Node
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from kernary.torch._graph import text
from kernary.torch._graph.body import Body, Value, leaves
from kernary.torch._graph.sizes import SYMBOLIC, Unsupported, plain, shape_of
from kernary.torch._graph.table import name_of
from kernary.torch._graph.translate import Translator

# Beside elementwise ops, these are worth decomposing. PyTorch's own kernel is better for the rest.
_DECOMPOSED = set(
    """_log_softmax_backward_data _safe_softmax _softmax_backward_data elu elu_backward
    gelu_backward glu hardtanh_backward leaky_relu_backward mse_loss
    mse_loss_backward native_dropout_backward native_layer_norm_backward select_backward
    sigmoid_backward silu_backward slice_backward softplus tanh_backward threshold_backward tril
    triu""".split()
)
# On a GPU, PyTorch has the vendor's libraries for these.
_FASTER_IN_PYTORCH = {"addmm", "baddbmm", "bmm", "convolution", "mm", "sort", "topk"}
# Keeps a declaration within its limit, however many results there are.
_MOST_NODES = 2000


@dataclass
class Part:
    name: str
    text: str
    # The same computation in PyTorch, from the same tensors.
    fallback: torch.fx.Graph
    device: torch.device
    # The sizes that it takes after its tensors, because none of those has them.
    size_count: int
    # Each result is contiguous, and this permutation gives PyTorch's layout. None if it has it.
    permutations: list[list[int] | None]


def _may_decompose(op: Any) -> bool:
    return name_of(op) in _DECOMPOSED or (bool(name_of(op)) and torch.Tag.pointwise in op.tags)


def _is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return _is_view(node.args[0])
    return bool(name_of(node.target)) and (
        node.target.is_view or name_of(node.target) == "_unsafe_view"
    )


def _is_size(node: Node) -> bool:
    is_number = isinstance(node.meta.get("val"), (*SYMBOLIC, int, float))
    is_arithmetic = not hasattr(node.target, "namespace") and node.target is not operator.getitem
    is_query = name_of(node.target).startswith("sym_")
    return node.op == "call_function" and is_number and (is_arithmetic or is_query)


def _is_derived(node: Node) -> bool:
    return _is_view(node) or _is_size(node)


def _permutation(fake: torch.Tensor) -> list[int]:
    """Gives the dimensions from the outermost in memory to the innermost."""

    def hint(size: Any) -> int:
        known = size.node.hint if isinstance(size, torch.SymInt) else size
        if known is None:
            raise Unsupported
        return int(known)

    if fake.dim() < 2:
        return list(range(fake.dim()))
    strides = [hint(each) for each in fake.stride()]
    sizes = [size.node.hint if isinstance(size, torch.SymInt) else size for size in fake.shape]
    # Of dimensions with one stride, all but the outermost have the size 1.
    return sorted(range(fake.dim()), key=lambda dim: (-strides[dim], sizes[dim] == 1))


class _OpenPart:
    def __init__(self, device: torch.device, fake_mode: Any, sources: dict[Any, Any]) -> None:
        self.device = device
        self.nodes: dict[Node, Any] = {}
        self._sources = sources
        self._body = Body({symbol: "" for symbol in sources}, has_weights=False)
        self._translator = Translator(self._body, fake_mode, _may_decompose)
        self._others: dict[Node, Any] = {}  # Inputs and views.

    def add(self, node: Node) -> None:
        """Raises `Unsupported`, and then leaves only calls that nothing needs."""
        self._body.symbols.update(dict.fromkeys(self._sources, ""))
        for tensor in leaves(node.meta["val"]):
            if isinstance(tensor, torch.Tensor):
                _permutation(tensor)
        result = self._translate(node)
        if isinstance(result, list):
            for user in node.users:
                if user.target is not operator.getitem or (
                    result[user.args[1]] is None and user.users
                ):
                    raise Unsupported
        self.nodes[node] = result

    def _translate(self, node: Node) -> Any:
        args, kwargs = torch.fx.map_arg((node.args, node.kwargs), self._value_of)
        if node.target is operator.getitem:
            return args[0][args[1]]
        return self._translator.call(node.target, args, dict(kwargs), node.meta["val"])

    def _value_of(self, node: Node) -> Any:
        fake = node.meta.get("val")
        if node in self.nodes:
            return self.nodes[node]
        if isinstance(fake, (*SYMBOLIC, int, float)):
            return fake
        if node not in self._others:
            try:
                if not _is_view(node):
                    raise Unsupported
                self._others[node] = self._translate(node)
            except Unsupported:
                is_dense = isinstance(fake, torch.Tensor) and not (fake.is_neg() or fake.is_conj())
                if not is_dense or fake.device != self.device or self.feeds(node):
                    raise
                self._others[node] = Value(fake=fake)
        return self._others[node]

    def feeds(self, node: Node) -> bool:
        """Whether a node cannot be worked out until this part has run."""
        return any(
            x in self.nodes or (_is_derived(x) and self.feeds(x)) for x in node.all_input_nodes
        )

    def _is_read_outside(self, node: Node) -> bool:
        return any(
            self._is_read_outside(user) if _is_derived(user) else user not in self.nodes
            for user in node.users
        )

    def close(self) -> tuple[Part, list[Node], list[sympy.Symbol], list[Node]] | None:
        """Gives the part, the tensors and sizes that it takes, and its results."""
        outputs = [node for node in self.nodes if isinstance(self.nodes[node], Value)]
        outputs = [node for node in outputs if self._is_read_outside(node)]
        if not outputs:
            return None
        orders = [_permutation(node.meta["val"]) for node in outputs]
        results = {}
        for i, (node, order) in enumerate(zip(outputs, orders, strict=True)):
            value = self.nodes[node]
            is_plain = order == sorted(order)
            results[f"y{i}"] = value if is_plain else self._body.call("permute", value, order)

        inputs, symbols = self._needs(outputs)
        places = {self._others[node]: f"x[{i}]" for i, node in enumerate(inputs)}
        calls = self._body.needed(list(results.values()))
        used = [each for call in calls for each in call.operands() if isinstance(each, sympy.Basic)]
        wanted = {symbol for size in used for symbol in size.free_symbols} | symbols
        axes = {
            size: f"size(x[{i}], {dim})"
            for i, node in reversed(list(enumerate(inputs)))
            for dim, size in enumerate(shape_of(node.meta["val"]))
        }
        sizes = [symbol for symbol in self._sources if symbol in wanted and symbol not in axes]
        axes |= {symbol: f"size(x[{len(inputs)}], {dim + 1})" for dim, symbol in enumerate(sizes)}
        ordered = [symbol for symbol in self._sources if symbol in wanted]
        self._body.symbols = {symbol: f"S{i}" for i, symbol in enumerate(ordered)}

        names = text.Names(["x", *results, *self._body.symbols.values()])
        lines = [f"{self._body.symbols[symbol]} = {axes[symbol]}" for symbol in ordered]
        lines += text.statements(self._body, results, names, places.__getitem__)
        digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
        name = f"torch_{digest[:24]}"
        part = Part(
            name,
            text.definition(name, ["Tensor[] x"], list(results), lines),
            self._fallback(inputs, sizes, outputs),
            self.device,
            len(sizes),
            [None if x == sorted(x) else [x.index(dim) for dim in range(len(x))] for x in orders],
        )
        return part, inputs, sizes, outputs

    def _needs(self, outputs: list[Node]) -> tuple[list[Node], set[sympy.Symbol]]:
        """Gives the tensors and the symbols that the results depend on."""
        symbols: set[sympy.Symbol] = set()
        inputs, seen, pending = set(), set(outputs), list(outputs)
        while pending:
            node = pending.pop()
            value = self._others.get(node)
            if isinstance(node.meta.get("val"), (*SYMBOLIC, int, float)):
                symbols |= getattr(plain(node.meta["val"]), "free_symbols", set())
            elif isinstance(value, Value) and not value.op and value.fake is node.meta["val"]:
                inputs.add(node)
            else:
                pending += [each for each in node.all_input_nodes if each not in seen]
                seen.update(node.all_input_nodes)
        return [node for node in self._others if node in inputs], symbols

    def _fallback(self, inputs: list[Node], sizes: list[Any], outputs: list[Node]) -> Any:
        graph = torch.fx.Graph()
        copies = {node: graph.placeholder(f"x{i}") for i, node in enumerate(inputs)}
        known = {symbol: graph.placeholder(f"s{i}") for i, symbol in enumerate(sizes)}
        for node in inputs:
            for dim, size in enumerate(shape_of(node.meta["val"])):
                if isinstance(size, sympy.Symbol) and size not in known:
                    known[size] = graph.call_method("size", (copies[node], dim))

        def copy_of(node: Node) -> Any:
            if node not in copies:
                fake = node.meta.get("val")
                if isinstance(fake, (*SYMBOLIC, int, float)):
                    copies[node] = _evaluate(graph, plain(fake), known)
                else:
                    copies[node] = graph.node_copy(node, copy_of)
            return copies[node]

        needed, pending = set(outputs), list(outputs)
        while pending:
            node = pending.pop()
            if node not in copies and not isinstance(node.meta.get("val"), (*SYMBOLIC, int, float)):
                pending += [each for each in node.all_input_nodes if each not in needed]
                needed.update(node.all_input_nodes)
        for node in self.nodes:
            if node in needed:
                copy_of(node)
        graph.output(tuple(map(copy_of, outputs)))
        return graph


def _evaluate(graph: torch.fx.Graph, number: Any, known: dict[Any, Node]) -> Any:
    if not isinstance(number, sympy.Basic):
        return number
    tracer = torch.fx.proxy.GraphAppendingTracer(graph)
    proxies = {symbol: torch.fx.Proxy(node, tracer) for symbol, node in known.items()}
    return sympy_interp(PythonReferenceAnalysis, proxies, number).node


def partition(
    module: torch.fx.GraphModule, runner: Callable[[Part], Callable[..., Any]]
) -> torch.fx.GraphModule:
    """Gives a module in which each part is one call of what `runner` made for it."""
    graph = torch.fx.Graph()
    copies: dict[Node, Node] = {}
    # Where each symbol's value can be read: a node, and a dimension if that is a tensor.
    sources: dict[sympy.Symbol, tuple[Node, int | None]] = {}
    part: _OpenPart | None = None

    def copy_of(node: Node) -> Node:
        if node not in copies:
            copies[node] = graph.node_copy(node, copy_of)
        return copies[node]

    def size_of(symbol: sympy.Symbol) -> Node:
        node, dim = sources[symbol]
        return copy_of(node) if dim is None else graph.call_method("size", (copy_of(node), dim))

    def close() -> None:
        nonlocal part
        closed, part = part and part.close(), None
        if closed:
            made, inputs, sizes, outputs = closed
            arguments = (*map(copy_of, inputs), *map(size_of, sizes))
            results = graph.call_function(runner(made), arguments)
            for i, node in enumerate(outputs):
                copies[node] = graph.call_function(operator.getitem, (results, i))

    def joins(node: Node) -> bool:
        nonlocal part
        if node.target is operator.getitem:
            if part is None or node.args[0] not in part.nodes:
                return False
            part.nodes[node] = part.nodes[node.args[0]][node.args[1]]
            return True
        fake: Any = next(leaves(node.meta.get("val")), None)
        if not _is_candidate(node, fake):
            return False
        if part and (part.device != fake.device or len(part.nodes) >= _MOST_NODES):
            close()
        part = part or _OpenPart(fake.device, fake.fake_mode, sources)
        try:
            part.add(node)
        except Unsupported:
            return False
        return True

    _restate_conversions(module.graph)
    for node in _in_order(module.graph):
        if _is_derived(node) or joins(node):
            continue
        if part and (part.feeds(node) or node.op == "output" or _writes(node)):
            close()
        copy_of(node)
        fake = node.meta.get("val")
        sizes = (
            enumerate(shape_of(fake)) if isinstance(fake, torch.Tensor) else [(None, plain(fake))]
        )
        for dim, size in sizes:
            if isinstance(size, sympy.Symbol) and size.is_integer and size.is_nonnegative:
                sources.setdefault(size, (node, dim))
    return torch.fx.GraphModule(module, graph)


def _restate_conversions(graph: torch.fx.Graph) -> None:
    """Dynamo turns dynamic floats into tensors with an op that is not ATen's."""
    conversion = torch.ops.prims.convert_element_type.default
    for node in graph.nodes:
        if node.target is conversion:
            node.target = torch.ops.aten._to_copy.default
            node.args, node.kwargs = node.args[:1], {"dtype": node.args[1]}


def _in_order(graph: torch.fx.Graph) -> list[Node]:
    """Puts the items of a tuple right after it, so that a part never closes between them."""
    order: dict[Node, None] = {}
    for node in graph.nodes:
        order[node] = None
        order.update((user, None) for user in node.users if user.target is operator.getitem)
    return list(order)


def _writes(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def _is_candidate(node: Node, fake: Any) -> bool:
    name = name_of(node.target)
    if not name or _writes(node) or not hasattr(fake, "fake_mode"):
        return False
    # What an empty tensor holds does not matter, and its strides may.
    if (
        "empty" in name
        or torch.Tag.nondeterministic_seeded in node.target.tags
        and "attention" not in name
    ):
        return False
    if fake.device.type == "cuda":
        return name not in _FASTER_IN_PYTORCH and "attention" not in name
    return bool(fake.device.type == "cpu")
