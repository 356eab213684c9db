//! From a file's messages to a graph.

use std::collections::BTreeSet;

use einloom::{Result, Tensor};
use prost::Message;
use rustc_hash::FxHashMap;

use super::{Attribute, Graph, Node, Origin, Slot, Slots, order};
use crate::Port;
use crate::fault::{Outcome, malformed};
use crate::file::schema::{
    AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, OpsetProto, SparseTensorProto,
};
use crate::file::{Folder, tensors};
use crate::ops::{self, Nature, Op};

/// The versions of the standard domain that the ops follow.
const OPSETS: std::ops::RangeInclusive<i64> = 1..=29;
/// The most nodes, once functions are written out.
const MAX_NODES: usize = 1 << 20;
/// The most that they hold, with the dense forms of sparse tensors.
const MAX_BYTES: usize = 1 << 31;
/// How deep functions, branches and bodies may lie within each other.
const MAX_DEPTH: usize = 24;

pub(crate) struct Imported {
    pub graph: Graph,
    /// The slot of each of the main graph's initialisers, in the file's order.
    pub initializers: Vec<Slot>,
    pub origins: Slots<Origin>,
    /// Whether some op draws random numbers.
    pub draws: bool,
}

/// The main graph. It reads the elements of none of that graph's initialisers.
pub(crate) fn import(model: &ModelProto) -> Result<Imported> {
    let main = model.main();
    let functions = model.functions.iter().map(|it| ((domain(&it.domain), &*it.name, &*it.overload), it));
    let mut importer =
        Importer { functions: functions.collect(), origins: Slots::new(), visited: 0, bytes: 0, draws: false };
    let mut scope = Scope::new(&model.opset_import, 0);
    let mut initializers = Vec::new();
    for tensor in &main.initializer {
        initializers.push(importer.origins.push(Origin::File));
        scope.define(&tensor.name, initializers.last().copied())?;
    }
    let graph = importer.graph(main, scope)?;
    Ok(Imported { graph, initializers, origins: importer.origins, draws: importer.draws })
}

fn domain(name: &str) -> &str {
    if name == "ai.onnx" { "" } else { name }
}

/// What names mean within one graph, or one use of a function.
struct Scope<'a, 'outer> {
    /// A function's input that its caller leaves out has no slot.
    names: FxHashMap<&'a str, Option<Slot>>,
    outer: Option<&'outer Scope<'a, 'outer>>,
    /// The attributes that the function was given.
    arguments: FxHashMap<&'a str, &'a AttributeProto>,
    opsets: &'a [OpsetProto],
    depth: usize,
}

impl<'a> Scope<'a, '_> {
    fn new(opsets: &'a [OpsetProto], depth: usize) -> Self {
        Scope { names: FxHashMap::default(), outer: None, arguments: FxHashMap::default(), opsets, depth }
    }

    fn inner(&self) -> Scope<'a, '_> {
        Scope { outer: Some(self), arguments: self.arguments.clone(), ..Scope::new(self.opsets, self.depth + 1) }
    }

    fn define(&mut self, name: &'a str, slot: Option<Slot>) -> Result<()> {
        match name.is_empty() || self.names.insert(name, slot).is_none() {
            true => Ok(()),
            false => Err(malformed(format_args!("`{name}` is defined twice"))),
        }
    }

    fn find(&self, name: &str) -> Result<Option<Slot>> {
        match (self.names.get(name), self.outer) {
            _ if name.is_empty() => Ok(None),
            (Some(&slot), _) => Ok(slot),
            (None, Some(outer)) => outer.find(name),
            (None, None) => Err(malformed(format_args!("nothing defines `{name}`"))),
        }
    }

    /// A node's attributes, with those that refer to the function's replaced by them.
    fn attributes(&self, node: &'a NodeProto) -> impl Iterator<Item = (&'a str, &'a AttributeProto)> {
        node.attribute.iter().filter_map(|attribute| match attribute.ref_attr_name.as_str() {
            "" => Some((attribute.name.as_str(), attribute)),
            referred => Some((attribute.name.as_str(), *self.arguments.get(referred)?)),
        })
    }

    fn opset(&self, node: &NodeProto) -> Result<i64> {
        let own = domain(&node.domain);
        match self.opsets.iter().find(|opset| domain(&opset.domain) == own).map(|opset| opset.version) {
            Some(version) if own.is_empty() && !OPSETS.contains(&version) => {
                Err(malformed(format_args!("opset {version} is not supported: the newest is {}", OPSETS.end())))
            }
            None if own.is_empty() => Err(malformed("the file does not say which opset it follows")),
            version => Ok(version.unwrap_or(1)),
        }
    }
}

