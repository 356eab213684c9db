//! NumPy's format for several arrays: a zip archive of npy files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Cursor};
use std::path::Path;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::npy;
use crate::tensor::evaluate;
use crate::{Error, ErrorKind, Result, Tensor};

/// Every array in an npz file, compressed or not, by name. See [`read_npy`](super::read_npy).
pub fn read_npz(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    let path = path.as_ref();
    let malformed = |cause: String| Error::in_file(ErrorKind::Format, path, cause);
    let file = File::open(path).map_err(|cause| Error::in_file(ErrorKind::Io, path, cause))?;
    let mut archive =
        ZipArchive::new(BufReader::new(file)).map_err(|cause| malformed(format!("it is not an npz file: {cause}")))?;
    let count = archive.len();
    let member = |index: usize| {
        let member = archive.by_index(index).map_err(|cause| malformed(format!("member {index}: {cause}")))?;
        let name = String::from_utf8_lossy(member.name_raw());
        let name = name.strip_suffix(".npy").unwrap_or(&name).to_owned();
        let tensor = npy::decode(member).map_err(|cause| malformed(format!("`{name}`: {cause}")))?;
        Ok((name, tensor))
    };
    (0..count).map(member).collect()
}

/// Writes named tensors to an npz file, uncompressed. A failure leaves any old file whole.
pub fn write_npz<'t>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, &'t Tensor)>,
) -> Result<()> {
    let named = Vec::from_iter(tensors.into_iter().map(|(name, tensor)| (format!("{}.npy", name.as_ref()), tensor)));
    write(path.as_ref(), &named)
}

fn write(path: &Path, tensors: &[(String, &Tensor)]) -> Result<()> {
    evaluate(&Vec::from_iter(tensors.iter().map(|(_, tensor)| *tensor)))?;
    let dense = tensors.iter().map(|(_, tensor)| tensor.contiguous()).collect::<Result<Vec<_>>>()?;
    let archive = || -> io::Result<Vec<u8>> {
        let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
        for ((name, _), tensor) in tensors.iter().zip(&dense) {
            archive.start_file(name, options)?;
            npy::encode(tensor, &mut archive)?;
        }
        Ok(archive.finish()?.into_inner())
    };
    super::write_atomically(path, archive().map_err(|cause| Error::in_file(ErrorKind::Format, path, cause))?)
}
