//! Names for the matrices that PyTorch's exporters transpose, and then only number.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::file::schema::{GraphProto, NodeProto};

pub(super) struct Names<'a> {
    taken: FxHashSet<String>,
    /// The first product that has each value on its right.
    products: FxHashMap<&'a str, &'a NodeProto>,
}

impl<'a> Names<'a> {
    pub fn of(graph: &'a GraphProto) -> Names<'a> {
        let products = graph.node.iter().rev().filter(|node| node.op_type == "MatMul");
        Names {
            taken: graph.initializer.iter().map(|tensor| tensor.name.clone()).collect(),
            products: products.filter_map(|node| Some((node.input.get(1)?.as_str(), node))).collect(),
        }
    }

    /// The path of the initialiser that has this name in the file.
    pub fn claim(&mut self, name: &str) -> String {
        let is_numbered = name.starts_with("onnx::") || name.starts_with("val_");
        let layer = self.products.get(name).filter(|_| is_numbered).and_then(|product| layer_of(product));
        let path = layer.map(|layer| format!("{layer}.weight")).filter(|path| self.taken.insert(path.clone()));
        path.unwrap_or_else(|| name.to_owned())
    }
}

/// The dotted path of the module that a node came from.
fn layer_of(node: &NodeProto) -> Option<String> {
    let layer = match node.metadata_props.iter().find(|entry| entry.key == "pkg.torch.onnx.name_scopes") {
        // As `['', 'encoder', 'encoder.query', 'linear']`.
        Some(scopes) => scopes.value.rsplit(", ").nth(1)?.trim_matches(['[', '\'']).to_owned(),
        // As `/encoder/query/MatMul`.
        None => node.name.strip_prefix('/')?.rsplit_once('/')?.0.replace('/', "."),
    };
    Some(layer).filter(|layer| !layer.is_empty())
}
