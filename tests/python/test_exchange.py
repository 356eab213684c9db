"""Memory that is shared with NumPy, through the buffer protocol and DLPack."""

import gc
import sys
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import einloom as el
from isolated import run_isolated
from standard_cases import EVERY


class OnlyDLPack:
    def __init__(self, array: Any) -> None:
        self.__dlpack__ = array.__dlpack__


class OnlyOldDLPack:
    def __init__(self, array: Any) -> None:
        self.__dlpack__ = lambda stream=None: array.__dlpack__()
        self.__dlpack_device__ = array.__dlpack_device__


def unaligned(array: Any) -> Any:
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def field_of_records(array: Any) -> Any:
    records = np.zeros(array.shape, [("value", array.dtype), ("gap", np.uint8)])
    records["value"], records["gap"] = array, 255
    return records["value"]


def read_only(array: Any) -> Any:
    array.flags.writeable = False
    return array


LAYOUTS: dict[str, Callable[[Any], Any]] = {
    "dense": lambda a: a,
    "read-only": read_only,
    "transposed": lambda a: a.T,
    "stepped backwards": lambda a: a[::-1, 1::2],
    "broadcast": lambda a: np.broadcast_to(a[0], (2, 6)),
    "empty": lambda a: a[:0],
    "scalar": lambda a: a[1, 1, ...],
    "unaligned": unaligned,
    "unaligned rows": lambda a: unaligned(a)[::-2, 1:],
    "a field of records": field_of_records,
    "byte-swapped": lambda a: a.astype(a.dtype.newbyteorder()),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["bool", "int16", "float16", "float64", "complex64"])
def test_every_layout_gives_its_values(layout: str, dtype: str) -> None:
    array = LAYOUTS[layout]((np.arange(24).reshape(4, 6) % 5).astype(dtype))
    expected = array.astype(dtype)
    for found in (el.asarray(array), el.from_dlpack(array), el.flip(el.flip(array)), el.jit(lambda x: x)(array)):
        assert_array_equal(np.asarray(found), expected, strict=True)
    assert_array_equal(np.asarray(el.equal(array, 1)), expected == 1, strict=True)


def test_a_bool_may_be_any_nonzero_byte() -> None:
    assert el.sum(np.array([0, 1, 2, 255], np.uint8).view(bool)).item() == 3


@pytest.mark.parametrize("dtype", [*EVERY, "float16"])
def test_exchange_copies_nothing(dtype: str) -> None:
    array = np.arange(12).astype(dtype).reshape(3, 4)[:, ::2].T
    imports = [el.asarray(array, copy=False), el.from_dlpack(OnlyDLPack(array)), el.from_dlpack(OnlyOldDLPack(array))]
    for x in imports:
        for back in (np.asarray(x), np.from_dlpack(x), np.asarray(memoryview(x))):
            assert (back.ctypes.data, back.strides, back.dtype) == (array.ctypes.data, array.strides, array.dtype)


def test_exported_memory_is_read_only_and_outlives_the_array() -> None:
    x = el.arange(3) + 1
    views, copied = [np.asarray(x), np.from_dlpack(x)], np.from_dlpack(x, copy=True)
    assert [view.flags.writeable for view in [*views, copied]] == [False, False, True]
    copied[0] = 9
    assert x.tolist() == [1, 2, 3]
    el.jit(lambda x: x * 0, donate_argnums=0)(x)
    del x
    assert [view.tolist() for view in views] == [[1, 2, 3]] * 2


@pytest.mark.parametrize("protocol", [lambda array: array, OnlyDLPack, OnlyOldDLPack])
def test_imported_memory_lives_as_long_as_it_is_viewed(protocol: Any) -> None:
    array = np.arange(3)
    x, alive = el.from_dlpack(protocol(array)), weakref.ref(array)
    unused_capsule, result = x.__dlpack__(max_version=(1, 0)), x + 1
    del array, x
    assert alive() is not None
    del unused_capsule
    gc.collect()
    assert alive() is None and result.tolist() == [1, 2, 3]


def stored(x: Any) -> Any:
    target = el.zeros(3, dtype=el.float64)
    target[...] = x
    return target


