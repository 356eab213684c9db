//! The op that gives the positions of the least integers of each line.

use std::error::Error;

use einloom_core::{Array, ArrayType, DType};
use einloom_routines::Routine;

use crate::CustomOp;

/// From `i32` or `i64` keys to the `i32` positions of the least `count` along the last axis, ties in their own order.
pub(crate) struct Ranking {
    pub count: usize,
}

impl CustomOp for Ranking {
    fn name(&self) -> &str {
        "ranking"
    }

    fn result_types(&self, operands: &[&ArrayType]) -> Result<Vec<ArrayType>, String> {
        let lines = &operands[0].shape[..operands[0].shape.rank() - 1];
        Ok(vec![ArrayType::new(DType::I32, [lines, &[self.count]].concat())])
    }

    fn run(&self, operands: &[Array]) -> Result<Vec<Array>, Box<dyn Error + Send + Sync>> {
        let (keys, types) = (operands[0].ty(), self.result_types(&[operands[0].ty()])?);
        Ok(Routine::ranking(keys, self.count).apply(operands, &types)?)
    }
}
