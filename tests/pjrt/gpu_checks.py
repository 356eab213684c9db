"""What holds where EINLOOM_DEVICE names a GPU. `test_gpu.py` runs these on Mesa, and hardware can run them too."""

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback
from numpy.testing import assert_allclose, assert_array_equal

# They hold on any device.
from test_buffers import (  # noqa: F401
    test_arrays_move_to_and_from_xla,
    test_donation_spares_what_others_still_see,
    test_everything_is_on_einloom,
    test_narrow_arrays_are_arguments_and_results,
    test_numpy_arrays_are_taken_in_any_layout,
)

MEBIBYTE = np.ones(1 << 18, np.float32)


def bytes_in_use():
    return jax.devices()[0].memory_stats()["bytes_in_use"]


def test_arrays_take_the_devices_memory_until_they_are_deleted():
    before, x = bytes_in_use(), jax.device_put(MEBIBYTE)
    assert_array_equal(x, MEBIBYTE)
    assert (bytes_in_use() - before, x.device.device_kind != "einloom") == (1 << 20, True)
    x.delete()
    assert bytes_in_use() == before


def test_no_memory_is_shared_with_the_host():
    memory = np.ones(1016, np.float32)
    memory = memory[-memory.ctypes.data % 64 // 4 :][:1000]
    x = jax.device_put(memory, may_alias=True)
    memory[:] = 0
    assert np.asarray(x).sum() == np.from_dlpack(x).sum() == jax.device_put(x, may_alias=False).sum() == 1000
    with pytest.raises(jax.errors.JaxRuntimeError, match="gives out no address"):
        x.unsafe_buffer_pointer()
    with pytest.raises(BufferError):
        memoryview(x)


def test_a_donated_array_is_updated_in_place():
    step, x = jax.jit(lambda x: x.at[3].add(1), donate_argnums=0), jax.device_put(np.zeros(1 << 22, np.float32))
    peak, y = x.device.memory_stats()["peak_bytes_in_use"], step(step(x))
    assert (x.is_deleted(), np.asarray(y).sum()) == (True, 2)
    assert y.device.memory_stats()["peak_bytes_in_use"] < peak + (1 << 20)


def test_an_array_is_ready_once_it_has_been_waited_for():
    first = jnp.ones((256, 256)) @ jnp.ones((256, 256))
    second = (first + 1).block_until_ready()
    assert (first.is_ready(), second.is_ready(), second[0, 0]) == (True, True, 257)


def test_training_follows_xla(jit):
    def step(w, x, y):
        loss, slope = jax.value_and_grad(lambda w: jnp.mean((jnp.tanh(x @ w[0]) @ w[1] - y) ** 2))(w)
        return jax.tree.map(lambda w, slope: w - 0.1 * slope, w, slope), loss

    def trained(step):
        draw = np.random.default_rng(0).standard_normal
        *w, x, y = (jnp.asarray(draw(shape, np.float32)) for shape in ((8, 16), (16,), (32, 8), (32,)))
        for _ in range(20):
            w, loss = step(w, x, y)
        return loss

    with jax.default_device(jax.devices("cpu")[0]):
        expected = trained(jax.jit(step))
    assert_allclose(trained(jit(step, donate_argnums=0)), expected, rtol=1e-4)


def test_loops_branches_and_callbacks_run_in_order(jit):
    seen = []

    def step(n):
        io_callback(lambda n: seen.append(int(n)), None, n, ordered=True)
        tripled = jax.pure_callback(lambda n: np.asarray(n) * 3, jax.typeof(n), n)
        return jax.lax.cond(n % 2, lambda: tripled + 1, lambda: n // 2)

    assert jit(lambda n: jax.lax.while_loop(lambda n: n > 1, step, n))(jnp.int32(3)) == 1
    assert seen == [3, 10, 5, 16, 8, 4, 2]


def test_a_large_system_is_solved():
    a, x = np.random.default_rng(0).normal(size=(40, 40)) + 20 * np.eye(40), np.arange(40)
    assert_allclose(jnp.linalg.solve(a, a @ x), x, atol=1e-4)


def test_a_complex_factorisation_is_refused_and_runs_on_the_cpu():
    a = jnp.eye(40, dtype=jnp.complex64)
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"cholesky does not run on \w+: compute it on the cpu"):
        jnp.linalg.cholesky(a)
    assert_array_equal(jnp.linalg.cholesky(jax.device_put(a, jax.devices("cpu")[0])), np.eye(40))


def test_an_array_that_is_too_large_is_an_exception():
    # `wgpu` finds that it cannot bind the array before it tries to allocate it.
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"out of device memory|bindings"):
        jnp.ones((1 << 18, 1 << 18))
    assert jnp.ones(2).sum() == 2


def test_threads_share_the_device():
    function = jax.jit(lambda x: jnp.sum(x * x))
    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda n: function(np.full(100, n, np.int32)).block_until_ready().item(), range(100))
    assert list(sums) == [100 * n * n for n in range(100)]
