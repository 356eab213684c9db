//! All of a model but its weights.

use std::collections::BTreeMap;
use std::io::{BufRead, Seek};

use einloom::{ArrayType, Result, Tensor};
use rustc_hash::FxHashSet;

use super::names::Names;
use crate::Port;
use crate::fault::Outcome;
use crate::file::{ModelFile, Skeleton};
use crate::graph::{self, Graph, Imported, Origin, Slot, Slots};

pub(crate) struct Definition {
    pub graph: Graph,
    pub origins: Slots<Origin>,
    /// Whether some op draws random numbers.
    pub draws: bool,
    /// Those of the main graph, in the file's order.
    pub(super) initializers: Vec<(Slot, Initializer)>,
    pub(super) inputs: Vec<Port>,
    pub(super) outputs: Vec<Port>,
    pub(super) metadata: BTreeMap<String, String>,
    pub(super) skeleton: Skeleton,
}

pub(super) enum Initializer {
    Constant(Tensor),
    /// Its path in the model, and its type in the file.
    Weight(String, ArrayType),
}

impl Definition {
    /// The definition, and the weights.
    pub(super) fn new(mut file: ModelFile<impl BufRead + Seek>) -> Result<(Definition, BTreeMap<String, Tensor>)> {
        let Imported { graph, initializers: slots, origins, draws } = graph::import(&file.model)?;
        let main = file.model.main();
        let sparse = main.sparse_initializer.iter().flat_map(|sparse| &sparse.values);
        let initialized = FxHashSet::from_iter(main.initializer.iter().chain(sparse).map(|tensor| &tensor.name));
        let inputs = main.input.iter().filter(|input| !initialized.contains(&input.name));
        let inputs = inputs.map(Port::of).collect::<Result<_>>().about("an input")?;
        let outputs = main.output.iter().map(Port::of).collect::<Result<_>>().about("an output")?;

        let (tensors, model) = (file.initializers()?, file.model);
        let main = model.main();
        let (constants, mut names) = (graph::constants(&graph), Names::of(main));
        let (mut initializers, mut weights) = (Vec::new(), BTreeMap::new());
        for ((proto, slot), tensor) in main.initializer.iter().zip(slots).zip(tensors) {
            let holds_floats = tensor.dtype().real().is_float() && !tensor.dtype().is_narrow();
            if holds_floats && tensor.rank() > 0 && !constants.contains(&slot) {
                let name = names.claim(&proto.name);
                initializers.push((slot, Initializer::Weight(name.clone(), tensor.ty().clone())));
                weights.insert(name, tensor);
            } else {
                initializers.push((slot, Initializer::Constant(tensor)));
            }
        }
        let metadata = model.metadata_props.iter().map(|entry| (entry.key.clone(), entry.value.clone())).collect();
        let skeleton = Skeleton::of(model);
        Ok((Definition { graph, origins, draws, initializers, inputs, outputs, metadata, skeleton }, weights))
    }
}
