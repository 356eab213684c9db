"""The report of a machine with a GPU is written whatever its steps do."""

import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
import gpu_report

# It hangs as a test, and fails as a benchmark after one row.
TESTS = """#!/bin/sh
if [ "$1" = workloads ]; then echo '| `softmax` | 9.000 | 0.250 |'; exit 3; fi
echo "testing on $EINLOOM_DEVICE"
sleep 1000
"""


def test_steps_that_hang_fail_or_are_missing_leave_what_they_printed(tmp_path):
    tests, report = tmp_path / "tests", tmp_path / "report.md"
    tests.write_text(TESTS)
    tests.chmod(0o755)
    options = ["--tests", tests, "--einloom", tmp_path / "none", "--minutes", "0.3", "--out", report]
    subprocess.run([sys.executable, gpu_report.__file__, *options], check=True)
    text = report.read_text()
    for part in [
        "Tests: was stopped",
        "testing on cuda",
        "einloom: failed with status 3",
        "| `softmax` | 0.250 |",
        "## Scaling",
    ]:
        assert part in text


def test_the_ratio_is_to_the_fastest_peer_that_ran():
    outputs = {
        "einloom": "| `a` | 7.0 | 2.0 |\n| `b` | 7.0 | 1.0 |",
        "xla": "| `a` | 3.0 |",
        "torch.compile": "| `a` | 5.0 |",
    }
    assert gpu_report.comparison(outputs).splitlines()[2:] == [
        "| `a` | 2.0 | 5.0 | 3.0 | 1.50x |",
        "| `b` | 1.0 |  |  |  |",
    ]
