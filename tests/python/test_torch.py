"""PyTorch and CuPy tensors."""

import numpy as np
import pytest

tensorkiln = pytest.importorskip("tensorkiln")


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


@pytest.fixture(params=["cpu", "cuda"])
def device(request, kiln):
    kiln.skip_without(request.param)
    return request.param


@pytest.fixture
def adding(adder, device):
    return tensorkiln.build(adder, shape={"a": [(1, 3), (2, 3), (1 << 20, 3)]}, backend=device, effort=0)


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
