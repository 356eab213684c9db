"""Fits the polynomials of the maths functions, and prints them as Rust. Needs mpmath.

python scripts/fit_maths.py | rustfmt > crates/maths/src/tables.rs
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any

from mpmath import mp

Real = Any
NODES = 160
SINGLE, DOUBLE = 24, 53
mp.prec = 400


@dataclass(frozen=True)
class Fit:
    """A polynomial `P(v)`, such that `offset + factor * P(v)` is close to `exact`."""

    name: str
    doc: str
    interval: tuple[float, float]
    # From a point of the interval to (v, offset, factor, exact).
    form: Callable[[Real], tuple[Real, Real, Real, Real]]
    # The relative error to allow, in units of the type's rounding error.
    tolerance: float = 0.2
    # Where f32 needs less of the interval.
    single_end: float | None = None
    # For f32 and f64, what to expand around, so that the terms do not cancel.
    centres: tuple[float, float] = (0.0, 0.0)


def rounded(value: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +value


def coefficients(fit: Fit, bits: int) -> list[Real]:
    """The shortest polynomial that meets the tolerance, by least squares on Chebyshev nodes."""
    start, end = fit.interval
    if bits == SINGLE and fit.single_end is not None:
        end = fit.single_end
    angles = (mp.pi * (2 * k + 1) / (4 * NODES) for k in range(NODES))
    forms = (fit.form(start + (end - start) * mp.sin(angle) ** 2) for angle in angles)
    centre = fit.centres[bits == DOUBLE]
    rows = [(v - centre, factor / exact, 1 - offset / exact) for v, offset, factor, exact in forms]
    moments = [mp.fsum(w * w * v**k for v, w, _ in rows) for k in range(80)]
    targets = [mp.fsum(w * y * v**k for v, w, y in rows) for k in range(40)]

    def solve(fixed: list[Real], terms: int) -> list[Real]:
        free = range(len(fixed), terms)
        matrix = [[moments[i + j] for j in free] for i in free]
        right = [targets[i] - mp.fdot(fixed, moments[i:]) for i in free]
        return list(mp.lu_solve(matrix, right))

    def error(terms: int) -> Real:
        highest_first = solve([], terms)[::-1]
        return max(abs(w * mp.polyval(highest_first, v) - y) for v, w, y in rows)

    terms = next(n for n in count(2) if error(n) * 2**bits <= fit.tolerance)
    # Round one at a time, so that the later ones make up for it.
    fixed: list[Real] = []
    while len(fixed) < terms:
        fixed.append(rounded(solve(fixed, terms)[0], bits))
    return fixed


def odd(function: Callable[[Real], Real]) -> Callable[[Real], Any]:
    return lambda x: (x * x, x, x**3, function(x))


def erf_tail(x: Real) -> tuple[Real, Real, Real, Real]:
    """`1 - e^P`, to first order in the error of `P`."""
    rest = mp.erfc(x)
    return x, 1 - rest + rest * mp.log(rest), -rest, 1 - rest


def scaled_erfc(t: Real) -> tuple[Real, Real, Real, Real]:
    x = 3 * t / (1 - t)
    return t, 1, t, (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def erf_inv_middle(w: Real) -> tuple[Real, Real, Real, Real]:
    x = mp.sqrt(-mp.expm1(-w))
    return w, x, x, mp.erfinv(x)


FITS = [
    Fit(
        "EXP",
        "`e^r = 1 + r + r² P(r)`, for `|r| ≤ ln 2 / 2`.",
        (-0.3467, 0.3467),
        lambda r: (r, 1 + r, r * r, mp.exp(r)),
    ),
    Fit(
        "LOG",
        "`2 atanh s = 2s + s³ P(s²)`, for `|s| ≤ 3 - √8`.",
        (0, 0.1716),
        lambda s: (s * s, 2 * s, s**3, 2 * mp.atanh(s)),
    ),
    Fit(
        "TANH",
        "`tanh r = r + r³ P(r²)`, for `|r| ≤ ln 2 / 2`.",
        (0, 0.3467),
        odd(mp.tanh),
    ),
    Fit(
        "PRECISE_LOG",
        "`2 atanh s = 2s + 2s³/3 + s⁵ P(s²)`, for `|s| ≤ 3 - √8`, with ten bits to spare.",
        (0, 0.1716),
        lambda s: (s * s, 2 * s + 2 * s**3 / 3, s**5, 2 * mp.atanh(s)),
        tolerance=0.2 / 1024,
    ),
    Fit(
        "SIN",
        "`sin r = r + r³ P(r²)`, for `|r|` up to a little over `π/4`.",
        (0, 0.792),
        odd(mp.sin),
    ),
    Fit(
        "COS",
        "`cos r = 1 + r² P(r²)`, for `|r|` up to a little over `π/4`.",
        (0, 0.792),
        lambda r: (r * r, 1, r * r, mp.cos(r)),
    ),
    Fit("ATAN", "`atan q = q + q³ P(q²)`, for `|q| ≤ 1`.", (0, 1), odd(mp.atan)),
    Fit(
        "ERF",
        "`erf x = x + x P(x²)`, for `|x| ≤ 1`.",
        (0, 1),
        lambda x: (x * x, x, x, mp.erf(x)),
    ),
    Fit(
        "ERF_TAIL",
        "`erf x = 1 - e^P(x)`, from 1 to 4 in `f32`, and to 6 in `f64`.",
        (1, 6),
        erf_tail,
        single_end=4,
        centres=(1.0, 1.0),
    ),
    Fit(
        "ERFC",
        "`(1 + 2x) e^x² erfc x = 1 + t P(t)` with `t = x / (x + 3)`, from 0 to 11 in `f32`, and to 28 in `f64`.",
        (0, 28 / 31),
        scaled_erfc,
        single_end=11 / 14,
        centres=(0.25, 0.5),
    ),
    Fit(
        "ERF_INV",
        "`erf⁻¹ x = x + x P(w)` with `w = -log(1 - x²)`, for `w ≤ 5`.",
        (0, 5),
        erf_inv_middle,
        centres=(2.0, 2.0),
    ),
    Fit(
        "ERF_INV_TAIL",
        "`erf⁻¹ x = √w + P(√w)`, from `w = 5` to the last `x` below one.",
        (2.236, 6.01),
        lambda s: (s, s, 1, mp.erfinv(mp.sqrt(-mp.expm1(-s * s)))),
        single_end=4,
        centres=(3.0, 4.0),
    ),
]


def literal(value: Real, bits: int) -> str:
    """The shortest decimal that reads back as `value`."""
    texts = (f"{float(value):.{digits}e}" for digits in count())
    return next(text for text in texts if rounded(mp.mpf(text), bits) == value)


def main() -> None:
    print("//! Coefficients, lowest power first, as `scripts/fit_maths.py` prints them.")
    print("\nuse super::polynomial::Polynomial;")
    for fit in FITS:
        single, double = (
            ", ".join(literal(value, bits) for value in coefficients(fit, bits)) for bits in (SINGLE, DOUBLE)
        )
        print(f"\n/// {fit.doc}\npub(super) const {fit.name}: Polynomial =")
        print(f"Polynomial {{ centres: {list(fit.centres)},")
        print(f"single: &[{single}], double: &[{double}] }};")


if __name__ == "__main__":
    main()
