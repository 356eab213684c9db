//! The elements of tensors that lie in files beside the model's.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Take};
use std::path::{Component, Path, PathBuf};

use einloom::{Error, ErrorKind, Result, io};

use super::schema::{EntryProto, TensorProto};
use crate::fault::malformed;

/// The `data_location` of such a tensor.
const EXTERNAL: i32 = 1;
/// Smaller tensors stay in the model's file, where tools that infer shapes look for them.
const LEAST_MOVED: usize = 1024;

pub(super) fn is_external(tensor: &TensorProto) -> bool {
    tensor.data_location == EXTERNAL
}

/// Where a model's external data may lie.
pub(crate) enum Folder<'a> {
    /// Nowhere, since the model is not a file.
    None,
    /// Beside this file.
    Of(&'a Path),
}

impl Folder<'_> {
    /// The `length` bytes of an external tensor.
    pub(super) fn open(&self, tensor: &TensorProto, length: usize) -> Result<Take<File>> {
        let entry = |key: &str| tensor.external_data.iter().find(|entry| entry.key == key).map(|entry| &*entry.value);
        let count = |key: &str| {
            let parsed = entry(key).map(str::parse::<u64>).transpose();
            parsed.map_err(|_| malformed(format_args!("the {key} of its external data is not a count of bytes")))
        };
        let location = entry("location").ok_or_else(|| malformed("its external data has no location"))?;
        let (offset, length) = (count("offset")?.unwrap_or(0), length as u64);
        if let Some(stated) = count("length")?.filter(|&stated| stated != length) {
            return Err(malformed(format_args!("its shape needs {length} bytes, but its external data has {stated}")));
        }
        let mut file = File::open(self.resolve(location)?).map_err(|cause| unreadable(location, cause))?;
        let size = file.metadata().map_err(|cause| unreadable(location, cause))?.len();
        if offset.checked_add(length).is_none_or(|end| end > size) {
            let cause =
                format_args!("`{location}` is cut off: it has {size} bytes, and {length} are needed from {offset}");
            return Err(malformed(cause));
        }
        file.seek(SeekFrom::Start(offset)).map_err(|cause| unreadable(location, cause))?;
        Ok(file.take(length))
    }

    fn resolve(&self, location: &str) -> Result<PathBuf> {
        let Folder::Of(model) = self else {
            return Err(malformed(format_args!(
                "its data is in `{location}`, so the model must be loaded by its path"
            )));
        };
        let outside = || malformed(format_args!("its external data, `{location}`, lies outside the model's folder"));
        if !Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(outside());
        }
        let real = |path: &Path| path.canonicalize().map_err(|cause| unreadable(location, cause));
        let folder = model.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let path = real(&folder.join(location))?;
        // In a cache of the Hub, the model and its data are both links into one other folder.
        if !path.starts_with(real(folder)?) && path.parent() != real(model)?.parent() {
            return Err(outside());
        } else if !path.is_file() {
            return Err(malformed(format_args!("its external data, `{location}`, is not a regular file")));
        }
        Ok(path)
    }
}

fn unreadable(location: &str, cause: std::io::Error) -> Error {
    Error::new(ErrorKind::Io, format_args!("cannot read its external data, `{location}`: {cause}"))
}

/// Moves the raw data of the larger `tensors` to a file beside `model`.
pub(super) fn save(tensors: &mut [TensorProto], model: &Path) -> Result<()> {
    let path = model.with_added_extension("data");
    let Some(location) = path.file_name().and_then(|name| name.to_str()) else {
        return Err(Error::new(ErrorKind::Io, "a model with external data needs a name in UTF-8"));
    };
    let mut data = Vec::new();
    for tensor in tensors {
        let Some(bytes) = tensor.raw_data.take_if(|bytes| bytes.len() >= LEAST_MOVED) else { continue };
        let entries =
            [("location", location.into()), ("offset", data.len().to_string()), ("length", bytes.len().to_string())];
        tensor.external_data = entries.map(|(key, value)| EntryProto { key: key.into(), value }).into();
        tensor.data_location = EXTERNAL;
        data.extend_from_slice(&bytes);
    }
    io::write_atomically(&path, data)
}
