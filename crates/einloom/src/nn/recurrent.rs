//! Recurrent layers. Their steps run in a [`scan`], so a sequence of any length compiles one step.

use super::{INFER, Init, deferred};
use crate::error::require;
use crate::{DType, Key, Tensor, Tree, Visitor, scan, scan_reverse};

const LAYER: &str = "Recurrent";

/// What each step of a [`Recurrent`] layer computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cell {
    /// Elman's network, with a hyperbolic tangent.
    Tanh,
    /// Elman's network, with `relu`.
    Relu,
    /// The gated recurrent unit. Its weights' rows are the reset gate, the update gate and the candidate.
    Gru,
    /// Long short-term memory. Its weights' rows are the input and forget gates, the candidate and the output gate.
    Lstm,
}

/// How a [`Recurrent`] layer is stacked. By default it is one layer, which reads forwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecurrentOptions {
    layers: usize,
    directions: usize,
}

impl RecurrentOptions {
    /// The defaults.
    pub fn new() -> RecurrentOptions {
        RecurrentOptions { layers: 1, directions: 1 }
    }

    /// Stacks so many layers, each of which reads the outputs of the one below.
    pub fn layers(self, layers: usize) -> RecurrentOptions {
        RecurrentOptions { layers, ..self }
    }

    /// Makes each layer read backwards too, with other weights, and join both outputs.
    pub fn bidirectional(self) -> RecurrentOptions {
        RecurrentOptions { directions: 2, ..self }
    }
}

impl Default for RecurrentOptions {
    fn default() -> RecurrentOptions {
        RecurrentOptions::new()
    }
}

/// What a [`Recurrent`] layer remembers, as `(layers * directions, batch, hidden)`.
#[derive(Clone, Debug, Tree)]
pub struct RecurrentState {
    hidden: Tensor,
    cell: Option<Tensor>,
}

impl RecurrentState {
    /// A state to start from. An LSTM needs `cell`, and the others have none.
    pub fn new(hidden: Tensor, cell: Option<Tensor>) -> RecurrentState {
        RecurrentState { hidden, cell }
    }

    /// The latest output of each layer and direction.
    pub fn hidden(&self) -> &Tensor {
        &self.hidden
    }

    /// An LSTM's cell state.
    pub fn cell(&self) -> Option<&Tensor> {
        self.cell.as_ref()
    }
}

/// An RNN, a GRU or an LSTM, over `(batch, steps, inputs)`.
///
/// ```
/// # use einloom::prelude::*;
/// use einloom::nn::{Cell, Recurrent, RecurrentOptions};
///
/// let lstm = Recurrent::new(&Key::new(0), Cell::Lstm, 3, 16, RecurrentOptions::new().layers(2).bidirectional());
/// let (outputs, state) = lstm.forward(&Tensor::zeros([8, 50, 3], DType::F32));
/// assert!(outputs.has_shape([8, 50, 32]) && state.hidden().has_shape([4, 8, 16]));
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "RNN", alias = "GRU", alias = "LSTM")]
pub struct Recurrent {
    /// For each layer, each direction.
    sweeps: Vec<Sweep>,
    cell: Cell,
    options: RecurrentOptions,
}

impl Recurrent {
    /// A layer with `hidden` features in each direction, and weights that are uniform within `1 / sqrt(hidden)`.
    /// The `inputs` may be [`INFER`].
    #[track_caller]
    pub fn new(key: &Key, cell: Cell, inputs: usize, hidden: usize, options: RecurrentOptions) -> Recurrent {
        if inputs == INFER {
            let key = key.clone();
            return deferred(move |[inputs]| Recurrent::new(&key, cell, inputs, hidden, options));
        }
        let RecurrentOptions { layers, directions } = options;
        require!(LAYER, layers > 0 && hidden > 0, "{layers} layers of {hidden} features compute nothing");
        let sweeps = key.split_into(layers * directions).into_iter().enumerate().map(|(index, key)| {
            Sweep::new(&key, cell, if index < directions { inputs } else { directions * hidden }, hidden)
        });
        Recurrent { sweeps: sweeps.collect(), cell, options }
    }

