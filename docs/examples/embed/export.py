"""Exports a sentence encoder, with its pooling. Usage: export.py MODEL FOLDER"""

import sys

import torch
import transformers
from torch.export import Dim

import kernary


class Embed(torch.nn.Module):
    """Gives the mean of each sentence's token vectors, scaled to a length of 1."""

    def __init__(self, encoder: transformers.PreTrainedModel) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        tokens = self.encoder(input_ids=ids, attention_mask=mask).last_hidden_state
        return torch.nn.functional.normalize((tokens * mask[..., None]).sum(1))


def main(name: str, folder: str) -> None:
    encoder = transformers.AutoModel.from_pretrained(name).eval()
    sizes = {0: Dim("batch"), 1: Dim("length", max=encoder.config.max_position_embeddings)}
    example = torch.zeros(2, 8, dtype=torch.int64), torch.ones(2, 8, dtype=torch.int64)
    kernary.torch.export(
        Embed(encoder), example, folder, name="embed", dynamic_shapes=(sizes, sizes)
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
