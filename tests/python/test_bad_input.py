import pickle

import numpy as np
import pytest

import kernary

ONES = np.ones(4, np.float32)


@pytest.mark.parametrize(
    ("other", "said"),
    [
        ({}, "other: a dict is not a tensor"),
        (object, "other: a type is not a tensor"),
        ("text", "other"),
        (None, "other"),
        ([1.5], "other: a list must hold tensors or integers, not float"),
        ([ONES, 1], "other: a list must hold only tensors, or only integers"),
        (2**64, "other: the integer does not fit"),
        (1j, "other: pass a complex number as a 0-dim tensor"),
        ("\udc80", "other: .*surrogates"),
        (ONES.astype("m8[s]"), r"other: the dtype timedelta64\[s\] is not supported"),
        (ONES.astype(object), "other: the dtype object is not supported"),
        (ONES.astype(">f4"), "other: its bytes are not in this machine's order"),
        (np.zeros(4, "f4,i1")["f0"], "other: its stride of 5 bytes"),
        (np.ma.masked_equal(ONES, 1), "other: it is a masked array"),
        (np.ones([2] * 17).T, "other: .*17 dimensions"),
        (np.ones(3), "other"),
    ],
)
def test_a_bad_argument_is_named(cache, other, said):
    with pytest.raises(kernary.Error, match=f"add: .*{said}"):
        cache.op("add")(ONES, other)


@pytest.mark.parametrize(
    ("positional", "named", "said"),
    [
        ([ONES], {}, "other is missing"),
        ([ONES] * 3, {}, "too many positional arguments"),
        ([ONES] * 100, {}, "a call can have 64 arguments"),
        ([ONES] * 2, {"alhpa": 2}, "unknown argument 'alhpa'; did you mean 'alpha'"),
        ([ONES] * 2, {"other": 2}, "other is given twice"),
        ([ONES], {"": 2}, "unknown argument ''"),
        ([ONES] * 2, {"out": 2}, "out"),
        ([ONES] * 2, {"out": np.ones(5, np.float32)}, "out"),
        ([ONES] * 2, {"out": np.broadcast_to(ONES, 4)}, "out: it is read-only"),
    ],
)
def test_a_bad_call_says_why(cache, positional, named, said):
    with pytest.raises(kernary.Error, match=f"add: .*{said}"):
        cache.op("add")(*positional, **named)


def test_an_overlapping_out_is_left_untouched(cache):
    array = np.arange(5.0)
    with pytest.raises(kernary.Error, match="out partly overlaps self"):
        cache.op("neg")(array[:4], out=array[1:])
    np.testing.assert_array_equal(array, np.arange(5.0))


def test_bad_data_is_an_error_and_no_signal(cache):
    with pytest.raises(kernary.Error, match="integer division by zero"):
        cache.op("div")(np.arange(3), 0, rounding_mode="floor")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"on_miss": "ignore"}, "on_miss must be"),
        ({"bundles": [3]}, "bundles: 3 is not a path"),
        ({"bundles": "absent.kbundle"}, "absent.kbundle"),
        ({"kernels": "absent.cpp"}, "absent.cpp"),
        ({"kernels": "absent\udc80.cpp"}, "absent"),
    ],
)
def test_a_bad_option_is_named(options, said):
    with pytest.raises(kernary.Error, match=said):
        kernary.Cache(**options)


def test_an_unknown_op_gets_a_suggestion(cache):
    with pytest.raises(kernary.Error, match="unknown op 'sigmod'; did you mean 'sigmoid'"):
        cache.op("sigmod")


@pytest.mark.filterwarnings("ignore:nanobind")
def test_objects_that_were_never_made_are_refused():
    with pytest.raises((kernary.Error, TypeError)):
        kernary.Op.__new__(kernary.Op)(ONES)
    with pytest.raises((kernary.Error, TypeError)):
        kernary.Cache().op("neg")(kernary.Tensor.__new__(kernary.Tensor))


def test_a_broken_kernel_points_at_its_line_until_it_is_mended(tmp_path):
    path = tmp_path / "twice.cpp"
    declaration = "#pragma kernary elementwise twice(Tensor x)\n"
    path.write_text(declaration + "float twice(float x) { return x * tow; }\n")
    twice = kernary.Cache(kernels=path).op("twice")
    for _ in range(2):
        with pytest.raises(kernary.CompileError, match=r"twice.cpp:2:.*tow"):
            twice(ONES)
    path.write_text(declaration + "float twice(float x) { return x * 2; }\n")
    np.testing.assert_array_equal(twice(ONES), ONES * 2)


def test_a_miss_can_cross_processes(tmp_path):
    with pytest.raises(kernary.MissError) as caught:
        kernary.Cache(tmp_path, on_miss="error").op("neg")(ONES)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (kernary.MissError, str(caught.value))
    assert copy.differences == caught.value.differences != ()


def test_an_error_has_a_code_that_survives_pickling(cache, tmp_path):
    broken = kernary.source("#pragma kernary elementwise f(Tensor x)\nfloat f(float) { oops }")
    failures = {
        "invalid_argument": lambda: cache.op("add")(ONES, {}),
        "miss": lambda: kernary.Cache(tmp_path, on_miss="error").op("neg")(ONES),
        "compile": lambda: kernary.Cache(kernels=broken).op("f")(ONES),
        "bad_data": lambda: cache.op("div")(np.arange(3), 0, rounding_mode="floor"),
        "io": lambda: kernary.precompile(tmp_path / "absent.json", tmp_path / "bundle"),
    }
    for code, fail in failures.items():
        with pytest.raises(kernary.Error) as caught:
            fail()
        assert caught.value.code == pickle.loads(pickle.dumps(caught.value)).code == code
