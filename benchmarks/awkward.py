"""Runs compare.py on other programs than its own, with extents that fit no vector or tile.

    python awkward.py [the arguments of compare.py]

The compiler must win by mechanism, so these should show the same lead.
"""

from collections.abc import Callable

import compare
import workloads
from ops import Ops, SimulationOps, Tensor
from workloads import Workload, labels, normal, weight


def batched_matmul() -> Workload:
    return Workload("dense", lambda ops, a, b: a @ b.swapaxes(1, 2), [normal(11, 197, 67), normal(11, 197, 67)])


def convolution() -> Workload:
    inputs = [normal(3, 37, 45, 45), normal(53, 37, 3, 3, scale=0.05), normal(53)]
    return Workload("dense", lambda ops, x, w, b: ops.relu(ops.conv(x, w, b)), inputs)


def attention() -> Workload:
    inputs = [normal(1, 11, 517, 48) for _ in range(3)]
    return Workload("dense", lambda ops, q, k, v: ops.causal_attention(q, k, v), inputs)


def gated_rms_norm() -> Workload:
    def function(ops: Ops, x: Tensor, gate: Tensor, gain: Tensor) -> Tensor:
        y = x * ops.gelu(gate)
        return y * ops.rsqrt((y * y).mean(-1)[:, None] + 1e-6) * gain

    return Workload("fused", function, [normal(1970, 517), normal(1970, 517), normal(517)])


def channel_norm() -> Workload:
    def function(ops: Ops, x: Tensor) -> Tensor:
        centred = x - x.mean((0, 2, 3))[:, None, None]
        return centred * ops.rsqrt((centred * centred).mean((0, 2, 3)) + 1e-5)[:, None, None]

    return Workload("fused", function, [normal(19, 43, 37, 37)])


def soft_assignment() -> Workload:
    def function(ops: Ops, points: Tensor, centres: Tensor) -> Tensor:
        offset = points[:, None, :] - centres[None, :, :]
        return ops.softmax(-(offset * offset).sum(-1))

    return Workload("fused", function, [normal(5170, 11), normal(197, 11)])


def wave() -> Workload:
    def function(ops: SimulationOps, height: Tensor, speed: Tensor) -> Tensor:
        def step(state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            height, speed = state
            pull = sum(ops.roll(height, shift, axis) for shift in (1, -1) for axis in (0, 1)) - 4 * height
            speed = speed + 0.1 * (pull - ops.sin(height))
            return height + 0.1 * speed, speed

        return ops.repeat(50, step, (height, speed))[0]

    return Workload("science", function, [workloads.rng.random((197, 131)) for _ in range(2)], peers=("xla",))


def small_cnn() -> Workload:
    def loss(ops: Ops, parameters: list[Tensor], x: Tensor, y: Tensor) -> Tensor:
        w1, b1, w2, b2, w3, b3 = parameters
        x = ops.relu(ops.conv(x, w1, b1))
        x = ops.max_pool(ops.relu(ops.conv(x, w2, b2)))
        return ops.cross_entropy(x.reshape(23, -1) @ w3 + b3, y)

    parameters = [normal(19, 3, 3, 3, scale=0.2), normal(19, scale=0.01)]
    parameters += [normal(45, 19, 3, 3, scale=0.08), normal(45, scale=0.01)]
    parameters += [weight(45 * 11 * 11, 11), normal(11, scale=0.01)]
    return Workload("train", loss, [normal(23, 3, 22, 22), labels(11, 23)], parameters)


AWKWARD: dict[str, Callable[[], Workload]] = {
    "matmul_517": lambda: workloads.matmul(517, 197, 1031),
    "batched_matmul": batched_matmul,
    "conv_45": convolution,
    "attention_517": attention,
    "softmax_197": lambda: Workload("fused", lambda ops, x: ops.softmax(x), [normal(11, 517, 197)]),
    "gated_rms_norm": gated_rms_norm,
    "channel_norm": channel_norm,
    "soft_assignment": soft_assignment,
    "wave": wave,
    "train_mlp_197": lambda: workloads.mlp(197, 517, 311, 97, 11),
    "train_cnn_22": small_cnn,
    "train_gpt_67": lambda: workloads.gpt(batch=5, length=67, width=132, heads=3, layers=3, vocabulary=197),
}

if __name__ == "__main__":
    workloads.WORKLOADS.clear()
    workloads.WORKLOADS.update(AWKWARD)
    # Each measurement starts this file again, in a process of its own.
    compare.__file__ = __file__
    compare.main()
