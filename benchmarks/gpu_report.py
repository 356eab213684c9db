"""Tests and times einloom on a machine with a GPU, within a fixed time, and writes one report whatever fails.

    python gpu_report.py --tests GPU_TESTS [--device cuda] [--peers-on cuda] [--minutes 8] [--out report.md]

It needs the wheel to be installed, and the test binary: docs/guides/gpu.md says how to build them. It needs no network.
Each step has a share of the time that is left, and is stopped when that runs out. What it has printed by then is kept,
and the report is written after each step.

The peers run benchmarks/workloads.py in full `f32`, as einloom does by default, and every time includes waiting for the
GPU. A ratio is the fastest peer's median over einloom's.
"""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

GPU_PEERS = ("torch.compile", "xla")
GROUPS = ("dense", "fused", "train")
# A row of a workload's name and its times, of which the last is the GPU's.
ROW = re.compile(r"^\| `(\w+)` \|.*?([\d.]+) \|$", re.MULTILINE)
KEPT_LINES = 400


@dataclass
class Step:
    title: str
    command: list[str | Path]
    # Its share of the time, against those of the steps after it.
    weight: int


def wheel_command() -> str:
    """The command that the wheel has put beside this Python, whose environment need not be active."""
    return shutil.which("einloom", path=sysconfig.get_path("scripts")) or "einloom"


def steps(options: argparse.Namespace) -> list[Step]:
    here, timing = Path(__file__).parent, [sys.executable, __file__, "--peers-on", options.peers_on, "--time"]
    scaling = ["--einloom", options.einloom, "--peers", "torch,xla", "--rounds", "1", "matmul_1024", "train_gpt"]
    pytest, suites = [sys.executable, "-m", "pytest", "--quiet", "-pno:cacheprovider"], here.resolve().parent / "tests"
    return [
        Step("GPU", ["nvidia-smi"], 1),
        Step("Processor", ["lscpu"], 1),
        Step("Devices", [options.einloom, "devices"], 2),
        # A test that fails says why at once, since this may be stopped before its summary.
        Step("Tests", [options.tests, "--skip", "cuda::", "--nocapture"], 26),
        *([Step("cuBLASLt", [options.tests, "the_real_", "--ignored"], 2)] if options.device == "cuda" else []),
        Step("JAX", [*pytest, suites / "pjrt/gpu_checks.py"], 6),
        Step("PyTorch", [*pytest, suites / "python/test_torch_cuda.py", "-k", "OnAGpu"], 12),
        Step("einloom", [options.tests, "workloads", "--ignored", "--nocapture"], 14),
        Step("xla", [*timing, "xla"], 10),
        Step("torch.compile", [*timing, "torch.compile"], 22),
        Step("Scaling on the processor", [sys.executable, here / "scaling.py", *scaling], 24),
    ]


def run(command: list[str | Path], device: str, seconds: float) -> tuple[str, str]:
    """What became of a command, and all that it printed."""
    environment = os.environ | {"EINLOOM_DEVICE": device, "PYTHONUNBUFFERED": "1"}
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            process = subprocess.Popen(command, stdout=log, stderr=log, env=environment, start_new_session=True)
        except OSError as error:
            return "could not start", str(error)
        try:
            outcome = f"failed with status {process.returncode}" if process.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            outcome = "was stopped"
        finally:
            # With its children, which would disturb the next step's times.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        log.seek(0)
        return outcome, log.read()


def comparison(outputs: dict[str, str]) -> str:
    runners = ("einloom", *GPU_PEERS)
    times = {runner: dict(ROW.findall(outputs.get(runner, ""))) for runner in runners}
    lines = [f"| Workload | {' | '.join(f'{runner} (ms)' for runner in runners)} | Ratio |", "|---|--:|--:|--:|--:|"]
    for name in dict.fromkeys(name for by_name in times.values() for name in by_name):
        ours, *theirs = cells = [times[runner].get(name, "") for runner in runners]
        ratio = f"{min(float(ms) for ms in theirs if ms) / float(ours):.2f}x" if ours and any(theirs) else ""
        lines.append(f"| `{name}` | {' | '.join(cells)} | {ratio} |")
    return "\n".join(lines)


def time_peer(name: str, device: str) -> None:
    """Prints a row for each workload that a peer can run on the device."""
    os.environ.update(JAX_PLATFORMS=device, JAX_DEFAULT_MATMUL_PRECISION="highest", NVIDIA_TF32_OVERRIDE="0")
    from compare import timed
    from frameworks import Jax, Run, Torch
    from workloads import WORKLOADS

    peer = Jax() if name == "xla" else Torch(compiled=True, device=device)
    wait: Run = getattr(peer.torch, device).synchronize if isinstance(peer, Torch) else lambda: None

    def waited(call: Run) -> Run:
        return lambda: (call(), wait())

    failures = 0
    for title, workload in ((title, make()) for title, make in WORKLOADS.items()):
        if workload.group not in GROUPS:
            continue
        try:
            if isinstance(peer, Torch):
                # Dynamo would take the next workload for a new shape of this one, and compile it for any shape.
                peer.torch.compiler.reset()
            print(f"| `{title}` | {timed(waited(peer.prepare(workload)), 0.3)['median_ms']:.4f} |")
        except Exception as error:
            failures += 1
            print(f"{title}: {error}")
    sys.exit(min(failures, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tests", type=lambda path: Path(path).resolve(), default="gpu-tests", help="the test binary")
    parser.add_argument("--einloom", default=wheel_command(), help="another command than the wheel's")
    parser.add_argument("--device", default="cuda", choices=("cuda", "wgpu"))
    parser.add_argument("--peers-on", default="cuda", choices=("cuda", "cpu"), help="where the peers run")
    parser.add_argument("--minutes", type=float, default=8)
    parser.add_argument("--out", type=Path, default="report.md")
    parser.add_argument("--time", choices=GPU_PEERS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.time:
        time_peer(options.time, options.peers_on)

    deadline, plan = time.monotonic() + 60 * options.minutes, steps(options)
    title = f"# einloom on {options.device}, and its peers on {options.peers_on}"
    outputs: dict[str, str] = {}
    sections: list[str] = []
    for at, step in enumerate(plan):
        start = time.monotonic()
        seconds = (deadline - start) * step.weight / sum(later.weight for later in plan[at:])
        outcome, outputs[step.title] = run(step.command, options.device, seconds)
        heading = f"{step.title}: {outcome} after {time.monotonic() - start:.0f} s"
        print(heading, flush=True)
        kept = "\n".join(f"    {line}" for line in outputs[step.title].splitlines()[-KEPT_LINES:])
        sections.append(f"## {heading}\n\n{kept}")
        options.out.write_text("\n\n".join([title, comparison(outputs), *sections]) + "\n")


if __name__ == "__main__":
    main()
