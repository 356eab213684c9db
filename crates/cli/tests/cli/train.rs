//! `einloom train`.

use std::fs;
use std::io::Write;

use einloom::settings::{self, Device};
use flate2::write::GzEncoder;
use tempfile::{TempDir, tempdir};

use crate::{Outcome, einloom};

const TRAIN_IMAGES: &str = "train-images-idx3-ubyte";
const TRAIN_LABELS: &str = "train-labels-idx1-ubyte";
const TEST_IMAGES: &str = "t10k-images-idx3-ubyte";
const TEST_LABELS: &str = "t10k-labels-idx1-ubyte";

fn idx(shape: &[usize], data: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let extents = shape.iter().flat_map(|&extent| (extent as u32).to_be_bytes());
    [0, 0, 8, shape.len() as u8].into_iter().chain(extents).chain(data).collect()
}

/// Image `n` has its row `n % 3` lit, which is its label.
fn images(count: usize, side: usize) -> Vec<u8> {
    let image = |n: usize| (0..side * side).map(move |pixel| if pixel / side == n % 3 { 255 } else { n as u8 % 16 });
    idx(&[count, side, side], (0..count).flat_map(image))
}

fn labels(count: usize) -> Vec<u8> {
    idx(&[count], (0..count).map(|n| (n % 3) as u8))
}

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Ten images to train on, and six to test on.
fn dataset(side: usize) -> TempDir {
    let folder = tempdir().unwrap();
    let contents = [images(10, side), labels(10), images(6, side), labels(6)];
    for (name, bytes) in [TRAIN_IMAGES, TRAIN_LABELS, TEST_IMAGES, TEST_LABELS].into_iter().zip(contents) {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    folder
}

fn train(folder: &TempDir, flags: &[&str]) -> Outcome {
    einloom(folder.path(), &[], &[&["train", "--data", ".", "--json"], flags].concat())
}

fn checkpoint(folder: &TempDir) -> Vec<u8> {
    fs::read(folder.path().join("out/model.safetensors")).unwrap()
}

/// Whether whole training runs would take the reference interpreter too long for a test.
fn only_interpreted() -> bool {
    einloom_cpu::avx2().is_none() || settings::device() == Ok(Device::Reference)
}

#[test]
fn with_no_arguments_it_learns_the_digits() {
    if only_interpreted() {
        return;
    }
    let folder = tempdir().unwrap();
    let outcome = einloom(folder.path(), &[], &["train"]);
    let percent = outcome.stdout.strip_prefix("Test accuracy").and_then(|rest| rest.trim().split_once("% of 359 "));
    assert!(percent.expect(&outcome.stderr).0.parse::<f64>().unwrap() >= 97.0, "{}", outcome.stdout);
    assert!(fs::read_to_string(folder.path().join("out/loss.svg")).unwrap().contains("<polyline"));
    assert!(!checkpoint(&folder).is_empty());
}

#[test]
fn both_models_learn_and_use_the_short_last_batch() {
    if only_interpreted() {
        return;
    }
    for model in ["cnn", "mlp"] {
        let report = train(&dataset(5), &["--model", model, "--epochs", "20", "--batch-size", "4"]).json();
        assert_eq!((report["steps"].as_u64(), report["test_accuracy"].as_f64()), (Some(60), Some(1.0)));
        assert!(report["test_loss"].as_f64().unwrap() < 0.5 && report["median_step_ms"].as_f64().unwrap() > 0.0);
    }
}

#[test]
fn on_28x28_images_the_models_have_their_documented_sizes() {
    let cnn = ["f32(32, 1, 3, 3)", "f32(64, 32, 3, 3)", "f32(128, 3136)", "f32(10, 128)"];
    for (model, expected) in [("cnn", &cnn[..]), ("mlp", &["f32(512, 784)", "f32(256, 512)", "f32(10, 256)"])] {
        let folder = dataset(28);
        train(&folder, &["--model", model, "--steps", "1"]).json();
        let tensors = einloom::io::read(folder.path().join("out/model.safetensors")).unwrap();
        let weights = tensors.iter().filter(|(name, _)| name.ends_with(".weight"));
        assert_eq!(Vec::from_iter(weights.map(|(_, weight)| weight.ty().to_string())), expected);
    }
}

#[test]
fn only_the_seed_and_the_data_decide_the_weights() {
    let folder = dataset(4);
    let weights = |threads, seed| {
        let arguments = ["train", "--json", "--data", ".", "--steps", "4", "--batch-size", "4", "--seed", seed];
        einloom(folder.path(), &[("EINLOOM_THREADS", threads)], &arguments).json();
        checkpoint(&folder)
    };
    let first = weights("1", "7");
    for (old, new, packed) in [
        (TRAIN_IMAGES, "emnist-train-images-idx3-ubyte.gz", true),
        (TRAIN_LABELS, "train-labels.idx1-ubyte", false),
        (TEST_IMAGES, "Test_Images.idx3-ubyte.GZ", false),
        (TEST_LABELS, TEST_LABELS, true),
    ] {
        let bytes = fs::read(folder.path().join(old)).unwrap();
        fs::remove_file(folder.path().join(old)).unwrap();
        fs::write(folder.path().join(new), if packed { gzipped(&bytes) } else { bytes }).unwrap();
    }
    assert!(weights("2", "7") == first && weights("1", "8") != first);
}

#[test]
fn a_bad_data_file_is_named_with_the_cause() {
    let stray = |count: usize| idx(&[count], (0..count).map(|n| if n == 2 { 200 } else { 0 }));
    for (name, bytes, cause) in [
        (TEST_LABELS, None, "is missing"),
        (TRAIN_IMAGES, Some(images(10, 4)[..100].to_vec()), "cut off"),
        (TRAIN_IMAGES, Some(gzipped(&images(10, 4))[..30].to_vec()), "cut off"),
        (TRAIN_LABELS, Some(b"<!DOCTYPE html>".to_vec()), "not an IDX file"),
        (TRAIN_LABELS, Some(labels(9)), "holds 9 labels"),
        (TEST_IMAGES, Some(images(6, 5)), "images of 5x5"),
        (TEST_IMAGES, Some(labels(6)), "images must be u8(count, height, width)"),
        (TEST_IMAGES, Some(images(6, 0)), "no pixels"),
        (TEST_LABELS, Some(stray(6)), "at index 2 is 200"),
        (TRAIN_LABELS, Some(stray(10)), "at index 2 is 200"),
        ("other-train-images-idx3-ubyte", Some(images(10, 4)), "different data sets"),
    ] {
        let folder = dataset(4);
        let path = folder.path().join(name);
        bytes.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
        train(&folder, &[]).assert_fails(1, &[name, cause]);
        assert!(!folder.path().join("out").exists());
    }
    let folder = dataset(4);
    fs::write(folder.path().join(TEST_IMAGES), labels(6)).unwrap();
    fs::write(folder.path().join(TEST_LABELS), images(6, 4)).unwrap();
    train(&folder, &[]).assert_fails(1, &[TEST_IMAGES, TEST_LABELS, "swapped"]);
}

#[test]
fn other_faults_show_before_any_training() {
    let folder = dataset(4);
    let unwritable = train(&folder, &["--out", &format!("{TEST_LABELS}/out")]);
    unwritable.assert_fails(1, &["cannot write into the folder", TEST_LABELS]);
    assert!(!unwritable.stderr.contains("Training"));
    train(&dataset(3), &[]).assert_fails(1, &["at least 4x4"]);
    einloom(folder.path(), &[], &["train", "--data", "nowhere"]).assert_fails(1, &["nowhere"]);
    for (variable, value) in [("EINLOOM_THREADS", "two"), ("EINLOOM_DEVICE", "cuda"), ("EINLOOM_ISA", "mmx")] {
        einloom(folder.path(), &[(variable, value)], &["train"]).assert_fails(1, &[variable, value]);
    }
}

#[test]
fn bad_usage_exits_with_two() {
    for flags in [&["--model", "svm"][..], &["--batch-size", "0"], &["--epochs", "1", "--steps", "1"]] {
        train(&tempdir().unwrap(), flags).assert_fails(2, &[flags[0]]);
    }
}
