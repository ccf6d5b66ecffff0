"""Every ATen overload that `accelerate` takes over, beside PyTorch's own kernel.

A program must not be able to tell them apart by values, dtypes, strides, errors or warnings.
KERNARY_TEST_THOROUGH=1 tries ten times as many random calls.
"""

import itertools
import os
import random
import warnings
from typing import NamedTuple

import pytest
import torch
from torch.testing._internal import common_methods_invocations as op_tables
from torch.utils._pytree import tree_leaves, tree_map

import kernary
from kernary.torch._routes import RULES, routes

pytestmark = pytest.mark.usefixtures("adapter")

ROUNDS = 10 if os.environ.get("KERNARY_TEST_THOROUGH") == "1" else 1
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
DTYPES = [torch.bool, torch.uint8, torch.int8, torch.int32, torch.int64, *FLOATS]
RARE_DTYPES = [torch.complex64, torch.uint16, torch.float8_e4m3fn]
NUMBERS = [True, False, 0, 1, 2, -1, 300, 2**40, 0.5, 2.0, -1.5, 1e6, -1e39, float("inf"), 1j]
OPS = sorted({route.op.removeprefix("foreach_") for route in routes()})


class Call(NamedTuple):
    function: object
    positional: list
    named: dict

    def __str__(self):
        def brief(value):
            is_tensor = isinstance(value, torch.Tensor) and value.layout == torch.strided
            return f"{value.dtype}{list(value.shape)}/{value.stride()}" if is_tensor else value

        return f"{self.function}{tree_map(brief, (self.positional, self.named))}"


class Outcome(NamedTuple):
    error: tuple | None
    warnings: list
    result: object
    arguments: list


