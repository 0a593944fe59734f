"""torch.compile: weights, shapes, the cache of plans, and what stays in PyTorch."""

import gc
import os
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from compiling import assert_same, compiled, device, engines, fresh_compiler, tensorkiln, torch  # noqa: F401

nn = torch.nn

# ruff: noqa: F811


def small_network(device):
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return model.extend([nn.LayerNorm(8), nn.Linear(8, 4)]).to(device).eval()


def test_every_write_to_a_weight_is_seen_without_a_build(device, engines):
    model, x = small_network(device), torch.randn(2, 3, 8, 8, device=device)
    fast, weight = compiled(model), model[0].weight
    view = torch.from_dlpack(weight.detach())

    def step():
        with torch.enable_grad():
            model.train()(5 * x + 3).square().sum().backward()
        model.eval()
        torch.optim.AdamW(model.parameters(), lr=0.5, fused=True).step()

    def replace():
        weight.data = weight.data.flip(0)

    for write in (
        list,
        lambda: view.add_(1),
        step,
        replace,
        lambda: model.load_state_dict(small_network(device).state_dict(), assign=True),
    ):
        write()
        assert_same(fast, model, x)
    assert len(engines) == 1


def test_a_weight_may_change_its_layout_behind_the_guards(device):
    model, x = nn.Sequential(nn.Embedding(4, 4), nn.Linear(4, 4, False)).to(device), torch.arange(4, device=device)
    fast, weight = compiled(model), model[1].weight
    for change in (list, weight.t_, weight.t_):
        change()
        assert_same(fast, model, x)
    for change, now in ((lambda: setattr(weight, "data", weight[:2]), r"float32 \[2, 4\]"), (model.half, "float16")):
        change()
        with pytest.raises(tensorkiln.Error, match=f"is now torch.{now}.*reset"):
            fast(x)
        torch.compiler.reset()
        assert_same(fast, model, x, tolerance=1e-2)


def test_no_weight_is_kept_alive(device):
    model = nn.Linear(64, 64, device=device)
    fast = compiled(model)
    fast(torch.ones(1, 64, device=device))
    storage = weakref.ref(model.weight.untyped_storage())
    model.weight.data = model.weight.data.clone()
    gc.collect()
    assert storage() is None


def test_threads_may_start_together_beside_a_writer():
    model, x, is_done = nn.Linear(16, 16).requires_grad_(False), torch.randn(2, 16), threading.Event()
    fast = compiled(model)
    # Without a GPU, PyTorch's first trace leaves it an object of that thread's, so that thread must not end.
    compiled(torch.sin)(x)

    def write():
        while not is_done.wait(0.001):
            model.weight.data.mul_(1)

    with ThreadPoolExecutor(5) as pool:
        pool.submit(write)
        try:
            found = [*pool.map(fast, [x] * 200)]
        finally:
            is_done.set()
    torch.testing.assert_close(found, [model(x)] * 200)


def test_freeze_folds_weights_until_one_changes(device, engines):
    model, x = small_network(device), torch.randn(2, 3, 8, 8, device=device)
    model[0] = nn.Conv2d(3, 8, 5, device=device)  # Its weights lie beside the ONNX file.
    fast = compiled(model, freeze=True)
    for _ in range(3):
        assert_same(fast, model, x)
        model[1].running_mean.add_(1)
    assert [len(each.inputs) for each in engines] == [1, 2]


def test_freeze_tells_instances_apart_and_lets_them_go(device, engines):
    blocks, x = [nn.Linear(4, 4, device=device) for _ in range(3)], torch.randn(2, 4, device=device)
    fast = compiled(lambda block, x: block(x), freeze=True)
    for index in (0, 1, 2, 0, 1, 2):
        assert_same(fast, lambda block, x: block(x), blocks[index], x)
    assert len(engines) == 3
    last = weakref.ref(engines.pop())
    del blocks[2]
    gc.collect()
    assert last() is None


def test_freeze_follows_a_buffer_that_the_graph_writes():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.count = nn.Buffer(torch.zeros(2))

        def forward(self, x):
            return self.count.add_(x) * 2

    fast = compiled(Counter(), freeze=True)
    assert [fast(torch.ones(2))[0].item() for _ in range(3)] == [2, 4, 6]


