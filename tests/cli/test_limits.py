"""What is past a limit is refused, with little time and memory."""

import os
import resource
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from large_models import BUILD, graph_of, save, tensor, weights
from onnx import helper, numpy_helper
from onnx.helper import make_node
from wire import field


def within_2_gb(kiln, *words):
    """The exit status, the errors, and the processor time, which other programs on the machine do not add to."""

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))

    with subprocess.Popen([kiln.path, *words], stderr=subprocess.PIPE, text=True, preexec_fn=cap) as child:
        errors = child.stderr.read()
        _, status, usage = os.wait4(child.pid, 0)
    return os.waitstatus_to_exitcode(status), errors, usage.ru_utime + usage.ru_stime


def assert_refused(kiln, words, command=BUILD):
    status, errors, seconds = within_2_gb(kiln, *command)
    assert status == 1 and words in errors
    assert seconds < 1


def nested_branches(depth):
    graph = graph_of([make_node("Neg", ["t0"], ["y0"])], inputs=[])
    for level in range(1, depth + 1):
        other = graph_of([make_node("Abs", ["t0"], [f"other{level}"])], inputs=[])
        # Not by make_node, whose copies go through a parser that has a limit of its own.
        outer = graph_of([make_node("If", ["which"], [f"y{level}"], else_branch=other)], inputs=[])
        outer.node[0].attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g.CopyFrom(graph)
        graph = outer
    graph.input.extend([tensor("t0", [4]), helper.make_tensor_value_info("which", onnx.TensorProto.BOOL, [])])
    return graph


def test_rank(kiln):
    save(graph_of([make_node("Neg", ["t0"], ["y"])], shape=[1] * 12))
    kiln(*BUILD)
    save(graph_of([make_node("Neg", ["t0"], ["y"])], shape=[1] * 13))
    assert_refused(kiln, "has 13 axes; the limit is 12")


@pytest.mark.parametrize("shape", [[2**38 + 1], [2**32, 2**32], [2**62, 2**62, 0], [2**63 - 1] * 3])
@pytest.mark.parametrize("source", ["input", "flag", "node"])
def test_tensor_bytes(kiln, shape, source):
    if source == "node":
        lengths = numpy_helper.from_array(np.array(shape), "lengths")
        save(graph_of([make_node("Expand", ["t0", "lengths"], ["y"])], constants=[lengths], shape=[1]))
    else:
        save(graph_of([make_node("Neg", ["t0"], ["y"])], shape=shape if source == "input" else [None] * len(shape)))
    flags = ["--shape", "t0=" + "x".join(map(str, shape))] if source == "flag" else []
    assert_refused(kiln, "over the limit of 1099511627776 bytes", BUILD + flags)


def test_tensor_within_the_limit_but_beyond_the_memory(kiln, save_model):
    model = save_model(
        """(float[1] x) => (float[1] y) <int64[1] n = {10000000000}> {
        wide = Expand(x, n) odds = Softmax(wide) y = ReduceMax(odds) }"""
    )
    np.savez("in.npz", x=[1.0])
    assert_refused(
        kiln, "out of host memory", ["run", model, "--inputs", "in.npz", "--backend", "cpu", "--threads", "1"]
    )


