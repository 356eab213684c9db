//! Checkpoints: a run survives being killed, interrupted or starved of disk, and never harms another.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use tempfile::TempDir;

use crate::datasets::{TRAIN_LABELS, holding, idx, idx_folder, noise};
use crate::{BINARY, Outcome, command, only_interpreted, read};

/// With three steps to an epoch, and every kind of state.
const RUN: &str = "train --data . --json --batch-size 3 --augment crop,elastic,flip --warm-up 3 --patience 1000000";

fn spawn(folder: &TempDir, line: &str) -> Child {
    let mut command = Command::new(BINARY);
    command.current_dir(folder).args(line.split_whitespace());
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Waits until the run has logged so many lines, or has ended.
fn await_lines(folder: &TempDir, child: &mut Child, count: usize) {
    let lines = || fs::read_to_string(folder.path().join("out/metrics.jsonl")).map_or(0, |text| text.lines().count());
    while lines() < count && child.try_wait().unwrap().is_none() {
        sleep(Duration::from_millis(1));
    }
}

#[track_caller]
fn assert_same_files(folder: &TempDir, first: &str, second: &str) {
    for name in ["model.safetensors", "checkpoint.safetensors", "metrics.jsonl", "loss.svg"] {
        assert!(
            read(folder, &format!("{first}/{name}")) == read(folder, &format!("{second}/{name}")),
            "{name} differs"
        );
    }
}

#[test]
fn a_run_that_is_killed_again_and_again_ends_with_the_same_bits() {
    if only_interpreted() {
        return;
    }
    let (folder, line) = (idx_folder(4), format!("{RUN} --schedule cosine --steps 47"));
    let unbroken = command(&folder, &format!("{line} --out unbroken")).json();
    // The first is killed before any checkpoint. The others spend most of their time saving one.
    for (round, lines) in [0, 1, 11, 24, 38, 52].into_iter().enumerate() {
        let mut child = spawn(&folder, &format!("{line} --resume --save-every {}", 1 + round % 2));
        await_lines(&folder, &mut child, lines);
        sleep(Duration::from_secs_f64(0.01 * noise(round)));
        child.kill().unwrap();
        child.wait().unwrap();
    }
    let resumed = command(&folder, &format!("{line} --resume"));
    assert!(resumed.stderr.contains("resumed after step"), "{}", resumed.stderr);
    assert_eq!(resumed.json()["test_loss"], unbroken["test_loss"]);
    assert_same_files(&folder, "out", "unbroken");
}

#[test]
fn a_finished_run_can_be_lengthened_with_no_other_flags() {
    let folder = idx_folder(4);
    command(&folder, &format!("{RUN} --model mlp --steps 8 --out unbroken")).json();
    // One stop is within an epoch, and one at its end.
    command(&folder, &format!("{RUN} --model mlp --steps 4")).json();
    assert_eq!(command(&folder, "train --resume --json --epochs 2").json()["steps"], 6);
    command(&folder, "train --resume --json --steps 8").json();
    assert_same_files(&folder, "out", "unbroken");
    assert!(command(&folder, "train --resume --json").json()["median_step_ms"].is_null());
    assert_same_files(&folder, "out", "unbroken");
}

#[cfg(unix)]
#[test]
fn ctrl_c_saves_and_stops_and_the_folder_is_its_own_until_then() {
    if only_interpreted() {
        return;
    }
    let (folder, line) = (idx_folder(4), format!("{RUN} --model mlp"));
    let mut child = spawn(&folder, &format!("{line} --steps 1000000"));
    await_lines(&folder, &mut child, 5);
    let signal =
        |name: &str| Command::new("sh").args(["-c", &format!("kill -{name} {}", child.id())]).status().unwrap();
    signal("STOP");
    let second = command(&folder, &format!("{line} --steps 1"));
    signal("INT");
    signal("CONT");
    let stopped = Outcome::from(child.wait_with_output().unwrap());
    second.assert_fails(1, &["another run is writing into out"]);
    stopped.assert_fails(130, &["checkpoint.safetensors", "--resume"]);

    let step = stopped.stderr.split_once("Stopped at step ").unwrap().1.split(' ').next().unwrap();
    let steps = step.parse::<usize>().unwrap() + 4;
    let resumed = command(&folder, &format!("train --resume --steps {steps}"));
    assert!(steps >= 8 && resumed.stderr.contains(&format!("resumed after step {step}\n")), "{}", resumed.stderr);
    command(&folder, &format!("{line} --steps {steps} --out unbroken")).json();
    assert_same_files(&folder, "out", "unbroken");
}

#[cfg(unix)]
#[test]
fn a_failing_write_leaves_the_last_checkpoint_whole() {
    let (folder, line) = (idx_folder(4), format!("{RUN} --model mlp"));
    command(&folder, &format!("{line} --steps 2")).json();
    let files = || ["out/checkpoint.safetensors", "out/model.safetensors"].map(|name| read(&folder, name));
    let before = files();
    // With a limit on the size of files, a write fails part of the way, as it does on a full disk.
    let limited = ["-c", "trap '' XFSZ; ulimit -f 100; exec \"$0\" train --resume --steps 4", BINARY];
    let failed = Outcome::from(Command::new("sh").current_dir(&folder).args(limited).output().unwrap());
    failed.assert_fails(1, &["checkpoint.safetensors: cannot write it", "last good checkpoint, of step 2"]);
    assert!(files() == before);

    command(&folder, "train --resume --json --steps 4").json();
    command(&folder, &format!("{line} --steps 4 --out unbroken")).json();
    assert_same_files(&folder, "out", "unbroken");
}

#[test]
fn a_loss_that_turns_nan_stops_the_run_and_leaves_a_good_checkpoint() {
    // Whether or not the step that ruins the weights is the last.
    for steps in [1, 9] {
        let folder = idx_folder(4);
        let line = format!("train --data . --model mlp --batch-size 2 --lr 1e30 --save-every 1 --steps {steps}");
        command(&folder, &line).assert_fails(1, &["loss became NaN at step", "last good checkpoint, of step 0"]);
        let weights = einloom::io::read(folder.path().join("out/checkpoint.safetensors")).unwrap();
        assert!(weights["output.weight"].to_vec::<f32>().unwrap().iter().all(|weight| weight.abs() < 1.0));
    }
}

#[test]
fn resuming_another_run_says_what_differs() {
    let folder = idx_folder(4);
    command(&folder, "train --data . --model mlp --steps 2 --schedule cosine --json").json();
    let before = read(&folder, "out/checkpoint.safetensors");
    for (flags, causes) in [
        ("--lr 0.01 --seed 3", &["--learning-rate is 0.01, but was 0.001", "--seed is 3, but was 0"][..]),
        ("--model cnn --augment crop,flip", &["--model is cnn, but was mlp", "--augment is flip,crop, but was not"]),
        ("--steps 1", &["it has taken 2 steps"]),
    ] {
        command(&folder, &format!("train --resume {flags}")).assert_fails(1, causes);
    }
    let from = |data: &TempDir| {
        crate::einloom(
            folder.path(),
            &[],
            &["train", "--resume", "--steps", "3", "--data", data.path().to_str().unwrap()],
        )
    };
    from(&idx_folder(5)).assert_fails(1, &["--data is", "u8(10, 1, 5, 5)", "u8(10, 1, 4, 4)"]);
    let relabelled = idx_folder(4);
    fs::write(relabelled.path().join(TRAIN_LABELS), idx(&[10], [0, 1].repeat(5))).unwrap();
    from(&relabelled).assert_fails(1, &["other values"]);
    assert!(read(&folder, "out/checkpoint.safetensors") == before);

    let moved = from(&idx_folder(4));
    assert!(moved.code == Some(0) && moved.stderr.contains("spanned 2 steps so far, and spans 3"), "{}", moved.stderr);
    fs::write(folder.path().join("out/checkpoint.safetensors"), &before[..before.len() / 2]).unwrap();
    command(&folder, "train --resume").assert_fails(1, &["checkpoint.safetensors", "cut off"]);
}

#[test]
fn a_run_goes_on_with_its_own_preparation_where_another_would_be_inferred() {
    let rows = (1..=20).map(|day| format!("2024-03-{day:02},{},{}\n", noise(day), day % 2));
    let folder = holding([("t.csv", format!("day,x,y\n{}", String::from_iter(rows)))]);
    command(&folder, "train --data t.csv --ignore day --json --steps 4 --out unbroken").json();
    command(&folder, "train --data t.csv --ignore day --json --steps 2").json();
    // Version 1 left dates out unasked, and knew no flag for their order.
    let mut checkpoint = read(&folder, "out/checkpoint.safetensors");
    for flag in [&br#"\"ignore\":[\"day\"],"#[..], br#"\"date-order\":null,"#] {
        let start = checkpoint.windows(flag.len()).position(|window| window == flag).unwrap();
        checkpoint[start..][..flag.len()].fill(b' ');
    }
    fs::write(folder.path().join("out/checkpoint.safetensors"), checkpoint).unwrap();

    command(&folder, "train --resume --ignore x").assert_fails(1, &["--ignore is x, but was not given"]);
    command(&folder, "train --resume --json --steps 4").json();
    assert!(read(&folder, "out/model.safetensors") == read(&folder, "unbroken/model.safetensors"));
}

#[test]
fn a_new_run_moves_an_earlier_one_aside() {
    let folder = idx_folder(4);
    let run = |seed: usize| {
        let outcome = command(&folder, &format!("train --data . --model mlp --steps 1 --seed {seed}"));
        (outcome.stderr, read(&folder, "out/checkpoint.safetensors"))
    };
    let runs = [0, 1, 2].map(run);
    for number in [1, 2] {
        assert!(runs[number].0.contains(&format!("earlier-{number}")), "{}", runs[number].0);
        assert!(read(&folder, &format!("out/earlier-{number}/checkpoint.safetensors")) == runs[number - 1].1);
    }
}

#[cfg(unix)]
#[test]
fn the_report_follows_a_run_and_stops_reloading_with_it() {
    if only_interpreted() {
        return;
    }
    let folder = idx_folder(4);
    let mut child = spawn(&folder, &format!("{RUN} --model mlp --steps 100000000"));
    let page = || fs::read_to_string(folder.path().join("out/report.html")).unwrap_or_default();
    while !page().contains("<dt>Validation</dt>") && child.try_wait().unwrap().is_none() {
        sleep(Duration::from_millis(10));
    }
    let running = page();
    Command::new("sh").args(["-c", &format!("kill {}", child.id())]).status().unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(143));
    for part in ["http-equiv=\"refresh\"", "of 100000000, in epoch", " left</dd>", "<svg"] {
        assert!(running.contains(part), "{part}");
    }
    assert!(page().contains("Stopped at step") && !page().contains("refresh"));
}

