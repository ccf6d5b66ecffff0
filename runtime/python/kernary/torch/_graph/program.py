"""Translates a whole `ExportedProgram`."""

import operator
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node

from kernary import _core
from kernary._errors import Error
from kernary.torch import _custom_op
from kernary.torch._graph import patterns
from kernary.torch._graph.body import Body, Value, constant, leaves, mapped
from kernary.torch._graph.mutation import Writes, find_writes, written_by
from kernary.torch._graph.sizes import SYMBOLIC, Unsupported, plain
from kernary.torch._graph.table import Call, name_of
from kernary.torch._graph.translate import FoldingTranslator, require_plain

# The graph's declaration and checks say as much.
_IGNORED = {"_assert_tensor_metadata", "sym_constrain_range", "sym_constrain_range_for_size"}


def prepare(program: torch.export.ExportedProgram) -> tuple[torch.export.ExportedProgram, Writes]:
    """Functionalizes a program if it must be, and says which of its ops write."""
    modules = program.graph_module.modules()
    has_autocast = any(
        getattr(node.target, "__name__", "") == "wrap_with_autocast" and node.args[2]
        for module in modules
        for node in module.graph.nodes
    )
    writes = None if has_autocast else find_writes(program.graph_module, set(arguments_of(program)))
    if writes is None:
        return program.run_decompositions({}), Writes()
    return program, writes


def arguments_of(program: torch.export.ExportedProgram) -> list[Node]:
    """Gives the placeholders of the model's flattened arguments, tensors or not."""
    pairs = zip(_placeholders(program), program.graph_signature.input_specs, strict=True)
    return [node for node, spec in pairs if spec.kind == InputKind.USER_INPUT]


def constants_of(program: torch.export.ExportedProgram) -> dict[Node, tuple[str, Any]]:
    """Gives the name and value of each parameter, buffer and constant."""
    stored = program.state_dict | program.constants
    pairs = zip(_placeholders(program), program.graph_signature.input_specs, strict=True)
    return {node: (spec.target, stored[spec.target]) for node, spec in pairs if spec.target}


def _placeholders(program: torch.export.ExportedProgram) -> list[Node]:
    return [node for node in program.graph.nodes if node.op == "placeholder"]


