"""Translates one ATen call: by its rule, or else through PyTorch's decomposition of it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_python_dispatcher
from torch.utils._python_dispatch import TorchDispatchMode

from kernary.torch._graph import rules  # noqa: F401
from kernary.torch._graph.body import Body, Value, constant, leaves, mapped
from kernary.torch._graph.sizes import SYMBOLIC, Unsupported, no_new_guards, plain
from kernary.torch._graph.table import Call, name_of, rule_for
from kernary.torch._graph.text import DTYPE_NAMES

_MOST_DIMENSIONS = 16
# Ops that may return their argument, although their schemas do not say so.
_UNDECLARED_ALIASES = {"type_as", "_unsafe_view"} | {
    f"{kind}dropout" for kind in ("", "feature_", "alpha_", "feature_alpha_")
}


def may_alias(op: Any) -> bool:
    """Whether a result of the op may share memory with an argument."""
    if not isinstance(op, torch._ops.OpOverload):
        return True
    if any(result.alias_info for result in op._schema.returns):
        return True
    return name_of(op) in _UNDECLARED_ALIASES or (rule_for(op) is None and _is_composite(op))


def _is_composite(op: Any) -> bool:
    key = torch._C.DispatchKey.CompositeImplicitAutograd
    return bool(op.has_kernel_for_dispatch_key(key))


@functools.cache
def functional_form(op: Any) -> Any:
    """Gives `add` for `add_`, or None if there is no such op."""

    def types(overload: Any) -> list[str]:
        return [str(each.type) for each in overload._schema.arguments]

    name = name_of(op)
    if not name.endswith("_"):
        return None
    packet = getattr(torch.ops.aten, f"__{name[3:]}" if name.endswith("__") else name[:-1], None)
    overloads = (getattr(packet, each) for each in packet.overloads()) if packet else ()
    return next((each for each in overloads if types(each) == types(op)), None)


def require_plain(tensor: torch.Tensor) -> None:
    dtype = tensor.dtype
    is_storage_only = dtype.is_floating_point and dtype.itemsize == 1
    if dtype not in DTYPE_NAMES or dtype.is_complex or is_storage_only:
        raise Unsupported(f"it has a tensor of {dtype}")
    if tensor.layout != torch.strided or tensor.is_nested or tensor.dim() > _MOST_DIMENSIONS:
        raise Unsupported("it has a tensor that is sparse or nested, or has too many dimensions")


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.steps: list[tuple[Any, Any, Any, Any]] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **kwargs or {})
        if op._schema.is_mutable or any(isinstance(x, torch.Tensor) for x in leaves(result)):
            self.steps.append((op, args, kwargs or {}, result))
        return result


class Translator:
    """Adds calls to a body. Arguments and results are values, numbers and lists of them."""

    def __init__(self, body: Body, fake_mode: Any, may_decompose: Callable[[Any], bool]) -> None:
        self.body = body
        self._fake_mode = fake_mode
        self._may_decompose = may_decompose
        self._decomposing: list[Any] = []

    def call(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any], fake: Any) -> Any:
        """`fake` is the result that PyTorch traced. A mutating op gives its new value."""
        if not isinstance(op, torch._ops.OpOverload):
            raise Unsupported
        if op._schema.is_mutable:
            return self._call_functional_form(op, args, kwargs, fake)
        tensors = [each.fake for each in leaves([args, kwargs]) if isinstance(each, Value)]
        for tensor in [*tensors, *leaves(fake)]:
            if isinstance(tensor, torch.Tensor):
                require_plain(tensor)
            elif tensor is not None:
                raise Unsupported("it reads a number from a tensor")
        try:
            result = (rule_for(op) or _no_rule)(Call(self.body, op, args, kwargs, fake))
        except Unsupported as refusal:
            if str(refusal):
                raise
            result = self._decompose(op, args, kwargs)
        values = []
        for value, traced in zip(leaves(result), leaves(fake), strict=True):
            if value is not None and value.fake is None:
                value.fake = traced
            is_snapshot = value is not None and value.is_mutable and not may_alias(op)
            values.append(self.body.copy(value) if is_snapshot else value)
        return values if isinstance(fake, list | tuple) else values[0]

    def _call_functional_form(self, op: Any, args: Any, kwargs: Any, fake: Any) -> Any:
        functional = functional_form(op)
        if functional is None:
            raise Unsupported
        _, result = self._trace(functional, *self._fakes([args, kwargs]))
        value = self.call(functional, args, kwargs, result)
        if result.dtype == fake.dtype:
            return value
        return self.call(torch.ops.aten._to_copy.default, [value], {"dtype": fake.dtype}, fake)

    def _fakes(self, tree: Any) -> Any:
        def fake_of(item: Any) -> Any:
            if not isinstance(item, Value):
                return item
            if item.constant is None:
                return item.fake
            return self._fake_mode.from_tensor(item.constant, static_shapes=True)

        return mapped(fake_of, tree)

    def _trace(self, function: Any, args: Any, kwargs: Any) -> tuple[list[Any], Any]:
        no_guards = no_new_guards(self._fake_mode.shape_env)
        recorder = _Recorder()
        try:
            with self._fake_mode, enable_python_dispatcher(), no_guards, torch.no_grad(), recorder:
                result = function(*args, **kwargs)
        except Exception as error:
            raise Unsupported from error
        if result is NotImplemented:
            raise Unsupported
        return recorder.steps, result

    def _decompose(self, op: Any, args: Any, kwargs: Any) -> Any:
        if op in self._decomposing or not (self._decomposing or self._may_decompose(op)):
            raise Unsupported
        functions = [op.decompose] if _is_composite(op) else []
        functions += filter(None, [decomposition_table.get(op), getattr(op, "impl_aten", None)])
        refusal = Unsupported()
        self._decomposing.append(op)
        try:
            for function in functions:
                try:
                    return self._inline(function, args, kwargs)
                except Unsupported as error:
                    refusal = refusal if str(refusal) else error
        finally:
            self._decomposing.pop()
        raise refusal

    def _inline(self, function: Any, args: Any, kwargs: Any) -> Any:
        def value_of(item: Any) -> Any:
            if not isinstance(item, torch.Tensor):
                return item
            if id(item) not in values and type(item) is torch.Tensor:
                return self.literal(item)
            if values.get(id(item)) is None:
                raise Unsupported
            return values[id(item)]

        fakes = self._fakes([args, kwargs])
        pairs = zip(leaves(fakes), leaves([args, kwargs]), strict=True)
        values = {id(fake): value for fake, value in pairs}
        seen = [each for each in leaves(fakes) if isinstance(each, torch.Tensor)]
        arguments = {each.untyped_storage()._cdata for each in seen}
        steps, result = self._trace(function, *fakes)
        for op, step_args, step_kwargs, fake in steps:
            made = self.call(op, mapped(value_of, step_args), mapped(value_of, step_kwargs), fake)
            if op._schema.is_mutable:
                storage = fake.untyped_storage()._cdata
                if storage in arguments or torch.Tag.inplace_view in op.tags:
                    raise Unsupported
                # The other views of that memory are now out of date.
                values |= {id(x): None for x in seen if x.untyped_storage()._cdata == storage}
            values |= dict(zip(map(id, leaves(fake)), leaves(made), strict=True))
            seen += [each for each in leaves(fake) if each is not None]
        if isinstance(result, torch.Tensor):
            return value_of(result)
        return [values.get(id(each)) for each in result]

    def literal(self, tensor: torch.Tensor) -> Value:
        """Gives a tensor that a decomposition has made from Python's numbers."""
        if tensor.dim() != 0:
            raise Unsupported
        value = self.body.scalar(tensor.item(), tensor.dtype)
        value.fake = self._fake_mode.from_tensor(tensor)
        return value


