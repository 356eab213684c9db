"""Records what transformers does with the tiny models of `model_cases.py` once their settings are changed.

    python scripts/model_setting_cases.py

Each case in `settings.json` has a family, the keys that change in each of its files, and what is then expected.
"""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from model_cases import CONVERSATION, FIXTURES, PROMPT, Settings, write_json
from PIL import Image

# For each file, the keys to set, or None to remove it.
Changes = dict[str, Any]
GENERATION, TOKENIZER = "generation_config.json", "tokenizer_config.json"
PLAIN = {"tokenizer_class": "PreTrainedTokenizerFast"}
LLAMA = {"tokenizer_class": "LlamaTokenizer"}
NEW_TOKENS = 12

# A vocabulary as SentencePiece makes them.
PIECES = ["<unk>", "<s>", "</s>", "▁", "a", "b", "▁a", "▁b"]
SENTENCE_PIECE: Settings = {
    "added_tokens": [],
    "pre_tokenizer": None,
    "model": {"type": "BPE", "vocab": {piece: n for n, piece in enumerate(PIECES)}, "byte_fallback": True}
    | {"merges": [["▁", "a"], ["▁", "b"]]},
}
CASED = {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True, "lowercase": False}
MASK = {"content": "<m>", "lstrip": True, "rstrip": True, "normalized": False, "special": True}
TEXTS: list[tuple[str, Changes, str]] = [
    ("bert", {"tokenizer.json": {"normalizer": CASED}, TOKENIZER: {"do_lower_case": True}}, "Silk"),
    ("bert", {"tokenizer.json": {"normalizer": CASED}, TOKENIZER: PLAIN | {"do_lower_case": True}}, "Silk a"),
    ("bert", {TOKENIZER: {"do_lower_case": False}}, "Silk a"),
    ("bert", {TOKENIZER: {"strip_accents": False}}, "café a"),
    ("bert", {TOKENIZER: {"tokenize_chinese_chars": False}}, "a谢b c"),
    ("bert", {TOKENIZER: {"cls_token": "[SEP]", "unk_token": "[PAD]"}}, "a ? [SEP]"),
    ("llama", {TOKENIZER: {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True}}, "a b"),
    ("llama", {TOKENIZER: PLAIN | {"split_special_tokens": True}}, "a</s>"),
    ("llama", {TOKENIZER: PLAIN | {"additional_special_tokens": ["<x>"], "tool_token": "q"}}, "a<x>q"),
    ("llama", {TOKENIZER: PLAIN | {"added_tokens_decoder": {"259": MASK}}}, "a <m> b"),
    ("llama", {TOKENIZER: PLAIN, "added_tokens.json": {"warp": 259}}, "a warp"),
    ("gpt2", {"tokenizer.json": SENTENCE_PIECE, TOKENIZER: LLAMA}, "a b</s>b"),
    ("gpt2", {"tokenizer.json": SENTENCE_PIECE, TOKENIZER: LLAMA | {"legacy": True}}, "a b</s>b"),
    ("gpt2", {"tokenizer.json": SENTENCE_PIECE, TOKENIZER: LLAMA | {"add_prefix_space": False}}, "a b</s>b"),
]

