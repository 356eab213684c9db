"""StableHLO's collectives over MPI, against XLA on four devices."""

import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pytest
from jax.extend.backend import get_backend, get_compile_options
from numpy.typing import NDArray

from launch import BINARY, einloom, finish, job

RANKS = 4
PROGRAM = Path(__file__).with_name("collectives.mlir")
RUN = "run collectives.mlir --inputs in-{rank}.npz"
# The ranks' values of each argument or result, along a first axis.
Arrays = list[NDArray[Any]]
ARGUMENTS: Arrays = [np.random.default_rng(0).normal(size=(RANKS, *shape)).astype("f4") for shape in [(4, 8), (50001,)]]

jax.config.update("jax_num_cpu_devices", RANKS)


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    shutil.copy(PROGRAM, tmp_path)
    for rank in range(RANKS):
        np.savez(tmp_path / f"in-{rank}.npz", *(argument[rank] for argument in ARGUMENTS))
    return tmp_path


def on_xla(text: str) -> Arrays:
    backend = get_backend("cpu")
    devices = backend.devices()
    executable = backend.compile_and_load(text, devices, get_compile_options(num_replicas=RANKS, num_partitions=1))
    by_rank = jax.NamedSharding(jax.sharding.Mesh(devices, "rank"), jax.P("rank"))
    arguments = [jax.device_put(argument.reshape(-1, *argument.shape[2:]), by_rank) for argument in ARGUMENTS]
    return list(map(np.stack, executable.execute_sharded(arguments).disassemble_into_single_device_arrays()))


def assert_close(found: Arrays, expected: Arrays) -> None:
    for result, reference in zip(found, expected, strict=True):
        np.testing.assert_allclose(result, reference, rtol=0, atol=2e-6, strict=True)


def test_results_are_those_of_xla_and_sums_have_the_same_bits_on_all_ranks(folder: Path) -> None:
    einloom(folder, f"{RUN} --outputs out-{{rank}}.npz", RANKS)
    files = [np.load(folder / f"out-{rank}.npz") for rank in range(RANKS)]
    found = [np.stack([file[name] for file in files]) for name in files[0]]
    assert_close(found, on_xla(PROGRAM.read_text()))
    assert [len({row.tobytes() for row in sums}) for sums in found[:3]] == [1, 1, 2]


def test_xla_runs_the_export_as_it_does_the_original(folder: Path) -> None:
    assert_close(on_xla(einloom(folder, "export collectives.mlir").stdout), on_xla(PROGRAM.read_text()))


def test_ranks_with_other_programs_are_told(folder: Path) -> None:
    (folder / "other.mlir").write_text(PROGRAM.read_text().replace("[1, 3]", "[1, 0]"))
    done = finish(folder, job(RUN, RUN, RUN.replace("collectives", "other"), RUN))
    assert done.returncode == 1
    assert "the ranks disagree:\n  rank 0, like 2 more, runs collective_permute" in done.stderr
    assert "rank 2 runs collective_permute on f32(4, 8) (pairs=[(0, 1), (1, 0), (2, 2)] ranks=4)" in done.stderr


def test_a_program_needs_its_number_of_ranks(folder: Path) -> None:
    for command, cause in [(job(RUN, RUN), "the job has 2"), ([BINARY, *RUN.split()], "not a rank of a job")]:
        done = finish(folder, command)
        assert (done.returncode, "the program is for 4 ranks" in done.stderr, cause in done.stderr) == (1, True, True)
