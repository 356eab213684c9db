"""Writes random arrays, with NumPy's text for each, for the printing tests.

A case opens with `== dtype|shape|numbers`, where the numbers repeat to fill the array.
"""

import math
import random
from pathlib import Path

import numpy as np

CASES = 120
TARGET = Path(__file__).parent.parent / "crates/einloom/tests/einloom/fixtures/printing.txt"
DTYPES = {"bool": "?", "i32": "i4", "f16": "f2", "f32": "f4", "f64": "f8", "c64": "c8", "c128": "c16"}
SHAPES = [[1], [3], [4], [5], [30], [2, 3], [2, 2], [2, 1, 2], [2, 2, 1, 2], [2, 17], [2000], [2, 600], [600, 2]]


def number(dice: random.Random, dtype: str, exponent: int) -> float:
    if dtype in ("bool", "i32"):
        return dice.choice([0, dice.randint(-999, 9999)])
    if dice.random() < 0.15:
        return dice.choice([0.0, -0.0, math.nan, math.inf, -math.inf])
    return float(f"{dice.uniform(-10, 10):.{dice.choice([0, 1, 2, 12])}f}e{exponent + dice.randint(0, 1)}")


def case(dice: random.Random, shape: list[int]) -> str:
    dtype = dice.choice([*DTYPES, "f32", "f32", "f64"])
    exponent = dice.choice([-1, -1, 0, 0, 1, -3, -5, 2 if dtype == "f16" else 5, 120 if dtype == "f64" else 0])
    numbers = [number(dice, dtype, exponent) for _ in range(dice.choice([3, 5]))]
    pairs = dtype.startswith("c")
    flat = np.resize(np.array(numbers, np.float64), math.prod(shape) * (2 if pairs else 1))
    array = (flat.view(np.complex128) if pairs else flat).astype(DTYPES[dtype]).reshape(shape)
    text = str(array).lower().replace("j", "i")
    return f"== {dtype}|{','.join(map(str, shape))}|{','.join(map(str, numbers))}\n{text}\n"


def main() -> None:
    dice = random.Random(0)
    shapes = [*dice.choices(SHAPES, k=CASES - 1), [7, 12, 12]]
    TARGET.write_text("".join(case(dice, shape) for shape in shapes))


if __name__ == "__main__":
    main()
