//! What the recurrences ask of their operands.

use crate::error::{misuse, require};
use crate::{DType, Shape, Tensor};

/// Checks an op's operands in turn, and gathers the leading axes and the dtype of its state.
pub struct Fit {
    op: &'static str,
    batch: Shape,
    dtype: DType,
}

impl Fit {
    pub fn new(op: &'static str) -> Fit {
        Fit { op, batch: Shape::scalar(), dtype: DType::F32 }
    }

    /// The last two extents of `x`, of which `fits` must hold. `due` describes them.
    #[track_caller]
    pub fn operand(&mut self, name: &str, x: &Tensor, fits: impl Fn([usize; 2]) -> bool, due: &str) -> [usize; 2] {
        let Fit { op, batch, dtype } = self;
        require!(op, x.dtype().is_float(), "the {name} must be real floats, not {}", x.ty());
        let Some((leading, &last)) = x.shape().split_last_chunk().filter(|&(_, &last)| fits(last)) else {
            misuse(op, format_args!("the {name} must be {due}, not {}", x.shape()));
        };
        let Ok(wider) = batch.broadcast(&leading.into()) else {
            misuse(op, format_args!("the leading axes of the {name}, of {}, do not broadcast with {batch}", x.shape()));
        };
        (*batch, *dtype) = (wider, if x.dtype() == DType::F64 { DType::F64 } else { *dtype });
        last
    }

    /// Checks what all the recurrences of attention's kind take, and gives the steps, the features and the outputs.
    #[track_caller]
    pub fn attention(&mut self, [queries, keys, values, log_decays]: [&Tensor; 4]) -> [usize; 3] {
        let [steps, features] = self.operand("keys", keys, |_| true, "(..., steps, features)");
        self.exactly("queries", queries, [steps, features]);
        let [_, outputs] =
            self.operand("values", values, |[rows, _]| rows == steps, &format!("(..., {steps}, outputs)"));
        let decays_fit = |last| last == [steps, features] || last == [steps, 1];
        self.operand("log decays", log_decays, decays_fit, &format!("(..., {steps}, {features} or 1)"));
        [steps, features, outputs]
    }

    #[track_caller]
    pub fn exactly(&mut self, name: &str, x: &Tensor, [rows, columns]: [usize; 2]) {
        self.operand(name, x, |last| last == [rows, columns], &format!("(..., {rows}, {columns})"));
    }

    /// The state to start from.
    #[track_caller]
    pub fn state(mut self, initial: Option<&Tensor>, [rows, columns]: [usize; 2]) -> Tensor {
        let initial = initial.cloned().unwrap_or_else(|| Tensor::zeros([rows, columns], self.dtype));
        self.exactly("state", &initial, [rows, columns]);
        initial.cast(self.dtype).broadcast_to([&self.batch[..], &[rows, columns]].concat())
    }
}
