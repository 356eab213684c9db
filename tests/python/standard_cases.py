"""For each function of the Array API standard, a way to draw random arguments that it is defined on."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

BOOL = ("bool",)
SIGNED = ("int8", "int16", "int32", "int64")
INTEGER = (*SIGNED, "uint8", "uint16", "uint32", "uint64")
FLOAT = ("float32", "float64")
COMPLEX = ("complex64", "complex128")
REAL, INEXACT = INTEGER + FLOAT, FLOAT + COMPLEX
NUMERIC = REAL + COMPLEX
EVERY = BOOL + NUMERIC
SPECIAL = (0.0, -0.0, 1.0, -1.0, 0.5, 2.0, math.inf, -math.inf, math.nan)

Call = tuple[tuple[Any, ...], dict[str, Any]]


def call(*args: Any, **kwargs: Any) -> Call:
    return args, kwargs


class Draw:
    """Random arguments, as NumPy's arrays and dtypes."""

    def __init__(self, seed: list[int]) -> None:
        self.rng = np.random.default_rng(seed)

    def int(self, low: int, high: int) -> Any:
        return int(self.rng.integers(low, high + 1))

    def pick(self, *choices: Any) -> Any:
        return choices[self.int(0, len(choices) - 1)]

    def flag(self) -> bool:
        return self.pick(False, True)

    def dtype(self, names: tuple[str, ...]) -> Any:
        return np.dtype(self.pick(*names))

    def shape(self, rank: Any = 0, least: Any = 0, most: Any = 3) -> tuple[Any, ...]:
        """At least `rank` axes. Now and then one is empty, or longer than a vector."""
        extents = [self.int(1, 4) for _ in range(self.int(rank, max(rank, most)))]
        if extents and self.int(0, 2) == 0:
            extents[self.int(0, len(extents) - 1)] = self.pick(least, 9, 17)
        return tuple(extents)

    def array(self, names: tuple[str, ...] = EVERY, shape: Any = None, special: bool = False, low: Any = -9) -> Any:
        dtype, shape = self.dtype(names), self.shape() if shape is None else shape
        if dtype.kind == "b":
            return np.asarray(self.rng.random(shape) < 0.5)
        if dtype.kind in "iu":
            return np.asarray(self.rng.integers(max(low, np.iinfo(dtype).min), 10, shape)).astype(dtype)
        values = np.asarray(self.rng.normal(0, 2, shape))
        if dtype.kind == "c":
            values = values + 1j * self.rng.normal(0, 2, shape)
        elif special:
            values = np.where(self.rng.random(shape) < 0.3, self.rng.choice(SPECIAL, shape), values)
        return np.asarray(values).astype(dtype)

    def ties(self, names: tuple[str, ...], shape: Any) -> Any:
        """An array with few distinct values."""
        return np.asarray(self.rng.integers(0, 4, shape)).astype(self.dtype(names))

    def kin(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """Some of these dtypes, any two of which the standard promotes."""
        families = [BOOL, (*SIGNED, "uint8", "uint16", "uint32"), INTEGER[4:], INEXACT]
        return self.pick(*filter(None, (tuple(name for name in family if name in names) for family in families)))

    def within(self, shape: tuple[Any, ...]) -> tuple[Any, ...]:
        """A shape that broadcasts to `shape`."""
        return tuple(self.pick(extent, extent, 1) for extent in shape[self.int(0, len(shape)) :])

    def pair(self, names: tuple[str, ...], special: bool = True, low: Any = -9) -> list[Any]:
        """Two operands that broadcast and promote, of which one may be a Python number."""
        kin, shape = self.kin(names), self.shape()
        pair = [self.array(kin, shape, special), self.array(kin, self.within(shape), special, low)]
        if self.int(0, 3) == 0:
            side = self.int(0, 1)
            pair[side] = self.array((pair[1 - side].dtype.name,), (), low=low if side else -9).item()
        return pair

    def axis(self, x: Any) -> Any:
        return self.int(-x.ndim, x.ndim - 1)

    def distinct(self, rank: Any, count: Any = None) -> tuple[Any, ...]:
        chosen = self.rng.permutation(rank)[: self.int(0, rank) if count is None else count]
        return tuple(int(axis) - self.pick(0, rank) for axis in chosen)

    def axes(self, x: Any) -> Any:
        return self.pick(None, self.distinct(x.ndim), self.axis(x) if x.ndim else None)

    def matrices(self, rows: Any = None, columns: Any = None, names: tuple[str, ...] = INEXACT) -> Any:
        return self.array(names, (*self.shape(0, 1, 1), rows or self.int(1, 4), columns or self.int(1, 4)))

    def definite(self) -> Any:
        """Well-conditioned Hermitian matrices."""
        x = self.matrices(order := self.int(1, 4), order)
        return (x @ x.conj().mT / 8 + np.eye(order)).astype(x.dtype)

    def invertible(self) -> Any:
        x = self.matrices(order := self.int(1, 4), order)
        return (x / 4 + 3 * np.eye(order)).astype(x.dtype)


Case = Callable[[Draw], Call]
CASES: dict[str, Case] = {}


def cases(names: str, case: Case) -> None:
    CASES.update(dict.fromkeys(names.split(), case))


def on(names: tuple[str, ...], rest: Callable[[Draw, Any], Call], rank: int = 0, least: int = 0) -> Case:
    """An array, followed by what `rest` draws for it."""

    def case(d: Draw) -> Call:
        x = d.array(names, d.shape(rank, least))
        args, kwargs = rest(d, x)
        return (x, *args), kwargs

    return case


def unary(names: tuple[str, ...]) -> Case:
    return lambda d: call(d.array(names, special=True))


def binary(names: tuple[str, ...], special: bool = True, low: int = -9) -> Case:
    return lambda d: call(*d.pair(names, special, low))


def reduction(names: tuple[str, ...], least: int = 0) -> Case:
    return on(names, lambda d, x: call(axis=d.axes(x), keepdims=d.flag()), least=least)


cases("acos acosh asin asinh atan atanh cos cosh exp expm1 log log10 log1p log2", unary(INEXACT))
cases("reciprocal sin sinh sqrt tan tanh", unary(INEXACT))
cases("abs conj isfinite isinf isnan negative positive real round sign square", unary(NUMERIC))
cases("ceil floor trunc", unary(REAL))
cases("imag", unary(COMPLEX))
cases("signbit", unary(FLOAT))
cases("bitwise_invert", unary(BOOL + INTEGER))
cases("logical_not", unary(BOOL))
cases("add subtract", binary(NUMERIC))
cases("multiply", lambda d: call(*d.pick(d.pair(REAL), d.pair(INEXACT, False))))
cases("divide", lambda d: call(*d.pick(d.pair(FLOAT), d.pair(INEXACT, False))))
cases("pow", lambda d: call(*d.pick(d.pair(REAL, low=0), d.pair(INEXACT, False))))
cases("floor_divide", binary(REAL, special=False, low=1))
cases("remainder", binary(REAL, low=1))
cases("equal not_equal", binary(EVERY))
cases("greater greater_equal less less_equal maximum minimum", binary(REAL))
cases("atan2 copysign hypot logaddexp nextafter", binary(FLOAT))
cases("bitwise_and bitwise_or bitwise_xor", binary(BOOL + INTEGER))
cases("bitwise_left_shift bitwise_right_shift", binary(INTEGER, low=0))
cases("logical_and logical_or logical_xor", binary(BOOL))
cases("clip", on(REAL, lambda d, x: call(d.pick(None, 1, d.ties((x.dtype.name,), d.within(x.shape))), d.pick(None, 5))))

cases("zeros ones empty", lambda d: call(d.pick(d.shape(), 3), dtype=d.dtype(EVERY)))
cases("zeros_like ones_like empty_like", on(EVERY, lambda d, x: call(dtype=d.pick(None, d.dtype(EVERY)))))
cases("full", lambda d: call(d.shape(), (x := d.array(shape=())).item(), dtype=x.dtype))
cases("full_like", on(NUMERIC, lambda d, x: call(d.int(0, 9), dtype=d.pick(None, d.dtype(NUMERIC)))))
cases("asarray", lambda d: call((x := d.array(shape=d.shape(0, 1))).tolist(), dtype=x.dtype))
cases("from_dlpack", lambda d: call(d.array()))
cases(
    "arange",
    lambda d: d.pick(
        call(d.int(0, 20), dtype=d.dtype(REAL)),
        call(d.int(-9, 9), d.int(-9, 9), d.pick(-3, -1, 1, 2), dtype=d.pick(None, d.dtype(SIGNED + FLOAT))),
        call(d.int(-9, 9) / 4, d.int(-9, 9), d.pick(-0.75, 0.25), dtype=d.dtype(FLOAT)),
    ),
)
cases(
    "linspace",
    lambda d: call((x := d.array(INEXACT, ())).item(), d.int(-9, 9), d.int(0, 9), dtype=x.dtype, endpoint=d.flag()),
)
cases("eye", lambda d: call(d.int(0, 5), d.pick(None, d.int(0, 5)), k=d.int(-5, 5), dtype=d.dtype(EVERY)))
cases("meshgrid", lambda d: call(*(d.array(FLOAT[:1], (n,)) for n in d.shape()), indexing=d.pick("xy", "ij")))
cases("tril triu", on(EVERY, lambda d, x: call(k=d.int(-4, 4)), rank=2))

cases("astype", lambda d: call(d.ties(BOOL + REAL, d.shape()), d.dtype(EVERY)))
cases("can_cast", lambda d: call(d.dtype(kin := d.kin(EVERY)), d.dtype(kin)))
cases("result_type", lambda d: call(d.array(kin := d.kin(NUMERIC)), d.dtype(kin), *d.pick((), (1,))))
cases("finfo", lambda d: call(d.pick(d.dtype(INEXACT), d.array(INEXACT))))
cases("iinfo", lambda d: call(d.pick(d.dtype(INTEGER), d.array(INTEGER))))
KINDS = ("bool", "signed integer", "unsigned integer", "integral", "real floating", "complex floating", "numeric")
cases("isdtype", lambda d: call(d.dtype(EVERY), d.pick(*KINDS, (d.pick(*KINDS), d.dtype(EVERY)))))


def joined(d: Draw) -> Call:
    kin, shape = d.kin(EVERY), d.shape(1)
    axis = d.int(0, len(shape) - 1)
    shapes = [(*shape[:axis], d.int(0, 3), *shape[axis + 1 :]) for _ in range(d.int(1, 3))]
    return call([d.array(kin, each) for each in shapes], axis=d.pick(None, axis, axis - len(shape)))


def repeated(d: Draw, x: Any) -> Call:
    axis = d.pick(None, d.axis(x))
    return call(d.pick(d.int(0, 3), d.ties(SIGNED, (x.size if axis is None else x.shape[axis],))), axis=axis)


def positions_along(d: Draw, x: Any) -> Call:
    shape, axis = list(x.shape), d.axis(x)
    shape[axis] = d.int(0, 5)
    return call(d.rng.integers(-x.shape[axis], x.shape[axis], shape), axis=axis)


cases("concat", joined)
cases("stack", lambda d: call([x := d.array(), d.array((x.dtype.name,), x.shape)], axis=d.int(-x.ndim - 1, x.ndim)))
cases("unstack", on(EVERY, lambda d, x: call(axis=d.axis(x)), rank=1))
cases("broadcast_to", lambda d: call(d.array(shape=d.within(shape := d.shape())), shape))
cases("broadcast_shapes", lambda d: call(d.within(shape := d.shape()), d.within(shape), d.within(shape)))
cases("broadcast_arrays", lambda d: call(d.array(shape=d.within(shape := d.shape())), d.array(shape=d.within(shape))))
cases("expand_dims", on(EVERY, lambda d, x: call(axis=d.pick(d.int(-x.ndim - 1, x.ndim), d.distinct(x.ndim + 2, 2)))))
cases("squeeze", lambda d: call(d.array(shape=(1, d.int(0, 3), 1)), axis=d.pick(0, -1, (0, 2), ())))
cases("flip", on(EVERY, lambda d, x: call(axis=d.axes(x))))
cases("moveaxis", on(EVERY, lambda d, x: call(axes := d.distinct(x.ndim), d.distinct(x.ndim, len(axes))), rank=1))
cases("permute_dims", on(EVERY, lambda d, x: call(d.distinct(x.ndim, x.ndim))))
cases("reshape", on(EVERY, lambda d, x: call(d.pick(x.shape[::-1], (-1,), (1, x.size)))))
cases("repeat", on(EVERY, repeated, rank=1))
cases("roll", on(EVERY, lambda d, x: d.pick(call(d.int(-9, 9), axis=d.axes(x)), call((1, -2), axis=(0, -1))), rank=1))
cases("tile", on(EVERY, lambda d, x: call(tuple(d.int(0, 2) for _ in range(d.int(0, 3))))))
cases("take", on(EVERY, lambda d, x: call(d.rng.integers(-2, 2, d.int(0, 5)) // 2, axis=d.axis(x)), rank=1, least=1))
cases("take_along_axis", on(EVERY, positions_along, rank=1, least=1))

cases("all any count_nonzero", reduction(EVERY))
cases("max min", reduction(REAL, least=1))
cases("mean", reduction(INEXACT))
cases("sum prod", on(NUMERIC, lambda d, x: call(axis=d.axes(x), keepdims=d.flag(), dtype=d.pick(None, x.dtype))))
cases("std var", on(FLOAT, lambda d, x: call(axis=d.axes(x), keepdims=d.flag(), correction=d.pick(0, 0.5)), least=1))
cases("cumulative_sum cumulative_prod", on(NUMERIC, lambda d, x: call(axis=d.axis(x), include_initial=d.flag()), 1))
cases("diff", on(NUMERIC, lambda d, x: call(axis=d.axis(x), n=d.int(1, 3), append=d.pick(None, x), prepend=x), 1))
cases(
    "argmax argmin",
    lambda d: call(x := d.ties(REAL, d.shape(1, 1)), axis=d.pick(None, d.axis(x)), keepdims=d.flag()),
)
cases("sort argsort", lambda d: call(x := d.ties(REAL, d.shape(1)), axis=d.axis(x), descending=d.flag()))
cases("nonzero", lambda d: call(d.ties(EVERY, d.shape(1))))
cases("unique_all unique_counts unique_inverse unique_values", lambda d: call(d.ties(EVERY, d.shape())))
cases("where", lambda d: call(d.array(BOOL, d.pick((), (2, 1, 1, 1))), *d.pair(EVERY)))
cases("isin", lambda d: call(d.ties(kin := d.kin(INTEGER), d.shape()), d.ties(kin, d.shape(0, 0, 1))))


def searched(d: Draw) -> Call:
    x = d.ties(REAL, d.shape(1, 0, 1))
    values, side = d.ties((x.dtype.name,), d.shape()), d.pick("left", "right")
    return d.pick(call(np.sort(x), values, side=side), call(x, values, side=side, sorter=np.argsort(x)))


def multiplied(d: Draw) -> Call:
    kin, batch, inner = d.kin(NUMERIC), d.shape(0, 1, 2), d.int(0, 5)
    left, right = d.pick((inner,), (*batch, 3, inner)), d.pick((inner,), (*d.within(batch), inner, 2))
    return call(d.array(kin, left), d.array(kin, right))


cases("searchsorted", searched)
cases("matmul linalg.matmul", multiplied)
cases("matrix_transpose linalg.matrix_transpose", on(EVERY, lambda d, x: call(), rank=2))
cases(
    "tensordot linalg.tensordot",
    lambda d: call(
        d.array(kin := d.kin(NUMERIC), (2, 3, 3)), d.array(kin, (3, 3, 2)), axes=d.pick(0, 1, 2, ([0, -1], [2, 0]))
    ),
)
cases("vecdot linalg.vecdot", on(NUMERIC, lambda d, x: call(d.array((x.dtype.name,), x.shape), axis=-d.int(1, 2)), 2))
cases("linalg.cross", lambda d: call(x := d.matrices(3, 3, NUMERIC), x[..., ::-1, ::-1], axis=-d.int(1, 2)))
cases("linalg.outer", lambda d: call(d.array(kin := d.kin(NUMERIC), (3,)), d.array(kin, (d.int(0, 9),))))
cases("linalg.diagonal linalg.trace", on(NUMERIC, lambda d, x: call(offset=d.int(-4, 4)), rank=2))
cases("linalg.cholesky", lambda d: call(d.definite(), upper=d.flag()))
cases("linalg.eigh linalg.eigvalsh", lambda d: call(d.definite()))
cases("linalg.det linalg.slogdet linalg.inv linalg.eig linalg.eigvals", lambda d: call(d.invertible()))
cases("linalg.matrix_power", lambda d: call(d.invertible(), d.int(-3, 3)))
cases("linalg.solve", lambda d: call(x := d.invertible(), d.array(INEXACT, (x.shape[-1], *d.pick((), (2,))))))
cases("linalg.qr", lambda d: call(d.matrices(), mode=d.pick("reduced", "complete")))
cases("linalg.svd", lambda d: call(d.matrices(), full_matrices=d.flag()))
cases("linalg.svdvals", lambda d: call(d.matrices()))
cases("linalg.pinv linalg.matrix_rank", lambda d: d.pick(call(d.invertible()[..., :2]), call(d.matrices(), rtol=0.3)))
cases(
    "linalg.matrix_norm",
    lambda d: call(d.matrices(), keepdims=d.flag(), ord=d.pick("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)),
)
cases(
    "linalg.vector_norm",
    on(INEXACT, lambda d, x: call(axis=d.axes(x), keepdims=d.flag(), ord=d.pick(0, 1, 2, 3, -1, math.inf)), least=1),
)


def one_axis(names: tuple[str, ...]) -> Case:
    def rest(d: Draw, x: Any) -> Call:
        axis, norm = d.axis(x), d.pick("backward", "ortho", "forward")
        return call(n=d.pick(d.int(1, 9), None if x.shape[axis] > 1 else 2), axis=axis, norm=norm)

    return on(names, rest, rank=1, least=1)


def several_axes(names: tuple[str, ...]) -> Case:
    def case(d: Draw) -> Call:
        x, axes = d.array(names, (d.int(2, 5), d.int(2, 5), d.int(2, 5))), d.distinct(3, d.int(1, 3))
        lengths = [d.pick(-1, d.int(1, 6)) for _ in axes]
        return call(
            x, norm=d.pick("backward", "ortho", "forward"), **d.pick({}, {"axes": axes}, {"axes": axes, "s": lengths})
        )

    return case


cases("fft.fft fft.ifft fft.irfft fft.hfft", one_axis(COMPLEX))
cases("fft.rfft fft.ihfft", one_axis(FLOAT))
cases("fft.fftn fft.ifftn fft.irfftn", several_axes(COMPLEX))
cases("fft.rfftn", several_axes(FLOAT))
cases("fft.fftfreq fft.rfftfreq", lambda d: call(d.int(1, 9), d=d.pick(1.0, 0.25), dtype=d.dtype(FLOAT)))
cases("fft.fftshift fft.ifftshift", on(INEXACT, lambda d, x: call(axes=d.pick(None, d.axis(x), [0])), rank=1, least=1))
