"""bf16 products on each kind of instruction. Small integers make every order of a sum exact."""

import ctypes
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import kernary
from test_model_ops import channels_last, packed, with_gaps

CPU_FLAGS = Path("/proc/cpuinfo").read_text().split()


@pytest.fixture(scope="module", params=["x86-64-v4", "x86-64-v4-bf16", "x86-64-v4-amx"])
def products(request, tmp_path_factory):
    """A cache for that target. Without AMX, its instructions are emulated one by one."""
    target, kernels, emulator = request.param, [], None
    if target != "x86-64-v4" and "avx512_bf16" not in CPU_FLAGS:
        pytest.skip("no AVX-512 BF16 here")
    if target.endswith("amx") and "amx_bf16" not in CPU_FLAGS:
        here, folder = Path(__file__).parent, tmp_path_factory.mktemp("amx")
        sources = shutil.copytree(here.parents[1] / "kernels_src", folder / "sources")
        basics = sources / "gemm" / "basics.h"
        basics.write_text("#define __AMX_BF16__ 1\n" + basics.read_text())
        kernels = [sources / "ops"]
        library = folder / "emulator.so"
        command = ["cc", "-O2", "-shared", "-fPIC", here / "amx_emulator.c", "-o", library]
        subprocess.run(command, check=True)
        emulator = ctypes.CDLL(library)
        emulator.start_emulating()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNARY_MAX_CPU_TARGET", target)
        cache = kernary.Cache(kernels=kernels)
    yield cache
    assert emulator is None or emulator.stop_emulating() > 0


def integers(*sizes):
    """Between NaNs, which would reach the result if a kernel read past either end."""
    memory = torch.full([torch.Size(sizes).numel() + 128], torch.nan, dtype=torch.bfloat16)
    return memory[64:-64].view(sizes).copy_(torch.randint(-4, 5, sizes))


def test_products_are_exact(products):
    pick = random.Random(0).choice
    for _ in range(40):
        rows, columns = pick([1, 2, 3, 8, 9, 17, 200]), pick([2, 16, 33, 64, 150])
        depth = pick([2, 3, 31, 32, 64, 255, 256, 257, 600])
        x, weight, bias = integers(rows, depth), integers(columns, depth), integers(columns)
        expected = F.linear(x.double(), weight.double(), bias.double()).bfloat16()
        left = pick([x, x, with_gaps(x)])
        right = pick([weight, weight.T.contiguous().T, with_gaps(weight)])
        assert torch.equal(products.op("linear")(left, right, bias), expected)
        result = products.op("packed_linear")(left, packed(weight), bias, features=columns)
        assert torch.equal(result, expected)


def test_a_sum_of_several_runs_is_exact(products):
    x, weight = integers(20, 140_001), integers(3, 140_001)
    expected = F.linear(x.double(), weight.double()).bfloat16()
    assert torch.equal(products.op("linear")(x, weight), expected)


@pytest.mark.parametrize(("channels", "size"), [(3, 7), (40, 3)])
def test_a_packed_convolution_is_exact(products, channels, size):
    x, weight = integers(2, channels, 9, 11), integers(35, channels, size, size)
    expected = F.conv2d(x.double(), weight.double(), padding=1).bfloat16()
    images = channels_last(x) if channels > 3 else x
    result = products.op("packed_conv2d")(images, packed(weight), padding=1, features=35)
    assert torch.equal(result, expected)


def test_batching_changes_no_bits(products):
    x, weight = torch.randn(40, 700).bfloat16(), torch.randn(150, 700).bfloat16()
    whole = products.op("linear")(x, weight)
    for rows in (1, 2, 7, 17):
        assert torch.equal(products.op("linear")(x[-rows:], weight), whole[-rows:])
        result = products.op("packed_linear")(x[-rows:], packed(weight), features=150)
        assert torch.equal(result, whole[-rows:])


def command(*words):
    words = [sys.executable, "-m", "kernary", *map(str, words)]
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


def test_a_bundle_for_avx_512_also_holds_the_bf16_instructions(tmp_path):
    manifest, bundle = tmp_path / "calls.txt", tmp_path / "b.kbundle"
    calls = ["linear(bf16[9,64], bf16[8,64])", "linear(f32[9,64], f32[8,64])", "neg(bf16[4])"]
    manifest.write_text("\n".join(calls))
    command("precompile", manifest, "-o", bundle, "--target=x86-64-v4", "--target=x86-64-v4-amx")
    entries = [json.loads(line) for line in command("ls", bundle, "--json").splitlines()]
    [added] = [each for each in entries if each["target"] == "x86-64-v4-bf16"]
    assert added["guard"].startswith("linear(bf16")
    instructions = {"x86-64-v4": set(), "x86-64-v4-bf16": {"vdp"}, "x86-64-v4-amx": {"tdp"}}
    for entry in (each for each in entries if each["guard"].startswith("linear")):
        code = command("show", entry["artifact"], "--bundle", bundle)
        used = {each for each in ("vdp", "tdp") if f"\t{each}bf16ps" in code}
        assert used == (instructions[entry["target"]] if "bf16" in entry["guard"] else set())


@pytest.mark.skipif("avx512_bf16" not in CPU_FLAGS, reason="no AVX-512 BF16 here")
def test_a_miss_uses_the_bf16_instructions_where_they_are_faster(tmp_path):
    kernary.Cache(dir=tmp_path).op("linear")(integers(9, 8), integers(8, 8))
    listed = command("ls", "--cache", tmp_path)
    assert ("x86-64-v4-bf16" in listed) == ("amx_bf16" not in CPU_FLAGS)
