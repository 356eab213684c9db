//! Runs part of a test in a process of its own, where stand-ins take the place of NVIDIA's libraries.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs, thread};

static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("stand-in");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stand-in/build");
    assert!(Command::new(script).arg(&folder).status().unwrap().success());
    folder.join("stand-in.so")
});

/// Runs `body` on a machine that words describe: `NAME=NUMBER` sets `STAND_IN_NAME`, and `-NAME` removes a library.
#[track_caller]
pub fn on(machine: &str, body: impl FnOnce()) {
    if let Ok(chosen) = env::var("STAND_IN_MACHINE") {
        return if chosen == machine {
            body()
        };
    }
    let (folder, words) = (tempfile::tempdir().unwrap(), Vec::from_iter(machine.split_whitespace()));
    for library in ["cuda", "nvrtc", "cublasLt"].iter().filter(|library| !words.contains(&&*format!("-{library}"))) {
        symlink(&*BUILT, folder.path().join(format!("lib{library}.so"))).unwrap();
    }
    let knobs = words.iter().filter_map(|word| word.split_once('='));
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", "--nocapture", thread::current().name().unwrap()])
        .envs(knobs.map(|(name, value)| (format!("STAND_IN_{name}"), value)))
        .env("STAND_IN_MACHINE", machine)
        .env("STAND_IN_LOG", folder.path().join("log"))
        .env("EINLOOM_CACHE_DIR", folder.path().join("cache"))
        .env("LD_LIBRARY_PATH", folder.path())
        .output()
        .unwrap();
    let [out, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && out.contains(" 1 passed"), "on {machine:?}: {}\n{out}{errors}", output.status);
}

/// How often this process has called a function of the libraries.
pub fn calls(function: &str) -> usize {
    let log = fs::read_to_string(env::var_os("STAND_IN_LOG").unwrap()).unwrap_or_default();
    log.lines().filter(|&line| line == function).count()
}

/// What some work asks of the libraries.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Calls of cuBLASLt, and launches of generated kernels. Those of a graph count only while it is captured.
    pub products: usize,
    pub launches: usize,
    /// Launches of graphs.
    pub graphs: usize,
    /// The times that the host waits for the device.
    pub waits: usize,
}

pub fn counted<R>(work: impl FnOnce() -> R) -> (R, Counts) {
    let functions = ["cublasLtMatmul", "cuLaunchKernel", "cuGraphLaunch", "cuStreamSynchronize", "cuEventSynchronize"];
    let (before, result) = (functions.map(calls), work());
    let [products, launches, graphs, drains, waits] = std::array::from_fn(|at| calls(functions[at]) - before[at]);
    (result, Counts { products, launches, graphs, waits: drains + waits })
}
