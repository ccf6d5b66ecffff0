"""How each contender runs a built model. Every function here is given a new process."""

import functools
import importlib
import os
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from peers import inductor
from peers.models_build import as_tensor, load_model, sample
from peers.timing import best_times

# The build that each contender runs, and the module that it needs.
CONTENDERS = {
    "Kernary": ("kernary", "kernary"),
    "AOTInductor": ("aotinductor", "torch._inductor"),
    "ONNX Runtime": ("onnx", "onnxruntime"),
    "OpenVINO": ("onnx", "openvino"),
}
SECONDS_FOR_A_CASE = 4


def _use_threads(count: int) -> None:
    # Idle threads must not spin into the next contender's turn.
    os.environ |= {"KMP_BLOCKTIME": "1", "OMP_NUM_THREADS": str(count)}
    os.environ["KERNARY_NUM_THREADS"] = str(count)


def _open(contender: str, model: Path, dtype: str, threads: int) -> Callable[[Any], Any]:
    folder = model / CONTENDERS[contender][0]
    library = importlib.import_module(CONTENDERS[contender][1])
    run: Callable[[Any], Any]
    if contender == "Kernary":
        run = library.Cache(bundles=folder / "model.kbundle", on_miss="error").op("model")
    elif contender == "AOTInductor":
        run = library.aoti_load_package(str(folder / "model.pt2"))
    elif contender == "ONNX Runtime":
        settings = library.SessionOptions()
        settings.intra_op_num_threads = threads
        settings.add_session_config_entry("session.force_spinning_stop", "1")
        session = library.InferenceSession(folder / "model.onnx", settings)
        return lambda x: session.run(None, {"x": x})[0]
    else:
        settings = {"INFERENCE_PRECISION_HINT": dtype, "INFERENCE_NUM_THREADS": threads}
        settings["ENABLE_CPU_PINNING"] = False  # It would pin the thread that all contenders share.
        compiled = library.Core().compile_model(folder / "model.onnx", "CPU", settings)
        request = compiled.create_infer_request()
        return lambda x: request.infer([x], share_inputs=True, share_outputs=True)[0]
    return run


def _argument(contender: str, shape: Any, dtype: str) -> Any:
    array = sample(shape)
    if contender in ("Eager", "AOTInductor"):
        return as_tensor(array, dtype)
    if contender == "Kernary" and dtype == "bf16" and array.dtype.kind == "f":
        return array.astype(importlib.import_module("ml_dtypes").bfloat16)
    return array


def times(
    name: str, dtype: str, shapes: list[Any], threads: int, folders: dict[str, Path]
) -> list[dict[str, float]]:
    """Gives each contender's seconds for each shape, after checking its result against eager's."""
    _use_threads(threads)
    import torch

    def as_floats(result: Any) -> Any:
        is_tensor = isinstance(result, torch.Tensor)
        return result.float() if is_tensor else torch.from_numpy(result.astype("float32"))

    torch.set_num_threads(threads)
    runs = {each: _open(each, folder, dtype, threads) for each, folder in folders.items()}
    runs["Eager"] = load_model(name, dtype)
    rows = []
    with torch.inference_mode():
        for shape in shapes:
            calls = {
                each: functools.partial(run, _argument(each, shape, dtype))
                for each, run in runs.items()
            }
            expected = as_floats(calls["Eager"]())
            tolerance = float(expected.abs().max()) * (1e-3 if dtype == "f32" else 0.1)
            for each, call in calls.items():
                if not torch.allclose(as_floats(call()), expected, rtol=0, atol=tolerance):
                    raise SystemExit(f"{each} gives a wrong result for {name} {dtype} {shape}.")
            rows.append(best_times(calls, SECONDS_FOR_A_CASE))
    return rows


def _status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def load_and_memory(contender: str, model: Path, shapes: list[Any], threads: int) -> dict[str, Any]:
    """Gives the seconds to the first result, and the peak memory beyond the weights."""
    _use_threads(threads)
    importlib.import_module(CONTENDERS[contender][1])
    arguments = [_argument(contender, shape, "f32") for shape in shapes]
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, start = _status_bytes("VmRSS"), time.perf_counter()
    run = _open(contender, model, "f32", threads)
    run(arguments[0])
    seconds = time.perf_counter() - start
    for argument in arguments * 3:
        run(argument)

    # Weights that are mapped count only as far as they have been read.
    maps = Path("/proc/self/smaps").read_text()
    mapped = 1024 * sum(map(int, re.findall(r"\.safetensors\n(?:.*\n)*?Rss: *(\d+)", maps)))
    files = (model / CONTENDERS[contender][0]).iterdir()
    weights = mapped or sum(each.stat().st_size for each in files if each.is_file())
    return {"seconds": seconds, "bytes": _status_bytes("VmHWM") - before - weights}


def memory_over_shapes() -> dict[str, int]:
    """Gives the resident bytes after 1,000 and after 10,000 different shapes of a small encoder."""
    import numpy as np
    import torch

    import kernary

    model = torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
    sizes = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length")}
    with tempfile.TemporaryDirectory() as folder:
        example = (torch.randn(2, 3, 16),)
        manifest = kernary.torch.export(model, example, folder, dynamic_shapes=(sizes,))
        kernary.precompile(manifest, f"{folder}/model.kbundle", targets=["native"])
        op = kernary.Cache(bundles=f"{folder}/model.kbundle", on_miss="error").op("model")
        data, resident = np.ones(100 * 100 * 16, np.float32), {}
        order = np.random.default_rng(0).permutation(100 * 100 - 1)
        for count, number in enumerate([100 * 100 - 1, *order], 1):  # The largest comes first.
            batch, length = number // 100 + 1, number % 100 + 1
            op(data[: batch * length * 16].reshape(batch, length, 16))
            if count in (1000, 10000):
                resident[str(count)] = _status_bytes("VmRSS")
    return resident


def chain(threads: int, with_inductor: bool) -> dict[str, dict[str, float]]:
    """Times ten elementwise ops on a million floats, and on one beside a single op's hit."""
    _use_threads(threads)
    import torch

    import kernary

    class Chain(torch.nn.Module):  # type: ignore[misc]
        def forward(self, x: Any, y: Any) -> Any:
            return ((((x * y + 1).relu() * 0.5 - y).tanh() + x).abs() * y).sigmoid()

    torch.set_num_threads(threads)
    model, large, small = Chain(), torch.randn(2, 1_000_000).unbind(), torch.randn(2, 1).unbind()
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        sizes = [{0: torch.export.Dim("count")}] * 2
        kernary.torch.export(model, tuple(x.clone() for x in large), folder, dynamic_shapes=sizes)
        cache = kernary.Cache(kernels=folder)
        runs: dict[str, Any] = {"Kernary": cache.op("model"), "Eager": model}
        if with_inductor:
            inductor.check_vectorised()
            runs["Inductor"] = torch.compile(model)
        for run in runs.values():
            torch.testing.assert_close(run(*large), model(*large))
        ops = {"Kernary": runs["Kernary"], "One op": cache.op("add")}
        for op in ops.values():
            op(*small)
        cache.wait()
        return {
            "large": best_times({k: functools.partial(f, *large) for k, f in runs.items()}, 2),
            "small": best_times({k: functools.partial(f, *small) for k, f in ops.items()}, 1),
        }
