"""What the golden plans were built from. A new op or attribute needs a new recipe; the old ones stay as they are."""

from dataclasses import dataclass, field

import numpy as np
import onnx
from checkpoints import config_of, empty_caches, step_inputs, weights_of, write_checkpoint

UNCHANGED = ["--backend=cpu", "--set=disable-rewrites=*"]


def waves(*shape, phase=0):
    """From -1 to 1, and the same with every NumPy."""
    return np.sin(np.arange(np.prod(shape)) ** 2 * 0.37 + phase + 0.5).reshape(shape).astype(np.float32)


@dataclass
class Recipe:
    inputs: str
    #: In ONNX's text form. Each result is an output; "$" is a tensor of that result's own.
    results: list[str]
    #: The inputs of each run. With --calibration-cache among the flags, the first is the calibration data.
    runs: list[dict]
    flags: list[str]
    constants: dict = field(default_factory=dict)
    shared_nodes: str = ""
    #: How far the plan may be from the model's plain definition, relative to an output's largest magnitude.
    tolerance: float = 1e-4
    opsets: str = '"": 23'

    def model(self):
        nodes = [
            (result if "$" in result else f"$ = {result}").replace("$", f"y{index}")
            for index, result in enumerate(self.results)
        ]
        outputs = ", ".join(f"float[] y{index}" for index in range(len(nodes)))
        model = onnx.parser.parse_model(
            f"<ir_version: 10, opset_import: [{self.opsets}]> graph ({self.inputs}) => ({outputs})"
            f"{{ {self.shared_nodes} {' '.join(nodes)} }}"
        )
        for name, value in self.constants.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
        return model.SerializeToString()

    def save(self, folder):
        (folder / "model.onnx").write_bytes(self.model())
        return "model.onnx"


SIGNED = "Neg Abs Sign Floor Ceil Round Exp Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Atanh Erf Relu Sigmoid"
ARITHMETIC = Recipe(
    "float[6] x, float[6] p, int32[6] i, int32[6] j, uint8[6] u",
    [
        *(f"{op}(x)" for op in [*SIGNED.split(), "Softplus", "Gelu", 'Gelu<approximate = "tanh">']),
        *(f"{op}(p)" for op in ["Sqrt", "Reciprocal", "Log", "Acosh"]),
        *(f"{op}(p, x)" for op in ["Add", "Sub", "Mul", "Div", "Pow"]),
        *(f"{op}(i, j)" for op in ["Mod", "Mod<fmod = 1>", "Min", "Max", "Equal", "Less", "LessOrEqual"]),
        *(f"Bitwise{op}(i, j)" for op in ["And", "Or", "Xor"]),
        *(f'BitShift<direction = "{side}">(u, three)' for side in ["LEFT", "RIGHT"]),
        *(f"$l = Log(x) $ = {op}($l)" for op in ["IsNaN", "IsInf"]),
        *(f"$c = Cast<to = {number}>(p) $ = Cast<to = 1>($c)" for number in [3, 7, 10, 11, 16, 17]),
        "BitwiseNot(i)",
        "LeakyRelu<alpha = 0.3>(x)",
        "$q = QuantizeLinear(x, step, three) $ = DequantizeLinear($q, step, three)",
    ],
    [
        {
            "x": np.float32([-0.9, -0.4, 0, 0.3, 0.6, 0.8]),
            "p": waves(6) * 3 + 4.1,
            "i": np.int32([-7, 7, 5, 3, -9, 100]),
            "j": np.int32([2, -3, 5, 4, -4, 7]),
            "u": np.uint8([0, 1, 9, 31, 100, 255]),
        }
    ],
    UNCHANGED,
    {"three": np.uint8(3), "step": np.float32(0.07)},
)

