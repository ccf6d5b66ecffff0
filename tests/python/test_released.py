"""Uses all of the released Python interface, by keyword. Add here; change nothing."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import kernary
from kernary import testing

TWICE = (
    "#pragma kernary elementwise twice(Tensor x)\ntemplate <class T> T twice(T x) { return x + x; }"
)


def test_a_program_records_ships_and_serves(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, "-m", "kernary", "keygen", "k"], check=True)
    kernels = kernary.source(text=TWICE)
    cache = kernary.Cache(
        dir="cache",
        bundles=(),
        kernels=kernels,
        on_miss="background",
        remote=None,
        record="calls.txt",
        trust=(),
        sign=None,
        cache_size=10**9,
    )
    twice = cache.op(name="twice")
    assert isinstance(twice, kernary.Op)
    assert (twice.name, twice.ready(np.ones(2))) == ("twice", False)
    cache.wait()
    assert twice(x=np.ones(3), out=None).tolist() == [2, 2, 2]
    counts = {"hits", "misses", "compiles", "fallbacks", "misses_by_reason", "fallbacks_by_reason"}
    assert counts <= set(cache.stats())

    built = kernary.precompile(
        manifest=kernary.generalize(recordings="calls.txt", kernels=kernels),
        output="b",
        targets="native",
        kernels=kernels,
        ignore="keys",
        jobs=1,
        dir="cache",
        shard="1/1",
        remote=None,
        trust=(),
        sign="k.key",
    )
    assert {"entries", "artifacts", "compiles"} <= set(built)
    shipped = kernary.Cache("empty", "b", (), "error", None, trust="k.pub")
    with testing.no_compiles():
        shipped.preload(device="cpu")
        shipped.preload(call="twice(f64[9])")
    testing.assert_covered(calls=testing.read_calls(path="calls.txt"), bundle="b", kernels=kernels)

    found = shipped.op("twice").explain(np.ones(5))
    assert isinstance(found, kernary.Explanation)
    assert (found.call, found.hit, found.differences) == ("twice(f64[5])", True, ())
    assert found.origin.endswith("b")
    assert found.outputs == (
        kernary.TensorMeta(dtype="f64", sizes=(5,), strides=(1,), device="cpu"),
    )
    with pytest.raises(kernary.MissError) as miss:
        shipped.op("twice")(np.ones(5, np.float32))
    assert miss.value.nearest == found.guard == shipped.explain(call="twice(f32[5])").guard
    assert miss.value.differences == (
        kernary.Difference(argument="x", field="dtype", expected="f64", actual="f32"),
    )


def test_guards_are_checked():
    found = kernary.match(guard="neg(f32[N])", call="neg(f32[2])", kernels=(), bundles=())
    assert isinstance(found, kernary.Match)
    assert (bool(found), found.differences) == (True, ())
    testing.assert_matches(call="neg(f32[2])", guard="neg(f32[N])", kernels=(), bundles=())
    testing.assert_misses_on(
        call="neg(f64[2])", guard="neg(f32[N])", field="dtype", kernels=(), bundles=()
    )
    assert issubclass(kernary.CompileError, kernary.Error)
    assert issubclass(kernary.Error, RuntimeError)
    assert kernary.__version__.count(".") == 2


def test_any_dlpack_producer_is_served(cache):
    class Foreign:
        def __dlpack__(self, **options):
            return np.ones(2).__dlpack__(**options)

        def __dlpack_device__(self):
            return (1, 0)

    result = cache.op("neg")(Foreign())
    kernary.synchronize(device="cpu")
    assert isinstance(result, kernary.Tensor)
    assert np.from_dlpack(result).tolist() == [-1, -1]


@pytest.mark.usefixtures("adapter")
def test_pytorch_is_served(tmp_path):
    cache = kernary.Cache(tmp_path, kernels=kernary.source(TWICE))
    x = torch.ones(2)
    groups = kernary.group_by_device_and_dtype(lists=[[x]], with_indices=True)
    assert groups[x.device, x.dtype][1] == [0]
    twice = kernary.torch.custom_op(op=cache.op("twice"), name="released::twice")
    with kernary.torch.accelerate(cache=cache):
        assert torch.neg(twice(x)).tolist() == [-2, -2]
    assert cache.stats()["misses"] == 2
