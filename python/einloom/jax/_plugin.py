"""einloom as JAX's platform, through PJRT. Importing this registers it."""

import atexit
import ctypes
import os
import re
import warnings
from typing import Any

import jax
import numpy as np
from jax._src import xla_bridge
from jax._src.array import ArrayImpl

from .. import _core
from ._rules import PLATFORM

# A capsule does not copy its name.
CAPSULE_NAME = b"pjrt_c_api"


def api_capsule() -> Any:
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    return signature(("PyCapsule_New", ctypes.pythonapi))(_core.pjrt_api(), CAPSULE_NAME, None)


def create_client() -> Any:
    # Any attempt at several devices gives XLA's CPU more, and that is all.
    flag = re.search(r"xla_force_host_platform_device_count=(\d+)", os.environ.get("XLA_FLAGS", ""))
    if max(int(flag[1]) if flag else 1, jax.config.values["jax_num_cpu_devices"]) > 1:
        warnings.warn(
            "einloom is one device, which uses all cores, so `pmap` and `shard_map` have no others to use. "
            'Use `jax.vmap`, or for NumPyro\'s chains `chain_method="vectorized"`.',
            stacklevel=1,
        )
    client = xla_bridge.make_pjrt_c_api_client(PLATFORM)
    if (device := client.devices()[0]).device_kind != PLATFORM:
        # A GPU's driver must not be unloaded while it works. This copy comes after all that has been queued.
        atexit.register(lambda: jax.device_put(0, device).block_until_ready())
    return client


def export_through_cpu(method: str) -> None:
    """JAX has DLPack only for the platforms that it knows. Its CPU shares the host's memory, or copies a GPU's."""
    theirs = getattr(ArrayImpl, method)

    def export(array: Any, *args: Any, **kwargs: Any) -> Any:
        if all(device.platform == PLATFORM for device in array.devices()):
            array = jax.device_put(np.asarray(array), jax.local_devices(backend="cpu")[0], may_alias=True)
        return theirs(array, *args, **kwargs)

    setattr(ArrayImpl, method, export)


# Below the CPU's, should JAX ever be left to choose.
xla_bridge.register_plugin(PLATFORM, priority=-100, c_api=api_capsule(), factory=create_client)
export_through_cpu("__dlpack__")
export_through_cpu("__dlpack_device__")
