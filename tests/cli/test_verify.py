"""kiln verify, against faults that a plugin plants."""

import shlex
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def branching(save_model):
    return save_model("""(float[4, 8] x) => (float[4, 8] y, float[4, 8] side) {
        [start] a = Tanh(x)
        [branch] side = Sin(a)
        [scale] b = Mul(a, x)
        [culprit] c = Softmax(b)
        [after] d = Add(c, a)
        [end] y = Sigmoid(d)
    }""")


def advice_in(report, start):
    line = next(line for line in report.splitlines() if line.startswith(start))
    return shlex.split(line[line.index(": --") + 2 :])


def test_right_engine_passes(kiln, digits):
    report = kiln("verify", digits, "--shape", "image=3x1x20x20").stdout
    assert "tolerance of 0.0001" in report and "probabilities  ok" in report


def test_tolerance_follows_the_precision_in_effect(kiln, digits):
    report = kiln("verify", digits, "--backend", "cpu", "--precision", "fp16").stdout
    assert "fp32 against the reference, with a tolerance of 0.0001" in report


def test_tolerance_is_applied(kiln, digits):
    words = ["verify", digits, *kiln.faulty_plugin, "--set", "faulty.fault=tactic"]
    assert "WRONG  relative error 1.00e+00" in kiln(*words, "--tolerance", "0.99", status=1).stdout
    assert "ok  relative error 1.00e+00" in kiln(*words, "--tolerance", "1.01").stdout


@pytest.mark.parametrize(("fault", "name"), [("rewrite", "faulty.drop-softmax"), ("tactic", "faulty.softmax")])
def test_planted_fault_is_found_and_the_advice_works(kiln, branching, fault, name):
    words = ["verify", branching, *kiln.faulty_plugin, "--set", f"faulty.fault={fault}"]
    report = kiln(*words, status=1).stdout
    assert "side  ok" in report and "y     WRONG" in report
    assert "The first layer that diverges is 'culprit', in its output 'c'" in report
    assert report.count("right without") == 1 and f"right without the {fault} '{name}'" in report
    kiln(*words, *advice_in(report, "The outputs are right"))


def test_saved_plan_is_checked_as_it_is(kiln, save_model):
    graph = "(float[2] x) => (float[2] y) <float[2] w = {{1, {}}}> {{ inner = Mul(x, w) y = Neg(inner) }}"
    model, retrained = save_model(graph.format(2)), save_model(graph.format(3), "retrained.onnx")
    kiln("build", model, "-o", "p.plan")
    before = Path("p.plan").read_bytes()
    np.savez("in.npz", x=[1.0, 1])
    assert "y  ok" in kiln("verify", model, "--plan", "p.plan", "--inputs", "in.npz").stdout
    done = kiln("verify", retrained, "--plan", "p.plan", "--inputs", "in.npz", status=1)
    assert "element 1 is -2 instead of -3" in done.stdout and "the plan 'p.plan' differs" in done.stderr
    assert "--precision cannot change" in kiln.error("verify", model, "--plan=p.plan", "--precision=fp16", status=2)
    assert "'retrained.onnx'" in kiln.error("verify", model, "--plan", retrained)
    other = save_model("(float[2] z) => (float[2] y) { y = Neg(z) }", "other.onnx")
    assert "'p.plan' lacks the input 'z' of 'other.onnx'" in kiln("verify", other, "--plan=p.plan", status=1).stderr
    assert Path("p.plan").read_bytes() == before

    kiln("build", model, "-o", "p.plan", "--output", "inner")
    assert "outputs are [inner], but the model's are [y]" in kiln.error("verify", model, "--plan", "p.plan")
    done = kiln("verify", model, "--plan", "p.plan", "--output", "inner")
    assert "inner  ok" in done.stdout and done.stderr == ""


def test_fault_in_a_saved_plan_is_found(kiln, branching):
    flags = [*kiln.faulty_plugin, "--set", "faulty.fault=rewrite"]
    kiln("build", branching, "-o", "p.plan", *flags)
    assert "y     WRONG" in kiln("verify", branching, "--plan", "p.plan", "--backend", "cpu", status=1).stdout


def test_one_wrong_element_among_many_is_found(kiln, save_model):
    model = save_model(
        "(float[1] x, float[200000] rest) => (float[?] y) { s = Softmax(x) y = Concat<axis=0>(s, rest) }"
    )
    np.savez("in.npz", x=[0.0], rest=np.full(200_000, 100.0))
    words = ["verify", model, "--inputs", "in.npz", *kiln.faulty_plugin, "--set", "faulty.fault=tactic"]
    assert "element 0 is 0 instead of 1" in kiln(*words, status=1).stdout


