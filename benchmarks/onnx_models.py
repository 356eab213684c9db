"""A catalogue of ONNX files, each with a seeded feed, and the command that gathers them.

    python onnx_models.py FOLDER [NAME ...]

Each model becomes FOLDER/NAME.onnx, with its default feed in FOLDER/NAME.npz. Files already there are kept.
`resnet18` selects every name that begins with `resnet18.`. A `.script` file comes from PyTorch's TorchScript exporter
and a `.dynamo` file from its default one. PyTorch is imported only to export, so that feeds are quick to import.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

MINILM, KOKORO = "Xenova/all-MiniLM-L6-v2", "onnx-community/Kokoro-82M-v1.0-ONNX"
PIPER, VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# "The loom weaves cloth from many threads at once. "
PHONEMES = "ðə lˈuːm wˈiːvz klˈɔθ fɹʌm mˈɛni θɹˈɛdz æt wˈʌns. "  # noqa: RUF001
# "The loom weave", as Kokoro's ids.
KOKORO_PHONEMES = (81, 83, 16, 54, 156, 63, 158, 55, 16, 65, 156, 51, 158, 64)
GPT_LAYERS, GPT_HEADS, GPT_HEAD_WIDTH = 6, 12, 64
CACHE = [f"{layer}.{part}" for layer in range(GPT_LAYERS) for part in ("key", "value")]
FRAME_WIDTH = 80
SMOL, SMOL_LAYERS, SMOL_HEADS, SMOL_HEAD_WIDTH = "HuggingFaceTB/SmolLM2-135M-Instruct", 30, 3, 64

Feed = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Model:
    # Writes the file, and is given the path.
    write: Callable[[Path], None]
    # Takes `batch`, `length` or `side` where the model has them, each with a default.
    feed: Callable[..., Feed]
    # The lengths in a stream of requests; none if the model has no length.
    lengths: Sequence[int] = ()


def normal(*shape: int, seed: int = 0) -> NDArray[np.float32]:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def images(batch: int = 1, side: int = 224, seed: int = 0) -> Feed:
    return {"images": normal(batch, 3, side, side, seed=seed)}


def scenes(batch: int = 1, side: int = 320) -> Feed:
    """Blocks of colour between 0 and 1, since a detector sees the same everywhere in plain noise."""
    random = np.random.default_rng(0)
    blocks = random.random((batch, 3, 8, 8), np.float32).repeat(-(-side // 8), 2).repeat(-(-side // 8), 3)
    return {"images": 0.8 * blocks[..., :side, :side] + 0.2 * random.random((batch, 3, side, side), np.float32)}


def tokens(batch: int = 1, length: int = 64) -> Feed:
    """Each row is padded by one token more than the last, up to half of its length."""
    ids = np.random.default_rng(0).integers(1000, 20000, (batch, length))
    kept = length - np.arange(batch)[:, None] % (length // 2 + 1)
    return {"input_ids": ids, "attention_mask": (np.arange(length) < kept).astype(np.int64)}


def typed_tokens(batch: int = 1, length: int = 64) -> Feed:
    return tokens(batch, length) | {"token_type_ids": np.zeros((batch, length), np.int64)}


def next_token(batch: int = 1, length: int = 64) -> Feed:
    """One token after a past of `length`."""
    past = {f"past.{name}": normal(batch, GPT_HEADS, length, GPT_HEAD_WIDTH, seed=n) for n, name in enumerate(CACHE)}
    mask, positions = np.ones((batch, length + 1), np.int64), np.full((batch, 1), length, np.int64)
    return {"input_ids": tokens(batch, 1)["input_ids"], "attention_mask": mask, "position_ids": positions} | past


def next_grouped_token(batch: int = 1, length: int = 64) -> Feed:
    names = (f"past_key_values.{layer}.{part}" for layer in range(SMOL_LAYERS) for part in ("key", "value"))
    past = {name: normal(batch, SMOL_HEADS, length, SMOL_HEAD_WIDTH, seed=n) for n, name in enumerate(names)}
    return {"input_ids": tokens(batch, 1)["input_ids"], "attention_mask": np.ones((batch, length + 1), np.int64)} | past


def frames(batch: int = 1, length: int = 100) -> Feed:
    return {"frames": normal(batch, length, FRAME_WIDTH)}


def spectrograms(batch: int = 1) -> Feed:
    return {"input_features": 0.5 * normal(batch, 80, 3000)}


def piper_phonemes(length: int = 64) -> Feed:
    """Both scales of noise are zero, which makes the result deterministic."""
    table = json.loads(fetched(PIPER, f"{VOICE}.json").read_text(encoding="utf-8"))["phoneme_id_map"]
    spoken = "_".join("^" + PHONEMES * length)[: length - 1] + "$"
    return {
        "input": np.array([[table[phoneme][0] for phoneme in spoken]], np.int64),
        "input_lengths": np.array([length], np.int64),
        "scales": np.array([0, 1, 0], np.float32),
    }


def kokoro_phonemes(length: int = 16) -> Feed:
    """Id 0 marks the ends, and a small random style stands in for a voice.

    The waveform is no test of accuracy: on this feed ONNX Runtime differs from itself without optimisation by more than
    the largest sample.
    """
    ids = np.pad(np.resize(KOKORO_PHONEMES, length - 2), 1)
    return {"input_ids": ids[None], "style": 0.1 * normal(1, 256), "speed": np.ones(1, np.float32)}


def fetched(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, file))


def download(repository: str, file: str, path: Path) -> None:
    shutil.copyfile(fetched(repository, file), path)


def roughened(module: Any, feed: Feed) -> Any:
    """Makes a freshly initialised network a fair test: no vector is constant, and batch norms fit what they see."""
    import torch

    module.eval()
    with torch.no_grad():
        for parameter in module.parameters():
            if parameter.ndim == 1:
                parameter += 0.05 * torch.randn_like(parameter)
        norms = [layer for layer in module.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
        for norm in norms:
            norm.train().momentum = 1.0
        if norms:
            module(*map(torch.from_numpy, feed.values()))
    return module.eval()


def adapted(inner: Any, call: Callable[..., Any]) -> Any:
    """A module from tensors to tensors, which is what both exporters want."""
    import torch

    class Adapted(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.inner = inner

        def forward(self, *inputs: Any) -> Any:
            return call(self.inner, *inputs)

    return Adapted().eval()


def classifier(name: str, **options: Any) -> Any:
    """A name with a tag, as in `resnet18.a1_in1k`, has pretrained weights."""
    import timm

    pretrained = "." in name
    module = timm.create_model(name, pretrained=pretrained, **options)
    return adapted(module if pretrained else roughened(module, images(8, seed=1)), lambda inner, x: inner(x))


def from_hub(kind: str, name: str) -> Any:
    import transformers

    return getattr(transformers, kind).from_pretrained(name)


def text_encoder(kind: str, name: str) -> Any:
    return adapted(from_hub(kind, name), lambda inner, ids, mask: inner(input_ids=ids, attention_mask=mask)[0])


def whisper() -> Any:
    return adapted(from_hub("WhisperModel", "openai/whisper-tiny").encoder, lambda inner, x: inner(x)[0])


def detr() -> Any:
    def call(inner: Any, x: Any) -> Any:
        found = inner(x)
        return found.logits, found.pred_boxes

    return adapted(from_hub("DetrForObjectDetection", "facebook/detr-resnet-50"), call)


def detector(name: str, **options: Any) -> Any:
    from torchvision.models import get_model

    def call(inner: Any, x: Any) -> Any:
        [found] = inner([x[0]])
        return found["boxes"], found["scores"], found["labels"]

    module = get_model(name, weights=None, weights_backbone=None, num_classes=4, **options)
    return adapted(roughened(module, scenes(8)), call)


def recurrent(kind: str, **options: Any) -> Any:
    import torch

    def call(inner: Any, x: Any) -> Any:
        states, last = inner(x)
        return states, last[0] if kind == "LSTM" else last

    return adapted(getattr(torch.nn, kind)(FRAME_WIDTH, 256, num_layers=2, batch_first=True, **options), call)


def decoding_step() -> Any:
    from transformers import DynamicCache

    def call(inner: Any, ids: Any, mask: Any, positions: Any, *past: Any) -> Any:
        cache = DynamicCache()
        for layer in range(GPT_LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = inner(input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    return adapted(from_hub("GPT2LMHeadModel", "distilbert/distilgpt2"), call)


@dataclass(frozen=True)
class Network:
    """A PyTorch module to export."""

    build: Callable[[], Any]
    feed: Callable[..., Feed]
    outputs: Sequence[str]
    # The names of each input's dynamic axes.
    axes: Sequence[dict[int, str]]
    lengths: Sequence[int] = ()
    exporters: Sequence[str] = ("script", "dynamo")


def export(network: Network, exporter: str, path: Path) -> None:
    import torch

    torch.manual_seed(0)
    # An extent of one would be taken for a constant.
    feed = network.feed(batch=2) if network.axes[0] else network.feed()
    if exporter == "dynamo":
        options: dict[str, Any] = {"dynamo": True, "dynamic_shapes": (tuple(network.axes),), "verbose": False}
    else:
        options = {"dynamo": False, "dynamic_axes": dict(zip(feed, network.axes, strict=True))}
    inputs = tuple(map(torch.from_numpy, feed.values()))
    module = network.build()
    with torch.no_grad():
        torch.onnx.export(module, inputs, path, input_names=list(feed), output_names=list(network.outputs), **options)


def quantise_statically(form: str, path: Path) -> None:
    from onnxruntime import quantization

    with tempfile.TemporaryDirectory() as folder:
        exported, prepared = Path(folder) / "exported.onnx", Path(folder) / "prepared.onnx"
        export(NETWORKS["resnet18"], "script", exported)
        quantization.quant_pre_process(exported, prepared, skip_symbolic_shape=True)
        samples = (images(seed=seed) for seed in range(1, 5))
        quantization.quantize_static(
            prepared,
            path,
            SimpleNamespace(get_next=lambda: next(samples, None)),
            quant_format=quantization.QuantFormat[form],
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )


def minilm_in_four_bits(path: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantiser = MatMulNBitsQuantizer(str(fetched(MINILM, "onnx/model.onnx")), block_size=32, is_symmetric=True)
    quantiser.process()
    quantiser.model.save_model_to_file(str(path))


def in_half_precision(name: str, path: Path) -> None:
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16

    with tempfile.TemporaryDirectory() as folder:
        gather(name, Path(folder))
        onnx.save(convert_float_to_float16(onnx.load(Path(folder) / f"{name}.onnx"), keep_io_types=True), path)


def build_decoder(precision: str, path: Path) -> None:
    """With the fused ops of ONNX Runtime's own builder."""
    import onnx
    from huggingface_hub import snapshot_download

    source = snapshot_download(SMOL, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    with tempfile.TemporaryDirectory() as folder:
        options = ["-i", source, "-o", folder, "-c", folder, "-p", precision, "-e", "cpu"]
        subprocess.run([sys.executable, "-m", "onnxruntime_genai.models.builder", *options], check=True)
        built = onnx.load(Path(folder) / "model.onnx")
        onnx.save(built, path, save_as_external_data=True, location=f"{path.name}.data")


BATCH, SEQUENCE = {0: "batch"}, {0: "batch", 1: "length"}
TEXT_LENGTHS = range(8, 128, 5)


def image_network(name: str, **options: Any) -> Network:
    return Network(partial(classifier, name, **options), images, ["logits"], [BATCH])


def text_network(kind: str, name: str) -> Network:
    return Network(partial(text_encoder, kind, name), tokens, ["states"], [SEQUENCE] * 2, TEXT_LENGTHS)


def recurrent_network(kind: str, **options: Any) -> Network:
    return Network(partial(recurrent, kind, **options), frames, ["states", "last"], [SEQUENCE], TEXT_LENGTHS)


def detection_network(name: str, **options: Any) -> Network:
    """`torch.export` cannot trace these, since they branch on the number of boxes."""
    return Network(
        partial(detector, name, **options), scenes, ["boxes", "scores", "labels"], [{}], exporters=["script"]
    )


NETWORKS = {
    "resnet18": image_network("resnet18.a1_in1k"),
    "lstm": recurrent_network("LSTM", bidirectional=True),
    "gru": recurrent_network("GRU"),
    "distilbert": text_network("DistilBertModel", "distilbert/distilbert-base-uncased"),
    "t5_encoder": text_network("T5EncoderModel", "google-t5/t5-small"),
    "whisper_encoder": Network(whisper, spectrograms, ["states"], [BATCH]),
    "distilgpt2_step": Network(
        decoding_step,
        next_token,
        ["logits", *(f"present.{name}" for name in CACHE)],
        [BATCH, {0: "batch", 1: "total"}, BATCH, *[{0: "batch", 2: "length"}] * len(CACHE)],
        range(40, 64),
    ),
    "resnet50": image_network("resnet50.a1_in1k"),
    "mobilenet_v2": image_network("mobilenetv2_100"),
    "mobilenet_v3": image_network("mobilenetv3_small_100"),
    "efficientnet": image_network("efficientnet_b0"),
    # The usual scale of 1e-6 would hide every block from the result.
    "convnext": image_network("convnext_atto", ls_init_value=0.5),
    "vit": image_network("vit_tiny_patch16_224"),
    "swin": image_network("swin_tiny_patch4_window7_224"),
    "detr": Network(detr, scenes, ["logits", "boxes"], [BATCH]),
    "ssdlite": detection_network("ssdlite320_mobilenet_v3_large", detections_per_img=20),
    "faster_rcnn": detection_network("fasterrcnn_mobilenet_v3_large_320_fpn", box_detections_per_img=20),
}

MODELS = {
    "minilm": Model(partial(download, MINILM, "onnx/model.onnx"), typed_tokens, TEXT_LENGTHS),
    "minilm.quantized": Model(partial(download, MINILM, "onnx/model_quantized.onnx"), typed_tokens, TEXT_LENGTHS),
    "piper": Model(partial(download, PIPER, VOICE), piper_phonemes, range(20, 116, 8)),
    "kokoro": Model(partial(download, KOKORO, "onnx/model.onnx"), kokoro_phonemes, range(8, 20, 3)),
    "kokoro.quantized": Model(partial(download, KOKORO, "onnx/model_quantized.onnx"), kokoro_phonemes, range(8, 20, 3)),
    **{
        f"{name}.{exporter}": Model(partial(export, network, exporter), network.feed, network.lengths)
        for name, network in NETWORKS.items()
        for exporter in network.exporters
    },
    "resnet18.qdq": Model(partial(quantise_statically, "QDQ"), images),
    "resnet18.qoperator": Model(partial(quantise_statically, "QOperator"), images),
    "minilm.q4": Model(minilm_in_four_bits, typed_tokens, TEXT_LENGTHS),
    "minilm.f16": Model(partial(in_half_precision, "minilm"), typed_tokens, TEXT_LENGTHS),
    "resnet18.f16": Model(partial(in_half_precision, "resnet18.script"), images),
    "smollm2_step.fp32": Model(partial(build_decoder, "fp32"), next_grouped_token, range(40, 64)),
    "smollm2_step.int4": Model(partial(build_decoder, "int4"), next_grouped_token, range(40, 64)),
}


def selected(words: Iterable[str]) -> list[str]:
    """The models that these names or stems select, in their order; all of them if there are none."""
    names = []
    for word in words:
        matches = [word] if word in MODELS else [name for name in MODELS if name.startswith(f"{word}.")]
        if not matches:
            sys.exit(f"no such model: {word}; there are {', '.join(MODELS)}")
        names += matches
    return list(dict.fromkeys(names or MODELS))


def gather(name: str, folder: Path) -> None:
    model, path = MODELS[name], folder / f"{name}.onnx"
    feed: dict[str, Any] = model.feed()
    if not path.exists():
        # The model moves in after its external data, so that one which is present is whole.
        with tempfile.TemporaryDirectory(dir=folder) as staging:
            model.write(Path(staging) / path.name)
            for file in sorted(Path(staging).iterdir(), key=lambda file: file.name == path.name):
                file.replace(folder / file.name)
    np.savez(path.with_suffix(".npz"), **feed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    names = selected(options.names)
    options.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    failures = []
    for name in names:
        try:
            gather(name, options.folder)
            print(name, flush=True)
        except Exception as error:
            failures.append(name)
            print(f"{name} FAILED: {type(error).__name__}: {error}", flush=True)
    if failures:
        sys.exit(f"not gathered: {', '.join(failures)}")


if __name__ == "__main__":
    main()