def test_one_engine_serves_every_instance_of_a_block(device, engines):
    blocks = nn.Sequential(*(nn.Sequential(nn.Linear(4, 4), nn.Tanh()) for _ in range(17))).to(device)
    assert_same(nn.Sequential(*map(compiled, blocks)), blocks, torch.randn(2, 4, device=device))
    assert len(engines) == 1


@pytest.mark.parametrize(("dynamic", "builds"), [(True, 1), (None, 2)])
def test_one_engine_serves_every_shape(device, engines, dynamic, builds):
    model = small_network(device)
    fast = compiled(model, dynamic)
    for batch, height, width in ((2, 8, 9), (5, 6, 7), (33, 4, 70), (2, 200, 5)):
        assert_same(fast, model, torch.randn(batch, 3, height, width, device=device))
    assert len(engines) == builds


def test_numbers_may_vary(device):
    def function(x, count, factor):
        return x[:count] * factor + count

    fast = compiled(function)
    with pytest.warns(UserWarning, match="number that varies"):
        for count, factor in ((2, 0.5), (3, 1.5), (-2, 2.5), (4, -3.0)):
            assert_same(fast, function, torch.randn(6, device=device), count, factor)


def test_a_plan_comes_from_the_disk_unless_it_differs_or_is_damaged(device, engines, tmp_path):
    def builds_for(model, **options):
        torch.compiler.reset()
        tensorkiln._plan_cache.IN_USE.clear()
        engines.clear()
        assert_same(compiled(model, **options), model, torch.randn(2, 32, device=device))
        return len(engines)

    one, other = nn.Linear(32, 32, device=device), nn.Linear(32, 32, device=device)
    assert [builds_for(one), builds_for(other), builds_for(one, settings={"timing": False})] == [1, 0, 1]
    assert [builds_for(each, freeze=True) for each in (one, other, one)] == [1, 1, 0]
    for plan in (tmp_path / "kiln/plans").iterdir():
        plan.write_bytes(plan.read_bytes()[:100])
    assert [builds_for(one), builds_for(one)] == [1, 0]


def test_the_cache_keeps_to_its_limit_and_may_be_unwritable(tmp_path, monkeypatch, caplog):
    x = torch.ones(2)
    compiled(torch.sin)(x)
    (first,) = (tmp_path / "kiln/plans").iterdir()
    os.truncate(first, 8 << 30)  # A hole, which takes no room.
    compiled(torch.cos)(x)
    assert not first.exists() and len([*first.parent.iterdir()]) == 1
    monkeypatch.setenv("XDG_CACHE_HOME", str(next(first.parent.iterdir())))
    assert_same(compiled(torch.tan), torch.tan, x)
    assert "cannot be kept" in caplog.text


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast(device, engines, dtype):
    model, x = small_network(device), torch.randn(2, 3, 8, 8, device=device)
    fast = compiled(model)
    with torch.autocast(device, dtype):
        assert_same(fast, model, x, tolerance=8 * torch.finfo(dtype).eps)
    assert_same(fast, model, x)
    assert len(engines) == 2


@pytest.mark.parametrize("freeze", [False, True])
def test_inference_mode(device, freeze):
    with torch.inference_mode():
        model = small_network(device)
        fast = compiled(model, freeze=freeze)
        for _ in range(2):
            assert_same(fast, model, torch.randn(2, 3, 8, 8, device=device))
            model[0].weight.neg_()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_norms_that_a_gpu_would_give_to_cudnn(mode):
    def norms(normalize, x, gain):
        return normalize(x, gain, -gain, gain, gain.abs(), False), normalize(x[:1], gain, -gain, None, None, True)

    fast = compiled(lambda *inputs: norms(lambda *each: torch.cudnn_batch_norm(*each, 0.1, 1e-5)[0], *inputs))
    with mode():
        inputs = torch.randn(2, 3, 4, 5), torch.randn(3)
        expected = norms(lambda *each: torch.batch_norm(*each, 0.1, 1e-5, False), *inputs)
        torch.testing.assert_close(fast(*inputs), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("settings", [{}, {"norm_first": True, "activation": "gelu"}, {"batch_first": False}])
def test_transformer_encoder(device, engines, settings):
    layer = nn.TransformerEncoderLayer(16, 2, 32, **{"batch_first": True, **settings})
    model = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False).to(device).eval()
    x, padding = torch.randn(5, 5, 16, device=device), torch.ones(5, 5, device=device).triu(2).bool()
    for masks in ({}, {"src_key_padding_mask": padding}, {"mask": padding, "is_causal": False}):
        # Gradients turn off PyTorch's fused layer, which on CUDA approximates GELU.
        assert_same(compiled(model), torch.enable_grad()(model.forward), x, **masks)
    assert len(engines) == 3


