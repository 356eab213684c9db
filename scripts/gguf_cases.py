"""Writes tiny GGUF files with the `gguf` package, and what they should give, for `cargo test`.

    python scripts/gguf_cases.py    # after model_cases.py; it needs gguf and sentencepiece too

- `FAMILY[.VARIANT].gguf` is the model of that case in `model_cases.py`, laid out as llama.cpp's converter does it.
- `blocks.gguf` has a matrix of random bytes in each type, and the folder `blocks` the values that `gguf` reads there.
- `vocabulary.NAME.gguf` has only a tokenizer, and `tokens.json` what its own library makes of some texts.
- `refused.NAME.gguf` has something that is not supported.
"""

import io
import json
import shutil
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import sentencepiece
import tokenizers
import transformers
from gguf import GGMLQuantizationType as Type
from gguf import TokenType
from safetensors.numpy import save_file
from safetensors.torch import load_file
from tokenizers import decoders, models, normalizers, pre_tokenizers, trainers
from transformers.convert_slow_tokenizer import TikTokenConverter
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

FIXTURES = Path(__file__).parents[1] / "crates/models/tests/models/fixtures"
FOLDER = FIXTURES / "gguf"
Metadata = dict[str, Any]
# An array of floats, or of bytes with the type that they are in.
Tensors = dict[str, Any]

