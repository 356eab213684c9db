//! The commands for pretrained models, on the tiny ones that `einloom-models` is tested with.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use einloom::nn::WeightFormat;
use einloom::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{BINARY, Outcome, einloom};

pub fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../models/tests/models/fixtures")
}

/// Runs a command line that needs no quotes, with some texts after it.
pub fn run(line: &str, texts: &[&str]) -> Outcome {
    einloom(&fixtures(), &[], &Vec::from_iter(line.split_whitespace().chain(texts.iter().copied())))
}

fn expected() -> Value {
    serde_json::from_slice(&fs::read(fixtures().join("expected.json")).unwrap()).unwrap()
}

#[track_caller]
fn assert_close(rows: &Value, name: &str) {
    let found = Tensor::from_rows(&serde_json::from_value::<Vec<Vec<f32>>>(rows.clone()).unwrap()).unwrap();
    let expected = &einloom::io::read(fixtures().join("expected.safetensors")).unwrap()[name];
    assert!((found - expected).abs().max(..).item::<f32>().unwrap() < 2e-5);
}

#[test]
fn generate_streams_the_text_that_it_reports() {
    let line = "generate --model gpt2 --max-tokens 16 --repetition-penalty 1.5 --ignore-eos --prompt";
    let (report, expected) =
        (run(line, &["a loom weaves", "--json", "--repeat", "2"]).json(), &expected()["gpt2.short"]);
    assert_eq!((&report["tokens"], &report["text"]), (&expected["tokens"], &expected["text"]));
    assert!(["prompt_tokens_per_s", "tokens_per_s"].iter().all(|key| report[key].as_f64().unwrap() > 0.0));
    assert_eq!(run(line, &["a loom weaves"]).stdout, format!("{}\n", expected["text"].as_str().unwrap()));
}

#[test]
fn generate_says_when_the_context_is_full_or_too_small() {
    let full = run("generate --model gpt2 --weights int8 --prompt a --prompt-tokens 159 --ignore-eos --json", &[]);
    assert_eq!(full.json()["tokens"].as_array().unwrap().len(), 2);
    assert!(full.stderr.contains("context of 160 tokens is full"));
    run("generate --model gpt2 --prompt", &[&"a".repeat(161)]).assert_fails(1, &["161 tokens", "context is 160"]);
    run("generate --model bert --prompt a", &[]).assert_fails(1, &["bert", "not supported"]);
    run("generate --model gpt2 --prompt a --weights int3", &[]).assert_fails(2, &["int3", "int4"]);
    run("generate --model gpt2 --prompt a --top-p 2", &[]).assert_fails(2, &["--top-p"]);
}

#[test]
fn chat_answers_each_line_in_the_light_of_those_before() {
    const FLAGS: &str = "--model llama --max-tokens 4 --ignore-eos --json";
    let mut chat = Command::new(BINARY);
    chat.current_dir(fixtures()).arg("chat").args(FLAGS.split(' '));
    let mut chat = chat.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    chat.stdin.take().unwrap().write_all(b"Hello\r\n\nAgain").unwrap();
    let report = Outcome::from(chat.wait_with_output().unwrap()).json();
    let [first, second] = &report["replies"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(run(&format!("chat {FLAGS} --prompt Hello"), &[]).json()["tokens"], first["tokens"]);

    let transcript = format!("\nUser: Hello\n{}</s>\nUser: Again\nAssistant:", first["text"].as_str().unwrap());
    assert_eq!(run(&format!("generate {FLAGS} --prompt"), &[&transcript]).json()["tokens"], second["tokens"]);
    run("chat --model gpt2 --prompt a", &[]).assert_fails(1, &["no chat template"]);
}

#[test]
fn perplexity_weighs_each_token_alike() {
    let folder = TempDir::new().unwrap();
    let total = |text: &str| {
        let path = folder.path().join("text");
        fs::write(&path, text).unwrap();
        let report = run("perplexity --model gpt2 --context 4 --json", &[path.to_str().unwrap()]).json();
        report["perplexity"].as_f64().unwrap().ln() * report["predicted_tokens"].as_f64().unwrap()
    };
    assert!((total("w e a v i n g") - total("w e a v i") - total("i n g")).abs() < 1e-4);
    run("perplexity --model gpt2 absent.txt", &[]).assert_fails(1, &["absent.txt"]);
}

#[test]
fn perplexity_scores_some_positions_and_the_divergence_from_other_weights() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("text");
    fs::write(&path, "w e a v i n g").unwrap();
    let outcome = |flags| run(&format!("perplexity --model gpt2 --json {flags}"), &[path.to_str().unwrap()]);
    let number = |flags, key| outcome(flags).json()[key].as_f64().unwrap();
    let parts =
        number("--context 4 --positions 0..1", "loss") * 2.0 + number("--context 4 --positions 1..9", "loss") * 4.0;
    assert!((parts - number("--context 4", "loss") * 6.0).abs() < 1e-4);
    outcome("--positions 6..9").assert_fails(1, &["--positions starts at 6"]);
    outcome("--positions 3..3").assert_fails(2, &["--positions"]);

    let source = einloom_models::Source::open(fixtures().join("gpt2")).unwrap();
    let tokens = einloom_models::Tokenizer::load(&source).unwrap().encode("w e a v i n").unwrap();
    let [p, q] = [WeightFormat::F32, WeightFormat::Int4].map(|format| {
        let model = einloom_models::LanguageModel::load(&source.clone().packed(format)).unwrap();
        model.forward(&Tensor::from_vec([1, 6], tokens.clone())).softmax(-1).to_vec::<f32>().unwrap()
    });
    let expected = p.iter().zip(q).map(|(p, q)| f64::from(p * (p / q).ln())).sum::<f64>() / 6.0;
    assert!((number("--weights int4 --against f32", "kl_divergence") / expected - 1.0).abs() < 1e-3);
    assert!(number("--against f32", "kl_divergence").abs() < 1e-6);
    assert_eq!(outcome("").json().get("kl_divergence"), None);
}

