"""Engine.run(out=...) with PyTorch's tensors, on either side."""

import pytest
from gates import needs

tensorkiln = pytest.importorskip("tensorkiln")
pytestmark = needs("KILN_TEST_TORCH")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["cpu", "cuda"])
def device(request, kiln):
    kiln.skip_without(request.param)
    return request.param


@pytest.fixture
def adding(adder, device):
    return tensorkiln.build(adder, backend=device, effort=0)


def test_out_is_written_wherever_it_lies(torch, device, adding):
    for source in {"cpu", device}:
        a = torch.rand(5, 3, device=source)
        for side in {"cpu", device}:
            room = torch.zeros(16, device=side)
            for total in (room[:15].view(5, 3), room[1:].view(5, 3), room[:15].view(3, 5).T):
                assert adding.run({"a": a, "b": a}, out={"total": total})["total"] is total
                assert torch.equal(total.cpu(), 2 * a.cpu())


def test_out_may_be_an_input(torch, device, adding):
    a, b = torch.zeros(1000, 3, device=device), torch.ones(1000, 3, device=device)
    for _ in range(20):
        adding.run({"a": a, "b": b}, out={"total": a})
    assert torch.equal(a, 20 * b)


def test_autograd_is_not_misled(torch, device, adding):
    weight, saved = torch.ones(1, 3, device=device, requires_grad=True), torch.ones(1, 3, device=device)
    loss = (weight * saved).sum()
    with pytest.raises(tensorkiln.Error, match="requires gradients"):
        adding.run({"a": saved, "b": saved}, out={"total": weight})
    adding.run({"a": saved, "b": saved}, out={"total": saved})
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        total = torch.empty(1, 3, device=device)
        assert adding.run({"a": saved, "b": saved}, out={"total": total})["total"].tolist() == [[4, 4, 4]]
