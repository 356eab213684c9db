//! GGUF files, against their twins in safetensors and what `scripts/gguf_cases.py` recorded.

use std::collections::BTreeMap;
use std::fs;

use einloom::nn::WeightFormat;
use einloom::prelude::*;
use einloom_models::ErrorKind::{Format, NotFound, Unsupported};
use einloom_models::{ChatTemplate, Generator, LanguageModel, Message, Result, Sampling, Source, Tokenizer};
use serde_json::json;
use tempfile::TempDir;

use crate::case::{Case, array, assert_refused, distance, fact, fixture, read_json};

const TWINS: [&str; 9] =
    ["llama", "llama.linear", "llama.llama3", "llama.yarn", "llama-biased", "qwen2", "qwen3", "gemma2", "gpt2"];

fn open(name: &str) -> Result<Source> {
    Source::open(fixture(&format!("gguf/{name}.gguf")))
}

fn bytes(name: &str) -> Vec<u8> {
    fs::read(fixture(&format!("gguf/{name}.gguf"))).unwrap()
}

/// Loads a file with these bytes.
fn load(bytes: &[u8]) -> Result<Generator> {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("model.gguf"), bytes).unwrap();
    Generator::load(&Source::open(folder.path().join("model.gguf"))?)
}

fn twin(name: &str) -> Case {
    // GGUF has no key for this, and takes it to be the features of a head.
    let changes = if name == "gemma2" { json!({ "query_pre_attn_scalar": 8 }) } else { json!({}) };
    Case::new(name).with("config.json", changes)
}

fn logits(source: &Source) -> Tensor {
    let model = LanguageModel::load(source).unwrap();
    model.forward(&(array("tokens") % model.vocabulary() as i64))
}

fn weights(source: &Source) -> BTreeMap<String, Vec<f32>> {
    let mut weights = BTreeMap::new();
    let model = LanguageModel::load(source).unwrap();
    model.for_each(|path, leaf| drop(weights.insert(path.to_string(), leaf.to_f32_vec().unwrap())));
    weights
}

fn size(source: &Source) -> usize {
    LanguageModel::load(source).unwrap().leaves().iter().map(|leaf| leaf.ty().bytes()).sum()
}

#[test]
fn every_family_has_the_logits_and_tokens_of_its_twin() {
    let prompt: String = fact("prompt");
    for name in TWINS {
        let (source, twin) = (open(name).unwrap(), twin(name));
        let expected = logits(&twin.source());
        assert!(distance(&logits(&source), &expected) < 2e-5, "{name}");
        assert!(distance(&logits(&source.clone().packed_as_stored()), &expected) < 2e-5, "{name}");
        let [found, expected] =
            [source, twin.source()].map(|it| Tokenizer::load(&it).unwrap().encode(&prompt).unwrap());
        assert_eq!(found, expected, "{name}");
    }
}

#[test]
fn every_type_of_block_has_the_values_that_the_gguf_package_reads() {
    let expected = weights(&Source::open(fixture("gguf/blocks")).unwrap());
    let found = weights(&open("blocks").unwrap());
    assert!(found.keys().eq(expected.keys()));
    found.iter().for_each(|(name, values)| assert!(*values == expected[name], "{name} differs"));
}

#[test]
fn blocks_stay_blocks_unless_a_format_is_asked_for() {
    let (source, expected) = (open("blocks").unwrap(), logits(&Source::open(fixture("gguf/blocks")).unwrap()));
    let (stored, widened) = (source.clone().packed_as_stored(), source.packed(WeightFormat::F32));
    assert!(distance(&logits(&widened), &expected) < 2e-5);
    // Layers of integers may round their inputs to eight bits.
    assert!(distance(&logits(&stored), &expected) < 0.02 * expected.abs().max(..).item::<f32>().unwrap());
    assert!(size(&stored) < size(&widened));
}

#[test]
fn every_tokenizer_gives_the_tokens_of_its_own_library() {
    let cases: BTreeMap<String, Vec<(String, Vec<u32>, String)>> =
        serde_json::from_value(read_json(&fixture("gguf/tokens.json"))).unwrap();
    assert_eq!(cases.len(), 7);
    for (name, texts) in cases {
        let tokenizer = Tokenizer::load(&open(&format!("vocabulary.{name}")).unwrap()).unwrap();
        for (text, tokens, decoded) in texts {
            assert_eq!(tokenizer.encode(&text).unwrap(), tokens, "{name}: {text:?}");
            assert_eq!(tokenizer.decode(&tokens).unwrap(), decoded, "{name}");
        }
    }
}

#[test]
fn the_chat_template_knows_the_special_tokens() {
    let conversation: Vec<(String, String)> = fact("conversation");
    let messages = Vec::from_iter(conversation.into_iter().map(|(role, content)| Message::new(role, content)));
    let template = ChatTemplate::load(&open("llama").unwrap()).unwrap();
    assert_eq!(template.prompt(&messages).unwrap(), fact::<String>("chat.prompt"));
    assert_refused(ChatTemplate::load(&open("gpt2").unwrap()), Unsupported, &["no chat template"]);
}

#[test]
fn tools_go_to_the_template_that_is_kept_for_them() {
    let template = ChatTemplate::load(&open("parts-00001-of-00002").unwrap()).unwrap();
    assert_eq!(template.prompt(&[]).unwrap(), "plain");
    assert_eq!(template.tools([json!({ "name": "weave" })]).prompt(&[]).unwrap(), "with tools");
}

