"""No array in an argument is dropped, or taken for a constant where that would be wrong."""

import dataclasses
import functools
from typing import Any, NamedTuple

import pytest

import einloom as el


@dataclasses.dataclass
class Layer:
    weight: Any
    bias = None

    @functools.cached_property
    def doubled(self) -> Any:
        return self.weight * 2


class Table(dict[str, Any]):
    bias = None


class Plain:
    weight: Any = None

    def scaled(self, x: Any) -> Any:
        return x * self.weight


@pytest.mark.parametrize("node", [Layer(el.ones(1)), Table(weight=el.ones(1))])
def test_an_attribute_that_is_no_field_is_part_of_the_tree(node: Any) -> None:
    node.bias = el.asarray([500.0])
    assert el.jit(lambda node: node.bias + 1)(node).tolist() == [501]
    assert el.tree_map(el.negative, node).bias.tolist() == [-500]
    assert el.grad(lambda node: el.sum(node.bias * 3))(node).bias.tolist() == [3]


def test_a_cached_property_is_computed_again() -> None:
    layer = Layer(el.ones(1))
    assert (layer.doubled.tolist(), el.tree_map(el.negative, layer).doubled.tolist()) == ([2], [-2])


def test_a_named_tuple_with_an_array_beside_its_fields_is_refused() -> None:
    class Pair(NamedTuple("Pair", [("weight", Any)])):
        pass

    pair = Pair(el.ones(1))
    pair.bias = el.ones(1)
    with pytest.raises(TypeError, match="holds arrays"):
        el.tree_leaves(pair)


def test_an_object_that_gains_an_array_is_refused() -> None:
    plain, function = Plain(), el.jit(lambda plain, x: x if plain.weight is None else plain.scaled(x))
    assert function(plain, 1.0) == 1
    plain.weight = el.ones(1)
    with pytest.raises(TypeError, match="holds arrays"):
        function(plain, 1.0)


def test_functions_of_every_kind_are_fixed_and_capture_their_arrays() -> None:
    plain, call = Plain(), el.jit(lambda function, x: function(x))
    plain.weight = el.ones(1)
    cached = functools.lru_cache(lambda: plain.weight)
    cached()
    for expected in (2, 4):
        assert call(plain.scaled, 2.0) == call(functools.partial(el.multiply, plain.weight), 2.0) == expected
        assert el.jit(lambda function: function() * 2)(cached) == expected
        plain.weight += 1
    plain.weight = el.zeros(1)
    assert call(plain.scaled, 2.0) == 0


def test_vmap_shares_any_object_but_maps_only_trees() -> None:
    plain = Plain()
    plain.weight = el.asarray(2.0)
    assert el.vmap(Plain.scaled, (None, 0))(plain, el.ones(2)).tolist() == [2, 2]
    with pytest.raises(TypeError, match="holds arrays"):
        el.vmap(Plain.scaled)(plain, el.ones(2))
