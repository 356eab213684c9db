//! Lower triangles over the steps of a chunk. No row of a result reads a later one, even if that is not finite.

use einloom_graph::Part;

use crate::{DType, Tensor, custom_jvp};

/// The product of lower triangles with matrices. Their leading axes broadcast.
pub fn lower_times(lower: &Tensor, x: &Tensor) -> Tensor {
    let leading = Tensor::broadcast_all([&lower.narrow(-1, 0, 0), &x.narrow(-1, 0, 0)])[0].shape().to_vec();
    let [lower, x] = [lower, x].map(|it| it.broadcast_to([&leading[..leading.len() - 1], &[it.size(-1)]].concat()));
    lower.contract_sparse("matmul", &x, x.rank() - 2, x.rank() - 2, Some(Part::Left))
}

/// The `y` with `y = x + feedback y`, where only what lies below the diagonal of `feedback` counts.
pub fn substituted(feedback: &Tensor, x: &Tensor) -> Tensor {
    let inverse = custom_jvp(unrolled, |_, inverse, change| inverse.matmul(change).matmul(inverse));
    lower_times(&inverse(&feedback.tril(-1)), x)
}

/// The inverse of one less `feedback`, by passing each row on to those below it.
fn unrolled(feedback: &Tensor) -> Tensor {
    let steps = feedback.size(-1);
    let rows = Tensor::arange(steps, DType::I32).unsqueeze(1);
    (1..steps - 1).fold(feedback + Tensor::eye(steps, feedback.dtype()), |inverse, step| {
        let passed = feedback.narrow(-1, step, 1) * inverse.narrow(-2, step, 1);
        inverse + (rows.gt(step as i32) & rows.t().lt(step as i32)).select(passed, 0)
    })
}
