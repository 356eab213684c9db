//! Settings and output streams. Tests that change the whole process run in one of their own.

use std::process::Command;
use std::{env, panic, thread};

use einloom_core::settings::{self, Device, Isa, Settings};
use einloom_core::{Streams, quiet};

/// Runs `body` in a fresh process with these variables, and gives all that it printed (`None` in that process).
fn alone(variables: &[(&str, &str)], body: impl FnOnce()) -> Option<String> {
    if env::var_os("EINLOOM_TEST_CHILD").is_some() {
        body();
        return None;
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact", "--nocapture"]);
    let output = command.env("EINLOOM_TEST_CHILD", "1").envs(variables.iter().copied()).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success() && printed.contains("1 passed"), "{printed}");
    Some(printed)
}

#[test]
fn a_scope_beats_an_install_which_beats_the_environment() {
    alone(&[("EINLOOM_THREADS", "7"), ("EINLOOM_DEVICE", "Reference"), ("EINLOOM_ISA", "")], || {
        assert_eq!(
            (settings::threads(), settings::device(), settings::isa()),
            (Ok(7), Ok(Device::Reference), Ok(None))
        );
        Settings::new().threads(5).install();
        Settings::new().threads(3).scope(|| {
            let inner = Settings::new().isa(Isa::Avx2).scope(|| (settings::threads(), settings::isa()));
            assert_eq!(inner, (Ok(3), Ok(Some(Isa::Avx2))));
            assert_eq!(thread::spawn(settings::threads).join().unwrap(), Ok(5));
        });
        assert!(panic::catch_unwind(|| Settings::new().threads(9).scope(|| panic!())).is_err());
        assert_eq!(settings::threads(), Ok(5));
    });
}

#[test]
fn malformed_settings_are_errors() {
    alone(&[("EINLOOM_THREADS", "many"), ("EINLOOM_DEVICE", "tpu"), ("EINLOOM_ISA", "sse")], || {
        let message = settings::threads().unwrap_err().to_string();
        assert_eq!(message, "EINLOOM_THREADS must be a number from 1 to 1024, not `many`");
        assert!(settings::device().unwrap_err().to_string().contains("cpu, reference, wgpu, cuda, not `tpu`"));
        assert!(settings::isa().is_err() && Settings::new().threads(0).scope(settings::threads).is_err());
    });
}

#[test]
fn flags_know_five_ways_to_say_yes() {
    assert!(["TRUE", "Yes", "ok", "1", "eaSy"].into_iter().all(settings::is_true));
    alone(&[("EINLOOM_A", "OK"), ("EINLOOM_B", "on"), ("EINLOOM_C", "")], || {
        let flags = ["EINLOOM_A", "EINLOOM_B", "EINLOOM_C", "EINLOOM_UNSET"].map(|name| settings::flag(name, true));
        assert_eq!(flags, [true, false, false, true]);
    });
}

#[test]
fn the_cache_directory_is_made_on_demand() {
    let root = tempfile::tempdir().unwrap();
    assert!(Settings::new().cache_dir(root.path().join("a/b")).scope(settings::cache_dir).unwrap().is_dir());
    std::fs::write(root.path().join("file"), "").unwrap();
    assert!(Settings::new().cache_dir(root.path().join("file/b")).scope(settings::cache_dir).is_err());
}

#[test]
fn quiet_silences_streams_until_it_is_dropped() {
    let printed = alone(&[], || {
        for streams in [Streams::Stdout, Streams::Stderr, Streams::Both] {
            let _guard = quiet(streams).unwrap();
            print!("<out {streams:?}>");
            eprint!("<err {streams:?}>");
        }
        println!("<after>");
    });
    let Some(printed) = printed else { return };
    let shown = ["<out Stderr>", "<err Stdout>", "<after>"];
    assert!(shown.iter().all(|text| printed.contains(text)) && printed.matches('<').count() == 3, "{printed}");
}
