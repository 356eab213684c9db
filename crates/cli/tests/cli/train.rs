//! `einloom train`: what it learns, what its flags do, and what it refuses.

use std::fs;
use std::io::Write;

use flate2::write::GzEncoder;
use tempfile::{TempDir, tempdir};

use crate::datasets::{
    TEST_IMAGES, TEST_LABELS, TRAIN_IMAGES, TRAIN_LABELS, holding, idx, idx_folder, images, labels, noise, table,
};
use crate::{Outcome, command, einloom, metrics, only_interpreted, read};

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn train(folder: &TempDir, flags: &[&str]) -> Outcome {
    einloom(folder.path(), &[], &[&["train", "--data", ".", "--json"], flags].concat())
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
    assert!(!read(&folder, "out/model.safetensors").is_empty());
}

#[test]
fn both_models_learn_and_use_the_short_last_batch() {
    if only_interpreted() {
        return;
    }
    for model in ["cnn", "mlp"] {
        let report = train(&idx_folder(5), &["--model", model, "--epochs", "20", "--batch-size", "4"]).json();
        assert_eq!((report["steps"].as_u64(), report["test_accuracy"].as_f64()), (Some(60), Some(1.0)));
        assert!(report["test_loss"].as_f64().unwrap() < 0.5 && report["median_step_ms"].as_f64().unwrap() > 0.0);
    }
}

#[test]
fn on_28x28_images_the_models_have_their_documented_sizes() {
    let cnn = ["f32(32, 1, 3, 3)", "f32(64, 32, 3, 3)", "f32(128, 3136)", "f32(10, 128)"];
    for (model, expected) in [("cnn", &cnn[..]), ("mlp", &["f32(512, 784)", "f32(256, 512)", "f32(10, 256)"])] {
        let folder = idx_folder(28);
        train(&folder, &["--model", model, "--steps", "1"]).json();
        let tensors = einloom::io::read(folder.path().join("out/model.safetensors")).unwrap();
        let weights = tensors.iter().filter(|(name, _)| name.ends_with(".weight"));
        assert_eq!(Vec::from_iter(weights.map(|(_, weight)| weight.ty().to_string())), expected);
    }
}

#[test]
fn only_the_seed_and_the_data_decide_the_weights() {
    let folder = idx_folder(4);
    let weights = |threads, seed| {
        let arguments = ["train", "--json", "--data", ".", "--steps", "4", "--batch-size", "4", "--seed", seed];
        einloom(folder.path(), &[("EINLOOM_THREADS", threads)], &arguments).json();
        read(&folder, "out/model.safetensors")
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
        let folder = idx_folder(4);
        let path = folder.path().join(name);
        bytes.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
        train(&folder, &[]).assert_fails(1, &[name, cause]);
        assert!(!folder.path().join("out").exists());
    }
    let folder = idx_folder(4);
    fs::write(folder.path().join(TEST_IMAGES), labels(6)).unwrap();
    fs::write(folder.path().join(TEST_LABELS), images(6, 4)).unwrap();
    train(&folder, &[]).assert_fails(1, &[TEST_IMAGES, TEST_LABELS, "swapped"]);
}

#[test]
fn other_faults_show_before_any_training() {
    let folder = idx_folder(4);
    let unwritable = train(&folder, &["--out", &format!("{TEST_LABELS}/out")]);
    unwritable.assert_fails(1, &["cannot write into the folder", TEST_LABELS]);
    assert!(!unwritable.stderr.contains("Training"));
    train(&idx_folder(3), &[]).assert_fails(1, &["at least 4x4"]);
    einloom(folder.path(), &[], &["train", "--data", "nowhere"]).assert_fails(1, &["nowhere"]);
    for (variable, value) in [("EINLOOM_THREADS", "two"), ("EINLOOM_DEVICE", "tpu"), ("EINLOOM_ISA", "mmx")] {
        einloom(folder.path(), &[(variable, value)], &["train"]).assert_fails(1, &[variable, value]);
    }
}

#[test]
fn bad_usage_exits_with_two() {
    for flags in [
        &["--model", "svm"][..],
        &["--learning-rate", "nan"],
        &["--test-share", "1"],
        &["--batch-size", "0"],
        &["--epochs", "1", "--steps", "1"],
    ] {
        train(&tempdir().unwrap(), flags).assert_fails(2, &[flags[0]]);
    }
}