#[test]
fn a_gguf_file_writes_what_its_twin_does() {
    for command in ["generate", "chat"] {
        let line = format!("{command} --max-tokens 8 --repetition-penalty 1.5 --prompt loom --json --model");
        assert_eq!(run(&line, &["gguf/llama.gguf"]).json()["tokens"], run(&line, &["llama"]).json()["tokens"]);
    }
    run("embed --model gguf/llama.gguf a", &[]).assert_fails(1, &["llama.gguf", "bert, to embed"]);
}

#[test]
fn embed_gives_a_vector_for_each_text() {
    let sentences: Vec<String> = serde_json::from_value(expected()["sentences"].take()).unwrap();
    let report =
        run("embed --model bert --repeat 2 --json", &Vec::from_iter(sentences.iter().map(String::as_str))).json();
    assert_close(&report["embeddings"], "bert.output");
    assert!(report["median_ms"].as_f64().unwrap() > 0.0);

    let long = "a ".repeat(63);
    run("embed --model bert short", &[&long]).assert_fails(1, &["text 2", "65 tokens", "--truncate"]);
    assert_eq!(run("embed --model bert --truncate", &[&long]).stdout.split(',').count(), 16);
}

#[test]
fn embed_reads_the_lines_of_a_file_however_it_was_saved() {
    let (folder, sentences) = (TempDir::new().unwrap(), expected()["sentences"].take());
    let text = Vec::from_iter(sentences.as_array().unwrap().iter().map(|it| it.as_str().unwrap())).join("\n");
    let windows = format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
    let path = folder.path().join("texts.txt");
    let name = path.to_str().unwrap();
    for bytes in [windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), windows.into_bytes(), text.into_bytes()]
    {
        fs::write(&path, bytes).unwrap();
        assert_close(&run("embed --model bert --json --file", &[name]).json()["embeddings"], "bert.output");
    }
    let mut piped = Command::new(BINARY);
    piped.current_dir(fixtures()).args("embed --model bert --json --file -".split(' '));
    let piped = Outcome::from(piped.stdin(fs::File::open(&path).unwrap()).output().unwrap());
    assert_close(&piped.json()["embeddings"], "bert.output");
    assert!(run("embed --model bert noise.png", &[]).stderr.contains("give --file"));

    fs::write(&path, "").unwrap();
    assert_eq!(run("embed --model bert --json --file", &[name]).json()["embeddings"], json!([]));
    fs::write(&path, format!("a\n{}", "a ".repeat(63))).unwrap();
    run("embed --model bert --file", &[name]).assert_fails(1, &["line 2", "--truncate"]);
    run("embed --model bert --file noise.png", &[]).assert_fails(1, &["noise.png", "not text"]);
    run("embed --model bert a --file", &[name]).assert_fails(2, &["--file"]);
}

#[test]
fn classify_labels_each_image() {
    let report = run("classify --model vit --top 9 --json noise.png noise.png", &[]).json();
    assert_close(&report["logits"], "vit.output");
    let logit = |class: &usize| report["logits"][0][class].as_f64().unwrap();
    let label = ["warp", "weft", "shuttle"][(0..3).max_by(|a, b| logit(a).total_cmp(&logit(b))).unwrap()];
    assert_eq!((&report["labels"], report["top"][1].as_array().unwrap().len()), (&json!([label, label]), 3));
    assert!(
        run("classify --model vit noise.png", &[])
            .stdout
            .starts_with(&format!("image,label,probability\nnoise.png,{label},0."))
    );
    run("classify --model vit expected.json", &[]).assert_fails(1, &["expected.json", "not a whole PNG"]);
}

#[test]
fn weights_that_hold_nans_give_no_results() {
    let folder = TempDir::new().unwrap();
    for file in ["config.json", "preprocessor_config.json"] {
        fs::copy(fixtures().join("vit").join(file), folder.path().join(file)).unwrap();
    }
    let mut weights = einloom::io::read(fixtures().join("vit/model.safetensors")).unwrap();
    weights.insert("classifier.bias".into(), Tensor::from([0.0, f32::NAN, 0.0]));
    einloom::io::save(folder.path().join("model.safetensors"), &weights).unwrap();
    run("classify noise.png --model", &[folder.path().to_str().unwrap()]).assert_fails(1, &["not finite"]);
}
