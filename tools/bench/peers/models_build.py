"""The models of the benchmark, and how each contender builds one. Each build has a new process."""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from peers import inductor

PRETRAINED = {
    "minilm": ("AutoModel", "sentence-transformers/all-MiniLM-L6-v2"),
    "distilgpt2": ("AutoModel", "distilbert/distilgpt2"),
    "vit": ("AutoModelForImageClassification", "google/vit-base-patch16-224"),
    "resnet50": ("AutoModelForImageClassification", "microsoft/resnet-50"),
}
LLAMA = {
    "vocab_size": 8192,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 8,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
}
# Batch sizes and lengths, or the shape of a batch of images.
TEXT = [(1, 8), (1, 32), (4, 64)]
IMAGE = [(1, 3, 224, 224)]
SHAPES: dict[str, list[Any]] = {
    "minilm": TEXT,
    "distilgpt2": TEXT,
    "llama": TEXT,
    "vit": IMAGE,
    "resnet50": IMAGE,
}


def sample(shape: tuple[int, ...]) -> Any:
    import numpy as np

    random = np.random.default_rng(0)
    if len(shape) == 2:
        return random.integers(1000, 8000, shape)
    return random.standard_normal(shape, np.float32)


def torch_dtype(dtype: str) -> Any:
    import torch

    return {"f32": torch.float32, "bf16": torch.bfloat16}[dtype]


def as_tensor(array: Any, dtype: str) -> Any:
    import torch

    tensor = torch.from_numpy(array)
    return tensor.to(torch_dtype(dtype)) if tensor.is_floating_point() else tensor


def load_model(name: str, dtype: str) -> Any:
    """Gives a module from one tensor to one. The decoders have no head and no cache."""
    import torch
    import transformers

    class FirstOutput(torch.nn.Module):  # type: ignore[misc]
        def __init__(self, model: Any) -> None:
            super().__init__()
            self.model = model

        def forward(self, x: Any) -> Any:
            return self.model(x)[0]

    torch.manual_seed(0)
    if name == "llama":
        model = transformers.LlamaModel(transformers.LlamaConfig(**LLAMA))
    else:
        kind, repository = PRETRAINED[name]
        model = getattr(transformers, kind).from_pretrained(repository)
    model.config.use_cache = False
    return FirstOutput(model).to(torch_dtype(dtype)).eval().requires_grad_(False)


def _kernary(model: Any, example: Any, sizes: Any, folder: Path) -> None:
    import kernary

    with tempfile.TemporaryDirectory(dir=folder) as cold:
        manifest = kernary.torch.export(model, example, folder / "graph", dynamic_shapes=sizes)
        kernary.precompile(manifest, folder / "model.kbundle", targets=["native"], dir=cold)


def _aot_inductor(model: Any, example: Any, sizes: Any, folder: Path) -> None:
    import torch

    torch._inductor.aoti_compile_and_package(
        torch.export.export(model, example, dynamic_shapes=sizes),
        package_path=str(folder / "model.pt2"),
        inductor_configs={"freezing": True, "cpp.dynamic_threads": True},
    )


def _onnx(model: Any, example: Any, sizes: Any, folder: Path) -> None:
    import torch

    path = folder / "model.onnx"
    torch.onnx.export(
        model, example, path, dynamic_shapes=sizes, input_names=["x"], dynamo=True, verbose=False
    )


BUILDERS: dict[str, Callable[[Any, Any, Any, Path], None]] = {
    "kernary": _kernary,
    "aotinductor": _aot_inductor,
    "onnx": _onnx,
}


def _start_cold(folder: str) -> None:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["KERNARY_CACHE_DIR"] = folder
    os.environ.pop("CXX", None)
    inductor.link_with_sleef()


def build(builder: str, name: str, dtype: str, folder: Path) -> float:
    """Gives the seconds from a loaded model to files for any batch size and length."""
    with tempfile.TemporaryDirectory() as cold:
        _start_cold(cold)
        import torch
        from torch.export import Dim

        model = load_model(name, dtype)
        is_text = SHAPES[name] is TEXT
        example = as_tensor(sample((2, 32) if is_text else (2, 3, 224, 224)), dtype)
        sizes = {0: Dim("batch", max=64)} | ({1: Dim("length", max=511)} if is_text else {})
        start = time.perf_counter()
        with torch.no_grad():
            BUILDERS[builder](model, (example,), (sizes,), folder)
        return time.perf_counter() - start


def first_compiled_call(backend: str, name: str) -> float:
    with tempfile.TemporaryDirectory() as cold:
        _start_cold(cold)
        import torch

        model, x = load_model(name, "f32"), as_tensor(sample(SHAPES[name][-1]), "f32")
        with torch.no_grad():
            expected = model(x)
            start = time.perf_counter()
            result = torch.compile(model, backend=backend)(x)
            seconds = time.perf_counter() - start
        torch.testing.assert_close(result, expected, rtol=0, atol=1e-3 * expected.abs().max())
        return seconds
