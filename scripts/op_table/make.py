"""Writes the fixtures of the table of ops: `python scripts/op_table/make.py [AREA...]`.

Each `area_NAME.py` here lists `ROWS`, and has a partner in `crates/einloom/tests/einloom/table/NAME.rs`. A fixture has
a line with each row's name, and under it a line for each array: `in` or `out`, the dtype, the shape, and the elements
in row-major order, a complex one as its two parts.
"""

import importlib
import sys
from pathlib import Path

import jax
import numpy as np

from rows import Array, Row

HERE = Path(__file__).resolve().parent
FIXTURES = HERE.parents[1] / "crates/einloom/tests/einloom/table/fixtures"


def line(role: str, array: Array) -> str:
    dtype = {"bool": "bool", "bfloat16": "bf16"}.get(array.dtype.name, f"{array.dtype.kind}{8 * array.itemsize}")
    parts = np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array
    elements = [str(int(element) if dtype == "bool" else element) for element in parts.ravel()]
    return " ".join([f"  {role}", dtype, f"({','.join(map(str, array.shape))})", *elements])


def lines(row: Row) -> list[str]:
    return [row.name, *(line("in", array) for array in row.inputs), *(line("out", array) for array in row.outputs)]


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    for area in sys.argv[1:] or sorted(path.stem.removeprefix("area_") for path in HERE.glob("area_*.py")):
        rows = importlib.import_module(f"area_{area}").ROWS
        (FIXTURES / f"{area}.txt").write_text("".join(f"{text}\n" for row in rows for text in lines(row)))


if __name__ == "__main__":
    main()
