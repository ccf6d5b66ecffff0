import numpy as np
import pytest

import kernary
from kernary import testing


def test_assert_matches():
    testing.assert_matches("neg(f32[7])", "neg(f32[N])")
    with pytest.raises(AssertionError, match="sizes.0. is 7, the guard needs N<=4"):
        testing.assert_matches("neg(f32[7])", "neg(f32[N]) where N<=4")


def test_assert_misses_on():
    testing.assert_misses_on("neg(f64[7])", "neg(f32[N])", "dtype")
    with pytest.raises(AssertionError, match="dtype is f64"):
        testing.assert_misses_on("neg(f64[7])", "neg(f32[N])", "strides")
    with pytest.raises(AssertionError, match="it matches"):
        testing.assert_misses_on("neg(f32[7])", "neg(f32[N])", "dtype")


def test_a_mistyped_call_cannot_pass():
    with pytest.raises(kernary.Error):
        testing.assert_misses_on("neg(f46[7])", "neg(f32[N])", "dtype")


def test_assert_covered(tmp_path):
    bundle, calls = tmp_path / "a.kbundle", tmp_path / "calls.txt"
    kernary.precompile(["neg(f32[N])"], bundle)
    calls.write_text("neg(f32[1])\nneg(f32[2,2])\n")
    testing.assert_covered("neg(f32[7])", bundle)
    with pytest.raises(AssertionError, match=r"neg\(f32\[2,2\]\)"):
        testing.assert_covered(testing.read_calls(calls), bundle)
    with pytest.raises(kernary.Error):
        testing.assert_covered([], bundle)


def test_no_compiles(tmp_path):
    neg = kernary.Cache(tmp_path).op("neg")
    with pytest.raises(AssertionError, match=r"there were 1.*neg\(f64"), testing.no_compiles():
        neg(np.ones(2))
    with testing.no_compiles():
        neg(np.ones(2))
