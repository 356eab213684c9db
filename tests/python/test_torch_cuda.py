"""`torch.compile` of tensors on `cuda`: for real where PyTorch finds a GPU, and otherwise as nearly as can be.

PyTorch does not run on the stand-ins for NVIDIA's libraries. So it traces on the CPU, the graphs are relabelled as the
GPU's, and each tensor crosses as a copy in the stand-ins' memory.
"""

import copy
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any
from unittest.mock import patch

import pytest
import torch
from torch import Tensor, nn
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from torch.testing import assert_close
from torch.utils._pytree import tree_map_only

import einloom.torch
from cuda_stand_ins import LikeTorch, counted, on_stand_ins
from einloom import Program
from einloom.torch import FallbackWarning
from einloom.torch import _devices as devices
from einloom.torch import _placement as placement
from einloom.torch import _segment as segment
from einloom.torch._decompositions import decompositions
from einloom.torch._partition import partition

needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins are built for Linux")


@pytest.fixture(autouse=True)
def fresh_compiler() -> Iterator[None]:
    yield
    torch.compiler.reset()
    placement._warn_once.cache_clear()


def compile(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    return torch.compile(function, backend=einloom.torch.backend, fullgraph=True, **options)


def check_training(device: str) -> None:
    torch.manual_seed(0)
    theirs = nn.Sequential(nn.Embedding(10, 8), nn.LayerNorm(8), nn.Linear(8, 10)).to(device)
    ours, tokens = copy.deepcopy(theirs), torch.randint(10, (6,), device=device)

    def loss(model: nn.Module) -> Tensor:
        return functional.cross_entropy(model(tokens), tokens)

    for model, function in ((theirs, loss), (ours, compile(loss))):
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(4):
            optimizer.zero_grad()
            function(model).backward()
            optimizer.step()
    assert_close(list(ours.parameters()), list(theirs.parameters()))


def check_dropout(device: str) -> None:
    drop, draws = compile(lambda x: functional.dropout(x, 0.5)), []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        draws.append(drop(torch.ones(1000, device=device)))
    assert (draws[0].equal(draws[1]), draws[0].equal(draws[2]), 400 < draws[0].count_nonzero() < 600) == (1, 0, 1)


class Mirrored:
    """A program on `cuda`, for tensors of the CPU's."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self.program = Program.trace(*arguments, **options)

    def __call__(self, *tensors: Tensor) -> list[Tensor]:
        mirrors = [LikeTorch(tensor.detach().numpy()) for tensor in tensors]
        with counted() as calls:
            results = self.program(*mirrors)
        assert calls["waits"] == 0
        # This fails for a result that is not in its place.
        places = [mirrors.index(result) for result in results]
        return [tensors[at].copy_(torch.from_numpy(mirrors[at].read())) for at in places]


def partition_as_if_on_cuda(module: GraphModule) -> GraphModule:
    def relabelled(x: Any) -> Tensor:
        with x.fake_mode:
            return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="cuda:0")

    for node in module.graph.nodes:
        node.meta["val"] = tree_map_only(Tensor, relabelled, node.meta.get("val"))
    parts = partition(module)
    for part in parts.children():
        assert part.is_on_gpu
        part.device = torch.device("cpu")
    return parts


@contextmanager
def as_if_on_cuda() -> Iterator[None]:
    warnings.simplefilter("error", FallbackWarning)
    with (
        patch.object(einloom.torch, "partition", partition_as_if_on_cuda),
        patch.object(segment, "Program", trace=Mirrored),
        patch.object(torch.cuda, "device", nullcontext),
    ):
        yield


@needs_linux
@on_stand_ins
def test_both_passes_write_pytorchs_memory_and_wait_for_nothing():
    with as_if_on_cuda():
        check_training("cpu")


@needs_linux
@on_stand_ins
def test_keys_faults_and_refusals_on_the_stand_ins():
    with as_if_on_cuda():
        check_dropout("cpu")
        pick, x = compile(lambda x, i: x[i] // 0), torch.arange(4)
        assert pick(x, torch.tensor([3])).shape == (1,)
        with pytest.raises(RuntimeError, match=r"^index: an index is out of bounds for a dimension with size 4$"):
            pick(x, torch.tensor([4]))

        refusal = RuntimeError("sin does not run on cuda")
        with (
            patch.object(segment.Segment, "_compile", side_effect=refusal),
            pytest.warns(FallbackWarning, match=str(refusal)),
        ):
            assert_close(compile(lambda x: (x + 1).sin())(torch.arange(37.0)), torch.arange(1.0, 38.0).sin())


@needs_linux
@on_stand_ins
def test_pytorchs_cache_is_emptied_when_memory_runs_out():
    def call(program: Mirrored, *tensors: Tensor) -> list[Tensor]:
        if not empty_cache.called:
            raise MemoryError
        return original(program, *tensors)

    original = Mirrored.__call__
    with as_if_on_cuda(), patch.object(Mirrored, "__call__", call), patch("torch.cuda.empty_cache") as empty_cache:
        assert compile(torch.neg)(torch.ones(1)).tolist() == [-1]


def places(function: Callable[..., Any], **examples: tuple[tuple[int, ...], str]) -> tuple[list[str], list[str]]:
    """For tensors of these shapes and devices, the ops that stay in PyTorch, and the warnings."""
    with torch._subclasses.FakeTensorMode():
        tensors = [torch.empty(shape, device=device) for shape, device in examples.values()]
        graph = make_fx(lambda *tensors: [function(*tensors)], decompositions())(*tensors).graph
    graph.output_node().meta["desc"] = [None]
    with warnings.catch_warnings(record=True, action="always") as caught:
        placed = placement.place_nodes(graph)
    left = (node for node, place in placed.items() if place is placement.Place.PYTORCH and node.op == "call_function")
    return [node.name for node in left], [str(warning.message).split(": ", 1)[1] for warning in caught]


def test_where_the_ops_of_fake_cuda_tensors_run(monkeypatch):
    monkeypatch.setattr(devices, "cuda_obstacle", lambda: None)
    matrix, number = ((4, 4), "cuda:0"), ((), "cpu")
    assert places(lambda x, y: (x @ x).softmax(-1) * y, x=matrix, y=number) == ([], [])
    assert places(lambda x, y: x * y.exp(), x=matrix, y=number) == (["exp"], [])
    assert places(lambda x: x.sin().cpu().cos(), x=matrix) == (
        ["_to_copy", "cos"],
        ["it moves a tensor between devices"],
    )
    assert places(lambda x: torch.fft.rfft(x + 1), x=matrix) == (
        ["_fft_r2c"],
        ["on cuda, it is left to PyTorch's libraries"],
    )
    assert "einloom has only cuda:0" in places(torch.sin, x=((4,), "cuda:1"))[1][0]
    monkeypatch.setattr(devices, "cuda_obstacle", lambda: "there is no driver")
    assert places(torch.sin, x=matrix) == (["sin"], ["there is no driver"])


def test_products_on_a_gpu_follow_pytorchs_precision(request):
    assert devices.precision_on(devices.GPU) is None
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision("high")
    assert (devices.precision_on(devices.GPU), devices.precision_on(devices.HOST)) == ("fast", None)


@needs_a_gpu
@pytest.mark.filterwarnings("error::einloom.torch.FallbackWarning")
class TestOnAGpu:
    def test_training_follows_eager_mode(self):
        check_training("cuda")

    def test_a_seed_repeats_the_draws(self):
        check_dropout("cuda")

    @pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
    @pytest.mark.parametrize("view", [lambda x: x[:-1], lambda x: x[1:], lambda x: x[1:].T, lambda x: x[1:, :0]])
    def test_views_cross_with_the_hosts_numbers(self, view, dtype):
        def function(x: Tensor, scale: Tensor) -> Tensor:
            return x @ x.T * scale

        x = view(torch.randint(2, (256, 255), device="cuda").to(dtype))
        assert_close(compile(function)(x, torch.tensor(2.0)), function(x, torch.tensor(2.0)), check_stride=True)

    def test_calls_keep_their_order_on_a_busy_stream_as_memory_is_reused(self):
        def function(x: Tensor) -> Tensor:
            for _ in range(4):
                x = (x @ x.T) % 3
            return x

        compiled, results = compile(function), []
        with torch.cuda.stream(torch.cuda.Stream()):
            inputs = torch.randint(3, (20, 256, 256), device="cuda").float()
            for x in inputs:
                torch.cuda._sleep(1 << 20)
                results.append(compiled(x + 1) + 1)
            assert_close(results, [function(x + 1) + 1 for x in inputs])

    @pytest.mark.filterwarnings("ignore::einloom.torch.FallbackWarning")
    def test_pytorchs_libraries_run_between_programs(self):
        def function(x: Tensor, filters: Tensor) -> Tensor:
            y = functional.max_pool2d(functional.conv2d(x.sin(), filters).relu(), 2)
            return functional.scaled_dot_product_attention(y, y, y).square().sum()

        inputs = [torch.randn(shape, device="cuda", requires_grad=True) for shape in ((2, 3, 18, 18), (4, 3, 3, 3))]
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            ours, theirs = (torch.autograd.grad(f(*inputs), inputs) for f in (compile(function), function))
        assert_close(ours, theirs, rtol=1e-3, atol=1e-2)