struct Importer<'a> {
    /// By domain, name and overload.
    functions: FxHashMap<(&'a str, &'a str, &'a str), &'a FunctionProto>,
    origins: Slots<Origin>,
    visited: usize,
    bytes: usize,
    draws: bool,
}

impl<'a> Importer<'a> {
    fn graph(&mut self, proto: &'a GraphProto, mut scope: Scope<'a, '_>) -> Result<Graph> {
        let (mut inputs, mut nodes) = (Vec::new(), Vec::new());
        let is_inner = scope.outer.is_some();
        for tensor in proto.initializer.iter().filter(|_| is_inner) {
            self.charge(tensor.encoded_len())?;
            let slot = self.constant(&tensor.name, tensors::decode(tensor, &Folder::None)?, &mut nodes);
            scope.define(&tensor.name, slot)?;
        }
        for sparse in &proto.sparse_initializer {
            let name = sparse.values.as_ref().map_or("", |values| &values.name);
            let dense = self.dense(sparse)?;
            scope.define(name, self.constant(name, dense, &mut nodes))?;
        }
        // Old files list their initialisers among the inputs too.
        let given = Vec::from_iter(proto.input.iter().filter(|input| !scope.names.contains_key(&*input.name)));
        for input in &given {
            inputs.push(self.origins.push(Origin::Elements));
            scope.define(&input.name, inputs.last().copied())?;
        }
        self.nodes(&proto.node, &mut scope, &mut nodes)?;
        let output = |name: &str| scope.find(name)?.ok_or_else(|| malformed("an output has no value"));
        let outputs = proto.output.iter().map(|it| output(&it.name)).collect::<Result<_>>()?;
        let declared = |value| Port::of(value).ok()?.least_type();
        let (input_types, output_types) = (given.into_iter().map(declared), proto.output.iter().map(declared));
        Ok(Graph { inputs, nodes, outputs, input_types: input_types.collect(), output_types: output_types.collect() })
    }

    /// Counts bytes that the graph will hold. A function holds its own at each use.
    fn charge(&mut self, bytes: usize) -> Result<()> {
        self.bytes = self.bytes.saturating_add(bytes);
        match self.bytes {
            ..=MAX_BYTES => Ok(()),
            _ => Err(malformed("attributes and sparse tensors take more than 2 GiB, once they are written out")),
        }
    }

    fn dense(&mut self, sparse: &SparseTensorProto) -> Result<Tensor> {
        let dense = tensors::decode_sparse(sparse)?;
        self.charge(dense.ty().bytes())?;
        dense.contiguous()
    }

    fn nodes(&mut self, protos: &'a [NodeProto], scope: &mut Scope<'a, '_>, nodes: &mut Vec<Node>) -> Result<()> {
        self.visited += protos.len() + 1;
        if self.visited > MAX_NODES {
            return Err(malformed(format_args!("the model has more than {MAX_NODES} nodes")));
        } else if scope.depth > MAX_DEPTH {
            return Err(malformed(format_args!("functions and graphs nest more than {MAX_DEPTH} deep")));
        }
        for proto in order::sorted(protos)? {
            let name = [&proto.name].into_iter().chain(&proto.output).find(|name| !name.is_empty());
            let name = name.map_or("", String::as_str);
            let mut defined = || {
                let outputs = self.node(name, proto, scope, nodes)?;
                proto.output.iter().zip(outputs).try_for_each(|(name, slot)| scope.define(name, slot))
            };
            defined().about(format_args!("node `{name}` ({})", proto.op_type))?;
        }
        Ok(())
    }