TEMPLATES = [
    "{{ messages[0].content | tojson(ensure_ascii=False) }}{{ (messages[0].content + '🧵') | tojson(True) }}",
    "{{ messages | tojson }} {{ {'b': [1, 2.0, none, true], 'a': {}} | tojson(indent=2, sort_keys=true) }}",
    "{{ messages[:2] | tojson(separators=(',', ':')) }} {{ [[], [1]] | tojson(indent='\t') }}",
    "{% for key, value in messages[0].items() %}{{ key }}={{ value }};{% endfor %}{{ messages[3] }}{{ ['a', none] }}",
    "{{ tools is iterable }}{{ 'a' is sequence }}{{ messages[0] is sequence }}{{ 'tool_CALL é'.title() }}",
    "{%generation%} a {%-  endgeneration -%} b",
    "{{ 'a.b.c'.rsplit('.', 1)[0] }}{{ 'a.b'.partition('.')[2] }}{{ 'a.b.c'.rpartition('.')[0].removeprefix('a') }}",
    "{% set comma = joiner() %}{% for m in messages %}{{ comma() }}{{ m.content | truncate(9) }}{% endfor %}",
]
NAMES = "{{ bos_token }}|{{ eos_token }}|{{ unk_token }}|{{ pad_token }}|{{ tool_token }}"
OLD_NAMES = {"special_tokens_map.json": {"bos_token": {"content": "<pad>"}, "unk_token": "<s>", "tool_token": "t"}}
PROMPTS: list[tuple[str, Changes]] = [
    *(("llama", {TOKENIZER: {"chat_template": template}}) for template in TEMPLATES),
    ("llama", {TOKENIZER: PLAIN | {"chat_template": NAMES}, **OLD_NAMES}),
    ("llama", {TOKENIZER: PLAIN | {"chat_template": NAMES, "added_tokens_decoder": {}}, **OLD_NAMES}),
    ("llama", {TOKENIZER: PLAIN | {"chat_template": NAMES, "extra_special_tokens": {"tool_token": "<pad>"}}}),
    ("gpt2", {TOKENIZER: {"chat_template": NAMES}}),
    ("qwen2", {TOKENIZER: {"chat_template": NAMES, "unk_token": None}}),
]

CUTS: list[Settings] = [
    {"temperature": 9.0},
    {"temperature": 2.0, "min_p": 0.5},
    {"typical_p": 0.3},
    {"epsilon_cutoff": 0.03},
    {"eta_cutoff": 0.6, "top_k": 0},
]


@contextmanager
def changed(family: str, changes: Changes) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(FIXTURES / family, copy, dirs_exist_ok=True)
        for file, keys in changes.items():
            path = Path(copy, file)
            if keys is None:
                path.unlink()
            else:
                write_json(path, (json.loads(path.read_text()) if path.exists() else {}) | keys)
        yield Path(copy)


def case(family: str, changes: Changes, expected: object, text: str = PROMPT) -> Settings:
    return {"family": family, "changes": changes, "text": text, "expected": expected}


def generated(family: str, changes: Changes, text: str = PROMPT, **options: Any) -> tuple[list[int], Any]:
    """The new tokens, and the scores of the first."""
    with changed(family, changes) as folder:
        model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    ids = tokenizer(text, return_tensors="pt").input_ids
    options |= {"attention_mask": torch.ones_like(ids), "return_dict_in_generate": True, "output_scores": True}
    result = model.generate(ids, tokenizer=tokenizer, **options)
    return result.sequences[0, ids.shape[1] :].tolist(), result.scores[0][0]