COMBINING = ["none", "add", "mul", "min", "max"]
MOVEMENT = Recipe(
    "float[2, 3, 4] x",
    [
        "Transpose<perm = [2, 0, 1]>(x)",
        "Reshape(x, matrix)",
        "Slice(x, starts, ends, axes, steps)",
        "Expand(x, wider)",
        "Concat<axis = 1>(x, x)",
        *(f'Pad<mode = "{mode}">(x, pads, half)' for mode in ["constant", "reflect", "edge", "wrap"]),
        "Gather<axis = 2>(x, pairs)",
        "GatherElements<axis = 1>(x, places)",
        "GatherND<batch_dims = 1>(x, pairs)",
        *(f'ScatterElements<axis = 1, reduction = "{kind}">(x, places, updates)' for kind in COMBINING),
        'ScatterND<reduction = "add">(x, pairs, rows)',
        "$r = Relu(x) $ = NonZero($r)",
        "$, $i = TopK<axis = 1>(x, two)",
        "$v, $ = TopK<axis = 2, largest = 0>(x, two)",
        *(f"Reduce{kind}(x, axes)" for kind in ["Sum", "Mean", "Prod", "Min", "Max"]),
        "ArgMin<axis = 1>(x)",
        "$r = Round(x) $ = ArgMax<axis = 2, select_last_index = 1>($r)",
        "CumSum<exclusive = 1>(x, two)",
        "CumProd<reverse = 1>(x, two)",
        "LogSoftmax<axis = 1>(x)",
        # Which noise it is may change.
        *(
            f"$n = Random{kind}<shape = [200], seed = 1.0>() $m = ReduceMin($n) $ = Sign($m)"
            for kind in ["Normal", "Uniform"]
        ),
    ],
    [{"x": waves(2, 3, 4)}],
    UNCHANGED,
    {
        "matrix": [4, 6], "starts": [2, 1], "ends": [0, 4], "axes": [1, 2], "steps": [-1, 2], "wider": [2, 1, 1, 1],
        "pads": [0, 1, -1, 0, 0, 2], "half": np.float32(0.5), "pairs": [[1, 2], [0, -2]], "two": [2],
        "places": [[[2, 0, 1]], [[-1, 1, 0]]], "updates": waves(2, 1, 3, phase=1), "rows": waves(2, 4, phase=2),
    },
)  # fmt: skip

WINDOW = "strides = [2, 1], dilations = [1, 2], pads = [1, 0, 0, 1]"
MAPPINGS = ["half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn"]
SPATIAL = Recipe(
    "float[1, 2, 6, 5] x, float[1, 4, 4] boxes",
    [
        f"Conv<{WINDOW}, group = 2>(x, w)",
        f"ConvTranspose<{WINDOW}, group = 2>(x, w)",
        f"$v, $ = MaxPool<{WINDOW}, kernel_shape = [2, 2], ceil_mode = 1>(x)",
        "AveragePool<kernel_shape = [3, 2], pads = [1, 0, 0, 1], count_include_pad = 1>(x)",
        *(
            f'Resize<mode = "linear", coordinate_transformation_mode = "{mapping}">(x, "", scales)'
            for mapping in MAPPINGS
        ),
        *(
            f'Resize<nearest_mode = "{rounding}">(x, "", "", sizes)'
            for rounding in ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
        ),
        'Resize<mode = "cubic", cubic_coeff_a = -0.5, exclude_outside = 1, antialias = 1>(x, "", scales)',
        'Resize<mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize", extrapolation_value = 3.0>'
        '(x, region, "", sizes)',
        "GridSample(x, grid)",
        'GridSample<mode = "nearest", padding_mode = "border">(x, grid)',
        'GridSample<mode = "cubic", padding_mode = "reflection", align_corners = 1>(x, grid)',
        "RoiAlign<output_height = 2, output_width = 3, spatial_scale = 0.5>(x, window, image)",
        'RoiAlign<mode = "max", sampling_ratio = 2, coordinate_transformation_mode = "output_half_pixel">'
        "(x, window, image)",
        *(f"NonMaxSuppression<center_point_box = {flag}>(boxes, scores, most, overlap)" for flag in (0, 1)),
    ],
    [{"x": waves(1, 2, 6, 5), "boxes": np.float32([[[0, 0, 2, 2], [1, 1, 2, 2], [0, 0, 2, 3], [5, 5, 9, 9]]])}],
    UNCHANGED,
    {
        "w": waves(2, 1, 2, 2, phase=1), "scales": np.float32([1, 1, 0.3, 1.5]), "sizes": [1, 2, 3, 4],
        "region": np.float32([0, 0, 0.1, 0.3, 1, 1, 0.9, 1.4]), "grid": waves(1, 2, 3, 2, phase=2) * 1.4,
        "window": np.float32([[0.3, 1.1, 3.9, 4.7]]), "image": [0], "scores": np.float32([[[0.9, 0.8, 0.7, 0.6]]]),
        "most": [3], "overlap": np.float32([0.2]),
    },
)  # fmt: skip

