import contextlib
import copy
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import kernary
from kernary.torch import accelerate
from kernary.torch._routes import routes

pytestmark = pytest.mark.usefixtures("adapter")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


def served(cache):
    return cache.stats()["hits"] + cache.stats()["misses"]


def test_functional_in_place_and_out_forms_are_served(cache, device):
    a, b = torch.randn(2, 5, 3, device=device)
    expected, changed, out = torch.add(a, b, alpha=2), a.clone(), torch.empty_like(a)
    with accelerate(cache):
        fresh = torch.add(a, b, alpha=2)
        assert changed.add_(b, alpha=2) is changed
        assert torch.add(a, b, alpha=2, out=out) is out
    torch.testing.assert_close([fresh, changed, out], [expected] * 3)
    assert (served(cache), cache.stats()["fallbacks"]) == (3, 0)
    assert (fresh._version, changed._version, out._version) == (0, 1, 1)


def test_wrapped_numbers_count_as_scalars(tmp_path):
    halves, integers = torch.ones((), dtype=torch.half), torch.arange(3, dtype=torch.int32)
    expected = [halves * 2.5, integers * 2.5, integers + True]
    with accelerate(kernary.Cache(record=tmp_path / "calls")):
        results = [halves * 2.5, integers * 2.5, integers + True]
    torch.testing.assert_close(results, expected)
    assert kernary.testing.read_calls(tmp_path / "calls") == [
        "mul(f16[], float)",
        "mul(i32[3], float)",
        "add(i32[3], bool, alpha=int)",
    ]


def test_clamp_does_not_confuse_min_with_max(cache):
    a = torch.arange(4.0)
    with accelerate(cache):
        assert a.clamp(min=1).tolist() == [1, 1, 2, 3]
        assert a.clamp(max=1).tolist() == [0, 1, 1, 1]
    assert served(cache) == 2


@pytest.mark.parametrize(
    ("reason", "tensor", "call"),
    [
        ("keys", torch.eye(3).to_sparse(), lambda a: a + a),
        ("dtype", torch.ones(3, dtype=torch.uint16), lambda a: a * a),
        ("dtype", torch.ones(3), lambda a: a.pow(1j)),
        ("layout", torch.ones(2, 3).T, lambda a: 2**a),
        ("arguments", torch.ones(3), lambda a: torch.neg(a, out=torch.empty(0))),
    ],
)
def test_what_it_cannot_serve_goes_to_pytorch_even_under_error(tmp_path, reason, tensor, call):
    cache = kernary.Cache(tmp_path, on_miss="error")
    expected = call(tensor)
    with accelerate(cache):
        result = call(tensor)
    torch.testing.assert_close(result, expected)
    assert list(cache.stats()["fallbacks_by_reason"]) == [reason]


def test_another_default_dtype_is_honoured(cache):
    integers = torch.arange(3)
    torch.set_default_dtype(torch.float64)
    try:
        expected = [integers / 7, integers.exp()]
        with accelerate(cache):
            results = [integers / 7, integers.exp()]
    finally:
        torch.set_default_dtype(torch.float32)
    torch.testing.assert_close(results, expected)


def test_pytorch_runs_a_call_while_its_kernel_is_built(tmp_path):
    cache, a = kernary.Cache(tmp_path, on_miss="background"), torch.arange(3.0)
    with accelerate(cache):
        first = -a
        cache.wait()
        second = -a
    assert first.tolist() == second.tolist() == [0, -1, -2]
    assert (cache.stats()["fallbacks_by_reason"], cache.stats()["hits"]) == ({"building": 1}, 1)


@pytest.mark.filterwarnings("ignore:kernary")
def test_pytorch_runs_a_call_if_there_is_no_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNARY_WORKER_DIR", str(tmp_path))
    cache, a = kernary.Cache(tmp_path), torch.arange(3.0)
    with accelerate(cache):
        assert (-a).tolist() == [0, -1, -2]
    assert cache.stats()["fallbacks_by_reason"] == {"compiler": 1}


def test_a_miss_under_error_raises_from_forward_and_backward(tmp_path, device):
    a = torch.ones(3, requires_grad=True, device=device)
    negated, gradient = -a, torch.ones_like(a)
    with accelerate(kernary.Cache(tmp_path, on_miss="error")):
        with pytest.raises(kernary.MissError, match=r"no kernel for exp\(f32\[3\]") as caught:
            a.exp()
        with pytest.raises(kernary.MissError, match="no kernel for neg"):
            negated.backward(gradient)
    assert caught.value.differences[0].field == "op"


@pytest.mark.parametrize(
    "call",
    [
        lambda: torch.ones(2) + torch.ones(3),
        lambda: torch.ones(2, dtype=torch.int32).add_(0.5),
        lambda: torch.ones(1).expand(3).add_(1),
        lambda: torch.arange(3).div(0, rounding_mode="floor"),
        lambda: torch.ones(2).sum(3),
    ],
)
def test_a_wrong_call_raises_pytorchs_own_error(cache, call):
    with pytest.raises((RuntimeError, IndexError)) as expected:
        call()
    with accelerate(cache), pytest.raises(expected.type) as caught:
        call()
    assert str(caught.value) == str(expected.value)


