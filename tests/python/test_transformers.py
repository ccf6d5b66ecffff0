"""An unchanged Transformers model, from recording to serving with no compiler.

The weights are tiny and random, unless KERNARY_TEST_MODEL names a model, such as
distilbert/distilgpt2.
"""

import json
import os

import pytest
import torch
import transformers

import kernary

SERVE = """
    import json, sys, kernary, torch, transformers
    folder, bundle, prompt = sys.argv[1:]
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    cache = kernary.Cache(bundles=bundle, on_miss="error")
    prompt = torch.tensor([json.loads(prompt)])
    with kernary.torch.accelerate(cache):
        tokens = model.generate(prompt, max_new_tokens=12, do_sample=False, pad_token_id=0)
    print("served", json.dumps([tokens[0].tolist(), cache.stats()]))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    if name := os.environ.get("KERNARY_TEST_MODEL"):
        return name
    torch.manual_seed(0)
    sizes = {"vocab_size": 500, "n_embd": 48, "n_head": 4, "n_layer": 2}
    config = transformers.GPT2Config(**sizes, initializer_range=0.3, bos_token_id=1, eos_token_id=1)
    path = tmp_path_factory.mktemp("model")
    transformers.GPT2LMHeadModel(config).save_pretrained(path)
    return path


def generate(model, prompt):
    tokens = torch.tensor([prompt])
    return model.generate(tokens, max_new_tokens=12, do_sample=False, pad_token_id=0)[0].tolist()


@pytest.mark.usefixtures("adapter")
def test_a_recorded_run_serves_another_prompt_with_no_compiler(folder, tmp_path, run_python):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    calls, bundle = tmp_path / "calls.txt", tmp_path / "model.kbundle"
    prompt, longer = [464, 257, 13, 290, 11], [40, 423, 257, 262, 286, 284, 318, 287, 329]

    expected = generate(model, prompt)
    assert len(set(expected[len(prompt) :])) > 3
    with kernary.torch.accelerate(kernary.Cache(record=calls)):
        assert generate(model, prompt) == expected

    kernary.precompile(kernary.generalize(calls), bundle)
    nowhere = tmp_path / "nowhere"
    said = run_python(
        SERVE, folder, bundle, longer, KERNARY_CACHE_DIR=nowhere, KERNARY_WORKER_DIR=nowhere
    )
    line = next(line for line in said.splitlines() if line.startswith("served "))
    tokens, stats = json.loads(line.removeprefix("served "))
    assert tokens == generate(model, longer)
    assert stats["hits"] > 200 and stats["misses"] == stats["compiles"] == 0
