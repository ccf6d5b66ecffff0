"""The examples in C and C++, built as the manual says, beside Transformers on tiny random weights.

KERNARY_TEST_PRETRAINED=1 downloads the real models and uses those.
"""

import os
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
import transformers

import kernary

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
# The package is in the build folder's `python`.
BUILD = Path(kernary.__file__).parents[2]
IS_PRETRAINED = bool(os.environ.get("KERNARY_TEST_PRETRAINED"))


@pytest.fixture
def prefix(tmp_path):
    if not (BUILD / "cmake_install.cmake").exists():
        pytest.skip("the package is not in a build folder, so there is no library to install")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", tmp_path / "prefix"], check=True)
    return tmp_path / "prefix"


def export(example, model, folder):
    model.save_pretrained(folder / "saved")
    runpy.run_path(str(EXAMPLES / example / "export.py"))["main"](
        folder / "saved", folder / "graph"
    )
    return folder / "graph"


def test_gpt2_gives_the_greedy_tokens_with_no_compiler(tmp_path, prefix):
    if IS_PRETRAINED:
        model = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")
    else:
        sizes = {"n_embd": 64, "n_head": 4, "n_layer": 2, "vocab_size": 500, "n_positions": 80}
        config = transformers.GPT2Config(
            **sizes, initializer_range=0.3, bos_token_id=0, eos_token_id=0
        )
        model = transformers.GPT2LMHeadModel(config).eval()
    graph, build = export("gpt2", model, tmp_path), tmp_path / "build"
    settings = ["-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", f"-DMODEL={graph}"]
    subprocess.run(["cmake", "-S", EXAMPLES / "gpt2", "-B", build, *settings], check=True)
    subprocess.run(["cmake", "--build", build], check=True)
    shutil.rmtree(prefix / "libexec")
    shutil.rmtree(graph)

    for prompt in [[464], [464, 290, 286, 262, 318, 257, 11]]:
        tokens = torch.tensor([prompt])
        with torch.no_grad():
            for _ in range(40):
                tokens = torch.cat([tokens, model(tokens).logits[:, -1:].argmax(-1)], 1)
        expected = tokens[0, len(prompt) :].tolist()
        command = [build / "gpt2", build / "gpt2_step.kbundle", 40, *prompt]
        printed = subprocess.check_output(list(map(str, command)), env={})
        assert list(map(int, printed.split())) == expected
    assert len(set(expected)) > 2


def test_the_c_service_embeds_padded_sentences_and_outlives_bad_requests(tmp_path, prefix):
    if IS_PRETRAINED:
        model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    else:
        sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4}
        config = transformers.BertConfig(**sizes, num_hidden_layers=2, vocab_size=200)
        model = transformers.BertModel(config).eval()
    graph, bundle = export("embed", model, tmp_path), tmp_path / "dist/embed.kbundle"
    manifest = graph / "kernels.json"
    subprocess.run([prefix / "bin/kernary", "precompile", manifest, "-o", bundle], check=True)
    flags = subprocess.check_output(
        ["pkg-config", "--cflags", "--libs", "kernary"],
        env=os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")},
        text=True,
    ).split()
    service, strict = tmp_path / "service", ["-std=c99", "-Wall", "-Wextra", "-Werror"]
    command = ["cc", *strict, EXAMPLES / "embed/service.c", "-o", service, *flags]
    subprocess.run([*command, f"-Wl,-rpath,{prefix}/lib"], check=True)
    shutil.rmtree(prefix / "libexec")
    shutil.rmtree(graph)

    requests = ["101 7 102; 101 5 9 33 102; 101", "101 999999", "1 x", "5 " * 513, "101 42 102"]
    lines = subprocess.check_output(
        [service, bundle], input="\n".join(requests), env={}, text=True
    ).splitlines()
    assert len(lines) == 7
    assert "out of range" in lines[3] and "token ids" in lines[4] and "513" in lines[5]
    sentences = [*requests[0].split(";"), requests[-1]]
    for sentence, line in zip(sentences, [*lines[:3], lines[-1]], strict=True):
        with torch.no_grad():
            mean = model(torch.tensor([list(map(int, sentence.split()))]))[0][0].mean(0)
        vector = torch.tensor(list(map(float, line.split())))
        torch.testing.assert_close(vector, mean / mean.norm(), atol=1e-5, rtol=1e-4)
