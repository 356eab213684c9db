"""The `cuda` device on stand-ins for NVIDIA's libraries, and another library that shares it through DLPack.

A stand-in's stream does nothing until something waits for it, so a missing wait shows as a wrong value.
"""

import ctypes
import functools
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p, py_object
from pathlib import Path
from typing import Any

import numpy as np

from isolated import run_isolated

LEGACY_STREAM = 1
WAITS = ("cuStreamSynchronize", "cuEventSynchronize", "cuCtxSynchronize")


@functools.cache
def _built() -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory()
    subprocess.run([Path(__file__).parents[2] / "crates/gpu/tests/stand-in/build", folder.name], check=True)
    return folder


def run_on_stand_ins(script: str, **environment: str) -> str:
    folder = _built().name
    libraries = os.pathsep.join(filter(None, [folder, os.environ.get("LD_LIBRARY_PATH")]))
    paths = {"LD_LIBRARY_PATH": libraries, "STAND_IN_LOG": f"{folder}/log", "EINLOOM_CACHE_DIR": f"{folder}/cache"}
    return run_isolated(script, PYTHONPATH=os.pathsep.join(sys.path), **paths, **environment)


def on_stand_ins(body: Callable[[], None]) -> Callable[[], None]:
    """Makes a test run in a process of its own, since libraries are found by the path that a process starts with."""

    def test() -> None:
        run_on_stand_ins(f"from {body.__module__} import {body.__name__} as test; test.body()")

    test.body = body
    return test


@contextmanager
def counted() -> Iterator[Counter[str]]:
    """The calls of the libraries within the block, once it has ended. `waits` counts all of the host's."""
    log, calls = Path(os.environ["STAND_IN_LOG"]), Counter[str]()
    log.write_text("")
    yield calls
    calls.update(log.read_text().split())
    calls["waits"] = sum(calls[name] for name in WAITS)


@functools.cache
def _driver() -> ctypes.CDLL:
    library, context = ctypes.CDLL("libcuda.so"), c_void_p()
    library.cuDevicePrimaryCtxRetain(byref(context), 0)
    library.cuCtxSetCurrent(context)
    return library


def call(name: str, *arguments: Any) -> None:
    words = [c_size_t(argument) if isinstance(argument, int) else argument for argument in arguments]
    assert getattr(_driver(), name)(*words) == 0, name


def made_by(name: str, *arguments: Any) -> int:
    handle = c_size_t()
    call(name, byref(handle), *arguments)
    return handle.value


def new_stream() -> int:
    return made_by("cuStreamCreate", 0)


def download(address: int, like: np.ndarray, stream: int) -> np.ndarray:
    result = np.empty(like.shape, like.dtype)
    call("cuMemcpyDtoHAsync_v2", result.ctypes.data, address, result.nbytes, stream)
    call("cuStreamSynchronize", stream)
    return result


class Managed(ctypes.Structure):
    """DLPack's `DLManagedTensorVersioned`, with the fields of its `DLTensor`."""

    _fields_ = (
        *(("version", c_int * 2), ("context", c_void_p), ("deleter", ctypes.CFUNCTYPE(None, c_void_p))),
        *(("flags", c_uint64), ("data", c_void_p), ("device", c_int * 2), ("ndim", c_int)),
        *(("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)),
        *(("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("byte_offset", c_uint64)),
    )


def _python(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


_new_capsule = _python("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
_open_capsule = _python("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
_NAME = b"dltensor_versioned"


def contents(capsule: Any) -> Managed:
    """The tensor in a capsule, for as long as that lives."""
    return Managed.from_address(_open_capsule(capsule, _NAME))


class Theirs:
    """A view on a copy of `values` on the GPU, which has only been queued on the other library's stream."""

    stream = LEGACY_STREAM

    def __init__(self, values: np.ndarray, view: Callable[[np.ndarray], np.ndarray] = lambda x: x, gpu: int = 0):
        self.values, self.view, self.gpu, self.loans = values, view, gpu, 0
        self.address = made_by("cuMemAlloc_v2", max(values.nbytes, 1))
        self.write(values)
        seen = view(values)
        shape, strides = ((c_int64 * seen.ndim)(*n) for n in (seen.shape, [n // seen.itemsize for n in seen.strides]))
        deleter = dict(Managed._fields_)["deleter"](lambda _: setattr(self, "loans", self.loans - 1))
        first = self.address + seen.ctypes.data - values.ctypes.data
        ty = {"i": 0, "u": 1, "f": 2, "b": 6}[seen.dtype.kind], 8 * seen.itemsize, 1
        self.managed = Managed((1, 0), None, deleter, 0, first, (2, gpu), seen.ndim, *ty, shape, strides, 0)

    def write(self, values: np.ndarray) -> None:
        pinned = made_by("cuMemHostAlloc", max(values.nbytes, 1), 0)
        ctypes.memmove(pinned, values.tobytes(), values.nbytes)
        call("cuMemcpyHtoDAsync_v2", self.address, pinned, values.nbytes, self.stream)

    def read(self) -> np.ndarray:
        return self.view(download(self.address, self.values, self.stream))

    def lend(self) -> int:
        self.loans += 1
        return ctypes.addressof(self.managed)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 2, self.gpu

    def __dlpack__(self, *, stream: int, max_version: tuple[int, int]) -> Any:
        event = made_by("cuEventCreate", 0)
        call("cuEventRecord", event, self.stream)
        call("cuStreamWaitEvent", stream, event, 0)
        return _new_capsule(self.lend(), _NAME, None)


@ctypes.PYFUNCTYPE(c_int, py_object, POINTER(c_void_p))
def _from_object(array: Theirs, tensor: Any) -> int:
    tensor[0] = array.lend()
    return 0


@ctypes.PYFUNCTYPE(c_int, c_int, c_int, POINTER(c_void_p))
def _current_stream(_kind: int, _number: int, stream: Any) -> int:
    stream[0] = LikeTorch.stream
    return 0


_TABLE = (c_void_p * 7)(1, 0, 0, ctypes.cast(_from_object, c_void_p), 0, 0, ctypes.cast(_current_stream, c_void_p))
_TABLE_NAME = b"dlpack_exchange_api"


class LikeTorch(Theirs):
    """One whose type has DLPack's table of C functions, which order nothing, but name the current stream."""

    __dlpack_c_exchange_api__ = _new_capsule(ctypes.addressof(_TABLE), _TABLE_NAME, None)
    stream = 0