CONTROL = Recipe(
    "float[n] x, float[m] z, bool flag, int64[2] lengths",
    [
        """If(flag) <then_branch = a () => (float[] p) { p = Concat<axis = 0>(x, x) },
                     else_branch = b () => (float[] q) { q = Neg(x) }>""",
        """$grown, $ = Loop(most, "", x) <body = c (int64 i, bool go, float[] v) => (bool go, float[] w, float[] t) {
               t = ReduceSum(v) w = Concat<axis = 0>(v, t) }>""",
        "$n = Size(x) $ = Range(zero, $n, one)",
        "$a = Shape(x) $b = Shape(z) $l = Less($a, $b) $ = Cast<to = 6>($l)",
        "$a = Shape(x) $b = Shape(z) $e = Equal($a, $b) $ = Concat<axis = 0>($e, $e)",
        "$a = Shape(x) $b = Shape(z) $m = Max($a, $b) $n = Min($a, $b) $p = Mul($m, $n) $ = Div($p, most)",
        "$s = Add(x, z) $ = Shape($s)",
        "ConstantOfShape(lengths)",
        "$k = ArgMax(x) $ = Slice(x, first, $k)",
    ],
    [
        {"x": waves(5), "z": waves(1), "flag": True, "lengths": [2, 3]},
        {"x": waves(3, phase=4), "z": waves(3), "flag": False, "lengths": [4, 1]},
    ],
    ["--backend=cpu", "--shape=x=1:4:8", "--shape=z=1:4:8", "--values=lengths=1x1:2x2:4x4"],
    {"most": 3, "zero": 0, "one": 1, "first": [0]},
)

FUSED = Recipe(
    "float[1, 2, 4, 4] x, float[1, 2, 4, 4] z",
    [
        *(f"$c = {op}(x, w, b) $ = Relu($c)" for op in ["Conv", "ConvTranspose"]),
        "$m = MatMul(z, x) $ = Tanh($m)",
        "$s = Add(x, z) $n = LayerNormalization<axis = 2, epsilon = 0.1>($s, gain, gain) $ = Mul($n, $s)",
        "RMSNormalization(x, gain)",
        "Attention<is_causal = 1>(x, z, z)",
        "$s = MatMul(x, z) $m = Add($s, mask) $p = Softmax($m) $n = IsNaN($p) $w = Where($n, zero, $p)"
        " $ = MatMul($w, z)",
        "$s = Sin(x) $ = Neg($s)",
    ],
    [{"x": waves(1, 2, 4, 4), "z": waves(1, 2, 4, 4, phase=1)}],
    ["--backend=cpu", "--effort=1", "--timing-cache=timing.cache", "--keep-fp32=y7s"],
    {
        "w": waves(2, 2, 2, 2, phase=2), "b": waves(2), "gain": waves(4, phase=3), "zero": np.float32(0),
        "mask": np.float32([[0], [-np.inf], [0], [0]]) + waves(4, 4),
    },
)  # fmt: skip

