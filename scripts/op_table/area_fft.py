"""Fourier transforms."""

from typing import Literal

import numpy as np
import torch
from numpy import fft

from rows import Array, complexes, f32, integers, positives, reals, row

NORMS: list[Literal["backward", "ortho", "forward"]] = ["backward", "ortho", "forward"]


def stft(x: Array, window: Array, hop: int, *, center: bool) -> Array:
    """PyTorch's, with the frames before the frequencies."""
    signal, weights = torch.from_numpy(x), torch.from_numpy(window)
    return torch.stft(signal, len(window), hop, window=weights, center=center, return_complex=True).mT.numpy()


def istft(z: Array, window: Array, hop: int, *, center: bool) -> Array:
    """Its inverse, which is complex if `z` has every frequency."""
    spectra, weights, is_whole = torch.from_numpy(z).mT, torch.from_numpy(window), z.shape[-1] == len(window)
    return torch.istft(spectra, len(window), hop, window=weights, center=center, return_complex=is_whole).numpy()


ROWS = [
    row("fft", lambda z: [fft.fft(z, axis=0, norm=norm) for norm in NORMS], complexes(3, 2)),
    row("ifft", lambda z: [fft.ifft(z, norm=norm) for norm in NORMS], complexes(5)),
    row("fft of reals", fft.fftn, reals(2, 3)),
    row("fft of integers", lambda x: fft.fft(x).astype(np.complex64), integers(4)),
    row("fftn resized", lambda z: fft.fftn(z, (4, 2), (2, 0)), complexes(3, 2, 2)),
    row("ifftn", fft.ifftn, complexes(2, 11)),
    row("rfft", lambda x: [fft.rfft(x, points) for points in (1, 2, 5, 6)], reals(2, 5)),
    row("rfft in f32", lambda x: fft.irfft(fft.rfft(x) * 2), f32(1, 2, -3, 0.5, 7, 2)),
    row("rfftn", lambda x: fft.rfftn(x, axes=(1, 0), norm="ortho"), reals(4, 3)),
    row("irfft", lambda z: [fft.irfft(z, points) for points in (None, 1, 5, 8)], complexes(2, 3)),
    row("irfftn", lambda z: (fft.irfftn(z), fft.irfftn(z, (2, 5), (1, 0), "forward")), complexes(3, 3)),
    row("hfft", lambda z: [fft.hfft(z, 5, norm=norm) for norm in NORMS], complexes(3)),
    row("ihfft", lambda x: [fft.ihfft(x, norm=norm) for norm in NORMS], reals(4)),
    row("fftfreq", lambda: (fft.fftfreq(5, 0.1), fft.fftfreq(4).astype(np.float32), fft.rfftfreq(5, 2))),
    row("fftshift", lambda x: (fft.fftshift(x), fft.ifftshift(x, 1)), reals(2, 5)),
    row("stft", lambda x, window: stft(x, window, 2, center=False), reals(2, 9), positives(4)),
    row("stft centered, two-sided", lambda z, window: stft(z, window, 3, center=True), complexes(7), positives(5)),
    row("istft", lambda z, window: istft(z, window, 2, center=True), complexes(2, 3, 3), positives(4)),
    row("istft two-sided", lambda z, window: istft(z, window, 2, center=False), complexes(3, 3), positives(3)),
]
