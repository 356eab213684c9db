"""Writes the fixtures of the layers and losses: `python scripts/layer_cases.py`, with torch and transformers.

`cases.safetensors` holds, under each case's name, a module's `state` and `inputs`, and what PyTorch makes of them in
`f64`: the `outputs`, the `gradients` of a weighted sum of those, and the buffers `after` the call. Each case has a
partner in `crates/einloom/tests/einloom/layers/pytorch.rs`. `state_dict.safetensors` is a model as PyTorch saves it.
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional as F
from transformers import LlamaConfig, LlamaModel

FIXTURES = Path(__file__).resolve().parents[1] / "crates/einloom/tests/einloom/layers/fixtures"

Tensor = Any
Named = dict[str, Tensor]
CASES: Named = {}


def case(
    name: str,
    module: Any,
    *operands: Tensor | tuple[int, ...],
    call: Callable[..., Any] = lambda module, *inputs: module(*inputs),
    convert: Callable[[Named], Named] = dict,
) -> None:
    """Adds a case. A shape stands for random numbers, which like the module's own depend on the name alone."""
    torch.manual_seed(zlib.crc32(name.encode()))
    for path, tensor in module.state_dict().items():
        if tensor.is_floating_point():
            tensor.uniform_(*((0.5, 2.0) if path.endswith("running_var") else (-0.7, 0.7)))
    inputs = [torch.randn(operand) if isinstance(operand, tuple) else operand for operand in operands]
    arrays = {"state": convert({path: tensor.clone() for path, tensor in module.state_dict().items()})}

    inputs = [x.double().requires_grad_() if x.is_floating_point() else x for x in inputs]
    result = call(module.double(), *inputs)
    outputs = result if isinstance(result, tuple) else (result,)
    torch.stack([(y.flatten() * torch.arange(y.numel()).double().cos()).sum() for y in outputs]).sum().backward()
    arrays |= {
        "inputs": {str(index): x for index, x in enumerate(inputs)},
        "outputs": {str(index): y for index, y in enumerate(outputs)},
        "gradients.layer": convert({path: weight.grad for path, weight in module.named_parameters()}),
        "gradients.inputs": {str(index): x.grad for index, x in enumerate(inputs) if x.is_floating_point()},
        "after": {path: buffer for path, buffer in module.named_buffers() if path in arrays["state"]},
    }
    for role, named in arrays.items():
        for path, tensor in named.items():
            narrow = tensor.float() if tensor.is_floating_point() else tensor
            CASES[f"{name}/{role}.{path}"] = narrow.detach().contiguous().clone()


def function(name: str, call: Callable[..., Any], *operands: Tensor | tuple[int, ...]) -> None:
    """Adds a case without weights."""
    case(name, nn.Module(), *operands, call=lambda _, *inputs: call(*inputs))


def dense_layers() -> None:
    case("linear", nn.Linear(3, 2), (2, 2, 3))
    case("embedding", nn.Embedding(5, 3), torch.tensor([[4, 0, 4], [1, 1, 2]]))
    shapes = {"gate_proj": (3, 4), "up_proj": (3, 4), "down_proj": (4, 3)}
    gated = nn.ModuleDict({name: nn.Linear(*shape) for name, shape in shapes.items()})
    case(
        "gated", gated, (2, 3), call=lambda m, x: m.down_proj(F.gelu(m.gate_proj(x), approximate="tanh") * m.up_proj(x))
    )

    def adapted(module: Any, x: Tensor, weight: Tensor) -> Tensor:
        return F.linear(x, weight) + 1.5 * module.dense.lora_B(module.dense.lora_A(x))

    adapter = nn.ModuleDict({"lora_A": nn.Linear(4, 2, bias=False), "lora_B": nn.Linear(2, 3, bias=False)})
    case("lora", nn.ModuleDict({"dense": adapter}), (2, 4), (3, 4), call=adapted)


def convolutions() -> None:
    case("conv 1d", nn.Conv1d(2, 3, 3, stride=2, padding=1), (2, 2, 6))
    case("conv 2d", nn.Conv2d(4, 2, (2, 3), dilation=(2, 1), groups=2), (1, 4, 4, 3))
    case("conv 3d", nn.Conv3d(1, 2, (1, 3, 2), bias=False), (1, 1, 2, 3, 3))
    case("transposed 1d", nn.ConvTranspose1d(2, 3, 2, stride=3, padding=1, output_padding=2), (2, 2, 3))
    case("transposed 2d", nn.ConvTranspose2d(4, 2, 2, stride=2, groups=2), (1, 4, 2, 2))
    case("transposed 3d", nn.ConvTranspose3d(2, 1, (1, 2, 2), bias=False), (1, 2, 2, 1, 2))


def norms() -> None:
    case("layer norm", nn.LayerNorm(5), (2, 2, 5))
    case("layer norm, no bias", nn.LayerNorm(5, eps=0.1, bias=False), (5,))
    case("rms norm", nn.RMSNorm(5, eps=0.1), (3, 5))
    case("group norm", nn.GroupNorm(2, 4, eps=0.1), (2, 4, 2, 3))
    case("batch norm 1d", nn.BatchNorm1d(3, eps=0.1, momentum=0.3), (4, 3))
    case("batch norm 2d", nn.BatchNorm2d(3), (2, 3, 2, 2))
    case("batch norm, evaluating", nn.BatchNorm3d(2).eval(), (2, 2, 1, 2, 2))


