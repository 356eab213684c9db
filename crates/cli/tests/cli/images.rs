//! `classify` and `embed-images` on lists of images, and with the families that have no labels of their own.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use einloom::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::pretrained::fixtures;
use crate::{BINARY, Outcome, einloom};

/// Runs a command line that needs no quotes, with some texts after it.
fn run(line: &str, texts: &[&str]) -> Outcome {
    einloom(&fixtures(), &[], &Vec::from_iter(line.split_whitespace().chain(texts.iter().copied())))
}

/// Runs a command line that ends with a file of these `bytes`.
fn run_on(line: &str, bytes: impl AsRef<[u8]>) -> Outcome {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("list.txt");
    fs::write(&path, bytes).unwrap();
    run(line, &[path.to_str().unwrap()])
}

fn recorded(name: &str) -> Tensor {
    einloom::io::read(fixtures().join("expected-vision.safetensors")).unwrap().remove(name).unwrap()
}

#[track_caller]
fn assert_close(rows: &Value, expected: Tensor) {
    let found = Tensor::from_rows(&serde_json::from_value::<Vec<Vec<f32>>>(rows.clone()).unwrap()).unwrap();
    assert_eq!(found.shape(), expected.shape());
    assert!((found - expected).abs().max(..).item::<f32>().unwrap() < 2e-5);
}

#[test]
fn a_list_gives_what_the_same_arguments_do_however_it_was_saved() {
    const LINE: &str = "classify --model vit --top 2 --file";
    let expected = run("classify --model vit --top 2 noise.png ./noise.png", &[]).stdout;
    assert_eq!(expected.lines().count(), 5);
    let windows = "\u{feff}noise.png\r\n\r\n./noise.png\r\n";
    assert_eq!(run_on(LINE, windows).stdout, expected);
    assert_eq!(run_on(LINE, Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes))).stdout, expected);
    assert_eq!(run_on(LINE, "").stdout, "image,label,probability\n");

    run_on(LINE, "absent.png\nnoise.png").assert_fails(1, &["absent.png"]);
    let broken_off = run_on(LINE, "noise.png\nabsent.png");
    assert_eq!((broken_off.code, broken_off.stdout.lines().count()), (Some(1), 3));
    run(LINE, &["noise.png"]).assert_fails(1, &["noise.png", "must list images"]);
    run(LINE, &["list.txt", "noise.png"]).assert_fails(2, &["--file"]);
    run("classify --model vit", &[]).assert_fails(2, &["INPUT"]);
}

#[test]
fn each_image_is_answered_before_the_next_is_named() {
    let mut command = Command::new(BINARY);
    command.current_dir(fixtures()).args("embed-images --model dinov2-gated --file -".split(' '));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    for _ in 0..2 {
        child.stdin.as_ref().unwrap().write_all(b"noise.png\n").unwrap();
        let row = format!("[[{}]]", lines.next().unwrap().unwrap());
        assert_close(&serde_json::from_str(&row).unwrap(), recorded("dinov2-gated.output"));
    }
    assert!(child.wait().unwrap().success());
}

#[test]
fn classes_without_names_take_those_of_a_file_or_of_another_model() {
    const LINE: &str = "classify --model timm-resnet --json noise.png --labels-from";
    let class = recorded("timm-resnet.output").argmax(..).item::<i32>().unwrap() as usize;
    let unnamed = run("classify --model timm-resnet --json noise.png", &[]);
    assert_eq!(unnamed.json()["labels"], json!([format!("LABEL_{class}")]));
    assert!(unnamed.stderr.contains("--labels-from"));
    assert_eq!(run(LINE, &["vit"]).json()["labels"][0], ["warp", "weft", "shuttle"][class]);
    assert_eq!(run_on(LINE, "a\nb\nc\n").json()["labels"][0], ["a", "b", "c"][class]);
    run_on(LINE, "a\nb\n").assert_fails(1, &["3 classes", "has 2"]);
    run("classify --model timm-resnet noise.png --label a --label b", &[]).assert_fails(1, &["need a CLIP"]);
    run("classify --model dinov2-gated noise.png", &[]).assert_fails(1, &["without a classifier"]);
}

#[test]
fn clip_chooses_among_the_labels_that_it_is_given() {
    const LINE: &str = "classify --model clip --json noise.png";
    let report = run(LINE, &["--label", "A loom", "--label", "warp and weft"]).json();
    assert_close(&report["logits"], recorded("clip.output"));
    let whole = run_on(&format!("{LINE} --template {{}}. --labels-from"), "this is a photo of a loom\nreed").json();
    assert_close(&json!([[whole["logits"][0][0]]]), recorded("clip.output").slice(1, ..1));
    run(LINE, &["--label", "loom"]).assert_fails(1, &["twice or more"]);
    run(&format!("{LINE} --label a --label b --template c"), &[]).assert_fails(1, &["{}"]);
}

#[test]
fn clip_embeds_images_and_texts() {
    let vectors = recorded("clip.vectors");
    let report = run("embed-images --model clip --json --normalize noise.png", &[]).json();
    assert_close(&report["embeddings"], &vectors / vectors.norm(..));
    let report = run("embed-images --model clip --json --text", &["This is a photo of a loom."]).json();
    assert_close(&report["embeddings"], recorded("clip.text_vectors").slice(0, ..1));
    run("embed-images --model clip noise.png --text a", &[]).assert_fails(2, &["--text"]);
    run("embed-images --model dinov2 --text a", &[]).assert_fails(1, &["must be clip"]);
}
