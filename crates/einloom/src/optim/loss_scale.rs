//! Keeps small gradients from vanishing in `f16`.

use super::optimizer::untracked;
use super::parameters::pick;
use super::{Optimizer, Rule};
use crate::error::{CallerLine, misuse, require};
use crate::tree::trained;
use crate::{Tensor, Tree, while_loop};

/// The scale stays among the normal numbers of `f32`, and so does its reciprocal.
const WIDEST: f64 = (1_u128 << 100) as f64;

/// A factor on the loss that is as large as the gradients can bear. Where one overflows, the step is skipped and the factor
/// halves; after enough steps without that, it doubles. It is a [`Tree`], to be kept and saved beside the optimiser.
///
/// ```
/// # use einloom::prelude::*;
/// use einloom::optim::LossScale;
///
/// let mut model = Linear::new(&Key::new(0), 3, 2).map(|weight| weight.cast(DType::F16));
/// let (mut adam, mut scale, x) = (Adam::new(&model, 1e-3), LossScale::new(), Tensor::ones([4, 3], DType::F16));
/// for _ in 0..5 {
///     let gradients = grad(|model: &Linear| scale.scaled(&model.forward(&x).square().mean(..)))(&model);
///     scale.update(&mut adam, &mut model, &gradients);
/// }
/// assert!(scale.factor().item::<f32>()? < 65536.0 && adam.steps().item::<i32>()? > 0);
/// # Ok::<(), einloom::Error>(())
/// ```
#[derive(Clone, Debug, Tree)]
#[doc(alias = "GradScaler", alias = "DynamicScale")]
pub struct LossScale {
    #[tree(state)]
    factor: Tensor,
    /// The steps since the factor last changed.
    #[tree(state)]
    steady: Tensor,
    #[tree(static)]
    patience: i32,
}

impl Default for LossScale {
    fn default() -> LossScale {
        LossScale { factor: Tensor::scalar(65536.0_f32), steady: Tensor::scalar(0), patience: 2000 }
    }
}

impl LossScale {
    /// A factor of 65,536, which doubles after 2,000 good steps, as PyTorch's does.
    pub fn new() -> LossScale {
        LossScale::default()
    }

    /// Starts from this factor. A power of two changes no digit.
    #[track_caller]
    pub fn starting_at(self, factor: f64) -> LossScale {
        require!(
            "LossScale",
            (WIDEST.recip()..=WIDEST).contains(&factor),
            "a factor must be from 2^-100 to 2^100, not {factor}"
        );
        LossScale { factor: Tensor::scalar(factor as f32), ..self }
    }

    /// Doubles the factor after so many good steps in a row.
    #[track_caller]
    pub fn growing_after(self, steps: usize) -> LossScale {
        let Ok(patience @ 1..) = i32::try_from(steps) else {
            misuse("LossScale", format_args!("it can wait from 1 to {} steps, not {steps}", i32::MAX));
        };
        LossScale { patience, ..self }
    }

    /// The factor, as an `f32` scalar.
    pub fn factor(&self) -> &Tensor {
        &self.factor
    }

    /// The loss times the factor, in at least `f32`. This is what to differentiate.
    #[track_caller]
    pub fn scaled(&self, loss: &Tensor) -> Tensor {
        loss.widened().0 * self.factor.detach()
    }

    /// The gradients of the loss itself, in at least `f32`, from those of the [`scaled`](Self::scaled) one.
    pub fn unscaled<M: Tree>(&self, gradients: &M) -> M {
        gradients.map(|leaf| if leaf.dtype().is_float() { leaf.widened().0 / &self.factor } else { leaf.clone() })
    }

    /// Lets `optimizer` [update](Optimizer::update) `model`, given the gradients of the [`scaled`](Self::scaled) loss, unless
    /// one of them is not finite, and adjusts the factor. It gives a bool that says whether there was an update.
    ///
    /// Among ranks, take the mean of the gradients first, so that all of them skip the same steps.
    #[track_caller]
    pub fn update<R: Rule, M: Tree>(&mut self, optimizer: &mut Optimizer<R>, model: &mut M, gradients: &M) -> Tensor {
        let (_line, gradients) = (CallerLine::hold(), self.unscaled(&gradients.map(untracked)));
        let leaves = pick(gradients.leaves(), &trained(model));
        let is_good = leaves.into_iter().fold(Tensor::scalar(true), |all, leaf| all & leaf.is_finite().all(..));

        // It runs once or not at all. A loop works in place, where a branch would copy.
        let step = |(optimizer, model, _): &(Optimizer<R>, M, Tensor)| {
            let (mut optimizer, mut model) = (optimizer.clone(), model.clone());
            optimizer.update(&mut model, &gradients);
            (optimizer, model, Tensor::scalar(false))
        };
        let carry = (optimizer.clone(), model.map(untracked), is_good.clone());
        (*optimizer, *model, _) = while_loop(&carry, |(.., is_due)| is_due.clone(), step);

        let steady = is_good.select(&self.steady + 1, 0);
        let grows = steady.ge(self.patience);
        let factor = is_good.select(grows.select(&self.factor * 2, &self.factor), &self.factor / 2);
        (self.factor, self.steady) = (factor.clamp(WIDEST.recip(), WIDEST), grows.select(0, steady));
        is_good
    }
}
