"""`torch.compile(backend="kernary")`, beside eager PyTorch."""

import copy

import pytest
import torch
import torch.nn.functional as F

import kernary
import models

pytestmark = pytest.mark.filterwarnings("error:PyTorch runs a part")


@pytest.fixture
def compiled(tmp_path):
    """`compiled.graphs()` gives the text of each part that Kernary has been asked to run."""
    torch.compiler.reset()
    recording = tmp_path / "calls.txt"

    def compile(function, **more):
        options = {"record": recording} | more.pop("options", {})
        return torch.compile(function, backend="kernary", options=options, **more)

    def graphs():
        files = tmp_path.glob("calls.txt.graphs/*")
        return [each.read_text() for each in files if each.stem in recording.read_text()]

    compile.graphs = graphs
    return compile


def assert_close(actual, expected, **more):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4, **more)


@pytest.mark.parametrize("family", ["bert", "llama", "resnet"])
def test_a_model_is_one_part(compiled, family):
    example = models.EXAMPLES[family]()
    fast = compiled(example.model)
    with torch.no_grad():
        inputs = example.inputs(2, 7)
        assert_close(fast(*inputs), example.model(*inputs), check_stride=True)
        assert len(compiled.graphs()) == 1
        for batch, length in [(3, 9), (4, 12)]:
            inputs = example.inputs(batch, length)
            assert_close(fast(*inputs), example.model(*inputs), check_stride=True)


def test_what_kernary_lacks_runs_between_its_parts(compiled):
    def function(x):
        y = (x * 2).exp().sort(-1).values
        noise = torch.rand_like(y)
        return (y + noise).digamma().tanh() * x, torch.fft.fft(y).abs() + 1

    x = torch.randn(4, 6)
    results = []
    for each in (compiled(function, fullgraph=True), function):
        torch.manual_seed(1)
        results.append(each(x))
    assert_close(*results)
    text = "".join(compiled.graphs())
    assert "exp(" in text and "tanh(" in text


def test_dynamic_sizes_need_one_graph(compiled):
    def function(x, count):
        steps = torch.arange(count, device=x.device)
        return (x.flatten()[1:, None] * steps).softmax(0) / x.size(1) ** 0.5

    fast = compiled(function, dynamic=True, fullgraph=True)
    for rows, columns, count in [(3, 4, 5), (6, 7, 2), (9, 3, 11)]:
        x = torch.randn(rows, columns)
        assert_close(fast(x, count), function(x, count))
    assert len(compiled.graphs()) == 1


def test_sizes_that_depend_on_data(compiled):
    def function(x):
        return (x[x > 0] * 2).exp().sum()

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        fast = compiled(function, fullgraph=True)
        for x in (torch.randn(9), -torch.ones(9)):
            assert_close(fast(x), function(x))


def test_results_have_pytorchs_strides_and_aliases(compiled):
    def function(x, image):
        y = x.t() + 1
        return y, y[1:], x[0], image.relu(), F.max_pool2d(image, 2), y.contiguous(), y.clone()

    x, image = torch.randn(3, 5), torch.randn(2, 4, 6, 6).to(memory_format=torch.channels_last)
    results = compiled(function)(x, image)
    assert_close(results, function(x, image), check_stride=True)
    results[0].zero_()
    results[2].zero_()
    assert not results[1].any() and not x[0].any() and results[-1].all()


def test_arguments_are_changed_in_place(compiled):
    def function(x, y):
        x[1].mul_(y)
        y.add_(x.sum(0))
        return x + y

    ours = torch.randn(3, 4), torch.randn(4)
    theirs = copy.deepcopy(ours)
    assert_close((compiled(function)(*ours), ours), (function(*theirs), theirs))


def test_training_gives_eager_gradients(compiled):
    example = models.llama(1)
    layers = torch.nn.Sequential(torch.nn.LayerNorm(models.VOCABULARY), torch.nn.GELU())
    parameters = [*example.model.parameters(), *layers.parameters()]

    def loss(ids, mask):
        return F.cross_entropy(layers(example.model(ids, mask)).flatten(0, 1), ids.flatten())

    inputs = example.inputs(2, 6)
    gradients = [torch.autograd.grad(each(*inputs), parameters) for each in (compiled(loss), loss)]
    assert_close(*gradients)
    assert len(compiled.graphs()) > 2


def test_bad_data_raises_pytorchs_own_error(compiled):
    fast = compiled(lambda ids, table: F.embedding(ids, table) + 1)
    with pytest.raises(IndexError):
        fast(torch.tensor([5]), torch.randn(3, 2))


def test_pytorch_serves_while_a_kernel_builds(compiled, tmp_path):
    def function(x):
        return (x.t() * x.size(0)).sin() + torch.arange(x.size(0))

    options = {"on_miss": "background", "dir": tmp_path / "cache"}
    x = torch.randn(3, 4)
    assert_close(compiled(function, dynamic=True, options=options)(x), function(x))


PROGRAM = """
    import sys, torch
    assert "kernary" not in sys.modules
    function = lambda x: torch.nn.functional.gelu(x * 2).sum(-1)
    x = torch.randn(4, 8)
    torch.testing.assert_close(torch.compile(function, backend="kernary")(x), function(x))
"""


def test_a_recording_makes_a_bundle_that_serves_with_no_compiler(run_python, tmp_path):
    run_python(PROGRAM, KERNARY_RECORD=tmp_path / "calls.txt", CXX="false")
    kernary.precompile(tmp_path / "calls.txt", tmp_path / "model.kbundle")
    nothing = {"KERNARY_CACHE_DIR": tmp_path / "empty", "KERNARY_WORKER_DIR": tmp_path / "none"}
    run_python(PROGRAM, KERNARY_BUNDLES=tmp_path / "model.kbundle", **nothing)


def test_an_option_of_another_backend_is_named():
    compiled = torch.compile(torch.neg, backend="kernary", options={"max_autotune": True})
    with pytest.raises(RuntimeError, match="'max_autotune' is not one of the options dir, "):
        compiled(torch.ones(2))
