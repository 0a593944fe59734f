"""The models of checkpoints.FAMILIES in NumPy, with no cache. test_transformers.py holds it to the real ones."""

import numpy as np


def window_and_frequencies(config, layer):
    family, head = config["model_type"], config["head_dim"]
    slides = {"mistral": True, "qwen2": layer >= 1, "gemma3_text": layer % 2 == 0}.get(family, False)
    is_gemma = family == "gemma3_text"
    base = config.get("rope_theta", 1e6 if is_gemma and not slides else 1e4)
    frequencies = base ** -(np.arange(0, head, 2) / head)
    rope = config.get("rope_scaling")
    if rope and rope["rope_type"] == "llama3":
        turns = frequencies * rope["original_max_position_embeddings"] / (2 * np.pi)
        frequencies *= np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [1 / rope["factor"], 1])
    elif rope and not slides:
        frequencies /= rope["factor"]
    return config["sliding_window"] if slides else np.inf, frequencies


def plain_logits(config, weights, tokens):
    weights = {name: array.astype(np.float64) for name, array in weights.items()}
    is_gemma, head = config["model_type"] == "gemma3_text", config["head_dim"]
    positions = np.arange(len(tokens))

    def norm(x, name):
        if f"{name}.weight" not in weights:
            return x
        return (
            x
            / np.sqrt((x * x).mean(-1, keepdims=True) + config["rms_norm_eps"])
            * (weights[f"{name}.weight"] + is_gemma)
        )

    def project(x, name):
        return x @ weights[f"{name}_proj.weight"].T + weights.get(f"{name}_proj.bias", 0)

    def attend(x, name, window, frequencies):
        def turn(heads):
            turned = (heads[..., : head // 2] + 1j * heads[..., head // 2 :]) * np.exp(
                1j * np.outer(positions, frequencies)
            )
            return np.concatenate([turned.real, turned.imag], -1)

        q, k, v = (
            norm(project(x, name + c).reshape(len(x), -1, head).swapaxes(0, 1), f"{name}{c}_norm") for c in "qkv"
        )
        k, v = (heads.repeat(len(q) // len(heads), 0) for heads in (k, v))
        scores = turn(q) @ turn(k).swapaxes(1, 2) / config.get("query_pre_attn_scalar", head) ** 0.5
        distances = positions[:, None] - positions
        shares = np.exp(scores) * ((distances >= 0) & (distances < window))
        return project((shares @ v / shares.sum(-1, keepdims=True)).swapaxes(0, 1).reshape(len(x), -1), name + "o")

    def mlp(x, name):
        gate = project(x, name + "gate")
        exponent = 2 * (2 / np.pi) ** 0.5 * (gate + 0.044715 * gate**3) if is_gemma else gate
        return project(gate / (1 + np.exp(-exponent)) * project(x, name + "up"), name + "down")

    table = weights["model.embed_tokens.weight"]
    x = table[tokens] * (config["hidden_size"] ** 0.5 if is_gemma else 1)
    for layer in range(config["num_hidden_layers"]):
        at = f"model.layers.{layer}."
        mixed = attend(norm(x, at + "input_layernorm"), at + "self_attn.", *window_and_frequencies(config, layer))
        x = x + (norm(mixed, at + "post_attention_layernorm") if is_gemma else mixed)
        normed = norm(x, at + ("pre_feedforward_layernorm" if is_gemma else "post_attention_layernorm"))
        x = x + norm(mlp(normed, at + "mlp."), at + "post_feedforward_layernorm")
    return norm(x, "model.norm") @ weights.get("lm_head.weight", table).T
