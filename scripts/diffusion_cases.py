"""Writes tiny random pipelines of diffusion, and what diffusers computes with them, for `cargo test`.

    python scripts/diffusion_cases.py

Each pipeline has a folder as `save_pretrained` writes it. A drawing is one of them with some settings changed, and a
wish. Its noise is recorded too, since no two libraries draw the same from a seed.
"""

import inspect
import json
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import diffusers
import torch
import transformers
from model_cases import FIXTURES, Settings, arrays, facts, word_start_tokenizer, write_json, write_records
from tokenizers import processors

UNET = {
    "sample_size": [8, 4], "block_out_channels": [4, 8], "layers_per_block": 1, "norm_num_groups": 2,
    "down_block_types": ["DownBlock2D", "AttnDownBlock2D"], "up_block_types": ["AttnUpBlock2D", "UpBlock2D"],
    "attention_head_dim": 4, "time_embedding_dim": 6,
}  # fmt: skip
GEMMA = {
    "vocab_size": 64, "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "head_dim": 4,
    "num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 512,
    "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2,
}  # fmt: skip
SANA = {
    "in_channels": 4, "out_channels": 4, "num_attention_heads": 2, "attention_head_dim": 6, "num_layers": 2,
    "num_cross_attention_heads": 3, "cross_attention_head_dim": 4, "cross_attention_dim": 12, "caption_channels": 8,
    "mlp_ratio": 1.5, "sample_size": 4,
}  # fmt: skip
COMPRESSION = {"latent_channels": 4, "attention_head_dim": 4, "scaling_factor": 0.4} | {
    f"{half}_{key}": value
    for half in ("encoder", "decoder")
    for key, value in {
        "block_types": ["ResBlock", "EfficientViTBlock"], "block_out_channels": [4, 8], "layers_per_block": [1, 1],
        "qkv_multiscales": [[], [3]],
    }.items()
}  # fmt: skip
WAN = {
    "base_dim": 2, "z_dim": 4, "dim_mult": [1, 2, 2], "num_res_blocks": 1, "temperal_downsample": [False, True],
    "latents_mean": [0.1, -0.2, 0.3, 0.0], "latents_std": [1.5, 0.5, 1.0, 2.0],
    "scale_factor_temporal": 2, "scale_factor_spatial": 4,
}  # fmt: skip
FLOW = {"use_flow_sigmas": True, "prediction_type": "flow_prediction", "flow_shift": 3.0}
# Random networks take no noise away, so with much of it every pixel would end black or white.
MILD = {"num_train_timesteps": 50}

PROMPT = {"prompt": " A red loom", "steps": 3}
TEXT = PROMPT | {"height": 8, "width": 12}
# For each drawing: its wish, and the class and the settings of another scheduler.
DRAWINGS: dict[str, tuple[Settings, tuple[str, Settings] | None]] = {
    "ddpm.own": ({"steps": 4}, None),
    "ddpm.large": ({"steps": 4}, ("DDPM", MILD | {"variance_type": "fixed_large", "timestep_spacing": "trailing"})),
    "ddpm.velocity": (
        {"steps": 4},
        ("DDPM", MILD | {"prediction_type": "v_prediction", "beta_schedule": "squaredcos_cap_v2"}
         | {"timestep_spacing": "linspace", "clip_sample_range": 0.5}),
    ),
    "ddpm.ddim": ({"steps": 4}, ("DDIM", MILD)),
    "ddpm.ddim-picture": (
        {"steps": 3},
        ("DDIM", MILD | {"prediction_type": "sample", "beta_schedule": "scaled_linear", "steps_offset": 1}
         | {"set_alpha_to_one": False, "clip_sample": False, "beta_start": 0.005}),
    ),
    "ddpm.ddim-velocity": (
        {"steps": 4},
        ("DDIM", {"prediction_type": "v_prediction", "timestep_spacing": "trailing", "num_train_timesteps": 6}
         | {"trained_betas": [0.01, 0.02, 0.05, 0.1, 0.1, 0.2]}),
    ),
    "sana.own": (TEXT | {"steps": 4, "negative_prompt": "dull", "instruction": "say it well "}, None),
    "sana.euler": (
        TEXT | {"guidance": 1.0, "prompt": "warp and weft " * 40},
        ("FlowMatchEulerDiscrete", {"shift": 3.0}),
    ),
    "sana-sprint.own": (TEXT | {"steps": 2}, None),
    "sana-sprint.longer": (TEXT | {"guidance": 2.0}, None),
    "sana-video.own": (PROMPT | {"height": 16, "width": 24, "frames": 5, "guidance": 2.0}, None),
}  # fmt: skip
NOISE = {"ddpm": [2, 3, 8, 4], "sana": [2, 4, 4, 6], "sana-sprint": [1, 4, 4, 6], "sana-video": [1, 4, 3, 4, 6]}
MOST_STEPS = 4


