"""Shows whose rounding makes a program of StableHLO's testdata fail, by running it with XLA in double precision.

    EINLOOM_BINARY=target/release/einloom python tests/jax/against_f64.py FILE...

For each file, it prints how far einloom's result and the file's expected value are from that answer at worst: in ULP
of the element, and in ULP of the largest element, which is the fair measure where terms cancel.
"""

import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

from harness import Data, run_with_einloom, run_with_xla

NARROW = r"(?:bf16|f16|f32)"
CONSTANT = re.compile(rf"dense<[^>]*> : (tensor<(?:\d+x)*(?:{NARROW}|complex<f32>)>)")
CHECK = re.compile(r".*@check\.\w+\((\S+), (\S+)\).*\n")


def wide(array: Data) -> Data:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def widen_constant(constant: re.Match[str]) -> str:
    ty = constant[1]
    (value,) = run_with_xla(
        f"func.func @main() -> {ty} {{ %0 = stablehlo.constant {constant[0]} return %0 : {ty} }}", []
    )
    return f'dense<"0x{wide(value).tobytes().hex()}"> : {ty}'


def in_double_precision(text: str) -> str:
    return re.sub(rf"(?<=[<x]){NARROW}>", "f64>", CONSTANT.sub(widen_constant, text))


def worst_errors(values: Data, exact: Data) -> str:
    precision: Any = jnp.finfo(values.dtype)
    found, truth = (np.atleast_1d(wide(array)).ravel().view(np.float64) for array in (values, exact))
    finite = np.isfinite(found)
    magnitude = np.maximum(np.abs(truth[finite]), float(precision.tiny))
    ulps, errors = 2.0 ** np.floor(np.log2(magnitude)) * float(precision.eps), np.abs(found[finite] - truth[finite])
    return f"{(errors / ulps).max():.1f} | {errors.max() / ulps.max():.2f}"


def report(path: Path) -> str:
    original = path.read_text()
    ((actual, expected),) = CHECK.findall(original)
    text = CHECK.sub("", original)
    with tempfile.TemporaryDirectory() as folder:
        (ours,) = run_with_einloom(text, [], Path(folder))
    (theirs,) = run_with_xla(text.replace(f"return {actual} ", f"return {expected} ", 1), [])
    (exact,) = run_with_xla(in_double_precision(text), [])
    return f"| `{path.stem}` | {worst_errors(ours, exact)} | {worst_errors(theirs, exact)} |"


if __name__ == "__main__":
    print("| File | einloom | of the largest | expected | of the largest |\n|---|---|---|---|---|")
    for name in sys.argv[1:]:
        print(report(Path(name)))
