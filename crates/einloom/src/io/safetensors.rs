//! The safetensors format: a header of JSON, and then the tensors' bytes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use einloom_core::{ArrayType, DType};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde_json::json;

use super::{Named, raw};
use crate::tensor::evaluate;
use crate::{Error, ErrorKind, Result, Tensor};

const DTYPES: [(DType, Dtype); 19] = [
    (DType::Bool, Dtype::BOOL),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::C64, Dtype::C64),
    (DType::F8E4M3FN, Dtype::F8_E4M3),
    (DType::F8E4M3FNUZ, Dtype::F8_E4M3FNUZ),
    (DType::F8E5M2, Dtype::F8_E5M2),
    (DType::F8E5M2FNUZ, Dtype::F8_E5M2FNUZ),
    (DType::F8E8M0FNU, Dtype::F8_E8M0),
];

/// The header's one entry that is not a tensor.
const METADATA: &str = "__metadata__";
/// The bytes past which the format's readers refuse a header.
const MAX_HEADER: usize = 100_000_000;

/// What a file holds.
pub(super) struct Contents {
    pub tensors: Named,
    pub metadata: BTreeMap<String, String>,
}

impl Contents {
    /// The header is made here since the library orders metadata at random, and the same contents should give the same
    /// bytes.
    pub fn write(mut self, path: &Path) -> Result<()> {
        let refused = |cause: String| Error::in_file(ErrorKind::Format, path, cause);
        // With the widest elements first, every tensor is aligned for readers that map the file.
        self.tensors.sort_by_cached_key(|(name, tensor)| (Reverse(tensor.dtype().size()), name.clone()));
        evaluate(&Vec::from_iter(self.tensors.iter().map(|(_, tensor)| tensor)))?;
        let dense = self.tensors.iter().map(|(_, tensor)| tensor.contiguous()).collect::<Result<Vec<_>>>()?;
        let data = dense.iter().map(|tensor| tensor.bytes_of(tensor.dtype())).collect::<Result<Vec<_>>>()?;
        let header = self.header().map_err(refused)?;
        let length = (header.len() as u64).to_le_bytes();
        super::atomic::write(path, &[vec![&length[..], &header], data].concat())
    }

    fn header(&self) -> Result<Vec<u8>, String> {
        let (mut entries, mut end) = (serde_json::Map::new(), 0);
        for (name, tensor) in &self.tensors {
            let Some(&(_, dtype)) = DTYPES.iter().find(|(own, _)| *own == tensor.dtype()) else {
                return Err(format!("cannot save `{name}`: safetensors has no dtype for {}", tensor.dtype()));
            };
            let start = end;
            end += tensor.ty().bytes();
            let info = TensorInfo { dtype, shape: tensor.shape().to_vec(), data_offsets: (start, end) };
            if name == METADATA || entries.insert(name.clone(), json!(info)).is_some() {
                return Err(format!("cannot save `{name}`: that name is taken"));
            }
        }
        if !self.metadata.is_empty() {
            entries.insert(METADATA.to_owned(), json!(self.metadata));
        }
        let mut header = serde_json::Value::Object(entries);
        // Another crate may have made `serde_json` keep the order of keys, and a file must not depend on that.
        header.sort_all_objects();
        let mut header = header.to_string().into_bytes();
        header.resize(header.len().next_multiple_of(8), b' ');
        if header.len() > MAX_HEADER {
            return Err(format!("names and metadata take {} bytes, and safetensors allows {MAX_HEADER}", header.len()));
        }
        Ok(header)
    }

    /// Reads a file. Its tensors come in the order of their names.
    pub fn read(path: &Path) -> Result<Contents> {
        let mut reader = Reader::open(path)?;
        let names = Vec::from_iter(reader.names().map(str::to_owned));
        let tensors = names.into_iter().map(|name| reader.read(&name).map(|tensor| (name, tensor)));
        Ok(Contents { tensors: tensors.collect::<Result<_>>()?, metadata: reader.metadata })
    }
}

/// An open safetensors file, which gives one tensor at a time and keeps none in memory.
///
/// ```
/// # use einloom::prelude::*;
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("layer.safetensors");
/// einloom::io::save(&path, &Linear::new(&Key::new(0), 3, 2))?;
/// let mut reader = einloom::io::Reader::open(&path)?;
/// assert_eq!(Vec::from_iter(reader.names()), ["bias", "weight"]);
/// assert!(reader.read("weight")?.has_shape([2, 3]));
/// # Ok::<(), einloom::Error>(())
/// ```
#[derive(Debug)]
pub struct Reader {
    path: PathBuf,
    file: File,
    /// Where the header ends.
    data_start: u64,
    tensors: BTreeMap<String, TensorInfo>,
    metadata: BTreeMap<String, String>,
}

impl Reader {
    /// Reads the header, and checks it against the size of the file.
    pub fn open(path: impl AsRef<Path>) -> Result<Reader> {
        let path = path.as_ref();
        let unreadable = |cause: io::Error| Error::in_file(ErrorKind::Io, path, cause);
        let file = File::open(path).map_err(unreadable)?;
        let (size, start) = (file.metadata().map_err(unreadable)?.len(), read_start(&file).map_err(unreadable)?);
        let (data_start, header) = parse_header(&start, size).map_err(|cause| {
            Error::in_file(ErrorKind::Format, path, other_format(&start).map_or(cause, str::to_owned))
        })?;
        let tensors = header.tensors().into_iter().map(|(name, info)| (name, info.clone())).collect();
        let metadata = header.metadata().clone().into_iter().flatten().collect();
        Ok(Reader { path: path.to_owned(), file, data_start, tensors, metadata })
    }

