"""Triton kernels. KERNARY_TEST_TRITON lists folders that each hold one version of Triton.

With no GPU, the stand-in driver reads each launch, and Triton's interpreter gives its values.
"""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch

import kernary

HERE = Path(__file__).parent
STAND_IN = Path(kernary.__file__).parents[2] / "lib" / "libstand_in_driver.so"
MATMUL = "triton_matmul(a=f16[70,48]@cuda, b=f16[48,80]@cuda{strides=[1,48]}, out=f32[70,80]@cuda)"
PRUNED = "@triton.autotune([triton.Config({})], [], {'early_config_prune': len})"
CALLS = f"""
    scale(f32[N]@cuda, float, out=f32[N]@cuda)
    triton_softmax(f32[M,100]@cuda{{strides=[S,1]}}, out=f32[M,100]@cuda)
    triton_norm(f32[2,3,100]@cuda, f32[100]@cuda, float, out=[f32[2,3,100]@cuda, f32[2,3]@cuda])
    {MATMUL}
"""
GRAPH = "#pragma kernary graph halve(f32[N] x) -> y\n{\n  y = scale(x, 0.5)\n}\n"


@pytest.fixture(params=os.environ.get("KERNARY_TEST_TRITON", "").split(":"))
def folder(request, tmp_path, monkeypatch):
    """A copy of the kernels, as the working folder."""
    if not request.param and not importlib.util.find_spec("triton"):
        pytest.skip("Triton is not installed")
    paths = [request.param, str(HERE), os.environ.get("PYTHONPATH")]
    monkeypatch.setenv("PYTHONPATH", ":".join(filter(None, paths)))
    monkeypatch.setenv("KERNARY_TRITON_PYTHON", sys.executable)
    monkeypatch.chdir(shutil.copytree(HERE / "triton_kernels", tmp_path / "kernels"))
    return Path.cwd()


def build(calls, *targets):
    Path("calls.txt").write_text(calls)
    kernary.precompile("calls.txt", "b.kbundle", kernels=".", targets=targets or ["sm_90"])
    listing = [sys.executable, "-m", "kernary", "ls", "b.kbundle", "--json"]
    return list(map(json.loads, subprocess.check_output(listing).splitlines()))


def declare(launch, body, decorator="", parameters="x"):
    Path("f.py").write_text(
        "import triton\nimport triton.language as tl\n"
        f"#pragma kernary general f(f32![N] x) triton({launch}) grid(1)\n"
        f"{decorator}\n@triton.jit\ndef f({parameters}):\n{textwrap.indent(body, '    ')}\n"
    )


@pytest.mark.skipif(not STAND_IN.exists(), reason="the stand-in driver is not built")
def test_a_bundle_launches_what_triton_would_with_no_python(folder, run_python):
    [usual] = build(MATMUL)
    Path("calls.tuning").write_text(f"sm_90 | steps(matmul=1) | {usual['guard']}")
    Path("halve.kgraph").write_text(GRAPH)
    entries = build(CALLS + "halve(f32[8]@cuda, out=f32[8]@cuda)")
    assert {entry["target"] for entry in entries} == {"sm_90a"}
    program = """
        import torch, kernary
        import torch.nn.functional as F
        from torch.testing import assert_close
        from interpreted_gpu import kernels, launch_of
        op = kernary.Cache(bundles="b.kbundle", on_miss="error").op

        cubins = []
        for size, skipped in [(2048, 0), (2050, 0), (2048, 1), (1, 1)]:
            x, y = torch.randn(size + skipped)[skipped:], torch.zeros(size)
            launch = launch_of(op("scale"), x, 3.0, out=y)
            kernels.scale[launch.grid](*launch.arguments("PPif"), BLOCK=1024)
            assert_close(y, 3 * x)
            cubins.append(launch.cubin)
        assert len(set(cubins)) == 3 and cubins[2] == cubins[3]

        x, y = torch.randn(8), torch.zeros(8)
        launch = launch_of(op("halve"), x, out=y)
        kernels.scale[launch.grid](*launch.arguments("PPif"), BLOCK=1024)
        assert_close(y, x / 2)

        x, y = torch.randn(5, 120)[:, :100], torch.zeros(5, 100)
        launch = launch_of(op("triton_softmax"), x, out=y)
        kernels.softmax[launch.grid](*launch.arguments("PPii"), BLOCK=128)
        assert_close(y, x.softmax(1))
        assert launch.threads == 256

        x, weight = torch.randn(2, 3, 100), torch.randn(100)
        y, means = torch.zeros(2, 3, 100), torch.zeros(2, 3)
        launch = launch_of(op("triton_norm"), x, weight, 0.5, out=[y, means])
        kernels.norm[launch.grid](*launch.arguments("PPPPqf"))
        assert_close([y, means], [F.layer_norm(x, [100], weight, eps=0.5), x.mean(2)])

        a, b, c = torch.randn(70, 48).half(), torch.randn(80, 48).half().T, torch.zeros(70, 80)
        launch = launch_of(op("triton_matmul"), a, b, out=c)
        *given, depth, across = launch.arguments("PPPiiii")  # Triton builds in a stride of 1.
        depth = kernels.tl.constexpr(depth)  # Else the interpreter of 3.6 cannot loop up to it.
        kernels.matmul.fn[launch.grid](*given, depth, 1, across, BM=32, BN=64)
        assert_close(c, a.float() @ b.float(), rtol=1e-3, atol=1e-3)
        assert (launch.grid, launch.threads) == ((3, 2, 1), 64)
    """
    run_python(program, KERNARY_CUDA_DRIVER=STAND_IN, KERNARY_TRITON_PYTHON="/absent")


