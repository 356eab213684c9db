"""`einloom imagine` with real weights, against diffusers on the same noise.

EINLOOM_BINARY=target/release/einloom pytest tests/real/test_diffusion.py
"""

import os
import subprocess

import diffusers
import numpy as np
import pytest
import torch

MODEL = "google/ddpm-cifar10-32"


@pytest.mark.parametrize(("sampler", "steps", "count"), [("ddpm", 2, 1), ("ddpm", 50, 1), ("ddim", 20, 2)])
def test_ddpm_draws_what_diffusers_does(tmp_path, sampler, steps, count):
    generator = torch.Generator().manual_seed(0)
    np.save(tmp_path / "noise.npy", [torch.randn(count, 3, 32, 32, generator=generator).numpy() for _ in range(steps)])
    flags = f"--model {MODEL} --sampler {sampler} --steps {steps} --count {count}".split()
    files = ["--noise", tmp_path / "noise.npy", "--out", tmp_path / "drawn.npy"]
    subprocess.run([os.environ["EINLOOM_BINARY"], "imagine", *flags, *files], check=True)

    pipeline = getattr(diffusers, f"{sampler.upper()}Pipeline").from_pretrained(MODEL)
    expected = pipeline(count, generator.manual_seed(0), num_inference_steps=steps, output_type="np").images
    distance = np.abs(np.moveaxis(np.load(tmp_path / "drawn.npy"), 1, -1) - expected).max()
    print(f"{steps} steps of {sampler}: {distance:.1e} away")
    assert distance < 1e-4
