"""A graph's text is also Python, so each is run three ways: fused, op by op, and by PyTorch."""

import hashlib
import random
import textwrap

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import save_file

import kernary

VIEWS = {
    "reshape": torch.reshape,
    "permute": torch.permute,
    "transpose": torch.transpose,
    "unsqueeze": torch.unsqueeze,
    "squeeze": torch.squeeze,
    "select": torch.select,
    "narrow": torch.narrow,
    "expand": torch.Tensor.expand,
    "contiguous": torch.Tensor.contiguous,
    "size": torch.Tensor.size,
    "slice": torch.ops.aten.slice,
    "true": True,
    "none": None,
    "f16": torch.float16,
    "f32": torch.float32,
    "i32": torch.int32,
}


def copy_in_pytorch(x, dtype=None, out=None):
    return x.to(dtype or x.dtype, copy=True) if out is None else out.copy_(x)


def pytorch_op(name):
    if name == "copy":
        return copy_in_pytorch
    return (
        getattr(F, name)
        if name in ("embedding", "softmax")
        else getattr(torch, name, None) or getattr(F, name)
    )


def interpret(body, find_op, **values):
    class Names(dict):
        def __missing__(self, name):
            return VIEWS[name] if name in VIEWS else find_op(name)

    names = Names(values)
    exec(textwrap.dedent(body), {}, names)
    return names


def write_graph(folder, signature, body, before=""):
    path = folder / "ops.cpp"
    path.write_text(f"{before}\n#pragma kernary graph {signature}\n{{\n{body}\n}}\n")
    return path


