"""Starts the `einloom` binary under Open MPI. The variable EINLOOM_BINARY names it; it needs `mpi` and `wgpu`."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

BINARY = str(Path(os.environ["EINLOOM_BINARY"]).absolute())
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1"]
ON_ONE_HOST = [*MPIRUN, "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]
# Only a job that hangs takes this long.
PATIENCE = 300

Outcome = subprocess.CompletedProcess[str]


def job(*lines: str) -> list[str]:
    """The command that starts a rank for each line of arguments."""
    return ON_ONE_HOST + [word for line in lines for word in (":", "-np", "1", BINARY, *line.split())][1:]


def finish(folder: Path, command: list[str]) -> Outcome:
    """Runs a command to its end. `timeout` asks `mpirun` to stop, which unlike a kill takes its ranks along."""
    line = ["timeout", str(PATIENCE), *command]
    return subprocess.run(line, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def einloom(folder: Path, line: str, ranks: int | None = None) -> Outcome:
    """Runs the binary on so many ranks, or without `mpirun`. It must succeed."""
    done = finish(folder, job(*[line] * ranks) if ranks else [BINARY, *line.split()])
    assert done.returncode == 0, done.stderr
    return done


def metrics(out: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
