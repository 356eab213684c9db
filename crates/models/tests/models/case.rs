//! A copy of a tiny model that a test may change, and what is expected of it.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use einloom::prelude::*;
use einloom::{Role, io};
use einloom_models::{ErrorKind, Result, Source};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tempfile::TempDir;

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/models/fixtures").join(name)
}

/// What the scripts have recorded: each has its own `expected*` files.
fn records(extension: &str) -> impl Iterator<Item = PathBuf> {
    let paths = fs::read_dir(fixture("")).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(move |path| {
        let name = path.file_name().unwrap().to_string_lossy();
        name.starts_with("expected") && name.ends_with(extension)
    })
}

pub fn array(name: &str) -> Tensor {
    let mut readers = records(".safetensors").map(|path| io::Reader::open(path).unwrap());
    readers.find_map(|mut reader| reader.read(name).ok()).unwrap_or_else(|| panic!("{name} is not recorded"))
}

pub fn fact<T: DeserializeOwned>(name: &str) -> T {
    static FACTS: LazyLock<Vec<Value>> = LazyLock::new(|| records(".json").map(|path| read_json(&path)).collect());
    T::deserialize(FACTS.iter().find_map(|facts| facts.get(name)).unwrap_or(&Value::Null)).unwrap()
}

pub fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

pub struct Case(TempDir);

impl Case {
    /// `FAMILY`, or `FAMILY.VARIANT`.
    pub fn new(name: &str) -> Case {
        let (case, (family, variant)) = (Case(TempDir::new().unwrap()), name.split_once('.').unzip());
        copy(&fixture(family.unwrap_or(name)), case.0.path());
        if let Some(variant) = variant {
            fs::rename(case.path(&format!("config.{variant}.json")), case.path("config.json")).unwrap();
        }
        case
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    pub fn source(&self) -> Source {
        Source::open(self.0.path()).unwrap()
    }

    /// Sets some keys in a file of settings, which need not exist yet.
    pub fn with(self, file: &str, changes: Value) -> Case {
        let mut settings = if self.path(file).exists() { read_json(&self.path(file)) } else { Value::Null };
        changes.as_object().unwrap().iter().for_each(|(key, value)| settings[key] = value.clone());
        self.with_text(file, &settings.to_string())
    }

    pub fn with_text(self, file: &str, text: &str) -> Case {
        fs::write(self.path(file), text).unwrap();
        self
    }

    pub fn without(self, file: &str) -> Case {
        fs::remove_file(self.path(file)).unwrap();
        self
    }

    pub fn with_weights(self, change: impl FnOnce(&mut BTreeMap<String, Tensor>)) -> Case {
        let mut weights = io::read(self.path("model.safetensors")).unwrap();
        change(&mut weights);
        io::save(self.path("model.safetensors"), &weights).unwrap();
        self
    }
}

fn copy(from: &Path, to: &Path) {
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            fs::create_dir(&target).unwrap();
            copy(&entry.path(), &target);
        } else {
            fs::copy(entry.path(), target).unwrap();
        }
    }
}

pub fn distance(found: &Tensor, expected: &Tensor) -> f32 {
    assert_eq!(found.shape(), expected.shape());
    let pairs = found.to_f32_vec().unwrap().into_iter().zip(expected.to_f32_vec().unwrap());
    pairs.map(|(found, expected)| (found - expected).abs()).max_by(f32::total_cmp).unwrap_or(0.0)
}

#[track_caller]
pub fn assert_close(found: &Tensor, expected: &str) {
    let distance = distance(found, &array(expected));
    assert!(distance < 2e-5, "{expected} is {distance} away");
}

/// Holds a case's output to that of `transformers`, and for a family, also the name and the gradient of each weight.
#[track_caller]
pub fn assert_matches<M: Tree>(case: &str, model: &M, forward: impl Fn(&M) -> Tensor) {
    assert_close(&forward(model), &format!("{case}.output"));
    let Some(mut norms) = fact::<Option<BTreeMap<String, f32>>>(&format!("{case}.gradients")) else { return };
    let gradients = grad(|model: &M| forward(model).sin().sum(..))(model);
    gradients.evaluate_all().unwrap();
    gradients.for_each(|path, gradient| {
        if path.role() == Role::Trainable {
            let expected = norms.remove(&path.to_string()).unwrap_or_else(|| panic!("{case} has no {path}"));
            let norm = gradient.to_f32_vec().unwrap().iter().map(|it| it * it).sum::<f32>().sqrt();
            assert!((norm - expected).abs() < 1e-4 * (1.0 + expected), "{case}: {path} has {norm}, not {expected}");
        }
    });
    assert!(norms.keys().all(|name| name.starts_with("pooler.")), "{case} lacks {norms:?}");
}

#[track_caller]
pub fn assert_refused(outcome: Result<impl Debug>, kind: ErrorKind, causes: &[&str]) {
    let error = outcome.unwrap_err();
    assert!(causes.iter().all(|cause| error.to_string().contains(cause)), "{causes:?} are not in: {error}");
    assert_eq!(error.kind(), kind, "{error}");
}
