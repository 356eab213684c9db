"""Runs ONNX models, with the calls of ONNX Runtime: `import einloom.onnx as ort`."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._core import OnnxSession, onnx_ops

__all__ = ["InferenceSession", "ModelMetadata", "NodeArg", "get_available_providers", "supported_ops"]

_PROVIDERS = ["CPUExecutionProvider"]
# The names of dtypes that ONNX spells otherwise.
_SPELLINGS = {"float32": "float", "float64": "double"}


@dataclasses.dataclass(frozen=True)
class NodeArg:
    """An input or an output. An extent is a number, a name, or `None` where the file says nothing."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclasses.dataclass(frozen=True)
class ModelMetadata:
    """What a file says of itself."""

    custom_metadata_map: dict[str, str]


def supported_ops() -> list[str]:
    """The ops that a model may use. One outside the standard has its domain in front."""
    return onnx_ops()


def get_available_providers() -> list[str]:
    """The one provider that there is."""
    return list(_PROVIDERS)


def _described(name: str, dtype: str | None, shape: list[int | str | None] | None) -> NodeArg:
    spelled = _SPELLINGS.get(dtype or "", dtype or "undefined").replace("_", "")
    return NodeArg(name, f"tensor({spelled})", shape or [])


class InferenceSession:
    """A model from a path or from bytes, which is compiled for each new shape of its inputs. Threads may share it.

    `sess_options`, `providers` and `provider_options` are taken and ignored: einloom's own settings apply.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: object = None,
        providers: object = None,
        provider_options: object = None,
    ) -> None:
        if isinstance(path_or_bytes, bytes):
            self._session = OnnxSession.from_bytes(path_or_bytes)
        else:
            self._session = OnnxSession.load(os.fspath(path_or_bytes))
        self._dtypes = {name: dtype for name, dtype, _ in self._session.inputs()}
        self._positions = {name: position for position, (name, _, _) in enumerate(self._session.outputs())}

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: object = None
    ) -> list[np.ndarray[Any, Any]]:
        """The outputs of these names, or all of them. A list in the feed takes its input's dtype."""
        for name in output_names or ():
            if name not in self._positions:
                raise ValueError(f"`{name}` is no output: the model gives {list(self._positions)}")
        outputs = self._session.run([(name, self._array(name, given)) for name, given in input_feed.items()])
        chosen = [outputs[self._positions[name]] for name in output_names] if output_names else outputs
        return [_writable(np.asarray(output)) for output in chosen]

    def _array(self, name: str, given: Any) -> np.ndarray[Any, Any]:
        return np.asarray(given, self._dtypes.get(name) if isinstance(given, list | tuple | int | float) else None)

    def get_inputs(self) -> list[NodeArg]:
        """The inputs, without those that the file gives values."""
        return [_described(*port) for port in self._session.inputs()]

    def get_outputs(self) -> list[NodeArg]:
        """The outputs."""
        return [_described(*port) for port in self._session.outputs()]

    def get_modelmeta(self) -> ModelMetadata:
        """The file's metadata."""
        return ModelMetadata(self._session.metadata())

    def get_providers(self) -> list[str]:
        """The one provider that there is."""
        return list(_PROVIDERS)


def _writable(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    return array if array.flags.writeable else array.copy()
