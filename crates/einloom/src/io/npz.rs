//! NumPy's format for several arrays: a zip archive of npy files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::npy;
use super::spool::Unaligned;
use crate::tensor::evaluate;
use crate::{Error, ErrorKind, Result, Tensor};

/// Every array in an npz file, compressed or not, by name. See [`read_npy`](super::read_npy).
pub fn read_npz(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    let mut npz = Npz::open(path.as_ref())?;
    let names = Vec::from_iter(npz.names().cloned());
    names.into_iter().map(|name| npz.take(&name, |member| npy::decode(member)).map(|array| (name, array))).collect()
}

/// An npz file whose arrays are read only when they are asked for.
pub(crate) struct Npz<'a> {
    path: &'a Path,
    file: File,
    archive: ZipArchive<BufReader<File>>,
    /// The index of each array that has not been taken.
    members: BTreeMap<String, usize>,
}

impl<'a> Npz<'a> {
    pub(crate) fn open(path: &'a Path) -> Result<Npz<'a>> {
        let malformed = |cause: String| Error::in_file(ErrorKind::Format, path, cause);
        let open = || File::open(path).map_err(|cause| Error::in_file(ErrorKind::Io, path, cause));
        let (file, archive) = (open()?, ZipArchive::new(BufReader::new(open()?)));
        let mut archive = archive.map_err(|cause| malformed(format!("it is not an npz file: {cause}")))?;
        let mut members = BTreeMap::new();
        for index in 0..archive.len() {
            let member = archive.by_index(index).map_err(|cause| malformed(format!("member {index}: {cause}")))?;
            let name = String::from_utf8_lossy(member.name_raw());
            members.insert(name.strip_suffix(".npy").unwrap_or(&name).to_owned(), index);
        }
        Ok(Npz { path, file, archive, members })
    }

    /// The names of the arrays that have not been taken.
    pub(crate) fn names(&self) -> impl Iterator<Item = &String> {
        self.members.keys()
    }

    /// What `decode` makes of the array with one of those names.
    pub(crate) fn take<T>(&mut self, name: &str, decode: impl FnOnce(&mut dyn Read) -> io::Result<T>) -> Result<T> {
        let index = self.members.remove(name).expect("the name is one of the archive's");
        let decoded = self.archive.by_index(index).map_err(io::Error::from).and_then(|mut member| decode(&mut member));
        decoded.map_err(|cause| Error::in_file(ErrorKind::Format, self.path, format_args!("`{name}`: {cause}")))
    }

    /// The array with one of those names, which stays on disk if it has more than `limit` bytes.
    pub(crate) fn take_large(&mut self, name: &str, limit: Option<usize>) -> Result<Unaligned> {
        let member = self.archive.by_index(self.members[name]).ok();
        let start = member.filter(|it| it.compression() == CompressionMethod::Stored).and_then(|it| it.data_start());
        let file = self.file.try_clone();
        self.take(name, |member| npy::decode_large(member, limit, Some(file?).zip(start)))
    }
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
