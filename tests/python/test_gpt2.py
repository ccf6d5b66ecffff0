"""The C++ example, built as the manual says, beside Transformers on tiny random weights.

KERNARY_TEST_GPT2=distilbert/distilgpt2 uses that model's own weights.
"""

import os
import shutil
import subprocess
from pathlib import Path

import torch
import transformers

ROOT = Path(__file__).parents[2]


def test_the_example_gives_the_greedy_tokens_with_no_compiler(tmp_path):
    if name := os.environ.get("KERNARY_TEST_GPT2"):
        model = transformers.GPT2LMHeadModel.from_pretrained(name)
    else:
        sizes = {"n_embd": 64, "n_head": 4, "n_layer": 2, "vocab_size": 500, "n_positions": 80}
        config = transformers.GPT2Config(
            **sizes, initializer_range=0.3, bos_token_id=0, eos_token_id=0
        )
        model = transformers.GPT2LMHeadModel(config).eval()
    model.save_pretrained(tmp_path / "model")

    prefix, build = tmp_path / "prefix", tmp_path / "build"
    for words in [
        ["--install", ROOT / "build/release", "--prefix", prefix],
        [
            "-S",
            ROOT / "docs/examples/gpt2",
            "-B",
            build,
            "-GNinja",
            f"-DCMAKE_PREFIX_PATH={prefix}",
        ],
        ["--build", build],
    ]:
        subprocess.run(["cmake", *words], check=True)
    shutil.rmtree(prefix / "libexec")

    for prompt in [[464], [464, 290, 286, 262, 318, 257, 11]]:
        tokens = torch.tensor([prompt])
        with torch.no_grad():
            for _ in range(40):
                tokens = torch.cat([tokens, model(tokens).logits[:, -1:].argmax(-1)], 1)
        expected = tokens[0, len(prompt) :].tolist()
        command = [build / "gpt2", build / "gpt2_kernels.kbundle", tmp_path / "model", 40, *prompt]
        printed = subprocess.check_output(list(map(str, command)), env={})
        assert list(map(int, printed.split())) == expected
    assert len(set(expected)) > 2