#[test]
fn sampling_follows_the_metadata() {
    let sampling = |name| Generator::load(&open(name).unwrap()).unwrap().sampling();
    assert_eq!(sampling("parts-00001-of-00002"), Sampling::new().temperature(0.5).top_k(3));
    assert_eq!(sampling("qwen3"), Sampling::new());
}

#[test]
fn a_file_in_parts_is_opened_by_its_first() {
    assert_eq!(weights(&open("parts-00001-of-00002").unwrap()), weights(&open("qwen3").unwrap()));
    assert_refused(open("parts-00002-of-00002"), NotFound, &["one of 2 parts", "-00001-of-00002.gguf"]);
    let alone = Case::new("gguf").without("parts-00002-of-00002.gguf");
    let outcome = Source::open(alone.path("parts-00001-of-00002.gguf"));
    assert_refused(outcome, einloom_models::ErrorKind::Io, &["parts-00002-of-00002.gguf"]);
}

#[test]
fn a_file_is_known_by_its_first_bytes_and_needs_nothing_beside_it() {
    let case = Case::new("llama").with("generation_config.json", json!({ "do_sample": true }));
    fs::write(case.path("blob"), bytes("gpt2")).unwrap();
    let generator = Generator::load(&Source::open(case.path("blob")).unwrap()).unwrap();
    assert_eq!((generator.model().context(), generator.sampling()), (160, Sampling::new()));
    assert_refused(open("absent"), NotFound, &["absent.gguf", "no such folder or file"]);
    assert_refused(Source::open("models/absent.gguf"), NotFound, &["no such folder or file"]);
}

#[test]
fn a_model_from_a_file_is_saved_as_a_folder_that_loads() {
    for name in ["llama.llama3", "gemma2", "gpt2"] {
        let (source, folder) = (open(name).unwrap(), TempDir::new().unwrap());
        LanguageModel::load(&source).unwrap().save(&source, &folder).unwrap();
        let saved = Source::open(&folder).unwrap();
        assert_eq!(distance(&logits(&saved), &logits(&source)), 0.0, "{name}");
        let [found, expected] = [saved, source].map(|it| Tokenizer::load(&it).unwrap().encode(" a loom</s>").unwrap());
        assert_eq!(found, expected, "{name}");
    }
}

#[test]
fn what_is_not_supported_is_named() {
    for (name, kind, cause) in [
        ("architecture", Unsupported, "`general.architecture` of \"mamba\""),
        ("type", Unsupported, "`output.weight` has the type IQ2_XXS"),
        ("tensor", Unsupported, "`blk.0.attn_q_norm.weight`"),
        ("key", Unsupported, "`llama.attention.clamp_kqv`"),
        ("experts", Unsupported, "`llama.expert_count` of 8"),
        ("partial", Unsupported, "`llama.rope.dimension_count` of 64"),
        ("pre", Unsupported, "`tokenizer.ggml.pre` of \"falcon\""),
        ("merge", Format, "`tokenizer.ggml.merges` has \"ab ab\""),
        ("nested", Format, "`general.tags` has lists within a list"),
    ] {
        let outcome = open(&format!("refused.{name}")).and_then(|source| Tokenizer::load(&source));
        assert_refused(outcome, kind, &[".gguf", cause]);
    }
}

#[test]
fn a_file_that_is_cut_off_anywhere_says_so() {
    let whole = bytes("gpt2");
    for length in (0..whole.len()).step_by(61).chain([whole.len() - 1]) {
        assert_refused(load(&whole[..length]), Format, &["model.gguf", "cut off"]);
    }
}

#[test]
fn a_damaged_header_is_named() {
    let whole = bytes("gpt2");
    let after = |name: &str| name.len() + whole.windows(name.len()).position(|it| it == name.as_bytes()).unwrap();
    // A key has its type and its value after it, and a matrix its rank, two extents, its type and its start.
    let (tokens, table, huge) = (after("ggml.tokens"), after("token_embd.weight"), &[0xff; 8][..]);
    for (at, patch, kind, cause) in [
        (0, &b"PK\x03\x04"[..], Format, "not a GGUF file"),
        (0, b"version https://git-lfs", Format, "git lfs pull"),
        (4, &[1, 0, 0, 0], Unsupported, "version 1"),
        (4, &[0, 0, 0, 3], Unsupported, "big-endian"),
        (8, huge, Format, "tensors, and the limit is 65536"),
        (16, huge, Format, "keys, and the limit is 65536"),
        (24, huge, Format, "bytes of text, and the limit is 16777216"),
        (32, huge, Format, "not UTF-8"),
        (tokens, &[13], Format, "`tokenizer.ggml.tokens` has a value of the unknown type 13"),
        (tokens + 8, huge, Format, "items, and the limit is 2097152"),
        (after("block_count") + 4, &[0], Format, "`gpt2.block_count` must be from 1"),
        (after("block_count") + 4, &[1], Unsupported, "the tensor `blk.1."),
        (after("block_count") + 4, &[3], Format, "`transformer.h.2.ln_1.weight` is missing"),
        (after("eos_token_id") + 4, &[64], Format, "eos_token_id` is 64, but there are 64 tokens"),
        (table, &[5], Format, "`token_embd.weight` has 5 axes"),
        (table + 4, huge, Format, "cells on an axis"),
        (table + 4, &[8], Format, "has the shape (64, 8)"),
        (table + 20, &[8], Format, "which its type cannot hold"),
        (table + 24, huge, Format, "cut off"),
        (table + 24, &[0; 8], Format, "in another tensor"),
    ] {
        let mut damaged = whole.clone();
        damaged[at..][..patch.len()].copy_from_slice(patch);
        assert_refused(load(&damaged), kind, &["model.gguf", cause]);
    }
}
