"""Arrays that follow the Array API standard, with derivatives, mapping, and a compiler for the CPU."""

import importlib as _importlib
import types as _types
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi

from . import fft as fft
from . import linalg as linalg
from . import random as random
from ._array import *
from ._control import *
from ._core import Program as Program
from ._core import __version__ as __version__
from ._creation import *
from ._dtypes import *
from ._elementwise import *
from ._inspection import __array_api_version__ as __array_api_version__
from ._inspection import __array_namespace_info__ as __array_namespace_info__
from ._inspection import set_threads as set_threads
from ._jacobians import *
from ._jit import *
from ._layers import *
from ._manipulation import *
from ._products import *
from ._rules import *
from ._searching import *
from ._statistics import *
from ._transforms import *
from ._trees import tree_leaves as tree_leaves
from ._trees import tree_map as tree_map

newaxis = None
load = Program.load


def __getattr__(name: str) -> _types.ModuleType:
    """Imports the parts that need JAX, NumPy or PyTorch when they are first used."""
    if name in ("jax", "onnx", "torch"):
        return _importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
