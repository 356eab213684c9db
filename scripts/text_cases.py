"""Writes tiny random encoders, encoder-decoders and a Whisper, and what transformers computes with them.

    python scripts/text_cases.py

The layout is that of `model_cases.py`.
"""

import json
import string
import wave
from typing import Any

import numpy as np
import torch
import transformers
from model_cases import (
    FIXTURES,
    LABELS,
    LAYERS,
    SENTENCES,
    Settings,
    arrays,
    cases,
    create,
    facts,
    numbered,
    record,
    word_piece_tokenizer,
    word_start_tokenizer,
    write_json,
    write_records,
)
from safetensors.torch import load_file, save_file
from tokenizers import pre_tokenizers, processors

QUERY = "Which way runs the weft"
PIECES = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
BERT_WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *PIECES]
ROBERTA_SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
MERGES = [("Ġ", "w"), ("t", "h"), ("th", "e")]
ENCODER = LAYERS | {"vocab_size": 64, "max_position_embeddings": 96}
TAGS = {"id2label": dict(enumerate(["O", "B-YARN", "I-YARN", "I-TOOL"]))}
CLASSIFIERS: dict[str, tuple[Settings, dict[str, Settings]]] = {
    "bert-rerank": (ENCODER | {"num_labels": 1}, {}),
    "distilbert": (
        LABELS | {"vocab_size": 64, "max_position_embeddings": 96, "dim": 16, "hidden_dim": 24}
        | {"n_layers": 2, "n_heads": 4},
        {},
    ),
    "roberta": (ENCODER | LABELS | {"vocab_size": 264, "type_vocab_size": 1}, {"xlm": {"model_type": "xlm-roberta"}}),
    "mpnet": (ENCODER | LABELS, {}),
    "modernbert": (
        ENCODER | LABELS | {"num_hidden_layers": 3, "local_attention": 6, "global_attn_every_n_layers": 2}
        | dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 0),
        {"mean": {"classifier_pooling": "mean"}},
    ),
}  # fmt: skip

T5 = {"vocab_size": 64, "d_model": 16, "d_kv": 6, "d_ff": 24, "num_layers": 2, "num_heads": 2, "eos_token_id": 2}
T5 |= {"decoder_start_token_id": 0, "relative_attention_num_buckets": 8, "relative_attention_max_distance": 20}
STACKS = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 24, "decoder_ffn_dim": 20}
STACKS |= {"encoder_attention_heads": 4, "decoder_attention_heads": 2}
TRANSLATORS: dict[str, Settings] = {
    "t5": T5,
    "t5-gated": T5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "num_decoder_layers": 1},
    "bart": STACKS | {"vocab_size": 64, "max_position_embeddings": 80, "scale_embedding": True},
}
# The rules keep a random model from repeating itself, and end texts at different lengths.
WRITING = {"max_new_tokens": 24, "no_repeat_ngram_size": 2, "encoder_no_repeat_ngram_size": 3}
RULES: Settings = WRITING | {"exponential_decay_length_penalty": [3, 1.2], "eos_token_id": 2}
SOURCES = ["the warp runs lengthwise", "cloth", "a shuttle flies", "wool", "dye", "a reed beats the weft in"]

RATE, END, START, UNSTAMPED = 16_000, 56, 57, 63
WHISPER = STACKS | {"vocab_size": UNSTAMPED + 52, "num_mel_bins": 12, "max_source_positions": 50}
WHISPER |= {"max_target_positions": 24, "decoder_start_token_id": START}
WHISPER |= dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], END)
LISTENING: Settings = {
    "decoder_start_token_id": START,
    "eos_token_id": END,
    "lang_to_id": {"<|en|>": 58, "<|de|>": 59},
    "task_to_id": {"translate": 60, "transcribe": 61},
    "is_multilingual": True,
    "no_timestamps_token_id": UNSTAMPED,
    "max_initial_timestamp_index": 5,
    "max_length": 24,
    "no_repeat_ngram_size": 2,
    "suppress_tokens": [0, 1, 2, *range(START, UNSTAMPED)],
    "begin_suppress_tokens": [END],
}


def write_vocabulary(name: str) -> None:
    """In the files that came before `tokenizer.json`, for the families that are older than that."""
    folder = FIXTURES / name
    if name == "roberta":
        tokens = [*ROBERTA_SPECIALS, *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, MERGES)]
        write_json(folder / "vocab.json", numbered(tokens))
        (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *map(" ".join, MERGES), ""]))
        return
    if name == "modernbert":
        word_piece_tokenizer().save(str(folder / "tokenizer.json"), pretty=False)
        write_json(folder / "tokenizer_config.json", {"pad_token": "[PAD]"})
        return
    words = [*ROBERTA_SPECIALS, "[UNK]", *PIECES] if name == "mpnet" else BERT_WORDS
    (folder / "vocab.txt").write_text("\n".join([*words, ""]))