    /// Appends what computes a node, and gives its outputs.
    fn node(
        &mut self,
        name: &str,
        proto: &'a NodeProto,
        scope: &Scope<'a, '_>,
        nodes: &mut Vec<Node>,
    ) -> Result<Vec<Option<Slot>>> {
        let inputs = proto.input.iter().map(|input| scope.find(input)).collect::<Result<Vec<_>>>()?;
        let domain = domain(&proto.domain);
        if let Some(function) = self.functions.get(&(domain, &proto.op_type, &proto.overload)) {
            return self.expand(function, proto, &inputs, scope, nodes);
        } else if domain.is_empty() && proto.op_type == "Identity" {
            return Ok(inputs);
        }
        let Some(op) = ops::find(domain, &proto.op_type) else {
            let domain = if domain.is_empty() { "ai.onnx" } else { domain };
            return Err(malformed(format_args!("the op {} of {domain} is not supported", proto.op_type)));
        };
        let (opset, first_inner) = (scope.opset(proto)?, self.origins.next());
        if domain.is_empty() && opset < op.since {
            return Err(malformed(format_args!("this op is supported from opset {}, not in {opset}", op.since)));
        }
        let mut node = Node { inputs, opset, ..Node::of(name, op) };
        for (name, attribute) in scope.attributes(proto) {
            node.attributes.push((name.to_owned(), self.attribute(attribute, scope).about(format_args!("`{name}`"))?));
        }
        let read =
            node.graphs().flat_map(|graph| graph.nodes.iter().flat_map(Node::operands).chain(graph.outputs.clone()));
        node.captured = Vec::from_iter(BTreeSet::from_iter(read.filter(|&slot| slot < first_inner)));
        Ok(self.append(node, proto.output.iter().map(|name| !name.is_empty()), nodes))
    }

    /// Writes a use of a function out.
    fn expand(
        &mut self,
        function: &'a FunctionProto,
        caller: &'a NodeProto,
        inputs: &[Option<Slot>],
        outer: &Scope<'a, '_>,
        nodes: &mut Vec<Node>,
    ) -> Result<Vec<Option<Slot>>> {
        let mut scope = Scope::new(&function.opset_import, outer.depth + 1);
        let defaults = function.attribute_proto.iter().map(|attribute| (attribute.name.as_str(), attribute));
        scope.arguments = defaults.chain(outer.attributes(caller)).collect();
        for (position, name) in function.input.iter().enumerate() {
            scope.define(name, inputs.get(position).copied().flatten())?;
        }
        self.nodes(&function.node, &mut scope, nodes)?;
        function.output.iter().map(|name| scope.find(name)).collect()
    }

    fn attribute(&mut self, proto: &'a AttributeProto, scope: &Scope<'a, '_>) -> Result<Attribute> {
        let text = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).into_owned();
        self.charge(if proto.g.is_some() { 0 } else { proto.encoded_len() })?;
        // The codes are those of `AttributeProto.AttributeType`.
        Ok(match (proto.kind, &proto.t, &proto.g, &proto.sparse_tensor) {
            (1, ..) => Attribute::Floats(vec![proto.f.unwrap_or(0.0).into()]),
            (2, ..) => Attribute::Integers(vec![proto.i.unwrap_or(0)]),
            (3, ..) => Attribute::Texts(vec![proto.s.as_ref().map(text).unwrap_or_default()]),
            (4, Some(tensor), ..) => Attribute::Tensor(tensors::decode(tensor, &Folder::None)?),
            (5, _, Some(graph), _) => Attribute::Graph(self.graph(graph, scope.inner())?),
            (6, ..) => Attribute::Floats(proto.floats.iter().map(|&float| float.into()).collect()),
            (7, ..) => Attribute::Integers(proto.ints.clone()),
            (8, ..) => Attribute::Texts(proto.strings.iter().map(text).collect()),
            (11, .., Some(sparse)) => Attribute::Tensor(self.dense(sparse)?),
            _ => Attribute::Other,
        })
    }

    fn constant(&mut self, name: &str, value: Tensor, nodes: &mut Vec<Node>) -> Option<Slot> {
        let op = ops::find("", "Constant").expect("`Constant` is an op");
        let node = Node { attributes: vec![("value".into(), Attribute::Tensor(value))], ..Node::of(name, op) };
        self.append(node, [true].into_iter(), nodes)[0]
    }

    /// Gives a node a slot for each output that is `wanted`.
    fn append(
        &mut self,
        mut node: Node,
        wanted: impl Iterator<Item = bool>,
        nodes: &mut Vec<Node>,
    ) -> Vec<Option<Slot>> {
        node.classify(&self.origins);
        self.draws |= node.op.nature == Nature::Draws;
        let outputs = Vec::from_iter(wanted.map(|is_wanted| is_wanted.then(|| self.origins.push(node.origin))));
        nodes.push(Node { outputs: outputs.clone(), ..node });
        outputs
    }
}

impl Node {
    fn of(name: &str, op: &'static Op) -> Node {
        Node {
            name: name.to_owned(),
            op,
            opset: *OPSETS.end(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            attributes: Vec::new(),
            captured: Vec::new(),
            origin: Origin::File,
            is_eager: false,
            packed: Default::default(),
        }
    }
}
