"""Which device an op runs on, and what einloom leaves to PyTorch on a GPU. None of this has run on one."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from .._devices import cuda_obstacle
from ._lowerings import aten

HOST, GPU = torch.device("cpu"), torch.device("cuda", 0)

# On a GPU, einloom has these without the tensor cores, or the blocked algorithms, that NVIDIA's libraries use.
LEFT_TO_LIBRARIES = {
    aten._fft_c2c,
    aten._fft_c2r,
    aten._fft_r2c,
    aten.cholesky_solve,
    aten.convolution,
    aten.convolution_backward,
    aten.linalg_cholesky_ex,
    aten.linalg_lu_factor_ex,
    aten.linalg_lu_solve,
    aten.linalg_solve_triangular,
    aten.lu_unpack,
    aten.max_pool2d_with_indices,
    aten.max_pool2d_with_indices_backward,
    aten.max_pool3d_with_indices,
    aten.max_pool3d_with_indices_backward,
}


def tensors_of(nodes: Iterable[Node]) -> list[torch.Tensor]:
    """The examples of these nodes' results."""
    values: list[Any] = tree_leaves([node.meta.get("val") for node in nodes])
    return [value for value in values if isinstance(value, torch.Tensor)]


def device_of(nodes: Iterable[Node]) -> torch.device:
    """The first device other than the host that any of these nodes' results is on, or else the host."""
    return next((tensor.device for tensor in tensors_of(nodes) if tensor.device.type != "cpu"), HOST)


def device_obstacle(node: Node) -> str | None:
    """Why einloom cannot take this op where its tensors are, if it cannot."""
    device = device_of([node, *node.all_input_nodes])
    if device == HOST:
        return None
    if device.type != "cuda" or torch.version.hip:
        return f"a tensor is on {device.type}"
    if device != GPU:
        return f"a tensor is on {device}, and einloom has only {GPU}, which CUDA_VISIBLE_DEVICES chooses"
    # As in PyTorch, an operand without axes may be the host's.
    operands = [tensor for tensor in tensors_of(node.all_input_nodes) if tensor.ndim or tensor.device != HOST]
    if any(tensor.device != device for tensor in (*operands, *tensors_of([node]))):
        return "it moves a tensor between devices"
    if node.target.overloadpacket in LEFT_TO_LIBRARIES:
        return "on cuda, it is left to PyTorch's libraries"
    return cuda_obstacle()


def precision_on(device: torch.device) -> str | None:
    """That of products, if PyTorch has been told to lower it. TorchDynamo traces again when that changes."""
    return "fast" if device == GPU and torch.backends.cuda.matmul.fp32_precision == "tf32" else None
