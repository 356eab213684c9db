"""Holds the `einloom` binary to what timm and transformers compute from photographs. It downloads 700 MB at first.

The variable EINLOOM_BINARY names the binary, which needs the feature `hub`.
"""

import json
import os
import shutil
import subprocess

import pytest
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from sklearn.datasets import load_sample_images

TOLERANCE = 1e-4


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """One lies and one stands. They are PNG files, since decoders of JPEG differ in rounding."""
    folder, (temple, flower) = tmp_path_factory.mktemp("photos"), load_sample_images().images
    Image.fromarray(temple).save(folder / "temple.png")
    Image.fromarray(flower[:, 170:471]).save(folder / "flower.png")
    return sorted(folder.iterdir())


@pytest.fixture(autouse=True)
def seeded_inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def einloom(command, model, *arguments):
    line = [os.environ["EINLOOM_BINARY"], command, "--json", "--model", *map(str, [model, *arguments])]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def assert_close(rows, expected):
    print(f"at most {(torch.tensor(rows) - expected).abs().max():.1e} away, of up to {expected.abs().max():.2g}")
    torch.testing.assert_close(torch.tensor(rows), expected, rtol=0, atol=TOLERANCE)


def timm_pixels(model, photos):
    steps = timm.data.create_transform(**timm.data.resolve_data_config(model=model))
    return torch.stack([steps(Image.open(path)) for path in photos])


def transformers_pixels(name, photos):
    processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
    return processor([Image.open(path) for path in photos], return_tensors="pt").pixel_values


@pytest.mark.parametrize("name", ["timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k", "timm/mobilenetv2_100.ra_in1k"])
def test_logits_and_vectors_are_those_of_timm(name, photos):
    model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    maps = model.forward_features(timm_pixels(model, photos))
    assert_close(einloom("classify", name, *photos)["logits"], model.forward_head(maps))
    assert_close(einloom("embed-images", name, *photos)["embeddings"], maps.mean((2, 3)))


@pytest.mark.parametrize("name", ["microsoft/resnet-50", "google/vit-base-patch16-224"])
def test_logits_are_those_of_transformers(name, photos):
    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    assert_close(einloom("classify", name, *photos)["logits"], model(transformers_pixels(name, photos)).logits)


def test_the_vectors_of_dinov2_are_those_of_transformers(photos):
    name = "facebook/dinov2-small"
    vectors = transformers.AutoModel.from_pretrained(name)(transformers_pixels(name, photos)).pooler_output
    assert_close(einloom("embed-images", name, *photos)["embeddings"], vectors)


@pytest.mark.parametrize(("file", "is_zipped"), [("pytorch_model.bin", True), ("model.pt", False)])
def test_weights_from_torch_save_give_what_the_safetensors_do(file, is_zipped, photos, tmp_path):
    name = "timm/resnet18.a1_in1k"
    shutil.copy(hf_hub_download(name, "config.json"), tmp_path)
    weights = load_file(hf_hub_download(name, "model.safetensors"))
    torch.save(weights, tmp_path / file, _use_new_zipfile_serialization=is_zipped)
    assert einloom("classify", tmp_path, *photos)["logits"] == einloom("classify", name, *photos)["logits"]


@pytest.mark.parametrize("architecture", ["resnet10t", "resnet50c", "wide_resnet50_2", "mobilenetv2_110d"])
def test_other_architectures_match_with_random_weights(architecture, photos, tmp_path):
    model = timm.create_model(architecture, num_classes=5).eval()
    for norm in model.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.weight.uniform_(0.3, 0.8)
            norm.bias.normal_(0, 0.2)
    timm.models._hub.save_for_hf(model, tmp_path, safe_serialization=False)
    assert_close(einloom("classify", tmp_path, *photos)["logits"], model(timm_pixels(model, photos)))
