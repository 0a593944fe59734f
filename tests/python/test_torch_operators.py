"""Each rule of torch.compile against PyTorch. A node that stayed in PyTorch would fail these by its warning."""

import math

import pytest
from compiling import assert_same, compiled, device, fresh_compiler, torch  # noqa: F401

F = torch.nn.functional

# ruff: noqa: F811

STABLE = {
    **{
        name: getattr(torch, name) for name in "log1p expm1 sinh asinh atanh tanh sigmoid erf sin tan asin atan".split()
    },
    **{name: getattr(torch, name) for name in "exp exp2 log log2 log10 sqrt rsqrt cosh acosh acos sign trunc".split()},
    **{name: getattr(F, name) for name in "logsigmoid softplus elu selu celu silu mish softsign hardswish".split()},
    "sharp softplus": lambda x: F.softplus(x, beta=4, threshold=10),
    "logaddexp": lambda x: torch.logaddexp(x, torch.zeros_like(x)),
    "logsumexp": lambda x: torch.stack([x, x]).abs().logsumexp(0),
    "xlog1py": lambda x: torch.special.xlog1py(x, x),
    "loss": lambda x: F.binary_cross_entropy_with_logits(x, torch.zeros_like(x) + 0.5, reduction="none"),
    "root": lambda x: x**0.5,
}


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float16, 2e-3), (torch.float64, 1e-12)])
def test_functions_keep_their_relative_accuracy(device, dtype, tolerance):
    sizes = torch.cat([torch.logspace(-30, 30, 121), torch.linspace(0, 2, 33), torch.linspace(3, 123, 41)])
    x = torch.cat([sizes, -sizes, torch.tensor([math.inf, -math.inf, math.nan])]).to(device, dtype)
    found = compiled(lambda x: {name: function(x) for name, function in STABLE.items()})(x)
    wrong = {}
    for name, function in STABLE.items():
        expected = function(x.cpu().double()).to(device, dtype)
        is_close = found[name].isclose(
            expected, tolerance, 64 * torch.finfo(dtype).tiny if dtype != torch.half else 2e-7, True
        )
        if not is_close.all():
            wrong[name] = [each[~is_close][:4].tolist() for each in (x, found[name], expected)]
    assert not wrong, str(wrong)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int64])
