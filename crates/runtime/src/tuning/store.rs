//! The folder of decisions: a small file for each, which appears whole or not at all, so processes need no lock.

use std::fs::{self, File};
use std::hash::BuildHasher;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use rustc_hash::FxBuildHasher;

use super::{Entry, Key};

/// The extension of an entry, and that of one that is still being written.
const WHOLE: &str = ".tuned";
const PARTIAL: &str = ".partial";
/// Both kinds of name start with a hash of the key, in this many hexadecimal digits.
const DIGITS: usize = 16;
/// No entry is nearly this long, so a file that is will not be read.
const MAX_BYTES: u64 = 1 << 16;

/// Where decisions are kept between processes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Store {
    folder: PathBuf,
}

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
        Store { folder: cache_dir.join("tuning") }
    }

    /// The folder that holds the entries.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Reads every entry.
    pub fn list(&self) -> io::Result<Listing> {
        let mut listing = Listing::default();
        for path in self.files()? {
            listing.bytes += path.metadata().map_or(0, |file| file.len());
            match self.load(&path) {
                Some(entry) => listing.entries.push(entry),
                None => listing.unusable += 1,
            }
        }
        Ok(listing)
    }

    /// Removes the store's own files, and gives their number.
    pub fn clear(&self) -> io::Result<usize> {
        let files = self.files()?;
        for path in &files {
            // Another process may be clearing too.
            fs::remove_file(path).or_else(unless_missing)?;
        }
        // This fails if the folder holds anything else, which is then meant to stay.
        let _ = fs::remove_dir(&self.folder);
        Ok(files.len())
    }

    pub(super) fn exists(&self) -> bool {
        self.folder.is_dir()
    }

    pub(super) fn read(&self, key: &Key) -> Option<Entry> {
        self.load(&self.path(key)).filter(|entry| entry.key == *key)
    }

    /// Nothing is synced: the checksum catches what a crash cuts short.
    pub(super) fn write(&self, entry: &Entry) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        // Creating the file here gives it the usual permissions, rather than a temporary file's private ones.
        let mut file = tempfile::Builder::new()
            .prefix(&format!("{}.", stem(&entry.key)))
            .suffix(PARTIAL)
            .make_in(&self.folder, |path| File::create_new(path))?;
        file.write_all(entry.encode().as_bytes())?;
        file.persist(self.path(&entry.key))?;
        Ok(())
    }

    pub(super) fn path(&self, key: &Key) -> PathBuf {
        self.folder.join(stem(key) + WHOLE)
    }

    fn load(&self, path: &Path) -> Option<Entry> {
        path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_BYTES)?;
        Entry::decode(&fs::read_to_string(path).ok()?).filter(|entry| self.path(&entry.key) == path)
    }

    /// The files whose names are of the two kinds that a store gives, in order.
    fn files(&self) -> io::Result<Vec<PathBuf>> {
        let found = fs::read_dir(&self.folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut files = Vec::from_iter(found.or_else(unless_missing)?.iter().map(fs::DirEntry::path));
        files.retain(|path| path.file_name().and_then(|name| name.to_str()).is_some_and(is_ours) && !path.is_dir());
        files.sort();
        Ok(files)
    }
}

fn stem(key: &Key) -> String {
    format!("{:0DIGITS$x}", FxBuildHasher.hash_one(key))
}

fn is_ours(name: &str) -> bool {
    name.split_at_checked(DIGITS).is_some_and(|(stem, rest)| {
        let suffixed = rest == WHOLE || rest.starts_with('.') && rest.ends_with(PARTIAL);
        suffixed && stem.bytes().all(|digit| digit.is_ascii_hexdigit())
    })
}

fn unless_missing<T: Default>(error: io::Error) -> io::Result<T> {
    if error.kind() == ErrorKind::NotFound { Ok(T::default()) } else { Err(error) }
}
