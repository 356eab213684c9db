//! Checkpoints, other programs' weights, and writes that fail.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use einloom::io::{self, Checkpoint, LoadOptions};
use einloom::optim::{AdamW, Lion, Muon, RmsProp, Schedule, Sgd};
use einloom::prelude::*;
use einloom::{ErrorKind, Result};
use tempfile::{TempDir, tempdir};

use crate::checks::*;
use crate::misuse::panics;

type Weights = BTreeMap<String, Tensor>;

fn weights<const COUNT: usize>(leaves: [(&str, Tensor); COUNT]) -> Weights {
    leaves.into_iter().map(|(name, leaf)| (name.to_owned(), leaf)).collect()
}

fn model() -> Weights {
    weights([("fc.weight", counting([2, 2])), ("fc.bias", floats([1., -1.]).cast(DType::BF16))])
}

fn destination() -> (TempDir, PathBuf) {
    let folder = tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    (folder, path)
}

fn files_beside(path: &Path) -> usize {
    fs::read_dir(path.parent().unwrap()).unwrap().count() - 1
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, cause: &str) {
    let error = result.err().expect("an error");
    let message = error.to_string();
    assert!(message.contains("model.safetensors: ") && message.contains(cause), "{message}");
    assert_eq!(error.kind(), ErrorKind::Format);
}

#[test]
fn a_resumed_run_ends_with_the_same_bytes_as_an_unbroken_one() {
    let (_folder, path) = destination();
    let step = jit_mut(|(model, adamw, key): &mut (Weights, AdamW, Key), ()| {
        let [next, noise] = key.split();
        *key = next;
        adamw.update(model, &model.map(|leaf| leaf + noise.normal([], DType::F32).cast(leaf.dtype())));
    });
    let run = |stretches: &[usize]| {
        for (stretch, &calls) in stretches.iter().enumerate() {
            let adamw = AdamW::new(&model(), 0.01).schedule(Schedule::cosine(4, 0.1)).accumulate(2);
            let mut state = (model(), adamw, Key::new(7));
            if stretch > 0 {
                let checkpoint = Checkpoint::open(&path).unwrap();
                checkpoint.load_model(&mut state.0).unwrap();
                checkpoint.load("optimizer", &mut state.1).unwrap();
                checkpoint.load("key", &mut state.2).unwrap();
            }
            (0..calls).for_each(|_| step.call(&mut state, &()).unwrap());
            let checkpoint = Checkpoint::new(&state.0).with("optimizer", &state.1).with("key", &state.2);
            checkpoint.with_metadata("a", "1").with_metadata("b", "2").with_metadata("c", "3").save(&path).unwrap();
        }
        fs::read(&path).unwrap()
    };
    assert!(run(&[8]) == run(&[0, 3, 1, 4]) && run(&[8]) != run(&[7]));
}

/// The fixture is as version 1 wrote it. Never write it again: a new version gets a fixture of its own.
#[test]
fn version_1_still_opens() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/einloom/fixtures/checkpoint_v1.safetensors");
    let checkpoint = Checkpoint::open(path).unwrap();
    fn assert_holds(checkpoint: &Checkpoint, part: &str, mut tree: impl Tree, expected: &[f64]) {
        checkpoint.load(part, &mut tree).unwrap();
        assert_eq!(Vec::from_iter(tree.leaves().into_iter().flat_map(elements)), expected, "{part}");
    }
    let mut loaded = model().map(Tensor::zeros_like);
    checkpoint.load_model(&mut loaded).unwrap();
    assert_eq!(Vec::from_iter(loaded.values().flat_map(elements)), [1., -1., 0., 1., 2., 3.]);
    assert_eq!(checkpoint.metadata("config"), Some("{\"name\": \"naïve\"}\n"));
    assert_holds(&checkpoint, "key", Key::new(0), &[0., 7.]);
    assert_holds(&checkpoint, "data", Tensor::scalar(0i64), &[640.]);

    // Each optimiser is for one matrix of one element, and its leaves hold 1, 2, 3 and so on.
    let counts = |count: u8| Vec::from_iter((1..=count).map(f64::from));
    let one = weights([("w", counting([1, 1]))]);
    let narrow = one.map(|leaf| leaf.cast(DType::BF16));
    assert_holds(&checkpoint, "sgd", Sgd::new(&narrow, 0.).momentum(0.9).accumulate(2), &counts(6));
    assert_holds(&checkpoint, "adam", Adam::new(&one, 0.), &counts(4));
    assert_holds(&checkpoint, "rmsprop", RmsProp::new(&one, 0.).centered().momentum(0.9), &counts(5));
    assert_holds(&checkpoint, "lion", Lion::new(&one, 0.), &counts(3));
    assert_holds(&checkpoint, "muon", Muon::new(&one, 0.).adamw_where(|_| true), &counts(4));
}

