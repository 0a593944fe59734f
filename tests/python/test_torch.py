"""PyTorch and CuPy tensors, and torch.compile."""

import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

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
    torch.compiler.reset()
    torch.backends.cudnn.allow_tf32 = False
    return torch


@pytest.fixture(params=["cpu", "cuda"])
def device(request, kiln):
    kiln.skip_without(request.param)
    return request.param


@pytest.fixture
def adding(adder, device):
    return tensorkiln.build(adder, shape={"a": [(1, 3), (2, 3), (1 << 20, 3)]}, backend=device, effort=0)


@pytest.fixture
def engines(torch, monkeypatch):
    """Those that torch.compile has built."""
    built = []

    def build(*arguments, **options):
        built.append(tensorkiln.build(*arguments, **options))
        return built[-1]

    monkeypatch.setattr(tensorkiln.torch_backend, "build", build)
    return built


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


def test_compile_follows_changes_that_raise_no_version(torch, device, engines):
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4, affine=False)).to(device).eval()
    compiled = torch.compile(model, backend="kiln", options={"effort": 0})
    x, weight = torch.randn(3, 4, device=device), model[0].weight
    address = weight.data_ptr()

    def check(builds):
        torch.testing.assert_close(compiled_run(torch, compiled, x), model(x).detach(), atol=1e-4, rtol=1e-4)
        assert len(engines) == builds

    check(1)
    model.train()(5 * x + 3)
    model.eval()
    check(2)
    model(x).sum().backward()
    torch.optim.AdamW(model.parameters(), lr=0.5, fused=True).step()
    check(3)
    weight.data[2, 1] += 1
    check(4)
    assert weight.data_ptr() == address  # This asks for a writable pointer, and writes nothing.
    check(4)
    weight.data = weight.data.flip(0)
    check(5)
    assert [len(each.inputs) for each in engines] == [1] * 5


def test_a_write_through_a_kept_view_can_be_announced(torch):
    weight, x = torch.nn.Parameter(torch.ones(2)), torch.ones(2)
    view, compiled = weight.detach().numpy(), torch.compile(lambda x: x * weight, backend="kiln")
    assert compiled_run(torch, compiled, x).tolist() == [1, 1]
    view[0] = 3
    torch.autograd.graph.increment_version(weight)
    assert compiled_run(torch, compiled, x).tolist() == [3, 1]


def test_an_optimizer_is_noticed_however_it_writes(torch):
    weight, x = torch.nn.Parameter(torch.ones(2)), torch.ones(2)
    view, compiled = weight.detach().numpy(), torch.compile(lambda x: x * weight, backend="kiln")
    assert compiled_run(torch, compiled, x).tolist() == [1, 1]
    torch.optim.SGD([weight]).step(lambda: view.fill(3))
    assert compiled_run(torch, compiled, x).tolist() == [3, 3]


def test_a_change_reaches_every_graph_and_an_idle_weight_is_not_read(torch, device, monkeypatch):
    weight, x = torch.nn.Parameter(torch.ones(3, device=device)), torch.ones(3, device=device)
    graphs = [torch.compile(each, backend="kiln") for each in (lambda x: x * weight, lambda x: x - weight)]
    for value in (2, 5):
        weight.data.fill_(value)
        assert [compiled_run(torch, each, x)[0].item() for each in graphs] == [value, 1 - value]
    monkeypatch.delattr(tensorkiln._torch_weights, "mark_and_digest")
    assert compiled_run(torch, graphs[0], x).tolist() == [5, 5, 5]


def test_a_change_is_seen_by_every_thread(torch):
    weight, revision = torch.nn.Parameter(torch.zeros(1 << 22)), tensorkiln._torch_weights.revision
    before = revision(weight)
    weight.data[-1] = 1
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(revision, [weight] * 4)) == {revision(weight)} != {before}


