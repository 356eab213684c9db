//! The tensors in all the parts of a model, read one at a time.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use einloom::prelude::*;
use einloom::{ArrayType, io};

use super::container::{Container, Entry};
use super::encoding::Encoding;
use crate::source::weights::Stored;
use crate::{Error, ErrorKind, Result};

/// Each tensor by its name in GGUF, with the file that holds it.
#[derive(Debug, Default)]
pub struct Tensors(BTreeMap<String, (PathBuf, Entry)>);

impl Tensors {
    /// Takes the tensors of the `first` part, and those of the others, whose paths `locate` gives for their names.
    pub fn gather(first: &mut Container, name: &str, locate: impl Fn(&str) -> Result<PathBuf>) -> Result<Tensors> {
        let (metadata, mut tensors) = (first.metadata(), Tensors::default());
        tensors.take_from(first)?;
        let count = metadata.or::<u16>("split.count", 1)?;
        if count > 1 {
            let ending = |number| format!("-{number:05}-of-{count:05}.gguf");
            let Some(stem) = name.strip_suffix(&ending(1)) else {
                let cause = format_args!("it is one of {count} parts: give the first, whose name ends {}", ending(1));
                return Err(Error::in_file(ErrorKind::NotFound, &first.path, cause));
            };
            for number in 2..=count {
                tensors.take_from(&mut Container::open(&locate(&format!("{stem}{}", ending(number)))?)?)?;
            }
        }
        Ok(tensors)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        self.0.get(name).map(|(_, entry)| &entry.shape[..])
    }

    /// One of the [`names`](Self::names). `arrange` may move its rows, which it gets as they are stored.
    /// The result may be a view on its file, and so must not be kept.
    pub fn read(&self, name: &str, arrange: impl FnOnce(Tensor) -> Tensor) -> Result<Stored> {
        let (path, Entry { shape, encoding, start, .. }) = &self.0[name];
        Ok(match *encoding {
            Encoding::Floats(dtype) => Stored::Floats(arrange(read(path, *start, ArrayType::new(dtype, &shape[..]))?)),
            Encoding::Blocks(layout) => {
                let bytes = ArrayType::new(DType::U8, [shape[0], shape[1] / layout.weights, layout.bytes]);
                Stored::Blocks(layout.unpack(&arrange(read(path, *start, bytes)?))?, shape[..].into())
            }
        })
    }

    fn take_from(&mut self, part: &mut Container) -> Result<()> {
        for (name, entry) in std::mem::take(&mut part.tensors) {
            if self.0.insert(name.clone(), (part.path.clone(), entry)).is_some() {
                return Err(Error::in_file(ErrorKind::Format, &part.path, format_args!("`{name}` is in two parts")));
            }
        }
        Ok(())
    }
}

fn read(path: &Path, start: u64, ty: ArrayType) -> Result<Tensor> {
    let tensor = File::open(path).and_then(|file| io::map_raw(&file, start, ty));
    tensor.map_err(|cause| Error::in_file(ErrorKind::Io, path, cause))
}