    /// The top layer's outputs, of `(batch, steps, directions * hidden)`, and the last state, from a state of zeros.
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> (Tensor, RecurrentState) {
        self.forward_with(x, None, None)
    }

    /// As [`forward`](Recurrent::forward), perhaps from an `initial` state, and with integer `lengths` of `(batch)`.
    ///
    /// Steps past a sequence's length are skipped in both directions: they keep its state, and their outputs are zeros.
    #[track_caller]
    pub fn forward_with(
        &self,
        x: &Tensor,
        initial: Option<&RecurrentState>,
        lengths: Option<&Tensor>,
    ) -> (Tensor, RecurrentState) {
        self.sweeps[0].weight_ih.pair(LAYER, 1, x, -1);
        let inputs = self.sweeps[0].weight_ih.size(1);
        let fits = x.rank() == 3 && x.size(2) == inputs;
        require!(LAYER, fits, "the input must be (batch, steps, {inputs}), not {}", x.shape());
        let (initial, valid) = (self.initial_state(initial, x.size(0)), valid_steps(x, lengths));

        let (mut x, mut states) = (masked(x.transpose(0, 1), valid.as_ref()), Vec::new());
        for layer in self.sweeps.chunks(self.options.directions) {
            let mut outputs = Vec::new();
            for (sweep, backwards) in layer.iter().zip([false, true]) {
                let start = initial.map(|all| all.index(states.len()));
                let (state, output) = sweep.run(self.cell, &x, valid.as_ref(), &start, backwards);
                states.push(state);
                outputs.push(output);
            }
            x = masked(Tensor::concatenate(&outputs, -1), valid.as_ref());
        }
        let hidden = Tensor::stack(states.iter().map(RecurrentState::hidden), 0);
        let cell = initial.cell.map(|_| Tensor::stack(states.iter().filter_map(RecurrentState::cell), 0));
        (x.transpose(0, 1), RecurrentState { hidden, cell })
    }

    #[track_caller]
    fn initial_state(&self, given: Option<&RecurrentState>, batch: usize) -> RecurrentState {
        let (weight, has_cell) = (&self.sweeps[0].weight_hh, self.cell == Cell::Lstm);
        let zeros = Tensor::zeros([self.sweeps.len(), batch, weight.size(1)], weight.dtype());
        let Some(state) = given else { return RecurrentState { cell: has_cell.then(|| zeros.clone()), hidden: zeros } };
        require!(LAYER, state.cell.is_some() == has_cell, "the state of an LSTM has a cell, and that of others none");
        for part in state.leaves() {
            require!(LAYER, part.has_same_shape(&zeros), "the state must be {}, not {}", zeros.shape(), part.shape());
        }
        state.clone()
    }
}

/// The paths are PyTorch's, such as `weight_ih_l0_reverse`.
impl Tree for Recurrent {
    fn visit<'tree>(&'tree self, visitor: &mut Visitor<'_, 'tree>) {
        visitor.fixed("cell", &self.cell);
        visitor.fixed("options", &self.options);
        for (layer, sweeps) in self.sweeps.chunks(self.options.directions).enumerate() {
            for (sweep, suffix) in sweeps.iter().zip(["", "_reverse"]) {
                sweep.for_each(|name, leaf| visitor.field(format_args!("{name}_l{layer}{suffix}"), leaf));
            }
        }
    }

    fn for_each_mut<'tree>(&'tree mut self, action: &mut dyn FnMut(&'tree mut Tensor)) {
        self.sweeps.for_each_mut(action);
    }
}

/// The weights of one layer in one direction: from the input, and from the hidden state.
#[derive(Clone, Debug, Tree)]
struct Sweep {
    weight_ih: Tensor,
    weight_hh: Tensor,
    bias_ih: Tensor,
    bias_hh: Tensor,
}

