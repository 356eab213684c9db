"""Holds the commands for text and speech to transformers, on real weights."""

import json
import os
import subprocess
import wave
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

PROSE = " ".join((Path(__file__).parents[1] / "models/weaving.txt").read_text().split())
TEXTS = ["Joseph Jacquard built a loom in Lyon, for the Café  Müller.", "Cloth!", PROSE[:900]]
VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def einloom(command, model, *flags):
    line = [os.environ["EINLOOM_BINARY"], command, "--json", "--model", model, *map(str, flags)]
    return json.loads(subprocess.check_output(line))


def reference(auto, model):
    torch.set_grad_enabled(False)
    return transformers.AutoTokenizer.from_pretrained(model), auto.from_pretrained(model, dtype=torch.float32)


@pytest.mark.parametrize(
    "name",
    [
        "FacebookAI/roberta-base",
        "FacebookAI/xlm-roberta-base",
        "answerdotai/ModernBERT-base",
        "sentence-transformers/all-mpnet-base-v2",
    ],
)
def test_embeddings(name):
    tokenizer, model = reference(transformers.AutoModel, name)
    means = torch.stack([model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0) for text in TEXTS])
    expected = torch.nn.functional.normalize(means) if name.startswith("sentence") else means
    np.testing.assert_allclose(einloom("embed", name, *TEXTS)["embeddings"], expected, atol=1e-4, rtol=0)


def test_reranking():
    name, query = "cross-encoder/ms-marco-MiniLM-L6-v2", "Who built a loom?"
    tokenizer, model = reference(transformers.AutoModelForSequenceClassification, name)
    expected = model(**tokenizer([query] * 3, TEXTS, padding=True, return_tensors="pt")).logits[:, 0]
    np.testing.assert_allclose(einloom("rerank", name, "--query", query, *TEXTS)["scores"], expected, atol=1e-4, rtol=0)


def test_classifying():
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    tokenizer, model = reference(transformers.AutoModelForSequenceClassification, name)
    batch = tokenizer(TEXTS, padding=True, return_tensors="pt")
    expected = model(batch.input_ids, batch.attention_mask).logits
    np.testing.assert_allclose(einloom("classify", name, *TEXTS)["logits"], expected, atol=1e-4, rtol=0)


def test_tagging():
    name = "dslim/bert-base-NER"
    expected = transformers.pipeline("ner", name, aggregation_strategy="first")(TEXTS)
    for found, wanted in zip(einloom("tag", name, *TEXTS)["entities"], expected, strict=True):
        assert [(it["label"], it["start"], it["end"]) for it in found] == [
            (it["entity_group"], it["start"], it["end"]) for it in wanted
        ]
        assert [it["probability"] for it in found] == pytest.approx([it["score"] for it in wanted], abs=1e-4)


@pytest.mark.parametrize(
    ("name", "prefix", "beams"),
    [
        ("google-t5/t5-small", "translate English to German: ", 1),
        ("google-t5/t5-small", "summarize: ", 4),
        ("google/flan-t5-small", "Answer briefly: ", 3),
        ("facebook/bart-large-cnn", "", 4),
    ],
)
def test_translating(name, prefix, beams):
    tokenizer, model = reference(transformers.AutoModelForSeq2SeqLM, name)
    texts = TEXTS[2:] if "bart" in name else TEXTS
    report = einloom("translate", name, "--prefix", prefix, "--beams", beams, "--max-tokens", 70, *texts)
    for text, tokens, written in zip(texts, report["tokens"], report["texts"], strict=True):
        read = tokenizer(prefix + text, return_tensors="pt")
        expected = model.generate(read.input_ids, num_beams=beams, max_new_tokens=70)[0, 1:].tolist()
        assert (tokens, written) == (expected, tokenizer.decode(expected, skip_special_tokens=True))


@pytest.mark.parametrize(("size", "beams", "stamped"), [("tiny", 1, False), ("tiny", 3, True), ("base", 1, True)])
def test_transcribing(size, beams, stamped, tmp_path):
    name, spoken, path = f"openai/whisper-{size}", tmp_path / "spoken.wav", tmp_path / "sound.wav"
    hf_hub_download(VOICE[0], f"{VOICE[1]}.json")
    with wave.open(str(spoken), "wb") as file:
        plain = SynthesisConfig(noise_scale=0, noise_w_scale=0)
        PiperVoice.load(hf_hub_download(*VOICE)).synthesize_wav(PROSE[: PROSE.index(".", 200) + 1], file, plain)
    subprocess.run(["ffmpeg", "-loglevel", "error", "-i", spoken, "-ar", "16000", path], check=True)
    with wave.open(str(path)) as file:
        sound = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 2**15

    _, model = reference(transformers.AutoModelForSpeechSeq2Seq, name)
    heard = transformers.AutoFeatureExtractor.from_pretrained(name)(sound, sampling_rate=16_000, return_tensors="pt")
    options = {"num_beams": beams, "return_timestamps": stamped, "force_unique_generate_call": True}
    expected = [it for it in model.generate(heard.input_features, **options)[0].tolist() if not 50257 <= it <= 50363]
    report = einloom("transcribe", name, "--beams", beams, path, *["--timestamps"] * stamped)
    assert ([token for it in report["segments"] for token in it["tokens"]], report["language"]) == (expected, "en")
