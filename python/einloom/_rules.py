"""Functions that say how they are to be differentiated."""

import functools
import inspect
import types
from collections.abc import Callable, Sequence
from typing import Any, Generic, ParamSpec, TypeVar

from ._array import Array
from ._core import apply, is_tracing
from ._creation import viewed, zeros_like
from ._trees import Flat, Structure, flatten, leaves_like, spread, tree_map, unflatten

__all__ = ["custom_jvp", "custom_vjp"]

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Rule = TypeVar("_Rule", bound=Callable[..., Any])


class _Call:
    """The arguments of one call, parted into those that have derivatives and those that are fixed."""

    def __init__(self, arguments: tuple[Any, ...], fixed: Sequence[int]) -> None:
        self._arguments = arguments
        self._free = [number for number in range(len(arguments)) if number not in fixed]
        self.fixed = [arguments[number] for number in fixed]
        self.leaves, self.structure = flatten(tuple(arguments[number] for number in self._free))

    def arguments(self, free: Sequence[object]) -> list[Any]:
        """All the arguments, with these in place of those that have derivatives."""
        replaced = dict(zip(self._free, free, strict=True))
        return [replaced.get(number, argument) for number, argument in enumerate(self._arguments)]


class _Ruled(Generic[_P, _R]):
    """A function with a rule, which the op of this name applies."""

    _op: str

    def __init__(self, function: Callable[_P, _R], /, nondiff_argnums: Sequence[int] = ()) -> None:
        if not callable(function):
            raise TypeError(f"{self._op}: {function!r} is not a function")
        functools.update_wrapper(self, function, updated=())
        self._function: Callable[..., _R] = function
        self._fixed = sorted(nondiff_argnums)

    def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        if not is_tracing():
            return self._function(*args, **kwargs)
        call = _Call(self._by_position(args, kwargs), self._fixed)
        flat = Flat(lambda *free: self._function(*call.arguments(free)), call.structure)

        def rule(primals: Sequence[Array], derivatives: Sequence[Array]) -> list[Any]:
            return self._derive(call, unflatten(call.structure, primals), derivatives, flat.result)

        return flat.tree(apply(self._op, flat, rule, call.leaves))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str:
        return self.__qualname__  # type: ignore[attr-defined]

    def _by_position(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """A rule gets every argument by position, those that were left to their defaults included."""
        bound = inspect.signature(self._function).bind(*args, **kwargs)
        bound.apply_defaults()
        if names := kwargs.keys() & bound.kwargs.keys():
            raise TypeError(f"{self._op}: the rule takes arguments by position, which {sorted(names)} cannot be")
        if not all(0 <= number < len(bound.args) for number in self._fixed):
            raise TypeError(
                f"{self._op}: `nondiff_argnums` is {self._fixed}, but there are {len(bound.args)} arguments"
            )
        return bound.args

    def _derive(self, call: _Call, primals: tuple[Any, ...], given: Sequence[Array], result: Structure) -> list[Any]:
        """The leaves of the derivative that the rule makes of the `given` one."""
        raise NotImplementedError

    def _pair(self, result: object, who: str, what: str) -> Sequence[Any]:
        if not (isinstance(result, (tuple, list)) and len(result) == 2):
            raise TypeError(f"{self._op}: {who} must return a pair of the result and {what}")
        return result


class custom_jvp(_Ruled[_P, _R]):
    """A function whose derivative comes from the rule that `defjvp` is given. Reverse mode transposes that.

    The arguments at `nondiff_argnums` may be any objects. They have no derivatives, and the rule gets them first.
    """

    _op = "custom_jvp"
    _rule: Callable[..., Any] | None = None

    def defjvp(self, rule: _Rule, /) -> _Rule:
        """Sets `rule(primals, tangents)`, which gives the result and its tangent, and is linear in the tangents."""
        self._rule = rule
        return rule

    def defjvps(self, *rules: Callable[..., Any] | None) -> None:
        """Sets a `rule(tangent, result, *primals)` for each argument, whose tangents add up. `None` adds nothing."""
        if self._fixed:
            raise TypeError("custom_jvp: with `nondiff_argnums`, use `defjvp`")

        def rule(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
            if len(rules) != len(primals):
                raise TypeError(f"custom_jvp: there are {len(rules)} rules for {len(primals)} arguments")
            result = self(*primals)  # type: ignore[call-arg]
            parts = [each(tangent, result, *primals) for each, tangent in zip(rules, tangents, strict=True) if each]
            return result, tree_map(lambda leaf, *terms: sum(terms, zeros_like(leaf)), result, *parts)

        self._rule = rule

    def _derive(self, call: _Call, primals: tuple[Any, ...], given: Sequence[Array], result: Structure) -> list[Any]:
        if self._rule is None:
            raise TypeError("custom_jvp: the function has no rule: give it one with `defjvp`")
        both = self._rule(*call.fixed, primals, unflatten(call.structure, given))
        return leaves_like(result, self._pair(both, "the rule", "its tangent")[1], "custom_jvp: the rule's tangent")


class custom_vjp(_Ruled[_P, _R]):
    """A function whose gradient comes from the rules that `defvjp` is given.

    The arguments at `nondiff_argnums` may be any objects. They have no gradients, and `backward` gets them first.
    """

    _op = "custom_vjp"
    _rules: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, forward: Callable[..., Any], backward: Callable[..., Any], /) -> None:
        """Sets `forward(*args)`, which gives the result and residuals, and `backward(residuals, cotangent)`.

        That gives a tuple with a cotangent for each argument, in which `None` stands for zeros.
        An integer's is ignored.
        """
        self._rules = forward, backward

    def _derive(self, call: _Call, primals: tuple[Any, ...], given: Sequence[Array], result: Structure) -> list[Any]:
        if self._rules is None:
            raise TypeError("custom_vjp: the function has no rules: give it them with `defvjp`")
        forward, backward = self._rules
        # As functions of the arguments, the residuals have their part in higher derivatives.
        residuals = self._pair(forward(*call.arguments(primals)), "`forward`", "the residuals")[1]
        found = backward(*call.fixed, residuals, unflatten(result, given))
        if not (isinstance(found, (tuple, list)) and len(found) == len(primals)):
            raise TypeError(f"custom_vjp: `backward` must return a tuple of {len(primals)}, one for each argument")
        pairs = zip(spread(found, primals, "custom_vjp: the cotangents"), call.leaves, strict=True)
        return [
            cotangent if cotangent is not None and viewed(leaf).dtype.family.endswith("floating") else zeros_like(leaf)
            for cotangent, leaf in pairs
        ]