def test_floor_division_at_the_ends_of_a_type(device, dtype):
    x = torch.tensor([torch.iinfo(dtype).min, -7, -6, 0, 6, 7, torch.iinfo(dtype).max], dtype=dtype, device=device)
    assert_same(compiled(lambda x: (x // 3, x // -3)), lambda x: (x // 3, x // -3), x, tolerance=0)


def arithmetic(x, i):
    b, u = i > 0, i.to(torch.uint8)
    return [
        *(b + (x > 0), b * b, b ^ (x > 1), ~b, b > (x > 0), torch.maximum(b, x > 0), b.sum(), b & True, b | ~b, b + 1),
        *(i / 2, i // 3, i // -3, i % 3, i % -3, i.fmod(3), i.div(-2, rounding_mode="trunc"), i * 0.5, i**2, 2**x),
        *(u * 77, u + i, -u, ~i, i & 6, i.clamp(-1, 2), i.floor(), i.sign(), i.abs(), i.sqrt(), i == x, i < 0.5),
        *(x % 0.7, x % -0.7, x.fmod(0.7), x.round(), x.ceil(), x.add(i, alpha=3), 1 - x, 2 / x, x**3, x**-0.5),
        *(x.clamp(min=i), x.clamp(max=0.5), F.relu6(4 * x), F.leaky_relu(x), F.gelu(x), F.gelu(x, approximate="tanh")),
        *(x.masked_fill(b, -math.inf), x.where(b, 2), x.log().isnan(), (1 / i).isinf(), x.log().nan_to_num()),
        *(x.long(), x.bool(), (3 * x).to(torch.int8), x.logical_and(i), x.half() * 1e-3, x.half() + i.double().sum()),
        *(x * x.shape[0], x / math.sqrt(x.shape[2]), x.lerp(x * 2, 0.3), F.hardsigmoid(x), F.glu(x, 1), x.tril(1)),
    ]


def movement(x, i):
    rows = x.shape[0]
    written, chosen = x.clone(), x.clone()
    written[:, 1:3] = 5
    written[1:, :, :-1] += 1
    chosen[-1] = x[0]
    views = [
        *(x.permute(2, 0, 1), x.flatten(1), x[1:], x[:, ::3], x[..., -2:], x[:, 1:100], x[-1], x[:, 2], x[rows - 2]),
        *(x[:, :1].squeeze(1), x[None].expand(2, -1, -1, -1), *x.split([1, 3], 1), *x.chunk(2, 1), *x.unbind(1)),
        *(x.flip(0, 2), x.roll(1, 1), x.repeat(2, 1, 2, 1), torch.cat([x, i, x.new_empty(0)], 2), x[: rows // 2 + 1]),
        *(torch.stack([x, x], -1), F.pad(x, (1, 2, -1, 0), value=3), F.pad(x, (2, 1), "reflect"), written, chosen),
        *(F.pad(x, (2, 1), "replicate"), F.pixel_shuffle(x[None].transpose(1, 2), 2), x.repeat_interleave(2, 1)),
        *(torch.arange(rows, device=x.device), torch.arange(1, 0, -0.3, device=x.device), x.new_ones(rows + 1, 2)),
        *(
            torch.eye(3, device=x.device),
            torch.linspace(0, 1, 5, device=x.device),
            torch.tensor([1, 2], device=x.device),
        ),
    ]
    return [each * 2 for each in views]


def indexing(x, i):
    places, column = i % 3, i[:, 0, 0] % 3 - 1
    return [
        *(F.embedding(places, x[0]), x.index_select(1, places[0, 0]), x.gather(1, places), x.gather(2, places[:1, 1:])),
        *(x[column], x[:, column], x[:, column, column], x[column, :, column], x[:, column[:, None], column]),
        *(x[column[:, None], places[:, 0], 1], F.one_hot(places, 3), F.cross_entropy(x, places[:, 0])),
    ]


def reductions(x, i):
    spoilt, width = x.where(i != 2, math.nan), x.shape[1]
    gain, transposed = x[0, :, 0], x.transpose(1, 2)
    return [
        *(
            x.sum(),
            x.sum((0, -1), True),
            x.mean(1),
            x.prod(1),
            i.sum(1),
            x.sum().sum(0),
            x.half().mean(),
            x.amax((0, 1)),
        ),
        *(*spoilt.max(1), *spoilt.min(2, True), spoilt.amin(), spoilt.argmax(), *i.max(2), i.argmin(1), i.max()),
        *((i > 3).any(), (i > -3).all(1), x.cumsum(2), (i > 0).cumsum(0), (x + 100).var(2), x.std(correction=0)),
        *(*torch.var_mean(x, (0, 1), keepdim=True), x.norm(), x.norm(1, 1), F.normalize(x, dim=2), x.softmax(0)),
        *(x.log_softmax(-1), F.layer_norm(transposed, [width], gain, gain), F.layer_norm(transposed, [width])),
        *(F.group_norm(x, 2, gain), F.instance_norm(x), F.rms_norm(transposed, [width], gain)),
        *(F.batch_norm(x, gain, gain.abs(), gain, gain), F.batch_norm(x, gain, gain.abs())),
    ]


def products(x, i):
    heads, scores = x.transpose(1, 2)[:, None].repeat(1, 2, 1, 2), i[:, None, 0, None] >= i[:, None, 0, None, :1]
    attend, matrix = F.scaled_dot_product_attention, x[0]
    return [
        *(x @ x.mT, matrix @ matrix[0], F.linear(x, matrix, matrix[:, 0]), torch.einsum("abc,adc->bd", x, x)),
        *(torch.addmm(matrix[:, 0], matrix, matrix.T, beta=2, alpha=0.5), torch.baddbmm(x[..., :1], x, x.mT, alpha=3)),
        *(attend(heads, heads, heads), attend(heads, heads * 2, heads, is_causal=True, scale=0.2)),
        attend(heads, heads, heads, scores & (i[:, None, 1, :, None] > 0)),  # Some queries see no key.
        *(attend(heads, heads, heads, scores), attend(heads, heads, heads, x[:, None, 0, None])),
        *(
            attend(heads[:, :, :2], heads, heads, is_causal=True),
            attend(heads, heads[:, :1], heads[:, :1], enable_gqa=True),
        ),
    ]


def windows(x, i):
    image = (x[:, :, None] * x[:, :, :, None]).repeat(1, 1, 2, 1)
    weight = x[0, :, :1, None, None].repeat(1, 2, 3, 2) * 0.3
    return [
        *(
            F.conv2d(image, weight, x[0, :, 0], (2, 1), (1, 0), groups=2),
            F.conv1d(x, weight[:, :, 0], groups=2, dilation=2),
        ),
        *(F.conv_transpose2d(image, weight, None, 2, 1, 1), F.conv3d(image[:, None], weight[:, None], padding="same")),
        *(F.max_pool2d(image, 3, 2, 1), F.max_pool2d(image[0], 2, ceil_mode=True), F.max_pool1d(x, 2, 1, dilation=2)),
        *(F.avg_pool2d(image, 3, 2, 1, True), F.avg_pool2d(image, 2, 2, 1, True, False), F.avg_pool3d(image, 2)),
        *(F.adaptive_avg_pool2d(image, 1), F.adaptive_avg_pool2d(image[..., :4, :4], 2), F.interpolate(image, None, 2)),
        *(F.adaptive_avg_pool2d(image, (3, 7)), F.adaptive_avg_pool1d(x, 2)),
        F.adaptive_avg_pool3d(image, (3, 2, None)),
        *(F.interpolate(image, (7, 9), mode="bilinear"), F.interpolate(image, None, 2, "bilinear", True)),
    ]


def rounded_lengths(x, i):
    width = x.shape[2]
    even = F.pad(x, (0, math.ceil(width / 2) * 2 - width))
    return [
        *(even.unflatten(2, (-1, 2)) * 2, x[..., : math.floor(width * 0.7)] * 2),
        *(x.new_ones(round(width / 2)) + x.sum(), F.interpolate(x, None, 1.5), F.interpolate(x, None, 0.6, "linear")),
    ]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("function", [arithmetic, movement, indexing, reductions, products, windows, rounded_lengths])
def test_operators(device, function, dynamic):
    fast = compiled(function, dynamic)
    for shape in [(3, 4, 5), (6, 4, 9)][: 1 + dynamic]:
        x, i = torch.randn(shape, device=device), torch.randint(-5, 5, shape, device=device)
        for each in (x, i):
            torch._dynamo.mark_static(each, 1)
        assert_same(fast, function, x, i, tolerance=1e-3 if function is reductions else 1e-4)
