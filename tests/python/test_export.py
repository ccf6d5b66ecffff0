"""`kernary.torch.export`, beside eager PyTorch."""

import io
import json
import platform
import re
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

import kernary

B, T = Dim("B"), Dim("T", max=30)


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *tensors):
        return self.function(*tensors)


@pytest.fixture
def exported(tmp_path):
    """Gives the op, from a bundle. `sizes` has the dynamic ones of each argument."""

    def export(model, *args, sizes=None, **options):
        if not isinstance(model, torch.nn.Module):
            model, sizes = Function(model), sizes and (sizes,)
        folder = tmp_path / "graph"
        manifest = kernary.torch.export(model, args, folder, dynamic_shapes=sizes, **options)
        kernary.precompile(manifest, tmp_path / "model.kbundle", targets=["native"])
        bundled = kernary.Cache(tmp_path / "empty", tmp_path / "model.kbundle", on_miss="error")
        return bundled.op("model")

    return export


def check(op, function, *inputs):
    ours, theirs = [each.clone() for each in inputs], [each.clone() for each in inputs]
    with torch.no_grad():
        expected = function(*theirs)
    torch.testing.assert_close(op(*ours), expected, atol=1e-5, rtol=1e-4, equal_nan=True)
    torch.testing.assert_close(ours, theirs)


def views(x):
    return (
        x[:, 1:],
        x[:, -1],
        x[..., 1::2].transpose(0, 2),
        x[:, ::2, :-1],
        x.flatten(1).unsqueeze(0).expand(2, -1, -1),
        torch.stack(x.unbind(2)[::-1], 1),
        torch.cat(x.split([1, 5], -1)[::-1], -1).movedim(0, -1),
        x.repeat(2, 1, 1, 2),
        x.flip(1).roll(2, 2),
        x.unfold(2, 3, 2),
        x.repeat_interleave(2, dim=2),
        x.tril(1),
    )


def arithmetic(x):
    steps = torch.arange(x.size(1))
    return (
        (1 - x).clamp_min(0.5) / x.size(1) ** 0.5 + x.size(0),
        torch.where((x > 0) & ~(x > 1), 2.0, x).masked_fill(x < -1, -torch.inf),
        F.selu(x) + F.hardswish(x) + F.leaky_relu(x, 0.3) + F.softplus(x, 2) + F.relu6(x),
        F.glu(x) * F.logsigmoid(x[..., :3]).square(),
        (steps * 3 - 4) // 2 % 5 + torch.arange(2, 2 * x.size(1) + 2, 2),
        torch.arange(0.5, 3)[:, None] * steps + torch.full_like(steps, 3),
        x.half().double().long(),
    )


def reductions(x):
    return (
        *x.max(1),
        x.min(),
        x.std(-1, keepdim=True),
        F.normalize(x, dim=-1).sum((0, 1)),
        x.logsumexp(-1),
        x.softmax(1).cumsum(-1),
        (x > 0).any(1),
        torch.einsum("btd,bsd->bts", x, x),
    )


def pooling(x):
    return (
        F.max_pool1d(x, 3, 2, 1),
        F.avg_pool1d(x, 2, ceil_mode=True),
        F.adaptive_avg_pool1d(x, 4),
        F.adaptive_max_pool1d(x, 1),
    )


def indexing(x):
    places = x.argmax(-1, keepdim=True)
    return (
        x.gather(2, places),
        x.scatter(2, places, 7.0),
        torch.zeros_like(x).scatter_add(2, places, x),
        x[..., [4, 0, -1]],
        x[torch.arange(x.size(0)), places[:, 0, 0] * 0],
        F.pad(x, (1, -2, 0, 2), value=3.0),
        F.pad(x, (0, 0, 0, 31 - x.size(1) + 2)),
    )


def temporaries_changed_in_place(x):
    y = x * 2
    y += 1
    first = y[..., :2]
    y[..., 1] = 5
    y[y > 2] = 0
    z = x.clone()
    z[..., 1:] = x[..., :-1]
    return first + 1, y.relu_(), z


def writes_through_a_reshape(x):
    y = x + 1
    y.view(-1)[0] = 3
    table = torch.zeros(6)
    table[2:4] = 1
    return y * table


@pytest.mark.filterwarnings("error:export")
@pytest.mark.parametrize(
    "function",
    [
        views,
        arithmetic,
        reductions,
        pooling,
        indexing,
        temporaries_changed_in_place,
        writes_through_a_reshape,
    ],
)
def test_ops_match_eager_at_any_size(exported, function):
    op = exported(function, torch.randn(3, 9, 6), sizes=({0: Dim.AUTO, 1: Dim.AUTO},))
    for batch, length in [(1, 7), (4, 12), (2, 6)]:
        check(op, function, torch.randn(batch, length, 6))