impl Sweep {
    fn new(key: &Key, cell: Cell, inputs: usize, hidden: usize) -> Sweep {
        let rows = match cell {
            Cell::Tanh | Cell::Relu => hidden,
            Cell::Gru => 3 * hidden,
            Cell::Lstm => 4 * hidden,
        };
        let (init, keys) = (Init::Uniform((hidden as f64).sqrt().recip()), key.split::<4>());
        Sweep {
            weight_ih: init.draw(&keys[0], [rows, inputs]),
            weight_hh: init.draw(&keys[1], [rows, hidden]),
            bias_ih: init.draw(&keys[2], [rows]),
            bias_hh: init.draw(&keys[3], [rows]),
        }
    }

    /// From `(steps, batch, inputs)` to the last state and each step's hidden one.
    fn run(
        &self,
        cell: Cell,
        x: &Tensor,
        valid: Option<&Tensor>,
        initial: &RecurrentState,
        backwards: bool,
    ) -> (RecurrentState, Tensor) {
        // What does not depend on the state is one product for all steps. A GRU gates its second bias.
        let bias = if cell == Cell::Gru { self.bias_ih.clone() } else { &self.bias_ih + &self.bias_hh };
        let projected = x.contract(LAYER, &self.weight_ih, 0, 1) + bias;
        let step = |state: &RecurrentState, (input, valid): &(Tensor, Option<Tensor>)| {
            let mut next = self.step(cell, input, state);
            if let Some(valid) = valid {
                next.hidden = valid.select(&next.hidden, &state.hidden);
                next.cell = next.cell.zip(state.cell()).map(|(next, kept)| valid.select(next, kept));
            }
            let output = next.hidden.clone();
            (next, output)
        };
        let (initial, sequence) = (initial.map(|part| part.cast(projected.dtype())), (projected, valid.cloned()));
        if backwards { scan_reverse(&initial, &sequence, step) } else { scan(&initial, &sequence, step) }
    }

    fn step(&self, cell: Cell, input: &Tensor, state: &RecurrentState) -> RecurrentState {
        let recurrent = state.hidden.contract(LAYER, &self.weight_hh, 0, 1);
        let (hidden, cell) = match cell {
            Cell::Tanh => ((input + recurrent).tanh(), None),
            Cell::Relu => ((input + recurrent).relu(), None),
            Cell::Gru => {
                let [reset_x, update_x, candidate_x] = input.chunk(-1);
                let [reset_h, update_h, candidate_h] = (recurrent + &self.bias_hh).chunk(-1);
                let (reset, update) = ((reset_x + reset_h).sigmoid(), (update_x + update_h).sigmoid());
                let candidate = (candidate_x + reset * candidate_h).tanh();
                (&candidate + update * (&state.hidden - &candidate), None)
            }
            Cell::Lstm => {
                let [admit, forget, candidate, output] = (input + recurrent).chunk(-1);
                let memory = state.cell().expect("an LSTM's state has a cell");
                let memory = forget.sigmoid() * memory + admit.sigmoid() * candidate.tanh();
                (output.sigmoid() * memory.tanh(), Some(memory))
            }
        };
        RecurrentState { hidden, cell }
    }
}

/// Bools of `(steps, batch, 1)` that say which steps of `x` lie within their sequence.
#[track_caller]
fn valid_steps(x: &Tensor, lengths: Option<&Tensor>) -> Option<Tensor> {
    let (lengths, batch, steps) = (lengths?, x.size(0), x.size(1));
    let fits = lengths.dtype().is_integer() && lengths.has_shape([batch]);
    require!(LAYER, fits, "the lengths must be integers of ({batch}), not {}", lengths.ty());
    Some(Tensor::arange(steps, DType::I64).unsqueeze(1).lt(lengths.cast(DType::I64)).unsqueeze(-1))
}

/// Zeros in place of the padding, which might otherwise put a NaN into the weights' gradients.
fn masked(x: Tensor, valid: Option<&Tensor>) -> Tensor {
    valid.into_iter().fold(x, |x, valid| valid.select(&x, x.literal(0.0)))
}
