"""Convolution, pooling and attention."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from rows import Array, reals, row


def pytorch(name: str, **options: Any) -> Callable[..., Array]:
    """The function of this name in `torch.nn.functional`, on NumPy's arrays."""
    function = getattr(torch.nn.functional, name)
    return lambda *arrays: function(*map(torch.from_numpy, arrays), **options).numpy()


ATTENTION = "scaled_dot_product_attention"
QKV = reals(2, 3, 2), reals(2, 4, 2), reals(2, 4, 3)
MASK = np.array([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0]], bool)

ROWS = [
    row("conv 1d", pytorch("conv1d", stride=2, padding=1), reals(2, 2, 6), reals(3, 2, 3)),
    row("conv 2d", pytorch("conv2d", dilation=(2, 1), groups=2), reals(1, 4, 4, 3), reals(2, 2, 2, 2)),
    row("conv 3d", pytorch("conv3d", padding="same"), reals(1, 1, 2, 3, 3), reals(2, 1, 1, 3, 3)),
    row(
        "conv_transpose 1d",
        pytorch("conv_transpose1d", stride=3, padding=1, output_padding=2),
        reals(2, 2, 3),
        reals(2, 3, 2),
    ),
    row(
        "conv_transpose 2d",
        pytorch("conv_transpose2d", stride=2, dilation=(1, 2), groups=2),
        reals(1, 4, 2, 2),
        reals(4, 3, 2, 2),
    ),
    row(
        "conv_transpose 3d", pytorch("conv_transpose3d", padding=(0, 0, 2)), reals(1, 2, 1, 2, 5), reals(2, 1, 2, 2, 2)
    ),
    row("conv_transpose same", pytorch("conv_transpose1d", stride=2, padding=1), reals(1, 1, 3), reals(1, 2, 4)),
    row(
        "conv_transpose same, with gaps",
        pytorch("conv_transpose1d", stride=3, output_padding=1),
        reals(1, 1, 3),
        reals(1, 1, 2),
    ),
    row("max_pool 1d", pytorch("max_pool1d", kernel_size=2, stride=1, dilation=2), reals(2, 1, 6)),
    row("max_pool 2d", pytorch("max_pool2d", kernel_size=3, stride=2, padding=1), reals(1, 2, 4, 5)),
    row("max_pool 3d", pytorch("max_pool3d", kernel_size=2, ceil_mode=True), reals(1, 1, 3, 3, 3)),
    row("avg_pool 1d", pytorch("avg_pool1d", kernel_size=3, padding=1, count_include_pad=False), reals(1, 2, 7)),
    row("avg_pool 2d", pytorch("avg_pool2d", kernel_size=(2, 3), stride=1), reals(1, 2, 3, 4)),
    row("avg_pool 3d", pytorch("avg_pool3d", kernel_size=2), reals(1, 1, 2, 4, 3)),
    row("adaptive_avg_pool 1d", pytorch("adaptive_avg_pool1d", output_size=5), reals(1, 2, 3)),
    row("adaptive_avg_pool 2d", pytorch("adaptive_avg_pool2d", output_size=(3, 2)), reals(1, 2, 5, 4)),
    row("adaptive_avg_pool 3d", pytorch("adaptive_avg_pool3d", output_size=1), reals(2, 1, 2, 2, 3)),
    row("adaptive_max_pool", pytorch("adaptive_max_pool2d", output_size=(2, 3)), reals(1, 2, 4, 5)),
    row("attention", pytorch(ATTENTION), *QKV),
    row("attention, causal", pytorch(ATTENTION, is_causal=True, scale=0.3), *QKV),
    row("attention, masked", pytorch(ATTENTION), *QKV, MASK),
    row("attention, biased", pytorch(ATTENTION), *QKV, reals(3, 4)),
]
