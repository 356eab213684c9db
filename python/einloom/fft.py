"""Discrete Fourier transforms."""

from collections.abc import Sequence
from typing import Literal, Protocol, TypeAlias

from ._array import Array, DTypeLike, named, placed
from ._core import apply
from ._dtypes import given_or

__all__ = [
    "fft", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifftn", "ifftshift", "ihfft", "irfft", "irfftn", "rfft",
    "rfftfreq", "rfftn",
]  # fmt: skip

_Norm: TypeAlias = Literal["backward", "ortho", "forward"]
_Numbers: TypeAlias = Sequence[int] | None


class _OneAxis(Protocol):
    def __call__(self, x: Array, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Array: ...


class _SeveralAxes(Protocol):
    def __call__(
        self, x: Array, /, *, s: _Numbers = None, axes: _Numbers = None, norm: _Norm = "backward"
    ) -> Array: ...


def _one_axis(name: str, doc: str) -> _OneAxis:
    def function(x: Array, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Array:
        return apply(name, x, n, axis, norm)

    return named(function, name, doc)


def _several_axes(name: str) -> _SeveralAxes:
    def function(x: Array, /, *, s: _Numbers = None, axes: _Numbers = None, norm: _Norm = "backward") -> Array:
        if s is not None:
            axes = list(range(-len(s), 0)) if axes is None else axes
            if len(s) != len(axes) or not all(-x.ndim <= axis < x.ndim for axis in axes):
                raise ValueError(f"{name}n: the lengths {s} and the axes {axes} do not suit {x.shape}")
            # A length of -1 takes the whole axis.
            s = [x.shape[axis] if length == -1 else length for length, axis in zip(s, axes, strict=True)]
        return apply(name, x, s, axes, norm)

    return named(function, f"{name}n", f"`{name}` over several axes, or all.")


fft = _one_axis("fft", "The spectrum of a signal.")
ifft = _one_axis("ifft", "The inverse of `fft`.")
rfft = _one_axis("rfft", "The first `n // 2 + 1` frequencies of a real signal's spectrum.")
irfft = _one_axis("irfft", "The inverse of `rfft`.")
hfft = _one_axis("hfft", "The real spectrum of a Hermitian signal, given its first half.")
ihfft = _one_axis("ihfft", "The inverse of `hfft`.")
fftn = _several_axes("fft")
ifftn = _several_axes("ifft")
rfftn = _several_axes("rfft")
irfftn = _several_axes("irfft")


def fftfreq(n: int, /, *, d: float = 1.0, dtype: DTypeLike | None = None, device: str | None = None) -> Array:
    """The frequency of each element that `fft` makes of `n` samples, `d` apart."""
    return placed(apply("fftfreq", n, d, given_or(dtype)), device)


def rfftfreq(n: int, /, *, d: float = 1.0, dtype: DTypeLike | None = None, device: str | None = None) -> Array:
    """As `fftfreq`, for `rfft`."""
    return placed(apply("rfftfreq", n, d, given_or(dtype)), device)


def fftshift(x: Array, /, *, axes: int | _Numbers = None) -> Array:
    """Moves the frequency of zero from the start of these axes to their middle."""
    return apply("fftshift", x, axes)


def ifftshift(x: Array, /, *, axes: int | _Numbers = None) -> Array:
    """The inverse of `fftshift`."""
    return apply("ifftshift", x, axes)