def test_threads_may_start_together(torch, engines):
    model, x = torch.nn.Linear(4, 4).requires_grad_(False), torch.randn(2, 4)
    with ThreadPoolExecutor(4) as pool:
        found = [*pool.map(torch.compile(model, backend="kiln"), [x] * 4)]
    torch.testing.assert_close(found, [model(x)] * 4)
    assert engines  # PyTorch may capture the graph once for each thread.


def test_a_weight_in_foreign_memory_is_read_at_each_call(torch, engines):
    array = np.ones((2, 2), np.float32)
    model = torch.nn.Linear(2, 2, bias=False)
    model.weight.data = torch.from_numpy(array)
    compiled = torch.compile(model, backend="kiln")
    for value in (1, 4):
        array[0, 0] = value
        assert compiled_run(torch, compiled, torch.ones(1, 2)).tolist() == [[value + 1, 2]]
    assert len(engines) == 1


def test_results_have_the_strides_and_the_sharing_of_pytorch(torch, device):
    def function(x):
        y = x * 2
        shared = y, y.contiguous(), y.view(-1), y[1, :, ::2], y[0, :1].expand(5, 4)
        return *shared, (x + 1).permute(0, 2, 1), x.sum().expand(2, 2), (x + 2)[:, 1], x.sum(), (x + 3)[:0]

    x = torch.arange(24.0, device=device).view(2, 3, 4)
    found, expected = compiled_run(torch, torch.compile(function, backend="kiln"), x), function(x)
    assert found[0] is found[1]
    for results in (found, expected):
        results[0].add_(1)
        results[3].neg_()
    torch.testing.assert_close(found, expected, atol=0, rtol=0, check_stride=True)


def test_results_follow_the_strides_of_an_input(torch, device):
    compiled = torch.compile(lambda x: x * 2, backend="kiln", mode="reduce-overhead")
    x = torch.randn(2, 3, 4, 5, device=device)
    for given in (x, x.contiguous(memory_format=torch.channels_last)):
        torch.testing.assert_close(compiled_run(torch, compiled, given), given * 2, check_stride=True)


def test_a_misspelt_mode_is_refused(torch):
    with pytest.raises(RuntimeError, match="reduce-overheat"):
        torch.compile(lambda x: x * 2, backend="kiln", mode="reduce-overheat")(torch.ones(2))


def test_random_numbers_are_those_of_pytorch(torch, device):
    def draws(function):
        torch.manual_seed(3)
        return [function(torch.ones(64, device=device)) for _ in range(2)]

    for function in (lambda x: x + torch.randn_like(x), lambda x: torch.nn.functional.dropout(x)):
        with pytest.warns(UserWarning, match="random numbers"):
            torch.testing.assert_close(draws(torch.compile(function, backend="kiln")), draws(function))


def test_compile_leaves_a_graph_that_updates_statistics(torch, device):
    def normalize(x, mean, variance):
        return torch.nn.functional.batch_norm(x, mean, variance, training=True, momentum=0.5)

    x, mean, variance = torch.full((2, 1), 4.0, device=device), *(torch.zeros(1, device=device) for _ in range(2))
    with pytest.warns(UserWarning, match="in place"):
        torch.compile(normalize, backend="kiln")(x, mean, variance)
    assert mean.item() == 2


def test_compile_leaves_a_shape_that_depends_on_data(torch):
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled = torch.compile(lambda x: x.nonzero(), backend="kiln")
        with pytest.warns(UserWarning, match="depends on data"):
            assert compiled(torch.eye(2)).tolist() == [[0, 0], [1, 1]]


def test_nothing_is_reported_as_leaked_at_exit():
    program = """if True:
        import tensorkiln.torch_backend, torch
        linear = torch.compile(torch.nn.Linear(2, 2), backend="kiln")
        scale = torch.compile(lambda x, factor: x * factor, backend="kiln")
        with torch.no_grad():
            linear(torch.ones(1, 2))
            for length in (2, 3):
                scale(torch.ones(length), 1.5 * length)"""
    assert (
        "leaked"
        not in subprocess.run([sys.executable, "-c", program], capture_output=True, check=True, text=True).stderr
    )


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