EMBEDDING = Recipe(
    "int64[1, 3] ids, float[1, 3, 4] x",
    ["$g = Gather(table, ids) $s = Add(x, $g) $ = LayerNormalization($s, gain)"],
    [{"ids": [[4, 0, -2]], "x": waves(1, 3, 4)}],
    ["--backend=cpu"],
    {"table": waves(5, 4, phase=1), "gain": waves(4, phase=2)},
)

CALIBRATED = Recipe(
    "float[1, 16, 4, 4] x",
    [f"Conv<{WINDOW}>(x, w)", f"$r = Relu(x) $ = Conv<{WINDOW}>($r, w)", "Conv<group = 2>(x, halves)"],
    [{"x": waves(1, 16, 4, 4)}],
    ["--backend=cpu", "--precision=int8", "--calibrator=minmax", "--calibration-cache=calibration.cache"],
    {"w": waves(4, 16, 2, 2, phase=1), "halves": waves(2, 8, 1, 1, phase=2)},
    tolerance=0.02,
)

ENCODER = Recipe(
    "float[1, 4, 16] x",
    ["$a = Attention<q_num_heads = 1, kv_num_heads = 1>(q, n, n) $m = MatMul($a, w) $ = Add($m, n)"],
    [{"x": waves(1, 4, 16)}],
    ["--backend=cpu", "--precision=int8", "--calibrator=minmax", "--calibration-cache=encoder.cache"],
    {"w": waves(16, 16, phase=1) / 4, "gain": waves(16, phase=2)},
    "n = LayerNormalization(x, gain) q = MatMul(n, w)",
    tolerance=0.02,
)

PIXELS = np.arange(48, dtype=np.uint8).reshape(4, 4, 3) * 5
# It is calibrated on those pixels, so that its cache has every record of its origin.
PICTURE = Recipe(
    "float[1, 3, 4, 4] x",
    ["$c = Conv(x, widening) $ = Conv($c, w)"],
    [{"x": np.float32(PIXELS.transpose(2, 0, 1)[None] / 255)}],
    ["--backend=cpu", "--precision=int8", "--calibrator=minmax", "--calibration-cache=picture.cache"],
    {"widening": waves(16, 3, 1, 1, phase=1), "w": waves(4, 16, 2, 2, phase=2)},
    tolerance=0.02,
)

# Its cache has what equalises a tensor's channels, and what keeps a layer in float.
EQUALIZED = Recipe(
    "float[1, 3, 6, 6] x, float[1, 16, 6, 6] spiked",
    ["$c = Conv(x, widening) $r = Relu($c) $ = Conv($r, w)", "Conv(spiked, w)"],
    [{"x": waves(1, 3, 6, 6), "spiked": waves(1, 16, 6, 6) + 900 * np.eye(1, 576, dtype="f4").reshape(16, 6, 6)}],
    ["--backend=cpu", "--precision=int8", "--calibrator=minmax", "--calibration-cache=equalized.cache"],
    {
        "widening": waves(16, 3, 1, 1, phase=1) * np.float32([8] + [1] * 15).reshape(16, 1, 1, 1),
        "w": waves(4, 16, 2, 2, phase=2),
    },
    tolerance=0.02,
)

FLOAT8 = Recipe(
    "float[4, 16] x",
    ["MatMul(x, w)"],
    [{"x": waves(4, 16)}],
    ["--backend=cpu", "--set=cpu.emulate-fp8=true", "--precision=fp8", "--calibration-cache=float8.cache"],
    {"w": waves(16, 16, phase=1)},
    tolerance=0.05,
)

