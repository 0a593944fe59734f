"""What the tests of torch.compile share. Importing it skips a module where PyTorch is not installed."""

import importlib
import warnings

import pytest

tensorkiln = pytest.importorskip("tensorkiln")
torch = pytest.importorskip("torch")
importlib.import_module("tensorkiln.torch_backend")


@pytest.fixture(autouse=True)
def fresh_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    tensorkiln._plan_cache.IN_USE.clear()
    torch.manual_seed(0)
    torch.compiler.reset()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.filterwarnings("error", "kiln leaves")
        yield


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no cuda device")
    return request.param


@pytest.fixture
def engines(monkeypatch):
    """Those that torch.compile has built."""
    built = []

    def build(*arguments, **options):
        built.append(tensorkiln.build(*arguments, **options))
        return built[-1]

    monkeypatch.setattr("tensorkiln._torch.program.build", build)
    return built


def compiled(function, dynamic=None, fullgraph=True, **options):
    return torch.compile(
        function, backend="kiln", dynamic=dynamic, fullgraph=fullgraph, options={"effort": 0, **options}
    )


def assert_same(fast, function, *inputs, tolerance=1e-4, **keywords):
    found, expected = fast(*inputs, **keywords), function(*inputs, **keywords)
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=tolerance, equal_nan=True)