def test_images_of_any_size(exported):
    nn = torch.nn
    model = nn.Sequential(
        nn.BatchNorm2d(3),
        nn.Conv2d(3, 8, 3, stride=2, padding=1, padding_mode="reflect"),
        nn.BatchNorm2d(8),
        nn.ReLU(inplace=True),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.Conv2d(8, 8, 3, padding="same", groups=4, bias=False),
        nn.GroupNorm(2, 8),
        nn.MaxPool2d(2),
        nn.AvgPool2d(2, 1, 1),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(2),
        nn.Conv1d(8, 4, 1),
    )
    model(torch.randn(4, 3, 8, 8) * 3 + 1)  # Moves the running statistics.
    op = exported(
        model.eval(), torch.randn(2, 3, 16, 20), sizes=({0: B, 2: Dim.AUTO, 3: Dim.AUTO},)
    )
    for shape in [(1, 3, 11, 14), (3, 3, 24, 13)]:
        check(op, model, torch.randn(shape))


def test_keywords_and_named_results(exported, tmp_path):
    class Model(torch.nn.Module):
        def forward(self, X, factor, *, shift, unused=None):
            return {"total": X * factor + shift, "nothing": None, "same": X}

    x, shift = torch.randn(2, 3), torch.randn(3)
    sizes = {"X": {0: B}, "factor": None, "shift": None}
    op = exported(Model(), x, 3, kwargs={"shift": shift}, sizes=sizes)
    torch.testing.assert_close(op(shift=shift, X=x), (x * 3 + shift, x))
    text = (tmp_path / "graph/model.kgraph").read_text()
    assert "model(f32[B, 3] X, f32[3] shift) -> (total, same)" in text


def write_a_slice(cache, x):
    before = cache.clone()
    cache[1, :, :2] = x
    cache[0].mul_(2)
    return before + cache


def write_through_a_view(cache, x):
    old = x.clone()
    x.copy_(cache[0, :, :2])
    cache.view(2, -1)[:, :2] = old[0]
    return cache.sum(0)


@pytest.mark.parametrize("function", [write_a_slice, write_through_a_view])
def test_arguments_are_changed_in_place(exported, function):
    op = exported(function, torch.randn(2, 3, 4), torch.randn(3, 2), sizes=({1: B}, {0: B}))
    for rows in (1, 5):
        check(op, function, torch.randn(2, rows, 4), torch.randn(rows, 2))


def test_what_depends_only_on_weights_may_use_any_op(exported, tmp_path):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.randn(4, 4))

        def forward(self, x):
            return x @ torch.linalg.inv(self.weight).sort().values.digamma()

    model = Model()
    check(exported(model, torch.randn(2, 4)), model, torch.randn(2, 4))
    assert (tmp_path / "graph/model.kgraph").read_text().count("weight(") == 1


def test_every_unsupported_op_is_named_with_its_line(tmp_path):
    class Model(torch.nn.Module):
        def forward(self, x):
            y = torch.digamma(x) + 1
            z = y[y > 0] * 2
            return z.sort().values, F.dropout(x, 0.5)

    with pytest.raises(kernary.Error) as raised:
        kernary.torch.export(Model(), (torch.randn(4),), tmp_path / "graph")
    lines = str(raised.value).splitlines()[1:-1]
    ops = [line.split()[0].split(".")[1] for line in lines[::2]]
    assert ops == ["digamma", "index", "sort", "dropout"]
    first = Model.forward.__code__.co_firstlineno
    for line, offset in zip(lines[1::2], [1, 2, 3, 3], strict=True):
        assert f"{__file__}:{first + offset}: " in line
    assert not (tmp_path / "graph").exists()


def test_a_model_that_changes_its_own_state_is_refused(tmp_path):
    with pytest.raises(kernary.Error, match="eval"):
        kernary.torch.export(torch.nn.BatchNorm1d(3), (torch.randn(4, 3),), tmp_path)


def test_wrong_arguments_miss_and_a_bad_token_is_an_error(exported):
    op = exported(torch.nn.Embedding(10, 4), torch.ones(2, 3).long(), sizes=({0: B, 1: T},))
    assert op(np.ones((3, 8), np.int64)[:, ::2]).shape == (3, 4, 4)
    for ids, named in [
        (np.ones((2, 3), np.int32), "dtype"),
        (np.ones(3, np.int64), "rank"),
        (np.ones((2, 31), np.int64), "T<=30"),
    ]:
        with pytest.raises(kernary.MissError, match=named):
            op(ids)
    with pytest.raises(kernary.Error, match="out of range"):
        op(np.full((1, 1), 10))


