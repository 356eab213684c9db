"""Times a step of DDPM on einloom beside diffusers on PyTorch: eager, channels-last, and compiled.

    python diffusion.py [--einloom BINARY] [--model ID] [--count N] [--steps N] [--rounds N]

A step is the U-Net, new noise and the scheduler's update, in `f32`. The runners take turns in each round, since a
shared machine drifts, and each one's figure is the median over the rounds of its median step.
"""

import argparse
import copy
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from fashion import KEEP_MEMORY
from pretrained import reported


def median_step_ms(unet: Any, scheduler: Any, sample: Any) -> float:
    times = []
    for moment in scheduler.timesteps:
        start = time.perf_counter()
        sample = scheduler.step(unet(sample, moment).sample, moment, sample).prev_sample
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def peers(model: str, count: int, steps: int) -> dict[str, Callable[[], float]]:
    import diffusers
    import torch

    torch.set_grad_enabled(False)
    pipeline = diffusers.DDPMPipeline.from_pretrained(model)
    unet, scheduler = pipeline.unet, pipeline.scheduler
    scheduler.set_timesteps(steps)
    noise = torch.randn(count, unet.config.in_channels, unet.config.sample_size, unet.config.sample_size)
    turned, turned_noise = (it.to(memory_format=torch.channels_last) for it in (copy.deepcopy(unet), noise))
    # Freezing lets the compiler pack the filters once, as einloom does.
    compiled = torch.compile(turned, options={"freezing": True})
    return {
        "eager": partial(median_step_ms, unet, scheduler, noise),
        "channels-last": partial(median_step_ms, turned, scheduler, turned_noise),
        "torch.compile": partial(median_step_ms, compiled, scheduler, turned_noise),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--einloom", default="target/release/einloom")
    parser.add_argument("--model", default="google/ddpm-cifar10-32")
    parser.add_argument("--count", type=int, default=1, help="pictures in a batch")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not KEEP_MEMORY.keys() <= os.environ.keys():
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | KEEP_MEMORY)

    with tempfile.TemporaryDirectory() as folder:
        flags = ("--model", options.model, "--count", options.count, "--steps", options.steps, "--json")
        runners = peers(options.model, options.count, options.steps)
        runners["einloom"] = lambda: reported(options.einloom, "imagine", *flags, "--out", f"{folder}/a.png")[
            "median_step_ms"
        ]
        rounds = [{name: run() for name, run in runners.items()} for _ in range(options.rounds)]
    times = {name: statistics.median(it[name] for it in rounds) for name in runners}
    ratio = min(ms for name, ms in times.items() if name != "einloom") / times["einloom"]
    print("| Pictures |", *(f"{name} (ms) |" for name in times), "Ratio |\n|" + "--:|" * (len(times) + 2))
    print(f"| {options.count} |", *(f"{ms:.1f} |" for ms in times.values()), f"{ratio:.2f}x |")


if __name__ == "__main__":
    main()
