//! Opens files, and lists folders.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;

use super::{ensure, malformed, malformed_at};
use crate::{Error, ErrorKind, Result};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The most that is read of a file that is held whole.
const MAX_FILE_BYTES: u64 = 1 << 30;

/// The first bytes, not the name, say whether a file is gzipped: browsers unpack downloads and keep the `.gz`.
pub fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    let mut file = BufReader::new(File::open(path)?);
    Ok(if file.fill_buf()?.starts_with(&GZIP_MAGIC) { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
}

/// The error for a failure to read `path`.
pub fn failure(path: &Path, cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::InvalidData => malformed(path, cause),
        // Only the decompressor reports these two.
        io::ErrorKind::InvalidInput | io::ErrorKind::UnexpectedEof => {
            malformed(path, format_args!("its gzip stream is cut off or corrupt: {cause}"))
        }
        _ => Error::in_file(ErrorKind::Io, path, cause),
    }
}

/// The contents of a file, unpacked.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let stored = fs::metadata(path).map_err(|cause| failure(path, cause))?.len();
    let mut bytes = Vec::new();
    if stored <= MAX_FILE_BYTES {
        let whole = open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
        whole.map_err(|cause| failure(path, cause))?;
    }
    let size = stored.max(bytes.len() as u64);
    ensure!(path, size <= MAX_FILE_BYTES, "it is past the limit of {} GiB for a file", MAX_FILE_BYTES >> 30);
    Ok(bytes)
}

/// The text of a file, without a byte-order mark and with each line ended by `\n`.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = read(path)?;
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    let text = if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into_owned() };
    match text.find(|character| character == '\0' || (is_damaged && character == char::REPLACEMENT_CHARACTER)) {
        Some(position) => {
            let line = 1 + text[..position].matches('\n').count();
            Err(malformed_at(path, line, "this is not UTF-8 text: save the file as plain text or CSV, in UTF-8"))
        }
        None => Ok(text),
    }
}

pub fn is_folder(path: &Path) -> Result<bool> {
    fs::metadata(path).map(|metadata| metadata.is_dir()).map_err(|cause| failure(path, cause))
}

/// The last part of `path` in lower case, without a `.gz`.
pub fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase().trim_end_matches(".gz").to_owned()
}

/// The extension of [`name`].
pub fn extension(path: &Path) -> String {
    name(path).rsplit_once('.').map_or("", |(_, extension)| extension).to_owned()
}

/// Whether a file is hidden, or is one that operating systems leave about.
pub fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
        || ["__MACOSX", "Thumbs.db", "desktop.ini"].iter().any(|litter| name.eq_ignore_ascii_case(litter))
}

/// What a folder holds that is not hidden, in order.
pub struct Listing {
    pub path: PathBuf,
    pub files: Vec<PathBuf>,
    pub folders: Vec<PathBuf>,
}

impl Listing {
    pub fn of(folder: &Path) -> Result<Listing> {
        let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = entries.map_err(|cause| failure(folder, cause))?;
        paths.retain(|path| !path.file_name().is_some_and(is_hidden));
        paths.sort();
        let (folders, files) = paths.into_iter().partition(|path| path.is_dir());
        Ok(Listing { path: folder.to_owned(), files, folders })
    }
}
