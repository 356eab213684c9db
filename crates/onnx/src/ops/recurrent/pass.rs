//! What recurrent layers share: directions, layouts, biases, first states and the lengths of sequences.

use einloom::{DType, Tensor, scan, scan_reverse};

use crate::evaluate::Call;
use crate::fault::require;
use crate::ops::fused::Activation;
use crate::ops::wide;

/// One direction of a layer.
pub(in crate::ops) struct Pass<'a> {
    call: &'a Call<'a>,
    /// The [wide] input, of `(steps, batch, inputs)`.
    pub x: Tensor,
    /// Which of how many passes it is.
    index: usize,
    count: usize,
    is_backward: bool,
}

/// A layer's outputs, from what [`Pass::run`] gives for each direction with its activations.
pub(super) fn in_each_direction<const COUNT: usize>(
    call: &Call,
    defaults: [&str; COUNT],
    run: impl Fn(&Pass, [Activation; COUNT]) -> Vec<Tensor>,
) -> Vec<Tensor> {
    let choices: [(_, &[bool]); 3] = [("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let (x, directions) = (call.input(0), call.choice("direction", &choices));
    require!(x.rank() == 3 && x.dtype().is_float(), "the input must be floats with three axes, not {}", x.ty());
    let count = directions.len();
    let names = call.or("activations", defaults.repeat(count));
    require!(names.len() >= COUNT * count, "`activations` must name {COUNT} for each direction, not {names:?}");
    let [mut alphas, mut betas] =
        ["activation_alpha", "activation_beta"].map(|name| call.or(name, Vec::<f64>::new()).into_iter());
    let passes = Vec::from_iter(directions.iter().enumerate().map(|(index, &is_backward)| {
        let activations =
            std::array::from_fn(|at| Activation::named(names[index * COUNT + at], &mut alphas, &mut betas));
        run(&Pass { call, x: batch_second(call, x), index, count, is_backward }, activations)
    }));
    let joined = |output: usize| {
        let stacked = Tensor::stack(passes.iter().map(|results| &results[output]), -3).cast(x.dtype());
        if call.or("layout", false) { stacked.moveaxis(-2, 0) } else { stacked }
    };
    (0..passes[0].len()).map(joined).collect()
}

fn batch_second(call: &Call, input: &Tensor) -> Tensor {
    if call.or("layout", false) { wide(input).transpose(0, 1) } else { wide(input) }
}

impl Pass<'_> {
    /// This direction's part of an input that has one for each.
    pub fn own(&self, all: &Tensor) -> Tensor {
        require!(all.size(0) == self.count, "{} must start with the number of directions, {}", all.shape(), self.count);
        all.narrow(0, self.index, 1).squeeze(0)
    }

    /// The biases that go with `W` and with `R`.
    pub(super) fn biases(&self) -> Option<[Tensor; 2]> {
        self.call.optional(3).map(|all| wide(&self.own(all)).chunk(-1))
    }

    /// What does not depend on the state, as one product for all steps, with both biases.
    pub(super) fn projected(&self, times_w: impl Fn(&Tensor) -> Tensor) -> Tensor {
        self.biases().into_iter().fold(times_w(&self.x), |product, [first, second]| product + (first + second))
    }

    pub(super) fn clipped(&self, sum: Tensor) -> Tensor {
        self.call.get::<f64>("clip").into_iter().fold(sum, |sum, limit| sum.clamp(-limit, limit))
    }

    /// The hidden state after each step, and then the parts of the last state, of which the hidden one is the first.
    /// The `inputs` are `(steps, batch, gates * hidden)`.
    pub(super) fn run<const PARTS: usize>(
        &self,
        gates: usize,
        inputs: &Tensor,
        step: impl Fn(&Tensor, &[Tensor; PARTS]) -> [Tensor; PARTS],
    ) -> Vec<Tensor> {
        let (rows, size) = (inputs.size(-1), self.call.or("hidden_size", inputs.size(-1) / gates));
        require!(rows == gates * size, "weights for {rows} outputs do not make {gates} gates of {size}");
        let first = std::array::from_fn(|part| self.first_state(5 + part, size).cast(inputs.dtype()));
        let advance = |state: &[Tensor; PARTS], (input, is_valid): &(Tensor, Option<Tensor>)| {
            let next = step(input, state);
            let output = zero_unless(is_valid.as_ref(), &next[0]);
            let kept = |part: usize| is_valid.iter().fold(next[part].clone(), |next, it| it.select(next, &state[part]));
            (std::array::from_fn(kept), output)
        };
        let is_valid = self.valid_steps();
        // What padding holds must not reach a gradient.
        let sequence = (zero_unless(is_valid.as_ref(), inputs), is_valid.clone());
        let (last, outputs) =
            if self.is_backward { scan_reverse(&first, &sequence, advance) } else { scan(&first, &sequence, advance) };
        // As in ONNX Runtime, a sequence of no steps ends in zeros rather than in its first state.
        let has_steps = is_valid.map(|is_valid| is_valid.any(0));
        [outputs].into_iter().chain(last.iter().map(|part| zero_unless(has_steps.as_ref(), part))).collect()
    }

    fn first_state(&self, input: usize, size: usize) -> Tensor {
        let shape = [self.x.size(1), size];
        let Some(all) = self.call.optional(input) else { return Tensor::zeros(shape, self.x.dtype()) };
        let own = self.own(&batch_second(self.call, all));
        require!(
            own.has_shape(shape),
            "a first state of {} does not suit a batch and a size of {shape:?}",
            all.shape()
        );
        own
    }

    /// Bools of `(steps, batch, 1)` that say which steps lie within their sequence.
    fn valid_steps(&self) -> Option<Tensor> {
        let (lengths, steps, batch) = (self.call.optional(4)?, self.x.size(0), self.x.size(1));
        require!(lengths.has_shape([batch]), "`sequence_lens` must be of ({batch}), not {}", lengths.shape());
        let lengths = lengths.within("the length of a sequence", 0..=steps as i64).cast(DType::I64);
        Some(Tensor::arange(steps, DType::I64).unsqueeze(1).lt(lengths).unsqueeze(-1))
    }
}

fn zero_unless(holds: Option<&Tensor>, x: &Tensor) -> Tensor {
    holds.map_or_else(|| x.clone(), |holds| holds.select(x, 0))
}
