import gc
import weakref

import numpy as np
import pytest
import torch

import kernary


class Producer:
    """A tensor of a library that Kernary knows only through DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class ArrayApiProducer(Producer):
    def __array_namespace__(self):
        return self

    @staticmethod
    def from_dlpack(tensor):
        return ArrayApiProducer(np.from_dlpack(tensor))


@pytest.mark.parametrize("kind", [Producer, OldProducer])
@pytest.mark.parametrize("consume", [np.from_dlpack, torch.from_dlpack])
def test_a_result_can_be_consumed_by_any_library(cache, kind, consume):
    array = np.arange(6.0).reshape(2, 3).T
    result = cache.op("neg")(kind(array))
    assert isinstance(result, kernary.Tensor)
    consumed = consume(result)
    del result
    np.testing.assert_array_equal(consumed, -array)


def test_a_result_is_of_the_callers_library(cache):
    result = cache.op("neg")(ArrayApiProducer(np.arange(3.0)))
    assert isinstance(result, ArrayApiProducer)
    np.testing.assert_array_equal(result.array, -np.arange(3.0))


def test_a_result_can_be_an_argument(cache):
    neg = cache.op("neg")
    twice = neg(neg(Producer(np.arange(3.0))))
    np.testing.assert_array_equal(np.from_dlpack(twice), np.arange(3.0))


def test_out_is_the_producers_own_memory(cache):
    out = Producer(np.zeros(3))
    assert cache.op("neg")(np.ones(3), out=out) is out
    np.testing.assert_array_equal(out.array, -np.ones(3))


def test_a_read_only_tensor_is_no_out(cache):
    array = np.zeros(3)
    array.flags.writeable = False
    with pytest.raises(kernary.Error, match="neg: out: it is read-only"):
        cache.op("neg")(np.ones(3), out=Producer(array))


def test_the_producers_memory_is_released(cache):
    array = np.zeros(3)
    alive = weakref.ref(array)
    cache.op("neg")(Producer(array))
    del array
    gc.collect()
    assert alive() is None


def test_a_producer_that_fails_is_named(cache):
    with pytest.raises(kernary.Error, match="add: other: ") as caught:
        cache.op("add")(np.ones(1), Producer(np.array(["text"])))
    assert isinstance(caught.value.__cause__, BufferError)


def test_kinds_may_be_mixed_on_the_cpu(cache):
    add = cache.op("add")
    torch.testing.assert_close(add(np.ones(2), torch.ones(2).double()), torch.ones(2).double() * 2)
    np.testing.assert_array_equal(add(np.ones(2), Producer(np.ones(2))), [2.0, 2.0], strict=True)


def test_a_capsule_from_before_version_1_is_never_written(cache):
    array = np.ones(3)
    with pytest.raises(kernary.Error, match="neg: out: it counts as read-only"):
        cache.op("neg")(array, out=OldProducer(array))
    assert array.tolist() == [1, 1, 1]


def test_a_result_is_copied_just_if_the_consumer_asks(cache):
    array = np.arange(6.0).reshape(2, 3).T
    result = cache.op("neg")(Producer(array))
    shared, copied = np.from_dlpack(result, copy=False), np.from_dlpack(result, copy=True)
    assert np.shares_memory(shared, np.from_dlpack(result)) and not np.shares_memory(shared, copied)
    np.testing.assert_array_equal(copied, -array)
    with pytest.raises(BufferError):
        result.__dlpack__(dl_device=(2, 0))


def test_a_copy_is_marked_as_one_and_so_is_no_out(cache):
    class Copier(Producer):
        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options, copy=True)

    result = cache.op("neg")(Producer(np.ones(3)))
    with pytest.raises(kernary.Error, match="neg: out: it is read-only"):
        cache.op("neg")(np.ones(3), out=Copier(result))


@pytest.mark.parametrize("name", ["uint16", "uint32", "uint64", "float8_e4m3fn", "float8_e5m2"])
def test_the_rarer_dtypes_cross_both_ways(cache, name):
    tensor = torch.arange(5.0).to(getattr(torch, name))
    result = torch.from_dlpack(cache.op("copy")(Producer(tensor)))
    assert (result.dtype, result.float().tolist()) == (tensor.dtype, [0, 1, 2, 3, 4])


@pytest.mark.gpu
def test_the_producers_stream_may_read_out_at_once(cache):
    a = torch.ones(1 << 26, device="cuda")
    out = torch.zeros_like(a)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        cache.op("neg")(Producer(a), out=Producer(out))
        assert out[-1].item() == -1
