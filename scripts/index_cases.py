"""Writes random index expressions, with what NumPy selects for each, for the indexing tests.

A line is `shape | entries | result's shape | result`, where the indexed array counts from zero.
"""

import math
import random
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

CASES = 400
MAX_ELEMENTS = 40
TARGET = Path(__file__).parent.parent / "crates/einloom/tests/einloom/fixtures/indexing.txt"


def listed(values: Iterable[Any]) -> str:
    return ",".join(str(int(value)) for value in values)


def entry(dice: random.Random, extents: list[int]) -> tuple[Any, int]:
    """A random entry for axes of these extents, and how many of them it takes."""
    extent = extents[0]
    kind = dice.choice(["position", "slice", "slice", "slice", "array", "array", "mask", "new"])
    if kind == "new":
        return None, 0
    if kind == "mask":
        shape = extents[: dice.choice([0, 1, 1, 1, 2])]
        return np.array([dice.random() < 0.7 for _ in range(math.prod(shape))], bool).reshape(shape), len(shape)
    if kind == "slice" or extent == 0:
        start, end = (dice.choice([None, None, dice.randint(-extent - 2, extent + 2)]) for _ in range(2))
        return slice(start, end, dice.choice([1, 1, 2, 3, -1, -2])), 1
    if kind == "position":
        return dice.randrange(-extent, extent), 1
    shape = dice.choice([[], [1], [2], [2], [3], [2, 1], [1, 3]])
    return np.array([dice.randrange(-extent, extent) for _ in range(math.prod(shape))]).reshape(shape), 1


def expression(dice: random.Random, extents: list[int]) -> list[Any]:
    entries: list[Any] = []
    elided = False
    while extents and (elided or dice.random() < 0.9):
        if not elided and dice.random() < 0.15:
            made, taken, elided = ..., dice.randint(0, len(extents)), True
        else:
            made, taken = entry(dice, extents)
        entries.append(made)
        extents = extents[taken:]
    return entries


def written(entry: Any) -> str:
    if isinstance(entry, slice):
        return ":".join("" if part is None else str(part) for part in (entry.start, entry.stop, entry.step))
    if isinstance(entry, np.ndarray):
        return f"{entry.dtype}/{listed(entry.shape)}/{listed(entry.flat)}"
    return str(entry)


def main() -> None:
    dice = random.Random(0)
    lines: list[str] = []
    while len(lines) < CASES:
        shape = dice.choices(range(6), [1, 6, 14, 14, 10, 10], k=dice.randint(1, 4))
        entries = expression(dice, shape)
        try:
            result = np.arange(math.prod(shape)).reshape(shape)[tuple(entries)]
        except IndexError:  # The arrays do not broadcast together.
            continue
        if result.size <= MAX_ELEMENTS and (result.size > 0 or dice.random() < 0.3):
            fields = [listed(shape), " ".join(map(written, entries)), listed(result.shape), listed(result.flat)]
            lines.append("|".join(fields))
    TARGET.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