def test_nan_must_be_where_the_reference_has_it(kiln, save_model):
    model = save_model("(float[2] x) => (float[2] y) { y = Softmax(x) }")
    np.savez("in.npz", x=[np.nan, 1])
    words = ["verify", model, "--inputs", "in.npz", *kiln.faulty_plugin]
    kiln(*words)
    assert "element 0 is 0 instead of" in kiln(*words, "--set", "faulty.fault=tactic", status=1).stdout


def test_fp16_overflow_is_named_with_the_flags_that_avoid_it(kiln, save_model):
    model = save_model("""(float[2] x, float[2] mask) => (float[2] y, float[2] masked) {
        masked = Add(x, mask)
        "it's large" = Mul(x, x)
        y = Sqrt("it's large")
    }""")
    np.savez("in.npz", x=[1.0, 300], mask=[0, -1e30])
    words = ["verify", model, "--inputs", "in.npz", "--precision", "fp16", "--backend", "cpu"]
    report = kiln(*words).stdout
    assert "overflows FP16 is 'it's large': it reaches 9e+04" in report
    assert advice_in(report, "To keep") == ["--keep-fp32", "it's large"]
    assert "overflows" not in kiln(*words, *advice_in(report, "To keep")).stdout


def test_input_that_overflows_fp16_is_named(kiln, save_model):
    model = save_model("(float[2] x) => (float[2] y) { y = Sqrt(x) }")
    np.savez("in.npz", x=[1e6, 1])
    words = ["verify", model, "--inputs", "in.npz", "--precision", "fp16", "--backend", "cpu"]
    report = kiln(*words).stdout
    assert "overflows FP16 is 'x': it reaches 1e+06" in report
    assert "overflows" not in kiln(*words, *advice_in(report, "To keep")).stdout


def choice(output, condition, then, otherwise="Neg(x)"):
    return f"""{output} = If <then_branch = yes () => (float[2] {output}1) {{ {then} }},
        else_branch = no () => (float[2] {output}2) {{ {output}2 = {otherwise} }}> ({condition})"""


def loop(output, body, count="n"):
    return f"""{output} = Loop <body = b (int64 i, bool go, float[2] a) => (bool on, float[2] next) {{
        on = Identity(go) {body} }}> ({count}, c, x)"""


SQUARE = "big = Mul(x, x) {} = Sqrt(big)"
#: The nodes, and the tensors that reach 90,000 for x = 300, c = true and n = 3.
SUBGRAPHS = {
    "branch": (choice("y", "c", SQUARE.format("y1")), ["big"]),
    "inlined branch": ("t = Constant <value = bool {1}> ()" + choice("y", "t", SQUARE.format("y1")), ["big"]),
    "first iteration only": (loop("y", "big = Mul(a, a) next = Tanh(big)"), ["big"]),
    "branch in a loop in a branch": (
        choice("y", "c", loop("y1", choice("next", "go", SQUARE.format("next1")))),
        ["big"],
    ),
    "captured": ("big = Mul(x, x)" + choice("y", "c", "y1 = Sqrt(big)"), ["big"]),
    "result": (choice("u", "c", "u1 = Mul(x, x)") + "y = Sqrt(u)", ["u1", "u"]),
    "carried": (loop("u", "root = Sqrt(a) less = Max(root, x) next = Mul(less, x)") + "y = Sqrt(u)", ["next", "u"]),
    "branch not taken": ("d = Not(c)" + choice("y", "d", SQUARE.format("y1")), []),
    "no iteration": ("none = Sub(n, n)" + loop("y", SQUARE.format("next"), "none"), []),
    "mask": (choice("y", "c", "k = Constant <value = float {-1e30}> () m = Add(x, k) y1 = Max(m, x)"), []),
}


@pytest.fixture
def verify_in_fp16(kiln, save_model):
    def words(nodes):
        model = save_model(f"(float[2] x, bool c, int64 n) => (float[?] y) {{ {nodes} }}")
        np.savez("in.npz", x=[1.0, 300], c=True, n=3)
        return ["verify", model, "--inputs", "in.npz", "--precision", "fp16", "--backend", "cpu"]

    return words


