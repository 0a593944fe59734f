"""PyTorch and CuPy tensors, and torch.compile."""

import warnings

import numpy as np
import pytest
from gates import needs

tensorkiln = pytest.importorskip("tensorkiln")
pytestmark = needs("KILN_TEST_TORCH")


@pytest.fixture
def torch():
    import tensorkiln.torch_backend  # noqa: F401
    import torch

    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    return torch


@pytest.fixture(params=["cpu", "cuda"])
def device(request, kiln):
    kiln.skip_without(request.param)
    return request.param


@pytest.fixture
def adding(adder, device):
    return tensorkiln.build(adder, shape={"a": [(1, 3), (2, 3), (1 << 20, 3)]}, backend=device, effort=0)


def compiled_run(torch, function, *inputs):
    with warnings.catch_warnings(), torch.no_grad():
        warnings.filterwarnings("error", "kiln leaves")
        return function(*inputs)


def test_tensors_come_back_on_their_device(torch, device, adding):
    a = torch.rand(3, 5, device=device, requires_grad=True).T
    for b in (torch.rand(5, 3, device=device), torch.rand(16, device=device)[1:].view(5, 3), torch.rand(5, 3)):
        total = adding.run({"a": a, "b": b})["total"]
        assert total.device == a.device and torch.equal(total, a + b.to(device))


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_runs_on_the_current_stream(torch, adding):
    with torch.cuda.stream(torch.cuda.Stream()):
        terms = torch.zeros(1 << 20, 3, device="cuda")
        for number in range(1, 5):
            torch.cuda._sleep(50_000_000)
            terms.fill_(number)
            assert (adding.run({"a": terms, "b": terms})["total"] == 2 * number).all()


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_cupy(adding):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        terms = cupy.arange(6, dtype=np.float32).reshape(3, 2).T
        total = adding.run({"a": terms, "b": terms.copy()})["total"]
        assert isinstance(total, cupy.ndarray) and (total == 2 * terms).all()
    with pytest.raises(tensorkiln.Error, match="input 'b' holds float64"):
        adding.run({"a": terms, "b": terms.astype(np.float64)})
    with pytest.raises(tensorkiln.Error, match="'a' is on GPU 0"):
        tensorkiln.load(adding.plan, backend="cpu").run({"a": terms, "b": terms})


def test_a_tensorrt_script_runs_on_its_memory(torch, device, digits, pictures, read_digits, monkeypatch):
    from test_tensorrt import build, context_of

    monkeypatch.setenv("KILN_BACKEND", device)
    context = context_of(build(digits))
    image, found = torch.from_numpy(pictures).to(device), torch.empty(len(pictures), 10, device=device)
    stream = torch.cuda.current_stream().cuda_stream if device == "cuda" else 0
    assert context.set_binding_shape(0, image.shape)
    assert context.execute_async_v2([image.data_ptr(), found.data_ptr()], stream)
    np.testing.assert_allclose(found.cpu(), read_digits(pictures), atol=1e-5)


def test_compile_follows_shapes_and_weights(torch, device):
    nn = torch.nn
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU()).to(device).eval()
    compiled = torch.compile(model, backend="kiln")
    for batch, change in ((2, None), (3, None), (3, model[1].running_mean), (3, model[0].weight)):
        if change is not None:
            change.detach().add_(1)
        x = torch.randn(batch, 3, 8, 8, device=device)
        torch.testing.assert_close(compiled_run(torch, compiled, x), model(x).detach(), atol=1e-4, rtol=1e-4)


def test_compile_leaves_what_an_engine_cannot_do(torch):
    x = torch.ones(3)
    with pytest.warns(UserWarning, match="in place"):
        torch.compile(lambda x: x.add_(1) * 2, backend="kiln")(x)
    assert x.tolist() == [2, 2, 2]
    with pytest.warns(UserWarning, match="gradients"):
        torch.compile(lambda x: (x * x).sum(), backend="kiln")(x.requires_grad_()).backward()
    assert x.grad.tolist() == [4, 4, 4]


def test_compile_resnet50(torch, device):
    model = pytest.importorskip("torchvision").models.resnet50().to(device).eval()
    x = torch.randn(2, 3, 224, 224, device=device)
    found = compiled_run(torch, torch.compile(model, backend="kiln", options={"effort": 0}), x)
    expected = model(x).detach()
    error = (found - expected).norm() / expected.norm()
    print(f"relative error {error:.2e}")
    assert error < 1e-4
