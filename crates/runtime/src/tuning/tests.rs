//! The order in which sources are asked, and what a store survives.

use std::fs;
use std::path::Path;

use tempfile::tempdir;

use super::*;

const KERNEL: u64 = 7;

/// A kernel with six candidates, of which this one wins a race.
struct Winner(usize);

impl Candidates for Winner {
    fn key(&self, isa: &str, threads: usize) -> Key {
        Key::here(isa, threads, KERNEL)
    }

    fn count(&self) -> usize {
        6
    }

    fn ops(&self) -> String {
        "dot,\nadd".into()
    }

    fn race(&mut self, _: usize) -> Option<(usize, f64)> {
        Some((self.0, 1.25))
    }
}

fn tuning<'a>(memory: &'a Decisions, folder: &Path, tune: bool) -> Tuning<'a> {
    Tuning { forced: None, memory, cache_dir: Some(folder.into()), tune, isa: "avx2".into(), threads: 2 }
}

fn pick(tuning: &Tuning<'_>, winner: usize) -> usize {
    tuning.choose(&mut Winner(winner))
}

/// The choice of a process that has just started.
fn pick_afresh(folder: &Path, tune: bool, winner: usize) -> usize {
    pick(&tuning(&Decisions::default(), folder, tune), winner)
}

fn entry(candidate: usize) -> Entry {
    Entry { key: Key::here("avx2", 2, KERNEL), ops: "dot".into(), candidate, speedup: 1.5 }
}

#[test]
fn an_override_comes_before_memory_then_disk_then_tuning_then_the_heuristic() {
    let (root, memory) = (tempdir().unwrap(), Decisions::default());
    let folder = &root.path().join("cache");
    assert_eq!((pick(&tuning(&memory, folder, false), 1), folder.exists()), (0, false));
    assert_eq!(pick(&tuning(&memory, folder, true), 1), 1);
    assert_eq!([pick_afresh(folder, true, 2), pick_afresh(folder, false, 2)], [1, 1]);
    Store::under(folder).write(&entry(3)).unwrap();
    assert_eq!([pick(&tuning(&memory, folder, true), 2), pick_afresh(folder, true, 2)], [1, 3]);
    for forced in [0, 4] {
        assert_eq!(pick(&Tuning { forced: Some(forced), ..tuning(&memory, folder, true) }, 2), forced);
    }
}

#[test]
fn a_damaged_entry_is_a_miss_and_is_rebuilt() {
    let folder = tempdir().unwrap();
    let (folder, store) = (folder.path(), Store::under(folder.path()));
    let [sound, past_the_last] = [3, 6].map(|candidate| {
        store.write(&entry(candidate)).unwrap();
        fs::read(store.path(&entry(candidate).key)).unwrap()
    });
    let in_another_format = b"einloom tuning 1\nversion 0.1.0\ncandidate 3\ncrc32 b5b88c9c\n".to_vec();
    let cut = (0..sound.len()).map(|length| sound[..length].to_vec());
    let flipped = (0..sound.len()).flat_map(|position| [0x01, 0x20, 0x80].map(|bit| (position, bit)));
    let flipped = flipped.map(|(position, bit)| {
        let mut bytes = sound.clone();
        bytes[position] ^= bit;
        bytes
    });
    for damaged in cut.chain(flipped).chain([sound.repeat(2), sound.repeat(1000), past_the_last, in_another_format]) {
        fs::write(store.path(&entry(3).key), damaged).unwrap();
        assert_eq!([false, true, false].map(|tune| pick_afresh(folder, tune, 2)), [0, 2, 2]);
    }
}

#[test]
fn an_entry_from_other_circumstances_is_a_miss_under_any_name() {
    let here = entry(3).key;
    for key in [
        Key { isa: "avx512".into(), ..here.clone() },
        Key { processor: "another".into(), ..here.clone() },
        Key { version: "0.0.0".into(), ..here.clone() },
        Key { threads: 3, ..here.clone() },
        Key { kernel: KERNEL + 1, ..here.clone() },
    ] {
        let folder = tempdir().unwrap();
        let store = Store::under(folder.path());
        store.write(&Entry { key: key.clone(), ..entry(3) }).unwrap();
        assert_eq!(pick_afresh(folder.path(), false, 2), 0, "{key:?}");
        fs::rename(store.path(&key), store.path(&here)).unwrap();
        assert_eq!(pick_afresh(folder.path(), false, 2), 0, "{key:?}");
    }
}

#[test]
fn a_store_that_cannot_be_written_leaves_decisions_in_memory() {
    // Permissions do not stop every user, so a file takes the folder's name, and a folder the entry's.
    let root = tempdir().unwrap();
    let [file, blocked] = ["file", "blocked"].map(|name| root.path().join(name));
    fs::write(&file, "").unwrap();
    fs::create_dir_all(Store::under(&blocked).path(&entry(0).key)).unwrap();
    for folder in [&file, &blocked] {
        let memory = Decisions::default();
        assert_eq!([pick(&tuning(&memory, folder, true), 1), pick(&tuning(&memory, folder, false), 2)], [1, 1]);
        assert_eq!(pick_afresh(folder, false, 2), 0);
    }
    assert_eq!(fs::read_dir(Store::under(&blocked).folder()).unwrap().count(), 1, "a temporary file was left");
}

#[test]
fn a_reader_never_sees_half_of_a_write() {
    let folder = tempdir().unwrap();
    let store = &Store::under(folder.path());
    std::thread::scope(|scope| {
        for candidate in 0..4 {
            scope.spawn(move || {
                for _ in 0..100 {
                    store.write(&entry(candidate)).unwrap();
                    assert!(store.read(&entry(0).key).is_some());
                }
            });
        }
    });
}

#[test]
fn clearing_takes_entries_and_stray_temporaries_and_nothing_else() {
    let folder = tempdir().unwrap();
    let store = Store::under(folder.path());
    assert_eq!(store.clear().unwrap(), 0);
    store.write(&entry(3)).unwrap();
    let foreign = ["notes.txt", "piano.tuned", "0123456789abcdef.txt"].map(|name| store.folder().join(name));
    let stray = store.folder().join("0123456789abcdef.Xy12ab.partial");
    foreign.iter().chain([&stray]).for_each(|path| _ = fs::copy(store.path(&entry(3).key), path).unwrap());
    assert_eq!(pick_afresh(folder.path(), false, 2), 3);
    let listing = store.list().unwrap();
    assert_eq!((listing.entries, listing.unusable), (vec![entry(3)], 1));
    assert_eq!(store.clear().unwrap(), 2);
    assert!(foreign.iter().all(|path| path.exists()) && !stray.exists());
}
