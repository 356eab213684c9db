//! Writes that leave either the old file or the whole new one.
//!
//! A write goes to a *draft* in the same folder, which is renamed once it is on the disk. A killed process leaves its
//! draft behind, so drafts take the first free name of a fixed series, and the next write there clears it away. Only
//! the holder of a draft's lock, which ends with its process, may rename or remove it.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use same_file::Handle;

use crate::{Error, ErrorKind, Result};

/// Writes any file as this module writes its own: a failure, a kill or a power cut leaves either the old file or the new
/// one, whole.
pub fn write_atomically(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
    write(path.as_ref(), &[contents.as_ref()])
}

/// Replaces the file at `path` by one that holds `chunks`, end to end.
pub(super) fn write(path: &Path, chunks: &[&[u8]]) -> Result<()> {
    let failed = |what: &str, cause: io::Error| Error::in_file(ErrorKind::Io, path, format_args!("{what}: {cause}"));
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    replace(folder, path, chunks).map_err(|cause| failed("cannot write it", cause))?;
    sync(folder).map_err(|cause| failed("it is written, but may not outlast a power cut", cause))
}

fn replace(folder: &Path, path: &Path, chunks: &[&[u8]]) -> io::Result<()> {
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    let (draft, file) = claim_draft(folder)?;
    if let Some(old) = old {
        // A private file stays private, on the file systems that have permissions.
        let _ = file.set_permissions(old.permissions());
    }
    let replaced = fill(&file, chunks).and_then(|()| fs::rename(&draft, path));
    if replaced.is_err() {
        // If this fails too, the next write clears the draft away.
        let _ = fs::remove_file(&draft);
    }
    replaced
}

fn fill(file: &File, chunks: &[&[u8]]) -> io::Result<()> {
    let mut writer = BufWriter::new(file);
    chunks.iter().try_for_each(|chunk| writer.write_all(chunk))?;
    writer.flush()?;
    file.sync_all()
}

/// Creates a draft, and locks it.
fn claim_draft(folder: &Path) -> io::Result<(PathBuf, File)> {
    let mut number = 0u64;
    loop {
        let draft = folder.join(format!(".einloom-{number}.partial"));
        number += 1;
        // A draft that cannot be removed only keeps its name taken.
        let _ = remove_if_abandoned(&draft);
        let file = match File::create_new(&draft) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => continue,
            created => created?,
        };
        // Where the file system has no locks, no other writer can take one either.
        let _ = file.lock();
        // Until it was locked, another writer could have taken it for abandoned.
        if is_at(&file, &draft)? {
            return Ok((draft, file));
        }
    }
}

fn remove_if_abandoned(draft: &Path) -> io::Result<()> {
    if fs::symlink_metadata(draft)?.is_file() {
        let file = File::options().write(true).open(draft).or_else(|_| File::open(draft))?;
        if file.try_lock().is_ok() && is_at(&file, draft)? {
            fs::remove_file(draft)?;
        }
    }
    Ok(())
}

/// Whether `path` still names this open file.
fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    match Handle::from_path(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
        named => Ok(named? == Handle::from_file(file.try_clone()?)?),
    }
}

/// Puts a folder's entries on the disk, on the systems that let a folder be opened and synced.
fn sync(folder: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        Err(cause) if matches!(cause.kind(), InvalidInput | PermissionDenied | Unsupported) => Ok(()),
        synced => synced,
    }
}
