"""Random inputs for the networks, by name and in the order that they take them."""

import torch

from benchmarks import llama
from benchmarks.pytorch.networks import recommender

Inputs = dict[str, torch.Tensor]

SMALL_SIDE = 64
SMALL_LENGTH = 32
SMALL_VOCABULARY = llama.TRIAL_SIZE.vocabulary
PADDING_TOKENS = 9


def images(side: int, batch: int, is_small: bool) -> Inputs:
    side = SMALL_SIDE if is_small else side
    return {"image": torch.randn(batch, 3, side, side)}


def pixels(side: int, batch: int, is_small: bool) -> Inputs:
    return {"pixels": (64 * images(side, batch, is_small)["image"] + 128).clamp(0, 255).to(torch.uint8)}


def tokens(length: int, batch: int, is_small: bool) -> Inputs:
    shape = (batch, SMALL_LENGTH if is_small else length)
    ids = torch.randint(SMALL_VOCABULARY, shape) if is_small else torch.randint(1000, 30000, shape)
    mask = torch.ones_like(ids)
    mask[:, -PADDING_TOKENS:] = 0
    return {"input_ids": ids, "attention_mask": mask}


def token_and_past(batch: int, is_small: bool) -> Inputs:
    size = llama.size_of("llama-1b", is_small)
    past = {
        f"past{n}": torch.randn(batch, size.key_heads, 5, size.head_features).half() for n in range(2 * size.layers)
    }
    return {"new_token": torch.ones(batch, 1, dtype=torch.long)} | past


def latents(batch: int, is_small: bool) -> Inputs:
    side = 16 if is_small else 64
    text = torch.randn(batch, 77, 768)
    return {"sample": torch.randn(batch, 4, side, side), "timestep": torch.full([batch], 500.0), "text": text}


def spectrograms(batch: int, is_small: bool) -> Inputs:
    return {"input_features": torch.randn(batch, 80, 2 * SMALL_LENGTH if is_small else 3000)}


def waveforms(batch: int, is_small: bool) -> Inputs:
    """Ten seconds at 16 kHz."""
    return {"input_values": torch.randn(batch, 4000 if is_small else 160000)}


def frames(batch: int, is_small: bool) -> Inputs:
    return {"frames": torch.randn(8 if is_small else 200, batch, 512)}


def clicks(batch: int, is_small: bool) -> Inputs:
    categories = torch.randint(recommender.rows(is_small), (batch, recommender.TABLES))
    return {"counts": torch.randn(batch, recommender.COUNTS), "categories": categories}
