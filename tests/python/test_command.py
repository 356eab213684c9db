"""The wheel's `einloom` command behaves as the binary does."""

import json
import os
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

import pytest

import einloom as el

SCRIPT = Path(sysconfig.get_path("scripts")) / "einloom"
DOUBLING = """
func.func @main() -> tensor<2xf32> {
  %0 = stablehlo.constant dense<[1.5, 4.0]> : tensor<2xf32>
  %1 = stablehlo.add %0, %0 : tensor<2xf32>
  return %1 : tensor<2xf32>
}
"""
TRAINING = ["train", "--model", "mlp"]

needs_unix = pytest.mark.skipif(sys.platform == "win32", reason="it has neither these signals nor these files")


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    Path("doubling.mlir").write_text(DOUBLING)


def run(*words: str | bytes | Path, **options: Any) -> subprocess.CompletedProcess[str]:
    """The time limit only ends a hang."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run(words, encoding="utf-8", timeout=300, check=False, **options)


def start(*words: str, on_ctrl_c: signal.Handlers = signal.SIG_DFL) -> subprocess.Popen[str]:
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([SCRIPT, *words], preexec_fn=lambda: signal.signal(signal.SIGINT, on_ctrl_c), **pipes)


@pytest.mark.parametrize("command", [[SCRIPT], [sys.executable, "-m", "einloom"]], ids=["script", "module"])
def test_it_has_the_names_and_exit_codes_of_the_binary(command: list[str]) -> None:
    version, misused, failed = (run(*command, *words) for words in (["--version"], ["run"], ["run", "absent.mlir"]))
    assert (version.returncode, version.stdout) == (0, f"einloom {el.__version__}\n")
    assert misused.returncode == 2 and "Usage: einloom run" in misused.stderr
    assert (failed.returncode, failed.stdout) == (1, "") and failed.stderr.startswith("error: absent.mlir")


def test_it_trains() -> None:
    assert json.loads(run(SCRIPT, *TRAINING, "--steps", "200", "--json").stdout)["test_accuracy"] > 0.9
    assert Path("out/model.safetensors").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, names are Unicode")
def test_a_name_need_not_be_unicode() -> None:
    os.rename("doubling.mlir", b"caf\xe9.mlir")
    outcome = run(SCRIPT, "run", b"caf\xe9.mlir")
    assert outcome.returncode == 0 and "8.0" in outcome.stdout


@needs_unix
@pytest.mark.parametrize(("on_ctrl_c", "code"), [(signal.SIG_DFL, -signal.SIGINT), (signal.SIG_IGN, 0)])
def test_ctrl_c_ends_it_unless_its_parent_ignores_that(on_ctrl_c: signal.Handlers, code: int) -> None:
    os.mkfifo("slow.mlir")
    with start("run", "slow.mlir", on_ctrl_c=on_ctrl_c) as process:
        # It opens once the command is reading.
        with open("slow.mlir", "w") as program:
            program.write(DOUBLING)
            program.flush()
            process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == ("", code)


@needs_unix
def test_ctrl_c_has_training_save_and_stop() -> None:
    with start(*TRAINING, "--steps", "100000000", "--save-every", "10") as process:
        while not Path("out/checkpoint.safetensors").exists():
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.05)
        process.send_signal(signal.SIGINT)
        said = process.communicate()[1]
    assert process.returncode == 130 and "--resume" in said and "KeyboardInterrupt" not in said


@needs_unix
def test_a_reader_that_has_left_is_an_error_and_no_signal() -> None:
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe:
        outcome = run(SCRIPT, "run", "doubling.mlir", stdout=pipe)
    assert (outcome.returncode, outcome.stderr) == (1, "error: Broken pipe (os error 32)\n")


@needs_unix
def test_no_file_takes_the_place_of_a_closed_stream() -> None:
    assert run("sh", "-c", '"$@" >&- 2>&-', "sh", SCRIPT, *TRAINING, "--steps", "3").returncode == 0
    lines = Path("out/metrics.jsonl").read_text().splitlines()
    assert json.loads(lines[0])["step"] == 1
