"""Prints maths functions on a seeded sample, from mpmath, for the cpu crate's tests: maths_reference.py [POINTS].

A line has the function, its operands, the nearest f64 to its value, and the rest in units of that one's last place.
"""

import math
import random
import sys
from collections.abc import Callable
from typing import Any

import mpmath as mp

Draw = Callable[[], float]

mp.mp.prec = 110
dice = random.Random(0)


def mixed(*draws: Draw) -> Draw:
    return lambda: dice.choice(draws)()


def even(low: float, high: float) -> Draw:
    return lambda: dice.uniform(low, high)


def powers(low: float, high: float) -> Draw:
    return lambda: 2.0 ** dice.uniform(low, high)


def signed(draw: Draw) -> Draw:
    return lambda: dice.choice([-1, 1]) * draw()


def near_one(side: int) -> Draw:
    return lambda: 1 + side * 2.0 ** dice.uniform(-52, 0)


def up_to(limit: float) -> Draw:
    return signed(mixed(even(0, 1), even(0, 4), even(0, limit), powers(-60, 2)))


def quarter_turns() -> float:
    return round(2.0 ** dice.uniform(0, 40)) * math.pi / 2


POSITIVE = mixed(powers(-1074, 1023), powers(-8, 8), even(0, 4), near_one(1), near_one(-1))
MODERATE = mixed(powers(-30, 30), even(0, 4), even(0, 30))
FRACTION = mixed(even(0, 1), powers(-60, 0), near_one(-1))
ANGLE = mixed(up_to(100), signed(powers(0, 45)), signed(powers(45, 1023)), quarter_turns)

# Each function, how many times as costly as most it is, and how its operands are drawn.
FUNCTIONS: dict[str, tuple[Callable[..., Any], int, list[Draw]]] = {
    "rsqrt": (lambda x: 1 / mp.sqrt(x), 1, [POSITIVE]),
    "exp": (mp.exp, 1, [up_to(750)]),
    "expm1": (mp.expm1, 1, [up_to(710)]),
    "logistic": (lambda x: 1 / (1 + mp.exp(-x)), 1, [up_to(750)]),
    "sinh": (mp.sinh, 1, [up_to(711)]),
    "cosh": (mp.cosh, 1, [up_to(711)]),
    "tanh": (mp.tanh, 1, [up_to(20)]),
    "log": (mp.log, 1, [POSITIVE]),
    "log1p": (mp.log1p, 1, [mixed(POSITIVE, signed(FRACTION))]),
    "asinh": (mp.asinh, 1, [mixed(up_to(30), powers(0, 1023))]),
    "acosh": (mp.acosh, 1, [mixed(near_one(1), even(1, 30), powers(0, 1023))]),
    "atanh": (mp.atanh, 1, [signed(FRACTION)]),
    "pow": (mp.power, 1, [mixed(MODERATE, near_one(1), near_one(-1)), mixed(up_to(200), signed(powers(0, 50)))]),
    "sin": (mp.sin, 1, [ANGLE]),
    "cos": (mp.cos, 1, [ANGLE]),
    "tan": (mp.tan, 1, [ANGLE]),
    "asin": (mp.asin, 1, [signed(FRACTION)]),
    "acos": (mp.acos, 1, [signed(FRACTION)]),
    "atan": (mp.atan, 1, [signed(MODERATE)]),
    "atan2": (mp.atan2, 1, [signed(MODERATE), signed(MODERATE)]),
    "erf": (mp.erf, 1, [up_to(7)]),
    "erfc": (mp.erfc, 1, [up_to(28)]),
    "erf_inv": (mp.erfinv, 10, [signed(FRACTION)]),
    "cbrt": (mp.cbrt, 1, [POSITIVE]),
    "lgamma": (mp.loggamma, 2, [MODERATE]),
    "digamma": (mp.digamma, 2, [MODERATE]),
    "bessel_i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), 10, [signed(MODERATE)]),
    "zeta": (mp.zeta, 100, [even(1, 10), even(0, 30)]),
    "polygamma": (mp.psi, 50, [lambda: dice.randint(1, 9), even(0, 30)]),
}

points = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
for name, (function, cost, draws) in FUNCTIONS.items():
    for _ in range(points // cost):
        operands = [draw() for draw in draws]
        exact = function(*map(mp.mpf, operands))
        nearest = float(exact)
        rest = float((exact - nearest) / math.ulp(nearest)) if math.isfinite(nearest) else 0.0
        print(name, *operands, nearest, rest)
