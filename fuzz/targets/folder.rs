//! Reads an input as the files of a data set.

use std::fs;

use einloom::data::{Dataset, ReadOptions};

const SEPARATOR: &str = "--file--";

/// Cuts `input` at each separator, gives the parts these names, and reads their folder. An empty part is no file.
pub fn read(names: &[&str], input: &[u8]) {
    let folder = std::env::temp_dir().join(format!("einloom-fuzz-{}", std::process::id()));
    fs::create_dir_all(&folder).unwrap();
    let parts = memchr::memmem::find_iter(input, SEPARATOR).chain([input.len()]);
    let parts = parts.scan(0, |start, end| Some(&input[std::mem::replace(start, end + SEPARATOR.len())..end]));
    for (name, part) in names.iter().zip(parts).filter(|(_, part)| !part.is_empty()) {
        fs::write(folder.join(name), part).unwrap();
    }
    if let Ok(dataset) = Dataset::read(&folder, &ReadOptions::default()) {
        for (inputs, targets) in [dataset.train(), dataset.test()] {
            assert_eq!(inputs.size(0), targets.size(0));
        }
        drop(dataset.preparation().read(folder.join(names[0])));
    }
    fs::remove_dir_all(&folder).unwrap();
}
