"""Kiln against transformers."""

import numpy as np
import pytest
import tensorkiln
from checkpoints import FAMILIES, config_of, empty_caches, logits_in_pieces, weights_of, write_checkpoint
from gates import needs
from plain_decoder import plain_logits

pytestmark = needs("KILN_TEST_TORCH")

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS = np.random.RandomState(1).randint(0, 101, 60)
PIECES = [19, 1, 1, 27, 12]


def load(source, dtype="float32"):
    import transformers

    return transformers.AutoModelForCausalLM.from_pretrained(source, dtype=dtype)


def logits_of(model):
    import torch

    with torch.no_grad():
        return model(torch.tensor(TOKENS[None], device=model.device)).logits[0].float().cpu().numpy()


@pytest.mark.parametrize("family", FAMILIES)
def test_logits_of_each_family(kiln, family):
    config = config_of(family)
    model = load(write_checkpoint("older", config))
    model.save_pretrained("newer", max_shard_size="100KB")
    expected = logits_of(model)
    np.testing.assert_allclose(plain_logits(config, weights_of(config), TOKENS), expected, rtol=0, atol=1e-4)
    for folder in ("older", "newer"):
        actual = logits_in_pieces(tensorkiln.build(folder, effort=0), config, TOKENS, PIECES)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_bf16_is_at_most_twice_as_far_off_as_pytorch(kiln, family):
    import torch

    def lend(name, array):
        """NumPy has no bfloat16."""
        tensor = torch.from_numpy(np.ascontiguousarray(array))
        return tensor.bfloat16() if name in empty_caches(config, 1, np.float32) else tensor

    kiln.skip_without("cuda")
    config = config_of(family, head_dim=64, hidden_size=256, intermediate_size=512)
    folder = write_checkpoint("model", config)
    exact = logits_of(load(folder))
    engine = tensorkiln.build(folder, backend="cuda", precision="bf16", effort=0)
    ours = np.linalg.norm(logits_in_pieces(engine, config, TOKENS, PIECES, lend=lend) - exact)
    theirs = np.linalg.norm(logits_of(load(folder, "bfloat16").cuda()) - exact)
    print(f"{family}: {ours / theirs:.2f} times PyTorch's error")
    assert ours <= 2 * theirs


@needs("KILN_TEST_DOWNLOADS")
def test_greedy_tokens_of_a_trained_model():
    import torch
    import transformers

    tokenizer, model = transformers.AutoTokenizer.from_pretrained(SMOL), load(SMOL)
    generator = tensorkiln.Generator(SMOL, effort=0, step_tokens=40)
    questions = ["Hi!", "Name the capital of France, and say why people visit it.", "Écris « été » 🙂 " * 4]
    prompts = ["def fibonacci(n):", *([{"role": "user", "content": question}] for question in questions)]
    ids = [tokenizer(prompts[0]).input_ids]
    ids += [tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"] for chat in prompts[1:]]
    assert [generator.tokenizer.encode(prompt) for prompt in prompts] == ids
    expected = [
        model.generate(torch.tensor([own]), max_new_tokens=32, do_sample=False)[0, len(own) :].tolist() for own in ids
    ]
    assert generator.generate(ids, max_tokens=32) == expected
    assert generator.generate(prompts, max_tokens=32) == tokenizer.batch_decode(expected, skip_special_tokens=True)
