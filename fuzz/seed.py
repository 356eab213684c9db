"""Writes each target's first inputs, from the project's own samples and the node tests that `onnx` generates."""

import gzip
import math
import re
import struct
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).parent
CRATES = HERE.parent / "crates"
SEPARATOR = b"--file--"


def stablehlo() -> Iterator[bytes]:
    for path in sorted(CRATES.glob("**/*.mlir")):
        yield from path.read_bytes().split(b"// -----")
    for path in sorted(CRATES.glob("stablehlo/tests/stablehlo/artifacts/*.bin")):
        yield path.read_bytes()


def einsum() -> Iterator[bytes]:
    table = (CRATES / "einloom/tests/einloom/table/fixtures/einsum.txt").read_text()
    for spec, rows in re.findall(r"^(\S.*)\n((?: .*\n)+)", table, re.MULTILINE):
        shapes = [shape.replace(",", " ") for shape in re.findall(r"in \w+ \((.*)\)", rows)]
        yield f"{spec}\n{','.join(shapes)}".encode()
    yield b"b c 2*o+k-1, f c k -> b f o\n2 3 9,4 3 3"
    yield b"i,k->i+k\n5,3"
    yield b"2*o+k -> o\n9\nk=3"
    yield b"..batch.. ..in.., ..in.., ..out.. -> ..batch.. ..out..\n2 3 4,4,5"
    yield b"batch time (head d) -> batch head time d\n8 10 64\nhead=4"
    yield b"... d -> (...) (d copy) 1 4294967295\n8 0 64\ncopy=2"
    yield b"(time 2) 0 -> time\n4294967296 1\ntime=2147483648"


def idx_file(code: int, size: int, *shape: int) -> bytes:
    cells = b"".join((cell % 3).to_bytes(size, "big") for cell in range(math.prod(shape)))
    return struct.pack(f">HBB{len(shape)}I", 0, code, len(shape), *shape) + cells


def folders(*files: bytes) -> Iterator[bytes]:
    yield SEPARATOR.join(files)
    yield SEPARATOR.join(gzip.compress(file, mtime=0) for file in files)


def idx() -> Iterator[bytes]:
    for labels in [(0x08, 1), (0x09, 1), (0x0B, 2), (0x0C, 4), (0x0D, 4), (0x0E, 8)]:
        yield from folders(idx_file(8, 1, 3, 2, 2), idx_file(*labels, 3), idx_file(8, 1, 1, 2, 2), idx_file(*labels, 1))


def cifar() -> Iterator[bytes]:
    first, second = bytes(3073), bytes([1] * 3073)
    yield from folders(first + second)
    yield from folders(first, "cat\r\nchèvre\n\n".encode(), second, second)


def gguf() -> Iterator[bytes]:
    for path in sorted(CRATES.glob("models/tests/models/fixtures/gguf/*.gguf")):
        yield path.read_bytes()


def onnx() -> Iterator[bytes]:
    from onnx.backend.test.loader import load_model_tests

    models = (case.model.SerializeToString() for case in load_model_tests(kind="node"))
    yield from (model for model in models if len(model) < 1000)


for target in [stablehlo, einsum, idx, cifar, gguf, onnx]:
    corpus = HERE / "corpus" / target.__name__
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target()):
        (corpus / f"seed-{number}").write_bytes(seed)
