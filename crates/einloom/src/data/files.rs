//! Opens files, and lists folders.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use encoding_rs::DecoderResult;
use flate2::bufread::MultiGzDecoder;

use super::messages::{ensure, malformed, malformed_at};
use crate::{Error, ErrorKind, Result};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The most that is read of a file that is held whole.
const MAX_FILE_BYTES: u64 = 1 << 30;

/// The first bytes, not the name, say whether a file is gzipped: browsers unpack downloads and keep the `.gz`.
pub fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    let mut file = BufReader::new(File::open(path)?);
    Ok(if file.fill_buf()?.starts_with(&GZIP_MAGIC) { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
}

/// The file itself, if its bytes are those that [`open`] gives, and can be read again.
pub fn unpacked(path: &Path) -> io::Result<Option<File>> {
    if !fs::metadata(path)?.is_file() {
        return Ok(None);
    }
    let mut file = BufReader::new(File::open(path)?);
    Ok((!file.fill_buf()?.starts_with(&GZIP_MAGIC)).then(|| file.into_inner()))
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
    let mut text = Vec::new();
    copy_text(path, &read(path)?[..], &mut text)?;
    Ok(String::from_utf8(text).expect("it was decoded to UTF-8"))
}

/// Writes what [`read_text`] makes of the contents of `path`, a piece at a time. It gives the number of bytes.
pub fn copy_text(path: &Path, contents: impl Read, out: &mut impl Write) -> Result<usize> {
    let (mut contents, mut decoder) = (BufReader::with_capacity(1 << 16, contents), encoding_rs::UTF_8.new_decoder());
    let (mut written, mut line, mut is_after_return) = (0, 1, false);
    loop {
        let bytes = contents.fill_buf().map_err(|cause| failure(path, cause))?;
        let room = decoder.max_utf8_buffer_length_without_replacement(bytes.len()).expect("a piece is short");
        let (mut piece, is_last) = (String::with_capacity(room), bytes.is_empty());
        let (outcome, taken) = decoder.decode_to_string_without_replacement(bytes, &mut piece, is_last);
        contents.consume(taken);

        let rest = piece.strip_prefix('\n').filter(|_| is_after_return).unwrap_or(&piece);
        let text = rest.replace("\r\n", "\n").replace('\r', "\n");
        is_after_return = if piece.is_empty() { is_after_return } else { piece.ends_with('\r') };
        let fault = text.find('\0').or(matches!(outcome, DecoderResult::Malformed(..)).then_some(text.len()));
        line += text[..fault.unwrap_or(text.len())].matches('\n').count();
        if fault.is_some() {
            return Err(malformed_at(
                path,
                line,
                "this is not UTF-8 text: save the file as plain text or CSV, in UTF-8",
            ));
        }
        out.write_all(text.as_bytes()).map_err(|cause| failure(path, cause))?;
        written += text.len();
        if is_last {
            return Ok(written);
        }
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