def randomized(model: Any, last: str = "") -> Any:
    """A model in which every weight matters. Its `last` layer is weak, so that few pixels are clipped."""
    for key, value in model.state_dict().items():
        is_scale = key.endswith("gamma") or (value.ndim == 1 and key.endswith("weight"))
        noise = torch.randn_like(value) * (0.2 if value.ndim == 1 or is_scale else value[0].numel() ** -0.5)
        value.copy_((noise + is_scale) * (0.3 if last and key.startswith(last) else 1))
    return model.half()


def create(name: str, pipeline: Any) -> None:
    shutil.rmtree(FIXTURES / name, ignore_errors=True)
    pipeline.save_pretrained(FIXTURES / name)
    for path in (FIXTURES / name).rglob("*.json"):
        write_json(path, json.loads(path.read_text()))


def pipelines() -> None:
    unet = randomized(diffusers.UNet2DModel(**UNET))
    create("ddpm", diffusers.DDPMPipeline(unet, diffusers.DDPMScheduler(**MILD)))

    tokenizer = word_start_tokenizer()
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    text = (
        transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>", bos_token="<s>"),
        randomized(transformers.Gemma2Model(transformers.Gemma2Config(**GEMMA))),
    )

    def decoder(**changes: object) -> Any:
        return randomized(diffusers.AutoencoderDC(**COMPRESSION, **changes), "decoder.conv_out")

    def transformer(**changes: object) -> Any:
        return randomized(diffusers.SanaTransformer2DModel(**SANA | changes), "proj_out")

    flow = diffusers.DPMSolverMultistepScheduler(**FLOW)
    plain = transformer(patch_size=2, out_channels=8, interpolation_scale=2.0, attention_bias=True, timestep_scale=0.5)
    create("sana", diffusers.SanaPipeline(*text, decoder(upsample_block_type="interpolate"), plain, flow))
    distilled = transformer(guidance_embeds=True, qk_norm="rms_norm_across_heads")
    create("sana-sprint", diffusers.SanaSprintPipeline(*text, decoder(), distilled, diffusers.SCMScheduler()))
    wan = randomized(diffusers.AutoencoderKLWan(**WAN), "decoder.conv_out")
    wide = {"num_attention_heads": 1, "attention_head_dim": 12}
    moving = randomized(diffusers.SanaVideoTransformer3DModel(**SANA | wide), "proj_out")
    create("sana-video", diffusers.SanaVideoPipeline(*text, wan, moving, flow))


def load(folder: Path) -> Any:
    pipeline = diffusers.DiffusionPipeline.from_pretrained(folder, dtype=torch.float32)
    pipeline.set_progress_bar_config(disable=True)
    if hasattr(pipeline, "text_encoder"):
        pipeline.text_encoder.set_attn_implementation("eager")
        # It holds every size to the real autoencoders' multiple of 32.
        pipeline.check_inputs = lambda *_, **__: None
    return pipeline


def record(case: str, model: Any, forward: Callable[[Any], Any]) -> None:
    """Notes the output, and under each weight's name the norm of the gradient of the output's sines' sum."""
    output = forward(model)
    arrays[f"{case}.output"] = output.detach()
    output.sin().sum().backward()
    used = {name: it.grad for name, it in model.named_parameters() if it.grad is not None}
    facts[f"{case}.gradients"] = {name: float(f"{it.norm():.6g}") for name, it in used.items()}