@pytest.mark.parametrize(("op", "groups"), [("Conv", 1), ("Conv", 2), ("ConvTranspose", 1), ("ConvTranspose", 2)])
def test_a_long_signal_costs_a_build_no_memory(kiln, op, groups):
    window = make_node(op, ["t0", "w"], ["y"], group=groups)
    save(graph_of([window], constants=[weights("w", (2, 2 // groups, 9))], shape=[1, 2, 2**30]))
    assert within_2_gb(kiln, *BUILD, "--effort", "0")[0] == 0


@pytest.mark.parametrize(
    "heavy",
    [
        'Conv<auto_pad = "SAME_UPPER">(ones, ones)',
        "ConvTranspose<pads = [255, 255, 256, 256]>(ones, ones)",
        'AveragePool<auto_pad = "SAME_UPPER", kernel_shape = [512, 512]>(ones)',
    ],
)
def test_heavy_work_on_constants_is_left_to_the_run(kiln, save_model, heavy):
    model = save_model(
        f"""(float[1] x) => (float[1, 1, 512, 512] y) <int64[4] lengths = {{1, 1, 512, 512}}> {{
        ones = ConstantOfShape<value = float[1] {{1}}>(lengths) heavy = {heavy} y = Add(heavy, x) }}"""
    )
    steps = kiln.json("inspect", model, "--backend", "cpu", "--effort", "0")["profiles"][0]["steps"]
    assert {"conv", "deconv", "pool"} & {step["op"] for step in steps}


def test_node_count(kiln):
    save(graph_of([make_node("Neg", ["t0"], ["y"])] * 250_000))
    assert "'y' is written twice" in kiln.error(*BUILD)
    save(graph_of([make_node("Neg", ["t0"], ["y"])] * 250_001))
    assert_refused(kiln, "more than 250000 nodes")


@pytest.mark.parametrize(
    "name, contents",
    [
        ("m.onnx", lambda count: field(7, field(1, field(4, "Neg")) * count)),
        ("branch.onnx", lambda count: field(7, field(1, field(5, field(6, field(1, field(4, "Neg")) * count))))),
        ("function.onnx", lambda count: field(25, field(7, field(4, "Neg")) * count)),
        ("m.uff", lambda count: field(1, 1) + field(2, 1) + field(4, field(2, field(3, "Identity")) * count)),
        ("m.prototxt", lambda count: b"layer{}" * count),
        ("list.prototxt", lambda count: b"layer:[" + b"{}," * count + b"]"),
    ],
)
def test_node_count_far_past_the_limit(kiln, name, contents):
    Path(name).write_bytes(contents(10_000_000))
    assert_refused(kiln, "more than 250000 nodes", ["build", name, *BUILD[2:]])


def test_node_count_of_the_graph(kiln):
    """Each pair becomes 65,537 nodes. They have to be made before they can be counted, which takes seconds."""
    nodes = []
    for index in range(20):
        parts = [f"{index}.{part}" for part in range(65536)]
        nodes.append(make_node("Split", [f"t{index}"], parts, f"parts{index}", num_outputs=len(parts)))
        nodes.append(make_node("Concat", parts, [f"t{index + 1}"], axis=0))
    save(graph_of([*nodes, make_node("NeverReached", ["t20"], ["y"])], shape=[65536]))
    status, errors, _ = within_2_gb(kiln, *BUILD)
    assert status == 1 and "has 1 node that" in errors
    assert "'parts15' (Split, opset 18): the graph is over the limit of 1000000 nodes" in errors


def test_subgraph_depth(kiln):
    save(nested_branches(64))
    kiln(*BUILD)
    for depth in [65, 120]:
        save(nested_branches(depth))
        assert_refused(kiln, "nested more than 64 deep")


def test_constant_that_doubles_with_each_node(kiln):
    nodes = [make_node("Concat", [f"c{i}"] * 2, [f"c{i + 1}"], axis=0) for i in range(30)]
    save(graph_of([*nodes, make_node("Add", ["t0", "c30"], ["y"])], constants=[weights("c0", [1])], shape=[1]))
    assert_refused(kiln, "the constants that are computed while building are over the limit")


def test_huge_constant_from_one_node_is_left_to_the_run(kiln, save_model):
    save_model(
        """(int64[1] x) => (int64[?] y) <int64 zero = {0}, int64 one = {1}, int64 end = {10000000000}> {
        all = Range(zero, end, one) y = Add(x, all) }"""
    )
    assert within_2_gb(kiln, *BUILD, "--effort", "0")[0] == 0
    assert os.path.getsize("model.plan") < 10_000
