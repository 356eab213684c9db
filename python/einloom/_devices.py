"""The names of devices, and NVIDIA's libraries for the one that is a GPU."""

import ctypes
import functools
import os
import sys
from contextlib import suppress
from pathlib import Path

from ._core import apply

CPU, CUDA = "cpu", "cuda"


def check_device(device: object) -> None:
    if device is not None and device not in (CPU, CUDA):
        raise ValueError(f"the devices are {CPU!r} and {CUDA!r}, not {device!r}")


@functools.cache
def load_nvidia_libraries() -> None:
    """Those from PyPI, as PyTorch and JAX bring them, are on no library path. Once loaded, they are found by name."""
    for name in ("libnvrtc.so.*", "libcublasLt.so.*"):
        found = (file for folder in sys.path for file in sorted(Path(folder).glob(f"nvidia/*/lib/{name}")))
        if file := next(found, None):
            # Opening the device says what is missing.
            with suppress(OSError):
                ctypes.CDLL(str(file))


@functools.cache
def cuda_obstacle() -> str | None:
    """Why `cuda` cannot be used, if it cannot."""
    load_nvidia_libraries()
    try:
        apply("open_device", CUDA)
    except RuntimeError as error:
        return str(error)
    return None


if os.environ.get("EINLOOM_DEVICE") == CUDA:
    load_nvidia_libraries()
