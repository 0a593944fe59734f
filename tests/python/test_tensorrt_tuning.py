"""How a script steers the choice of kernels in version 10."""

# ruff: noqa: F401, F811
import json
import math
import re

import numpy as np
import pytest
from tensorrt_bench import Bench, assert_close, bench8, bench10, random

trt = pytest.importorskip("tensorkiln.tensorrt10")
PLAIN = trt.MatrixOperation.NONE
IMAGE, KERNEL = random(1, 16, 12, 12), random(16, 16, 3, 3) / 12


def two_convolutions(bench):
    tensor = bench.input(IMAGE)
    for name in ("first", "second"):
        layer = bench.network.add_convolution_nd(tensor, 16, (3, 3), KERNEL)
        layer.name, layer.padding_nd, tensor = name, (1, 1), layer.get_output(0)
    bench.network.mark_output(tensor)
    bench.config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED


def kernels_of(engine):
    layers = json.loads(engine.create_engine_inspector().get_engine_information(trt.LayerInformationFormat.JSON))
    return {layer["Name"]: (layer["TacticName"], layer["TacticValue"]) for layer in layers["Layers"]}


def logged_offers(bench, name):
    """The layer's key, and the hash of each tactic and variant."""
    key, table = re.search(
        rf"Autotuning op {name}\(key: (\w+)\):\n.*?\n(.*?)\nTaken", "\n".join(bench.log), re.S
    ).groups()
    rows = [line.split(", ", 6) for line in table.splitlines()]
    return trt.TimingCacheKey.parse(key), {(row[4], row[6]): int(row[5], 16) for row in rows}


@pytest.fixture
def edited(bench10):
    two_convolutions(bench10)
    bench10.config.set_flag(trt.BuilderFlag.EDITABLE_TIMING_CACHE)
    bench10.config.set_timing_cache(bench10.config.create_timing_cache(b""), False)
    return bench10


def test_an_edit_gives_one_layer_another_kernel_and_outlasts_saving(edited, bench8):
    engine = edited.load(edited.plan())
    before, expected = kernels_of(engine), edited.execute(engine.create_execution_context())
    key, hashes = logged_offers(edited, "second")
    cache = edited.config.get_timing_cache()
    assert key in cache.queryKeys() and cache.query(key).tacticHash == hashes.pop(before["second"]) and hashes
    for kernel, tactic_hash in hashes.items():
        assert cache.update(key, trt.TimingCacheValue(tactic_hash, 1))
        saved = bench8.config.create_timing_cache(cache.serialize()).serialize()
        edited.config.set_timing_cache(edited.config.create_timing_cache(saved), False)
        engine = edited.load(edited.plan())
        assert (kernels_of(engine)["first"], kernels_of(engine)["second"]) == (before["first"], kernel)
        np.testing.assert_allclose(edited.execute(engine.create_execution_context()), expected, atol=1e-4)


def test_a_wrong_edit_is_refused_or_fails_the_build_until_it_is_removed(edited):
    assert edited.plan()
    cache, (key, _) = edited.config.get_timing_cache(), logged_offers(edited, "first")
    assert not cache.update(trt.TimingCacheKey(), trt.TimingCacheValue(5, 1)) and "no entry" in edited.errors[-1]
    assert not cache.update(key, trt.TimingCacheValue(5, -1)) and not cache.update(
        key, trt.TimingCacheValue(2**64 - 1, 1)
    )
    assert cache.update(key, trt.TimingCacheValue(5, 1)) and edited.plan() is None
    assert "give 'first' the tactic 0x5" in edited.errors[-2]
    assert cache.update(key, trt.TimingCacheValue(5, math.nan)) and key not in cache.queryKeys()
    assert cache.query(key).tacticHash == 2**64 - 1 and edited.plan()


def test_a_build_route_switches_tactics_and_timing(bench10):
    two_convolutions(bench10)
    config = bench10.config
    options = json.loads(config.all_build_routes)["tuner_options"]
    config.build_route = route = " ".join(f"{each['option']}={each['default_value']}" for each in options)
    for wrong in ("-no_such_option=on", "-effort=9", "-effort", "-effort=0|1"):
        with pytest.raises(ValueError, match="route"):
            config.build_route = wrong
    assert config.build_route == route and bench10.plan() and any(line.startswith("timed ") for line in bench10.log)
    bench10.log.clear()
    config.build_route = f"{route} -timing=off -tactics:onednn=off -tactics:winograd=off"
    kernels = kernels_of(bench10.load(bench10.plan()))
    assert kernels["first"][0] == kernels["second"][0] == "cpu.conv.gemm"
    assert not any(line.startswith("timed ") or "no effect" in line for line in bench10.log)


def product_with_weights(network, x):
    weights = network.add_constant((1, x.shape[-1], 37), random(1, x.shape[-1], 37)).get_output(0)
    return network.add_matrix_multiply(x, PLAIN, weights, PLAIN)


def attention(network, x):
    softmax = network.add_softmax(network.add_matrix_multiply(x, PLAIN, x, trt.MatrixOperation.TRANSPOSE).get_output(0))
    softmax.axes = 4
    return network.add_matrix_multiply(softmax.get_output(0), PLAIN, x, PLAIN)


def convolution(network, x):
    image = network.add_shuffle(x)
    image.reshape_dims = (0, 0, 0, 1)
    layer = network.add_convolution_nd(image.get_output(0), 19, (3, 3), random(19, x.shape[1], 3, 3))
    layer.padding_nd = (1, 1)
    return layer


REDUCING_LAYERS = {
    "weights": product_with_weights,
    "attention": attention,
    "convolution": convolution,
    "einsum": lambda network, x: network.add_einsum([x, x], "bij,bij->b"),
    "rows": lambda network, x: network.add_reduce(x, trt.ReduceOperation.SUM, 4, False),
    "columns": lambda network, x: network.add_reduce(x, trt.ReduceOperation.AVG, 2, False),
}


@pytest.mark.parametrize("shape", [(13, 1, 1031), (7, 17, 67)])
@pytest.mark.parametrize("layer", REDUCING_LAYERS)
def test_under_distributive_independence_equal_items_give_equal_bits(bench10, layer, shape):
    bench10.config.builder_optimization_level = 3
    bench10.config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    bench10.config.set_flag(trt.BuilderFlag.DISTRIBUTIVE_INDEPENDENCE)
    items = np.tile(random(1, *shape[1:]) / 4, (shape[0], 1, 1))
    engine = bench10.load(bench10.plan(REDUCING_LAYERS[layer](bench10.network, bench10.input(items))))
    found = bench10.execute(engine.create_execution_context())
    assert found.any() and (found == found[0]).all()
    assert not [tactic for tactic, _ in kernels_of(engine).values() if re.search("onednn|winograd|attention", tactic)]


def test_distributive_independence_refuses_a_strangers_kernels(bench10, build_folder, tmp_path, monkeypatch):
    (tmp_path / "kiln.toml").write_text(
        f'plugin-dirs = ["{build_folder}/subprojects/pruned"]\ndisable-tactics = ["cpu.matmul", "onednn.*"]'
    )
    monkeypatch.setenv("KILN_CONFIG", str(tmp_path / "kiln.toml"))
    bench = Bench(trt)
    weights = bench.constant(np.eye(256, dtype=np.float32)[::-1])
    assert bench.plan(bench.network.add_matrix_multiply(bench.input(random(4, 256)), PLAIN, weights, PLAIN))
    bench.config.set_flag(trt.BuilderFlag.DISTRIBUTIVE_INDEPENDENCE)
    assert bench.plan() is None and "not known to hold for 'pruned." in bench.errors[0]