def continuations() -> Iterator[Settings]:
    """Each has settings that are made to change the plain continuation."""
    short = {"max_new_tokens": NEW_TOKENS}
    plain, _ = generated("qwen3", {GENERATION: short})
    first, second, end = plain[:3]
    variants: list[Settings] = [
        {"suppress_tokens": [first, 999]},
        {"begin_suppress_tokens": [first, second]},
        {"bad_words_ids": [[first, second]]},
        {"sequence_bias": [[[first, 7], 9.0], [[second], 0.2]]},
        {"repetition_penalty": 0.5},
        {"encoder_repetition_penalty": 3.0},
        {"no_repeat_ngram_size": 2, "repetition_penalty": 0.1},
        {"encoder_no_repeat_ngram_size": 1},
        {"eos_token_id": end, "min_new_tokens": 6},
        {"eos_token_id": end, "min_length": 18},
        {"eos_token_id": end, "bad_words_ids": [[end], [1]]},
        {"eos_token_id": 7, "exponential_decay_length_penalty": [2, 1.5]},
        {"forced_eos_token_id": 7},
        {"max_new_tokens": None, "max_length": 15},
        {"num_beams": 3},
        {"num_beams": 2, "no_repeat_ngram_size": 1, "renormalize_logits": True},
        *(
            {"num_beams": 3, "eos_token_id": plain[2:8], "length_penalty": power, "early_stopping": patience}
            for power, patience in ((0.0, False), (2.0, True), (2.0, False), (2.0, "never"))
        ),
    ]
    for settings in variants:
        changes: Changes = {GENERATION: short | settings}
        tokens, _ = generated("qwen3", changes)
        assert tokens != plain, settings
        yield case("qwen3", changes, tokens)

    others: list[tuple[str, Changes, str]] = [
        ("qwen3", {GENERATION: short | {"forced_bos_token_id": 9, "begin_suppress_tokens": list(range(60))}}, "a"),
        ("qwen3", {GENERATION: None, "config.json": short | {"suppress_tokens": [first]}}, PROMPT),
        ("qwen3", {GENERATION: short, "config.json": {"suppress_tokens": [first]}}, PROMPT),
        ("qwen3", {GENERATION: short | {"stop_strings": ["absent", "z z"]}}, PROMPT),
        ("qwen3", {GENERATION: short, "config.json": {"is_causal": False}}, PROMPT * 13),
        ("gpt2", {GENERATION: short, "config.json": {"is_causal": False}}, PROMPT),
    ]
    for family, changes, text in others:
        yield case(family, changes, generated(family, changes, text)[0], text)


def draws() -> Iterator[Settings]:
    """The tokens that may be drawn first."""
    for settings in CUTS:
        changes: Changes = {GENERATION: settings | {"do_sample": True}}
        _, scores = generated("qwen3", changes, max_new_tokens=1)
        yield case("qwen3", changes, scores.isfinite().nonzero()[:, 0].tolist())


def encodings() -> Iterator[Settings]:
    for family, changes, text in TEXTS:
        with changed(family, changes) as folder:
            yield case(family, changes, transformers.AutoTokenizer.from_pretrained(folder).encode(text), text)


def prompts() -> Iterator[Settings]:
    messages = [{"role": role, "content": content} for role, content in CONVERSATION]
    for family, changes in PROMPTS:
        with changed(family, changes) as folder:
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        yield case(family, changes, tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True))


def logits() -> Iterator[Settings]:
    """The logit of the token 0 after each of the tokens from 0 to 11."""
    yarn = {"rope_type": "yarn", "factor": 4.0, "rope_theta": 100.0}
    for settings in (
        {"is_causal": False},
        {"rope_scaling": {"type": "linear", "rope_type": "yarn", "factor": 4.0}},
        {"rope_scaling": {}, "rope_parameters": yarn},
        {"rope_parameters": yarn | {"original_max_position_embeddings": 128}, "original_max_position_embeddings": 16},
    ):
        changes: Changes = {"config.json": settings}
        with changed("qwen3", changes) as folder:
            model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        yield case("qwen3", changes, model(torch.arange(12)[None]).logits[0, :, 0].tolist())


def scores() -> Iterator[Settings]:
    problems = ("multi_label_classification", "regression")
    for settings in ({"hidden_act": "silu"}, *({"problem_type": problem} for problem in problems)):
        changes: Changes = {"config.json": settings}
        with changed("resnet", changes) as folder:
            processor = transformers.ConvNextImageProcessorPil.from_pretrained(folder)
            classify = transformers.pipeline(
                "image-classification", str(folder), image_processor=processor, dtype=torch.float32
            )
        found = {entry["label"]: entry["score"] for entry in classify(Image.open(FIXTURES / "noise.png"))}
        yield case("resnet", changes, [found[label] for label in classify.model.config.id2label.values()])


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    with torch.no_grad():
        kinds = (continuations, draws, encodings, prompts, logits, scores)
        write_json(FIXTURES.parent / "settings.json", {kind.__name__: list(kind()) for kind in kinds})
