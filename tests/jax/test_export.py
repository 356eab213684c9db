"""XLA compiles what einloom exports, and agrees with einloom."""

from pathlib import Path

import pytest

from harness import Program, assert_agree, output_of, run_with_einloom, run_with_xla, save
from programs import LOSSES, PROGRAMS, gradient_of


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)
def test_xla_runs_the_exported_program(program: Program, tmp_path: Path) -> None:
    exported = output_of("export", save(program.lower().as_text(), tmp_path))
    assert_agree(run_with_xla(exported, program.arguments), program.results())


@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: loss.name)
def test_our_gradient_is_jaxs_on_either_compiler(loss: Program, tmp_path: Path) -> None:
    exported = output_of("export", "--gradient", save(loss.lower().as_text(), tmp_path))
    expected = gradient_of(loss).results()
    assert_agree(run_with_xla(exported, loss.arguments), expected)
    assert_agree(run_with_einloom(exported, loss.arguments, tmp_path), expected)
