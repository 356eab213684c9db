//! What every optimiser does around its rule.

use std::sync::Arc;

use super::accumulation::Accumulator;
use super::clipping::Clipping;
use super::parameters::{PerParameter, pick};
use super::{Decay, Parameter, Rule, Schedule, Step, magnitude};
use crate::distributed::Group;
use crate::error::{CallerLine, OrMisuse, misuse, require};
use crate::tensor::open::check_inferred;
use crate::tree::{Structure, trained};
use crate::{Shape, Tensor, Tree, while_loop};

/// An optimiser for one model. It is a [`Tree`], so [`jit_mut`](crate::jit_mut) updates it in place, and a
/// [`Checkpoint`](crate::io::Checkpoint) saves it.
///
/// Its state is at least `f32`. It also keeps an `f32` *master* copy of each 16-bit weight, in which steps that are
/// too small for the weight itself add up.
// The fields' names are those of the tensors in checkpoints.
#[derive(Clone, Debug, Tree)]
pub struct Optimizer<R: Rule> {
    #[tree(state)]
    rate: Tensor,
    #[tree(state)]
    steps: Tensor,
    #[tree(state)]
    state: PerParameter<R::State>,
    #[tree(state)]
    master: PerParameter<Option<Tensor>>,
    #[tree(state)]
    accumulated: Option<Accumulator>,
    #[tree(static)]
    rule: R,
    // These two are shared, since each jitted call clones the static fields.
    #[tree(static)]
    parameters: Arc<Vec<Parameter>>,
    #[tree(static)]
    options: Arc<Options>,
}

#[derive(Clone, Debug, PartialEq)]
struct Options {
    schedule: Schedule,
    clipping: Clipping,
    decay: f64,
    /// For each parameter, whether it decays.
    decays: Vec<bool>,
}

impl<R: Rule> Optimizer<R> {
    /// An optimiser that moves the trained leaves of `model` by `rule`, with no decay, clipping or schedule.
    #[track_caller]
    pub fn with_rule(model: &impl Tree, rate: f64, rule: R) -> Self {
        check_inferred(model).or_misuse("Optimizer");
        let parameters = Arc::new(Parameter::of(model));
        for parameter in parameters.iter() {
            require!("Optimizer", parameter.dtype().is_float(), "{parameter} is complex: train its two parts");
        }
        let decays = vec![true; parameters.len()];
        let master = |parameter: &Parameter| Some(parameter.zeros()).filter(|wide| wide.dtype() != parameter.dtype());
        Optimizer {
            rate: Tensor::scalar(magnitude("rate", rate) as f32),
            steps: Tensor::scalar(0),
            state: PerParameter::new(&parameters, |parameter| rule.state(parameter)),
            master: PerParameter::new(&parameters, master),
            accumulated: None,
            rule,
            parameters,
            options: Arc::new(Options {
                schedule: Schedule::constant(),
                clipping: Clipping::default(),
                decay: 0.0,
                decays,
            }),
        }
    }

    /// Multiplies the rate by a factor that depends on the number of steps so far.
    pub fn schedule(mut self, schedule: Schedule) -> Self {
        self.options_mut().schedule = schedule;
        self
    }

    /// Sets the strength of weight decay, which acts in the rule's [way](Decay).
    #[track_caller]
    pub fn weight_decay(mut self, decay: f64) -> Self {
        self.options_mut().decay = magnitude("weight_decay", decay);
        self
    }

    /// Limits weight decay to the parameters that `mask` holds for.
    pub fn decay_where(mut self, mask: impl FnMut(&Parameter) -> bool) -> Self {
        self.options_mut().decays = self.parameters.iter().map(mask).collect();
        self
    }

    /// Scales the gradients down wherever their [`global_norm`](super::global_norm) is above `limit`.
    #[track_caller]
    pub fn clip_norm(mut self, limit: f64) -> Self {
        self.options_mut().clipping.norm = Some(magnitude("clip_norm", limit));
        self
    }

    /// Moves each element of the gradients into `-limit..=limit`, before any [`clip_norm`](Self::clip_norm).
    #[track_caller]
    pub fn clip_value(mut self, limit: f64) -> Self {
        self.options_mut().clipping.value = Some(magnitude("clip_value", limit));
        self
    }

