//! A folder of the cache on disk: a file for each entry, which appears whole or not at all, so processes need no lock.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

/// The extension of an entry that is still being written.
const PARTIAL: &str = ".partial";
/// Every name starts with a hash of the entry's key, in this many hexadecimal digits.
const DIGITS: usize = 16;

/// Where one kind of entry is kept between processes. Nothing is made until something is written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Folder {
    path: PathBuf,
    extension: &'static str,
    /// No entry is nearly this long, so a file that is will not be read.
    max_entry_bytes: u64,
}

impl Folder {
    /// The tuner's decisions, in a cache directory.
    pub(crate) fn decisions(cache_dir: &Path) -> Folder {
        Folder { path: cache_dir.join("tuning"), extension: ".tuned", max_entry_bytes: 1 << 16 }
    }

    /// Compiled GPU code, in a cache directory.
    pub fn gpu_code(cache_dir: &Path) -> Folder {
        Folder { path: cache_dir.join("gpu"), extension: ".code", max_entry_bytes: 1 << 26 }
    }

    /// Where it is, or would be.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file of the entry whose key has this hash.
    pub fn file(&self, hash: u64) -> PathBuf {
        self.path.join(stem(hash) + self.extension)
    }

    /// What was written to a file, unless it is damaged or cannot be an entry.
    pub fn read(&self, file: &Path) -> Option<Vec<u8>> {
        file.metadata().ok().filter(|file| file.is_file() && file.len() <= self.max_entry_bytes)?;
        let mut bytes = fs::read(file).ok()?;
        let (body, checksum) = bytes.split_last_chunk()?;
        let sound = crc32fast::hash(body) == u32::from_le_bytes(*checksum);
        bytes.truncate(body.len());
        sound.then_some(bytes)
    }

    /// Replaces an entry. Nothing is synced, so a checksum follows the bytes, to catch what a crash cuts short.
    pub fn write(&self, hash: u64, bytes: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.path)?;
        // Creating the file here gives it the usual permissions, rather than a temporary file's private ones.
        let mut file = tempfile::Builder::new()
            .prefix(&format!("{}.", stem(hash)))
            .suffix(PARTIAL)
            .make_in(&self.path, |path| File::create_new(path))?;
        file.write_all(bytes)?;
        file.write_all(&crc32fast::hash(bytes).to_le_bytes())?;
        file.persist(self.file(hash))?;
        Ok(())
    }

    /// Its own files, finished or not, in order, each with its size.
    pub fn files(&self) -> io::Result<Vec<(PathBuf, u64)>> {
        let found = fs::read_dir(&self.path).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut paths = Vec::from_iter(found.or_else(unless_missing)?.iter().map(fs::DirEntry::path));
        paths.retain(|path| self.owns(path) && !path.is_dir());
        paths.sort();
        let size = |path: &Path| path.metadata().map_or(0, |file| file.len());
        Ok(paths.into_iter().map(|path| (path.clone(), size(&path))).collect())
    }

    /// Removes the files that were written longest ago, until the rest take at most `bytes`.
    pub fn trim(&self, bytes: u64) -> io::Result<()> {
        let mut files = self.files()?;
        files.sort_by_cached_key(|(path, _)| path.metadata().and_then(|file| file.modified()).ok());
        let mut total: u64 = files.iter().map(|(_, size)| size).sum();
        for (path, size) in files {
            if total > bytes {
                remove(&path)?;
                total -= size;
            }
        }
        Ok(())
    }

    /// Removes its own files, and gives their number.
    pub fn clear(&self) -> io::Result<usize> {
        let files = self.files()?;
        files.iter().try_for_each(|(path, _)| remove(path))?;
        // This fails if the folder holds anything else, which is then meant to stay.
        let _ = fs::remove_dir(&self.path);
        Ok(files.len())
    }

    fn owns(&self, file: &Path) -> bool {
        file.file_name().and_then(|name| name.to_str()?.split_at_checked(DIGITS)).is_some_and(|(stem, rest)| {
            let suffixed = rest == self.extension || rest.starts_with('.') && rest.ends_with(PARTIAL);
            suffixed && stem.bytes().all(|digit| digit.is_ascii_hexdigit())
        })
    }
}

fn stem(hash: u64) -> String {
    format!("{hash:0DIGITS$x}")
}

/// Another process may be removing it too.
fn remove(file: &Path) -> io::Result<()> {
    fs::remove_file(file).or_else(unless_missing)
}

fn unless_missing<T: Default>(error: io::Error) -> io::Result<T> {
    if error.kind() == ErrorKind::NotFound { Ok(T::default()) } else { Err(error) }
}
