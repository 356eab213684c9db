"""Folds along axes."""

import numpy as np

from rows import integers, reals, row

ROWS = [
    row("sum", lambda x: x.sum((0, -1)), reals(2, 3, 2)),
    row("argmax", lambda x: x.argmax(-1), integers(3, 5)),
    row("cumprod", lambda x: np.cumprod(x, -1), reals(2, 5)),
]