FLOAT8_ATTENTION = Recipe(
    "float[1, 2, 6, 16] q, float[1, 2, 6, 16] k, float[1, 2, 6, 16] v",
    ["Attention(q, k, v)"],
    [{name: waves(1, 2, 6, 16, phase=phase) for phase, name in enumerate("qkv")}],
    ["--backend=cpu", "--set=cpu.emulate-fp8=true", "--precision=fp8", "--calibration-cache=float8-attention.cache"]
    + ["--set=calibration.attention=true", "--set=calibration.all-layers=true"],
    tolerance=0.05,
)

ON_CUDA = Recipe(
    "float[n, 8] x",
    ["$s = Softmax(x) $ = Add($s, x)"],
    [{"x": waves(3, 8)}],
    ["--backend=cuda", "--set=cuda.offline=sm_90", "--set=cuda.cache-dir=kernels", "--precision=fp16"]
    + ["--shape=x=1x8:2x8:4x8"],
    tolerance=2e-3,
)

CHECKED = Recipe(
    "float[4, 3] x, int64[2] i, int64[1, 2] pair, float[1, 2] u, float[1, 1, 2, 2] image, int64[1] first",
    [
        "Gather(x, i)",
        "GatherElements(x, pair)",
        "GatherND(x, pair)",
        "ScatterElements(x, pair, u)",
        "$r = ReduceSum<keepdims = 0>(u, one) $ = ScatterND(x, pair, $r)",
        "$g = Gather<axis = 0>(table, i) $ = LayerNormalization($g, gain)",
        "RoiAlign(image, box, first)",
        "Div(pair, i)",
    ],
    [{"x": waves(4, 3), "i": [3, -2], "pair": [[3, 2]], "u": waves(1, 2), "image": waves(1, 1, 2, 2), "first": [0]}],
    ["--backend=cpu"],
    {"table": waves(5, 4, phase=1), "gain": waves(4, phase=2), "one": [1], "box": np.float32([[0, 0, 1, 1]])},
)

OFFLINE = ["--backend=cuda", "--set=cuda.offline=sm_90", "--precision=fp16", "--effort=1"]

TILED = Recipe(
    "float[n, 16, 4, 4] x",
    ["$c = Conv<pads = [1, 1, 1, 1]>(x, w) $f = Flatten($c) $ = MatMul($f, m)"],
    [{"x": waves(3, 16, 4, 4)}],
    [*OFFLINE, "--shape=x=1x16x4x4:2x16x4x4:4x16x4x4"]
    + [f"--set=disable-tactics={name}" for name in ["cublas.*", "cudnn.*", "cuda.conv.direct", "cuda.matmul.direct"]],
    {"w": waves(16, 16, 3, 3) / 8, "m": waves(256, 8) / 8},
    tolerance=4e-3,
)

FUSED_PRODUCTS = Recipe(
    "float[n, 3, 9, 9] x",
    [
        "$a = Abs(x) $c = Conv($a, stem, b) $r = Relu($c)"
        " $ = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1>($r)",
        "Conv(wide, narrow, b)",
        "GlobalMaxPool(wide)",
    ],
    [{"x": waves(2, 3, 9, 9)}],
    [*OFFLINE[:-1], "--shape=x=2x3x9x9:4000x3x9x9:4000x3x9x9"],
    {
        "stem": waves(16, 3, 2, 2) / 4, "b": waves(16), "widen": waves(128, 16, 1, 1) / 4,
        "narrow": waves(16, 128, 1, 1) / 8,
    },
    "first = Conv(x, stem) sums = Conv(first, widen) wide = Relu(sums)",
    tolerance=4e-3,
)  # fmt: skip

THINNED = Recipe(
    "float[n, 16, 5, 4] x",
    ["Conv(wide, narrow)", "Conv<strides = [2, 3]>(wide, shortcut)"],
    [{"x": waves(2, 16, 5, 4)}],
    [*OFFLINE[:-1], "--shape=x=2x16x5x4:9000x16x5x4:9000x16x5x4"],
    {"widen": waves(64, 16, 1, 1) / 4, "narrow": waves(16, 64, 1, 1) / 8, "shortcut": waves(8, 64, 1, 1, phase=1) / 8},
    "sums = Conv(x, widen) wide = Relu(sums)",
    tolerance=4e-3,
)

