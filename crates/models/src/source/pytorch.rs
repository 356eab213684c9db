//! A file of weights as `torch.save` writes it. Its pickle is parsed as data, so nothing that it names is run.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use bytemuck::Pod;
use einloom::{Element, Tensor, bf16, f16};
use pytorch_reader::{DType, PytorchReader};

use crate::{Error, ErrorKind, Result};

/// Strides can repeat elements, and so let a small file claim a vast tensor. Up to so many bytes, that is no harm.
const MAX_REPEATED: u64 = 1 << 20;

pub struct Checkpoint {
    path: PathBuf,
    bytes: u64,
    tensors: HashMap<String, pytorch_reader::Tensor>,
}

impl Checkpoint {
    pub fn open(path: &Path) -> Result<Checkpoint> {
        let bytes = fs::metadata(path).map_err(|cause| Error::in_file(ErrorKind::Io, path, cause))?.len();
        let malformed =
            |cause| Error::in_file(ErrorKind::Format, path, format_args!("it is not a whole file of tensors: {cause}"));
        let tensors = PytorchReader::new(path).map_err(malformed)?.into_tensors();
        Ok(Checkpoint { path: path.to_owned(), bytes, tensors })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    /// One of the [`names`](Self::names), if it holds floats.
    pub fn read(&self, name: &str) -> Result<Tensor> {
        let stored = &self.tensors[name];
        let tensor = match stored.dtype() {
            _ if stored.byte_len() as u64 > self.bytes.max(MAX_REPEATED) => {
                Err(io::Error::other("it is larger than the whole file"))
            }
            DType::F64 => elements::<f64>(stored),
            DType::F32 => elements::<f32>(stored),
            DType::F16 => elements::<f16>(stored),
            DType::BF16 => elements::<bf16>(stored),
            other => Err(io::Error::other(format!("it holds {other:?}, not floats"))),
        };
        tensor.map_err(|cause| Error::in_file(ErrorKind::Format, &self.path, format_args!("`{name}`: {cause}")))
    }
}

fn elements<T: Element + Pod>(stored: &pytorch_reader::Tensor) -> io::Result<Tensor> {
    let (bytes, mut elements) = (stored.read()?, vec![T::zeroed(); stored.num_elements()]);
    bytemuck::cast_slice_mut(&mut elements).copy_from_slice(&bytes);
    Ok(Tensor::from_vec(stored.shape(), elements))
}