#[test]
fn a_checkpoint_keeps_the_models_names_and_loads_as_plain_weights() {
    let (_folder, path) = destination();
    Checkpoint::new(&model()).with("key", &Key::new(0)).with("nothing", &()).save(&path).unwrap();
    assert_eq!(Vec::from_iter(io::read(&path).unwrap().keys()), ["einloom/key/words", "fc.bias", "fc.weight"]);
    let mut loaded = model().map(Tensor::zeros_like);
    io::load(&path, &mut loaded).unwrap();
    assert_close(&loaded["fc.weight"], &[0, 1, 2, 3]);

    let checkpoint = Checkpoint::open(&path).unwrap();
    assert!(checkpoint.has("key") && !checkpoint.has("nothing") && checkpoint.load("nothing", &mut ()).is_ok());
}

#[test]
fn a_checkpoint_that_does_not_fit_names_the_tensor_or_the_part() {
    let (_folder, path) = destination();
    Checkpoint::new(&model()).with("optimizer", &Lion::new(&model(), 0.1)).save(&path).unwrap();
    let checkpoint = Checkpoint::open(&path).unwrap();
    let mut adam = Adam::new(&model(), 0.5);
    assert_refused(checkpoint.load("optimizer", &mut adam), "no tensor `einloom/optimizer/state.fc.bias.square`");
    assert_close(&adam.rate(), &[0.5]);
    assert_refused(checkpoint.load("adam", &mut adam), r#"no part "adam" among ["optimizer"]"#);
    assert_refused(checkpoint.load_model(&mut model().map(|leaf| leaf.flatten(0))), "`fc.weight` is f32(2, 2), but");

    assert_refused(Checkpoint::new(&weights([("einloom/key/words", floats([]))])).save(&path), "are reserved");
    panics("Checkpoint: the name \"a/b\"", || Checkpoint::new(&()).with("a/b", &()));
    panics("Checkpoint: \"einloom/version\" starts with", || Checkpoint::new(&()).with_metadata("einloom/version", ""));
}

#[test]
fn other_versions_and_other_files_are_refused() {
    let (_folder, path) = destination();
    io::save(&path, &model()).unwrap();
    assert_refused(Checkpoint::open(&path), "is not a checkpoint");

    Checkpoint::new(&model()).save(&path).unwrap();
    let whole = fs::read(&path).unwrap();
    let entry = br#""einloom/version":"1""#;
    let digit = whole.windows(entry.len()).position(|window| window == entry).unwrap() + entry.len() - 2;
    for (version, cause) in [(b'2', "version 2, and this einloom reads only up to version 1"), (b'0', "not a version")]
    {
        fs::write(&path, [&whole[..digit], &[version], &whole[digit + 1..]].concat()).unwrap();
        assert_refused(Checkpoint::open(&path), cause);
        assert_refused(io::load(&path, &mut model()), cause);
    }
    for length in 0..whole.len() {
        fs::write(&path, &whole[..length]).unwrap();
        assert_refused(Checkpoint::open(&path), if length < whole.len() - 20 { "" } else { "cut off" });
    }
    for (start, cause) in [("PK\x03\x04", "`torch.save`"), ("version https://git-lfs.github.com/spec/v1\n", "Git LFS")]
    {
        fs::write(&path, start).unwrap();
        assert_refused(Checkpoint::open(&path), cause);
    }
}

#[test]
fn foreign_weights_are_renamed_ignored_and_converted() {
    let (_folder, path) = destination();
    let (weight, bias) = (floats([4., 5., 6., 7.]).reshape([2, 2]).cast(DType::F16), floats([8., 9., 10.]));
    io::save(&path, &weights([("module.fc.weight", weight), ("module.fc.bias", bias), ("mask", floats([]))])).unwrap();
    let names =
        "no tensor `fc.bias`, `fc.weight`; there is no place to load `mask`, `module.fc.bias`, `module.fc.weight`";
    assert_refused(io::load(&path, &mut model()), names);

    let renamed = || LoadOptions::new().rename(|name| name.replace("module.", ""));
    let misfits = "`fc.bias` is f32(3), but bf16(2) is needed; `fc.weight` is f16(2, 2), but f32(2, 2) is needed";
    assert_refused(io::load_with(&path, &mut model(), &renamed().partial()), misfits);
    let merged = renamed().rename(|name| name.replace("bias", "weight"));
    assert_refused(io::load_with(&path, &mut model(), &merged), "`module.fc.weight` both become `fc.weight`");

    let mut loaded = model();
    loaded.insert("head".into(), floats([2.]));
    let options = renamed().ignore(|name| name == "fc.bias").convert_dtypes().partial();
    let report = io::load_with(&path, &mut loaded, &options).unwrap();
    assert_eq!([report.missing(), report.unexpected()], [["head"], ["mask"]]);
    assert_eq!(Vec::from_iter(loaded.values().flat_map(elements)), [1., -1., 4., 5., 6., 7., 2.]);
    assert_eq!(loaded["fc.weight"].dtype(), DType::F32);
}

#[test]
fn a_conversion_never_loses_a_value_to_its_range() {
    let (_folder, path) = destination();
    let convert = |stored: Tensor, dtype| {
        io::save(&path, &[stored]).unwrap();
        let mut tree = [Tensor::zeros([1], dtype)];
        io::load_with(&path, &mut tree, &LoadOptions::new().convert_dtypes()).map(|_| elements(&tree[0])[0])
    };
    assert_eq!(convert(Tensor::from([7i64]), DType::I32), Ok(7.));
    assert_eq!(convert(floats([-INF]), DType::F16), Ok(f64::NEG_INFINITY));
    assert_refused(convert(floats([1e6]), DType::F16), "`0` has a value that f16 cannot hold");
    assert_refused(convert(Tensor::from([-1i64]), DType::U64), "`0` has a value that u64 cannot hold");
    assert_refused(convert(floats([1.]), DType::I32), "`0` is f32(1), but i32(1) is needed");
}

#[test]
fn writers_in_one_folder_do_not_disturb_each_other() {
    let (_folder, path) = destination();
    let write = |value: i32| {
        for _ in 0..10 {
            io::save(&path, &Tensor::from(vec![value; 5000])).unwrap();
            let read = io::read(&path).unwrap()[""].to_vec::<i32>().unwrap();
            assert_eq!(read, [read[0]; 5000]);
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|value| drop(scope.spawn(move || write(value)))));
    assert_eq!(files_beside(&path), 0);
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Command, Output};

    use super::*;

    /// Where the child process is to save.
    const DESTINATION: &str = "CHECKPOINT_TEST_DESTINATION";

    /// Runs the test below again, in a process whose files cannot pass a few kilobytes.
    fn save_past_a_limit(path: &Path, preamble: &str) -> Output {
        let script = format!(r#"{preamble} ulimit -c 0; ulimit -f 8; exec "$0" --nocapture a_failed_or_killed_write"#);
        let this = std::env::current_exe().unwrap();
        Command::new("sh").args(["-c", &script]).arg(this).env(DESTINATION, path).output().unwrap()
    }

    #[test]
    fn a_failed_or_killed_write_leaves_the_last_checkpoint_whole() {
        if let Some(path) = std::env::var_os(DESTINATION) {
            return eprintln!("{:?}", Checkpoint::new(&counting([100_000])).save(path));
        }
        let (_folder, path) = destination();
        Checkpoint::new(&model()).save(&path).unwrap();
        let whole = fs::read(&path).unwrap();

        // The limit's signal kills the process in the middle of its write.
        for _ in 0..3 {
            assert!(save_past_a_limit(&path, "").status.signal().is_some());
            assert_eq!((fs::read(&path).unwrap(), files_beside(&path)), (whole.clone(), 1));
        }
        // With the signal ignored, the write fails as it does on a full disk.
        let report = String::from_utf8(save_past_a_limit(&path, "trap '' XFSZ;").stderr).unwrap();
        assert!(report.contains("Io error") && report.contains("cannot write it: File too large"), "{report}");
        assert_eq!((fs::read(&path).unwrap(), files_beside(&path)), (whole, 0));
    }

    #[test]
    fn a_private_file_stays_private() {
        let (_folder, path) = destination();
        io::save(&path, &model()).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        io::save(&path, &model()).unwrap();
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    }
}