def networks(name: str) -> None:
    generator = torch.Generator().manual_seed(0)
    draws = [torch.randn(NOISE[name], generator=generator) for _ in range(MOST_STEPS + 1)]
    arrays[f"{name}.noise"] = torch.stack(draws)
    pipeline, x = load(FIXTURES / name), draws[0]
    times = arrays[f"{name}.times"] = torch.tensor([7.0, 31.0][: len(x)])
    if name == "ddpm":
        record("ddpm.unet", pipeline.unet, lambda unet: unet(x, times).sample)
        # As the first models were published.
        early = {"flip_sin_to_cos": False, "freq_shift": 1, "downsample_padding": 0, "attention_head_dim": None}
        unet = diffusers.UNet2DModel.from_pretrained(FIXTURES / "ddpm/unet", **early)
        facts["ddpm.early"], arrays["ddpm.early.output"] = early, unet(x, times).sample.detach()
        return

    caption = arrays[f"{name}.caption"] = torch.randn(len(x), 5, 8)
    mask = arrays[f"{name}.mask"] = torch.arange(5) < torch.tensor([[3], [5]][: len(x)])
    told = {
        "timestep": times * pipeline.transformer.config.get("timestep_scale", 1),
        "encoder_attention_mask": mask.int(),
    }
    told |= {"guidance": torch.tensor([0.45])} if name == "sana-sprint" else {}
    record(f"{name}.transformer", pipeline.transformer, lambda it: it(x, caption, **told).sample[:, :4])

    config = pipeline.vae.config
    if name == "sana-video":
        mean, deviation = (torch.tensor(it).view(-1, 1, 1, 1) for it in (config.latents_mean, config.latents_std))
        latents = x[..., :2, :3] * deviation + mean
    else:
        latents = x / config.scaling_factor
    record(f"{name}.decoder", pipeline.vae, lambda it: it.decode(latents).sample)


def draw(pipeline: Any, wish: Settings, count: int) -> Any:
    names = {"steps": "num_inference_steps", "guidance": "guidance_scale"}
    asked = {names.get(key, key): value for key, value in wish.items()} | {
        "batch_size": count, "num_images_per_prompt": count, "use_resolution_binning": False, "output_type": "np",
        "complex_human_instruction": [wish["instruction"]] if "instruction" in wish else None,
        "intermediate_timesteps": 1.3 if wish["steps"] == 2 else None, "generator": torch.Generator().manual_seed(0),
    }  # fmt: skip
    known = inspect.signature(pipeline.__call__).parameters
    drawn = pipeline(**{key: value for key, value in asked.items() if key in known})[0]
    return torch.from_numpy(drawn).movedim(-1, 1)


def drawings() -> None:
    facts["drawings"] = {}
    for case, (wish, scheduler) in DRAWINGS.items():
        name = case.split(".")[0]
        files = {}
        if scheduler:
            index = json.loads((FIXTURES / name / "model_index.json").read_text())
            files["model_index.json"] = index | {"scheduler": ["diffusers", f"{scheduler[0]}Scheduler"]}
            files["scheduler/scheduler_config.json"] = scheduler[1]
        with tempfile.TemporaryDirectory() as copy:
            shutil.copytree(FIXTURES / name, copy, dirs_exist_ok=True)
            for file, settings in files.items():
                write_json(Path(copy, file), settings)
            pictures = arrays[f"{case}.drawn"] = draw(load(Path(copy)), wish, NOISE[name][0])
        assert ((pictures > 0) & (pictures < 1)).float().mean() > 0.4, f"{case} is mostly clipped"
        facts["drawings"][case] = {"files": files, "wish": wish}


if __name__ == "__main__":
    diffusers.logging.disable_progress_bar()
    write_records("expected_diffusion", pipelines, *(partial(networks, name) for name in NOISE), drawings)