def test_a_build_is_reproducible_and_keyed_by_each_function_that_it_calls(folder, tmp_path):
    call = "triton_norm(f16[M,64]@cuda, none, float)"
    [entry] = build(call, "sm_80")
    assert entry["target"] == "sm_80"
    first = Path("b.kbundle").read_bytes()
    os.chdir(shutil.copytree(folder, tmp_path / "elsewhere"))
    kernary.precompile("calls.txt", "b.kbundle", kernels=".", targets=["sm_80"], dir="empty")
    assert Path("b.kbundle").read_bytes() == first

    helpers = Path("helpers.py")
    helpers.write_text(helpers.read_text().replace("/ count", "/ count + 1"))
    [beside] = build(call, "sm_80")
    installed = Path(shutil.move(helpers, Path("..").resolve()))
    os.environ["PYTHONPATH"] += f":{installed.parent}"
    [before] = build(call, "sm_80")
    installed.write_text(installed.read_text().replace("+ 1", "+ 20"))
    [after] = build(call, "sm_80")
    assert len({each["artifact"] for each in (entry, beside, before, after)}) == 4


def test_a_constant_that_the_launch_names_is_in_the_key(folder, monkeypatch):
    declare(
        "f(x, V)", "tl.store(x, v)", "import os; V = int(os.environ['V'])", "x, v: tl.constexpr"
    )
    artifacts = set()
    for value in "12":
        monkeypatch.setenv("V", value)
        artifacts.add(build("f(f32[N]@cuda)")[0]["artifact"])
    assert len(artifacts) == 2


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        (("f(x)", "y = 1\ntl.store(x, oops)"), r"f\.py:8: tl.store\(x, oops\)\n.*oops"),
        (("f(x)", "pass", "1 / 0"), r"f\.py:4: 1 / 0\nZeroDivisionError"),
        (("g(x)", "pass"), "g is not in"),
        (("f(x, N)", "pass"), "f has only 1 parameters"),
        (("f(x)", "pass", "", "x, n"), "no argument is given for n"),
        (("f(x, N)", "pass", "", "x, n: tl.constexpr"), "n is a constexpr, so a guard must"),
        (("f(x)", "pass", PRUNED), "early_config_prune"),
        (("f(x, num_ctas=2)", "pass"), "num_ctas"),
        (("f(x)", "pass", "@triton.heuristics({'E': len})", "x, E: tl.constexpr"), "give E"),
        (
            (
                "f(x)",
                "tl.store(x, tl.sum(tl.make_tensor_descriptor(x, [64], [1], [64]).load([0])))",
            ),
            "global scratch",
        ),
    ],
)
def test_what_cannot_be_built_or_launched_is_named(folder, declared, message):
    declare(*declared)
    with pytest.raises(kernary.Error, match=message):
        build("f(f32[N]@cuda)")


def test_a_layout_that_the_kernel_is_not_told_of_is_refused(folder):
    with pytest.raises(kernary.Error, match="x must be contiguous along axis 1"):
        build("triton_softmax(f32[4,8]@cuda{strides=[1,4]})")


def test_a_missing_python_or_triton_says_what_to_install(folder, monkeypatch):
    Path("triton.py").write_text("raise ImportError('none here')")
    monkeypatch.setenv("PYTHONPATH", str(folder))
    with pytest.raises(kernary.Error, match="pip install triton"):
        build(CALLS)
    monkeypatch.setenv("KERNARY_TRITON_PYTHON", "absent")
    with pytest.raises(kernary.Error, match="needs Python.*KERNARY_TRITON_PYTHON"):
        build(CALLS)


def test_other_python_files_in_a_folder_are_left_alone(tmp_path):
    (tmp_path / "latin.py").write_bytes(b"# \xe9\xff\n")
    (tmp_path / "script.py").write_text('"""\n#pragma kernary elementwise neg(Tensor x)\n"""')
    assert kernary.Cache(kernels=tmp_path).op("neg")(torch.ones(1)).item() == -1


@pytest.mark.gpu
def test_on_a_gpu_they_equal_their_native_launches(folder, run_python):
    program = """
        import torch, kernary, kernels
        op = kernary.Cache(kernels=".").op
        for x in (torch.randn(4097, device="cuda")[1:], torch.randn(4096, device="cuda")):
            kernels.scale[(4,)](x, native := torch.empty_like(x), 4096, 3.0, BLOCK=1024)
            assert torch.equal(op("scale")(x, 3.0), native)
        x = torch.randn(50, 100, device="cuda")
        kernels.softmax[(50,)](native := torch.empty_like(x), x, 100, 100, BLOCK=128, num_warps=8)
        assert torch.equal(op("triton_softmax")(x), native)
        kernels.norm[(50,)](x, None, native, torch.empty(50, device="cuda"), 100, 1e-5)
        assert torch.equal(op("triton_norm")(x)[0], native)
        a, b, c = x.half(), x.half().T, torch.empty(50, 50, device="cuda")
        kernels.matmul.fn[(1, 1)](a, b, c, 50, 50, 100, 1, 100, BM=64, BN=64)
        assert torch.equal(op("triton_matmul")(a, b), c)
    """
    run_python(program)
