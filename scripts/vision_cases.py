"""Writes tiny random models of timm's families, DINOv2 and CLIP, and what timm and transformers compute with them.

    python scripts/vision_cases.py

It needs the `noise.png` of `model_cases.py`, whose conventions it follows.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import timm
import torch
import transformers
from model_cases import (
    FIXTURES,
    LABELS,
    LAYERS,
    Settings,
    arrays,
    cases,
    create,
    facts,
    numbered,
    record,
    write_json,
    write_records,
)
from PIL import Image
from safetensors.torch import load_file, save_file
from tokenizers import pre_tokenizers

# For each case: its architecture and arguments, and its preprocessing. The crops leave margins of odd sums.
TIMM: dict[str, tuple[str, Settings, Settings]] = {
    "timm-resnet": (
        "resnet18",
        {"layers": [1, 2, 1, 1], "channels": [4, 4, 6, 6]},
        {"input_size": [3, 20, 20], "crop_pct": 0.85},
    ),
    "timm-resnext": (
        "resnext50d_32x4d",
        {"layers": [1, 1, 1, 1], "channels": [16, 16, 32, 32], "stem_width": 4},
        {"input_size": [3, 20, 26], "crop_mode": "squash", "interpolation": "bilinear", "mean": [0.5], "std": [0.3]},
    ),
    "timm-mobilenet": ("mobilenetv2_035", {}, {"input_size": [3, 40, 40], "crop_pct": 1.0}),
}
DINOV2 = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4, "image_size": 20, "patch_size": 4}
TEXTS = ["This is a photo of A loom.", "This is a photo of warp  and weft."]


def noise() -> Any:
    return Image.open(FIXTURES / "noise.png")


def random_weights(model: Any) -> dict[str, Any]:
    """Overlapping views on a few short storages, since a MobileNet has too many weights to keep them all."""
    storages: dict[float, Any] = {}
    weights = {}
    for number, (name, value) in enumerate(model.state_dict().items()):
        if value.ndim == 0:
            continue
        # Each storage has one spread: a power of two near that which suits the layer, or for a norm, its own.
        is_factor = value.ndim == 1 and name.endswith(("weight", "running_var"))
        spread = 2.0 ** -(value[0].numel().bit_length() // 2) if value.ndim > 1 else 0.15 if is_factor else 0.2
        storage = storages.setdefault(spread, (torch.randn(1800) * spread + is_factor).half())
        strides = (7, 1) if value.ndim == 2 else (1, 2, 23, 5)[: value.ndim]
        weights[name] = storage.as_strided(value.shape, strides, number % 101)
    return weights


def timm_models() -> None:
    for name, (architecture, arguments, preprocessing) in TIMM.items():
        folder = FIXTURES / name
        shutil.rmtree(folder, ignore_errors=True)
        config = {"architecture": architecture, "num_classes": 3, "model_args": arguments}
        write_json(folder / "config.json", config | {"pretrained_cfg": preprocessing})
        model = timm.create_model(architecture, num_classes=3, **arguments).eval()
        weights = random_weights(model)
        model.load_state_dict(weights, strict=False)
        if name == "timm-resnet":
            save_file({key: value.contiguous().clone() for key, value in weights.items()}, folder / "model.safetensors")
        else:
            torch.save(weights, folder / "pytorch_model.bin", _use_new_zipfile_serialization=name == "timm-mobilenet")

        steps = timm.data.create_transform(**timm.data.resolve_data_config(pretrained_cfg=preprocessing))
        resized = steps.transforms[1](steps.transforms[0](noise()))
        arrays[f"{name}.resized"] = timm.data.transforms.MaybePILToTensor()(resized)
        output = model(steps(noise())[None])
        arrays[f"{name}.output"] = output.detach()
        arrays[f"{name}.vectors"] = model.forward_features(steps(noise())[None]).mean((2, 3)).detach()
        output.sin().sum().backward()
        facts[f"{name}.gradients"] = {key: float(f"{it.grad.norm():.6g}") for key, it in model.named_parameters()}


def processed(folder: Path, processor: Any) -> Any:
    resized = processor(noise(), do_rescale=False, do_normalize=False, return_tensors="pt").pixel_values
    arrays[f"{folder.name}.resized"] = resized[0].to(torch.uint8)
    return processor(noise(), return_tensors="pt").pixel_values


def dinov2_models() -> None:
    def run(auto: Any, name: str, settings: Settings, sizes: Settings, output: str) -> None:
        folder = create(auto, name, DINOV2 | settings)
        write_json(folder / "preprocessor_config.json", {"image_processor_type": "BitImageProcessor"} | sizes)
        pixels = processed(folder, transformers.BitImageProcessorPil.from_pretrained(folder))
        model = cases(auto, folder, {})[name]
        arrays[f"{name}.tokens"] = model.base_model(pixels).last_hidden_state.detach()
        record(name, model, lambda model: model(pixels)[output])

    # One has fewer patches than it has positions for, and the other more, and some pixels over.
    narrow = {"size": {"shortest_edge": 19}, "crop_size": {"height": 12, "width": 16}}
    run(transformers.AutoModelForImageClassification, "dinov2", LABELS | {"mlp_ratio": 2}, narrow, "logits")
    wide = {"size": {"height": 26, "width": 30}, "do_center_crop": False}
    gated = {"use_swiglu_ffn": True, "mlp_ratio": 2, "qkv_bias": False}
    run(transformers.AutoModel, "dinov2-gated", gated, wide, "pooler_output")


def clip_model() -> None:
    letters = [letter for letter in sorted(pre_tokenizers.ByteLevel.alphabet()) if letter.islower() and letter < "{"]
    words = [*letters, *(f"{letter}</w>" for letter in [*letters, "."]), "oo", "<|startoftext|>", "<|endoftext|>"]
    texts = LAYERS | {"vocab_size": len(words), "max_position_embeddings": 40, "pad_token_id": len(words) - 1}
    texts |= {"bos_token_id": len(words) - 2, "eos_token_id": len(words) - 1}
    images = LAYERS | {"hidden_size": 12, "image_size": 16, "patch_size": 8}
    auto = transformers.AutoModel
    folder = create(auto, "clip", {"text_config": texts, "vision_config": images, "projection_dim": 8})
    tokenizer = transformers.CLIPTokenizer(numbered(words), [("o", "o")])
    image_processor = transformers.CLIPImageProcessorPil(size=16, crop_size=16)
    transformers.CLIPProcessor(image_processor, tokenizer).save_pretrained(folder)
    write_json(folder / "tokenizer.json", json.loads((folder / "tokenizer.json").read_text()))

    facts["clip.texts"] = TEXTS
    inputs = dict(tokenizer(TEXTS, padding=True, return_tensors="pt"), pixel_values=processed(folder, image_processor))
    arrays["clip.tokens"] = inputs["input_ids"]
    old = {"text_config_dict": texts | {"eos_token_id": 2, "hidden_act": "gelu"}}
    for case, model in cases(auto, folder, {"old": old}).items():
        arrays[f"{case}.text_vectors"] = model.get_text_features(inputs["input_ids"]).pooler_output.detach()
        arrays[f"{case}.vectors"] = model.get_image_features(inputs["pixel_values"]).pooler_output.detach()
        record(case, model, lambda model: model(**inputs).logits_per_image)


class Foreign:
    """What a pickle may name beside its tensors. Unpickling it would only print."""

    def __reduce__(self) -> tuple[Any, ...]:
        return print, ("this was run",)


def pytorch_files() -> None:
    """The weights of `dinov2-gated` in other forms."""
    folder = FIXTURES / "pytorch"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    weights = load_file(FIXTURES / "dinov2-gated/model.safetensors")
    turned = {name: it.mT.contiguous().mT if it.ndim > 1 else it.double() for name, it in weights.items()}
    shards = {name: "first.bin" if ".0." in name else "second.bin" for name in weights}
    for file in set(shards.values()):
        torch.save({name: it for name, it in turned.items() if shards[name] == file}, folder / file)
    write_json(folder / "pytorch_model.bin.index.json", {"weight_map": shards})
    checkpoint = {"epoch": 3, "hook": Foreign(), "state_dict": weights}
    torch.save(checkpoint, folder / "model.pth", _use_new_zipfile_serialization=False)
    first = "embeddings.patch_embeddings.projection.weight"
    torch.save({first: Foreign()}, folder / "foreign.bin")
    torch.save({first: torch.zeros(1).expand(1 << 14, 1 << 14)}, folder / "vast.bin")
    torch.save({first: weights[first].char()}, folder / "integers.bin")


if __name__ == "__main__":
    write_records("expected-vision", timm_models, dinov2_models, clip_model, pytorch_files)
