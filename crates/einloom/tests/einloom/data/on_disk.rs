//! Subsets, and data sets that stay on disk.

use std::io::Write;
use std::path::Path;

use einloom::data::{Dataset, Loader, ReadOptions, Subset, split};
use einloom::prelude::*;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::{Folder, assert_refused, contents, numbers, whole};

fn on_disk() -> ReadOptions {
    ReadOptions::new().memory_limit(0)
}

fn bytes(shape: impl Into<Shape>) -> Tensor {
    Key::new(0).bits(shape, DType::U8)
}

/// Opening `path` gives what reading it does, whole and in shuffled batches. This returns the first.
#[track_caller]
fn assert_as_if_read(path: &Path, options: ReadOptions) -> Dataset<Subset> {
    let (read, opened) = (Dataset::read(path, &options).unwrap(), Dataset::open(path, &options).unwrap());
    assert_eq!((opened.preparation(), opened.notes()), (read.preparation(), read.notes()));
    assert!(!read.train().0.is_borrowed());
    let loaded = [opened.train(), opened.test()].map(|part| part.load().unwrap());
    let loaded = Vec::from_iter(loaded.leaves().into_iter().map(|leaf| (leaf.shape().clone(), numbers(leaf))));
    assert!(loaded == contents(&read));

    let expected = Loader::new(&split(read.train(), 0.25, 1).unwrap().0, 7).unwrap().shuffle(2).batch(3).unwrap();
    let found = opened.train().split(0.25, 1).0.loader(7).unwrap().shuffle(2).batch(3).unwrap();
    assert_eq!((numbers(&found.0), numbers(&found.1)), (numbers(&expected.0), numbers(&expected.1)));
    opened
}

#[test]
fn choices_of_choices_keep_the_order() {
    let all = Subset::new(&Tensor::arange(20, DType::I32)).unwrap();
    let values = |subset: &Subset<Tensor>| subset.load().unwrap().to_vec::<i32>().unwrap();
    let (kept, held_out) = all.slice(5..15).split(0.3, 0);
    let mut both = [values(&kept), values(&held_out)].concat();
    both.sort_unstable();
    assert_eq!((both, held_out.len()), (Vec::from_iter(5..15), 3));
    assert!(values(&kept).is_sorted());
    assert_eq!(values(&kept.slice(2..4)), values(&kept)[2..4]);
    assert_refused(kept.slice(0..0).loader(1), &["no examples"]);
}

#[test]
fn idx_files_are_read_where_they_lie_or_unpacked_to_disk() {
    let (folder, pixels) = (Folder::new(), bytes([100, 28, 28]).to_vec::<u8>().unwrap());
    let images = [&[0, 0, 8, 3, 0, 0, 0, 100, 0, 0, 0, 28, 0, 0, 0, 28], &pixels[..]].concat();
    let labels = Vec::from_iter([0, 0, 8, 1, 0, 0, 0, 100].into_iter().chain((0..100).map(|index| index % 7)));
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(&images).unwrap();
    folder.write("train-images-idx3-ubyte", &images);
    folder.write("t10k-images-idx3-ubyte.gz", packed.finish().unwrap());
    folder.write("train-labels-idx1-ubyte", &labels);
    folder.write("t10k-labels-idx1-ubyte", &labels);
    let opened = assert_as_if_read(folder.0.path(), on_disk());
    assert!([opened.train(), opened.test()].iter().all(|part| part.load().unwrap().0.is_borrowed()));

    drop(opened);
    folder.write("train-images-idx3-ubyte", &images[..70_000]);
    assert_refused(Dataset::open(folder.0.path(), &on_disk()), &["train-images", "cut off"]);
}

#[cfg(feature = "numpy")]
#[test]
fn arrays_are_prepared_a_batch_at_a_time() {
    let (folder, labels) = (Folder::new(), Tensor::arange(700, DType::I32) % 3);
    let path = folder.0.path().join("data.npz");
    // The rows take several pieces, and the archive does not align them.
    let rows = Key::new(1).normal([700, 500], DType::F32);
    for inputs in [rows.clone(), bytes([700, 8, 8, 3]), bytes([700, 8, 8]).cast(DType::I16)] {
        einloom::io::write_npz(&path, [("x", &inputs), ("y", &labels)]).unwrap();
        assert_as_if_read(&path, on_disk());
    }

    let mut faulty = rows;
    faulty.set(&[650, 2], f32::NAN).unwrap();
    einloom::io::write_npz(&path, [("x", &faulty), ("y", &labels)]).unwrap();
    assert_refused(Dataset::open(&path, &on_disk()), &["data.npz", "index 650 holds NaN"]);
    let mut damaged = std::fs::read(&path).unwrap();
    damaged[5000] ^= 1;
    assert_refused(Dataset::open(folder.write("data.npz", damaged), &on_disk()), &["data.npz", "checksum"]);
}

#[test]
fn a_text_is_decoded_in_pieces_and_its_tokens_go_to_disk() {
    // Lines of an odd length end pieces within a line end, and within a character.
    let (folder, line) = (Folder::new(), "é€\r\n");
    let path = folder.write("book.txt", line.repeat(66_000));
    let opened = assert_as_if_read(&path, whole().memory_limit(0));
    let windows = opened.train().load().unwrap().0;
    assert!(windows.is_borrowed());
    let text = opened.preparation().vocabulary().unwrap().decode(&windows.to_vec().unwrap());
    assert!(windows.numel() > 197_000 && "é€\n".repeat(66_000).starts_with(&text));

    let damaged = folder.write("damaged.txt", [line.repeat(20_000).as_bytes(), b"\xff"].concat());
    assert_refused(Dataset::open(damaged, &on_disk()), &["line 20001", "not UTF-8"]);
}

#[cfg(feature = "images")]
#[test]
fn images_are_decoded_to_disk() {
    let folder = Folder::new();
    for (index, pixels) in bytes([12, 64 * 64]).to_rows::<u8>().unwrap().iter().enumerate() {
        folder.write(&format!("{}/{index}.pgm", index % 2), [b"P5 64 64 255\n", &pixels[..]].concat());
    }
    assert_eq!(assert_as_if_read(folder.0.path(), on_disk()).preparation().input_type().shape[0], 1);
}
