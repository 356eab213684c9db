//! An imported model: named weights, and the function that takes them.

mod definition;
mod names;

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Seek};
use std::path::Path;
use std::sync::Arc;

use einloom::{AsTensors, Error, ErrorKind, Key, Result, Tensor, Tree, catch_misuse};

pub(crate) use self::definition::Definition;
use rustc_hash::FxHashMap;

use self::definition::Initializer;
use crate::Port;
use crate::evaluate::{Frame, Value};
use crate::fault::Outcome;
use crate::file::{Folder, ModelFile, unreadable};
use crate::graph::Slot;

/// An ONNX model. It is a [`Tree`] whose leaves are its weights, and is cheap to clone.
///
/// A weight is an initialiser of the main graph that holds floats and has an axis. Those that decide a shape, the
/// statistics of batch norms and the scales of quantised tensors are constants instead.
#[derive(Clone, Debug, Tree)]
pub struct Model {
    #[tree(flatten)]
    weights: BTreeMap<String, Tensor>,
    #[tree(static)]
    definition: Shared,
}

/// A definition, which equals only itself.
#[derive(Clone)]
struct Shared(Arc<Definition>);

impl PartialEq for Shared {
    fn eq(&self, other: &Shared) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a graph of {} nodes", self.0.graph.nodes.len())
    }
}

impl Model {
    /// Reads a file, and any external data beside it. An op that is not supported is an error now.
    pub fn load(path: impl AsRef<Path>) -> Result<Model> {
        let path = path.as_ref();
        let opened = File::open(path).and_then(|file| Ok((file.metadata()?.len(), BufReader::new(file))));
        let file = opened.map_err(unreadable).and_then(|(size, file)| ModelFile::read(file, size, Folder::Of(path)));
        file.and_then(Model::import).about(path.display())
    }

    /// As [`load`](Model::load), for the contents of a file without external data.
    pub fn from_bytes(bytes: &[u8]) -> Result<Model> {
        Model::import(ModelFile::read(Cursor::new(bytes), bytes.len() as u64, Folder::None)?)
    }

    fn import(file: ModelFile<impl BufRead + Seek>) -> Result<Model> {
        let (definition, weights) = Definition::new(file)?;
        Ok(Model { weights, definition: Shared(Arc::new(definition)) })
    }

    /// Writes the file that this was read from, with the weights as they are now, each in its dtype there. A file
    /// that would reach 2 GiB keeps them in another, whose name has `.data` added.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let initializers = self.initializers().collect::<Result<Vec<_>>>()?;
        self.definition().skeleton.save(&initializers, path.as_ref())
    }

    /// The inputs, in the order that calls take them.
    pub fn inputs(&self) -> &[Port] {
        &self.definition().inputs
    }

    /// The outputs, in the order that calls give them.
    pub fn outputs(&self) -> &[Port] {
        &self.definition().outputs
    }

    /// The file's `metadata_props`.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.definition().metadata
    }

    /// The weights, under their paths in this tree. Those are their names in the file, but where PyTorch has exported
    /// a matrix as `onnx::MatMul_7` or `val_7`, it gets that of its layer back.
    pub fn weights(&self) -> &BTreeMap<String, Tensor> {
        &self.weights
    }

    /// One weight, which may be replaced by a tensor of its shape.
    pub fn weight_mut(&mut self, name: &str) -> Option<&mut Tensor> {
        self.weights.get_mut(name)
    }

    /// The outputs, lazily, as a layer gives them. Every transform sees through this.
    ///
    /// # Panics
    /// Where [`call`](Model::call) fails.
    #[track_caller]
    pub fn forward(&self, inputs: impl AsTensors) -> Vec<Tensor> {
        self.call(inputs, &Key::new(0)).or_raise()
    }

    /// As [`forward`](Model::forward), with a `key` for the ops that draw, and an error where the inputs do not suit.
    pub fn call(&self, inputs: impl AsTensors, key: &Key) -> Result<Vec<Tensor>> {
        let inputs = &*inputs.as_tensors();
        self.check(inputs)?;
        let (frame, graph) = (self.frame(key)?, &self.definition().graph);
        catch_misuse(|| {
            let outputs = frame.call(graph, inputs.iter().cloned().map(Value::Tensor).collect());
            outputs.iter().map(|output| output.tensor().clone()).collect()
        })
    }

    /// The tensors of these names in the order of [`inputs`](Model::inputs). One that is missing or unknown is an error.
    pub fn arrange(&self, named: impl IntoIterator<Item = (impl AsRef<str>, Tensor)>) -> Result<Vec<Tensor>> {
        let mut arranged = vec![None; self.inputs().len()];
        for (name, tensor) in named {
            let position = self.inputs().iter().position(|port| port.name == name.as_ref());
            arranged[position.ok_or_else(|| self.misfit(format_args!("`{}` is no input", name.as_ref())))?] =
                Some(tensor);
        }
        let given = |(tensor, port): (Option<Tensor>, &Port)| {
            tensor.ok_or_else(|| self.misfit(format_args!("the input `{}` is missing", port.name)))
        };
        arranged.into_iter().zip(self.inputs()).map(given).collect()
    }

    pub(crate) fn check(&self, inputs: &[Tensor]) -> Result<()> {
        if inputs.len() != self.inputs().len() {
            return Err(self.misfit(format_args!("{} inputs were given", inputs.len())));
        }
        self.inputs().iter().zip(inputs).try_for_each(|(port, input)| port.check(input))
    }

    fn misfit(&self, cause: fmt::Arguments) -> Error {
        let ports = Vec::from_iter(self.inputs().iter().map(Port::to_string));
        let ports = if ports.is_empty() { "none".into() } else { ports.join(", ") };
        Error::new(ErrorKind::Type, format_args!("{cause}: the model takes {ports}"))
    }

    pub(crate) fn definition(&self) -> &Definition {
        &self.definition.0
    }

    /// A frame that holds the initialisers.
    pub(crate) fn frame(&self, key: &Key) -> Result<Frame<'_>> {
        let definition = self.definition();
        let frame = Frame::new(&definition.origins, definition.draws.then(|| key.clone()));
        self.initializers_by_slot()?.into_iter().for_each(|(slot, tensor)| frame.set(slot, Value::Tensor(tensor)));
        Ok(frame)
    }

    pub(crate) fn initializers_by_slot(&self) -> Result<FxHashMap<Slot, Tensor>> {
        let slots = self.definition().initializers.iter().map(|&(slot, _)| slot);
        slots.zip(self.initializers()).map(|(slot, tensor)| Ok((slot, tensor?))).collect()
    }

    /// The initialisers, in the file's order and with its types.
    fn initializers(&self) -> impl Iterator<Item = Result<Tensor>> {
        self.definition().initializers.iter().map(|(_, initializer)| match initializer {
            Initializer::Constant(tensor) => Ok(tensor.clone()),
            Initializer::Weight(name, ty) => match &self.weights[name] {
                weight if *weight.shape() == ty.shape => Ok(weight.cast(ty.dtype)),
                weight => {
                    let cause = format_args!("the weight `{name}` must be {}, not {}", ty.shape, weight.shape());
                    Err(Error::new(ErrorKind::Type, cause))
                }
            },
        })
    }
}