def test_multi_head_attention(device):
    model, x = nn.MultiheadAttention(16, 2, batch_first=True).to(device).eval(), torch.randn(3, 5, 16, device=device)
    padding = torch.ones(3, 5, device=device).triu(2).bool()
    for keywords in ({"key_padding_mask": padding}, {"need_weights": False}, {"average_attn_weights": False}):
        assert_same(compiled(model), model, x, x, x, **keywords)


def test_results_have_the_strides_and_the_sharing_of_pytorch(device):
    def function(x):
        y = x * 2
        shared = y, y.contiguous(), y.view(-1), y[1, :, ::2], y[0, :1].expand(5, 4), x[1]
        return *shared, (x + 1).permute(0, 2, 1), x.sum().expand(2, 2), (x + 2)[:, 1], x.sum(), (x + 3)[:0], x.clone()

    x, other = (torch.arange(24.0, device=device).view(2, 3, 4) for _ in range(2))
    found, expected = compiled(function)(x), function(other)
    for results in (found, expected):
        results[0].add_(1)
        results[3].neg_()
        results[5].zero_()
    torch.testing.assert_close([*found, x], [*expected, other], atol=0, rtol=0, check_stride=True)


def test_results_follow_the_strides_of_an_input(device):
    fast = torch.compile(lambda x: x * 2, backend="kiln", mode="reduce-overhead", dynamic=False)
    x = torch.randn(2, 3, 4, 5, device=device)
    for given in (x, x.contiguous(memory_format=torch.channels_last), x[:, 1:, ::2].mT, x[:1].expand(2, 3, 4, 5)):
        torch.testing.assert_close(fast(given), given * 2, check_stride=True)


def test_a_channels_last_network_is_one_engine(device, engines):
    model = small_network(device).to(memory_format=torch.channels_last)
    x = torch.randn(2, 3, 8, 8, device=device).contiguous(memory_format=torch.channels_last)
    assert_same(compiled(model), model, x)
    assert len(engines) == 1


def test_other_strides_read_other_elements(device):
    def function(x):
        return (x + 1).as_strided((3, 3), (1, 3)) * x

    assert_same(compiled(function), function, torch.randn(3, 3, device=device))


def test_an_input_is_changed_in_place(device):
    x = torch.ones(3, device=device)
    assert compiled(lambda x: x.add_(1) * 2)(x).tolist() == [4, 4, 4] and x.tolist() == [2, 2, 2]


@pytest.mark.parametrize("dynamic", [False, True])
def test_nodes_stay_in_pytorch_with_one_warning(device, engines, dynamic):
    def function(x):
        y = (x * 2).flatten().sort().values
        return torch.fft.rfft(y + 1).abs().tanh(), torch.erfc(y).view(x.shape) + x

    fast = compiled(function, dynamic)
    with pytest.warns(
        UserWarning, match=r"aten._fft_r2c, aten.erfc, aten.sort.*no rule.*aten.abs.*complex64"
    ) as caught:
        for rows in (4, 7)[: 1 + dynamic]:
            assert_same(fast, function, torch.randn(rows, 3, device=device))
    assert sum("kiln leaves" in str(each.message) for each in caught) == 1 and len(engines) >= 3


def test_a_node_that_kiln_refuses_stays_in_pytorch(monkeypatch, engines):
    monkeypatch.setitem(tensorkiln._torch.rules.RULES, "aten.sin.default", lambda out, x: x.apply("Unheard"))

    def function(x):
        return (x + 1).sin() * 2

    with pytest.warns(UserWarning, match=r"PyTorch: aten.sin \(Kiln refuses it"):
        assert_same(compiled(function), function, torch.randn(3))
    assert len(engines) == 2