def recurrent_layers() -> None:
    def flat(outputs: Tensor, state: Any) -> tuple[Tensor, ...]:
        return outputs, *(state if isinstance(state, tuple) else (state,))

    def whole(module: Any, x: Tensor) -> tuple[Tensor, ...]:
        return flat(*module(x))

    def packed(module: Any, x: Tensor, lengths: Tensor, *initial: Tensor) -> tuple[Tensor, ...]:
        sequences = nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        outputs, state = module(sequences, initial if len(initial) > 1 else initial[0])
        return flat(nn.utils.rnn.pad_packed_sequence(outputs, batch_first=True, total_length=x.shape[1])[0], state)

    x, lengths = (3, 4, 2), torch.tensor([2, 4, 1])
    case("rnn", nn.RNN(2, 3, batch_first=True), x, call=whole)
    case("rnn, relu", nn.RNN(2, 3, 2, nonlinearity="relu", batch_first=True), x, call=whole)
    case("gru", nn.GRU(2, 3, batch_first=True), x, call=whole)
    case("lstm", nn.LSTM(2, 3, batch_first=True), x, call=whole)
    case("gru, lengths", nn.GRU(2, 2, batch_first=True, bidirectional=True), x, lengths, (2, 3, 2), call=packed)
    deep = nn.LSTM(2, 2, 2, batch_first=True, bidirectional=True)
    case("lstm, lengths", deep, x, lengths, (4, 3, 2), (4, 3, 2), call=packed)


RENAMED = {
    "out_proj": "o_proj",
    "linear1": "mlp.up_proj",
    "linear2": "mlp.down_proj",
    "norm1": "input_layernorm",
    "norm2": "post_attention_layernorm",
}


def separated(state: Named) -> Named:
    """From the names of `torch.nn`'s attention and encoder layer, whose projections are one matrix, to einloom's."""
    converted = {}
    for path, tensor in state.items():
        if "in_proj_" in path:
            for letter, part in zip("qkv", tensor.chunk(3), strict=True):
                converted[path.replace("in_proj_", f"{letter}_proj.")] = part
        else:
            converted[".".join(RENAMED.get(word, word) for word in path.split("."))] = tensor
    return converted


def transformers() -> None:
    def crossed(module: Any, x: Tensor, memory: Tensor, visible: Tensor) -> Tensor:
        return module(x, memory, memory, key_padding_mask=~visible)[0]

    visible = torch.tensor([[True, True, False], [True, False, True]])
    attention = nn.MultiheadAttention(4, 2, batch_first=True)
    case("cross attention", attention, (2, 2, 4), (2, 3, 4), visible, call=crossed, convert=separated)
    for name, activation, first in [("pre-norm block", "gelu", True), ("post-norm block", "relu", False)]:
        block = nn.TransformerEncoderLayer(4, 2, 5, 0.0, activation, batch_first=True, norm_first=first)
        case(name, block, (2, 3, 4), convert=separated)

    def tied(model: Any, ids: Tensor) -> Tensor:
        return F.linear(model(ids).last_hidden_state, model.embed_tokens.weight)

    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 4}
    config = LlamaConfig(vocab_size=5, hidden_size=4, intermediate_size=6, num_hidden_layers=1, **heads)
    case("llama", LlamaModel(config), torch.tensor([[1, 4, 0, 4], [3, 2, 2, 1]]), call=tied)

    def interleaved(x: Tensor, positions: Tensor) -> Tensor:
        angles = positions[..., None] * 100.0 ** -(torch.arange(3).double() / 3)
        return torch.view_as_real(torch.view_as_complex(x.unflatten(-1, (3, 2))) * (1j * angles).exp()).flatten(-2)

    function("rotary, interleaved", interleaved, (2, 2, 6), torch.tensor([[0, 1], [7, 3]]))


def activations() -> None:
    x = torch.tensor([-200.0, -3.0, -2.5, -0.3, 0.0, 0.4, 2.0, 3.0, 4.5, 200.0])
    function("leaky_relu", lambda x: F.leaky_relu(x, 0.2), x)
    function("elu", lambda x: F.elu(x, 0.7), x)
    for name in ["softplus", "logsigmoid", "mish", "hardsigmoid", "hardswish"]:
        function(name, getattr(F, name), x)


def losses() -> None:
    def both(name: str, loss: Callable[..., Tensor], *operands: Tensor | tuple[int, ...], **options: float) -> None:
        function(name, lambda x, y: (loss(x, y, **options), loss(x, y, reduction="none", **options)), *operands)

    labels, padded = torch.tensor([2, 0, 1, 2]), torch.tensor([2, -100, 1, 0])
    chances = torch.tensor([[0.1, 0.6, 0.3], [0.25, 0.05, 0.7]])
    both("cross entropy", F.cross_entropy, (4, 3), labels)
    both("cross entropy, smoothed", F.cross_entropy, (4, 3), padded, label_smoothing=0.2)
    both("binary cross entropy", F.binary_cross_entropy_with_logits, (2, 3), chances)
    both("squared error", F.mse_loss, (2, 3), (2, 3))
    both("absolute error", F.l1_loss, (2, 3), (2, 3))
    both("huber", F.huber_loss, (3, 3), (3, 3), delta=0.8)
    function("kl divergence", lambda x, y: F.kl_div(x.log_softmax(-1), y, reduction="batchmean"), (2, 3), chances)
    function("class weights", lambda x, y: F.cross_entropy(x, y, torch.tensor([0.5, 2, 3]).double()), (4, 3), padded)


def state_dict() -> None:
    torch.manual_seed(0)
    lstm = nn.LSTM(2, 2, 2, bidirectional=True)
    layers = nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.Embedding(3, 2), lstm, nn.LayerNorm(4), nn.Linear(4, 2)
    save_file(nn.Sequential(*layers).state_dict(), FIXTURES / "state_dict.safetensors")


def main() -> None:
    for area in dense_layers, convolutions, norms, recurrent_layers, transformers, activations, losses:
        area()
    save_file(CASES, FIXTURES / "cases.safetensors")
    state_dict()


if __name__ == "__main__":
    main()