    /// The names of the tensors, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    /// The tensor of this name.
    pub fn read(&mut self, name: &str) -> Result<Tensor> {
        self.fetch(name, raw::read)
    }

    /// As [`read`](Self::read), for `einloom-models`: the tensor may be a view on the file, as in [`raw::map_raw`].
    #[doc(hidden)]
    pub fn map(&mut self, name: &str) -> Result<Tensor> {
        self.fetch(name, raw::map_raw)
    }

    fn fetch(&mut self, name: &str, fetch: fn(&File, u64, ArrayType) -> io::Result<Tensor>) -> Result<Tensor> {
        let failed = |kind, cause: &dyn Display| Error::in_file(kind, &self.path, format_args!("`{name}` {cause}"));
        let info = self.tensors.get(name).ok_or_else(|| failed(ErrorKind::Format, &"is not among its tensors"))?;
        let Some(&(dtype, _)) = DTYPES.iter().find(|(_, stored)| *stored == info.dtype) else {
            let cause = format!("has the dtype {}, which is not supported", info.dtype);
            return Err(failed(ErrorKind::Format, &cause));
        };
        let (start, ty) = (self.data_start + info.data_offsets.0 as u64, ArrayType::new(dtype, &info.shape[..]));
        fetch(&self.file, start, ty).map_err(|cause| match cause.kind() {
            io::ErrorKind::InvalidInput => failed(ErrorKind::Format, &format!("is too large: {cause}")),
            io::ErrorKind::OutOfMemory => failed(ErrorKind::Execution, &format!("is too large: {cause}")),
            _ => failed(ErrorKind::Io, &format!("cannot be read: {cause}")),
        })
    }
}

/// The length of the header, and the header. Where that length cannot be right, just enough to tell other formats.
fn read_start(file: &File) -> io::Result<Vec<u8>> {
    const SIGNATURE: u64 = 32;
    let mut start = Vec::new();
    file.take(SIGNATURE).read_to_end(&mut start)?;
    let length = start.first_chunk().map(|bytes| u64::from_le_bytes(*bytes));
    file.take(length.filter(|&length| length <= MAX_HEADER as u64).unwrap_or(0)).read_to_end(&mut start)?;
    Ok(start)
}

/// Where the data starts and what it holds, in a file of `size` bytes.
fn parse_header(start: &[u8], size: u64) -> Result<(u64, Metadata), String> {
    let broken = |cause: &dyn Display| format!("it is not a whole safetensors file: {cause}");
    let text =
        start.split_first_chunk().and_then(|(length, rest)| rest.get(..u64::from_le_bytes(*length).try_into().ok()?));
    let text = text.ok_or_else(|| broken(&"its header is cut off, or has an impossible length"))?;
    let data_start = (size_of::<u64>() + text.len()) as u64;
    let data = size.saturating_sub(data_start);
    let cause = match serde_json::from_slice::<Metadata>(text) {
        Ok(header) if header.data_len() as u64 == data => return Ok((data_start, header)),
        Ok(header) => format!("its tensors take {} bytes, and its data {data}", header.data_len()),
        Err(cause) => cause.to_string(),
    };
    Err(faulty_tensor(text, data).unwrap_or_else(|| broken(&cause)))
}

/// What a file is, if it is one of those that people mistake for weights in this format.
fn other_format(file: &[u8]) -> Option<&'static str> {
    if file.starts_with(b"PK\x03\x04") {
        Some("it is a zip archive, as `torch.save` writes: save it with `safetensors.torch.save_file` instead")
    } else if file.starts_with(b"version https://git-lfs") {
        Some("it is only a Git LFS pointer: `git lfs pull` fetches the file")
    } else {
        None
    }
}

/// Which tensor makes a file invalid, and how: the library that refuses the file does not say.
fn faulty_tensor(header: &[u8], data: u64) -> Option<String> {
    let entries: BTreeMap<String, serde_json::Value> = serde_json::from_slice(header).ok()?;
    entries.into_iter().filter(|(name, _)| name != METADATA).find_map(|(name, entry)| {
        let TensorInfo { dtype, shape, data_offsets: (start, end) } = match serde_json::from_value(entry) {
            Ok(info) => info,
            Err(cause) => return Some(format!("`{name}` is described wrongly: {cause}")),
        };
        let bits = shape.iter().try_fold(dtype.bitsize(), |bits, &extent| bits.checked_mul(extent));
        let fault = match bits.map(|bits| bits.div_ceil(8)) {
            None => "is too large to address".into(),
            Some(size) if end.checked_sub(start) != Some(size) => format!("takes {size} bytes, not {start}..{end}"),
            Some(_) if end as u64 > data => format!("ends at byte {end}, but the data is cut off at {data}"),
            Some(_) => return None,
        };
        Some(format!("`{name}`, of {dtype} {shape:?}, {fault}"))
    })
}
