//! `bench --profile` and `--cores`, `--tune` and `cache`.

use std::fs;

use einloom::io::{read_npz, write_npz};
use einloom::{Tensor, settings};
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::{Outcome, einloom};

const SQUARE: &str = "func.func @main(%x: tensor<197x197xf32>) -> tensor<197x197xf32> {
  %y = stablehlo.dot %x, %x : (tensor<197x197xf32>, tensor<197x197xf32>) -> tensor<197x197xf32>
  return %y : tensor<197x197xf32>
}";

/// A folder with `p.mlir` and `in.npz`, unless programs are interpreted, and so have no kernels.
fn workspace() -> Option<TempDir> {
    einloom_cpu::native().filter(|_| settings::device() == Ok(settings::Device::Cpu))?;
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("p.mlir"), SQUARE).unwrap();
    let x = Tensor::from_slice([197, 197], &Vec::from_iter((0..197 * 197).map(|i| (i as f32).sin())));
    write_npz(folder.path().join("in.npz"), [("arr_0", &x)]).unwrap();
    Some(folder)
}

fn command(folder: &TempDir, variables: &[(&str, &str)], line: &str) -> Outcome {
    let variables = [&[("EINLOOM_CACHE_DIR", "cache"), ("EINLOOM_TUNE", "no")], variables].concat();
    einloom(folder.path(), &variables, &Vec::from_iter(line.split(' ')))
}

/// The bits of the program's result.
fn result(folder: &TempDir, variables: &[(&str, &str)], name: &str, flags: &str) -> Vec<u32> {
    command(folder, variables, &format!("run p.mlir --inputs in.npz --outputs {name}.npz --json{flags}")).json();
    let values = read_npz(folder.path().join(format!("{name}.npz"))).unwrap()["arr_0"].to_vec::<f32>().unwrap();
    values.into_iter().map(f32::to_bits).collect()
}

/// How many of the cache's files are sound, and how many are not.
fn census(folder: &TempDir) -> (usize, u64) {
    let cache = command(folder, &[], "cache --json").json();
    (cache["decisions"].as_array().unwrap().len(), cache["unusable"].as_u64().unwrap())
}

#[test]
fn a_profile_accounts_for_each_kernel() {
    let Some(folder) = workspace() else { return };
    let report = command(&folder, &[], "bench p.mlir --inputs in.npz --seconds 0 --profile --json").json();
    let kernels = report["profile"].as_array().unwrap();
    assert_eq!(json!(kernels.len()), report["kernels"]);
    let product = kernels.iter().find(|kernel| kernel["ops"].as_array().unwrap().contains(&json!("dot"))).unwrap();
    let flops = 1e6 * product["gflops_per_s"].as_f64().unwrap() * product["median_ms"].as_f64().unwrap();
    assert!((flops / (2.0 * 197f64.powi(3)) - 1.0).abs() < 0.1, "{product}");
    let table = command(&folder, &[], "bench p.mlir --inputs in.npz --seconds 0 --profile").stdout;
    assert!(["GFLOP/s", "GB/s", "dot"].iter().all(|word| table.contains(word)), "{table}");
}

#[test]
fn bench_gives_the_parallelism_of_a_plan_for_other_cores() {
    let Some(folder) = workspace() else { return };
    let bench =
        |cores| command(&folder, &[], &format!("bench p.mlir --inputs in.npz --seconds 0 --json --cores {cores}"));
    assert!(bench(64).json()["parallelism"].as_f64().unwrap() > 1.0);
    assert!(bench(0).stderr.contains("--cores"));
}

#[test]
fn four_processes_tune_at_once_and_mend_a_damaged_cache() {
    let Some(folder) = &workspace() else { return };
    let expected = &result(folder, &[], "plain", "");
    assert_eq!((census(folder), folder.path().join("cache").exists()), ((0, 0), false));
    std::thread::scope(|scope| {
        for name in ["a", "b", "c", "d"] {
            scope.spawn(move || assert!(result(folder, &[], name, " --tune") == *expected));
        }
    });
    let (decisions, unusable) = census(folder);
    assert!(decisions > 0 && unusable == 0);

    for file in fs::read_dir(folder.path().join("cache/tuning")).unwrap() {
        fs::File::options().write(true).open(file.unwrap().path()).unwrap().set_len(40).unwrap();
    }
    assert!(result(folder, &[], "damaged", "") == *expected);
    assert_eq!(census(folder), (0, decisions as u64));
    // The same files are mended, so every process gives a kernel the same key.
    assert!(result(folder, &[("EINLOOM_TUNE", "yes")], "mended", "") == *expected);
    assert_eq!(census(folder), (decisions, 0));

    assert!(command(folder, &[], "cache").stdout.contains("dot"));
    assert_eq!(command(folder, &[], "cache clear --json").json(), json!({ "removed": decisions }));
    assert_eq!(census(folder), (0, 0));
    assert!(result(folder, &[("EINLOOM_CACHE_DIR", "p.mlir")], "unwritable", " --tune") == *expected);
}

#[test]
fn gpu_code_is_counted_and_cleared() {
    let folder = &tempdir().unwrap();
    let code = folder.path().join("cache/gpu");
    fs::create_dir_all(&code).unwrap();
    ["0123456789abcdef.code", "notes.txt"].iter().for_each(|name| fs::write(code.join(name), "12345").unwrap());
    assert!(command(folder, &[], "cache").stdout.contains("1 files, in 5 bytes"));
    assert_eq!(command(folder, &[], "cache clear --json").json(), json!({ "removed": 1 }));
    assert!(code.join("notes.txt").exists());
}

#[test]
fn a_forced_schedule_changes_the_loops_and_not_the_result() {
    let Some(folder) = &workspace() else { return };
    let forced = |position| [("EINLOOM_SCHEDULE", position)];
    let loops = |position| command(folder, &forced(position), "inspect p.mlir --stage loops");
    assert_ne!(loops("0").stdout, loops("1").stdout);
    assert!(result(folder, &forced("0"), "out", "") == result(folder, &forced("1"), "out", " --tune"));
    assert_eq!(census(folder), (0, 0));
    loops("best").assert_fails(1, &["EINLOOM_SCHEDULE", "best"]);
}
