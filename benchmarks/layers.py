"""Times a training step of an LSTM and of a ResNet on einloom, PyTorch, torch.compile and XLA.

    python benchmarks/layers.py [--peers torch,xla] [--rounds N] [lstm] [resnet]

lstm: 32 sequences of 64 steps of 128 features, an LSTM of 256, and ten classes at every step.
resnet: 64 images of 3x32x32, and a ResNet-14 with batch norm, of 16, 32 and 64 channels. Peers get it channels last.

A step is the loss, its gradients and one Adam update. Every runner starts from the same weights and batch, in a
process of its own, and their first losses must agree. A ratio is the fastest peer's median over einloom's.
"""

import argparse
import json
import math
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import Any

from compare import Timing, in_fresh_process, timed
from frameworks import LEARNING_RATE, PEERS, Jax, Run
from ops import Tensor
from timings import built_timings
from workloads import Workload, labels, normal

CLASSES = 10
CHANNELS = list(pairwise([16, 16, 16, 32, 32, 64, 64]))
# The shapes of the inputs and of the labels.
BATCHES = {"lstm": ((32, 64, 128), (32, 64)), "resnet": ((64, 3, 32, 32), (64,))}

Named = dict[str, Tensor]


def torch_model(name: str) -> Any:
    from torch import nn

    def unit(inputs: int, outputs: int, size: int, stride: int) -> Any:
        return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))

    class Tagger(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.lstm, self.fc = nn.LSTM(128, 256, batch_first=True), nn.Linear(256, CLASSES)

        def forward(self, x: Tensor) -> Tensor:
            return self.fc(self.lstm(x)[0])

    class Block(nn.Module):
        def __init__(self, inputs: int, outputs: int) -> None:
            super().__init__()
            stride = outputs // inputs
            self.first, self.second = unit(inputs, outputs, 3, stride), unit(outputs, outputs, 3, 1)
            self.shortcut = unit(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

        def forward(self, x: Tensor) -> Tensor:
            return (self.second(self.first(x).relu_()) + self.shortcut(x)).relu_()

    class ResNet(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.stem, self.fc = unit(3, 16, 3, 1), nn.Linear(64, CLASSES)
            self.blocks = nn.Sequential(*(Block(*pair) for pair in CHANNELS))

        def forward(self, x: Tensor) -> Tensor:
            return self.fc(self.blocks(self.stem(x).relu_()).mean((2, 3)))

    return Tagger() if name == "lstm" else ResNet()


def torch_step(name: str, folder: Path, compiled: bool) -> tuple[Run, float]:
    """The step, and the loss before it."""
    import torch
    from safetensors.torch import load_file

    model, batch = torch_model(name), load_file(folder / "batch.safetensors")
    model.load_state_dict(load_file(folder / "model.safetensors"))
    x, y = batch["0"], batch["1"].long().flatten()
    if name == "resnet":
        model, x = (part.to(memory_format=torch.channels_last) for part in (model, x))

    def loss(x: Tensor) -> Tensor:
        return torch.nn.functional.cross_entropy(model(x).flatten(0, -2), y)

    function = torch.compile(loss) if compiled else loss
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        function(x).backward()
        optimizer.step()

    return step, loss(x).item()


def jax_lstm(jax: Any, weights: Named, x: Tensor) -> Tensor:
    def step(state: tuple[Tensor, Tensor], projected: Tensor) -> tuple[tuple[Tensor, Tensor], Tensor]:
        admit, forget, candidate, output = jax.numpy.split(projected + state[0] @ weights["lstm.weight_hh_l0"], 4, -1)
        cell = jax.nn.sigmoid(forget) * state[1] + jax.nn.sigmoid(admit) * jax.numpy.tanh(candidate)
        hidden = jax.nn.sigmoid(output) * jax.numpy.tanh(cell)
        return (hidden, cell), hidden

    bias, zeros = weights["lstm.bias_ih_l0"] + weights["lstm.bias_hh_l0"], jax.numpy.zeros((len(x), 256))
    return jax.lax.scan(step, (zeros, zeros), x.swapaxes(0, 1) @ weights["lstm.weight_ih_l0"] + bias)[1].swapaxes(0, 1)


def jax_resnet(jax: Any, weights: Named, x: Tensor) -> Tensor:
    """It keeps no running statistics, which spares it a little work."""

    def unit(path: str, x: Tensor, stride: int) -> Tensor:
        filters, layouts = weights[f"{path}.0.weight"], ("NHWC", "HWIO", "NHWC")
        padding = [(len(filters) // 2,) * 2] * 2
        x = jax.lax.conv_general_dilated(x, filters, (stride, stride), padding, dimension_numbers=layouts)
        return jax.nn.standardize(x, (0, 1, 2)) * weights[f"{path}.1.weight"] + weights[f"{path}.1.bias"]

    x = jax.nn.relu(unit("stem", x, 1))
    for index, (inputs, outputs) in enumerate(CHANNELS):
        path, stride = f"blocks.{index}", outputs // inputs
        residual = unit(f"{path}.second", jax.nn.relu(unit(f"{path}.first", x, stride)), 1)
        x = jax.nn.relu(residual + (unit(f"{path}.shortcut", x, stride) if stride > 1 else x))
    return x.mean((1, 2))


def jax_step(name: str, folder: Path) -> tuple[Run, float]:
    """As `torch_step`. The weights take the layouts that are usual in JAX."""
    from safetensors.numpy import load_file

    peer, state, batch = Jax(), load_file(folder / "model.safetensors"), load_file(folder / "batch.safetensors")
    trained = {path: array for path, array in state.items() if "weight" in path or "bias" in path}
    arrays = [array.transpose(2, 3, 1, 0) if array.ndim == 4 else array.T for array in trained.values()]
    inputs = [batch["0"] if name == "lstm" else batch["0"].transpose(0, 2, 3, 1), batch["1"].ravel()]

    def loss(ops: Jax, parameters: list[Tensor], x: Tensor, y: Tensor) -> Tensor:
        weights = dict(zip(trained, parameters, strict=True))
        features = (jax_lstm if name == "lstm" else jax_resnet)(ops.jax, weights, x)
        return ops.cross_entropy((features @ weights["fc.weight"] + weights["fc.bias"]).reshape(-1, CLASSES), y)

    first = peer.jax.jit(loss, static_argnums=0)(peer, arrays, *inputs)
    return peer.prepare(Workload("train", loss, inputs, arrays)), float(first)


def export(name: str, folder: Path) -> None:
    from safetensors.numpy import save_file

    state, (inputs, targets) = torch_model(name).state_dict(), BATCHES[name]
    save_file({path: tensor.numpy() for path, tensor in state.items()}, folder / "model.safetensors")
    save_file({"0": normal(*inputs), "1": labels(CLASSES, *targets)}, folder / "batch.safetensors")


def measure(name: str, peers: list[str], rounds: int) -> None:
    timings: dict[str, list[Timing]] = {runner: [] for runner in [*peers, "einloom"]}
    with tempfile.TemporaryDirectory() as folder:
        export(name, Path(folder))
        for runner in list(timings) * rounds:
            as_peer: list[str | Path] = [sys.executable, __file__, name, "--time", runner]
            command = [built_timings(), "layers", name] if runner == "einloom" else as_peer
            timings[runner].append(json.loads(in_fresh_process(folder, *command, folder)))
    losses = {runner: turns[0]["loss"] for runner, turns in timings.items()}
    if not all(math.isclose(loss, losses["einloom"], rel_tol=1e-5) for loss in losses.values()):
        sys.exit(f"{name}: the losses differ: {losses}")
    best = {runner: min(turn["median_ms"] for turn in turns) for runner, turns in timings.items()}
    cells = [f"{runner} {best[runner]:8.2f} ms (compile {timings[runner][0]['compile_ms']:7.1f})" for runner in best]
    print(f"{name:7}", " | ".join(cells), f"{min(best[peer] for peer in peers) / best['einloom']:.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", help="lstm, resnet, or by default both")
    parser.add_argument("--peers", default=",".join(PEERS))
    parser.add_argument("--rounds", type=int, default=2, help="turns each runner takes; its best median counts")
    parser.add_argument("--time", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    peers = options.peers.split(",")
    if unknown := (set(options.models) - set(BATCHES)) | (set(peers) - set(PEERS)):
        parser.error(f"no such model or peer: {', '.join(sorted(unknown))}")
    if options.time:
        name, peer, folder = options.models[0], options.time[0], Path(options.time[1])
        step, loss = jax_step(name, folder) if peer == "xla" else torch_step(name, folder, peer == "torch.compile")
        print(json.dumps(timed(step) | {"loss": loss}))
        return
    for name in options.models or BATCHES:
        measure(name, peers, options.rounds)


if __name__ == "__main__":
    main()