    /// Takes one step for this many calls of [`update`](Self::update), with the mean of their gradients. Such an
    /// update can itself be differentiated only in forward mode.
    #[track_caller]
    pub fn accumulate(self, calls: usize) -> Self {
        let Ok(calls @ 1..) = i32::try_from(calls) else {
            misuse("accumulate", format_args!("a step takes from 1 to {} calls, not {calls}", i32::MAX));
        };
        Optimizer { accumulated: (calls > 1).then(|| Accumulator::new(&self.parameters, calls)), ..self }
    }

    /// Changes the rate that the schedule multiplies, which compiles nothing again.
    #[track_caller]
    pub fn set_rate(&mut self, rate: f64) {
        self.rate = Tensor::scalar(magnitude("rate", rate) as f32);
    }

    /// The scheduled rate of the next step, as an `f32` scalar.
    pub fn rate(&self) -> Tensor {
        &self.rate * self.options.schedule.at(&self.steps)
    }

    /// The number of steps so far, as an `i32` scalar.
    pub fn steps(&self) -> &Tensor {
        &self.steps
    }

    /// Moves each trained leaf of `model` one step against its gradient.
    ///
    /// # Panics
    /// If the trained leaves are not those that the optimiser was made for, or the gradients do not fit them.
    #[track_caller]
    pub fn update<M: Tree>(&mut self, model: &mut M, gradients: &M) {
        let _line = CallerLine::hold();
        let (weights, gradients) = trained_leaves(&self.parameters, model, gradients);
        self.update_leaves(weights, gradients);
    }

    pub(super) fn update_leaves(&mut self, leaves: Vec<&mut Tensor>, gradients: Vec<&Tensor>) {
        let mut weights = Vec::from_iter(leaves.iter().map(|leaf| untracked(leaf)));
        let wide = |(gradient, weight): (&Tensor, &Tensor)| gradient.cast(weight.dtype().accumulator());
        let gradients = Vec::from_iter(gradients.into_iter().zip(&weights).map(wide));
        if let Some(mut accumulator) = self.accumulated.take() {
            accumulator.add(&gradients);
            let step = |(weights, optimizer, accumulator): &(Vec<Tensor>, Self, Accumulator)| {
                let mut stepped = optimizer.clone();
                (stepped.step(weights, accumulator.means()), stepped, accumulator.map(Tensor::zeros_like))
            };
            // It runs once or not at all. A loop works in place, where a branch would copy all that it leaves alone.
            let carry = (weights, self.clone(), accumulator);
            (weights, *self, accumulator) = while_loop(&carry, |(.., accumulator)| accumulator.is_full(), step);
            self.accumulated = Some(accumulator);
        } else {
            weights = self.step(&weights, gradients);
        }
        leaves.into_iter().zip(weights).for_each(|(leaf, weight)| *leaf = weight);
    }

    /// Takes a step, and gives the new weights.
    fn step(&mut self, weights: &[Tensor], gradients: Vec<Tensor>) -> Vec<Tensor> {
        let rate = self.rate();
        self.steps += 1;
        let gradients = self.options.clipping.apply(gradients);
        let moved = |(index, parameter): (usize, &Parameter)| {
            let (state, master) = (&mut self.state.values[index], &mut self.master.values[index]);
            let (weight, gradient) = (&at_full_precision(&weights[index], master.as_ref()), &gradients[index]);
            let decay = if self.options.decays[index] { self.options.decay } else { 0.0 };
            let (gradient, kept) = match R::DECAY {
                _ if decay == 0.0 => (gradient.clone(), weight.clone()),
                Decay::Coupled => (gradient + decay * weight, weight.clone()),
                Decay::Decoupled => (gradient.clone(), weight - decay * &rate * weight),
            };
            let step = Step { parameter, weight, gradient: &gradient, rate: &rate, count: &self.steps };
            let moved = kept - self.rule.descent(state, &step);
            require!("update", moved.ty() == weight.ty(), "the rule turns {parameter} into {}", moved.ty());
            if let Some(master) = master {
                *master = moved.clone();
            }
            moved.cast(parameter.dtype())
        };
        self.parameters.iter().enumerate().map(moved).collect()
    }

