"""Writes tiny random models of every family, and what transformers computes with them, for `cargo test`.

    python scripts/model_cases.py

Each family has a folder as `save_pretrained` writes it. A case is that folder, with `config.VARIANT.json` in place of
its configuration where it has a variant. `expected.json` holds texts and tokens, and `expected.safetensors` the rest.
"""

import json
import shutil
import string
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors

FIXTURES = Path(__file__).parents[1] / "crates/models/tests/models/fixtures"
Settings = dict[str, Any]

LAYERS = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 4}
DECODER = LAYERS | {"vocab_size": 64, "num_key_value_heads": 2, "max_position_embeddings": 256}
LABELS = {"id2label": dict(enumerate(["warp", "weft", "shuttle"]))}
SCALED = {"factor": 4.0, "original_max_position_embeddings": 32}

# For each family: its configuration, and the changes that make each variant.
LANGUAGE: dict[str, tuple[Settings, dict[str, Settings]]] = {
    "llama": (
        DECODER | {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "num_key_value_heads": 1}
        | {"vocab_size": 259, "tie_word_embeddings": True},
        {
            "linear": {"rope_parameters": None, "rope_theta": 500.0, "rope_scaling": {"type": "linear", "factor": 3.0}},
            "llama3": {
                "rope_parameters": SCALED
                | {"rope_type": "llama3", "rope_theta": 100.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
            },
            "yarn": {"rope_parameters": SCALED | {"rope_type": "yarn", "rope_theta": 100.0, "factor": 8.0}},
        },
    ),
    "llama-biased": (DECODER | {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 4}, {}),
    "qwen2": (
        DECODER,
        {"sliding": {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1, "layer_types": None}},
    ),
    "qwen3": (DECODER | {"head_dim": 8}, {}),
    "gemma2": (
        DECODER | {"head_dim": 8, "sliding_window": 5, "query_pre_attn_scalar": 3}
        | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
        {"uncapped": {"attn_logit_softcapping": None, "final_logit_softcapping": None, "layer_types": None}},
    ),
    "gpt2": (
        {"vocab_size": 64, "n_positions": 160, "n_embd": 16, "n_layer": 2, "n_head": 2, "n_inner": 24}
        | {"bos_token_id": 1, "eos_token_id": 2},
        {"by-depth": {"scale_attn_by_inverse_layer_idx": True, "scale_attn_weights": False}},
    ),
}  # fmt: skip
IMAGES: dict[str, tuple[Settings, dict[str, Settings]]] = {
    "resnet": (
        LABELS | {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 2]},
        {"early": {"downsample_in_bottleneck": True}},
    ),
    "resnet-basic": (
        LABELS | {"embedding_size": 4, "hidden_sizes": [4, 6], "depths": [2, 1], "layer_type": "basic"}
        | {"downsample_in_first_stage": True},
        {},
    ),
    "vit": (LABELS | LAYERS | {"image_size": [24, 16], "patch_size": 8}, {}),
}  # fmt: skip
CROPPING = {"image_processor_type": "ConvNextImageProcessor", "image_mean": [0.4, 0.5, 0.6], "image_std": 0.25}
PREPROCESSORS: dict[str, Settings] = {
    "resnet": CROPPING | {"size": {"shortest_edge": 20}, "crop_pct": 0.8, "resample": 3},
    "resnet-basic": CROPPING | {"size": 48, "resample": 1},
    "vit": {"image_processor_type": "ViTImageProcessor", "size": {"height": 24, "width": 16}},
}

PROMPT = "a loom weaves"
SENTENCES = ["The warp runs lengthwise, and the weft across it", "Cloth", "", "A shuttle flies"]
# It has the constructions that real templates lean on.
TEMPLATE = """{{- bos_token }}
{% set state = namespace(last=-1) %}
{% for message in messages[::-1] %}
    {% if message.role == 'user' %}
        {% set state.last = messages|length - 1 - loop.index0 %}
        {% break %}
    {% endif %}
{% endfor %}
{% if tools is not none %}tools{% endif %}
{% for message in messages %}
    {% if message['role'] not in ['system', 'user', 'assistant'] %}
        {{ raise_exception('there is no role ' + message.role) }}
    {% elif message.role == 'system' %}
[{{ message.content | tojson }} {{ strftime_now('%Y') | length }}]
    {% elif message.role == 'assistant' and loop.index0 < state.last %}
        {% generation %}
{{ message.content.split('</think>')[-1].lstrip('\\n') + eos_token }}
        {% endgeneration %}
    {% else %}
{{ message.role.title() }}{{ '!' if message.content.startswith('<') else ':' }} {{ message.content | trim }}
    {% endif %}
{% endfor %}
{% if add_generation_prompt %}Assistant:{% endif %}
"""
CONVERSATION = [
    ("system", 'Be "brief" & <kind>, café'),
    ("user", "  {{ 1 + 1 }} <b>?\n"),
    ("assistant", "<think>hm</think>\n\nTwo."),
    ("user", "<why>"),
]

