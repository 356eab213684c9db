//! `einloom devices`, and the flag `--device`.

use tempfile::TempDir;

use crate::{command, einloom};

#[test]
fn every_device_is_listed_or_explained() {
    let folder = TempDir::new().unwrap();
    let report = command(&folder, "devices --json").json();
    let entries = ["devices", "unavailable"].map(|key| report[key].as_array().unwrap().clone()).concat();
    let text = command(&folder, "devices").stdout;
    for name in ["cpu", "reference", "wgpu", "cuda"] {
        assert!(entries.iter().any(|entry| entry["device"] == name), "{report}");
        assert!(text.lines().any(|line| line.starts_with(name)), "{text}");
    }
    let chosen = command(&folder, "devices --device reference --json").json();
    assert_eq!((chosen["devices"][0]["driver"].as_str(), chosen["devices"].get(1)), (Some("interpreter"), None));
}

#[test]
fn the_flag_beats_the_variable_before_or_after_the_command() {
    let folder = TempDir::new().unwrap();
    let program = "func.func @main(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }";
    std::fs::write(folder.path().join("p.mlir"), program).unwrap();
    for line in ["--device reference inspect p.mlir --stage asm", "inspect p.mlir --stage asm --device Reference"] {
        let outcome = einloom(folder.path(), &[("EINLOOM_DEVICE", "cpu")], &Vec::from_iter(line.split(' ')));
        outcome.assert_fails(1, &["the reference interpreter generates no code"]);
    }
    command(&folder, "train --device tpu").assert_fails(2, &["tpu", "cpu, reference, wgpu, cuda"]);
}

#[test]
#[cfg(not(feature = "cuda"))]
fn a_device_that_was_not_built_stops_a_command_before_it_starts() {
    let folder = TempDir::new().unwrap();
    command(&folder, "train --device cuda").assert_fails(1, &["built without its `cuda` feature"]);
    assert!(!folder.path().join("out").exists());
}
