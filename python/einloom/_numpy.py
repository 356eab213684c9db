"""What NumPy's ufuncs do when one of our arrays is among their operands."""

import importlib
from typing import Any

from ._core import Handle, apply

# The ufuncs that NumPy's operators call, and our ops for them.
_OPERATORS = {
    "power": "pow",
    "left_shift": "bitwise_left_shift",
    "right_shift": "bitwise_right_shift",
} | {
    name: name
    for name in (
        "add", "subtract", "multiply", "divide", "floor_divide", "remainder", "matmul", "bitwise_and", "bitwise_or",
        "bitwise_xor", "equal", "not_equal", "less", "less_equal", "greater", "greater_equal",
    )
}  # fmt: skip


def apply_ufunc(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """`ndarray + Array` is ours, so that it can be traced. The rest is NumPy's, `ndarray += Array` included."""
    is_operator = method == "__call__" and not options and ufunc.__name__ in _OPERATORS
    if is_operator and hasattr(inputs[0], "__array_interface__"):
        return apply(_OPERATORS[ufunc.__name__], *inputs)
    targets = inputs[:1] if method == "at" else options.get("out", ())
    if any(isinstance(target, Handle) for target in targets):
        raise TypeError(f"NumPy's {ufunc.__name__} cannot write an einloom array")
    numpy = importlib.import_module("numpy")

    def converted(value: object) -> object:
        return numpy.asarray(value) if isinstance(value, Handle) else value

    return getattr(ufunc, method)(*map(converted, inputs), **{name: converted(it) for name, it in options.items()})