    pub(super) fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// The same optimiser for other parts of the same parameters, of which `sharers` have the rest. `cut` turns all the
    /// tensors that are kept for them into ones that start with the new parts' elements.
    pub(super) fn recut(
        &self,
        parameters: Vec<Parameter>,
        sharers: Option<&Group>,
        cut: impl FnOnce(&[Tensor]) -> Vec<Tensor>,
    ) -> Self {
        let mut new = Optimizer { parameters: parameters.into(), ..self.clone() };
        new.options_mut().clipping.sharers = sharers.cloned();
        let (mut leaves, mut sums) = (Vec::new(), new.accumulated.iter_mut().flat_map(|sums| &mut sums.sum.values));
        for ((parameter, state), master) in new.parameters.iter().zip(&mut new.state.values).zip(&mut new.master.values)
        {
            state.for_each_mut(&mut |leaf| leaves.push((leaf, parameter.shape())));
            leaves.extend(master.iter_mut().chain(sums.next()).map(|leaf| (leaf, parameter.shape())));
        }
        let cut = cut(&Vec::from_iter(leaves.iter().map(|(leaf, _)| Tensor::clone(leaf))));
        leaves.into_iter().zip(cut).for_each(|((leaf, shape), elements)| *leaf = leading(&elements, shape));
        new
    }

    /// Changes the rule's options. A parameter's state starts afresh only if the rule now needs another kind.
    pub(super) fn configured(mut self, change: impl FnOnce(&mut R)) -> Self {
        change(&mut self.rule);
        for (parameter, state) in self.parameters.iter().zip(&mut self.state.values) {
            let fresh = self.rule.state(parameter);
            if Structure::of(&fresh) != Structure::of(state) {
                *state = fresh;
            }
        }
        self
    }

    fn options_mut(&mut self) -> &mut Options {
        Arc::make_mut(&mut self.options)
    }
}

/// The trained leaves of a model and of its gradients, which must be those of the `expected` parameters.
#[track_caller]
pub(super) fn trained_leaves<'m, M: Tree>(
    expected: &[Parameter],
    model: &'m mut M,
    gradients: &'m M,
) -> (Vec<&'m mut Tensor>, Vec<&'m Tensor>) {
    let (trained, mut leaves) = (trained(model), Vec::new());
    require_fit(expected, &Parameter::among(model, &trained), &Parameter::among(gradients, &trained));
    model.for_each_mut(&mut |leaf| leaves.push(leaf));
    (pick(leaves, &trained), pick(gradients.leaves(), &trained))
}

/// A step's results would otherwise keep the history of every step alive, for a `backward` that never comes.
pub(super) fn untracked(leaf: &Tensor) -> Tensor {
    if leaf.is_tracked() { leaf.detach() } else { leaf.clone() }
}

/// As many of the first elements of `x` as fill `shape`.
pub(super) fn leading(x: &Tensor, shape: &Shape) -> Tensor {
    x.reshape([x.numel()]).narrow(0, 0, shape.numel()).reshape(shape)
}

#[track_caller]
fn require_fit(expected: &[Parameter], weights: &[Parameter], gradients: &[Parameter]) {
    let count = expected.len();
    require!("update", weights.len() == count, "the optimiser is for {count} parameters, not {}", weights.len());
    require!("update", gradients.len() == count, "{count} parameters have {} gradients", gradients.len());
    for ((expected, weight), gradient) in expected.iter().zip(weights).zip(gradients) {
        require!("update", weight == expected, "the optimiser is for {expected}, not {weight}");
        let fits = (gradient.path(), gradient.shape()) == (weight.path(), weight.shape());
        require!("update", fits, "the gradient of {weight} cannot be {gradient}");
    }
}

/// A master counts only where it still rounds to its weight, so whatever loads or edits the model is obeyed.
fn at_full_precision(weight: &Tensor, master: Option<&Tensor>) -> Tensor {
    master.map_or_else(|| weight.clone(), |master| master.cast(weight.dtype()).eq(weight).select(master, weight))
}