class RandomGraph:
    """B is 5 and T is 7 while it is drawn, so equal sizes are also equal as symbols."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []
        self.values = self.arguments(5, 7)
        self.tensors = ["x", "y", "state"]
        while len(self.lines) < 16:
            self.try_to_add(self.statement(f"t{len(self.lines)}"))
        made = self.tensors[3:]
        self.results = [made[-1], *self.random.sample(made[:-1], 2)]
        self.body = "\n".join(self.lines)

    @staticmethod
    def arguments(batch, length):
        shapes = {
            "x": (batch, length, 16),
            "y": (length, 16),
            "state": (batch, length, 16),
            "w": (16, 16),
        }
        return {name: torch.randn(shape) for name, shape in shapes.items()} | {"s": 0.75}

    def statement(self, name):
        pick = self.random.choice
        a, b = pick(self.tensors[-3:]), pick(self.tensors)
        shape = self.values[a].shape
        rank = len(shape)
        dim = self.random.randrange(max(rank, 1))
        is_constant = rank > 0 and shape[-1] in (4, 8, 16)
        value = pick(
            [f"{pick(['add', 'sub', 'mul', 'maximum'])}({a}, {b})"] * 5
            + [f"{pick(['tanh', 'relu', 'neg', 'sigmoid'])}({a})"] * 3
            + [
                f"mul({a}, {pick(['0.5', '2', '0.3', 's'])})",
                f"add({a}, size({b}, 0))",
                f"where(gt({a}, 100.0), 0.0, {a})",
                f"softmax({a}, dim={dim})",
                f"{pick(['sum', 'mean', 'amax'])}({a}, [{dim}], {pick(['true', 'False'])})",
                f"transpose({a}, {dim}, -1)",
                f"reshape({a}, [-1, size({a}, -1)])",
                f"unsqueeze({a}, {dim})",
                f"select({a}, {dim}, -1)",
                f"cat([{a}, {a}], dim={dim})",
                f"contiguous({a})",
                f"linear({a}, w)",
                f"matmul({a}, w)",
            ]
            + [f"layer_norm({a}, [{shape[-1] if rank else 0}])", f"slice({a}, -1, 0, none, 2)"]
            * is_constant
            + [f"reshape({a}, [-1, 2, {shape[-1] // 2 if rank else 0}])"] * is_constant
            + [f"tanh(add(state, {a}, out=state))", f"neg(mul({a}, 0.5, out=state))"]
        )
        return f"{name} = {value}"

    def try_to_add(self, line):
        values = self.values | {"state": self.values["state"].clone()}
        name = line.split()[0]
        try:
            result = interpret(line, pytorch_op, **values)[name]
        except (RuntimeError, IndexError):
            return
        # PyTorch would resize out, and the views of a changed argument are another test's subject.
        if values["state"].shape == self.values["state"].shape and 0 < result.numel() < 20000:
            is_view = any(f"= {view}(state" in line for view in VIEWS)
            if not is_view:
                self.values[name] = result
                self.lines.append(line)
                self.tensors.append(name)


@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
@pytest.mark.parametrize("seed", range(12))
def test_a_random_graph_gives_the_bits_of_its_ops(seed, tmp_path, cache):
    graph = RandomGraph(seed)
    signature = "g(f32[B, T, 16] x, f32[T, 16] y, f32![B, T, 16] state, f32[16, 16] w, float s)"
    path = write_graph(tmp_path, f"{signature} -> ({', '.join(graph.results)})", graph.body)
    guard = "g(f32[B,T,16], f32[T,16], f32[B,T,16], f32[16,16], float)"
    kernary.precompile([guard], tmp_path / "g.kbundle", kernels=path)
    shipped = kernary.Cache(bundles=tmp_path / "g.kbundle", on_miss="error").op("g")
    compiled = kernary.Cache(kernels=path).op("g")

    for op, sizes in [(shipped, (5, 7)), (shipped, (1, 1)), (shipped, (3, 20)), (compiled, (5, 7))]:
        given = graph.arguments(*sizes)
        one_by_one = interpret(graph.body, cache.op, **given | {"state": given["state"].clone()})
        eager = interpret(graph.body, pytorch_op, **given | {"state": given["state"].clone()})
        results = op(*given.values())
        for name, got in zip([*graph.results, "state"], [*results, given["state"]], strict=True):
            message = f"{name} at {sizes} of\n{graph.body}"
            assert got.is_contiguous() and torch.equal(got, one_by_one[name]), message
            torch.testing.assert_close(got, eager[name], rtol=2e-3, atol=2e-3, msg=message)


def test_narrow_floats_stay_wide_between_fused_ops(tmp_path):
    body = """
        y = sub(add(x, 2048.0), 2048.0)
        z = sub(copy(add(copy(x, dtype=f32), 2048.0), dtype=f16), 2048.0)
    """
    op = kernary.Cache(kernels=write_graph(tmp_path, "g(Tensor x) -> (y, z)", body)).op("g")
    y, z = op(torch.tensor([0.25, 0.5], dtype=torch.float16))
    assert y.tolist() == [0.25, 0.5] and z.tolist() == [0, 0]


def test_a_cache_is_updated_through_a_view(tmp_path):
    body = """
        past = S - T
        check(past >= 0, "the cache is too short")
        copy(mul(fresh, 2), out=narrow(cache, 0, past, T))
        y = add(sum(cache, dim=[0]), copy(sum(add(arange(T), past)), dtype=f32))
    """
    path = write_graph(tmp_path, "step(f32[T, 4] fresh, f32![S, 4] cache) -> y", body)
    kernary.precompile(["step(f32[T,4], f32[S,4])"], tmp_path / "b.kbundle", kernels=path)
    step = kernary.Cache(bundles=tmp_path / "b.kbundle", on_miss="error").op("step")
    cache, fresh = torch.ones(9, 4), torch.arange(8.0).reshape(2, 4)
    y = step(fresh, cache[:5])
    assert torch.equal(cache, torch.cat([torch.ones(3, 4), 2 * fresh, torch.ones(4, 4)]))
    assert torch.equal(y, cache[:5].sum(0) + 3 + 4)
    with pytest.raises(kernary.Error, match="the cache is too short"):
        step(fresh, cache[:1])


@pytest.mark.parametrize("view", ["reshape(part, [B * T])", "contiguous(part)"])
@pytest.mark.parametrize(
    ("use", "cause"),
    [
        ("add(v, 1, out=v)\ny = neg(c)", "the write would be lost"),
        ("add(c, 1, out=c)\ny = neg(v)", "after its original was changed"),
        ("add(c, 1, out=c)\ny = v", "after its original was changed"),
    ],
)
def test_a_copy_never_passes_for_a_view(view, use, cause, tmp_path):
    body = f"part = narrow(c, 1, 0, T)\nv = {view}\n{use}"
    path = write_graph(tmp_path, "g(f32![B, S] c, f32[T] t) -> y", body)
    with pytest.raises(kernary.Error, match=cause):
        kernary.precompile(["g(f32[B,S], f32[T])"], tmp_path / "b.kbundle", kernels=path)
    op = kernary.Cache(kernels=path).op("g")
    with pytest.raises(kernary.Error, match=cause):
        op(torch.zeros(2, 8), torch.zeros(3))
    whole = torch.zeros(2, 3)
    assert op(whole, torch.zeros(3)).abs().sum() == whole.sum() == 6


@pytest.mark.parametrize(("dtype", "most"), [(torch.uint8, 255), (torch.float16, 65504)])
def test_a_symbolic_size_must_fit_the_dtype_that_it_fills(dtype, most, tmp_path):
    path = write_graph(tmp_path, "g(Tensor x, bool[T] m) -> y", "y = masked_fill(x, m, T)")
    guard = f"g({str(dtype).removeprefix('torch.')}[T], bool[T])"
    kernary.precompile([guard], tmp_path / "b.kbundle", kernels=path)
    op = kernary.Cache(bundles=tmp_path / "b.kbundle", on_miss="error").op("g")
    assert op(torch.zeros(most, dtype=dtype), torch.ones(most, dtype=bool))[0].item() == most
    with pytest.raises(kernary.Error, match="overflows"):
        op(torch.zeros(most + 45, dtype=dtype), torch.ones(most + 45, dtype=bool))


def test_weights_beyond_the_cap_evict_no_kernels(tmp_path):
    save_file({"w": torch.ones(500_000)}, tmp_path / "w.safetensors")
    signature = 'g(Tensor x) -> y weights("w.safetensors")'
    path = write_graph(tmp_path, signature, 'y = mul(x, weight("w"))')
    for compiles in (2, 0):
        cache = kernary.Cache(tmp_path / "cache", kernels=path, cache_size=1_000_000)
        assert cache.op("neg")(torch.ones(1)) == -1
        assert cache.op("g")(torch.ones(1)).sum() == 500_000
        assert cache.stats()["compiles"] == compiles


def test_an_input_that_overlaps_out_is_read_first(tmp_path):
    body = """
        add(slice(x, 0, 0, -1), 1.0, out=slice(x, 0, 1))
        copy(transpose(m, 0, 1), out=m)
        t = mul(x, 2.0)
        head = narrow(t, 0, 0, 2)
        neg(t, out=t)
        y = cat([head, head])
    """
    op = kernary.Cache(kernels=write_graph(tmp_path, "g(Tensor! x, Tensor! m) -> y", body)).op("g")
    x, m = torch.arange(40.0) ** 2, torch.randn(20, 20)
    shifted, transposed = torch.cat([x[:1], x[:-1] + 1]), m.T.clone()
    y = op(x, m)
    assert torch.equal(x, shifted) and torch.equal(m, transposed)
    assert y.tolist() == [0, -2, 0, -2]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_packed_weights_give_pytorchs_results(dtype, tmp_path):
    shapes = {"filter": (21, 3, 3, 2), "bias": (21,), "up": (37, 21), "down": (40, 5)}
    weights = {name: (torch.randn(shape) / 4).to(dtype) for name, shape in shapes.items()}
    save_file(weights, tmp_path / "w.safetensors")
    body = """
        image = relu(conv2d(x, weight("filter"), weight("bias"), stride=2, padding=1))
        hidden = tanh(linear(permute(image, [0, 2, 3, 1]), weight("up")))
        y = matmul(hidden, narrow(weight("down"), 0, 2, 37))
    """
    path = write_graph(tmp_path, 'g(Tensor x) -> (image, y) weights("w.safetensors")', body)
    name = str(dtype).removeprefix("torch.")
    kernary.precompile([f"g({name}[B,3,H,W])"], tmp_path / "g.kbundle", kernels=path)
    (tmp_path / "w.safetensors").unlink()
    op = kernary.Cache(bundles=tmp_path / "g.kbundle", on_miss="error").op("g")
    tolerance = 0.05 if dtype == torch.bfloat16 else 1e-5
    for shape in [(2, 3, 9, 12), (1, 3, 1, 1)]:
        x = torch.randn(shape).to(dtype)
        want = interpret(body, pytorch_op, x=x, weight=weights.get)
        torch.testing.assert_close(
            op(x), (want["image"], want["y"]), atol=tolerance, rtol=tolerance
        )


def test_weights_with_another_digest_are_refused(tmp_path):
    file = tmp_path / "w.safetensors"
    save_file({"w": torch.ones(3)}, file)
    digest = hashlib.blake2b(file.read_bytes(), digest_size=32).hexdigest()
    path = write_graph(
        tmp_path,
        f'g(Tensor x) -> y weights("w.safetensors", "{digest}")',
        'y = add(x, weight("w"))',
    )
    assert (
        kernary.Cache(dir=tmp_path / "a", kernels=path).op("g")(torch.ones(3)).tolist() == [2] * 3
    )
    save_file({"w": torch.zeros(3)}, file)
    with pytest.raises(kernary.Error, match=r"w\.safetensors is damaged, or is not the file"):
        kernary.Cache(dir=tmp_path / "b", kernels=path).op("g")(torch.ones(3))


def test_changed_weights_are_not_served_from_the_cache(tmp_path):
    path = write_graph(
        tmp_path, 'g(Tensor x) -> y weights("w.safetensors")', 'y = add(x, weight("w"))'
    )
    for value in (1.0, 5.0):
        save_file({"w": torch.tensor([value])}, tmp_path / "w.safetensors")
        assert kernary.Cache(kernels=path).op("g")(torch.ones(1)).item() == 1 + value


def test_users_ops_and_graphs_are_fused_though_their_files_share_names(tmp_path):
    for name, factor in (("twice", 2), ("thrice", 3)):
        (tmp_path / f"{name}.cpp").write_text(
            f"#ifndef GUARD\n#define GUARD\nconstexpr int factor = {factor};\n"
            f"#pragma kernary elementwise {name}(Tensor x) body(f)\n"
            "template <class T> T f(T x) { return x * factor; }\n#endif\n"
        )
    before = textwrap.dedent("""
        #pragma kernary row both(Tensor x) -> (Tensor, Tensor)
        template <class T>
        auto both(Row<T> row, T x) { return results(x - row.mean(x), row.max(x)); }
        #pragma kernary graph inner(Tensor x) -> y
        {
          y = thrice(twice(x))  // It's a comment.
        }
    """)
    write_graph(tmp_path, "g(Tensor x) -> y", "a, b = both(inner(x))\ny = mul(a,\n b)", before)
    x = torch.randn(3, 8)
    want = (6 * x - (6 * x).mean(1, True)) * (6 * x).amax(1, True)
    cache = kernary.Cache(dir=tmp_path / ".cache", kernels=tmp_path)
    torch.testing.assert_close(cache.op("g")(x), want, atol=1e-4, rtol=1e-4)
    assert cache.stats()["compiles"] == 1


def test_out_is_written_in_any_layout(tmp_path):
    path = write_graph(tmp_path, "g(Tensor x) -> (a, b, x)", "a = exp(x)\nb = a")
    x, outs = (
        torch.randn(4, 6),
        [torch.empty(6, 4).T, torch.empty(4, 6), torch.empty(4, 12)[:, ::2]],
    )
    kernary.Cache(kernels=path).op("g")(x, out=outs)
    torch.testing.assert_close(outs, [x.exp(), x.exp(), x])


def test_bad_data_names_its_op(tmp_path):
    body = "y = remainder(embedding(ids, table), divisor)"
    op = kernary.Cache(
        kernels=write_graph(tmp_path, "g(Tensor ids, Tensor table, Tensor divisor) -> y", body)
    ).op("g")
    table = torch.arange(8).reshape(4, 2)
    assert op(torch.tensor([3]), table, torch.tensor(4)).tolist() == [[2, 3]]
    with pytest.raises(kernary.Error, match="g: embedding: an index is out of range"):
        op(torch.tensor([4]), table, torch.tensor(4))
    with pytest.raises(kernary.Error, match="g: remainder: .*zero"):
        op(torch.tensor([3]), table, torch.tensor(0))
