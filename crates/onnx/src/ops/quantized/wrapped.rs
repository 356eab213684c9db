//! The `QLinear` ops that decode their inputs, apply an op on floats, and encode its result.

use einloom::{DType, Tensor, keep};

use super::coded::{Coded, aligned, nearest};
use crate::evaluate::Call;
use crate::fault::require;
use crate::ops::axes_from;
use crate::ops::pooling::average_pool;
use crate::ops::shapes::as_matrix;

/// Where `QLinearConcat` has its scales: that of the result, and then one in each three inputs. Scalars are no weights in
/// any case, so the list need not be complete.
pub(super) const CONCAT_SCALES: [usize; 9] = [0, 3, 6, 9, 12, 15, 18, 21, 24];

pub(super) fn binary(call: &Call, op: fn(Tensor, Tensor) -> Tensor) -> Tensor {
    encoded(call, &op(Coded::at(call, 0).real(), Coded::at(call, 3).real()), 6, call.input(0).dtype())
}

pub(super) fn sigmoid(call: &Call) -> Tensor {
    unary(call, Tensor::sigmoid)
}

pub(super) fn leaky_relu(call: &Call) -> Tensor {
    unary(call, |x| x.leaky_relu(call.or("alpha", 0.01)))
}

pub(super) fn softmax(call: &Call) -> Tensor {
    unary(call, |x| match call.required::<i64>("opset") {
        13.. => x.softmax(call.axis(-1)),
        _ => as_matrix(x, call.axis(-1)).softmax(1).reshape(x.shape()),
    })
}

pub(super) fn pool(call: &Call) -> Tensor {
    over_image(call, |x| average_pool(call, x))
}

pub(super) fn global_pool(call: &Call) -> Tensor {
    over_image(call, |x| x.mean(keep(&axes_from(2, x)[..])))
}

pub(super) fn select(call: &Call) -> Tensor {
    let chosen = call.input(0).select(Coded::at(call, 1).real(), Coded::at(call, 4).real());
    encoded(call, &chosen, 7, call.input(1).dtype())
}

pub(super) fn concatenate(call: &Call) -> Tensor {
    let count = call.variadic().len();
    require!(count > 2 && count % 3 == 2, "each part must come with a scale and a zero point");
    let parts = (2..count).step_by(3).map(|at| encoded(call, &Coded::at(call, at).real(), 0, call.input(at).dtype()));
    Tensor::concatenate(Vec::from_iter(parts), call.required("axis"))
}

fn over_image(call: &Call, op: impl Fn(&Tensor) -> Tensor) -> Tensor {
    unary(call, |x| if call.or("channels_last", false) { op(&x.moveaxis(-1, 1)).moveaxis(1, -1) } else { op(x) })
}

fn unary(call: &Call, op: impl Fn(&Tensor) -> Tensor) -> Tensor {
    encoded(call, &op(&Coded::at(call, 0).real()), 3, call.input(0).dtype())
}

/// The codes of `real` for the scale at this position, and the zero point after it. Without one, they are of `dtype`.
fn encoded(call: &Call, real: &Tensor, position: usize, dtype: DType) -> Tensor {
    let zero = call.optional(position + 1).cloned().unwrap_or_else(|| Tensor::zeros([], dtype));
    nearest(&(real / aligned(call.input(position), real)), &aligned(&zero, real))
}
