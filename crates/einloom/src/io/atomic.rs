//! Writes that leave either the old file or the whole new one.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use crate::{Error, ErrorKind, Result};

/// Writes a file beside `path`, and renames it once it is on the disk.
pub(super) fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let attempt = || -> io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        // Creating the file here gives it the usual permissions, rather than a temporary file's private ones.
        let mut file = tempfile::Builder::new().make_in(folder, |temporary| File::create_new(temporary))?;
        file.as_file_mut().write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    attempt().map_err(|cause| Error::in_file(ErrorKind::Io, path, format_args!("cannot write it: {cause}")))
}
