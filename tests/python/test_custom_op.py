import pytest
import torch
from torch._dynamo.testing import CompileCounter

import kernary
from kernary.torch import custom_op

GATED = """
#pragma kernary elementwise gated(Tensor gate, Tensor up, Scalar beta=1.0, *, str<"on"|"off"> mode="on")
template <class T> T gated(T gate, T up, T beta, Choice mode) {
  return mode == "on" ? gate / (1 + exp(-beta * gate)) * up : up;
}
"""  # noqa: E501


def reference(gate, up, beta=1.0):
    return gate * torch.sigmoid(beta * gate) * up


@pytest.fixture(scope="module")
def gated():
    op = custom_op(kernary.Cache(kernels=kernary.source(GATED)).op("gated"))

    def save(ctx, inputs, keyword_only_inputs, output):
        ctx.save_for_backward(*inputs[:2])
        ctx.beta = inputs[2]

    def backward(ctx, gradient):
        _, pull_back = torch.func.vjp(lambda *both: reference(*both, ctx.beta), *ctx.saved_tensors)
        return *pull_back(gradient), None

    op.register_autograd(backward, setup_context=save)
    return op


def test_it_has_the_declarations_names_and_defaults(gated):
    gate, up = torch.randn(2, 3, 4)
    torch.testing.assert_close(gated(gate, up), reference(gate, up))
    torch.testing.assert_close(torch.ops.kernary.gated(gate, up, beta=2), reference(gate, up, 2))
    torch.testing.assert_close(gated(gate, up, mode="off"), up)


@pytest.mark.parametrize(
    "arguments",
    [
        (torch.randn(3, 4), torch.randn(3, 4), 0.5),
        (torch.randn(4, 3).T, torch.randn(4).double()),
        (torch.randn(2, 1, 3, 1).permute(2, 3, 0, 1), torch.randn(())),
        (torch.randn(3, 1, requires_grad=True), torch.randn(5, requires_grad=True)),
    ],
    ids=["plain", "transposed and promoted", "ones among the sizes", "broadcast with gradients"],
)
def test_it_passes_opcheck(gated, arguments):
    torch.library.opcheck(gated, arguments)


def test_one_compiled_graph_serves_every_size(gated):
    graphs = []

    def backend(graph, example):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, example)

    def function(gate, up):
        return gated(gate, up, 2.0).flatten() + 1

    compiled = torch.compile(function, backend=backend, fullgraph=True, dynamic=True)
    for rows, columns in [(3, 4), (5, 9), (7, 2)]:
        gate, up = torch.randn(rows, columns), torch.randn(columns)
        torch.testing.assert_close(compiled(gate, up), reference(gate, up, 2).flatten() + 1)
    assert len(graphs) == 1


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("mul", lambda n: [(n, 16), (n, 16)]),
        ("addcmul", lambda n: [(n, 4), (n, 1), (4,)]),
        ("matmul", lambda n: [(n, n + 1), (n + 1, 4)]),
        ("linear", lambda n: [(n, 3), (n + 2, 3)]),
    ],
)
def test_sizes_that_must_be_equal_stay_dynamic(cache, name, shapes):
    op = custom_op(cache.op(name), f"dynamic::{name}")
    reference = getattr(torch, name, None) or getattr(torch.nn.functional, name)
    counter = CompileCounter()
    torch.compiler.reset()
    compiled = torch.compile(lambda *tensors: op(*tensors).flatten(), backend=counter)
    for n in range(2, 8):
        tensors = [torch.randn(shape) for shape in shapes(n)]
        torch.testing.assert_close(compiled(*tensors), reference(*tensors).flatten())
    assert counter.frame_count == 2  # One for the first sizes, and one for any.


def test_a_size_may_depend_on_data(cache):
    op = custom_op(cache.op("mul"), "selected::mul")

    class Model(torch.nn.Module):
        def forward(self, a):
            rows = a[a[:, 0] > 0]
            return op(rows, rows.exp())

    program = torch.export.export(Model(), (torch.ones(6, 3),))
    for kept in (0, 1, 4):
        a = torch.arange(kept, kept - 6.0, -1).outer(torch.ones(3))
        torch.testing.assert_close(program.module()(a), a[:kept] * a[:kept].exp())


def test_sizes_that_are_equal_by_chance_are_not_tied(cache):
    op = custom_op(cache.op("mul"), "exported::mul")

    class Model(torch.nn.Module):
        def forward(self, a, b):
            return op(a, b)

    sizes = {0: torch.export.Dim("rows"), 1: torch.export.Dim("columns")}
    example = (torch.ones(4, 4), torch.ones(4, 4))
    program = torch.export.export(Model(), example, dynamic_shapes=(sizes, sizes))
    a, b = torch.randn(2, 3, 5)
    torch.testing.assert_close(program.module()(a, b), a * b)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("sum", (torch.randn(3, 4, 5), [0, 2])),
        ("softmax", (torch.randn(3, 4), 1)),
        ("linear", (torch.randn(2, 3, 4), torch.randn(5, 4))),
        ("cat", ([torch.randn(2, 3), torch.randn(4, 3)],)),
        ("foreach_neg", ([torch.randn(2, 3), torch.randn(4)],)),
        ("index_put", (torch.randn(4), [torch.tensor([0, 2])], torch.randn(2))),
    ],
)
def test_every_form_has_its_shapes_derived(cache, name, arguments):
    torch.library.opcheck(custom_op(cache.op(name), f"forms::{name}"), arguments)


def test_training_without_a_derivative_is_refused(cache):
    result = custom_op(cache.op("neg"), "underived::neg")(torch.ones(2, requires_grad=True))
    with pytest.raises(RuntimeError, match="no autograd formula"):
        result.sum().backward()
