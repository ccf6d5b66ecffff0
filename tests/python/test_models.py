"""Whole models, exported and served from a bundle at sizes that the export never saw.

KERNARY_TEST_MODELS=all takes every family in models.py, where the default is one of each kind.
KERNARY_TEST_PRETRAINED=1 also downloads and checks four real models.
"""

import os

import pytest
import torch
import transformers

import kernary
import models

USUAL = ["bert", "gpt2", "llama", "t5", "vit", "resnet", "mobilenet"]
PRETRAINED = {
    "sentence-transformers/all-MiniLM-L6-v2": "AutoModel",
    "distilbert/distilgpt2": "AutoModelForCausalLM",
    "google/vit-base-patch16-224": "AutoModelForImageClassification",
    "microsoft/resnet-50": "AutoModelForImageClassification",
}


def export(example, folder):
    given = example.model, example.inputs(3, 7), folder / "graph"
    return kernary.torch.export(*given, dynamic_shapes=example.dynamic_shapes)


def check_from_bundle(example, folder, sizes):
    kernary.precompile(export(example, folder), folder / "model.kbundle", targets=["native"])
    cache = kernary.Cache(folder / "empty", bundles=folder / "model.kbundle", on_miss="error")
    for batch, length in sizes:
        inputs = example.inputs(batch, length)
        with torch.no_grad():
            expected = example.model(*inputs)
        tolerance = {"rtol": 0, "atol": 1e-4 * float(expected.abs().max())}
        torch.testing.assert_close(cache.op("model")(*inputs), expected, **tolerance)
    from_arrays = cache.op("model")(*(each.numpy() for each in inputs))
    torch.testing.assert_close(torch.from_numpy(from_arrays), expected, **tolerance)


@pytest.mark.filterwarnings("error:export")
@pytest.mark.parametrize(
    "family", models.EXAMPLES if os.environ.get("KERNARY_TEST_MODELS") == "all" else USUAL
)
def test_a_tiny_model_matches_eager(family, tmp_path):
    sizes = [(1, 1), (1, 9), (4, 1), (2, 2), (5, models.LONGEST)]
    check_from_bundle(models.EXAMPLES[family](), tmp_path, sizes)


@pytest.mark.parametrize("family", ["bert", "llama"])
def test_a_sequence_has_the_same_bits_in_any_batch_on_any_threads(family, tmp_path, monkeypatch):
    example = models.EXAMPLES[family]()
    export(example, tmp_path)
    many = kernary.Cache(kernels=tmp_path).op("model")
    monkeypatch.setenv("KERNARY_NUM_THREADS", "1")
    one = kernary.Cache(kernels=tmp_path).op("model")
    for length in (1, 7, models.LONGEST):
        inputs = example.inputs(5, length)
        batch = many(*inputs)
        for row in range(5):
            alone = one(*(each[row : row + 1].clone() for each in inputs))
            assert torch.equal(alone[0], batch[row])


@pytest.mark.skipif(not os.environ.get("KERNARY_TEST_PRETRAINED"), reason="it needs downloads")
@pytest.mark.parametrize("name", PRETRAINED)
def test_a_pretrained_model_matches_eager(name, tmp_path):
    model = getattr(transformers, PRETRAINED[name]).from_pretrained(name).eval()
    if "Image" in PRETRAINED[name]:
        check_from_bundle(models.vision(model, 224), tmp_path, [(1, 0), (2, 0)])
    else:
        model.config.use_cache = False
        check_from_bundle(models.text(model), tmp_path, [(1, 1), (1, 9), (4, models.LONGEST)])


def test_more_layers_cost_no_more_compiles(tmp_path):
    def artifacts(layers):
        folder = tmp_path / str(layers)
        manifest = export(models.llama(layers), folder)
        return kernary.precompile(manifest, folder / "model.kbundle", targets=["native"])[
            "artifacts"
        ]

    assert artifacts(2) == artifacts(8)


def test_a_decoder_layer_is_written_with_fused_built_ins(tmp_path):
    text = (export(models.llama(1), tmp_path).parent / "model.kgraph").read_text()
    # q, k and v are one product, and so are gate and up.
    counts = {op: text.count(f"= {op}(") for op in ("linear", "rope", "rms_norm")}
    assert counts == {"linear": 5, "rope": 2, "rms_norm": 3}
    assert "is_causal=true" in text and "enable_gqa=true" in text


def test_batch_norm_is_folded_into_convolutions(tmp_path):
    text = (export(models.EXAMPLES["resnet"](), tmp_path).parent / "model.kgraph").read_text()
    assert "conv2d(" in text and "mul(" not in text and "batch_norm" not in text