# Each gives a function that reads the result later.
CALLS: dict[str, Callable[[Any], Callable[[], Any]]] = {
    "asarray": lambda x: el.asarray(x, copy=True).tolist,
    "an op": lambda x: (el.ones(3) * x).tolist,
    "a view": lambda x: el.reshape(x, (3,)).tolist,
    "a write": lambda x: stored(x).tolist,
    "a list": lambda x: el.concat([x]).tolist,
    "an index": lambda x: el.asarray([0.0, 1, 2, 3])[el.astype(x, el.int64)].tolist,
    "jit of the identity": lambda x: el.jit(lambda y: y)(x).tolist,
    "jit of a view": lambda x: el.jit(lambda y: y[...])(x).tolist,
    "a capture of jit": lambda x: (f := el.jit(lambda: el.positive(x)), f(), lambda: f().tolist())[2],
    "grad": lambda x: el.grad(lambda y: el.sum(y * y) / 2)(x).tolist,
    "a capture of grad": lambda x: el.grad(lambda y: el.sum(y * x))(el.ones(3, dtype=el.float64)).tolist,
    "vmap": lambda x: el.vmap(lambda y: y)(x).tolist,
    "scan": lambda x: el.scan(lambda carry, y: (carry, y), (), x)[1].tolist,
    "a pullback": lambda x: (back := el.vjp(lambda y: y * y / 2, x)[1], lambda: back(np.ones(3))[0].tolist())[1],
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("passed", [lambda array: array, el.asarray, el.from_dlpack], ids=["bare", "copied", "shared"])
def test_a_later_write_by_numpy_changes_no_result(name: str, passed: Any) -> None:
    array = np.array([1.0, 2.0, 3.0])
    read = CALLS[name](passed(array))
    array[:] = 0
    assert read() == [1, 2, 3]


def test_a_shared_array_sees_writes_but_makes_none() -> None:
    array = np.zeros(2)
    copied, shared = el.asarray(array), el.asarray(array, copy=False)
    array[0] = 1
    assert (copied.tolist(), shared.tolist()) == ([0, 0], [1, 0])
    el.jit(lambda x: x + 5, donate_argnums=0)(el.from_dlpack(array))
    el.jit(lambda x: x + 5, donate_argnums=0)(array)
    for target in (shared, shared[1:]):
        with pytest.raises(ValueError, match="read-only"):
            target[0] = 2
    assert (array.tolist(), shared.tolist()) == ([1, 0], [1, 0])


def test_a_capsule_that_cannot_say_read_only_holds_a_copy() -> None:
    x = el.arange(3) + 1
    theirs = np.from_dlpack(OnlyOldDLPack(x))
    assert theirs.tolist() == [1, 2, 3] and not np.shares_memory(theirs, np.asarray(x))
    with pytest.raises(BufferError, match="read-only"):
        x.__dlpack__(copy=False)


def test_pytorch_cannot_write_our_memory() -> None:
    torch, x = pytest.importorskip("torch"), el.arange(3) + 1
    assert [take(x).add_(1).tolist() for take in (torch.from_dlpack, torch.as_tensor)] == [[2, 3, 4]] * 2
    assert x.tolist() == [1, 2, 3]


def test_an_array_whose_memory_is_not_its_value_gives_its_value_or_is_refused() -> None:
    with pytest.raises(TypeError, match="mask"):
        el.sum(np.ma.array([1, 2], mask=[False, True]))
    conjugate = pytest.importorskip("torch").tensor([1 + 2j, 3 + 4j]).conj()
    for take in (el.asarray, el.from_dlpack, el.positive, el.jit(el.positive)):
        assert (take(conjugate).tolist(), take(conjugate.imag).tolist()) == ([1 - 2j, 3 - 4j], [-2, -4])
    with pytest.raises(ValueError, match="only a copy"):
        el.asarray(conjugate.imag, copy=False)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak in kilobytes")
def test_a_fold_of_narrow_integers_makes_no_wide_copy() -> None:
    script = """
        from resource import RUSAGE_SELF, getrusage
        import numpy as np, einloom as el
        octets = np.ones(32 << 20, np.uint8)
        before = getrusage(RUSAGE_SELF).ru_maxrss
        found = [fold(octets).item() for fold in (el.sum, el.prod, el.mean, el.std, el.count_nonzero)]
        print(found, getrusage(RUSAGE_SELF).ru_maxrss - before < 64 << 10)
    """
    assert run_isolated(script, EINLOOM_DEVICE="cpu") == "[33554432, 1, 1.0, 0.0, 33554432] True"


def test_numpy_leaves_operators_to_us() -> None:
    assert all(isinstance(left * el.ones(2), el.Array) for left in (np.ones(2), np.float32(2), np.float64(2)))


def test_numpy_writes_its_own_arrays_and_none_of_ours() -> None:
    total, x = np.zeros(2), el.asarray([1.0, 2.0])
    alias = total
    total += x
    total[:1] *= x[1:]
    assert total is alias and total.tolist() == [2, 2]
    assert type(np.sqrt(x)) is np.ndarray and np.sum(x, where=x > 1) == 2
    assert el.jit(lambda x: np.ones((1, 2)) @ x - np.float32(1) * x)(x).tolist() == [2, 1]
    for attempt in (lambda: np.add(total, 1, out=x), lambda: np.add.at(x, 0, 1)):
        with pytest.raises(TypeError, match="cannot write"):
            attempt()


def test_bfloat16_crosses_through_ml_dtypes() -> None:
    array = np.array([1.5, -2], pytest.importorskip("ml_dtypes").bfloat16)
    x = el.asarray(array)
    assert (x.dtype, x.tolist(), np.asarray(x).dtype) == (el.bfloat16, [1.5, -2], array.dtype)
    assert el.from_dlpack(OnlyDLPack(x)).tolist() == np.asarray(x).tolist() == [1.5, -2]
