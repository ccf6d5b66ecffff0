"""Decides how a program's in-place ops are translated.

Most change a tensor whose old value is never read again, and so are ordinary ops. Others write
through views, which the graph language can say as it is. The rest need PyTorch's
functionalization, which takes seconds, and turns a write to a slice into a copy of the whole.
"""

import operator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Node

from kernary.torch._graph.table import name_of
from kernary.torch._graph.translate import functional_form, may_alias

# These give views in both PyTorch and Kernary, whatever the strides.
_VIEWS = set(
    """alias chunk detach narrow permute select slice split split_with_sizes squeeze t transpose
    unbind unsqueeze""".split()
)
_READ_NO_DATA = {"_assert_tensor_metadata", "sym_size", "sym_numel", "sym_stride"}


@dataclass
class Writes:
    # The in-place ops that must really write.
    writers: set[Node] = field(default_factory=set)
    # The tensors whose memory they write.
    bases: set[Node] = field(default_factory=set)


def written_by(node: Node) -> list[Node]:
    if not isinstance(node.target, torch._ops.OpOverload) or not node.target._schema.is_mutable:
        return []
    parameters = node.target._schema.arguments
    given = dict(zip((each.name for each in parameters), node.args, strict=False)) | node.kwargs
    targets: list[Node] = []
    for parameter in parameters:
        if parameter.alias_info and parameter.alias_info.is_write:
            torch.fx.map_arg(given.get(parameter.name), targets.append)
    return targets


def find_writes(module: torch.fx.GraphModule, arguments: set[Node]) -> Writes | None:
    """Gives None if the program must be functionalized."""
    if any(
        written_by(n) for each in module.modules() if each is not module for n in each.graph.nodes
    ):
        return None
    position = {node: i for i, node in enumerate(module.graph.nodes)}
    writes, dynamic = Writes(), set(arguments)
    base: dict[Node, Node] = {}  # The tensor that each is certainly a view of.
    aliases: dict[Node, list[Node]] = {}  # Those that may share memory have one list.

    def is_read_after(node: Node, writer: Node) -> bool:
        readers = (user for user in node.users if name_of(user.target) not in _READ_NO_DATA)
        return node.op == "placeholder" or any(position[x] > position[writer] for x in readers)

    for node in module.graph.nodes:
        base[node], aliases[node] = node, [node]
        if not dynamic.isdisjoint(node.all_input_nodes):
            dynamic.add(node)
        targets = written_by(node)
        live = [x for target in targets for x in aliases[target] if is_read_after(x, node)]
        is_aten = bool(name_of(node.target))
        if targets and is_aten and functional_form(node.target) is None:
            return None
        if targets and (live or not is_aten):
            bases = {base[target] for target in targets}
            is_state = any(each.op == "placeholder" and each not in arguments for each in bases)
            # Once functionalized, a write that only builds a constant is made at export.
            if is_state or node not in dynamic or torch.Tag.inplace_view in node.target.tags:
                return None
            if any(base[each] not in bases for each in live):
                return None
            writes.writers.add(node)
            writes.bases |= bases
            dynamic.update(each for target in targets for each in aliases[target])
            if is_aten:
                base[node] = base[targets[0]]
                _join(aliases, node, targets[0])
        elif node.op == "call_function" and not targets and _is_alias(node):
            viewer = node.args[0] if node.target is operator.getitem else node
            if name_of(viewer.target) in _VIEWS:
                base[node] = base[node.args[0]]
            for source in node.all_input_nodes:
                if isinstance(source.meta.get("val"), torch.Tensor | list | tuple):
                    _join(aliases, node, source)
    return writes


def _is_alias(node: Node) -> bool:
    source: Any = node.args[0] if node.target is operator.getitem else node
    return may_alias(source.target)


def _join(aliases: dict[Node, list[Node]], a: Node, b: Node) -> None:
    fewer, more = sorted((aliases[a], aliases[b]), key=len)
    if fewer is not more:
        more += fewer
        aliases.update(dict.fromkeys(fewer, more))