class ProgramTranslator:
    def __init__(self, program: torch.export.ExportedProgram, writes: Writes, body: Body) -> None:
        self.body = body
        # The user's own ops that the graph calls, by name.
        self.custom_ops: dict[str, _core.Op] = {}
        self._program = program
        self._writes = writes
        self._problems: list[tuple[str, str]] = []
        fakes = (node.meta.get("val") for node in program.graph.nodes)
        fake_mode = next(each.fake_mode for each in fakes if hasattr(each, "fake_mode"))
        self._translator = FoldingTranslator(body, fake_mode, lambda op: True)

    def run(self, parameters: dict[Node, Value]) -> list[Any]:
        """Gives the model's flattened outputs, and marks the parameters that it changes."""
        signature = self._program.graph_signature
        changed = set(signature.user_inputs_to_mutate.values())
        for node, value in parameters.items():
            value.is_mutable = node in self._writes.bases or node.name in changed
        given: dict[Node, Any] = dict(parameters)
        for node, (name, tensor) in constants_of(self._program).items():
            if isinstance(tensor, torch.Tensor):
                given[node] = constant(tensor.detach(), name)
        inputs = [given.get(node, node.meta.get("val")) for node in _placeholders(self._program)]
        outputs = self._run(self._program.graph_module, inputs)

        results, updates = [], []
        by_name = {node.name: value for node, value in parameters.items()}
        for spec, value in zip(signature.output_specs, outputs, strict=True):
            # It must be read before the parameters are written.
            if changed and isinstance(value, Value) and value.is_mutable:
                value = self.body.copy(value)
            if spec.kind == OutputKind.USER_OUTPUT:
                results.append(value)
            elif spec.kind == OutputKind.USER_INPUT_MUTATION:
                updates.append((by_name[spec.target], value))
            elif spec.kind != OutputKind.TOKEN:
                remedy = "pass it as an argument, or call eval() on the model"
                self._problems.append((f"a change to {spec.target}", remedy))
        if self._problems:
            raise Error(_report(self._problems))
        for parameter, value in updates:
            self.body.write("copy", value, out=parameter)
        patterns.merge_projections(self.body, [each for each in results if isinstance(each, Value)])
        return results

    def _run(self, module: torch.fx.GraphModule, inputs: Sequence[Any]) -> Any:
        values: dict[Node, Any] = {}
        remaining = iter(inputs)
        for node in module.graph.nodes:
            args, kwargs = torch.fx.map_arg((node.args, node.kwargs), values.__getitem__)
            if node.op == "output":
                return args[0]
            if node.op == "placeholder":
                values[node] = next(remaining)
            elif node.op == "get_attr":
                values[node] = operator.attrgetter(node.target)(module)
            else:
                values[node] = self._translate_or_note(node, args, dict(kwargs))

    def _translate_or_note(self, node: Node, args: Any, kwargs: dict[str, Any]) -> Any:
        fake = node.meta.get("val")
        try:
            value = self._translate(node, args, kwargs, fake)
        except Unsupported as refusal:
            source = node.args[0] if node.target is operator.getitem else node
            why = f" ({refusal})" if str(refusal) else ""
            self._problems.append((f"{_name(source.target)}{why}", _source_line(source)))
            # The rest is still translated, so that every problem is reported, and only once.
            sizes = [
                each.shape if isinstance(each, torch.Tensor) else each for each in leaves(fake)
            ]
            for size in leaves(mapped(plain, sizes)):
                for symbol in getattr(size, "free_symbols", ()):
                    self.body.symbols.setdefault(symbol, "unknown")
            value = mapped(lambda x: Value(fake=x) if isinstance(x, torch.Tensor) else x, fake)
        if node in self._writes.bases:
            value = self.body.copy(value)
            value.is_mutable = True
        return value

    def _translate(self, node: Node, args: Any, kwargs: dict[str, Any], fake: Any) -> Any:
        op, name = node.target, name_of(node.target)
        if op is operator.getitem:
            if args[0][args[1]] is None and fake is not None and node.users:
                raise Unsupported(f"Kernary does not compute its result {args[1]}")
            return args[0][args[1]]
        if name in _IGNORED:
            return None
        if name == "_assert_scalar":
            return self.body.check(plain(args[0]))
        if name.startswith("sym_") or (
            not hasattr(op, "namespace") and not isinstance(fake, torch.Tensor)
        ):
            return self._number(op, args, fake)
        if _name(op) in ("wrap_with_set_grad_enabled", "wrap_with_autocast"):
            at = next(i for i, each in enumerate(args) if isinstance(each, torch.fx.GraphModule))
            return self._run(args[at], args[at + 1 :])
        if custom := _custom_op.REGISTERED.get(getattr(getattr(op, "_schema", None), "name", "")):
            return self._call_custom_op(custom, node, args, kwargs, fake)
        value = self._translator.call(op, args, kwargs, fake)
        if node not in self._writes.writers:
            return value
        target = args[0]
        if self.body.made_by(value, "index_put")[:1] == (target,):
            self.body.write("index_put", *value.args, **value.kwargs, out=target)
        else:
            self.body.write("copy", value, out=target)
        return target

    @staticmethod
    def _number(op: Any, args: Any, fake: Any) -> Any:
        """A number that PyTorch left open is known if it comes from constants."""
        if name_of(op) in ("sym_stride", "sym_storage_offset"):
            raise Unsupported("Kernary chooses its own layouts")
        if any(
            isinstance(x, SYMBOLIC) or (isinstance(x, Value) and x.constant is None) for x in args
        ):
            return fake
        return op(*(each.constant if isinstance(each, Value) else each for each in args))

    def _call_custom_op(self, op: _core.Op, node: Node, args: Any, kwargs: Any, fake: Any) -> Any:
        call = Call(self.body, node.target, args, kwargs, fake)
        for tensor in leaves(fake):
            if tensor is not None:
                require_plain(tensor)
        self.custom_ops[op.name] = op
        required = [each.name for each in call.parameters if not each.has_default_value()]
        given = call.options(*call.arguments) | {name: call.arguments[name] for name in required}
        given = {name: given[name] for name in call.arguments if name in given and name != "device"}
        emit = self.body.write if written_by(node) else self.body.call
        result = emit(op.name, **given)
        if isinstance(fake, torch.Tensor):
            result.fake = fake
            return result
        items = [self.body.call("[]", result, i) for i in range(len(fake or ()))]
        for item, traced in zip(items, fake or (), strict=True):
            item.fake = traced
        return items


def _name(op: Any) -> str:
    return str(op) if isinstance(op, torch._ops.OpOverload) else getattr(op, "__name__", str(op))


def _source_line(node: Node) -> str:
    """Gives the innermost line that is not PyTorch's own."""
    trace = node.meta.get("stack_trace") or ""
    frames = re.findall(r'File "(.*)", line (\d+), in .*(?:\n {4}(.*))?', trace)
    own = [frame for frame in frames if not frame[0].startswith(torch.__path__[0] + "/")]
    if not frames:
        return "at an unknown line"
    file, line, code = (own or frames)[-1]
    return f"{file}:{line}: {code.strip()}".rstrip(": ")


def _report(problems: list[tuple[str, str]]) -> str:
    lines = [f"  {what}\n    {where}" for what, where in dict.fromkeys(problems)]
    remedy = (
        "Use other ops, or your own through kernary.torch.custom_op. "
        'torch.compile(backend="kernary") leaves such ops to PyTorch.'
    )
    return "\n".join(["export: Kernary cannot run these parts of the model:", *lines, remedy])
