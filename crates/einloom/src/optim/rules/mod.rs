//! The built-in rules. Their options are set through their optimisers, such as [`Adam`](super::Adam).

// The names of the states' fields are those of the tensors in checkpoints.
mod adam;
mod lion;
mod muon;
mod rms_prop;
mod sgd;

pub use self::adam::Adam;
pub use self::lion::Lion;
pub use self::muon::Muon;
pub use self::rms_prop::RmsProp;
pub use self::sgd::Sgd;
use super::flushed;
use crate::Tensor;

/// `keep` parts of a running mean, and the rest of a new value.
fn blend(keep: f64, mean: &Tensor, new: &Tensor) -> Tensor {
    flushed(&(keep * mean + (1.0 - keep) * new))
}

/// `keep` parts of a velocity, and all of a new push.
fn accelerate(keep: f64, velocity: &Tensor, push: &Tensor) -> Tensor {
    flushed(&(keep * velocity + push))
}