@pytest.mark.parametrize("case", SUBGRAPHS)
def test_fp16_overflow_in_a_subgraph_is_named_with_the_flags_that_avoid_it(kiln, verify_in_fp16, case):
    nodes, tensors = SUBGRAPHS[case]
    words = verify_in_fp16(nodes)
    report = kiln(*words).stdout
    if tensors:
        assert f"overflows FP16 is '{tensors[0]}': it reaches 9e+04" in report
        assert advice_in(report, "To keep")[1::2] == tensors
        report = kiln(*words, *advice_in(report, "To keep")).stdout
    assert "overflows" not in report


def test_overflow_is_found_where_a_carried_tensor_grows(kiln, verify_in_fp16):
    words = verify_in_fp16(loop("y", "longer = Concat <axis = 0> (a, x) big = Mul(longer, longer) next = Sqrt(big)"))
    assert advice_in(kiln(*words).stdout, "To keep") == ["--keep-fp32", "big"]


def test_overflow_in_a_function_and_a_scan_is_named(kiln, save_model):
    model = save_model("""(float[3, 2] x) => (float[3, 2] y) {
        y = Scan <num_scan_inputs = 1, body = b (float[2] row) => (float[2] r) { r = example.Size(row) }> (x) }
        <domain: "example", opset_import: ["": 18]> Size (v) => (w) { big = Mul(v, v) w = Sqrt(big) }""")
    np.savez("in.npz", x=[[1.0, 2], [300, 3], [4, 5]])
    report = kiln("verify", model, "--inputs", "in.npz", "--precision", "fp16", "--backend", "cpu").stdout
    assert advice_in(report, "To keep") == ["--keep-fp32", "big"]


def test_tensor_in_a_subgraph_is_stored_in_fp32_when_kept(kiln, save_model):
    kiln.skip_unless_built("cuda")
    body = choice("next", "go", "big = Softmax(a) next1 = Softmax(big)")
    model = save_model(f"(float[2] x, bool c, int64 n) => (float[2] y) {{ {loop('y', body)} }}")

    def types_of_big(steps):
        own = [output["type"] for step in steps for output in step["outputs"] if output["name"] == "big"]
        return own + [found for step in steps for found in types_of_big(step.get("body", []))]

    words = ["inspect", model, "--precision=fp16", "--backend=cuda", "--set=cuda.offline=sm_90"]
    assert types_of_big(kiln.json(*words)["profiles"][0]["steps"]) == ["float16"]
    assert types_of_big(kiln.json(*words, "--keep-fp32=big")["profiles"][0]["steps"]) == ["float32"]


def test_overflow_is_no_excuse_for_an_engine_without_fp16(kiln, save_model):
    model = save_model("(float[2] x) => (float[2] y) { large = Mul(x, x) y = Softmax(large) }")
    np.savez("in.npz", x=[1.0, 300])
    words = ["verify", model, "--inputs", "in.npz", "--precision", "fp16", *kiln.faulty_plugin]
    report = kiln(*words, "--set", "faulty.fault=tactic", status=1).stdout
    assert "overflows FP16 is 'large'" in report and "right without the tactic 'faulty.softmax'" in report


def test_fault_in_a_branch_is_found(kiln, save_model):
    model = save_model("""(float[4, 8] x, bool taken) => (float[4, 8] y) {
        [choice] u = If <then_branch = yes () => (float[4, 8] p) { p = Softmax(x) },
                         else_branch = no () => (float[4, 8] q) { q = Neg(x) }> (taken)
        y = Sigmoid(u)
    }""")
    report = kiln("verify", model, *kiln.faulty_plugin, "--set", "faulty.fault=tactic", status=1).stdout
    assert "diverges is 'choice'" in report and "right without the tactic 'faulty.softmax'" in report


def test_noise_is_pointed_out_beside_a_difference(kiln, save_model):
    model = save_model("(float[8] x) => (float[8] y) { r = RandomNormalLike(x) y = Softmax(r) }")
    words = ["verify", model, *kiln.faulty_plugin]
    assert "random" not in kiln(*words).stdout
    assert "draws random numbers" in kiln(*words, "--set", "faulty.fault=tactic", status=1).stdout


def test_keep_fp32_mends_an_overflow_on_the_gpu(kiln, save_model):
    kiln.skip_without("cuda")
    model = save_model("(float[64, 64] x) => (float[64, 64] y) { a = MatMul(x, x) b = MatMul(a, x) y = Sqrt(b) }")
    np.savez("in.npz", x=np.full((64, 64), 40.0))
    words = ["verify", model, "--inputs", "in.npz", "--precision", "fp16", "--backend", "cuda"]
    report = kiln(*words, status=1).stdout
    assert "overflows FP16 is 'a'" in report
    kiln(*words, *advice_in(report, "To keep"))