def scored(auto: Any, name: str, settings: Settings, variants: dict[str, Settings], *texts: list[str]) -> None:
    folder = create(auto, name, settings)
    write_vocabulary(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    batch = tokenizer(*texts, padding=True, return_tensors="pt")
    if name in ["distilbert", "modernbert"]:
        batch.pop("token_type_ids", None)
    arrays[f"{name}.tokens"], arrays[f"{name}.mask"] = batch.input_ids, batch.attention_mask.bool()
    arrays[f"{name}.segments"] = batch.get("token_type_ids", torch.zeros_like(batch.input_ids))
    counted = batch.attention_mask[..., None] if name == "bert-tag" else 1
    for case, model in cases(auto, folder, variants).items():
        if name == "bert-tag":
            found = transformers.pipeline("ner", model, tokenizer=tokenizer, aggregation_strategy="first")(*texts)
            facts["entities"] = [
                [(it["entity_group"], it["start"], it["end"], float(it["score"])) for it in text] for text in found
            ]
        record(case, model, lambda model: model(**batch).logits * counted)


def scoring_models() -> None:
    # An empty second text counts as none in `transformers`.
    passages = facts["passages"] = [text for text in SENTENCES if text]
    facts["query"] = QUERY
    for name, (settings, variants) in CLASSIFIERS.items():
        auto = transformers.AutoModelForSequenceClassification
        scored(auto, name, settings, variants, [QUERY] * len(passages), passages)
    scored(transformers.AutoModelForTokenClassification, "bert-tag", ENCODER | TAGS, {}, passages)


def translation_models() -> None:
    auto, tokenizer = transformers.AutoModelForSeq2SeqLM, word_start_tokenizer()
    tokenizer.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", 2)])
    tokenizer.enable_padding()
    batch = tokenizer.encode_batch(SOURCES)
    read = arrays["sources.tokens"] = torch.tensor([text.ids for text in batch])
    mask = arrays["sources.mask"] = torch.tensor([text.attention_mask for text in batch]).bool()
    written = arrays["sources.written"] = torch.randint(3, 64, (len(SOURCES), 5))
    facts["sources"] = SOURCES
    tokenizer.no_padding()
    for name, settings in TRANSLATORS.items():
        folder = create(auto, name, settings)
        tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
        write_json(folder / "tokenizer_config.json", {"tokenizer_class": "PreTrainedTokenizerFast"})
        own = {"decoder_start_token_id": 2, "forced_bos_token_id": 1, "forced_eos_token_id": 2, "length_penalty": 2.0}
        write_json(
            folder / "generation_config.json", RULES | (own if name == "bart" else {"decoder_start_token_id": 0})
        )
        if name == "t5-gated":
            weights = load_file(folder / "model.safetensors")
            save_file(weights | {"lm_head.weight": torch.randn(64, 16).half() / 4}, folder / "model.safetensors")
            # As Flan-T5 says it: `transformers` now writes another key for that, which it does not read.
            config = json.loads((folder / "config.json").read_text()) | {"tie_word_embeddings": False}
            write_json(folder / "config.json", config)
        model = cases(auto, folder, {})[name]
        for beams in [1, 3]:
            texts = [torch.tensor([tokenizer.encode(text).ids]) for text in SOURCES]
            lists = [model.generate(text, num_beams=beams, pad_token_id=0)[0, 1:].tolist() for text in texts]
            facts[f"{name}.beams-{beams}"] = [(tokens, tokenizer.decode(tokens)) for tokens in lists]
        record(name, model, lambda model: model(read, mask.long(), written).logits)


def speech_model() -> None:
    auto = transformers.AutoModelForSpeechSeq2Seq
    folder = create(auto, "whisper", WHISPER | {"suppress_tokens": None, "begin_suppress_tokens": None})
    word_start_tokenizer().save(str(folder / "tokenizer.json"), pretty=False)
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "PreTrainedTokenizerFast"})
    write_json(folder / "generation_config.json", LISTENING)
    extractor = transformers.WhisperFeatureExtractor(feature_size=12, chunk_length=1)
    extractor.save_pretrained(folder)
    model = cases(auto, folder, {})["whisper"].requires_grad_()

    # A rising tone in noise, of a little over two windows.
    time = np.arange(round(2.2 * RATE)) / RATE
    tone = 0.4 * np.sin(2 * np.pi * 900 * time**2) + np.random.default_rng(0).normal(0, 0.02, len(time))
    samples = (tone * 2**15).astype(np.int16)
    with wave.open(str(FIXTURES / "tone.wav"), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    sound = samples.astype(np.float32) / 2**15

    def features(start: int, length: int = RATE) -> Any:
        return extractor(sound[start : start + length], sampling_rate=RATE, return_tensors="pt").input_features

    def written(heard: Any, **options: Any) -> list[int]:
        tokens = model.generate(heard, force_unique_generate_call=True, **options)[0].tolist()
        return [token for token in tokens if not END <= token <= UNSTAMPED]

    short = features(0, 12_000)
    arrays["whisper.spectrogram"] = short
    facts["whisper.language"] = {58: "en", 59: "de"}[model.detect_language(short).item()]
    model.generation_config.suppress_tokens = [0, 1, 2, *range(START, UNSTAMPED + 52)]
    facts["whisper.plain"] = written(short, task="transcribe")
    facts["whisper.translated"] = written(short, language="de", task="translate", num_beams=3)
    model.generation_config.suppress_tokens = LISTENING["suppress_tokens"]

    # `transformers` takes one spectrogram of a whole recording, so the windows are cut here.
    start, whole, language = 0, [], {58: "en", 59: "de"}[model.detect_language(features(0)).item()]
    while start + 320 <= len(sound):
        tokens = written(features(start), return_timestamps=True, language=language)
        timed = [token > UNSTAMPED for token in tokens]
        pairs = [at for at in range(1, len(tokens)) if timed[at - 1] and timed[at]]
        is_cut_off = pairs and timed[-2:] != [False, True]
        whole += tokens[: pairs[-1]] if is_cut_off else tokens
        start += 320 * (tokens[pairs[-1] - 1] - UNSTAMPED - 1) if is_cut_off else RATE
    facts["whisper.long"] = whole

    tokens = arrays["whisper.tokens"] = torch.randint(3, 64, (1, 7))
    record("whisper", model, lambda model: model(short, decoder_input_ids=tokens).logits)


if __name__ == "__main__":
    write_records("expected-text", scoring_models, translation_models, speech_model)
