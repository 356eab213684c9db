"""`einloom train` on several ranks, against one process.

At each checkpoint the command compares its ranks' weights, so a run that succeeds has had the same bits on all.
"""

import json
import os
import pty
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pytest

from launch import BINARY, MPIRUN, PATIENCE, einloom, finish, job, metrics

# The 1,438 digits make batches of 205, which neither two nor four ranks share evenly, and then one of only 3.
UNEVEN = "train --model mlp --batch-size 205 --clip-norm 1 --steps 12"
ENDLESS = "train --model mlp --steps 1000000"
MLP_BYTES = 4 * (65 * 512 + 513 * 256 + 257 * 10)

Metrics = list[dict[str, Any]]


@pytest.fixture(scope="module")
def alone(tmp_path_factory: pytest.TempPathFactory) -> Metrics:
    folder = tmp_path_factory.mktemp("alone")
    einloom(folder, UNEVEN)
    return metrics(folder / "out")


def assert_follows(folder: Path, expected: Metrics) -> None:
    def near(value: object) -> object:
        return pytest.approx(value, rel=1e-4) if isinstance(value, float) else value

    assert metrics(folder / "out") == [{key: near(value) for key, value in record.items()} for record in expected]


@contextmanager
def running(folder: Path, line: str) -> Iterator[tuple[subprocess.Popen[str], list[int]]]:
    """A job of two that has taken some steps, and its ranks' process ids."""
    launcher = subprocess.Popen(
        job(line, line), cwd=folder, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    try:
        log, deadline = folder / "out/metrics.jsonl", time.monotonic() + PATIENCE
        while not log.exists() or log.read_text().count("\n") < 8:
            assert launcher.poll() is None and time.monotonic() < deadline
            time.sleep(0.02)
        children = subprocess.check_output(["pgrep", "--parent", str(launcher.pid)], text=True)
        yield launcher, list(map(int, children.split()))
    finally:
        launcher.terminate()
        launcher.wait()


@pytest.mark.parametrize(("ranks", "flags"), [(2, ""), (4, ""), (4, "--shard-optimizer")])
def test_ranks_follow_one_process_and_speak_once(ranks: int, flags: str, alone: Metrics, tmp_path: Path) -> None:
    done = einloom(tmp_path, f"{UNEVEN} --json {flags}", ranks)
    assert_follows(tmp_path, alone)
    assert json.loads(done.stdout)["test_loss"] == pytest.approx(alone[-1]["loss"], rel=1e-4)
    assert done.stderr.count("Training the") == 1 and f"on {ranks} ranks" in done.stderr


def test_ranks_on_a_gpu_follow_one_process(alone: Metrics, tmp_path: Path) -> None:
    einloom(tmp_path, f"{UNEVEN} --device wgpu", 2)
    assert_follows(tmp_path, alone)


def test_the_cnn_with_augmentation_follows_one_process(tmp_path: Path) -> None:
    line = "train --steps 8 --augment flip,crop"
    einloom(tmp_path, f"{line} --out alone")
    einloom(tmp_path, line, 2)
    assert_follows(tmp_path, metrics(tmp_path / "alone"))


def test_a_checkpoint_resumes_under_any_number_of_ranks(alone: Metrics, tmp_path: Path) -> None:
    einloom(tmp_path, UNEVEN.replace("--steps 12", "--steps 3 --shard-optimizer"), 3)
    einloom(tmp_path, "train --resume --steps 6", 2)
    einloom(tmp_path, "train --resume --steps 12")
    assert_follows(tmp_path, alone)


def test_ranks_on_two_hosts_talk_over_tcp(alone: Metrics, tmp_path: Path) -> None:
    network = "--mca btl self,tcp --mca btl_tcp_if_include wire --mca oob_tcp_if_include wire --host 10.0.0.1,10.0.0.2"
    hosts = str(Path(__file__).absolute().with_name("two_hosts.sh"))
    done = finish(tmp_path, [hosts, *MPIRUN, *network.split(), "-np", "2", BINARY, *UNEVEN.split()])
    assert done.returncode == 0, done.stderr
    assert_follows(tmp_path, alone)
    # Each step's gradients came in over the link once.
    [link] = json.loads((tmp_path / "link.json").read_text())
    assert 12 * MLP_BYTES < link["stats64"]["rx"]["bytes"] < 13 * MLP_BYTES


def test_a_killed_rank_ends_the_job_and_resume_goes_on(tmp_path: Path) -> None:
    with running(tmp_path, f"{ENDLESS} --save-every 3") as (launcher, ranks):
        os.kill(ranks[1], signal.SIGKILL)
        assert "exited on signal 9" in launcher.communicate(timeout=PATIENCE)[1]
        assert launcher.returncode == 128 + signal.SIGKILL
    steps = max(record["step"] for record in metrics(tmp_path / "out")) + 12
    resumed = einloom(tmp_path, f"train --resume --steps {steps}", 2)
    assert int(resumed.stderr.split("resumed after step ")[1].split()[0]) >= 6
    einloom(tmp_path, f"train --model mlp --steps {steps} --out unbroken", 2)
    assert metrics(tmp_path / "out") == metrics(tmp_path / "unbroken")


def test_a_signal_to_one_rank_stops_all_after_a_checkpoint(tmp_path: Path) -> None:
    with running(tmp_path, ENDLESS) as (launcher, ranks):
        os.kill(ranks[1], signal.SIGTERM)
        assert launcher.communicate(timeout=PATIENCE)[1].count("add --resume to go on") == 1
        assert launcher.returncode == 128 + signal.SIGTERM


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ("train --seed 1", "the ranks disagree:\n  rank 0 has --seed 0\n  rank 1 has --seed 1"),
        ("train --data missing.csv", "rank 1 failed: missing.csv"),
    ],
)
def test_ranks_that_differ_are_told_before_any_file_is_written(second: str, cause: str, tmp_path: Path) -> None:
    done = finish(tmp_path, job("train", second))
    assert (done.returncode, done.stderr.count(cause)) == (1, 1), done.stderr
    assert not (tmp_path / "out").exists()


def test_one_bar_is_drawn_on_the_launchers_terminal(tmp_path: Path) -> None:
    screen, terminal = pty.openpty()
    line, shown = "train --model mlp --steps 3", b""
    with subprocess.Popen(job(line, line), cwd=tmp_path, stdin=subprocess.DEVNULL, stderr=terminal) as launcher:
        os.close(terminal)
        # Linux reports a closed terminal as an error.
        with suppress(OSError), open(screen, "rb", buffering=0) as output:
            while chunk := output.read(4096):
                shown += chunk
    assert (launcher.returncode, shown.count(b"step 0/3, epoch 1")) == (0, 1), shown


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_ranks_of_a_host_share_its_cores(ranks: int, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("EINLOOM_THREADS", raising=False)
    line = "train --model mlp --steps 1 --json"
    cores = json.loads(einloom(tmp_path, line).stdout)["threads"]
    assert json.loads(einloom(tmp_path, line, ranks).stdout)["threads"] == max(cores // ranks, 1)
