//! Weights as `torch.save` writes them. Those of timm's cases also overlap in shared storages.

use std::fs;

use einloom::prelude::*;
use einloom_models::{ErrorKind, ImageEncoder, Result};

use crate::case::{Case, assert_refused, distance, fixture};

const BIN: &str = "pytorch_model.bin";

/// The DINOv2 whose weights the folder `pytorch` has, with some files of that under new names.
fn with_files(files: &[(&str, &str)]) -> Case {
    let case = Case::new("dinov2-gated");
    for (from, to) in files {
        fs::copy(fixture("pytorch").join(from), case.path(to)).unwrap();
    }
    case
}

fn load(case: Case) -> Result<ImageEncoder> {
    ImageEncoder::load(&case.without("model.safetensors").source())
}

#[test]
fn transposed_shards_and_an_old_checkpoint_hold_what_the_safetensors_do() {
    let expected = ImageEncoder::load(&Case::new("dinov2-gated").source()).unwrap();
    let shards = ["first.bin", "second.bin", "pytorch_model.bin.index.json"].map(|file| (file, file));
    for files in [&shards[..], &[("model.pth", "model.pth")], &[("model.pth", "model.pt")]] {
        let found = load(with_files(files)).unwrap();
        let mut pairs = found.leaves().into_iter().zip(expected.leaves());
        assert!(pairs.all(|(found, expected)| distance(found, expected) == 0.0), "{files:?}");
    }
}

#[test]
fn safetensors_are_preferred() {
    assert!(ImageEncoder::load(&with_files(&[("foreign.bin", BIN)]).source()).is_ok());
}

#[test]
fn a_weight_that_is_no_tensor_of_floats_is_named() {
    for (file, cause) in [("foreign.bin", "is missing"), ("integers.bin", "not floats"), ("vast.bin", "larger than")] {
        assert_refused(load(with_files(&[(file, BIN)])), ErrorKind::Format, &["projection.weight", cause]);
    }
}

#[test]
fn a_damaged_file_is_named() {
    for (file, others) in [("model.pth", &[][..]), ("second.bin", &["first.bin", "pytorch_model.bin.index.json"])] {
        let whole = fs::read(fixture("pytorch").join(file)).unwrap();
        let refused = |bytes: &[u8]| {
            let case = with_files(&Vec::from_iter(others.iter().map(|&other| (other, other))));
            fs::write(case.path(file), bytes).unwrap();
            assert_refused(load(case), ErrorKind::Format, &[file]);
        };
        for length in [0, 3, 100, whole.len() / 2, whole.len() - 30] {
            refused(&whole[..length]);
        }
        refused(b"version https://git-lfs.github.com/spec/v1");
        // Only the newer form has checksums.
        if file == "second.bin" {
            let mut flipped = whole.clone();
            flipped[whole.len() / 2..][..256].iter_mut().for_each(|byte| *byte ^= 1);
            refused(&flipped);
        }
    }
}
