"""Every ATen overload that `accelerate` takes over, beside PyTorch's own kernel."""

import copy

import pytest
import torch
from torch.utils._pytree import tree_leaves

import kernary
from kernary.torch._routes import routes

pytestmark = pytest.mark.usefixtures("adapter")

BY_NAME = {
    "condition": lambda: torch.rand(3, 4) < 0.5,
    "mask": lambda: torch.rand(3, 4) < 0.5,
    "normalized_shape": lambda: [4],
    "rounding_mode": lambda: "floor",
    "amsgrad": lambda: True,
    "half_to_float": lambda: False,
}


def sample(route, argument, device):
    """Values from 1 to 2, which are in every op's domain."""

    def tensor(*sizes):
        values = torch.rand(sizes, device=device) + 1
        return (values * 9).int() if "bitwise" in route.op else values

    kind, is_foreach = str(argument.type), route.name.startswith("aten::_f")
    if argument.name in BY_NAME:
        value = BY_NAME[argument.name]()
        return value.to(device) if isinstance(value, torch.Tensor) else value
    if route.op == "adamw":
        if argument.name == "state_steps":
            return [torch.ones((), device=device), torch.ones((), device=device)]
        if kind == "float":
            return 0.1
    if kind == "List[Tensor]":
        return [tensor(3, 4), tensor(5)]
    if kind == "Tensor" and (is_foreach or argument.name == "value"):
        return tensor()
    if kind == "Tensor" or (kind == "Optional[Tensor]" and argument.name in ("min", "max")):
        return tensor(3, 4)
    if kind == "Optional[Tensor]" and argument.name in ("weight", "bias"):
        return tensor(4)
    if "number" in kind:
        return 3 if "bitwise" in route.op else 1.5
    if argument.name == "dim":
        return [1] if "List" in kind else 1
    if argument.has_default_value():
        return argument.default_value
    return {"int": 1, "bool": False}[kind]


def call(overload, arguments):
    schema = overload._schema.arguments
    named = {each.name: arguments[each.name] for each in schema if each.kwarg_only}
    return overload(*(arguments[each.name] for each in schema if not each.kwarg_only), **named)


def arguments_for(route, overload, device):
    schema = overload._schema.arguments
    arguments = {each.name: sample(route, each, device) for each in schema if not each.is_out}
    if schema[-1].is_out:
        packet = getattr(torch.ops.aten, route.name.removeprefix("aten::"))
        named = {each.name: arguments[each.name] for each in schema[:-1] if each.kwarg_only}
        result = packet(*(arguments[each.name] for each in schema if not each.kwarg_only), **named)
        arguments[schema[-1].name] = torch.utils._pytree.tree_map(torch.zeros_like, result)
    return arguments


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_every_route_is_served_and_does_what_pytorch_does(cache, device, subtests):
    cases = []
    for route in routes():
        packet = getattr(torch.ops.aten, route.name.removeprefix("aten::"))
        overload = getattr(packet, route.overload or "default")
        theirs = arguments_for(route, overload, device)
        ours = copy.deepcopy(theirs)
        cases.append((overload, ours, theirs, call(overload, theirs)))
    assert len(cases) > 300

    results = []
    with kernary.torch.accelerate(cache):
        for overload, ours, _, _ in cases:
            versions = [leaf._version for leaf in tensors_in(ours)]
            before = cache.stats()
            result = call(overload, ours)
            after = cache.stats()
            counts = [after[name] - before[name] for name in ("hits", "misses", "fallbacks")]
            results.append((result, counts, versions))

    for (overload, ours, theirs, expected), (result, counts, versions) in zip(
        cases, results, strict=True
    ):
        with subtests.test(str(overload)):
            assert counts in ([1, 0, 0], [0, 1, 0])
            torch.testing.assert_close(result, expected, check_stride=True)
            torch.testing.assert_close(tensors_in(ours), tensors_in(theirs))
            for our, their, version in zip(
                tensors_in(ours), tensors_in(theirs), versions, strict=True
            ):
                assert our._version > version or their._version == 0


def tensors_in(arguments):
    return [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, torch.Tensor)]
