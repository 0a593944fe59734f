"""Ten times the nodes cost at most fifteen times as much to build, whatever the graph looks like."""

import subprocess

import onnx
import pytest
from gates import needs
from large_models import BUILD, graph_of, save, tensor, weights
from onnx import helper
from onnx.helper import make_node

pytestmark = needs("KILN_TEST_SCALING")


def chain(count):
    return graph_of([make_node(["Softmax", "Tanh"][i % 2], [f"t{i}"], [f"t{i + 1}"]) for i in range(count)])


def residual_blocks(count):
    nodes, constants = [], []
    for i in range(count // 4):
        constants += [weights(f"w{i}", (16, 16)), weights(f"b{i}", (16,))]
        nodes += [
            make_node("MatMul", [f"t{i}", f"w{i}"], [f"product{i}"]),
            make_node("Add", [f"product{i}", f"b{i}"], [f"biased{i}"]),
            make_node("Relu", [f"biased{i}"], [f"active{i}"]),
            make_node("Add", [f"active{i}", f"t{i}"], [f"t{i + 1}"]),
        ]
    return graph_of(nodes, constants=constants)


def one_wide_concat(count):
    links = chain(count - 1).node
    return graph_of([*links, make_node("Concat", [link.output[0] for link in links], ["y"], axis=0)])


def one_shared_input(count):
    nodes = [make_node("MatMul", ["t0", f"w{i}"], [f"y{i}"]) for i in range(count)]
    return graph_of(
        nodes, outputs=[f"y{i}" for i in range(count)], constants=[weights(f"w{i}", (16, 4)) for i in range(count)]
    )


def many_inputs_and_outputs(count):
    nodes = []
    for i in range(count // 2):
        nodes += [make_node("Tanh", [f"x{i}"], [f"t{i}"]), make_node("Neg", [f"t{i}"], [f"y{i}"])]
    return graph_of(nodes, [f"x{i}" for i in range(count // 2)], [f"y{i}" for i in range(count // 2)])


def sizes_from_data(count):
    nodes = []
    for i in range(count // 4):
        nodes += [
            make_node("NonZero", [f"t{i}"], [f"found{i}"]),
            make_node("Cast", [f"found{i}"], [f"real{i}"], to=onnx.TensorProto.FLOAT),
            make_node("ReduceSum", [f"real{i}"], [f"sum{i}"]),
            make_node("Add", [f"sum{i}", f"t{i}"], [f"t{i + 1}"]),
        ]
    return graph_of(nodes)


def many_branches(count):
    def branch(op, i):
        return graph_of([make_node(op, [f"t{i}"], [f"{op}{i}"])], inputs=[])

    graph = graph_of(
        [
            make_node("If", ["which"], [f"t{i + 1}"], then_branch=branch("Sin", i), else_branch=branch("Cos", i))
            for i in range(count // 3)
        ]
    )
    graph.input.append(helper.make_tensor_value_info("which", onnx.TensorProto.BOOL, []))
    return graph


def sizes_from_data_and_branches(count):
    graph = many_branches(count // 2)
    for i in range(count // 4):
        graph.input.append(tensor(f"x{i}", (4, 16)))
        graph.node.append(make_node("NonZero", [f"x{i}"], [f"found{i}"]))
        graph.node.append(make_node("Neg", [f"found{i}"], [f"y{i}"]))
    # Outputs are computed in order, so every branch comes after all the sizes.
    last = graph.output.pop()
    graph.output.extend([*(onnx.ValueInfoProto(name=f"y{i}") for i in range(count // 4)), last])
    return graph


def cost_of_a_build(kiln):
    """Processor seconds and peak KiB. A child's own figure for memory would begin at this process's."""
    done = subprocess.run(["time", "-f", "%U %S %M", kiln.path, *BUILD], capture_output=True, text=True, check=True)
    user, system, memory = map(float, done.stderr.split()[-3:])
    return user + system, memory


def cost_of(kiln, graph):
    """The median of three: on a shared machine, one build's time varies by a fifth."""
    save(graph)
    return sorted(cost_of_a_build(kiln) for _ in range(3))[1]


@pytest.mark.parametrize(
    "make",
    [
        chain,
        residual_blocks,
        one_wide_concat,
        one_shared_input,
        many_inputs_and_outputs,
        sizes_from_data,
        many_branches,
        sizes_from_data_and_branches,
    ],
)
def test_cost_grows_in_step(kiln, make):
    small_time, small_memory = cost_of(kiln, make(10_000))
    large_time, large_memory = cost_of(kiln, make(100_000))
    print(f"{make.__name__}: {small_time:.2f} to {large_time:.2f} s, {small_memory:.0f} to {large_memory:.0f} KiB")
    assert large_time <= 15 * small_time and large_memory <= 15 * small_memory
