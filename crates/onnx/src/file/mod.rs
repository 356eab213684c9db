//! ONNX files: their messages, the tensors in those, and the files beside them.

mod external;
pub(crate) mod schema;
pub(crate) mod tensors;
mod wire;

use std::fmt::Display;
use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use einloom::io::write_atomically;
use einloom::{Error, ErrorKind, Result, Tensor};
use prost::Message;

pub(crate) use self::external::Folder;
use self::schema::{AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto};
use crate::fault::{Outcome, malformed};

/// Protocol Buffers allow a message no more.
const MAX_BYTES: u64 = i32::MAX as u64;

pub(crate) fn unreadable(cause: io::Error) -> Error {
    Error::new(ErrorKind::Io, cause)
}

fn damaged(cause: impl Display) -> Error {
    malformed(format_args!("it is not an ONNX model, or is damaged or cut off: {cause}"))
}

/// A file that has been read but for the elements of its main graph's initialisers.
pub(crate) struct ModelFile<'a, R> {
    /// Any other tensor in it holds its own elements, external or not.
    pub model: ModelProto,
    spans: Vec<Option<Range<u64>>>,
    source: R,
    folder: Folder<'a>,
}

impl<'a, R: BufRead + Seek> ModelFile<'a, R> {
    pub fn read(mut source: R, size: u64, folder: Folder<'a>) -> Result<Self> {
        if size > MAX_BYTES {
            return Err(malformed("an ONNX file has less than 2 GiB, and keeps any more weights as external data"));
        } else if source.fill_buf().map_err(unreadable)?.starts_with(b"version https://git-lfs") {
            return Err(malformed("it is a pointer of Git LFS, not the model: `git lfs pull` fetches that"));
        }
        let wire::Outline { message, spans } = wire::outline(&mut source, size).map_err(damaged)?;
        let mut model = ModelProto::decode(&message[..]).map_err(damaged)?;
        let Some(graph) = &mut model.graph else { return Err(damaged("it has no graph")) };
        if model.opset_import.is_empty() {
            return Err(damaged("it names no opset"));
        }
        gather_sparse(graph, &folder)?;
        gather_nodes(&mut graph.node, &folder)?;
        for function in &mut model.functions {
            gather_attributes(&mut function.attribute_proto, &folder)?;
            gather_nodes(&mut function.node, &folder)?;
        }
        Ok(ModelFile { model, spans, source, folder })
    }

    /// The main graph's initialisers.
    pub fn initializers(&mut self) -> Result<Vec<Tensor>> {
        let read = |(proto, span): (&TensorProto, &Option<Range<u64>>)| match span {
            Some(span) if !span.is_empty() => {
                self.source.seek(SeekFrom::Start(span.start)).map_err(unreadable)?;
                tensors::decode_raw(proto, (&mut self.source).take(span.end - span.start))
            }
            _ => tensors::decode(proto, &self.folder),
        };
        self.model.main().initializer.iter().zip(&self.spans).map(read).collect()
    }
}

impl ModelProto {
    pub fn main(&self) -> &GraphProto {
        self.graph.as_ref().expect("a model that has been read has a graph")
    }
}

fn gather_nodes(nodes: &mut [NodeProto], folder: &Folder) -> Result<()> {
    nodes.iter_mut().try_for_each(|node| gather_attributes(&mut node.attribute, folder))
}

fn gather_attributes(attributes: &mut [AttributeProto], folder: &Folder) -> Result<()> {
    for AttributeProto { t, g, sparse_tensor, .. } in attributes {
        let sparse = sparse_tensor.iter_mut().flat_map(|sparse| sparse.values.iter_mut().chain(&mut sparse.indices));
        t.iter_mut().chain(sparse).try_for_each(|tensor| gather(tensor, folder))?;
        if let Some(graph) = g {
            graph.initializer.iter_mut().try_for_each(|tensor| gather(tensor, folder))?;
            gather_sparse(graph, folder)?;
            gather_nodes(&mut graph.node, folder)?;
        }
    }
    Ok(())
}

fn gather_sparse(graph: &mut GraphProto, folder: &Folder) -> Result<()> {
    let parts = graph.sparse_initializer.iter_mut().flat_map(|it| it.values.iter_mut().chain(&mut it.indices));
    parts.into_iter().try_for_each(|tensor| gather(tensor, folder))
}

fn gather(tensor: &mut TensorProto, folder: &Folder) -> Result<()> {
    if external::is_external(tensor) {
        let bytes = tensors::encode(&tensors::decode(tensor, folder)?)?;
        *tensor = TensorProto { raw_data: Some(bytes), ..tensors::without_data(tensor) };
    }
    Ok(())
}

/// A file without the elements of its main graph's initialisers.
pub(crate) struct Skeleton(Vec<u8>);

impl Skeleton {
    pub fn of(mut model: ModelProto) -> Skeleton {
        for tensor in model.graph.iter_mut().flat_map(|graph| &mut graph.initializer) {
            *tensor = tensors::without_data(tensor);
        }
        Skeleton(model.encode_to_vec())
    }

    /// Writes the file, with these as its initialisers. If they do not fit in it, they go to a file beside it.
    pub fn save(&self, initializers: &[Tensor], path: &Path) -> Result<()> {
        let mut model = ModelProto::decode(&self.0[..]).expect("a skeleton is a message");
        let protos = &mut model.graph.as_mut().expect("a model has a graph").initializer;
        for (proto, tensor) in protos.iter_mut().zip(initializers) {
            proto.raw_data = Some(tensors::encode(tensor).about(format_args!("`{}`", proto.name))?);
        }
        if model.encoded_len() as u64 > MAX_BYTES {
            external::save(&mut model.graph.as_mut().expect("a model has a graph").initializer, path)?;
        }
        write_atomically(path, model.encode_to_vec())
    }
}
