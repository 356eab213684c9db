//! Optimisers and schedules.
//!
//! An [`Optimizer`] does what all of them share, and its [`Rule`] is the maths for one parameter. [`Sgd`], [`Adam`] and
//! the rest name an optimiser with each of the built-in [`rules`].
//!
//! ```
//! # use einloom::prelude::*;
//! use einloom::optim::{AdamW, Schedule};
//!
//! let mut model = Linear::new(&Key::new(0), 3, 2);
//! let mut optimizer = AdamW::new(&model, 1e-3)
//!     .weight_decay(0.1)
//!     .decay_where(|parameter| parameter.shape().rank() > 1)
//!     .clip_norm(1.0)
//!     .schedule(Schedule::warm_up(100).then(Schedule::cosine(900, 0.1)));
//!
//! let x = Tensor::ones([4, 3], DType::F32);
//! let gradients = grad(|model: &Linear| model.forward(&x).square().mean(..))(&model);
//! optimizer.update(&mut model, &gradients);
//! assert_eq!(optimizer.steps().item::<i32>()?, 1);
//! # Ok::<(), einloom::Error>(())
//! ```

mod accumulation;
mod clipping;
mod loss_scale;
mod optimizer;
pub(crate) mod parallel;
mod parameters;
mod rule;
pub mod rules;
mod schedule;

pub use self::clipping::global_norm;
pub use self::loss_scale::LossScale;
pub use self::optimizer::Optimizer;
pub use self::parameters::Parameter;
pub use self::rule::{Decay, Rule, Step, flushed};
pub use self::schedule::Schedule;
use crate::error::require;

/// Stochastic gradient descent, with or without momentum.
pub type Sgd = Optimizer<rules::Sgd>;

/// The Adam of Kingma and Ba. Its weight decay is [coupled](Decay::Coupled).
pub type Adam = Optimizer<rules::Adam<false>>;

/// The AdamW of Loshchilov and Hutter: Adam with [decoupled](Decay::Decoupled) weight decay.
pub type AdamW = Optimizer<rules::Adam<true>>;

/// The RMSProp of Tieleman and Hinton.
pub type RmsProp = Optimizer<rules::RmsProp>;

/// The Lion of Chen and others, which moves every weight by the same amount.
pub type Lion = Optimizer<rules::Lion>;

/// The Muon of Jordan and others for matrices, and AdamW for the other parameters.
pub type Muon = Optimizer<rules::Muon>;

/// An option's value, which must be finite and not negative.
#[track_caller]
fn magnitude(option: &str, value: f64) -> f64 {
    require!(option, value.is_finite() && value >= 0.0, "{value} is not a finite number of at least 0");
    value
}

/// An option's value, which is the share of a running mean that each step keeps.
#[track_caller]
fn share(option: &str, value: f64) -> f64 {
    require!(option, (0.0..1.0).contains(&value), "{value} is not at least 0 and below 1");
    value
}
