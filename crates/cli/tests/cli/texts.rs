//! The commands that score, tag and translate texts in bulk, and the one that transcribes.

use std::fs;

use einloom_models::{Scorer, Source, Task};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::pretrained::{fixtures, run};

fn expected(name: &str) -> Value {
    serde_json::from_slice::<Value>(&fs::read(fixtures().join("expected-text.json")).unwrap()).unwrap()[name].take()
}

/// A file with these lines, as Windows saves them, and its path.
fn saved(lines: &Value, folder: &TempDir) -> String {
    let text =
        String::from_iter(lines.as_array().unwrap().iter().map(|line| format!("{}\r\n", line.as_str().unwrap())));
    let path = folder.path().join("lines.txt");
    fs::write(&path, Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes))).unwrap();
    path.to_str().unwrap().to_owned()
}

#[test]
fn rerank_gives_logits_in_order_or_the_best_first() {
    let (folder, query) = (TempDir::new().unwrap(), expected("query"));
    let arguments = ["--query", query.as_str().unwrap(), "--file", &saved(&expected("passages"), &folder)];
    let scores: Vec<f32> =
        serde_json::from_value(run("rerank --model bert-rerank --json", &arguments).json()["scores"].take()).unwrap();
    let logits = einloom::io::read(fixtures().join("expected-text.safetensors")).unwrap()["bert-rerank.output"]
        .to_vec::<f32>()
        .unwrap();
    assert!(scores.len() == 3 && scores.iter().zip(&logits).all(|(found, logit)| (found - logit).abs() < 2e-5));

    let mut order = [1, 2, 3];
    order.sort_by(|a, b| logits[b - 1].total_cmp(&logits[a - 1]));
    let table = run("rerank --model bert-rerank --top 2", &arguments).stdout;
    let listed = Vec::from_iter(table.lines().map(|line| line.split(',').next().unwrap()));
    assert_eq!(listed, ["number", &order[0].to_string(), &order[1].to_string()]);
    run("rerank --model distilbert --query a b", &[]).assert_fails(1, &["one label, to rerank"]);
}

#[test]
fn classify_labels_texts_with_a_model_of_text() {
    let (folder, passages) = (TempDir::new().unwrap(), expected("passages"));
    let report = run("classify --model distilbert --top 2 --json --file", &[&saved(&passages, &folder)]).json();
    let scorer = Scorer::load(&Source::open(fixtures().join("distilbert")).unwrap(), Task::Classify).unwrap();
    let passage = passages[1].as_str().unwrap();
    let logits = scorer.logits(&[scorer.encode(passage).unwrap()]).unwrap().index(0);
    let label = &scorer.model().labels()[logits.argmax(-1).item::<i32>().unwrap() as usize];
    let score = scorer.model().scores(&logits).max(..).item::<f32>().unwrap();
    assert!(
        report["labels"][1] == *label && (report["top"][1][0][1].as_f64().unwrap() - f64::from(score)).abs() < 1e-5
    );

    let table = run("classify --model distilbert", &[passage]).stdout;
    assert!(
        table.starts_with("text,label,probability\n") && table.ends_with(&format!(",{label},{score:.4}\n")),
        "{table}"
    );
    run("classify --model bert cloth", &[]).assert_fails(1, &["ForSequenceClassification"]);
}

#[test]
fn a_text_is_no_formula_in_a_table() {
    for command in ["classify --model distilbert", "rerank --model bert-rerank --query a"] {
        let table = run(command, &["=a+a", "+1"]).stdout;
        assert!(table.contains("'=a+a") && table.contains("+1") && !table.contains("'+1"), "{table}");
    }
}

#[test]
fn lines_keep_their_numbers_across_chunks() {
    let folder = TempDir::new().unwrap();
    let mut lines = vec!["a".to_owned(); 2050];
    let report = run("rerank --model bert-rerank --query a --json --file", &[&saved(&json!(lines), &folder)]).json();
    assert_eq!(report["scores"].as_array().unwrap().len(), 2050);
    lines[2049] = "a ".repeat(99);
    run("rerank --model bert-rerank --query a --json --file", &[&saved(&json!(lines), &folder)])
        .assert_fails(1, &["line 2050", "--truncate"]);
}

#[test]
fn tag_counts_characters() {
    let text = "Café éclair weaves — wool";
    let report = run("tag --model bert-tag --json", &[text]).json();
    let entities = report["entities"][0].as_array().unwrap();
    assert!(!entities.is_empty());
    for entity in entities {
        let [start, end] = ["start", "end"].map(|key| entity[key].as_u64().unwrap() as usize);
        assert_eq!(entity["words"], String::from_iter(text.chars().take(end).skip(start)));
    }
    assert_eq!(run("tag --model bert-tag", &[text]).stdout.lines().count(), 1 + entities.len());
    assert_eq!(run("tag --model bert-tag", &[""]).stdout, "number,start,end,label,probability,words\n");
}

#[test]
fn translate_and_generate_write_what_transformers_does() {
    let (folder, written) = (TempDir::new().unwrap(), expected("t5.beams-3"));
    let file = saved(&json!(["warp runs lengthwise", "", "warp runs lengthwise"]), &folder);
    let report = run("translate --model t5 --beams 3 --json --file", &[&file, "--prefix", "the "]).json();
    assert_eq!(report["tokens"], json!([written[0][0], [], written[0][0]]));
    assert_eq!(report["texts"], json!([written[0][1], "", written[0][1]]));
    assert_eq!(run("translate --model t5 --file", &[&file]).stdout.lines().count(), 3);
    assert_eq!(run("generate --model t5 --beams 3 --json --prompt cloth", &[]).json()["tokens"], written[1][0]);
    assert!(run("translate --model bart --max-tokens 3 cloth", &[]).stderr.contains("1 of the texts were cut short"));
    run("translate --model absent --beams 257 cloth", &[]).assert_fails(2, &["--beams", "256"]);
    run("generate --model t5 --window 9 --prompt cloth", &[]).assert_fails(1, &["--window", "encoder"]);
}

#[cfg(feature = "audio")]
#[test]
fn transcribe_writes_the_same_segments_in_each_format() {
    let report = run("transcribe --model whisper tone.wav --json", &[]).json();
    let segments = report["segments"].as_array().unwrap();
    let texts = Vec::from_iter(segments.iter().map(|segment| segment["text"].as_str().unwrap()));
    assert!(texts.len() > 2 && report["text"] == texts.concat().trim() && report["run_ms"].as_f64() > Some(0.0));

    let [start, end] = ["start", "end"].map(|key| format!("00:00:{:06.3}", segments[0][key].as_f64().unwrap()));
    let written = |format| run("transcribe --model whisper tone.wav --format", &[format]).stdout;
    let (cue, first) = (format!("{start} --> {end}"), texts[0].trim());
    assert!(written("vtt").starts_with(&format!("WEBVTT\n\n{cue}\n{first}\n\n")));
    assert!(written("srt").starts_with(&format!("1\n{}\n{first}\n\n2\n", cue.replace('.', ","))));
    assert_eq!(written("text").lines().count(), texts.len());
    run("transcribe --model absent noise.png", &[]).assert_fails(1, &["noise.png", "not a readable recording"]);
}
