"""Arrays cross between einloom and another library on `cuda`, in order with that library's stream."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import einloom as el
from cuda_stand_ins import LEGACY_STREAM, LikeTorch, Theirs, call, contents, counted, download, new_stream, on_stand_ins

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins are built for Linux")

GRID = np.arange(35, dtype=np.float32).reshape(5, 7)


def into(function, *examples):
    """The program that writes its one result to its last argument, as `torch.compile` has them."""
    return el.Program.trace(lambda *arrays: [function(*arrays[:-1])], examples, donate={len(examples) - 1: 0})


@on_stand_ins
def test_a_program_works_in_place_between_the_lenders_steps_and_nothing_waits():
    for LikeTorch.stream in (0, new_stream()):
        x, y = LikeTorch(GRID), LikeTorch(0 * GRID)
        program = into(lambda x, scale: x * scale, x, np.float32(0), y)
        with counted() as calls:
            (result,) = program(x, np.float32(3), y)
        # An allocator would hand the memory out at once.
        x.write(0 * GRID)
        assert (result, calls["waits"], calls["cuLaunchKernel"], x.loans, y.loans) == (y, 0, 1, 0, 0)
        assert_array_equal(y.read(), 3 * GRID)


@on_stand_ins
def test_a_lender_that_names_no_stream_is_waited_for():
    x = Theirs(GRID)
    results = el.jit(lambda x: x + 1)(x), el.from_dlpack(x) + 1, el.add(x, 1)
    x.write(0 * GRID)
    x.read()
    for result in results:
        assert (result.device, result.tolist(), x.loans) == ("cuda", (GRID + 1).tolist(), 0)


@on_stand_ins
def test_any_view_is_copied_on_the_device():
    views = (
        lambda x: x,
        lambda x: x[1:],
        lambda x: x.T,
        lambda x: x[::-2, 1:],
        lambda x: x[:0],
        lambda x: x[2, 3, ...],
    )
    for values in (GRID, GRID.astype(np.int8)):
        for view in views:
            x = LikeTorch(values, view)
            with counted() as calls:
                ours = el.from_dlpack(x)
            x.write(0 * values)
            x.read()
            assert (calls["waits"], ours.device, x.loans) == (0, "cuda", 0)
            assert_array_equal(np.asarray(ours), view(values), strict=True)


@on_stand_ins
def test_memory_that_is_not_aligned_is_never_given_to_a_kernel():
    # The stand-ins trap on a vector load that is not aligned.
    values = np.arange(64 * 64 + 1, dtype=np.float32) % 5
    x, y = (LikeTorch(values, lambda x: x[1:].reshape(64, 64)) for _ in range(2))
    (result,) = into(lambda x: x @ x, x, y)(x, y)
    assert_array_equal(result, x.read() @ x.read())
    assert_array_equal(y.read(), x.read())


@on_stand_ins
def test_a_copy_ends_where_a_loan_does():
    x, y = LikeTorch(np.uint8([1, 2, 3])), LikeTorch(np.uint8([0, 0, 0, 9]), lambda x: x[:3])
    assert into(lambda x: x, x, y)(x, y) == (y,)
    assert download(y.address, y.values, y.stream).tolist() == [1, 2, 3, 9]


@on_stand_ins
def test_a_graph_is_replayed_for_the_same_addresses_and_no_others():
    def chain(x):
        for _ in range(5):
            x = x @ x.T % 7 + 1
        return x

    values = [np.resize(GRID, (64, 64)).astype(np.int32) + shift for shift in range(3)]
    inputs, y = [LikeTorch(x) for x in values], LikeTorch(values[0])
    program = into(chain, inputs[0], y)
    with counted() as calls:
        for at in (0, 1, 0, 1, 2, 0, 1):
            values[at] += 1
            inputs[at].write(values[at])
            program(inputs[at], y)
            assert_array_equal(y.read(), chain(values[at]))
    assert (calls["cuGraphInstantiateWithFlags"], calls["cuGraphLaunch"]) == (2, 4)


@on_stand_ins
def test_a_consumers_stream_waits_for_an_export_and_its_memory_for_the_consumer():
    x = el.asarray(GRID, device="cuda")
    for stream in (None, LEGACY_STREAM, new_stream()):
        y, copy = el.evaluate(x + 1), Theirs(0 * GRID)
        copy.read()
        with counted() as calls:
            capsule = y.__dlpack__(stream=stream, max_version=(1, 0))
        seen = contents(capsule)
        assert (y.__dlpack_device__(), tuple(seen.device), seen.flags, calls["waits"]) == ((2, 0), (2, 0), 1, 0)
        assert (seen.shape[:2], seen.strides[:2]) == ([5, 7], [7, 1])
        call("cuMemcpyDtoDAsync_v2", copy.address, seen.data, GRID.nbytes, stream or LEGACY_STREAM)
        del y, capsule
        assert_array_equal(x + 2, GRID + 2)
        assert_array_equal(download(copy.address, GRID, stream or LEGACY_STREAM), GRID + 1)


@on_stand_ins
def test_arrays_are_made_on_a_device_and_leave_it_when_asked():
    x = el.asarray(GRID).to_device("cuda")
    made = x.T, el.zeros_like(x), el.arange(3, device="cuda"), el.astype(el.ones(1), el.int8, device="cuda")
    assert {y.device for y in made} == {"cuda"} < set(el.__array_namespace_info__().devices())
    assert el.asarray(x, device="cpu").device == "cpu"
    assert_array_equal(np.from_dlpack(x.T, device="cpu"), GRID.T)
    double = el.jit(lambda x: x + x)
    assert [double(y).device for y in (el.asarray(GRID), x, x.to_device("cpu"))] == ["cpu", "cuda", "cpu"]


@on_stand_ins
def test_what_cannot_be_shared_is_refused():
    x = LikeTorch(GRID)
    for other in (Theirs(GRID, gpu=1), LikeTorch(GRID, gpu=1)):
        with pytest.raises(BufferError, match="cuda:1, but einloom has only cuda:0"):
            el.from_dlpack(other)
    with pytest.raises(ValueError, match="only a copy can be kept"):
        el.from_dlpack(x, copy=False)
    with pytest.raises(ValueError, match="no stream 0"):
        el.from_dlpack(x).__dlpack__(stream=0)
    with pytest.raises(RuntimeError, match="compiled for cpu, but its arrays are on cuda"):
        el.Program.trace(lambda x: [-x], [GRID])(x)
    LikeTorch.stream = new_stream()
    call("cuStreamBeginCapture_v2", LikeTorch.stream, 0)
    with pytest.raises(RuntimeError, match="cannot be captured"):
        el.from_dlpack(x)
    assert x.loans == 0
