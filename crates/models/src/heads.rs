//! Cuts features into the heads of attention, and joins them again.

use einloom::Tensor;

/// From `(batch, steps, heads * features)` to `(batch, heads, steps, features)`.
pub fn split(x: &Tensor, features: usize) -> Tensor {
    x.reshape([x.size(0), x.size(1), x.size(2) / features, features]).transpose(1, 2)
}

/// The inverse of [`split`].
pub fn join(x: &Tensor) -> Tensor {
    x.transpose(1, 2).flatten(2)
}
