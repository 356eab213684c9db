//! Any four IDX files, gzipped or not, give a data set or an error.
#![no_main]

mod folder;

const NAMES: [&str; 4] =
    ["train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| folder::read(&NAMES, input));