@pytest.mark.parametrize(
    "function", [lambda x: x.squeeze().sum(0), lambda x: x * 2 if x.size(0) == 1 else x + 1]
)
def test_a_size_of_1_that_the_trace_gets_wrong_is_refused(exported, function, tmp_path):
    with pytest.warns(UserWarning, match="when B is 1"):
        op = exported(function, torch.randn(3, 4), sizes=({0: B},))
    check(op, function, torch.randn(2, 4))
    for each in (op, kernary.Cache(kernels=tmp_path / "graph").op("model")):
        with pytest.raises(kernary.Error, match="B"):
            each(torch.randn(1, 4))


def test_a_derived_size_is_checked(exported):
    def function(x):
        return x.view(-1, 2).sum(1)

    op = exported(function, torch.randn(6), sizes=({0: 2 * B},))
    check(op, function, torch.randn(10))
    with pytest.raises(kernary.Error):
        op(torch.randn(7))


@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_program_keeps_what_its_trace_assumed(tmp_path, is_loaded):
    model = Function(lambda x: x * 2 if x.size(0) % 3 == 0 else x)
    program = torch.export.export(model, (torch.randn(6),), dynamic_shapes=(({0: Dim.AUTO},),))
    if is_loaded:
        torch.export.save(program, file := io.BytesIO())
        program = torch.export.load(io.BytesIO(file.getvalue()))
    kernary.torch.export(program, tmp_path)
    op = kernary.Cache(kernels=tmp_path).op("model")
    check(op, model, torch.randn(9))
    with pytest.raises(kernary.Error, match="% 3"):
        op(torch.randn(8))


def test_a_custom_op_goes_into_the_folder_with_its_headers(exported, tmp_path):
    (tmp_path / "ops").mkdir()
    (tmp_path / "half.h").write_text("constexpr float one_half = 0.5f;\n")
    (tmp_path / "ops/mix.cpp").write_text("""
#include "../half.h"
#pragma kernary elementwise mix(Tensor a, Tensor b, Scalar gain = 1.0) to_float
template <class T> T mix(T a, T b, T gain) { return (a + b) * one_half * gain; }
""")
    mix = kernary.torch.custom_op(kernary.Cache(kernels=tmp_path / "ops").op("mix"), "export::mix")
    op = exported(lambda x: mix(x, x.exp(), 3.0) + 1, torch.randn(3, 2), sizes=({0: B},))
    (tmp_path / "half.h").unlink()
    for each in (op, kernary.Cache(kernels=tmp_path / "graph").op("model")):
        check(each, lambda x: (x + x.exp()) * 1.5 + 1, torch.randn(5, 2))


def test_graphs_share_a_folder_and_an_export_replaces_its_own(tmp_path):
    x = torch.randn(2, 3)
    layers = [torch.nn.Linear(3, 3) for _ in range(3)]
    for name, layer in zip(["first", "second", "first"], layers, strict=True):
        manifest = kernary.torch.export(layer, (x,), tmp_path, name=name)
    assert len(json.loads(manifest.read_text())["calls"]) == 2
    cache = kernary.Cache(kernels=tmp_path)
    check(cache.op("first"), layers[2], x)
    check(cache.op("second"), layers[1], x)


@pytest.mark.parametrize("name", ["add", "two words"])
def test_a_bad_name_is_refused(tmp_path, name):
    with pytest.raises(kernary.Error, match=name):
        kernary.torch.export(torch.nn.ReLU(), (torch.randn(2),), tmp_path, name=name)


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual = (Path(__file__).parents[2] / "docs/models.md").read_text()
    names = {}
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", manual, re.MULTILINE | re.DOTALL)), names)
    expected = names["model"](torch.tensor([[7, 8, 9]])).detach()
    torch.testing.assert_close(torch.from_numpy(names["y"]), expected)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="its targets are those of x86-64")
def test_the_manifest_names_the_common_targets_and_keeps_the_users_own(tmp_path):
    def targets():
        manifest = kernary.torch.export(torch.nn.ReLU(), (torch.ones(2),), tmp_path)
        return json.loads(manifest.read_text())["targets"]

    assert targets() == ["x86-64-v3", "x86-64-v4"]
    (tmp_path / "kernels.json").write_text(
        '{"targets": ["aarch64"], "calls": ["neg(f32[N]@cuda)"]}'
    )
    assert targets() == ["aarch64", "sm_80", "sm_90", "compute_75"]