NORMED = Recipe(
    "float[32, 1, 64] x, float[32, 64] places",
    [
        "$s = Add(x, places) $n = LayerNormalization($s, gain, bias) $m = MatMul($n, w) $r = Relu($m)"
        " $ = GlobalMaxPool($r)"
    ],
    [{"x": waves(32, 1, 64), "places": waves(32, 64, phase=2)}],
    OFFLINE[:-1],
    {"gain": waves(64), "bias": waves(64, phase=1), "w": waves(64, 24) / 4},
    tolerance=4e-3,
)

BOTTLENECK = Recipe(
    "float[n, 8, 9, 9] x",
    [
        "$w = Conv(x, widen, b) $r = Relu($w) $d = Conv<group = 32, strides = [2, 2], pads = [1, 1, 1, 1]>($r, taps, b)"
        " $a = Relu($d) $p = Conv($a, narrow) $ = Tanh($p)"
    ],
    [{"x": waves(2, 8, 9, 9)}],
    [*OFFLINE[:-1], "--shape=x=2x8x9x9:4000x8x9x9:4000x8x9x9"],
    {
        "widen": waves(32, 8, 1, 1) / 4, "b": waves(32), "taps": waves(32, 1, 3, 3) / 4,
        "narrow": waves(8, 32, 1, 1) / 8,
    },
    tolerance=4e-3,
)  # fmt: skip

PARTS = Recipe(
    "float[n, 4096] x",
    ["Softmax(x)"],
    [{"x": waves(1, 4096)}, {"x": waves(3, 4096)}],
    OFFLINE,
    tolerance=2e-3,
)

IMAGES = Recipe(
    "float[2, 6, 6, 8] x, float[4, 1, 4, 16] q, float[2, 1, 4, 4] mask",
    [
        "$n = GroupNormalization<num_groups = 2>(image, gain, gain) $r = Relu($n)"
        " $ = Transpose<perm = [0, 2, 3, 1]>($r)",
        "$m = GlobalAveragePool(image) $s = Conv($m, v) $r = Relu($s) $e = Conv($r, w) $g = Sigmoid($e)"
        " $ = Mul(image, $g)",
        "$k = Transpose<perm = [0, 1, 3, 2]>(q) $s = MatMul(q, $k) $w = Reshape($s, windows) $m = Add($w, mask)"
        " $j = Reshape($m, scores) $p = Softmax($j) $ = MatMul($p, q)",
    ],
    [{"x": waves(2, 6, 6, 8), "q": waves(4, 1, 4, 16, phase=1) / 2, "mask": waves(2, 1, 4, 4)}],
    [*OFFLINE, "--set=disable-tactics=cublas.*", "--set=disable-tactics=cudnn.*"],
    {
        "gain": waves(8), "taps": waves(8, 1, 2, 2), "v": waves(2, 8, 1, 1), "w": waves(8, 2, 1, 1, phase=1),
        "windows": [2, 2, 1, 4, 4], "scores": [4, 1, 4, 4],
    },
    "planes = Transpose<perm = [0, 3, 1, 2]>(x) image = Conv<group = 8>(planes, taps)",
    tolerance=4e-3,
)  # fmt: skip

RECURRENT = Recipe(
    "float[4, 2, 3] x, int32[2] n",
    [
        'RNN<hidden_size = 2, direction = "bidirectional", activations = ["Tanh", "Relu"]>(x, w1, r1)',
        'GRU<hidden_size = 2, direction = "bidirectional", linear_before_reset = 1>(x, w3, r3, "", n)',
        'LSTM<hidden_size = 2, direction = "bidirectional">(x, w4, r4)',
    ],
    [{"x": waves(4, 2, 3), "n": np.array([4, 2], np.int32)}],
    ["--backend=cpu"],
    {f"{name}{gates}": waves(2, 2 * gates, depth) for gates in (1, 3, 4) for name, depth in (("w", 3), ("r", 2))},
)