#[test]
fn byte_pairs_survive_resuming_and_serve_predict() {
    if only_interpreted() {
        return;
    }
    let folder = holding([("book.txt", "the naïve cat sat on the mat. ".repeat(80))]);
    let line = "train --data book.txt --tokens bpe --vocabulary-size 300 --context 8 --batch-size 4 --json";
    let results = command(&folder, &format!("{line} --steps 40 --out unbroken")).json();
    command(&folder, &format!("{line} --steps 15")).json();
    command(&folder, "train --resume --json --steps 40").json();
    assert_same_files(&folder, "out", "unbroken");

    // Each word is one token, and so is the full stop: eight for thirty characters.
    let [loss, bits] = ["test_loss", "test_bits_per_character"].map(|key| results[key].as_f64().unwrap());
    assert!((bits - loss / std::f64::consts::LN_2 * 8.0 / 30.0).abs() < 1e-9, "{results}");
    fs::write(folder.path().join("start.txt"), " the naïve cat").unwrap();
    let continued = command(&folder, "predict out --data start.txt --max-tokens 3 --temperature 0 --json").json();
    assert_eq!(continued["text"], " sat on the");

    command(&folder, "train --resume --vocabulary-size 260")
        .assert_fails(1, &["--vocabulary-size is 260, but was 300"]);
    command(&folder, "train --data book.txt --vocabulary-size 300").assert_fails(1, &["is for --tokens bpe"]);
}
