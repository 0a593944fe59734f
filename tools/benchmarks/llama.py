"""The sizes of Llama 3, and Hugging Face folders of such models with seeded random weights."""

import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

BF16_ONE = 0x3F80


class Size(NamedTuple):
    layers: int
    width: int
    inner: int
    heads: int
    key_heads: int
    head_features: int
    vocabulary: int
    is_tied: bool

    def settings(self) -> dict[str, Any]:
        """As config.json has them."""
        return {
            "num_hidden_layers": self.layers,
            "hidden_size": self.width,
            "intermediate_size": self.inner,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.key_heads,
            "head_dim": self.head_features,
            "vocab_size": self.vocabulary,
            "tie_word_embeddings": self.is_tied,
        }


SIZES = {
    "llama-1b": Size(16, 2048, 8192, 32, 8, 64, 128256, True),
    "llama-8b": Size(32, 4096, 14336, 32, 8, 128, 128256, False),
}
#: Its cache has the shape of the 1B's.
TRIAL_SIZE = Size(2, 128, 256, 16, 8, 64, 1000, True)


def size_of(name: str, is_trial: bool) -> Size:
    return TRIAL_SIZE if is_trial else SIZES[name]


def shapes_of(size: Size) -> dict[str, tuple[int, ...]]:
    width, queries, keys = size.width, size.heads * size.head_features, size.key_heads * size.head_features
    layer: dict[str, tuple[int, ...]] = {"input_layernorm": (width,), "post_attention_layernorm": (width,)}
    layer |= {f"self_attn.{name}_proj": (queries if name == "q" else keys, width) for name in "qkv"}
    layer["self_attn.o_proj"] = (width, queries)
    layer |= {f"mlp.{name}_proj": (size.inner, width) for name in ("gate", "up")}
    layer["mlp.down_proj"] = (width, size.inner)
    shapes = {f"model.layers.{n}.{name}": shape for n in range(size.layers) for name, shape in layer.items()}
    shapes |= {"model.norm": (width,), "model.embed_tokens": (size.vocabulary, width)}
    return shapes if size.is_tied else shapes | {"lm_head": (size.vocabulary, width)}


def safetensors_header(size: Size) -> bytes:
    entries, end = {}, 0
    for name, shape in shapes_of(size).items():
        offsets = [end, end := end + 2 * math.prod(shape)]
        entries[f"{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": offsets}
    text = json.dumps(entries).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def write_folder(folder: Path, size: Size) -> None:
    """Each matrix reads one pool of BF16 noise from a place of its own, since drawing all would take minutes."""
    random = np.random.default_rng(0)
    pool = (random.standard_normal(2**24 + 1, np.float32) / 64).view(np.uint16)[1::2].copy()
    folder.mkdir()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(safetensors_header(size))
        for shape in shapes_of(size).values():
            left = math.prod(shape)
            source = pool[random.integers(len(pool) // 2) :] if len(shape) == 2 else np.full(left, BF16_ONE, np.uint16)
            while left > 0:
                left -= file.write(source[:left].data) // 2
                source = pool
    config = {"model_type": "llama", "max_position_embeddings": 131072, "rope_theta": 500000.0}
    (folder / "config.json").write_text(json.dumps(config | size.settings()))
