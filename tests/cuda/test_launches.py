"""The steps that blocks of the benchmarks' networks get on an H100. No GPU is needed to see a fall to slower ones."""

import numpy as np
import onnx
import pytest


def block(graph, **weights):
    """A tuple is the shape of random weights, and a list holds integers."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 23]> graph {graph}')
    random = np.random.default_rng(0)
    for name, given in weights.items():
        array = random.standard_normal(given, np.float32) / 16 if isinstance(given, tuple) else np.int64(given)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def stem_and_bottleneck():
    return block(
        """(float[32, 3, 224, 224] x) => (float[] y) {
            stem = Conv<strides = [2, 2], pads = [3, 3, 3, 3]>(x, w0, b)  s = Relu(stem)
            p = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(s)
            variance = Exp(b)  c1 = Conv(p, w1)  n1 = BatchNormalization(c1, b, b, b, variance)  r1 = Relu(n1)
            c2 = Conv<pads = [1, 1, 1, 1]>(r1, w2, b)  sum = Add(c2, p)  r2 = Relu(sum)
            y = GlobalAveragePool(r2) }""",
        w0=(64, 3, 7, 7), w1=(64, 64, 1, 1), w2=(64, 64, 3, 3), b=(64,),
    )  # fmt: skip


def encoder_layer():
    return block(
        """(float[32, 128, 256] x, float[32, 1, 1, 128] mask) => (float[] y) {
            h = LayerNormalization(x, b, b)  q = MatMul(h, wq)  k = MatMul(h, wk)  v = MatMul(h, wv)
            q4 = Reshape(q, heads)  k4 = Reshape(k, heads)  v4 = Reshape(v, heads)
            qt = Transpose<perm = [0, 2, 1, 3]>(q4)  kt = Transpose<perm = [0, 2, 3, 1]>(k4)
            vt = Transpose<perm = [0, 2, 1, 3]>(v4)
            scores = MatMul(qt, kt)  masked = Add(scores, mask)  shares = Softmax(masked)  mixed = MatMul(shares, vt)
            back = Transpose<perm = [0, 2, 1, 3]>(mixed)  joined = Reshape(back, flat)
            out = MatMul(joined, wo)  a = Add(out, h)  m = LayerNormalization(a, b, b)
            up = MatMul(m, wu)  biased = Add(up, b)  act = Gelu(biased)  down = MatMul(act, wd)  y = Add(down, m) }""",
        **{f"w{name}": (256, 256) for name in "qkvoud"}, b=(256,), heads=[0, 0, 4, 64], flat=[0, 0, 256],
    )  # fmt: skip


def inverted_residual():
    return block(
        """(float[32, 32, 28, 28] x) => (float[] y) {
            wide = Conv(x, expand)  a = HardSwish(wide)
            deep = Conv<group = 128, pads = [1, 1, 1, 1]>(a, depthwise)  d = HardSwish(deep)
            mean = GlobalAveragePool(d)  squeezed = Conv(mean, project)  s = Relu(squeezed)
            excited = Conv(s, expand)  gate = Sigmoid(excited)  gated = Mul(d, gate)  y = Conv(gated, project) }""",
        expand=(128, 32, 1, 1), depthwise=(128, 1, 3, 3), project=(32, 128, 1, 1),
    )  # fmt: skip


def mobile_blocks():
    return block(
        """(float[32, 16, 112, 112] x) => (float[] y) {
            wide = Conv(x, w0)  a = Relu(wide)
            deep = Conv<group = 96, strides = [2, 2], pads = [1, 1, 1, 1]>(a, d0)  b = Relu(deep)  first = Conv(b, p0)
            wider = Conv(first, w1)  c = Relu(wider)
            deeper = Conv<group = 144, pads = [2, 2, 2, 2]>(c, d1)  d = Relu(deeper)  second = Conv(d, p1)
            sum = Add(first, second)  y = GlobalAveragePool(sum) }""",
        w0=(96, 16, 1, 1), d0=(96, 1, 3, 3), p0=(24, 96, 1, 1), w1=(144, 24, 1, 1), d1=(144, 1, 5, 5),
        p1=(24, 144, 1, 1),
    )  # fmt: skip


def shifted_windows():
    return block(
        """(float[32, 14, 14, 128] x) => (float[] y) {
            h = LayerNormalization(x, b, b)
            below = Slice(h, shift, end, one)  above = Slice(h, zero, shift, one)  up = Concat<axis = 1>(below, above)
            right = Slice(up, shift, end, two)  left = Slice(up, zero, shift, two)
            rolled = Concat<axis = 2>(right, left)
            grid = Reshape(rolled, cells)  windows = Transpose<perm = [0, 1, 3, 2, 4, 5]>(grid)
            tokens = Reshape(windows, rows)  y = MatMul(tokens, w) }""",
        b=(128,), w=(128, 384), shift=[3], end=[14], zero=[0], one=[1], two=[2], cells=[32, 2, 7, 2, 7, 128],
        rows=[-1, 49, 128],
    )  # fmt: skip


def masked_windows():
    return block(
        """(float[32, 14, 14, 64] x) => (float[] y) {
            h = LayerNormalization(x, b, b)
            grid = Reshape(h, cells)  windows = Transpose<perm = [0, 1, 3, 2, 4, 5]>(grid)
            tokens = Reshape(windows, rows)  projected = MatMul(tokens, w)
            split = Reshape(projected, heads)  q = Transpose<perm = [0, 2, 1, 3]>(split)
            k = Transpose<perm = [0, 2, 3, 1]>(split)
            scores = MatMul(q, k)  each = Reshape(scores, apart)  masked = Add(each, mask)
            all = Reshape(masked, together)  shares = Softmax(all)  mixed = MatMul(shares, q)
            back = Transpose<perm = [0, 2, 1, 3]>(mixed)  joined = Reshape(back, rows)  out = MatMul(joined, w)
            cut = Reshape(out, pieces)  pixels = Transpose<perm = [0, 1, 3, 2, 4, 5]>(cut)
            whole = Reshape(pixels, image)  sum = Add(x, whole)  flat = Reshape(sum, lines)
            m = LayerNormalization(flat, b, b)  up = MatMul(m, w)  y = Add(up, flat) }""",
        b=(64,), w=(64, 64), mask=(4, 1, 49, 49), cells=[32, 2, 7, 2, 7, 64], rows=[-1, 49, 64], heads=[-1, 49, 2, 32],
        apart=[32, 4, 2, 49, 49], together=[-1, 2, 49, 49], pieces=[32, 2, 2, 7, 7, 64], image=[32, 14, 14, 64],
        lines=[32, -1, 64],
    )  # fmt: skip


def segmentation_head():
    return block(
        """(float[4, 3, 64, 64] x) => (float[] y) {
            classes = Conv<pads = [1, 1, 1, 1]>(x, w)  y = Resize<mode = "linear">(classes, "", "", sizes) }""",
        w=(21, 3, 3, 3), sizes=[4, 21, 512, 512],
    )  # fmt: skip


def stacked_embeddings():
    return block(
        """(int64[2048] i, int64[2048] j) => (float[] y) {
            first = Gather(table, i)  second = Gather(table, j)  a = Unsqueeze(first, one)  b = Unsqueeze(second, one)
            both = Concat<axis = 1>(a, b)  y = MatMul(both, w) }""",
        table=(100, 128), w=(128, 128), one=[1],
    )  # fmt: skip


def upscaler():
    return block(
        """(float[1, 3, 128, 128] x) => (float[] y) {
            wide = Conv<pads = [1, 1, 1, 1]>(x, w0)  large = DepthToSpace<blocksize = 2, mode = "CRD">(wide)
            features = Conv<pads = [1, 1, 1, 1]>(large, w1)  y = GlobalAveragePool(features) }""",
        w0=(128, 3, 3, 3), w1=(32, 32, 3, 3),
    )  # fmt: skip


def denoiser():
    return block(
        """(float[2, 4, 64, 64] x, float[2, 128, 1, 1] time) => (float[] y) {
            h = Conv<pads = [1, 1, 1, 1]>(x, w0)  n = GroupNormalization<num_groups = 32>(h, b, b)
            gate = Sigmoid(n)  act = Mul(n, gate)  c = Conv<pads = [1, 1, 1, 1]>(act, w1, b)
            timed = Add(c, time)  sum = Add(timed, h)  y = GlobalAveragePool(sum) }""",
        w0=(128, 4, 3, 3), w1=(128, 128, 3, 3), b=(128,),
    )  # fmt: skip


def stylizer():
    return block(
        """(float[2, 4, 128, 128] x) => (float[] y) {
            h = Conv<pads = [1, 1, 1, 1]>(x, w0)  n = InstanceNormalization(h, b, b)  act = Relu(n)
            c = Conv<pads = [1, 1, 1, 1]>(act, w1)  y = GlobalAveragePool(c) }""",
        w0=(128, 4, 3, 3), w1=(128, 128, 3, 3), b=(128,),
    )  # fmt: skip


def exported_denoiser():
    """Its group norm is as PyTorch writes it."""
    return block(
        """(float[2, 4, 64, 64] x) => (float[] y) {
            h = Conv<pads = [1, 1, 1, 1]>(x, w0)  flat = Reshape(h, groups)  n = InstanceNormalization(flat, g, g)
            back = Reshape(n, image)  gained = Mul(back, b)  shifted = Add(gained, b)
            gate = Sigmoid(shifted)  act = Mul(shifted, gate)  c = Conv<pads = [1, 1, 1, 1]>(act, w1)
            y = GlobalAveragePool(c) }""",
        w0=(128, 4, 3, 3), w1=(128, 128, 3, 3), g=(32,), b=(128, 1, 1), groups=[0, 32, -1], image=[2, 128, 64, 64],
    )  # fmt: skip


def rotary_by_halves():
    return block(
        """(float16[1, 512, 4, 64] x, float16[512, 64] cos, float16[512, 64] sin) => (float16[] y) {
            heads = Transpose<perm = [0, 2, 1, 3]>(x)
            first = Slice(heads, zero, half, last)  second = Slice(heads, half, end, last)
            negated = Neg(second)  turned = Concat<axis = -1>(negated, first)
            along = Mul(heads, cos)  across = Mul(turned, sin)  y = Add(along, across) }""",
        zero=[0], half=[32], end=[64], last=[-1],
    )  # fmt: skip


def rotary_operator():
    return block("""(float16[1, 512, 256] x, float16[1, 512, 32] cos, float16[1, 512, 32] sin) => (float16[] y) {
        once = RotaryEmbedding<num_heads = 4>(x, cos, sin)
        y = RotaryEmbedding<num_heads = 4, interleaved = 1>(once, cos, sin) }""")


def gated_mlp():
    return block(
        """(float[32, 128, 256] x) => (float[] y) {
            h = LayerNormalization(x, b, b)  both = MatMul(h, w0)  up, gate = Split<axis = -1, num_outputs = 2>(both)
            opened = Gelu(gate)  gated = Mul(up, opened)  y = MatMul(gated, w1) }""",
        w0=(256, 512), w1=(256, 256), b=(256,),
    )  # fmt: skip


def recurrent():
    return block(
        """(float[200, 32, 128] x) => (float[] y) { y = LSTM<hidden_size = 128>(x, w, r) }""",
        w=(1, 512, 128), r=(1, 512, 128),
    )  # fmt: skip


def long_attention():
    return block("""(float16[1, 32, 2048, 64] q, float16[1, 32, 2048, 64] k, float16[1, 32, 2048, 64] v)
        => (float16[] y) { y = Attention<is_causal = 1>(q, k, v) }""")


def grouped_bottlenecks():
    return block(
        """(float[32, 3, 56, 56] x) => (float[] y) {
            a = Conv(x, w0)  r = Relu(a)  four = Conv<group = 32, pads = [1, 1, 1, 1]>(r, w4)
            sixteen = Conv<group = 8, pads = [1, 1, 1, 1]>(four, w16)
            wide = Conv<group = 2, pads = [1, 1, 1, 1]>(sixteen, w64)  y = GlobalAveragePool(wide) }""",
        w0=(128, 3, 1, 1), w4=(128, 4, 3, 3), w16=(128, 16, 3, 3), w64=(128, 64, 3, 3),
    )  # fmt: skip


def positions_of_speech():
    return block(
        """(float[8, 192, 499] x) => (float[] y) {
            c = Conv<group = 4, pads = [64, 63]>(x, w)  y = GlobalAveragePool(c) }""",
        w=(192, 48, 128),
    )  # fmt: skip


def video():
    return block(
        """(float[4, 64, 8, 28, 28] x) => (float[] y) {
            c = Conv<pads = [1, 1, 1, 1, 1, 1]>(x, w)  y = GlobalAveragePool(c) }""",
        w=(64, 64, 3, 3, 3),
    )  # fmt: skip


def dense_layers():
    return block(
        """(uint8[32, 224, 224, 3] x) => (float[] y) {
            planes = Transpose<perm = [0, 3, 1, 2]>(x)  real = Cast<to = 1>(planes)  centred = Sub(real, mean)
            stem = Conv<strides = [2, 2], pads = [3, 3, 3, 3]>(centred, w0)
            p = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(stem)
            grown = Conv<pads = [1, 1, 1, 1]>(p, w1)  both = Concat<axis = 1>(p, grown)  variance = Exp(b)
            n = BatchNormalization(both, b, b, b, variance)  r = Relu(n)  c = Conv(r, w2)
            y = GlobalAveragePool(c) }""",
        mean=(3, 1, 1), w0=(64, 3, 7, 7), w1=(32, 64, 3, 3), b=(96,), w2=(128, 96, 1, 1),
    )  # fmt: skip


def pooled_stem_and_pair():
    return block(
        """(float[n, 3, 224, 224] x) => (float[] y) {
            stem = Conv<strides = [2, 2], pads = [3, 3, 3, 3]>(x, w0)  s = Relu(stem)
            p = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(s)
            wide = Conv(p, w1)  r = Relu(wide)  narrow = Conv(r, w2)  y = GlobalAveragePool(narrow) }""",
        w0=(64, 3, 7, 7), w1=(256, 64, 1, 1), w2=(64, 256, 1, 1),
    )  # fmt: skip


def small_mlp():
    return block(
        """(float[32, 3136, 96] x) => (float[] y) {
            h = LayerNormalization(x, b, b)  up = MatMul(h, w0)  act = Relu(up)  y = MatMul(act, w1) }""",
        b=(96,), w0=(96, 384), w1=(384, 96),
    )  # fmt: skip


def interactions():
    return block("""(float16[2048, 27, 128] x) => (float16[] y) {
        turned = Transpose<perm = [0, 2, 1]>(x)  y = MatMul(x, turned) }""")


def masks_of_queries():
    return block("""(float16[4, 100, 256] queries, float16[4, 256, 64, 64] pixels) => (float16[] y) {
        logits = Einsum<equation = "bqc,bchw->bqhw">(queries, pixels)  y = Sigmoid(logits) }""")


def linear_attention():
    return block("""(float16[2, 4096, 8, 64] q, float16[2, 4096, 8, 64] k, float16[2, 4096, 8, 64] v)
        => (float16[] y) {
        keys = Transpose<perm = [0, 2, 3, 1]>(k)  values = Transpose<perm = [0, 2, 1, 3]>(v)
        queries = Transpose<perm = [0, 2, 1, 3]>(q)  memory = MatMul(keys, values)  y = MatMul(queries, memory) }""")


def branch():
    return block("""(float[n, 8] x, bool c) => (float[] y) { y = If(c) <
        then_branch = yes () => (float[] a) { a = Sin(x) }, else_branch = no () => (float[] b) { b = Cos(x) }> }""")


def loop(limit):
    return block(
        f"""(float[n, 8] x, int64 given) => (float[] y) {{
            rows = Shape<end = 1>(x)  y = Loop({limit}, "", x) <body = step (int64 i, bool c, float[] state)
                => (bool again, float[] next) {{ again = Identity(c)  next = Sin(state) }}> }}""",
        few=10, many=10**6,
    )  # fmt: skip


ENCODER = "normalize matmul.tiled attention matmul.tiled normalize matmul.tiled matmul.tiled"
DENOISER = "conv.tiled groupNormalize conv.tiled reduce"
CASES = [
    (stem_and_bottleneck, "fp16", "fusedConv.stem conv.tiled conv.tiled reduce"),
    (grouped_bottlenecks, "fp16", "conv.tiled conv.grouped conv.grouped conv.tiled reduce"),
    (positions_of_speech, "fp16", "convert conv.tiled reduce"),
    (video, "fp16", "convert conv.tiled reduce"),
    (dense_layers, "fp16", "fusedConv.stem conv.tiled fusedConv.tiled reduce"),
    (small_mlp, "fp16", "normalize productPair"),
    (encoder_layer, "fp16", ENCODER),
    (encoder_layer, "fp32", ENCODER),
    (inverted_residual, "fp16", "convert invertedBottleneck excite conv.tiled convert"),
    (mobile_blocks, "fp16", "convert invertedBottleneck invertedBottleneck reduce"),
    (shifted_windows, "fp16", "normedMatmul"),
    (masked_windows, "fp16", "normedMatmul repeatedMaskAttention matmul.tiled normalize matmul.tiled"),
    (segmentation_head, "fp16", "conv.direct resize"),
    (stacked_embeddings, "fp16", "gather gather matmul.tiled"),
    (upscaler, "fp16", "conv.tiled convert conv.tiled reduce"),
    (denoiser, "fp16", DENOISER),
    (exported_denoiser, "fp16", DENOISER),
    (stylizer, "fp16", "conv.tiled normalize.image conv.tiled reduce"),
    (rotary_by_halves, "fp16", "pointwise"),
    (rotary_operator, "fp16", "pointwise pointwise"),
    (gated_mlp, "fp16", "normalize matmul.tiled matmul.tiled matmul.tiled"),
    (recurrent, "fp16", "convert matmul.tiled recurrent.mma convert"),
    (recurrent, "fp32", "matmul.tiled recurrent"),
    (long_attention, "fp16", "attention.pipelined"),
    (interactions, "fp16", "matmul.batched"),
    (masks_of_queries, "fp16", "matmul.batched"),
    (linear_attention, "fp16", "matmul.batched matmul.batched"),
    (branch, "fp32", "if"),
]


def profile_of(kiln, *flags, architecture="sm_90"):
    kiln.skip_unless_built("cuda")
    flags += ("--backend=cuda", f"--set=cuda.offline={architecture}", "--effort=0")
    flags += ("--set=disable-tactics=cudnn.*", "--set=disable-tactics=cublas.*")
    return kiln.json("inspect", "model.onnx", *flags)["profiles"][0]


def test_fused_products_count_towards_the_share_in_8_bits(kiln):
    onnx.save(pooled_stem_and_pair(), "model.onnx")
    np.savez("data.npz", x=np.random.default_rng(0).random((2, 3, 224, 224), np.float32))
    flags = ["--precision=int8", "--calibration-cache=ranges.cache", "--set=calibration.all-layers=true"]
    kiln("build", "model.onnx", "-o", "cpu.plan", "--backend=cpu", "--effort=0", "--calibration-data=data.npz", *flags)
    profile = profile_of(kiln, *flags, "--shape=x=32x3x224x224")
    assert [step["op"] for step in profile["steps"]] == ["fusedConv", "productPair", "reduce"]
    assert profile["eight_bit_share"] == pytest.approx(2 * 256 / (2 * 256 + 4 * 147))


@pytest.mark.parametrize(("network", "precision", "tactics"), CASES, ids=[f"{c[0].__name__}-{c[1]}" for c in CASES])
def test_the_steps_of_a_block(kiln, network, precision, tactics):
    onnx.save(network(), "model.onnx")
    steps = profile_of(kiln, "--precision", precision)["steps"]
    assert [step["tactic"] for step in steps] == [f"cuda.{name}" for name in tactics.split()]
    assert all(step["variant"].startswith("wgmma") for step in steps if step["tactic"].endswith(".tiled"))


@pytest.mark.parametrize(
    ("limit", "variant"), [("few", "bounded"), ("rows", "bounded"), ("many", "unbounded"), ("given", "unbounded")]
)
def test_a_loop_is_recorded_if_the_shapes_bound_it(kiln, limit, variant):
    onnx.save(loop(limit), "model.onnx")
    loops = [(step["tactic"], step["variant"]) for step in profile_of(kiln)["steps"] if step["op"] == "loop"]
    assert loops == [("cuda.loop", variant)]


def test_many_short_sequences_do_not_share_out_their_keys(kiln):
    graph = """(float16[2048, 49, 96] x) => (float16[] y) {
        y = Attention<q_num_heads = 3, kv_num_heads = 3>(x, x, x) }"""
    onnx.save(block(graph), "model.onnx")
    assert [step["variant"] for step in profile_of(kiln)["steps"]] == ["mma-64x32x1-s2"]


def test_attention_in_fp8_takes_no_launch_for_rounding(kiln):
    graph = """(float[1, n, 256] x) => (float[] y) {
        h = LayerNormalization(x, b, b)  q = MatMul(h, wq)  k = MatMul(h, wk)  v = MatMul(h, wv)
        mixed = Attention<q_num_heads = 2, kv_num_heads = 2>(q, k, v)  y = MatMul(mixed, wo) }"""
    onnx.save(block(graph, **{f"w{name}": (256, 256) for name in "qkvo"}, b=(256,)), "model.onnx")
    np.save("x.npy", np.random.default_rng(0).standard_normal((1, 32, 256), np.float32))
    flags = ["--precision=fp8", "--calibration-cache=ranges.cache"]
    asked = "--set=calibration.attention=true"
    on_cpu = ["--backend=cpu", "--set=cpu.emulate-fp8=true", "--effort=0", "--calibration-data=x.npy"]
    kiln("build", "model.onnx", "-o", "cpu.plan", *on_cpu, *flags, asked)

    def ops(tokens, *more):
        return [step["op"] for step in profile_of(kiln, *flags, f"--shape=x=1x{tokens}x256", *more)["steps"]]

    assert ops(4096, asked) == ["normalize", "quantizedMatmul", "quantizedAttention", "quantizedMatmul"]
    assert ops(4096) == ops(128, asked) == ["normalize", "quantizedMatmul", "attention", "quantizedMatmul"]


def test_a_pair_that_no_tactic_takes_keeps_16_bits_between_its_products(kiln):
    graph = "(float[8192, 128] x) => (float[] y) { a = MatMul(x, v)  g = Gelu(a)  y = MatMul(g, w) }"
    onnx.save(block(graph, v=(128, 160), w=(160, 128)), "model.onnx")
    *_, first, second = profile_of(kiln, "--precision=fp16", architecture="sm_80")["steps"]
    assert (first["op"], first["outputs"][0]["type"], second["op"]) == ("matmul", "float16", "matmul")


def test_a_pair_does_not_narrow_to_the_first_products_type(kiln):
    graph = """(float16[8192, 64] x) => (float[] y) {
        half = Cast<to = 10>(v)  a = MatMul(x, half)  c = Cast<to = 1>(a)  large = Exp(c)  y = MatMul(large, w) }"""
    onnx.save(block(graph, v=(64, 256), w=(256, 64)), "model.onnx")
    assert [step["op"] for step in profile_of(kiln, "--precision=fp16")["steps"]] == ["productPair"]
    assert profile_of(kiln, "--precision=bf16")["steps"][-1]["inputs"][0]["type"] == "bfloat16"


def test_a_norm_joins_its_matmul_only_for_a_fixed_number_of_rows_on_sm_90(kiln):
    graph = "(float[n, 192] x) => (float[] y) { h = LayerNormalization(x, b, b)  y = MatMul(h, w) }"
    onnx.save(block(graph, b=(192,), w=(192, 576)), "model.onnx")

    def steps(shape, architecture="sm_90"):
        profile = profile_of(kiln, "--precision=fp16", f"--shape=x={shape}", architecture=architecture)
        return [(step["op"], step["outputs"][0]["type"]) for step in profile["steps"]]

    apart = [("normalize", "float16"), ("matmul", "float32")]
    assert steps("25000x192") == [("normedMatmul", "float16")]
    assert steps("1x192:25000x192:25000x192") == steps("25000x192", "sm_80") == apart


def test_an_inverted_residual_in_int8_by_a_cache_from_the_cpu(kiln):
    onnx.save(inverted_residual(), "model.onnx")
    np.save("x.npy", np.random.default_rng(0).standard_normal((32, 32, 28, 28), np.float32))
    flags = ["--precision=int8", "--calibration-cache=ranges.cache"]
    kiln("build", "model.onnx", "-o", "cpu.plan", "--backend=cpu", "--effort=0", "--calibration-data=x.npy", *flags)
    fused = profile_of(kiln, *flags)
    apart = profile_of(kiln, *flags, "--set=disable-rewrites=inverted-bottleneck-quantizedConv")
    for profile, first in (fused, "invertedBottleneck"), (apart, "quantizedConv.tiled quantizedConv.depthwise"):
        tactics = [step["tactic"].removeprefix("cuda.") for step in profile["steps"]]
        assert tactics == f"pointwise convert {first} excite quantizedConv.tiled convert".split()
    assert fused["eight_bit_share"] == apart["eight_bit_share"] == 1


def test_an_inverted_bottleneck_needs_no_hopper(kiln):
    onnx.save(mobile_blocks(), "model.onnx")
    steps = profile_of(kiln, "--precision=bf16", architecture="sm_80")["steps"]
    assert [step["op"] for step in steps] == ["convert", "invertedBottleneck", "invertedBottleneck", "reduce"]