#[test]
fn flags_that_do_not_suit_the_data_are_refused() {
    let folder = holding([("t.csv", table(12, |row, _| format!("kind {}", row % 3)))]);
    command(&folder, "train --data t.csv --model cnn").assert_fails(1, &["CNN", "--model mlp"]);
    command(&folder, "train --data t.csv --augment flip").assert_fails(1, &["--augment is for images"]);
    command(&folder, "train --data t.csv --label price").assert_fails(1, &["t.csv", "price"]);
    command(&folder, "train --data t.csv --validation-share 0.99").assert_fails(1, &["leaves none"]);
    assert!(!folder.path().join("out").exists());
}

#[test]
fn the_rate_follows_the_schedule() {
    let folder = idx_folder(4);
    for (schedule, factors) in [
        ("constant", [0.5, 1.0, 1.0, 1.0, 1.0]),
        ("cosine", [0.5, 1.0, 1.0, 0.75, 0.25]),
        ("linear", [0.5, 1.0, 1.0, 2.0 / 3.0, 1.0 / 3.0]),
        ("step", [0.5, 1.0, 1.0, 0.1, 0.01]),
    ] {
        train(&folder, &["--model", "mlp", "--steps", "5", "--lr", "0.01", "--warm-up", "2", "--schedule", schedule])
            .json();
        let rates =
            Vec::from_iter(metrics(&folder, "train").iter().map(|line| line["learning_rate"].as_f64().unwrap()));
        assert_eq!(rates.len(), factors.len());
        assert!(rates.iter().zip(factors).all(|(rate, factor)| (rate - 0.01 * factor).abs() < 1e-8), "{rates:?}");
    }
}

#[test]
fn decay_clipping_and_each_augmentation_change_the_weights() {
    let folder = idx_folder(4);
    let flags = [
        "",
        "--weight-decay 1",
        "--clip-norm 0.01",
        "--augment flip",
        "--augment crop",
        "--augment affine",
        "--augment elastic",
    ];
    // Mirroring would not change the lit rows.
    fs::write(folder.path().join(TRAIN_IMAGES), idx(&[10, 4, 4], (0..160).map(|n| (255.0 * noise(n)) as u8))).unwrap();
    let weights = flags.map(|flag| {
        command(&folder, &format!("train --data . --model mlp --steps 2 --json {flag}")).json();
        read(&folder, "out/model.safetensors")
    });
    assert_eq!(std::collections::BTreeSet::from(weights).len(), flags.len());
}

#[test]
fn early_stopping_keeps_the_weights_that_validated_best() {
    if only_interpreted() {
        return;
    }
    // The labels are noise, so learning them only hurts.
    let folder = holding([("t.csv", table(60, |row, _| if noise(500 + row) < 0.5 { "no" } else { "yes" }.into()))]);
    let line = "train --data t.csv --validation-share 0.3 --json";
    let stopped = command(&folder, &format!("{line} --epochs 200 --patience 3")).json();
    let reviews = metrics(&folder, "validation");
    let best = reviews.iter().min_by(|a, b| a["loss"].as_f64().partial_cmp(&b["loss"].as_f64()).unwrap()).unwrap();
    assert_eq!((&stopped["stopped_early"], &stopped["best_step"]), (&true.into(), &best["step"]));
    assert_eq!(reviews.len() as u64, best["epoch"].as_u64().unwrap() + 3);
    assert!(metrics(&folder, "test").is_empty());

    let short = command(&folder, &format!("{line} --steps {} --out short", best["step"])).json();
    assert_eq!(short["test_loss"], stopped["test_loss"]);
    assert!(read(&folder, "short/model.safetensors") == read(&folder, "out/model.safetensors"));
    let predict = |checkpoint| command(&folder, &format!("predict {checkpoint} --data t.csv --json")).json();
    assert_eq!(predict("out/checkpoint.safetensors"), predict("short"));
}

#[test]
fn the_checkpoint_offers_the_last_epochs_weights_if_those_validated_best() {
    if only_interpreted() {
        return;
    }
    let folder = holding([("t.csv", table(60, |_, size| format!("{size:.1}")))]);
    let results = command(&folder, "train --data t.csv --epochs 2 --patience 3 --json").json();
    assert_eq!(results["best_step"], results["steps"]);
    let predict = |checkpoint| command(&folder, &format!("predict {checkpoint} --data t.csv --json")).json();
    assert_eq!(predict("out/checkpoint.safetensors"), predict("out"));
}

#[test]
#[cfg(not(feature = "mpi"))]
fn a_build_without_mpi_refuses_to_be_one_of_several_ranks() {
    let folder = TempDir::new().unwrap();
    let outcome = crate::einloom(folder.path(), &[("OMPI_COMM_WORLD_SIZE", "2")], &["train"]);
    outcome.assert_fails(1, &["one of 2 ranks", "--features mpi"]);
    assert!(!folder.path().join("out").exists());
}