CASES = ["llama", "llama.linear", "llama.llama3", "llama.yarn", "llama-biased", "qwen2", "qwen3", "gemma2", "gpt2"]
# Where a block of each type has its scales in f16, which random bytes could make infinite.
HALVES = {
    Type.Q4_0: [0], Type.Q4_1: [0, 2], Type.Q5_0: [0], Type.Q5_1: [0, 2], Type.Q8_0: [0], Type.Q2_K: [80, 82],
    Type.Q3_K: [108], Type.Q4_K: [0, 2], Type.Q5_K: [0, 2], Type.Q6_K: [208], Type.IQ4_NL: [0], Type.IQ4_XS: [0],
}  # fmt: skip
TEXTS = [
    "The weaver's loom weaves; THEY'RE weaving, and we'll weave.",
    " 1234567 threads in 2024, at 3.25 each",
    "warp  and   weft\n\n\tshuttle \r\nendOfCloth/\n  ",
    "cafe\u0301 na\u00efve \u7e54\u6a5f \U0001f9f5",
    "<s>a loom</s> weaves<think>so",
    "",
]
TEKKEN = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def write(name: str, family: str, metadata: Metadata, tensors: Tensors, **options: int) -> None:
    """A key that starts with a dot is the family's."""
    writer = gguf.GGUFWriter(FOLDER / f"{name}.gguf", family, **options)
    for key, value in metadata.items():
        if value is not None:
            writer.add_key_value(family + key if key[0] == "." else key, value, gguf.GGUFValueType.get_type(value))
    for key, tensor in tensors.items():
        array, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(key, np.ascontiguousarray(array), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def under_tokenizer(**keys: object) -> Metadata:
    return {f"tokenizer.ggml.{key}": value for key, value in keys.items()}


def tokenizer_metadata(tokenizer: Any, pre: str | None) -> Metadata:
    """Of bytes if it has a `pre`-tokenizer's name, and otherwise in SentencePiece's manner."""
    tokens = [tokenizer.id_to_token(number) for number in range(tokenizer.get_vocab_size())]
    types = [TokenType.NORMAL] * len(tokens)
    for number, token in tokenizer.get_added_tokens_decoder().items():
        types[number] = TokenType.CONTROL if token.special else TokenType.USER_DEFINED
    ends = {"bos_token_id": tokens.index("<s>"), "eos_token_id": tokens.index("</s>")}
    common = under_tokenizer(tokens=tokens, token_type=list(map(int, types)), **ends)
    if pre is None:
        return common | under_tokenizer(model="llama", scores=[0.0] * len(tokens), add_bos_token=False)
    merges = [" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]]
    return common | under_tokenizer(model="gpt2", pre=pre, merges=merges or None)


def model_metadata(config: Any) -> Metadata:
    sizes = {
        ".block_count": config.num_hidden_layers,
        ".context_length": config.max_position_embeddings,
        ".embedding_length": config.hidden_size,
        ".attention.head_count": config.num_attention_heads,
    }
    if config.model_type == "gpt2":
        return sizes | {
            ".feed_forward_length": config.n_inner,
            ".attention.layer_norm_epsilon": config.layer_norm_epsilon,
        }
    rope = config.rope_parameters
    scaling = rope if rope["rope_type"] in ("linear", "yarn") else {}
    return sizes | {
        ".feed_forward_length": config.intermediate_size,
        ".attention.head_count_kv": config.num_key_value_heads,
        ".attention.key_length": getattr(config, "head_dim", None),
        ".attention.layer_norm_rms_epsilon": config.rms_norm_eps,
        ".attention.sliding_window": getattr(config, "sliding_window", None),
        ".attn_logit_softcapping": getattr(config, "attn_logit_softcapping", None),
        ".final_logit_softcapping": getattr(config, "final_logit_softcapping", None),
        ".rope.freq_base": rope["rope_theta"],
        ".rope.scaling.type": scaling.get("rope_type"),
        ".rope.scaling.factor": scaling.get("factor"),
        ".rope.scaling.original_context_length": scaling.get("original_max_position_embeddings"),
    }


def gguf_name(config: Any, name: str) -> str:
    architecture = next(key for key, it in gguf.MODEL_ARCH_NAMES.items() if it == config.model_type)
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    found: str = names.get_name(name, try_suffixes=(".weight", ".bias"))
    return found


def paired(name: str, rows: Any, config: Any) -> Any:
    """Puts side by side the rows of a Llama's queries and keys that turn together."""
    if config.model_type != "llama" or not ("q_proj" in name or "k_proj" in name):
        return rows
    return rows[np.arange(len(rows)).reshape(-1, 2, config.head_dim // 2).swapaxes(1, 2).ravel()]


def twin(case: str) -> tuple[Metadata, Tensors, str]:
    name, _, variant = case.partition(".")
    folder = FIXTURES / name
    settings = json.loads((folder / (f"config.{variant}.json" if variant else "config.json")).read_text())
    config, tensors = transformers.AutoConfig.for_model(**settings), {}
    for path in sorted(folder.glob("*.safetensors")):
        for key, tensor in load_file(path).items():
            array = paired(key, tensor.float().numpy(), config)
            if config.model_type == "gemma2" and key.endswith("norm.weight"):
                array = array + 1
            elif config.model_type == "gpt2" and ".h." in key:
                array = array.T
            kind = Type.F32 if array.ndim == 1 else Type.BF16 if name == "llama" else Type.F16
            tensors[gguf_name(config, key)] = (gguf.quantize(np.ascontiguousarray(array), kind), kind)
    if variant == "llama3":
        plain = config.rope_parameters["rope_theta"] ** -np.arange(0, 1, 2 / config.head_dim)
        tensors["rope_freqs.weight"] = (
            (plain / ROPE_INIT_FUNCTIONS["llama3"](config)[0].numpy()).astype(np.float32),
            None,
        )

    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    metadata = model_metadata(config) | tokenizer_metadata(tokenizer, "llama-bpe" if name == "llama" else None)
    if name == "llama":
        metadata["tokenizer.chat_template"] = json.loads((folder / "tokenizer_config.json").read_text())[
            "chat_template"
        ]
    return metadata, tensors, config.model_type


def twins() -> None:
    for case in CASES:
        metadata, tensors, family = twin(case)
        write(case, family, metadata | {"general.name": case, "general.tags": ["tiny"]}, tensors)
    metadata, tensors, family = twin("qwen3")
    advice = {"general.sampling.temp": 0.5, "general.sampling.top_k": 3, "tokenizer.ggml.eot_token_id": 0}
    templates = {"tokenizer.chat_template": "plain", "tokenizer.chat_template.tool_use": "with tools"}
    write("parts", family, metadata | advice | templates, tensors, split_max_tensors=len(tensors) // 2 + 1)


def random_blocks(random: np.random.Generator, shape: tuple[int, ...], kind: Any) -> Any:
    """Bytes whose weights have about the size that keeps a layer's outputs near one."""
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (shape[0], shape[1] // weights, size), np.uint8)

    def with_scales(scale: float) -> Any:
        for at in HALVES[kind]:
            halves = (
                scale * random.uniform(0.5, 1, (*blocks.shape[:2], 1)) * random.choice([-1, 1], (*blocks.shape[:2], 1))
            )
            blocks[..., at : at + 2] = halves.astype(np.float16).view(np.uint8)
        return blocks.reshape(shape[0], -1)

    return with_scales(shape[1] ** -0.5 / gguf.dequantize(with_scales(1), kind).std())


def blocks() -> None:
    sizes = {"hidden_size": 512, "intermediate_size": 1, "num_hidden_layers": 3, "vocab_size": 4}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1}
    config = transformers.LlamaConfig(**sizes | heads | {"head_dim": 4, "tie_word_embeddings": True})
    random, kinds = np.random.default_rng(0), [Type.Q6_K, *HALVES, Type.Q4_K, Type.Q4_0, Type.Q8_0]
    tensors: Tensors = {}
    values = {}
    for key, parameter in transformers.LlamaForCausalLM(config).named_parameters():
        shape = tuple(parameter.shape)
        if shape[1:] == (config.hidden_size,):
            kind = kinds.pop(0)
            stored = random_blocks(random, shape, kind)
            tensors[gguf_name(config, key)], values[key] = (
                (paired(key, stored, config), kind),
                gguf.dequantize(stored, kind),
            )
        else:
            floats = random.normal(0, 0.05, shape) if shape[1:] else np.ones(shape)
            tensors[gguf_name(config, key)] = values[key] = floats.astype(np.float16)
    assert not kinds
    words = under_tokenizer(model="llama", tokens=["a", "<s>", "</s>", "b"], scores=[0.0] * 4)
    write("blocks", "llama", model_metadata(config) | words, tensors)
    config.save_pretrained(FOLDER / "blocks")
    save_file(values, FOLDER / "blocks/model.safetensors")


def without_weights(name: str, words: Metadata) -> None:
    write(name, "llama", model_metadata(transformers.LlamaConfig()) | words, {})


def byte_vocabularies() -> dict[str, Any]:
    """Its merges are learned across words, so that a wrong cut between words gives other tokens."""
    raw = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    words = pre_tokenizers.ByteLevel(add_prefix_space=False)
    learned = tokenizers.Tokenizer(models.BPE())
    learned.pre_tokenizer, learned.decoder = raw, decoders.ByteLevel()
    corpus = [text[start : start + 3] for text in TEXTS[:4] for start in range(len(text))]
    learned.train_from_iterator(corpus, trainers.BpeTrainer(initial_alphabet=raw.alphabet(), show_progress=False))
    # No merge leads to this token, so only a tokenizer that takes words whole gives it.
    state = json.loads(learned.to_str())
    state["model"]["vocab"]["\u0120threads"] = learned.get_vocab_size()

    def split(pattern: str) -> Any:
        return pre_tokenizers.Sequence([pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated"), raw])

    cuts = {
        "gpt-2": words,
        "smollm": pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), words]),
        "llama-bpe": split(TikTokenConverter().pattern),
        "qwen2": transformers.Qwen2Tokenizer().backend_tokenizer.pre_tokenizer,
        "tekken": split(TEKKEN),
    }
    found = {}
    for name, cut in cuts.items():
        state["model"]["ignore_merges"] = framed = name in ("llama-bpe", "tekken")
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(state))
        tokenizer.pre_tokenizer, tokenizer.normalizer = cut, normalizers.NFC() if name == "qwen2" else None
        tokenizer.add_special_tokens(["<s>", "</s>"])
        tokenizer.add_tokens(["<think>"])
        without_weights(f"vocabulary.{name}", tokenizer_metadata(tokenizer, name))
        start = [tokenizer.token_to_id("<s>")] * framed
        found[name] = [(text, start + (ids := tokenizer.encode(text).ids), tokenizer.decode(ids)) for text in TEXTS]
    return found


def piece_vocabularies() -> dict[str, Any]:
    found = {}
    for name, spaced in {"pieces": True, "unspaced": False}.items():
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(TEXTS[:3]), model_writer=model, model_type="bpe", vocab_size=360, byte_fallback=True,
            add_dummy_prefix=spaced, remove_extra_whitespaces=False, normalization_rule_name="identity", minloglevel=2,
        )  # fmt: skip
        pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
        numbers = list(range(pieces.vocab_size()))
        tests = {
            TokenType.UNKNOWN: pieces.is_unknown,
            TokenType.CONTROL: pieces.is_control,
            TokenType.BYTE: pieces.is_byte,
        }
        types = [int(next((kind for kind in tests if tests[kind](it)), TokenType.NORMAL)) for it in numbers]
        lists = {"tokens": pieces.id_to_piece(numbers), "scores": pieces.get_score(numbers), "token_type": types}
        without_weights(f"vocabulary.{name}", under_tokenizer(model="llama", add_space_prefix=spaced, **lists))
        # SentencePiece itself never finds a special token in a text.
        texts = [text for text in TEXTS if "<s>" not in text]
        found[name] = [(text, pieces.encode(text, add_bos=True), text) for text in texts]
    return found


def refusals() -> None:
    words = under_tokenizer(model="gpt2", pre="gpt-2", tokens=["a", "b", "ab"], merges=["a b"])
    plain = model_metadata(transformers.LlamaConfig()) | words
    write("refused.architecture", "mamba", plain, {})
    write("refused.type", "llama", plain, {"output.weight": (np.zeros((1, 66), np.uint8), Type.IQ2_XXS)})
    write("refused.tensor", "llama", plain, {"blk.0.attn_q_norm.weight": np.ones(2, np.float32)})
    changed: dict[str, Metadata] = {
        "key": {".attention.clamp_kqv": 8.0},
        "experts": {".expert_count": 8},
        "partial": {".rope.dimension_count": 64},
        "pre": under_tokenizer(pre="falcon"),
        "merge": under_tokenizer(merges=["ab ab"]),
        "nested": {"general.tags": [["a"]]},
    }
    for name, changes in changed.items():
        write(f"refused.{name}", "llama", plain | changes, {})


if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    twins()
    blocks()
    refusals()
    (FOLDER / "tokens.json").write_text(json.dumps(byte_vocabularies() | piece_vocabularies()) + "\n")
