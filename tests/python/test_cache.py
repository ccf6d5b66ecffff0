import json
import subprocess
import sys

import numpy as np
import pytest
import torch

import kernary
import kernary.testing

ONES = np.ones(4, np.float32)
TRIPLE = """
#pragma kernary elementwise triple(Tensor x)
template <class T> T triple(T x) { return 3 * x; }
"""


def test_stats_count_hits_misses_and_compiles(tmp_path):
    cache = kernary.Cache(tmp_path)
    for alpha in range(5):
        cache.op("add")(ONES, ONES, alpha=alpha)
    assert cache.stats() == {
        "hits": 4,
        "misses": 1,
        "compiles": 1,
        "upgrades": 0,
        "fallbacks": 0,
        "misses_by_reason": {"op": 1},
        "fallbacks_by_reason": {},
    }


def test_background_builds_while_the_caller_goes_on(tmp_path):
    cache = kernary.Cache(tmp_path, on_miss="background")
    neg = cache.op("neg")
    assert not neg.ready(ONES)
    cache.wait()
    assert neg.ready(ONES)
    np.testing.assert_array_equal(neg(ONES), -ONES)
    with pytest.raises(kernary.MissError, match="being built"):
        cache.op("exp")(ONES)


def test_preload_compiles_before_the_first_call(tmp_path):
    cache = kernary.Cache(tmp_path)
    cache.preload("neg(f32[4])")
    with kernary.testing.no_compiles():
        cache.op("neg")(ONES)


def test_explain_gives_the_outputs_and_compiles_nothing(tmp_path):
    cache = kernary.Cache(tmp_path)
    a, b = np.ones((3, 2), np.float32).T, np.ones(3)
    explanation = cache.op("add").explain(a, b)
    assert explanation == cache.explain("add(f32[2,3]{strides=[1,2]}, f64[3])")
    expected = torch.from_numpy(a) + torch.from_numpy(b)
    assert explanation.outputs == (kernary.TensorMeta("f64", (2, 3), expected.stride(), "cpu"),)
    assert not explanation.hit and cache.stats()["compiles"] == 0


def test_match_says_what_differs():
    assert kernary.match("neg(f32[N])", "neg(f32[7])")
    found = kernary.match("neg(f32[N])", "neg(f64[7])")
    assert not found
    assert found.differences == (kernary.Difference("self", "dtype", "f32", "f64"),)
    assert str(found.differences[0]) == "self: dtype is f64, the guard needs f32"


def test_source_text_is_a_kernel_and_an_edit_takes_effect():
    for factor in (3, 4):
        cache = kernary.Cache(kernels=kernary.source(TRIPLE.replace("3", str(factor))))
        np.testing.assert_array_equal(cache.op("triple")(ONES), ONES * factor)


def test_source_text_hits_in_a_later_process_and_leaves_no_file(run_python, tmp_path):
    program = """
        import kernary, numpy, sys
        cache = kernary.Cache(sys.argv[1], kernels=kernary.source(sys.argv[2]))
        cache.op("triple")(numpy.ones(2))
        print(cache.stats()["compiles"], end="")
    """
    (drafts := tmp_path / "drafts").mkdir()
    assert [run_python(program, tmp_path, TRIPLE, TMPDIR=drafts) for _ in range(2)] == ["1", "0"]
    assert list(drafts.iterdir()) == []


def test_one_bundle_serves_arrays_parameters_inference_mode_and_accelerate(adapter, tmp_path):
    bundle = tmp_path / "one.kbundle"
    built = kernary.precompile(["neg(f32[N])"], bundle, ignore=["requires_grad", "keys"])
    assert built["entries"] == 1
    cache = kernary.Cache(tmp_path / "empty", bundles=[bundle], on_miss="error")
    neg, weight = cache.op("neg"), torch.nn.Parameter(torch.ones(5))
    results = [neg(ONES)]
    with torch.no_grad():
        results.append(neg(weight))
    with torch.inference_mode():
        results.append(neg(torch.ones(6)))
    with kernary.torch.accelerate(cache):
        results.append(-weight)
    assert [result.tolist() for result in results] == [[-1] * size for size in (4, 5, 6, 5)]
    assert cache.stats()["hits"] == 4

    with pytest.raises(kernary.MissError, match="dtype is f64") as caught:
        neg(np.ones(3))
    assert caught.value.nearest.startswith("neg(f32[N]")
    assert [difference.field for difference in caught.value.differences] == ["dtype"]


def test_a_recording_generalizes_to_other_sizes(tmp_path):
    kernels, calls, bundle = kernary.source(TRIPLE), tmp_path / "calls", tmp_path / "a.kbundle"
    recording = kernary.Cache(kernels=kernels, record=calls)
    for rows in (2, 3):
        recording.op("triple")(np.ones((rows, 8)))
    kernary.precompile(kernary.generalize(calls, kernels=kernels), bundle, kernels=kernels)
    shipped = kernary.Cache(tmp_path / "empty", bundles=bundle, on_miss="error")
    shipped.preload()
    np.testing.assert_array_equal(shipped.op("triple")(np.ones((50, 8))), np.full((50, 8), 3))


def test_sizes_that_never_varied_get_symbols_too(tmp_path):
    calls = tmp_path / "calls"
    calls.write_text("neg(f32[5,8])\nneg(f32[1,8])\nabs(f32[8,5])\nexp(f32[7])")
    assert kernary.generalize(calls)["calls"] == ["abs(f32[A,B])", "exp(f32[A])", "neg(f32[A,B])"]


def test_precompile_takes_a_file_and_targets(tmp_path):
    manifest = tmp_path / "kernels.json"
    manifest.write_text(json.dumps({"calls": ["neg(f32[N])"]}))
    built = kernary.precompile(manifest, tmp_path / "a.kbundle", targets=["x86-64-v2", "aarch64"])
    assert built["entries"] == 2


def test_precompile_raises_on_a_bad_guard_and_writes_nothing(tmp_path):
    with pytest.raises(kernary.Error, match="unknown op 'nag'"):
        kernary.precompile(["nag(f32[N])"], tmp_path / "a.kbundle")
    assert list(tmp_path.iterdir()) == []


def test_the_package_runs_the_command():
    command = [sys.executable, "-m", "kernary", "match", "neg(f32[N])"]
    statuses = [subprocess.call([*command, call]) for call in ("neg(f32[2])", "neg(f64[2])", "(")]
    assert statuses == [0, 1, 2]


def test_a_profiler_counts_the_calls_of_its_block(cache):
    a = np.ones(3)
    cache.op("neg")(a)
    with kernary.Profiler() as profiler:
        cache.op("neg")(a), cache.op("neg")(a), cache.op("abs")(a)
    cache.op("neg")(a)
    ops = profiler.ops()
    assert {name: op["calls"] for name, op in ops.items()} == {"neg": 2, "abs": 1}
    assert ops["neg"]["seconds"] > 0 and [each["calls"] for each in ops["neg"]["launches"]] == [2]
    assert "neg" in str(profiler)
