"""Small Hugging Face folders of each family, and the inputs of a step over them."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import tokenizers

PAGE = 16
DTYPES = {"float32": "F32", "float16": "F16", "bfloat16": "BF16", "int8": "I8"}
SIZES = {
    "vocab_size": 101,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 256,
    "rms_norm_eps": 1e-5,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
#: As transformers 4 wrote them, and as most models on the Hub have them.
FAMILIES = {
    "llama": {"rope_theta": 500.0, "rope_scaling": LLAMA3_ROPE, "attention_bias": True, "mlp_bias": True},
    "mistral": {"sliding_window": 21, "tie_word_embeddings": True},
    "qwen2": {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1},
    "qwen3": {"rope_theta": 1e6, "head_dim": 32},
    "gemma3_text": {
        "sliding_window": 18,
        "sliding_window_pattern": 2,
        "query_pre_attn_scalar": 24,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
        "tie_word_embeddings": True,
    },
}
TEMPLATE = """{{ bos_token }}{% for m in messages %}{{ m.role }}:{{ m.content }};{% endfor %}
{% if add_generation_prompt %}>{% endif %}"""


def config_of(family, **changes):
    return {"model_type": family} | SIZES | FAMILIES[family] | changes


def shapes_of(config):
    family, width, inner, head = (config[k] for k in ("model_type", "hidden_size", "intermediate_size", "head_dim"))
    queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    matrices = {"self_attn.q": (queries, width), "self_attn.k": (keys, width), "self_attn.v": (keys, width)}
    biased = [*matrices] if family == "qwen2" else [*matrices, "self_attn.o"] if config.get("attention_bias") else []
    matrices |= {"self_attn.o": (width, queries), "mlp.gate": (inner, width), "mlp.up": (inner, width)}
    matrices["mlp.down"] = (width, inner)
    biased += ["mlp.gate", "mlp.up", "mlp.down"] * config.get("mlp_bias", False)
    norms = ["input", "post_attention"] + ["pre_feedforward", "post_feedforward"] * (family == "gemma3_text")
    layer = {f"{name}_proj.weight": shape for name, shape in matrices.items()}
    layer |= {f"{name}_proj.bias": matrices[name][:1] for name in biased}
    layer |= {f"{name}_layernorm.weight": (width,) for name in norms}
    layer |= {f"self_attn.{name}_norm.weight": (head,) for name in "qk" if family in ("qwen3", "gemma3_text")}
    shapes = {f"model.layers.{n}.{name}": s for n in range(config["num_hidden_layers"]) for name, s in layer.items()}
    shapes |= {"model.norm.weight": (width,), "model.embed_tokens.weight": (config["vocab_size"], width)}
    return shapes | ({} if config.get("tie_word_embeddings") else {"lm_head.weight": (config["vocab_size"], width)})


def weights_of(config, dtype=ml_dtypes.bfloat16):
    """The same with every NumPy, which promises that of RandomState alone."""
    random = np.random.RandomState(0)
    return {
        name: (random.randn(*shape) / shape[-1] ** 0.5 + ("norm" in name)).astype(dtype)
        for name, shape in shapes_of(config).items()
    }


def safetensors_of(weights, change_header=lambda header: None):
    header, end = {"__metadata__": {"format": "pt"}}, 0
    for name, array in weights.items():
        offsets = [end, end := end + array.nbytes]
        header[name] = {"dtype": DTYPES[array.dtype.name], "shape": list(array.shape), "data_offsets": offsets}
    change_header(header)
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + b"".join(array.tobytes() for array in weights.values())


def write_checkpoint(folder, config, weights=None, shards=1):
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    weights = weights_of(config) if weights is None else weights
    places = {
        name: "model.safetensors" if shards == 1 else f"model-{number % shards + 1:05}-of-{shards:05}.safetensors"
        for number, name in enumerate(weights)
    }
    for file in set(places.values()):
        (folder / file).write_bytes(safetensors_of({name: weights[name] for name in weights if places[name] == file}))
    if shards > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))
    return folder


def write_tokenizer(folder):
    """One of single bytes, with 258 tokens."""
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({letter: n for n, letter in enumerate(letters)}, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>"])
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 256)])
    tokenizer.enable_truncation(3)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"bos_token": {"content": "<s>"}, "chat_template": TEMPLATE})
    )
    return folder


def empty_caches(config, pages, dtype=np.float32, fill=np.nan):
    shape = (pages, 2, config["num_key_value_heads"], PAGE, config["head_dim"])
    return {f"cache.{layer}": np.full(shape, fill, dtype) for layer in range(config["num_hidden_layers"])}


def step_inputs(tokens, start, pages):
    """For a piece of one sequence, with a row of logits for each of its tokens."""
    count = len(tokens)
    positions = np.arange(start, start + count)
    integers = {
        "tokens": tokens,
        "positions": positions,
        "slots": np.array(pages)[positions // PAGE] * PAGE + positions % PAGE,
        "sequences": np.zeros(count),
        "pages": [pages] * count,
        "last_tokens": np.arange(count),
        "top_k": np.zeros(count),
    }
    return {name: np.array(numbers, np.int32) for name, numbers in integers.items()} | {
        "temperatures": np.zeros(count, np.float32),
        "top_p": np.ones(count, np.float32),
        "seeds": np.zeros(count, np.int64),
    }


def logits_in_pieces(engine, config, tokens, pieces, cache_type=np.float32, lend=lambda name, array: array):
    """The sequence's pages lie backwards in the cache."""
    pages = list(range(-(-len(tokens) // PAGE)))[::-1]
    caches = {name: lend(name, cache) for name, cache in empty_caches(config, len(pages), cache_type).items()}
    logits, start = [], 0
    for length in pieces:
        inputs = step_inputs(tokens[start : start + length], start, pages)
        outputs = engine.run({name: lend(name, array) for name, array in inputs.items()} | caches)
        caches = {name: outputs[f"next_{name}"] for name in caches}
        logits.append(outputs["logits"])
        start += length
    return np.concatenate(logits)