MASKED = Recipe(
    "float[1, 2, 3, 4] x, bool[3, 3] mask",
    ["Attention(x, x, x, mask)"],
    [{"x": waves(1, 2, 3, 4), "mask": np.tri(3, k=-1, dtype=bool)}],
    ["--backend=cpu"],
)

RESUMED = Recipe(
    "float[1, 1, 16] x, float[1, 1, room, 4] k, float[1, 1, room, 4] v, int32[1] last",
    ["Identity(attended)", "Identity(keys)", "Identity(values)"],
    [
        {"x": waves(1, 1, 16), "k": waves(1, 1, room, 4), "v": waves(1, 1, room, 4, phase=1), "last": np.int32([2])}
        for room in (2, 5)
    ],
    ["--backend=cpu"],
    {"total": np.int32(3)},
    """attended, keys, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>
        (x, "", "", k, v, last, total)""",
    opsets='"": 23, "com.microsoft": 1',
)


@dataclass
class Decoder:
    """A checkpoint whose matrices hold only `levels`, which rounding them to `kind` leaves as they are."""

    kind: str
    levels: np.ndarray
    tolerance = 1e-4
    config = config_of("mistral", vocab_size=9, hidden_size=32, intermediate_size=32, num_hidden_layers=1, head_dim=8)

    @property
    def flags(self):
        return ["--backend=cpu", f"--quantize-weights={self.kind}"]

    @property
    def runs(self):
        sampling = {"temperatures": np.float32([0, 1, 2] * 8), "top_k": np.int32([0, 3] * 12), "seeds": np.arange(24)}
        return [step_inputs(np.arange(24) % 7, 0, [1, 0]) | sampling | empty_caches(self.config, 2, fill=0)]

    def save(self, folder):
        weights = weights_of(self.config, np.float32)
        for matrix in (array for array in weights.values() if array.ndim == 2):
            matrix[:] = self.levels[matrix.argsort() % len(self.levels)]
        return write_checkpoint(folder / "model", self.config, weights).name


class FusedDecoder:
    """The precision brings the fused products. The CPU still computes in FP32, but a GPU does not."""

    tolerance = 1e-2
    config = Decoder.config | {"head_dim": 16}
    flags = ["--backend=cpu", "--precision=fp16"]
    runs = [step_inputs(np.arange(5), 0, [1, 0]) | empty_caches(config, 2, fill=0)]

    def save(self, folder):
        return write_checkpoint(folder / "model", self.config).name


RECIPES = {
    "arithmetic": ARITHMETIC,
    "movement": MOVEMENT,
    "spatial": SPATIAL,
    "control": CONTROL,
    "recurrent": RECURRENT,
    "resumed": RESUMED,
    "fused": FUSED,
    "embedding": EMBEDDING,
    "calibrated": CALIBRATED,
    "equalized": EQUALIZED,
    "encoder": ENCODER,
    "float8": FLOAT8,
    "float8-attention": FLOAT8_ATTENTION,
    "cuda": ON_CUDA,
    "checked": CHECKED,
    "tiled": TILED,
    "fused-products": FUSED_PRODUCTS,
    "thinned": THINNED,
    "normed": NORMED,
    "bottleneck": BOTTLENECK,
    "parts": PARTS,
    "images": IMAGES,
    "decoder-int4": Decoder("int4", np.arange(-8, 8) / 32),
    "decoder-fp8": Decoder("fp8", np.array([-4, -2, -1, 0, 1, 2, 4]) / 16),
    "decoder-fused": FusedDecoder(),
    "masked": MASKED,
    "picture": PICTURE,
}
