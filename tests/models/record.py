"""Writes `expected.json`: what transformers answers with real models, in f32.

python tests/models/record.py
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image

import inputs


def rounded(values: Any) -> list[float]:
    return [round(value, 6) for value in values.tolist()]


def language(name: str) -> dict[str, Any]:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def continued(prompt: Any, count: int) -> dict[str, Any]:
        tokens = model.generate(**prompt, do_sample=False, max_new_tokens=count)[0, prompt["input_ids"].shape[1] :]
        return {"tokens": tokens.tolist(), "text": tokenizer.decode(tokens, skip_special_tokens=True)}

    answers = continued(tokenizer(inputs.PROMPT, return_tensors="pt"), 64)
    tokens = torch.tensor(tokenizer.encode(inputs.TEXT.read_text()))
    windows = zip(tokens[:-1].split(inputs.WINDOW), tokens[1:].split(inputs.WINDOW), strict=True)
    loss = sum(torch.nn.functional.cross_entropy(model(x[None]).logits[0], y, reduction="sum") for x, y in windows)
    answers["loss"] = float(loss) / (len(tokens) - 1)

    messages, answers["replies"] = [], []
    for question in inputs.QUESTIONS if tokenizer.chat_template else []:
        messages.append({"role": "user", "content": question})
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        answers["replies"].append(continued(prompt, inputs.REPLY_TOKENS))
        messages.append({"role": "assistant", "content": answers["replies"][-1]["text"]})
    return answers


def sentences(name: str) -> list[list[float]]:
    batch = transformers.AutoTokenizer.from_pretrained(name)(inputs.SENTENCES, padding=True, return_tensors="pt")
    hidden = transformers.AutoModel.from_pretrained(name)(**batch).last_hidden_state
    return list(map(rounded, torch.nn.functional.normalize((hidden * batch.attention_mask[..., None]).sum(1))))


def image(name: str, processor: Any) -> dict[str, Any]:
    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    with tempfile.TemporaryDirectory() as folder:
        pixels = processor.from_pretrained(name)(Image.open(inputs.write_image(Path(folder))), return_tensors="pt")
    logits = model(**pixels).logits[0]
    return {"logits": rounded(logits), "label": model.config.id2label[int(logits.argmax())]}


if __name__ == "__main__":
    with torch.no_grad():
        expected = {
            inputs.SMOLLM: language(inputs.SMOLLM),
            inputs.GPT2: language(inputs.GPT2),
            inputs.MINILM: sentences(inputs.MINILM),
            inputs.RESNET: image(inputs.RESNET, transformers.ConvNextImageProcessorPil),
            inputs.VIT: image(inputs.VIT, transformers.ViTImageProcessorPil),
        }
    inputs.EXPECTED.write_text(json.dumps(expected) + "\n")
