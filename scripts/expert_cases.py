"""Writes tiny mixtures of experts and Llama's other relatives, and what transformers computes with them.

    python scripts/expert_cases.py

The cases are laid out as those of `model_cases.py` are, whose tokens they take.
"""

import json

import torch
import transformers
from model_cases import DECODER, FIXTURES, LAYERS, SCALED, Settings, arrays, cases, create, facts, record, write_records
from safetensors.torch import load_file

ROUTED = DECODER | {"intermediate_size": 8, "num_experts_per_tok": 2}
MULTIPLIED = {"embedding_multiplier": 3, "residual_multiplier": 0.6, "attention_multiplier": 0.3, "logits_scaling": 2}
LATENT = ROUTED | {"num_key_value_heads": 4, "kv_lora_rank": 6, "qk_nope_head_dim": 2, "qk_rope_head_dim": 4}
DEEPSEEK = LATENT | {"v_head_dim": 5, "moe_intermediate_size": 4, "n_routed_experts": 6, "first_k_dense_replace": 1}
YARN = SCALED | {"rope_type": "yarn", "rope_theta": 100.0, "factor": 8.0, "mscale": 0.9, "mscale_all_dim": 0.6}
LONG = {"type": "longrope", "short_factor": [1.5, 2.0], "long_factor": [3.0, 7.0]}

FAMILIES: dict[str, tuple[Settings, dict[str, Settings]]] = {
    "mistral": (DECODER | {"sliding_window": 5, "head_dim": 6}, {}),
    "granite": (DECODER | MULTIPLIED | {"mlp_bias": True}, {}),
    "phi3": (
        DECODER | {"head_dim": 4, "sliding_window": 7, "pad_token_id": 0, "eos_token_id": 2},
        {
            "partial": {"rope_parameters": None, "partial_rotary_factor": 0.5},
            "long": {"rope_parameters": None, "rope_scaling": LONG, "original_max_position_embeddings": 32},
        },
    ),
    "gemma3_text": (
        DECODER | {"head_dim": 8, "sliding_window": 5, "query_pre_attn_scalar": 3, "sliding_window_pattern": 2},
        {
            "older": {"rope_parameters": None, "layer_types": None, "sliding_window_pattern": 2, "rope_theta": 500.0}
            | {"rope_local_base_freq": 20.0, "rope_scaling": {"rope_type": "linear", "factor": 8.0}}
        },
    ),
    "granitemoe": (ROUTED | MULTIPLIED | {"num_local_experts": 5, "tie_word_embeddings": True}, {}),
    "mixtral": (ROUTED | {"num_local_experts": 4}, {}),
    "qwen3_moe": (
        ROUTED | {"num_experts": 6, "moe_intermediate_size": 4, "mlp_only_layers": [0], "head_dim": 8},
        {"normalised": {"norm_topk_prob": True, "mlp_only_layers": [], "decoder_sparse_step": 2}},
    ),
    "deepseek_v2": (
        DEEPSEEK | {"q_lora_rank": None, "routed_scaling_factor": 1.5},
        {"grouped": {"topk_method": "group_limited_greedy", "n_group": 2, "topk_group": 1, "rope_parameters": YARN}},
    ),
    "deepseek_v3": (
        DEEPSEEK | {"q_lora_rank": 7, "n_group": 3, "topk_group": 2, "attention_bias": True, "rope_parameters": YARN},
        {"halves": {"rope_interleave": False, "norm_topk_prob": False}},
    ),
}  # fmt: skip


def language_models() -> None:
    auto = transformers.AutoModelForCausalLM
    tokens = load_file(FIXTURES / "expected.safetensors")["tokens"]
    prompt = torch.tensor([json.loads((FIXTURES / "expected.json").read_text())["long_prompt"]])
    # The penalty keeps a random model from repeating one token, and no token ends the text.
    options = {"do_sample": False, "max_new_tokens": 16, "repetition_penalty": 1.5, "eos_token_id": 999}
    for name, (settings, variants) in FAMILIES.items():
        for case, model in cases(auto, create(auto, name, settings), variants).items():
            if case == name:
                whole = model.generate(prompt, attention_mask=torch.ones_like(prompt), pad_token_id=0, **options)
                facts[f"{case}.continuation"] = whole[0, prompt.shape[1] :].tolist()
            record(case, model, lambda model: model(tokens).logits)


def multimodal() -> None:
    """Gemma 3 with the part that sees images, which a text does not reach."""
    auto, tokens = transformers.AutoModelForCausalLM, load_file(FIXTURES / "expected.safetensors")["tokens"]
    vision = LAYERS | {"num_hidden_layers": 1, "image_size": 4, "patch_size": 2, "vision_use_head": False}
    settings = {"text_config": FAMILIES["gemma3_text"][0], "vision_config": vision, "mm_tokens_per_image": 4}
    arrays["gemma3.output"] = cases(auto, create(auto, "gemma3", settings), {})["gemma3"](tokens).logits.detach()


if __name__ == "__main__":
    write_records("expected-experts", language_models, multimodal)
