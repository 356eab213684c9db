"""The plugin on a GPU. `gpu_checks.py` runs in a process of its own, since the device is chosen at the start."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from cuda_stand_ins import run_on_stand_ins
from isolated import run_isolated

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they need Mesa, and the stand-ins for CUDA")


def test_on_wgpu():
    command = [sys.executable, "-m", "pytest", "-q", "-pno:cacheprovider", Path(__file__).with_name("gpu_checks.py")]
    outcome = subprocess.run(command, env=os.environ | {"EINLOOM_DEVICE": "wgpu"}, capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr


def test_on_cuda_a_call_only_queues_its_work_and_its_arrays_stay_there():
    script = """
        import jax, numpy as np
        from cuda_stand_ins import call, counted
        step = jax.jit(lambda x, y: x * 2 + y, donate_argnums=0)
        x, y = jax.device_put([np.zeros(1000, np.float32), np.ones(1000, np.float32)])
        x = step(x, y).block_until_ready()
        with counted() as calls:
            call("stand_in_pause", 1)
            for _ in range(4):
                x = step(x, y)
            was_ready = x.is_ready()
            call("stand_in_pause", 0)
            assert (was_ready, x.block_until_ready().is_ready()) == (False, True)
        assert (calls["cuLaunchKernel"], calls["cuMemcpy"], calls["waits"] > 0) == (4, 0, True)
        stats = x.device.memory_stats()
        assert (stats["peak_bytes_in_use"], stats["bytes_limit"]) == (8192, 4 << 30)
        print(x.device.device_kind, set(np.asarray(x).tolist()))
        try:
            jax.numpy.ones((1 << 16, 1 << 16))
        except jax.errors.JaxRuntimeError as error:
            print(str(error).split(":")[0])
    """
    assert run_on_stand_ins(script, EINLOOM_DEVICE="cuda") == "Stand-in 0 {31.0}\nRESOURCE_EXHAUSTED"


@pytest.mark.parametrize(("device", "cause"), [("gpu", "EINLOOM_DEVICE"), ("cuda", "cuda finds no device")])
def test_a_device_that_cannot_be_used_is_named(device, cause):
    script = """
        import jax
        try:
            jax.devices()
        except RuntimeError as error:
            print(error)
    """
    run = run_on_stand_ins if device == "cuda" else run_isolated
    assert cause in run(script, EINLOOM_DEVICE=device, STAND_IN_DEVICES="0")