def test_bad_data_in_place_is_pytorchs_error_and_is_not_run_twice(cache):
    a, divisors = torch.tensor([8, 8]), torch.tensor([2, 0])
    with accelerate(cache), pytest.raises(RuntimeError, match="^ZeroDivisionError"):
        a.div_(divisors, rounding_mode="floor")
    assert a[0] == 4


def test_a_kernel_that_cannot_be_loaded_is_counted_as_that(run_python, tmp_path):
    said = run_python(
        """
        import resource, sys, kernary.torch, torch

        kernary.precompile(["neg(f32[N])"], sys.argv[1], ignore="keys")
        cache, a = kernary.Cache(bundles=sys.argv[1], on_miss="error"), torch.ones(3)
        assert cache.op("neg").explain(a).hit
        with kernary.torch.accelerate(cache):
            # From here on, mapping the kernel's code fails.
            resource.setrlimit(resource.RLIMIT_AS, (1, -1))
            result = a.neg()
            resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
        print(result.tolist(), cache.stats()["fallbacks_by_reason"])
        """,
        tmp_path / "bundle",
    )
    assert "[-1.0, -1.0, -1.0] {'load': 1}" in said and "none can be loaded" in said


def test_a_bundle_with_free_strides_cannot_change_a_results_layout(tmp_path):
    kernary.precompile(["neg(f32[M,N]{strides=*})"], tmp_path / "bundle", ignore="keys")
    cache = kernary.Cache(tmp_path, bundles=tmp_path / "bundle", on_miss="error")
    a = torch.randn(3, 4)
    with accelerate(cache):
        results = [-a, -a.T]
    torch.testing.assert_close(results, [-a, -a.T], check_stride=True)
    assert cache.stats()["fallbacks_by_reason"] == {"layout": 1}


def test_the_same_keys_have_kernels_inside_a_block(cache):
    def keys_with_kernels():
        has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
        names = [f"{route.name}.{route.overload}".rstrip(".") for route in routes()]
        keys = ["CPU", "CUDA", "AutogradCPU", "SparseCPU", "CompositeExplicitAutograd"]
        return [has_kernel(name, key) for name in names for key in keys]

    outside = keys_with_kernels()
    with accelerate(cache):
        assert keys_with_kernels() == outside


def test_pytorchs_compilers_do_not_notice_a_block(run_python):
    run_python("""
        import kernary.torch, torch

        nn = torch.nn
        model = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.RMSNorm(4))
        compiled = torch.compile(lambda x: model(x).relu() + 1, backend="aot_eager")

        def exported_ops():
            graph = torch.export.export(model, (torch.ones(3, 4),)).run_decompositions().graph
            return [str(node.target) for node in graph.nodes]

        with kernary.torch.accelerate(kernary.Cache()):
            compiled(torch.ones(3, 4))
            inside = exported_ops()
        x = torch.randn(2, 5, 4)  # A new rank, so that it is compiled again.
        torch.testing.assert_close(compiled(x), model(x).relu() + 1)
        assert exported_ops() == inside
    """)


def test_other_backends_are_left_alone(cache):
    with accelerate(cache):
        result = torch.nn.functional.layer_norm(torch.ones(2, 4, device="meta").abs(), [4])
    assert (result.shape, served(cache), cache.stats()["fallbacks"]) == ((2, 4), 0, 0)


def test_blocks_leak_no_memory(run_python):
    said = run_python("""
        import ctypes, kernary.torch

        class Usage(ctypes.Structure):
            _fields_ = [("counts", ctypes.c_size_t * 10)]

        usage = ctypes.CDLL(None).mallinfo2
        usage.restype = Usage

        def bytes_after(blocks, cache=kernary.Cache()):
            for _ in range(blocks):
                with kernary.torch.accelerate(cache):
                    pass
            return usage().counts[7]

        before = bytes_after(5)
        print(bytes_after(20) - before)
    """)
    assert int(said) < 20 * 2000


def test_blocks_nest_and_leaving_one_restores_everything():
    outer, inner, a = kernary.Cache(), kernary.Cache(), torch.ones(2)
    ops = ["aten::add.Tensor", "aten::layer_norm", "aten::_foreach_add_.List"]
    before = [torch._C._dispatch_dump_table(op) for op in ops]
    with warnings.catch_warnings(), accelerate(outer):
        warnings.simplefilter("error")
        a + a
        with pytest.raises(KeyError), accelerate(inner):
            a + a
            raise KeyError
        a + a
    a + a
    assert (served(outer), served(inner)) == (2, 1)
    assert [torch._C._dispatch_dump_table(op) for op in ops] == before


def test_blocks_may_end_in_any_order():
    first, second, a = kernary.Cache(), kernary.Cache(), torch.ones(2)
    with contextlib.ExitStack() as later:
        with accelerate(first):
            later.enter_context(accelerate(second))
        a + a
    a + a
    assert (served(first), served(second)) == (0, 1)


