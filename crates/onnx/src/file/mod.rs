//! ONNX files: their messages, the tensors in those, and the files beside them.

mod external;
pub(crate) mod schema;
pub(crate) mod tensors;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use einloom::{Error, ErrorKind, Result, Tensor, io};
use prost::Message;
use prost::bytes::Bytes;

pub(crate) use self::external::Folder;
use self::schema::{AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto};
use crate::fault::{Outcome, malformed};

/// Protocol Buffers allow a message no more.
const MAX_BYTES: u64 = i32::MAX as u64;

/// The bytes of a model's file.
pub(crate) fn read(path: &Path) -> Result<Bytes> {
    let unreadable = |cause| Error::new(ErrorKind::Io, cause);
    let file = File::open(path).map_err(unreadable)?;
    let size = file.metadata().map_err(unreadable)?.len();
    check_size(size)?;
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    Ok(bytes.into())
}

fn check_size(size: u64) -> Result<()> {
    match size {
        ..=MAX_BYTES => Ok(()),
        _ => Err(malformed("an ONNX file has less than 2 GiB, and keeps any more weights as external data")),
    }
}

/// The message of a file. The tensors within its nodes get their external data, so that it stands alone but for the
/// main graph's initialisers.
pub(crate) fn decode(bytes: Bytes, folder: &Folder) -> Result<ModelProto> {
    check_size(bytes.len() as u64)?;
    if bytes.starts_with(b"version https://git-lfs") {
        return Err(malformed("it is a pointer of Git LFS, not the model: `git lfs pull` fetches that"));
    }
    let damaged = |cause| malformed(format_args!("it is not an ONNX model, or is damaged or cut off: {cause}"));
    let mut model = ModelProto::decode(bytes).map_err(|cause| damaged(cause.to_string()))?;
    let Some(graph) = &mut model.graph else { return Err(damaged("it has no graph".into())) };
    if model.opset_import.is_empty() {
        return Err(damaged("it names no opset".into()));
    }
    gather_sparse(graph, folder)?;
    gather_nodes(&mut graph.node, folder)?;
    for function in &mut model.functions {
        gather_nodes(&mut function.node, folder)?;
    }
    Ok(model)
}

fn gather_nodes(nodes: &mut [NodeProto], folder: &Folder) -> Result<()> {
    for AttributeProto { t, g, sparse_tensor, .. } in nodes.iter_mut().flat_map(|node| &mut node.attribute) {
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
        *tensor = TensorProto { raw_data: Some(bytes.into()), ..tensors::without_data(tensor) };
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
            proto.raw_data = Some(tensors::encode(tensor).about(format_args!("`{}`", proto.name))?.into());
        }
        if model.encoded_len() as u64 > MAX_BYTES {
            external::save(&mut model.graph.as_mut().expect("a model has a graph").initializer, path)?;
        }
        io::write_atomically(path, model.encode_to_vec())
    }
}