def test_a_segment_that_kiln_refuses_as_a_whole_stays_in_pytorch(monkeypatch):
    monkeypatch.setattr("tensorkiln._torch.export.Export.save", lambda *_: b"no model")
    with pytest.warns(UserWarning, match=r"PyTorch: aten.sin \(Kiln refuses it"):
        assert_same(compiled(torch.sin), torch.sin, torch.randn(3))


@pytest.mark.parametrize("index", [-1, 4])
def test_an_index_out_of_range_is_an_error(device, index):
    fast = compiled(nn.Embedding(4, 2, device=device))
    with pytest.raises(tensorkiln.Error, match="embedding"):
        # A GPU tells of it at the next call.
        for each in (index, 0):
            fast(torch.tensor([0, each], device=device)).cpu()
    assert fast(torch.tensor([0, 3], device=device)).shape == (2, 2)


def test_random_numbers_are_those_of_pytorch(device):
    def draws(function):
        torch.manual_seed(3)
        return [function(torch.ones(64, device=device)) for _ in range(2)]

    for function in (lambda x: x + torch.randn_like(x) * torch.rand_like(x), lambda x: nn.functional.dropout(x)):
        with pytest.warns(UserWarning, match="random numbers"):
            torch.testing.assert_close(draws(compiled(function)), draws(function))


def test_running_statistics_are_updated(device):
    def normalize(x, mean, variance):
        return nn.functional.batch_norm(x, mean, variance, training=True, momentum=0.5)

    x, mean, variance = torch.full((2, 1), 4.0, device=device), *(torch.zeros(1, device=device) for _ in range(2))
    with pytest.warns(UserWarning, match="batch_norm"):
        compiled(normalize)(x, mean, variance)
    assert mean.item() == 2


def test_a_shape_that_depends_on_data_stays_in_pytorch():
    with pytest.warns(UserWarning, match="depends on data"):
        assert compiled(lambda x: (x * 2).nonzero() + 1)(torch.eye(2)).tolist() == [[1, 1], [2, 2]]


def test_a_jagged_tensor():
    x = torch.nested.nested_tensor([torch.randn(2, 3), torch.randn(4, 3)], layout=torch.jagged)
    assert_same(lambda x: compiled(torch.sin)(x).values(), lambda x: x.sin().values(), x)


def test_a_graph_that_needs_gradients_stays_in_pytorch():
    x = torch.full([3], 2.0, requires_grad=True)
    with torch.enable_grad(), pytest.warns(UserWarning, match="gradients"):
        compiled(lambda x: (x * x).sum())(x).backward()
    assert x.grad.tolist() == [4, 4, 4]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"mode": "reduce-overheat"}, "reduce-overheat"),
        ({"options": {"frieze": True}}, "frieze"),
        ({"options": {"precision": "fp17"}}, "fp17"),
        ({"options": {"precision": "int8", "calibration": [torch.ones(2)]}}, "freeze"),
    ],
)
def test_a_wrong_option_is_refused(settings, cause):
    with pytest.raises(RuntimeError, match=cause):
        torch.compile(lambda x: x * 2, backend="kiln", **settings)(torch.ones(2))


def test_calibration_of_frozen_weights(engines):
    model, x = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 64)), torch.randn(32, 64)
    assert_same(compiled(model, freeze=True, precision="int8", calibration=[x]), model, x, tolerance=0.05)
    assert "quantizedMatmul" in str(engines[0].describe())


def test_nothing_is_reported_as_leaked_at_exit(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    program = """if True:
        import tensorkiln.torch_backend, torch
        with torch.no_grad():
            torch.compile(torch.nn.Linear(2, 2), backend="kiln")(torch.ones(1, 2))"""
    assert (
        "leaked"
        not in subprocess.run([sys.executable, "-c", program], capture_output=True, check=True, text=True).stderr
    )
    assert len([*tmp_path.glob("kiln/plans/*.plan")]) == 1
