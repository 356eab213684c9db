"""Refuses a JAX that einloom was not written for. The rules of a primitive are not among what JAX keeps stable."""

import jax

# As in pyproject.toml. CI tests both ends.
OLDEST, NEWEST = (0, 10), (0, 12)

_found = tuple(int(number) for number in jax.__version__.split(".")[:2])
if not OLDEST <= _found <= NEWEST:
    _oldest, _newest, _next = (f"{major}.{minor}" for major, minor in (OLDEST, NEWEST, (NEWEST[0], NEWEST[1] + 1)))
    raise ImportError(
        f"JAX {jax.__version__} is too {'old' if _found < OLDEST else 'new'} for this einloom, which supports JAX "
        f'{_oldest} to {_newest}. Run `pip install "jax>={_oldest},<{_next}"`'
        f"{'' if _found < OLDEST else ', or upgrade einloom'}."
    )