def _no_rule(call: Call) -> Any:
    raise Unsupported


class FoldingTranslator(Translator):
    """Also computes, with PyTorch, all that depends only on constants."""

    def call(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any], fake: Any) -> Any:
        given = mapped(plain, [args, kwargs])
        values = [each for each in leaves(given) if isinstance(each, Value)]
        is_known = all(each.constant is not None for each in values) and not any(
            isinstance(each, SYMBOLIC) or hasattr(each, "free_symbols") for each in leaves(given)
        )
        if not is_known or not _is_foldable(op):
            return super().call(op, args, kwargs, fake)
        real_args, real_kwargs = mapped(lambda x: x.constant if isinstance(x, Value) else x, given)
        with torch.no_grad():
            result = op(*real_args, **real_kwargs)
        name = f"{values[0].name[:120]}.{op._opname}" if values else op._opname

        def value_of(item: Any) -> Any:
            if not isinstance(item, torch.Tensor):
                return item
            if "empty" in op._opname:
                item.zero_()
            return next((each for each in values if each.constant is item), constant(item, name))

        return mapped(value_of, result)

    def literal(self, tensor: torch.Tensor) -> Value:
        return constant(tensor, "literal")


def _is_foldable(op: Any) -> bool:
    if not isinstance(op, torch._ops.OpOverload) or op._schema.is_mutable:
        return False
    # Attention is tagged as random for its dropout, which its rule refuses.
    return torch.Tag.nondeterministic_seeded not in op.tags
