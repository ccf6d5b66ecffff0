"""Exports one step of GPT-2, with a key-value cache. Usage: export.py MODEL FOLDER"""

import sys
from pathlib import Path

import torch
import transformers
from torch.export import Dim
from torch.nn.functional import scaled_dot_product_attention

import kernary


class Step(torch.nn.Module):
    """Reads some tokens, adds their keys and values to the cache, and gives the next token."""

    def __init__(self, model: transformers.GPT2LMHeadModel) -> None:
        super().__init__()
        self.gpt2, self.head = model.transformer, model.lm_head

    def forward(self, tokens: torch.Tensor, positions: torch.Tensor, cache: torch.Tensor):
        # The cache is [layer, key or value, head, position, feature], and ends at the last token.
        _, _, heads, length, features = cache.shape
        visible = torch.arange(length) <= positions[:, None]
        x = self.gpt2.wte(tokens) + self.gpt2.wpe(positions)
        for block, past in zip(self.gpt2.h, cache, strict=True):
            projected = block.attn.c_attn(block.ln_1(x))
            qkv = projected.view(-1, 3, heads, features).permute(1, 2, 0, 3)
            past.index_copy_(2, positions, qkv[1:])
            attended = scaled_dot_product_attention(qkv[:1], past[:1], past[1:], visible)
            x = x + block.attn.c_proj(attended[0].transpose(0, 1).flatten(1))
            x = x + block.mlp(block.ln_2(x))
        return self.head(self.gpt2.ln_f(x[-1])).argmax()


def main(name: str, folder: str) -> None:
    model = transformers.GPT2LMHeadModel.from_pretrained(name).eval()
    config = model.config
    shape = [config.n_layer, 2, config.n_head, config.n_positions, config.n_embd // config.n_head]
    # The example is a slice, as in real calls, so the guard leaves its strides free.
    # The spare position keeps PyTorch from treating a full cache as a special case.
    cache = torch.zeros(*shape[:3], shape[3] + 1, shape[4])[..., :5, :]
    count, length = Dim("count", max=config.n_positions), Dim("length", max=config.n_positions)
    kernary.torch.export(
        Step(model),
        (torch.zeros(3, dtype=torch.int64), torch.arange(2, 5), cache),
        folder,
        name="gpt2_step",
        dynamic_shapes=({0: count}, {0: count}, {3: length}),
    )
    Path(folder, "cache_shape.txt").write_text(", ".join(map(str, shape)) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