def test_it_serves_every_thread(cache):
    thread = threading.Thread(target=torch.neg, args=[torch.ones(2)])
    with accelerate(cache):
        thread.start()
        thread.join()
    assert served(cache) == 1


def test_blocks_may_come_and_go_while_other_threads_call_ops(cache):
    done = threading.Event()

    def work():
        a, rounds = torch.ones(2), 0
        while not done.is_set():
            a, rounds = a + 1, rounds + 1
        return a.tolist() == [rounds + 1] * 2

    with ThreadPoolExecutor(2) as pool:
        workers = [pool.submit(work) for _ in range(2)]
        for _ in range(30):
            with accelerate(cache):
                time.sleep(0.001)
        done.set()
    assert all(worker.result() for worker in workers)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_data_loaders_forked_workers_use_pytorchs_kernels(tmp_path):
    rows = [torch.tensor([1.0]), torch.tensor([2.0])]
    loader = torch.utils.data.DataLoader(
        rows, None, num_workers=1, collate_fn=torch.neg, multiprocessing_context="fork"
    )
    with accelerate(kernary.Cache(tmp_path, on_miss="error")):
        assert [row.item() for row in loader] == [-1, -2]


def test_a_forked_child_never_returns_to_its_parents_cache(run_python):
    program = """
        import kernary.torch, os, torch, warnings
        warnings.simplefilter("ignore")
        inherited = kernary.Cache(on_miss="error")
        with kernary.torch.accelerate(inherited):
            if os.fork() == 0:
                with kernary.torch.accelerate(kernary.Cache()):
                    pass
                print(torch.tensor([1234.5] * 11).neg().tolist()[0], flush=True)
                os._exit(0)
            os.wait()
    """
    assert run_python(program) == "-1234.5\n"


def test_a_dispatch_mode_sees_the_same_ops(cache):
    class Trace(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, arguments=(), named=None):
            seen.append(op)
            return op(*arguments, **(named or {}))

    a, seen = torch.randn(2, 4), []
    for context in (contextlib.nullcontext(), accelerate(cache)):
        with context, Trace():
            torch.nn.functional.layer_norm(a + 1, [4])
    assert seen[:2] == seen[2:]
    assert served(cache) == 1


def test_function_transforms_work(cache):
    def function(a):
        return torch.nn.functional.layer_norm(a.sin() * 2, [4]).exp().sum()

    def transformed():
        return [
            torch.vmap(torch.func.grad(function))(batch),
            torch.func.jvp(function, (batch[0],), (batch[1],)),
        ]

    batch = torch.randn(3, 4)
    expected = transformed()
    with accelerate(cache):
        results = transformed()
    torch.testing.assert_close(results, expected)
    assert served(cache) > 0


def small_model(device):
    nn = torch.nn
    layers = [nn.Linear(8, 32), nn.LayerNorm(32), nn.GELU(), nn.Linear(32, 32), nn.RMSNorm(32)]
    return nn.Sequential(*layers, nn.SiLU(), nn.Linear(32, 4)).to(device)


@pytest.mark.parametrize("options", [{"foreach": False}, {"foreach": True}, {"fused": True}])
def test_a_model_trains_with_adamw_to_the_same_losses(cache, device, options):
    inputs, labels = torch.randn(16, 8, device=device), torch.randint(4, [16], device=device)

    def train(model):
        optimizer, losses = torch.optim.AdamW(model.parameters(), lr=0.01, **options), []
        for _ in range(20):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(inputs), labels)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            losses.append(loss.item())
        return losses

    model = small_model(device)
    twin = copy.deepcopy(model)
    expected = train(model)
    with accelerate(cache):
        losses = train(twin)
    assert losses == pytest.approx(expected, rel=1e-3)
    assert losses[-1] < losses[0] / 2 and served(cache) > 200
    # The step counts are on the CPU, for which a GPU machine need not have a compiler.
    allowed = {"autograd", "arguments"} | ({"compiler"} if device == "cuda" else set())
    assert set(cache.stats()["fallbacks_by_reason"]) <= allowed


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, "autocast"])
def test_modes_work_unchanged(cache, device, mode):
    model, inputs = small_model(device), torch.randn(16, 8, device=device)
    is_half = mode == "autocast"
    with torch.autocast(device, torch.bfloat16) if is_half else mode(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Mismatch dtype")
        expected = model(inputs)
        with accelerate(cache):
            result = model(inputs)
    torch.testing.assert_close(result, expected, **({"atol": 0.02, "rtol": 0} if is_half else {}))
    assert (result.is_inference(), result.requires_grad) == (expected.is_inference(), is_half)
    assert served(cache) >= (2 if is_half else 4)


def test_exit_is_clean_inside_a_block(run_python):
    program = """
        import kernary, torch
        block = kernary.torch.accelerate(kernary.Cache())
        block.__enter__()

        class Late:
            def __del__(self, a=torch.ones(2)):
                a + a

        late = Late()
    """
    assert run_python(program) == ""
