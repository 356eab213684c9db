//! `einloom imagine`, on the tiny pipelines that `einloom-models` is tested with.

use einloom::data::read_image;
use einloom::io;
use tempfile::TempDir;

use crate::pretrained::fixtures;
use crate::{Outcome, einloom};

/// Runs the command with some `flags` that need no quotes, and then some that do.
fn imagine(folder: &TempDir, pipeline: &str, flags: &str, texts: &[&str]) -> Outcome {
    let model = fixtures().join(pipeline);
    let start = ["imagine", "--model", model.to_str().unwrap()];
    einloom(folder.path(), &[], &[&start, &Vec::from_iter(flags.split_whitespace())[..], texts].concat())
}

#[test]
fn a_grid_is_drawn_and_its_steps_are_timed() {
    let folder = TempDir::new().unwrap();
    let report = imagine(&folder, "ddpm", "--steps 3 --seed 5 --count 5 --sampler ddim --out a.png --json", &[]).json();
    assert!(report["median_step_ms"].as_f64().unwrap() > 0.0 && report["steps"] == 3);
    assert_eq!(read_image(folder.path().join("a.png")).unwrap().shape()[..], [3, 2 * 8, 3 * 4]);
}

#[test]
fn the_flags_of_a_prompt_give_what_diffusers_draws_from_the_same_noise() {
    let (folder, recorded) =
        (TempDir::new().unwrap(), io::read(fixtures().join("expected_diffusion.safetensors")).unwrap());
    io::write_npy(folder.path().join("noise.npy"), &recorded["sana.noise"]).unwrap();
    let flags = "--steps 4 --count 2 --height 8 --width 12 --noise noise.npy --out a.npy --json --negative-prompt dull";
    imagine(&folder, "sana", flags, &["--prompt", "a red loom", "--instruction", "say it well "]).json();
    let drawn = io::read_npy(folder.path().join("a.npy")).unwrap();
    assert!((drawn - &recorded["sana.own.drawn"]).abs().max(..).item::<f32>().unwrap() < 2e-5);
}

#[test]
fn what_cannot_be_drawn_or_written_is_named() {
    let folder = TempDir::new().unwrap();
    for (pipeline, flags, cause) in [
        ("ddpm", "--out a.jpg", "ends in .png"),
        ("ddpm", "--out absent/a.png", "absent: there is no such folder"),
        ("ddpm", "--out a.png --prompt loom", "reads no text"),
        ("sana", "--out a.png", "give it a prompt"),
        ("gpt2", "--out a.png", "no model_index.json"),
    ] {
        imagine(&folder, pipeline, flags, &[]).assert_fails(1, &[cause]);
    }
}
