"""Tiny seeded versions of the models that Transformers has, with inputs of any size."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import transformers

VOCABULARY = 50
LONGEST = 40


class Wrapped(torch.nn.Module):
    """Takes tensors in order, and gives the model's first output."""

    def __init__(self, model, *names):
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *tensors):
        return self.model(**dict(zip(self.names, tensors, strict=True)))[0]


@dataclass
class Example:
    model: torch.nn.Module
    inputs: Callable[[int, int], tuple[torch.Tensor, ...]]  # From a batch size and a length.
    dynamic_shapes: tuple


def padded_tokens(batch, length):
    lengths = torch.randint(1, length + 1, (batch, 1))
    lengths[0] = length
    mask = (torch.arange(length) < lengths).long()
    return torch.randint(3, VOCABULARY, (batch, length)) * mask, mask


def _seeded(kind, **config):
    torch.manual_seed(0)
    model_type = getattr(transformers, kind)
    model = model_type(model_type.config_class(**config)).eval()
    # Fresh models have zero biases and unit norms, which would hide a wrong use of them.
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if name.endswith("running_var"):
                tensor.uniform_(0.5, 1.5)
            elif tensor.is_floating_point() and "inv_freq" not in name:
                tensor.add_(torch.randn_like(tensor) * 0.1)
    return model


def text(model):
    sizes = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length", max=LONGEST)}
    return Example(Wrapped(model, "input_ids", "attention_mask"), padded_tokens, ((sizes, sizes),))


def vision(model, side):
    return Example(
        Wrapped(model, "pixel_values"),
        lambda batch, _: (torch.randn(batch, 3, side, side),),
        (({0: torch.export.Dim("batch")},),),
    )


def _text(kind, **config):
    return text(_seeded(kind, vocab_size=VOCABULARY, use_cache=False, **config))


def _vision(kind, **config):
    return vision(_seeded(kind, **config), 32)


def llama(layers):
    return _text("LlamaForCausalLM", **_GROUPED | {"num_hidden_layers": layers})


_LAYERS = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
_TEXT = _LAYERS | {"max_position_embeddings": 64}
_GROUPED = _TEXT | {"num_key_value_heads": 2}
_PATCHES = _LAYERS | {"image_size": 32, "patch_size": 8}
_STAGES = {"hidden_sizes": [16, 32], "depths": [1, 1]}
_WINDOWS = {
    "image_size": 32,
    "embed_dim": 8,
    "depths": [2, 1],
    "num_heads": [2, 2],
    "window_size": 4,
}
_NEO = {
    "hidden_size": 32,
    "num_layers": 2,
    "num_heads": 4,
    "attention_types": [[["global", "local"], 1]],
    "window_size": 4,
    "max_position_embeddings": 64,
}

EXAMPLES = {
    "bert": lambda: _text("BertModel", **_TEXT),
    "distilbert": lambda: _text("DistilBertModel", dim=32, hidden_dim=48, n_layers=2, n_heads=4),
    "roberta": lambda: _text("RobertaModel", **_TEXT),
    "mpnet": lambda: _text("MPNetModel", **_TEXT),
    "t5": lambda: _text("T5EncoderModel", d_model=32, d_kv=8, d_ff=48, num_layers=2, num_heads=4),
    "gpt2": lambda: _text("GPT2LMHeadModel", n_embd=32, n_layer=2, n_head=4, n_positions=64),
    "llama": lambda: llama(2),
    "qwen2": lambda: _text("Qwen2ForCausalLM", **_GROUPED),
    "mistral": lambda: _text("MistralForCausalLM", sliding_window=5, **_GROUPED),
    "gemma": lambda: _text("GemmaForCausalLM", head_dim=8, **_GROUPED),
    "phi": lambda: _text("PhiForCausalLM", **_GROUPED),
    "gptneox": lambda: _text("GPTNeoXForCausalLM", **_TEXT),
    "gptneo": lambda: _text("GPTNeoForCausalLM", **_NEO),
    "vit": lambda: _vision("ViTForImageClassification", **_PATCHES),
    "dinov2": lambda: _vision("Dinov2Model", **_PATCHES | {"image_size": 48}),
    "swin": lambda: _vision("SwinForImageClassification", **_WINDOWS),
    "regnet": lambda: _vision("RegNetForImageClassification", groups_width=8, **_STAGES),
    "resnet": lambda: _vision("ResNetForImageClassification", embedding_size=8, **_STAGES),
    "convnext": lambda: _vision("ConvNextForImageClassification", num_stages=2, **_STAGES),
    "mobilenet": lambda: _vision("MobileNetV2ForImageClassification", depth_multiplier=0.25),
}
