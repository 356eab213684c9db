"""Arrays and their views see each other's writes, as in NumPy."""

import gc
import math
import random
import tracemalloc
from collections.abc import Iterator
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import einloom as el


def basic_key(draw: random.Random, shape: tuple[int, ...]) -> str:
    entries = []
    for extent in shape[: draw.randint(0, len(shape))]:
        at = draw.randrange(-extent, extent) if extent else None
        cuts = [":", ":", "1:", ":-1", "::2", "::-1", "-2::-2", "None, :"]
        entries.append(draw.choice(cuts if at is None else [*cuts, f"{at}", f"number({at})"]))
    return ", ".join([*entries, "..."])


def factors(draw: random.Random, size: int) -> tuple[int, ...]:
    if size == 0 or draw.random() < 0.3:
        return (size,)
    first = draw.choice([count for count in range(1, size + 1) if size % count == 0])
    return first, *factors(draw, size // first)


def view_of(draw: random.Random, name: str, shape: tuple[int, ...]) -> str:
    order = draw.sample(range(len(shape)), len(shape))
    letters = "abcdefghijklmnopqrstuvwxyz"[: len(shape)]
    choices = [f"{name}[{basic_key(draw, shape)}]", f"xp.reshape({name}, {factors(draw, math.prod(shape))})"] * 4
    choices += [f"xp.real({name})", f"xp.imag({name})", f"xp.broadcast_to({name}, {(2, *shape)})"]
    if shape:
        choices += [
            f"xp.permute_dims({name}, {tuple(order)})",
            f"xp.moveaxis({name}, {order[0]}, -1)",
            f"xp.flip({name}, axis={order[0]})",
            f"xp.expand_dims({name}, axis={order[0]})",
            f"xp.einsum('{letters}->{''.join(letters[axis] for axis in order)}', {name})",
        ]
    if len(shape) > 1:
        side = min(shape[-2:])
        choices += [
            f"{name}.mT",
            f"xp.linalg.diagonal({name}, offset={draw.randint(-1, 1)})",
            f"xp.einsum('...ii->...i', {name}[..., :{side}, :{side}])",
        ]
    return draw.choice(choices)


def write_to(draw: random.Random, name: str, shape: tuple[int, ...]) -> str:
    part, amount = f"{name}[{basic_key(draw, shape)}]", draw.randint(1, 99)
    choices = [f"{name} += {amount}", f"{part} = {amount}", f"{part} -= {amount}", f"{part} = counting({part})"]
    choices += [f"{name}[xp.real({name}) > {amount}] = {amount}"]
    if shape and shape[0]:
        choices += [f"{name}[[-1]] += {amount}", f"{name}[1:] = {name}[:-1]", f"{name}[...] = {name}[0] + 1"]
    return draw.choice(choices)


def scope(xp: Any, first: Any, zero: Any) -> dict[str, Any]:
    def counting(x: Any) -> Any:
        return xp.reshape(xp.arange(x.size, dtype=xp.float32), x.shape)

    return {"xp": xp, "v0": first, "number": lambda at: zero + at, "counting": counting}


def program(seed: int, start: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Statements, each with NumPy's arrays after it."""
    draw, names, arrays = random.Random(seed), ["v0"], scope(np, start.copy(), 0)
    for _ in range(16):
        name = draw.choice([*names, names[-1], names[-1]])
        if arrays[name].flags.writeable and draw.random() < 0.45:
            statement = write_to(draw, name, arrays[name].shape)
        else:
            names.append(f"v{len(names)}")
            statement = f"{names[-1]} = {view_of(draw, name, arrays[name].shape)}"
        exec(statement, arrays)
        yield statement, {name: arrays[name] for name in names}


def start_of(seed: int) -> Any:
    values = np.arange(60, dtype=np.float32).reshape([(60,), (6, 10), (3, 4, 5)][seed % 3])
    return values * np.complex64(1 + 2j) if seed % 5 == 0 else values


@pytest.mark.parametrize("seed", range(120))
def test_random_programs_give_what_numpy_does(seed: int) -> None:
    draw, arrays, done = random.Random(seed), scope(el, el.asarray(start_of(seed)), el.asarray(0)), []
    for statement, expected in program(seed, start_of(seed)):
        done.append(statement)
        exec(statement, arrays)
        for name in expected:
            if len(done) == 16 or draw.random() < 0.3:
                assert_array_equal(np.asarray(arrays[name]), expected[name], "\n".join([*done, name]), strict=True)


@pytest.mark.parametrize("seed", range(200, 230))
def test_random_programs_give_the_same_when_traced(seed: int) -> None:
    steps = list(program(seed, start_of(seed)))
    text, expected = "\n".join(statement for statement, _ in steps), steps[-1][1]

    def run(first: Any, zero: Any) -> dict[str, Any]:
        arrays = scope(el, first, zero)
        exec(text, arrays)
        return {name: arrays[name] for name in expected}

    for name, found in el.jit(run)(start_of(seed), el.asarray(0)).items():
        assert_array_equal(np.asarray(found), expected[name], f"{text}\n{name}", strict=True)


@pytest.mark.parametrize("spec", ["aa b -> b aa", "..a.. -> ..a..", "i 0 -> i", "a b -> (a b)"])
def test_an_einsum_that_numpy_lacks_gives_a_copy(spec: str) -> None:
    x = el.ones((2, 3))
    result = el.einsum(spec, x)
    result += 1
    assert el.all(result == 2) and el.all(x == 1)


def test_a_reshape_that_must_copy_says_so() -> None:
    with pytest.raises(ValueError, match="only a copy"):
        el.reshape(el.ones((2, 3)).T, (-1,), copy=False)


@pytest.mark.parametrize(
    "taken",
    ["el.from_dlpack(a)[0]", "el.asarray(a, copy=False).T", "el.reshape(a, (4,))[1:]", "el.split(a, 2)[0]",
     "el.unstack(a)[1]", "el.real(a)", "el.einsum('ii->i', a)"],
)  # fmt: skip
@pytest.mark.parametrize("statement", ["v[0] = 5", "v += 1"])
def test_a_view_of_another_librarys_array_is_read_only(taken: str, statement: str) -> None:
    with pytest.raises(ValueError, match="another library"):
        exec(f"v = {taken}; {statement}", {"el": el, "a": np.ones((2, 2))})


@pytest.mark.parametrize("taken", ["x[1:]", "x.T", "el.reshape(x, (-1,))", "el.flip(x)", "x[None]", "x[::2, 1:].T"])
def test_a_held_view_is_written_in_the_memory_of_its_array(taken: str) -> None:
    x, addresses = el.zeros((64, 1000)), set()
    x[0, 0] = 1
    held = eval(taken, {"el": el, "x": x})
    for number in range(1, 9):
        before = held[(0,) * (held.ndim - 1) + (number - 1,)]
        held[..., number] = before + 1
        held[..., number] += 1
        held[..., 20] = held[..., number]
        addresses.add(np.asarray(x).ctypes.data)
    assert len(addresses) == 1 and held[..., 20].tolist() == held[..., 8].tolist() != held[..., 21].tolist()


def test_views_of_views_do_not_pile_up() -> None:
    x = el.zeros(300)
    cursor, square = x, el.evaluate(el.eye(2))
    for number in range(300):
        cursor[0] = number
        cursor = cursor[1:]
    assert x.tolist() == list(range(300))
    tracemalloc.start()
    for _ in range(2000):
        square = square.T
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 50_000


def test_views_outlast_the_donation_of_their_array() -> None:
    x = el.arange(4.0)
    first, second = x[:2], x[1:]
    x[1] = 7
    assert el.jit(lambda x: x + 1, donate_argnums=0)(x).tolist() == [1, 8, 3, 4]
    first[1] += 1
    assert (first.tolist(), second.tolist()) == ([0, 8], [8, 2, 3])
    with pytest.raises(ValueError, match="donated"):
        x.tolist()


def test_a_traced_position_of_a_view_is_checked() -> None:
    def written(x: Any, at: Any) -> Any:
        x[:, 1:][:, at][0] = 5
        return x

    assert el.jit(written)(el.zeros((2, 3)), -1).tolist() == [[0, 0, 5], [0, 0, 0]]
    with pytest.raises(IndexError):
        el.jit(written)(el.zeros((2, 3)), 2)
