//! Any of CIFAR-10's files, gzipped or not, give a data set or an error.
#![no_main]

mod folder;

const NAMES: [&str; 4] = ["data_batch_1.bin", "batches.meta.txt", "test_batch.bin", "data_batch_2.bin"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| folder::read(&NAMES, input));
