"""Resizing, and sampling at a grid."""

from collections.abc import Callable

import numpy as np

from area_windows import pytorch
from rows import Array, integers, reals, row


def resize(mode: str, **options: object) -> Callable[..., Array]:
    """PyTorch's `interpolate`."""
    return pytorch("interpolate", mode=mode, **options)


def sample(mode: str, *, align_corners: bool) -> Callable[..., list[Array]]:
    """PyTorch's `grid_sample`, with each border."""
    return lambda x, grid: [
        pytorch("grid_sample", mode=mode, padding_mode=border, align_corners=align_corners)(x, grid)
        for border in ("zeros", "border", "reflection")
    ]


def sample_line(x: Array, points: Array) -> Array:
    """A line, at points that are counted in cells."""
    return np.interp(points[None, ..., 0], np.arange(x.size), x.ravel())


ROWS = [
    row("nearest", resize("nearest-exact", size=(7, 2)), reals(1, 2, 3, 5)),
    row("nearest, from the starts", resize("nearest", size=(7, 3)), reals(1, 1, 3, 5)),
    row("nearest, at whole scales", lambda x: x.repeat(3, 0)[:, 1::2], integers(2, 6)),
    row("linear 1d", resize("linear", size=7), reals(2, 1, 3)),
    row("linear 2d, by corners", resize("bilinear", size=(5, 1), align_corners=True), reals(1, 2, 3, 4)),
    row("linear 3d", resize("trilinear", size=(3, 2, 3)), reals(1, 1, 2, 3, 3)),
    row("linear, by scales", resize("bilinear", scale_factor=(1.5, 0.7)), reals(1, 1, 3, 5)),
    row("linear, along named axes", lambda x: resize("bilinear", size=(2, 4))(x.T[None])[0].T, reals(3, 5, 2)),
    row("linear, antialiased", resize("bilinear", size=(2, 5), antialias=True), reals(1, 1, 7, 3)),
    row("linear, at positions", lambda x: np.interp([2.5, -4, 0.25], np.arange(4), x), reals(4)),
    row("cubic", resize("bicubic", size=(5, 3)), reals(1, 1, 3, 5)),
    row("cubic, antialiased", resize("bicubic", size=(3, 4), antialias=True), reals(1, 1, 8, 3)),
    row("grid nearest", sample("nearest", align_corners=False), reals(2, 2, 3, 3), reals(2, 1, 3, 2)),
    row("grid linear", sample("bilinear", align_corners=False), reals(2, 2, 3, 2), reals(2, 2, 2, 2)),
    row("grid linear 3d", sample("bilinear", align_corners=True), reals(1, 1, 2, 3, 2), reals(1, 1, 2, 2, 3)),
    row("grid cubic", sample("bicubic", align_corners=False), reals(1, 1, 3, 3), reals(1, 2, 2, 2)),
    row("grid cubic, by corners", sample("bicubic", align_corners=True), reals(1, 1, 1, 3), reals(1, 1, 4, 2)),
    row("grid in cells", sample_line, reals(1, 1, 3), reals(1, 5, 1, low=-1, high=3)),
]
