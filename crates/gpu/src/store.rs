//! Compiled code on disk, so that a later process need not compile it again.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering};

use einloom_core::settings;
use einloom_runtime::Folder;
use rustc_hash::FxBuildHasher;

/// The start of a file, which ends with the format's version. The key's length, the key, the code and a CRC-32 follow.
const HEADER: &[u8] = b"einloom gpu code 1\n";
/// Room for some ten thousand kernels.
const MAX_BYTES: u64 = 256 << 20;

/// The cache's folder of GPU code. It only ever saves time, so it reports no failures.
#[derive(Clone, Debug)]
pub struct Store {
    folder: Folder,
    max_bytes: u64,
}

impl Store {
    /// The store that the settings choose now, on this thread, unless there is no cache directory.
    pub fn current() -> Option<Store> {
        Some(Store { folder: Folder::gpu_code(&settings::cache_path().ok()?), max_bytes: MAX_BYTES })
    }

    /// What was written under `key`, if it is still there and sound.
    pub fn read(&self, key: &str) -> Option<Vec<u8>> {
        let file = self.folder.read(&self.folder.file(FxBuildHasher.hash_one(key)))?;
        file.strip_prefix(&*heading(key)).map(<[u8]>::to_vec)
    }

    /// Keeps `bytes` under `key`, which must hold all that they depend on.
    pub fn write(&self, key: &str, bytes: &[u8]) {
        static WRITTEN: AtomicU64 = AtomicU64::new(0);
        let mut file = heading(key);
        file.extend_from_slice(bytes);
        let _ = self.folder.write(FxBuildHasher.hash_one(key), &file);

        // Listing the folder is slow, so a process does it on its first write, and then once for each sixteenth.
        let (size, interval) = (file.len() as u64, self.max_bytes / 16);
        let before = WRITTEN.fetch_add(size, Ordering::Relaxed);
        if before.next_multiple_of(interval) < before + size {
            let _ = self.folder.trim(self.max_bytes);
        }
    }
}

/// All that comes before the code.
fn heading(key: &str) -> Vec<u8> {
    [HEADER, &(key.len() as u64).to_le_bytes(), key.as_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::time::SystemTime;

    use einloom_core::settings::Settings;
    use tempfile::{TempDir, tempdir};

    use super::*;

    fn store() -> (TempDir, Store) {
        let root = tempdir().unwrap();
        let store = Settings::new().cache_dir(root.path().join("cache")).scope(Store::current).unwrap();
        (root, store)
    }

    fn file(store: &Store, key: &str) -> std::path::PathBuf {
        store.folder.file(FxBuildHasher.hash_one(key))
    }

    #[test]
    fn a_damaged_file_is_a_miss() {
        let (_root, store) = store();
        assert_eq!(store.read("key"), None);
        store.write("key", b"code");
        assert_eq!(store.read("key").unwrap(), b"code");
        let sound = fs::read(file(&store, "key")).unwrap();
        for position in 0..sound.len() {
            let mut flipped = sound.clone();
            flipped[position] ^= 0x10;
            for damaged in [&flipped, &sound[..position]] {
                fs::write(file(&store, "key"), damaged).unwrap();
                assert_eq!(store.read("key"), None);
            }
        }
    }

    #[test]
    fn the_code_of_another_key_is_a_miss_under_any_name() {
        let (_root, store) = store();
        store.write("keys", b"code");
        fs::rename(file(&store, "keys"), file(&store, "key")).unwrap();
        assert_eq!(store.read("key"), None);
    }

    #[test]
    fn the_oldest_files_make_room() {
        let (_root, store) = store();
        let store = Store { max_bytes: 2500, ..store };
        ["a", "b"].iter().for_each(|key| store.write(key, &[0; 1000]));
        File::options().write(true).open(file(&store, "b")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        store.write("c", &[0; 1000]);
        assert_eq!(["a", "b", "c"].map(|key| store.read(key).is_some()), [true, false, true]);
    }

    #[test]
    fn a_folder_that_cannot_be_written_keeps_nothing() {
        let (root, store) = store();
        fs::write(root.path().join("cache"), "").unwrap();
        store.write("key", b"code");
        assert_eq!(store.read("key"), None);
    }
}
