"""Programs over flat lists: loaded, traced, and given foreign memory."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest

import einloom as el
from isolated import run_isolated

TEXT = """
func.func @main(%x: tensor<3xf32>, %scale: tensor<f32>) -> tensor<3xf32> {
  %0 = stablehlo.broadcast_in_dim %scale, dims = [] : (tensor<f32>) -> tensor<3xf32>
  %1 = stablehlo.multiply %x, %0 : tensor<3xf32>
  return %1 : tensor<3xf32>
}
"""


def test_a_file_loads_with_no_other_library(tmp_path: Path) -> None:
    (tmp_path / "model.mlir").write_text(TEXT)
    script = f"""
        import sys
        sys.modules.update(numpy=None, jax=None, torch=None)
        import einloom
        [y] = einloom.load({str(tmp_path / "model.mlir")!r})(einloom.asarray([1.0, 2.0, 3.0]), 2)
        print(y.tolist())
    """
    assert run_isolated(script) == "[2.0, 4.0, 6.0]"


def test_a_program_describes_itself_and_can_be_transformed() -> None:
    program, x = el.Program.parse(TEXT), np.float32([1, 2, 3])
    assert (program.argument_types, program.result_types) == (
        [(el.float32, (3,)), (el.float32, ())],
        [(el.float32, (3,))],
    )
    assert program.kernel_count() == 1 and "mul" in program.describe() and "mul" in program.profile(x, 1, seconds=0)
    assert el.grad(lambda scale: el.sum(program(x, scale)[0]))(1.0).item() == 6
    assert el.vmap(lambda scale: program(x, scale)[0])(np.float32([0, 1])).tolist() == [[0, 0, 0], [1, 2, 3]]
    assert el.Program.parse(program.to_stablehlo())(x, 3)[0].tolist() == [3, 6, 9]


def test_results_share_memory_with_nothing() -> None:
    x, captured = np.arange(4.0), el.asarray(np.ones(4))
    program = el.Program.trace(lambda x: [x, x, x[::-1], captured, el.zeros(4)], [x], capsules=True)
    results = [np.asarray(el.from_dlpack(capsule)) for capsule in program(x)]
    assert [result.tolist() for result in results] == [[0, 1, 2, 3]] * 2 + [[3, 2, 1, 0], [1] * 4, [0] * 4]
    assert all(result.flags.c_contiguous and result.ctypes.data % 64 == 0 for result in results)
    assert len({array.ctypes.data for array in [x, np.asarray(captured), *results]}) == 7


def accumulate(**options: Any) -> el.Program:
    return el.Program.trace(lambda total, x: [el.sum(x), total + x], [np.ones(4)] * 2, donate=[0], **options)


def test_a_donated_foreign_array_is_overwritten_and_returned() -> None:
    program, total = accumulate(), np.ones(4)
    assert program.aliases == {0: 1}
    assert program(total, np.arange(4.0))[1] is total and total.tolist() == [1, 2, 3, 4]
    total.flags.writeable = False
    assert accumulate(overwrite_readonly=True)(total, np.ones(4))[1] is total and total.tolist() == [2, 3, 4, 5]


def test_a_donated_foreign_array_is_left_alone_where_a_write_would_be_wrong() -> None:
    program, memory = accumulate(), np.arange(8.0)
    frozen = np.frombuffer(memory[:4].tobytes())
    for total, x in [(memory[1:5], memory[:4]), (memory[::2], np.ones(4)), (frozen, np.ones(4))]:
        expected = (total + x).tolist()
        assert program(total, x)[1].tolist() == expected
        assert (memory.tolist(), frozen.tolist()) == (list(range(8)), list(range(4)))


def test_a_donated_array_of_ours_is_emptied_unless_the_call_is_refused() -> None:
    program, total = accumulate(), el.asarray(np.ones(4))
    address = np.asarray(total).ctypes.data
    with pytest.raises(TypeError, match=r"argument 1 must be an array of float64\(4,\), not an array of float64\(3,\)"):
        program(total, np.ones(3))
    _, updated = program(total, np.ones(4))
    assert (updated.tolist(), np.asarray(updated).ctypes.data) == ([2] * 4, address)
    with pytest.raises(ValueError, match="donated"):
        total.tolist()
    assert program(updated, updated)[1].tolist() == [4] * 4


def test_pairs_may_be_chosen() -> None:
    x, y = el.arange(2), el.arange(2, 4)
    program = el.Program.trace(lambda x, y: [x, y], [x, y], donate={0: 1, 1: 0})
    assert program.aliases == {0: 1, 1: 0}
    assert [result.tolist() for result in program(x, y)] == [[0, 1], [2, 3]]


def test_a_program_has_the_precision_that_it_is_given() -> None:
    def graph(**options: Any) -> str:
        return el.Program.trace(lambda x: [x @ x], [el.zeros((4, 4))], **options).describe()

    assert ("fast" in graph(precision="fast").lower(), "fast" in graph(precision=None).lower()) == (True, False)
    with pytest.raises(ValueError, match="`device` must be one of"):
        graph(device="tpu")