arrays: dict[str, Any] = {}
facts: dict[str, Any] = {}


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value, ensure_ascii=False) + "\n")


def numbered(tokens: list[str]) -> dict[str, int]:
    return {token: number for number, token in enumerate(tokens)}


def byte_tokenizer() -> Any:
    special = ["<pad>", "<s>", "</s>"]
    tokenizer = tokenizers.Tokenizer(models.BPE(numbered(special + sorted(pre_tokenizers.ByteLevel.alphabet())), []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    tokenizer.add_special_tokens(special)
    return tokenizer


def word_start_tokenizer() -> Any:
    """In SentencePiece's manner: a token holds the space before it, which a text's first token loses."""
    starts = [("▁", letter) for letter in string.ascii_lowercase]
    tokens = ["<pad>", "<s>", "</s>", "▁", *string.ascii_lowercase, *map("".join, starts), *"01234567"]
    tokenizer = tokenizers.Tokenizer(models.BPE(numbered(tokens), starts))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.add_special_tokens(tokens[:3])
    return tokenizer


def word_piece_tokenizer() -> Any:
    letters = string.ascii_lowercase
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *letters, *(f"##{letter}" for letter in letters)]
    tokenizer = tokenizers.Tokenizer(models.WordPiece(numbered(tokens)))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.enable_padding()
    return tokenizer


def create(auto: Any, name: str, settings: Settings, dtype: Any = torch.float16, **saving: str) -> Path:
    """Saves a model in which every weight matters: norms and biases are random too."""
    shutil.rmtree(FIXTURES / name, ignore_errors=True)
    model = auto.from_config(transformers.AutoConfig.for_model(name.split("-")[0], **settings))
    for key, value in model.state_dict().items():
        if value.is_floating_point():
            noise = torch.randn_like(value) * (value[0].numel() ** -0.5 if value.ndim > 1 else 0.2)
            value.copy_(noise + 1 if value.ndim == 1 and key.endswith(("weight", "running_var")) else noise)
    model.to(dtype).save_pretrained(FIXTURES / name, **saving)
    return FIXTURES / name


def cases(auto: Any, folder: Path, variants: dict[str, Settings]) -> dict[str, Any]:
    """Each case's model, loaded from the very files that the tests read."""
    loaded = {folder.name: auto.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")}
    for variant, changes in variants.items():
        config = json.loads((folder / "config.json").read_text()) | changes
        write_json(folder / f"config.{variant}.json", config)
        with tempfile.TemporaryDirectory() as copy:
            shutil.copytree(folder, copy, dirs_exist_ok=True)
            write_json(Path(copy, "config.json"), config)
            loaded[f"{folder.name}.{variant}"] = cases(auto, Path(copy), {}).popitem()[1]
    return loaded


def record(case: str, model: Any, forward: Callable[[Any], Any]) -> None:
    """Notes the output, and under each weight's saved name the norm of the gradient of the output's sines' sum."""
    output = forward(model)
    arrays[f"{case}.output"] = output.detach()
    output.sin().sum().backward()
    for parameter in model.parameters():
        parameter.data = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
    with tempfile.TemporaryDirectory() as copy:
        model.save_pretrained(copy)
        gradients = load_file(Path(copy, "model.safetensors"))
    if "." not in case:
        state = ["running_", "num_batches", "final_logits_bias"]
        trained = {name: it for name, it in gradients.items() if not any(part in name for part in state)}
        facts[f"{case}.gradients"] = {name: float(f"{it.norm():.6g}") for name, it in trained.items()}


def language_models() -> None:
    auto = transformers.AutoModelForCausalLM
    tokens = arrays["tokens"] = torch.randint(3, 64, (2, 12))
    facts["long_prompt"] = torch.randint(3, 64, (131,)).tolist()
    for name, (settings, variants) in LANGUAGE.items():
        saving = {"max_shard_size": "8KB"} if name == "qwen2" else {}
        folder = create(auto, name, settings, torch.bfloat16 if name == "llama" else torch.float16, **saving)
        tokenizer = byte_tokenizer() if name == "llama" else word_start_tokenizer()
        tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
        for case, model in cases(auto, folder, variants).items():
            # The penalty keeps a random model from repeating one token, and no token ends the text.
            options = {"do_sample": False, "max_new_tokens": 16, "repetition_penalty": 1.5, "eos_token_id": 999}
            for key, prompt in {"short": tokenizer.encode(PROMPT).ids, "long": facts["long_prompt"]}.items():
                ids = torch.tensor([prompt])
                whole = model.generate(ids, attention_mask=torch.ones_like(ids), pad_token_id=0, **options)[0].tolist()
                text = tokenizer.decode(whole).removeprefix(tokenizer.decode(prompt))
                facts[f"{case}.{key}"] = {"tokens": whole[len(prompt) :], "text": text}
            record(case, model, lambda model: model(tokens).logits[..., :64])

    chat = {"bos_token": "<s>", "eos_token": {"content": "</s>", "__type": "AddedToken"}, "chat_template": TEMPLATE}
    write_json(FIXTURES / "llama/tokenizer_config.json", chat)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(FIXTURES / "llama")
    messages = [{"role": role, "content": content} for role, content in CONVERSATION]
    for key, opens in {"chat.prompt": True, "chat.transcript": False}.items():
        facts[key] = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=opens)


def sentence_model() -> None:
    auto = transformers.AutoModel
    folder = create(auto, "bert", LAYERS | {"vocab_size": 56, "max_position_embeddings": 64})
    tokenizer = word_piece_tokenizer()
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    modules = {"": "Transformer", "1_Pooling": "Pooling", "2_Normalize": "Normalize"}
    entries = [{"path": path, "type": f"sentence_transformers.models.{kind}"} for path, kind in modules.items()]
    write_json(folder / "modules.json", entries)
    write_json(folder / "1_Pooling/config.json", {"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True})
    batch = tokenizer.encode_batch(SENTENCES)
    tokens = arrays["bert.tokens"] = torch.tensor([text.ids for text in batch])
    mask = arrays["bert.mask"] = torch.tensor([text.attention_mask for text in batch]).bool()

    def forward(model: Any) -> Any:
        hidden = model(tokens, attention_mask=mask.long()).last_hidden_state
        arrays["bert.cls"] = hidden[:, 0].detach()
        arrays["bert.max"] = hidden.masked_fill(~mask[..., None], -torch.inf).amax(1).detach()
        arrays["bert.mean"] = ((hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)).detach()
        return torch.nn.functional.normalize((hidden * mask[..., None]).sum(1))

    record("bert", cases(auto, folder, {})["bert"], forward)


def image_models() -> None:
    auto = transformers.AutoModelForImageClassification
    # Noise overshoots at every edge, which tests the clipping between the passes of a resize.
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (37, 58, 3), np.uint8))
    image.save(FIXTURES / "noise.png")
    for name, (settings, variants) in IMAGES.items():
        folder = create(auto, name, settings)
        write_json(folder / "preprocessor_config.json", PREPROCESSORS[name])
        processor = getattr(transformers, PREPROCESSORS[name]["image_processor_type"] + "Pil").from_pretrained(folder)
        resized = processor(image, do_rescale=False, do_normalize=False, return_tensors="pt").pixel_values
        arrays[f"{name}.resized"] = resized[0].to(torch.uint8)
        pixels = processor(image, return_tensors="pt").pixel_values
        for case, model in cases(auto, folder, variants).items():
            record(case, model, lambda model, pixels=pixels: model(pixels).logits)  # type: ignore[misc]


def write_records(stem: str, *steps: Callable[[], None]) -> None:
    """Takes the steps, and saves what they note. Each script has a `stem` of its own, which starts with `expected`."""
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    for step in steps:
        step()
    write_json(FIXTURES / f"{stem}.json", facts)
    save_file({name: array.contiguous() for name, array in arrays.items()}, FIXTURES / f"{stem}.safetensors")


if __name__ == "__main__":
    facts.update(prompt=PROMPT, sentences=SENTENCES, conversation=CONVERSATION)
    write_records("expected", language_models, sentence_model, image_models)
