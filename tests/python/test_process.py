"""Imports, threads, signals, forks and exit."""

import ast
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import kernary

# It goes on until another thread changes its input, which Python can do only if it has the GIL.
AWAIT = """
#pragma kernary elementwise await_zero(Tensor address)
i64 await_zero(i64 address) {
  auto* flag = reinterpret_cast<volatile i64*>(address);
  flag[1] = 1;
  while (flag[0] != 0) {}
  return 0;
}
"""

# A file whose macros take the compiler hours to expand, in little memory.
ENDLESS = "\n".join(
    [
        "#pragma kernary elementwise endless(Tensor x)",
        "#define M0",
        *(f"#define M{level + 1} M{level} M{level}" for level in range(50)),
        "double endless(double x) { M50 return x; }",
    ]
)


def test_importing_it_imports_no_array_library(run_python):
    program = """
        import sys, kernary
        kernary.Cache().explain("neg(f32[2])"), kernary.testing, kernary.precompile
        print([name for name in ("numpy", "torch") if name in sys.modules])
        import numpy
        kernary.Cache().op("neg")(numpy.ones(2))
        print("torch" in sys.modules)
    """
    assert run_python(program).split() == ["[]", "False"]


def test_graphs_and_ops_with_no_tensor_need_only_numpy(run_python):
    graph = """
#pragma kernary graph ramps(f32[N] x) -> (up, down)
{
  up = add(x, arange(N))
  down = neg(up)
}
"""
    program = """
        import sys, kernary
        cache = kernary.Cache(kernels=kernary.source(sys.argv[1]))
        x = cache.op("full")([3], 0.5)  # This imports NumPy.
        print(repr(cache.op("arange")(1, 6, 2, dtype="i16")))
        print(cache.op("ramps")(x), "torch" in sys.modules)
    """
    assert run_python(program, graph).splitlines() == [
        "array([1, 3, 5], dtype=int16)",
        "(array([0.5, 1.5, 2.5], dtype=float32), array([-0.5, -1.5, -2.5], dtype=float32)) False",
    ]


def test_every_public_name_exists():
    assert all(getattr(kernary, name) for name in kernary.__all__)


def test_the_stub_has_just_what_the_native_module_has():
    def names_in(body):
        named = [each for each in body if isinstance(each, ast.FunctionDef | ast.ClassDef)]
        return {each.name: each for each in named if each.name[0] != "_" and each.name != "Stats"}

    def public(thing):
        return {name for name in vars(thing) if name[0] != "_"}

    stub = names_in(ast.parse(Path(kernary.__file__).with_name("_core.pyi").read_text()).body)
    assert set(stub) == public(kernary._core)
    for name in ("Cache", "Op"):
        assert set(names_in(stub[name].body)) == public(getattr(kernary, name))


def test_threads_share_a_cache_and_a_compile(tmp_path):
    cache = kernary.Cache(tmp_path)

    def work(seed):
        a = np.full(2000, float(seed))
        return all((cache.op("add")(a, step) == seed + step).all() for step in range(200))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))
    stats = cache.stats()
    assert (stats["compiles"], stats["hits"] + stats["misses"]) == (1, 8 * 200)


def test_a_long_kernel_releases_the_gil(run_python):
    program = """
        import kernary, numpy, sys, threading, time
        op = kernary.Cache(kernels=kernary.source(sys.argv[1])).op("await_zero")
        flag = numpy.array([1, 0])
        kernel = threading.Thread(target=op, args=[numpy.full(1000, flag.ctypes.data)])
        kernel.start()
        while flag[1] == 0:
            time.sleep(0.001)
        flag[0] = 0
        kernel.join()
    """
    run_python(program, AWAIT)


def test_ctrl_c_ends_a_compile_and_the_cache_goes_on(run_python):
    program = """
        import kernary, numpy, os, signal, sys, threading, time
        cache = kernary.Cache(kernels=kernary.source(sys.argv[1]))
        compiles = kernary._core.CompileCounter()

        def interrupt():
            while compiles.count() == 0:
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=interrupt).start()
        try:
            cache.op("endless")(numpy.ones(2))
        except KeyboardInterrupt:
            print(cache.op("neg")(numpy.ones(2)))
    """
    assert run_python(program, ENDLESS, KERNARY_COMPILE_TIMEOUT=3600) == "[-1. -1.]\n"


def test_exit_is_clean_while_daemon_threads_call_and_a_build_runs(run_python, tmp_path):
    program = """
        import kernary, numpy, sys, threading
        neg, large = kernary.Cache().op("neg"), numpy.ones(300_000)
        running = threading.Barrier(4)

        def work():
            neg(large)
            running.wait()
            while True:
                neg(large)

        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        running.wait()
        building = kernary.Cache(sys.argv[1], on_miss="background")
        building.op("exp").ready(large)
    """
    assert run_python(program, tmp_path) == ""


def test_a_forked_child_can_use_an_inherited_cache_or_its_own_and_exit(run_python, tmp_path):
    program = """
        import kernary, numpy, os, sys, warnings
        warnings.simplefilter("ignore")
        large = numpy.ones(300_000)
        inherited = kernary.Cache(sys.argv[1], on_miss="background")
        inherited.op("neg").ready(large)
        if os.fork() == 0:
            inherited.op("neg").ready(large)
            inherited.wait()
            print(inherited.op("neg")(large).sum(), kernary.Cache().op("mul")(large, 2).sum())
            sys.exit()
        sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_python(program, tmp_path) == "-300000.0 600000.0\n"


def test_a_pool_forked_during_a_compile_hits_misses_and_launches(run_python, tmp_path):
    program = """
        import kernary, multiprocessing, numpy, sys, threading, time, warnings
        warnings.simplefilter("ignore")
        cache = kernary.Cache(sys.argv[1], kernels=kernary.source(sys.argv[2]))
        large = numpy.ones(300_000)
        cache.op("neg")(large)
        compiles = kernary._core.CompileCounter()
        threading.Thread(target=cache.op("endless"), args=[large], daemon=True).start()
        while compiles.count() == 0:
            time.sleep(0.01)

        def work(factor):
            return int(cache.op("mul")(cache.op("neg")(large), factor).sum())

        with multiprocessing.get_context("fork").Pool(4) as pool:
            print(pool.map(work, range(1, 5)))
        print(work(5), cache.stats()["compiles"])
    """
    output = run_python(program, tmp_path, ENDLESS, KERNARY_COMPILE_TIMEOUT=3600)
    assert output == "[-300000, -600000, -900000, -1200000]\n-1500000 1\n"
