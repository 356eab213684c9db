//! The decisions on disk.

use std::hash::BuildHasher;
use std::io;
use std::path::{Path, PathBuf};

use rustc_hash::FxBuildHasher;

use super::{Entry, Key};
use crate::Folder;

/// Where decisions are kept between processes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Store(Folder);

/// What a store holds.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// The sound entries.
    pub entries: Vec<Entry>,
    /// How many files are damaged, unfinished or in another format.
    pub unusable: usize,
    /// The size of all the files.
    pub bytes: u64,
}

impl Store {
    /// The store in a cache directory. Nothing is made until something is written.
    pub fn under(cache_dir: &Path) -> Store {
        Store(Folder::decisions(cache_dir))
    }

    /// The folder that holds the entries.
    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    /// Reads every entry.
    pub fn list(&self) -> io::Result<Listing> {
        let mut listing = Listing::default();
        for (path, bytes) in self.0.files()? {
            listing.bytes += bytes;
            match self.load(&path) {
                Some(entry) => listing.entries.push(entry),
                None => listing.unusable += 1,
            }
        }
        Ok(listing)
    }

    /// Removes the store's own files, and gives their number.
    pub fn clear(&self) -> io::Result<usize> {
        self.0.clear()
    }

    pub(super) fn exists(&self) -> bool {
        self.folder().is_dir()
    }

    pub(super) fn read(&self, key: &Key) -> Option<Entry> {
        self.load(&self.path(key)).filter(|entry| entry.key == *key)
    }

    pub(super) fn write(&self, entry: &Entry) -> io::Result<()> {
        self.0.write(FxBuildHasher.hash_one(&entry.key), &serde_json::to_vec(entry)?)
    }

    pub(super) fn path(&self, key: &Key) -> PathBuf {
        self.0.file(FxBuildHasher.hash_one(key))
    }

    fn load(&self, path: &Path) -> Option<Entry> {
        serde_json::from_slice(&self.0.read(path)?).ok().filter(|entry: &Entry| self.path(&entry.key) == path)
    }
}
