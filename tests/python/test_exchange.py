"""Memory that is shared with NumPy, through the buffer protocol and DLPack."""

import gc
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import einloom as el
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
        for back in (np.asarray(x), np.from_dlpack(x), np.from_dlpack(OnlyOldDLPack(x)), np.asarray(memoryview(x))):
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
    unused_capsule, result = x.__dlpack__(), x + 1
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
    shared[1] = 2
    assert (array.tolist(), shared.tolist()) == ([1, 0], [1, 2])


def test_numpy_leaves_operators_to_us() -> None:
    assert all(isinstance(left * el.ones(2), el.Array) for left in (np.ones(2), np.float32(2), np.float64(2)))


def test_bfloat16_crosses_through_ml_dtypes() -> None:
    array = np.array([1.5, -2], pytest.importorskip("ml_dtypes").bfloat16)
    x = el.asarray(array)
    assert (x.dtype, x.tolist(), np.asarray(x).dtype) == (el.bfloat16, [1.5, -2], array.dtype)
    assert el.from_dlpack(OnlyDLPack(x)).tolist() == np.asarray(x).tolist() == [1.5, -2]
