"""Elementwise functions of complex numbers, with an operand in each quadrant."""

import numpy as np

from rows import complexes, reals, row

Z = np.array([0.3 + 1.2j, -1.4 + 0.6j, -0.7 - 0.4j, 1.6 - 1.3j])

ROWS = [
    row("parts", lambda z: (z.real, z.imag, z.conj(), np.abs(z), z / np.abs(z)), Z),
    row("from reals", lambda x, y: ((x + 1j * y) ** 2, x.astype(np.complex128) * 1j), reals(2), reals(2)),
    row("arithmetic", lambda z, w: (z * w - z, z / w, z**w), Z, complexes(4)),
    row("roots", lambda z: (np.sqrt(z), 1 / np.sqrt(z)), Z),
    row("exponentials", lambda z: (np.exp(z), np.expm1(z), np.log(z), np.log1p(z)), Z),
    row("circular", lambda z: (np.sin(z), np.cos(z), np.tan(z), np.asin(z), np.acos(z), np.atan(z)), Z),
    row("hyperbolic", lambda z: (np.sinh(z), np.cosh(z), np.tanh(z), np.asinh(z), np.acosh(z), np.atanh(z)), Z),
    row("folds", lambda z: (z.sum(), z.prod(), z.cumprod()), Z),
]
