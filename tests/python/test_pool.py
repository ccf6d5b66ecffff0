"""Large results reuse their pages, and are ordinary arrays and tensors all the same."""

import gc
import pickle
import resource

import numpy as np
import pytest
import torch

import kernary

pytestmark = pytest.mark.usefixtures("adapter")  # Tensors reach the pool through it.

# Past the size up to which the C library would keep the pages.
HUGE = 10_000_000
LARGE = 300_000


def faults_in(work):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    work()
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before


def assert_reuses_pages(call):
    call()
    # A fresh result takes 19 faults on huge pages, and 9,766 without them.
    assert min(faults_in(call) for _ in range(3)) < 10


@pytest.mark.parametrize("library", [np, torch])
def test_a_result_reuses_the_pages_of_an_earlier_one(cache, library):
    a, neg = library.ones(HUGE, dtype=library.float32), cache.op("neg")
    assert_reuses_pages(lambda: neg(a))


def test_a_result_under_accelerate_does_too(cache):
    a = torch.ones(HUGE)
    with kernary.torch.accelerate(cache):
        assert_reuses_pages(a.neg)


@pytest.mark.parametrize("library", [np, torch])
def test_a_view_keeps_its_block_after_the_result_and_the_cache_are_gone(library):
    a = library.zeros(LARGE, dtype=library.float32)
    views = [kernary.Cache().op("add")(a, value)[::1000] for value in range(5)]
    gc.collect()
    assert [set(view.tolist()) for view in views] == [{0}, {1}, {2}, {3}, {4}]


def test_a_large_array_is_ordinary(cache):
    a = np.arange(LARGE, dtype=np.float32)
    result = cache.op("neg")(a)
    assert result.flags.owndata and result.flags.writeable and result.base is None
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)), -a)
    result.resize(3 * LARGE, refcheck=False)
    np.testing.assert_array_equal(result, np.pad(-a, (0, 2 * LARGE)))
    result.resize(3, refcheck=False)
    assert result.tolist() == [0, -1, -2]
    assert np._core.multiarray.get_handler_name() == "default_allocator"


@pytest.mark.parametrize(
    "use",
    [
        lambda tensor: tensor.resize_(3 * LARGE)[:LARGE],
        lambda tensor: tensor.share_memory_(),
        lambda tensor: pickle.loads(pickle.dumps(tensor)),
        lambda tensor: torch._lazy_clone(tensor).mul_(1),
        lambda tensor: torch.from_numpy(tensor.numpy()),
    ],
    ids=["resize_", "share_memory_", "pickle", "lazy clone", "numpy"],
)
def test_a_large_tensor_is_ordinary(cache, use):
    a = torch.arange(LARGE, dtype=torch.float32)
    used = use(cache.op("neg")(a))
    cache.op("add")(a, 1)  # It takes the first result's block, if that was given back.
    assert torch.equal(used, -a)


def test_results_outlive_a_fork_and_the_interpreter(run_python):
    said = run_python("""
        import atexit, os, kernary, numpy as np, torch

        torch.set_num_threads(1)
        neg = kernary.Cache().op("neg")
        results = [neg(np.ones(1 << 20, np.float32)), neg(torch.ones(1 << 20))]
        neg(results[0])
        if (child := os.fork()) == 0:
            results = [kernary.Cache().op("neg")(result) for result in results]
        else:
            assert os.waitpid(child, 0)[1] == 0
        atexit.register(lambda: print([int(result.sum()) >> 20 for result in results]))
    """)
    assert said.splitlines()[:2] == ["[1, 1]", "[-1, -1]"]


@pytest.mark.parametrize(("megabytes", "handler"), [(0, "default_allocator"), (8, "kernary")])
def test_no_more_is_kept_than_the_variable_allows(run_python, megabytes, handler):
    program = """
        import mmap, kernary, numpy as np

        def resident_megabytes():
            return int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE >> 20

        neg, a = kernary.Cache().op("neg"), np.ones(1 << 20, np.float32)
        first = neg(a)
        before = resident_megabytes()
        results = [neg(a) for _ in range(20)]
        del results
        print(np._core.multiarray.get_handler_name(first), resident_megabytes() - before)
    """
    name, kept = run_python(program, KERNARY_POOL_SIZE=f"{megabytes}MiB").split()
    assert name == handler and int(kept) <= 10


def test_a_bad_size_is_refused(run_python):
    program = """
        import kernary, pytest

        with pytest.raises(kernary.Error, match="KERNARY_POOL_SIZE must be .* not 'plenty'"):
            kernary.Cache()
    """
    run_python(program, KERNARY_POOL_SIZE="plenty")


def test_a_programs_own_numpy_allocator_wins(run_python):
    said = run_python("""
        import kernary, numpy as np
        from ctypes import *

        api, multiarray = pythonapi, np._core.multiarray
        api.PyCapsule_GetPointer.restype, api.PyCapsule_New.restype = POINTER(c_void_p), py_object
        table = api.PyCapsule_GetPointer(py_object(multiarray._ARRAY_API), None)
        set_handler = PYFUNCTYPE(py_object, py_object)(table[304])
        default = PYFUNCTYPE(py_object)(table[305])()
        # The default one, under another name.
        kind = b"mem_handler"
        handler = api.PyCapsule_GetPointer(py_object(default), kind)
        own = create_string_buffer(string_at(handler, 168))
        own.value = b"own"
        set_handler(api.PyCapsule_New(own, kind, None))
        print(multiarray.get_handler_name(kernary.Cache().op("neg")(np.ones(1 << 20))))
        set_handler(default)
    """)
    assert said == "own\n"


def test_a_programs_own_pytorch_allocator_wins(run_python):
    run_python("""
        import ctypes, kernary, torch

        def is_pooled():  # The C library's blocks of this size start early in their page.
            return kernary.Cache().op("neg")(torch.ones(10_000_000)).data_ptr() % 4096 >= 1024

        assert is_pooled()
        c10 = ctypes.CDLL(torch._C.__file__)
        other = c10._ZN3c1028GetDefaultMobileCPUAllocatorEv
        other.restype = ctypes.c_void_p
        c10._ZN3c1015SetCPUAllocatorEPNS_9AllocatorEh(ctypes.c_void_p(other()), 100)
        assert not is_pooled()
    """)