def tensors_in(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def copies_of(value):
    """With the same strides, and the same sharing of memory."""
    storages = {}

    def copy(tensor):
        if not isinstance(tensor, torch.Tensor) or tensor.layout != torch.strided:
            return tensor
        storage = tensor.untyped_storage()
        own = storages.setdefault(storage._cdata, storage.clone())
        blank = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
        return blank.set_(own, tensor.storage_offset(), tensor.shape, tensor.stride())

    return tree_map(copy, value)


def outcomes_of(calls, cache=None):
    """With a cache, under `accelerate`, and with whether Kernary served each call."""
    prepared = [(call.function, *copies_of((call.positional, call.named))) for call in calls]
    outcomes, served = [], []
    with kernary.torch.accelerate(cache) if cache else warnings.catch_warnings():
        for function, positional, named in prepared:
            before = cache and cache.stats()
            result = error = None
            with warnings.catch_warnings(record=True) as seen:
                warnings.simplefilter("always")
                try:
                    result = function(*positional, **named)
                except Exception as raised:
                    error = (type(raised), str(raised))
            said = [str(each.message) for each in seen]
            outcomes.append(Outcome(error, said, result, tensors_in((positional, named))))
            served.append(cache and cache.stats()["fallbacks"] == before["fallbacks"])
    return outcomes, served


@pytest.fixture(autouse=True)
def every_warning():
    torch.set_warn_always(True)
    yield
    torch.set_warn_always(False)


def assert_alike(ours, theirs):
    assert (ours.error, ours.warnings) == (theirs.error, theirs.warnings)
    if theirs.error:
        return
    dtypes = {tensor.dtype for tensor in tensors_in((theirs.result, theirs.arguments))}
    # PyTorch rounds 16-bit floats between the steps of some ops.
    loose = {"rtol": 0.03, "atol": 0.03} if dtypes & {torch.float16, torch.bfloat16} else {}
    pairs = zip(
        tensors_in((ours.result, ours.arguments)),
        tensors_in((theirs.result, theirs.arguments)),
        strict=True,
    )
    for our, their in pairs:
        assert (our.dtype, our.shape, our.stride()) == (their.dtype, their.shape, their.stride())
        if their.dtype not in RARE_DTYPES:
            tolerance = loose if their.is_floating_point() else {}
            torch.testing.assert_close(our, their, equal_nan=True, **tolerance)
    for our, their in zip(ours.arguments, theirs.arguments, strict=True):
        assert our._version >= min(their._version, 2)  # Making the copy bumped it once.


def check(calls, cache):
    """Gives the number of calls that Kernary served."""
    expected, _ = outcomes_of(calls)
    found, served = outcomes_of(calls, cache)
    problems = []
    for call, ours, theirs in zip(calls, found, expected, strict=True):
        try:
            assert_alike(ours, theirs)
        except AssertionError as error:
            problems.append(f"{call}\n{error}")
    assert not problems, f"{len(problems)} calls differ:\n" + "\n\n".join(problems[:8])
    return sum(served)


class Samples:
    """Makes a plain, valid call of any overload, with values that are in every op's domain."""

    sizes = (3, 4)

    def __init__(self, route, dice=None, device="cpu"):
        self.route, self.dice, self.device = route, dice, device
        self.usual_dtype = torch.int32 if "bitwise" in route.op else torch.float32

    def call(self):
        packet = getattr(torch.ops.aten, self.route.name.removeprefix("aten::"))
        overload = getattr(packet, self.route.overload or "default")
        inputs = [each for each in overload._schema.arguments if not each.is_out]
        positional = [self.argument(each) for each in inputs if not each.kwarg_only]
        named = {each.name: self.argument(each) for each in inputs if each.kwarg_only}
        if overload._schema.arguments[-1].is_out:
            (outcome,), _ = outcomes_of([Call(packet, positional, named)])
            like = self.values(self.sizes, self.usual_dtype) if outcome.error else outcome.result
            named["out"] = self.out(like)
        return Call(overload, positional, named)

    def argument(self, argument):
        kind, name = str(argument.type), argument.name
        if name in ("condition", "mask"):
            return self.tensor(self.sizes, torch.bool)
        if name == "state_steps":
            return [torch.ones((), device=self.device) for _ in range(2)]
        if kind == "List[Tensor]":
            return [self.tensor(self.sizes), self.tensor([5])]
        if kind == "Tensor":
            is_one_value = self.route.name.startswith("aten::_f") or name == "value"
            return self.tensor([] if is_one_value else self.sizes)
        if kind == "Optional[Tensor]" and self.route.op != "adamw":
            return self.tensor(self.sizes if name in ("min", "max") else self.sizes[-1:])
        if "number" in kind:
            return self.number()
        return self.option(argument)

    def option(self, argument):
        options = {
            "dim": [1] if "List" in str(argument.type) else 1,
            "normalized_shape": list(self.sizes[-1:]),
            "rounding_mode": "floor",
            "amsgrad": True,
        }
        if argument.name in options:
            return options[argument.name]
        if argument.has_default_value():
            return argument.default_value
        return {"int": 1, "bool": False, "float": 0.1}[str(argument.type)]

    def values(self, sizes, dtype):
        values = torch.rand(tuple(sizes), device=self.device)
        if dtype == torch.bool:
            return values < 0.5
        return (values + 1 if dtype.is_floating_point else values * 4 + 1).to(dtype)

    def tensor(self, sizes, dtype=None):
        return self.values(sizes, dtype or self.usual_dtype)

    def number(self):
        return 3 if "bitwise" in self.route.op else 1.5

    def out(self, like):
        return torch.zeros_like(like)


class Permuted(Samples):
    """Valid calls on tensors that are permuted, sliced or broadcast."""

    def __init__(self, route, dice):
        super().__init__(route, dice)
        self.sizes = dice.choice([(2, 3, 4), (2, 3, 5, 4), (2, 3, 1, 4), (1, 3, 4), (3, 4, 1)])
        self.order = dice.sample(range(len(self.sizes)), len(self.sizes))
        self.has_tensor = False

    def tensor(self, sizes, dtype=None):
        dice, rank = self.dice, len(sizes)
        if self.route.op == "adamw":  # PyTorch's kernel needs all of them laid out alike.
            return super().tensor(sizes[::-1], dtype).permute(*range(rank)[::-1])
        is_like_others = rank == len(self.order) and dice.random() < 0.6
        order = self.order if is_like_others else dice.sample(range(rank), rank)
        stored = [sizes[dim] + (dice.random() < 0.15) for dim in order]
        tensor = super().tensor(stored, dtype).permute([order.index(dim) for dim in range(rank)])
        tensor = tensor[tuple(slice(size) for size in sizes)]
        if self.has_tensor and rank > 1 and dice.random() < 0.3:
            tensor = tensor.narrow(dice.randrange(rank), 0, 1)
            tensor = tensor.expand(sizes) if dice.random() < 0.5 else tensor
        self.has_tensor = True
        return tensor

    def out(self, like):
        self.has_tensor = False
        return self.tensor(like.shape, like.dtype)


class Mixed(Samples):
    """Calls with random dtypes, numbers, ranks and options, many of which PyTorch refuses."""

    def __init__(self, route, dice):
        super().__init__(route, dice)
        self.usual_dtype = dice.choice(DTYPES if dice.random() < 0.95 else RARE_DTYPES)
        self.sizes = dice.choices([(3, 4), (3, 1), (1,), (), (0, 4)], [12, 2, 1, 1, 1])[0]

    def tensor(self, sizes, dtype=None):
        if self.dice.random() < 0.1:
            sizes = self.dice.choice([(), (4,), (2, 3, 4)])
        is_odd = self.dice.random() < (0.1 if "_f" in self.route.name else 0.3)
        return super().tensor(sizes, self.dice.choice(DTYPES) if is_odd else dtype)

    def argument(self, argument):
        kind = str(argument.type)
        if kind.startswith("Optional") and argument.name != "dim" and self.dice.random() < 0.4:
            return None
        # PyTorch's kernel reads out of bounds if the sizes differ.
        if self.route.op == "adamw" and argument.name != "state_steps" and "List" in kind:
            return [Samples.tensor(self, self.sizes) for _ in range(2)]
        takes_number = kind == "Tensor" and argument.name == "other" and "_f" not in self.route.name
        if (
            takes_number
            and self.route.op in ("add", "sub", "mul", "div")
            and self.dice.random() < 0.3
        ):
            return self.number()
        return super().argument(argument)

    def number(self):
        return self.dice.choice(NUMBERS)

    def option(self, argument):
        kind = str(argument.type)
        dims = [[1], [0, 1], [-1], [], [1, 1], [2]] if "List" in kind else [0, 1, -1, 2]
        options = {
            "dim": dims + [None] * kind.startswith("Optional"),
            "dtype": DTYPES,
            "keepdim": [False, True],
            "half_to_float": [False, False, True],
            "rounding_mode": ["floor", "trunc", "up"],
            "approximate": ["none", "tanh", "fast"],
            "decimals": [0, 1, -1],
            "normalized_shape": [list(self.sizes[-1:]), list(self.sizes), [], [5]],
        }
        if argument.name in options:
            return self.dice.choice(options[argument.name])
        return super().option(argument)

    def out(self, like):
        dtype = self.dice.choice([like.dtype, self.dice.choice(DTYPES)])
        return self.values(like.shape if self.dice.random() < 0.9 else [2], dtype)


def routes_of(op):
    return [route for route in routes() if route.op.removeprefix("foreach_") == op]


def test_every_listed_op_has_routes():
    assert set(OPS) == set(RULES) and len(routes()) > 280


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("op", OPS)
def test_a_plain_call_of_every_overload_is_served(cache, op, device):
    calls = [Samples(route, device=device).call() for route in routes_of(op)]
    assert check(calls, cache) == len(calls)
    assert cache.stats()["hits"] + cache.stats()["misses"] == len(calls)


@pytest.mark.parametrize("op", OPS)
def test_permuted_layouts_give_pytorchs_strides(cache, op):
    dice = random.Random(op)
    functional = [
        route for route in routes_of(op) if not route.self_is_out and "out" not in route.overload
    ]
    chosen = functional * 2 * ROUNDS + dice.choices(routes_of(op), k=ROUNDS)
    check([Permuted(route, dice).call() for route in chosen], cache)


@pytest.mark.parametrize("op", OPS)
def test_mixed_dtypes_give_pytorchs_values(cache, op):
    dice = random.Random(op)
    calls = (Mixed(route, dice).call() for route in dice.choices(routes_of(op), k=400 * ROUNDS))
    valid = (call for call in calls if not outcomes_of([call])[0][0].error)
    chosen = list(itertools.islice(valid, 3 * ROUNDS))
    assert chosen
    check(chosen, cache)


@pytest.mark.parametrize("op", OPS)
def test_a_call_that_pytorch_refuses_or_warns_of_is_left_to_it(tmp_path, op):
    dice = random.Random(op)
    calls = [Mixed(route, dice).call() for route in routes_of(op) * 30 * ROUNDS]
    outcomes, _ = outcomes_of(calls)
    # Bad data is found only by running, and has its own test.
    bad_data = "ZeroDivisionError", "negative integer powers"
    unusual = [
        call
        for call, outcome in zip(calls, outcomes, strict=True)
        if (outcome.error or outcome.warnings) and not any(map(str(outcome.error).count, bad_data))
    ]
    assert unusual or op == "isnan"
    # With this cache, any call that Kernary took on would raise MissError.
    check(unusual, kernary.Cache(tmp_path, on_miss="error"))


def infos_with_error_inputs():
    tables = [name for name in vars(op_tables) if name.endswith("op_db")]
    infos = {id(info): info for name in tables for info in getattr(op_tables, name)}.values()
    return [
        pytest.param(info, id=info.full_name)
        for info in infos
        if info.error_inputs_func
        and info.name.removeprefix("nn.functional.").removeprefix("_foreach_") in RULES
        and list(info.error_inputs("cpu"))
    ]


@pytest.mark.parametrize("info", infos_with_error_inputs())
def test_pytorchs_own_error_inputs_raise_its_errors(cache, info):
    samples = [each.sample_input for each in info.error_inputs("cpu")]
    check([Call(info.op, [each.input, *each.args], each.kwargs) for each in samples], cache)
