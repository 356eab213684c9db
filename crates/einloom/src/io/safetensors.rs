//! The safetensors format: a header of JSON, and then the tensors' bytes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use einloom_core::{Array, ArrayType, DType};
use safetensors::tensor::TensorInfo;
use safetensors::{Dtype, SafeTensors};
use serde_json::json;

use super::Named;
use crate::tensor::evaluate;
use crate::{Error, ErrorKind, Result, Tensor};

const DTYPES: [(DType, Dtype); 14] = [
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
        let mut header = serde_json::Value::Object(entries).to_string().into_bytes();
        header.resize(header.len().next_multiple_of(8), b' ');
        if header.len() > MAX_HEADER {
            return Err(format!("names and metadata take {} bytes, and safetensors allows {MAX_HEADER}", header.len()));
        }
        Ok(header)
    }

    /// Reads a file. Its tensors come in the order of their names.
    pub fn read(path: &Path) -> Result<Contents> {
        let bytes = fs::read(path).map_err(|cause| Error::in_file(ErrorKind::Io, path, cause))?;
        Contents::decode(&bytes).map_err(|cause| Error::in_file(ErrorKind::Format, path, cause))
    }

    fn decode(file: &[u8]) -> Result<Contents, String> {
        let (length, header) = SafeTensors::read_metadata(file).map_err(|cause| {
            let fault = other_format(file).map(str::to_owned).or_else(|| faulty_tensor(file));
            fault.unwrap_or_else(|| format!("it is not a whole safetensors file: {cause}"))
        })?;
        let data = &file[size_of::<u64>() + length..];
        let tensor = |(name, info): (String, &TensorInfo)| {
            let Some(&(dtype, _)) = DTYPES.iter().find(|(_, stored)| *stored == info.dtype) else {
                return Err(format!("`{name}` has the dtype {}, which is not supported", info.dtype));
            };
            let (start, end) = info.data_offsets;
            let array = Array::from_bytes(ArrayType::new(dtype, &info.shape[..]), &data[start..end]);
            let array = array.map_err(|cause| format!("`{name}`: {cause}"))?;
            Ok((name, Tensor::from_array(array)))
        };
        let tensors = BTreeMap::from_iter(header.tensors()).into_iter().map(tensor).collect::<Result<_, _>>()?;
        Ok(Contents { tensors, metadata: header.metadata().clone().into_iter().flatten().collect() })
    }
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
fn faulty_tensor(file: &[u8]) -> Option<String> {
    let (length, rest) = file.split_first_chunk()?;
    let (header, data) = rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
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
            Some(_) if end > data.len() => format!("ends at byte {end}, but the data is cut off at {}", data.len()),
            Some(_) => return None,
        };
        Some(format!("`{name}`, of {dtype} {shape:?}, {fault}"))
    })
}
