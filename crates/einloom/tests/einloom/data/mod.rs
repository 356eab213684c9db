//! Data sets, loaders and augmentation.

mod arrays;
mod augmentation;
mod binary;
#[cfg(feature = "bpe")]
mod byte_pairs;
#[cfg(feature = "images")]
mod images;
mod loader;
mod on_disk;
mod preparation;
mod table_columns;
mod table_files;
mod table_labels;
mod table_values;
mod text;

use std::fmt::Debug;
use std::fs;
use std::path::PathBuf;

use einloom::Result;
use einloom::data::{Dataset, Inputs, Preparation, ReadOptions};
use einloom::prelude::*;
use tempfile::{TempDir, tempdir};

/// A temporary folder to write files in.
struct Folder(TempDir);

impl Folder {
    fn new() -> Folder {
        Folder(tempdir().unwrap())
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    fn read(&self, options: &ReadOptions) -> Result<Dataset> {
        Dataset::read(&self.0, options)
    }
}

/// Holds nothing out, so that the training part is the whole file, in order.
fn whole() -> ReadOptions {
    ReadOptions::new().test_share(0.0)
}

/// A header, and the row of each number below `count`.
fn rows(header: &str, count: usize, row: impl Fn(usize) -> String) -> String {
    format!("{header}\n{}", Vec::from_iter((0..count).map(row)).join("\n"))
}

fn table(contents: impl AsRef<[u8]>, options: &ReadOptions) -> Result<Dataset> {
    Dataset::read(Folder::new().write("table.csv", contents), options)
}

/// The inputs in a table, through the saved form of the preparation.
fn new_rows(data: &Dataset, contents: &str) -> Result<Inputs> {
    data.preparation().to_string().parse::<Preparation>()?.read(Folder::new().write("new.csv", contents))
}

fn numbers(tensor: &Tensor) -> Vec<f32> {
    tensor.to_f32_vec().unwrap()
}

/// Every input and target.
fn contents(data: &Dataset) -> Vec<(Shape, Vec<f32>)> {
    let leaves = data.train().leaves().into_iter().chain(data.test().leaves());
    leaves.map(|leaf| (leaf.shape().clone(), numbers(leaf))).collect()
}

#[track_caller]
fn assert_refused(result: Result<impl Debug>, parts: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}\nlacks one of {parts:?}");
}

#[track_caller]
fn assert_noted(notes: &[String], parts: &[&str]) {
    assert!(notes.iter().any(|note| parts.iter().all(|part| note.contains(part))), "{notes:#?}\nlack {parts:?}");
}
