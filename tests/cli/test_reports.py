"""kiln bench, inspect and plugins."""

from pathlib import Path

import numpy as np


def steps_of(engine):
    return engine["profiles"][0]["steps"]


def test_bench_gives_consistent_figures(kiln, digits):
    report = kiln.json("bench", digits, "--shape", "image=2x1x20x20", "--runs", "7", "--backend", "cpu")
    assert (report["runs"], report["shapes"], report["launches"]) == (7, {"image": [2, 1, 20, 20]}, None)
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p99_ms"]
    assert 0 < report["throughput"] <= 1000 / report["min_ms"]
    assert report["load_ms"] is None


def test_bench_of_a_plan_takes_its_optimum_or_the_given_shape(kiln, digits):
    kiln("build", digits, "-o", "p.plan", "--shape", "image=1x1x20x20:3x1x20x20:4x1x20x20")
    bench = ["bench", "p.plan", "--seconds", "0"]
    assert kiln.json(*bench)["shapes"] == {"image": [3, 1, 20, 20]}
    assert kiln.json(*bench, "--shape", "image=4x1x20x20")["shapes"] == {"image": [4, 1, 20, 20]}
    assert kiln.json(*bench)["load_ms"] > 0
    assert "the engine takes" in kiln.error(*bench, "--shape", "image=5x1x20x20")
    assert "no input 'picture'" in kiln.error(*bench, "--shape", "picture=4x1x20x20")


def test_bench_says_when_it_assumes_a_shape(kiln, digits):
    done = kiln("bench", digits, "--seconds", "0")
    assert "taking [1, 1, 20, 20]" in done.stderr and "ms of 10 runs" in done.stdout


def test_bench_runs_the_given_inputs(kiln, adder):
    np.savez("in.npz", a=[[1.0, 2, 3]], b=[[4.0, 5, 6]])
    kiln("bench", adder, "--inputs", "in.npz", "--outputs", "out.npz", "--runs", "2", "--profile")
    assert np.load("out.npz")["total"].tolist() == [[5, 7, 9]]


def test_profile_has_each_step_of_the_plan(kiln, digits):
    kiln("build", digits, "-o", "p.plan", "--shape", "image=1x1x20x20")
    planned = [(step["name"], step["tactic"]) for step in steps_of(kiln.json("inspect", "p.plan"))]
    timed = kiln.json("bench", "p.plan", "--profile", "--runs", "3")["steps"]
    assert [(step["name"], step["tactic"]) for step in timed] == planned
    assert all(step["median_ms"] > 0 for step in timed)
    for words in (["bench", "p.plan", "--profile", "--runs", "3"], ["inspect", "p.plan"]):
        shown = kiln(*words).stdout
        assert all(name in shown and tactic in shown for name, tactic in planned)


def test_inspect_shows_bindings_and_their_ranges(kiln, adder):
    shown = kiln("inspect", adder, "--shape", "a=1x3:2x3:4x3").stdout
    assert "float32[batch, 3]  from [1, 3] to [4, 3], tuned for [2, 3]" in shown


def test_inspect_gives_the_arena_and_the_peak_of_live_temporaries(kiln, save_model):
    inputs = "(float[16, 16] x, float[16, 64] up, float[64, 16] down)"
    nodes = "kept = MatMul(x, x) wide = MatMul(kept, up) narrow = MatMul(wide, down) y = MatMul(narrow, kept)"
    words = ["inspect", save_model(f"{inputs} => (float[16, 16] y) {{ {nodes} }}"), "--backend", "cpu", "--effort", "0"]
    profile = kiln.json(*words)["profiles"][0]
    kept, wide, narrow = 1024, 4096, 1024
    peak = kept + wide + narrow + -(-profile["steps"][2]["workspace_bytes"] // 256) * 256
    assert profile["live_bytes"] == profile["arena_bytes"] == peak
    assert "for temporaries that peak at " in kiln(*words).stdout


def test_the_arena_of_a_transformer_stays_near_that_peak(kiln, save_model):
    """Placing the largest tensors first, and no more, takes 7 units here where 6 are live."""
    nodes = ""
    for layer, width in enumerate([24, 32, 24, 32, 24]):
        nodes += f"""n{layer} = LayerNormalization(x{layer}, gain) wide{layer} = MatMul(n{layer}, up{width})
            narrow{layer} = MatMul(wide{layer}, down{width}) x{layer + 1} = Add(x{layer}, narrow{layer}) """
    weights = ", ".join(f"float[8, {width}] up{width}, float[{width}, 8] down{width}" for width in (24, 32))
    model = save_model(f"(float[65536, 8] x0, float[8] gain, {weights}) => (float[65536, 8] x5) {{ {nodes} }}")
    profile = kiln.json("inspect", model, "--backend", "cpu", "--effort", "0")["profiles"][0]
    assert profile["arena_bytes"] <= 1.15 * profile["live_bytes"]


def test_set_reaches_the_builder(kiln, digits):
    fused = steps_of(kiln.json("inspect", digits, "--effort", "0"))
    unfused = steps_of(kiln.json("inspect", digits, "--effort", "0", "--set", "disable-rewrites=*"))
    assert len(fused) < len(unfused)


def test_plugins_lists_what_loaded_and_what_was_skipped(kiln):
    Path("broken.so").write_text("not a library")
    words = ["plugins", *kiln.faulty_plugin[:2], "--plugin-dir", "."]
    listing = kiln.json(*words)
    plugins = {plugin["name"]: plugin for plugin in listing["plugins"]}
    assert plugins["cpu"]["backends"] == ["cpu"] and plugins["faulty"]["rewrites"] == ["faulty.drop-softmax"]
    assert any(entry["path"].endswith("broken.so") and entry["reason"] for entry in listing["skipped"])
    shown = kiln(*words).stdout
    assert all(part in shown for part in ("faulty.softmax", "broken.so", "cpu: "))
