//! Small data sets of each form, which a network can learn in a few steps.

use std::fs;

use tempfile::{TempDir, tempdir};

pub const TRAIN_IMAGES: &str = "train-images-idx3-ubyte";
pub const TRAIN_LABELS: &str = "train-labels-idx1-ubyte";
pub const TEST_IMAGES: &str = "t10k-images-idx3-ubyte";
pub const TEST_LABELS: &str = "t10k-labels-idx1-ubyte";

pub fn idx(shape: &[usize], data: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let extents = shape.iter().flat_map(|&extent| (extent as u32).to_be_bytes());
    [0, 0, 8, shape.len() as u8].into_iter().chain(extents).chain(data).collect()
}

/// Image `n` has its row `n % 3` lit, which is its label.
pub fn images(count: usize, side: usize) -> Vec<u8> {
    let image = |n: usize| (0..side * side).map(move |pixel| if pixel / side == n % 3 { 255 } else { n as u8 % 16 });
    idx(&[count, side, side], (0..count).flat_map(image))
}

pub fn labels(count: usize) -> Vec<u8> {
    idx(&[count], (0..count).map(|n| (n % 3) as u8))
}

/// A new folder with these files.
pub fn holding(files: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>) -> TempDir {
    let folder = tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name.as_ref());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    folder
}

/// IDX files, with ten images to train on and six to test on.
pub fn idx_folder(side: usize) -> TempDir {
    let contents = [images(10, side), labels(10), images(6, side), labels(6)];
    holding([TRAIN_IMAGES, TRAIN_LABELS, TEST_IMAGES, TEST_LABELS].into_iter().zip(contents))
}

/// Numbers in `0..1` that follow no pattern, and are the same each time.
pub fn noise(index: usize) -> f64 {
    (((index + 1) as f64).sin() * 43_758.545).rem_euclid(1.0)
}

/// A table whose rows have a size, a colour, a weight that is sometimes missing, and then `label` of the row's number
/// and its size.
pub fn table(rows: usize, label: impl Fn(usize, f64) -> String) -> String {
    let row = |row: usize| {
        let size = 10.0 * (row % 3) as f64 + noise(row);
        let weight = if row % 7 == 3 { String::new() } else { format!("{:.1}", 1000.0 * noise(rows + row)) };
        format!("{size:.3},{},{weight},{}\n", ["red", "green"][row % 2], label(row, size))
    };
    (0..rows).map(row).fold("size,colour,weight,answer\n".into(), |text, row| text + &row)
}
