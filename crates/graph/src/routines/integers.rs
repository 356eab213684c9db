//! The ops that put lines of integers in order.

use std::error::Error;
use std::sync::Arc;

use einloom_core::{Array, ArrayType, DType};
use einloom_routines::Routine;

use crate::{CustomOp, CustomRoutine, Op};

/// What is made of `i32` or `i64` keys along their last axis.
#[derive(Clone, Copy)]
pub(crate) enum Ordering {
    /// The keys of one operand, from the least.
    Ascending,
    /// The `i32` positions of so many of the least. Later operands break ties, and then positions do.
    Ranking(usize),
}

impl Ordering {
    pub fn op(self) -> Op {
        Op::Custom(CustomRoutine(Arc::new(self)))
    }

    pub fn prepare(self, keys: &[&ArrayType]) -> Routine {
        match self {
            Ordering::Ascending => Routine::ascending(keys[0]),
            Ordering::Ranking(count) => Routine::ranking(keys, count),
        }
    }
}

impl CustomOp for Ordering {
    fn name(&self) -> &str {
        match self {
            Ordering::Ascending => "ascending",
            Ordering::Ranking(_) => "ranking",
        }
    }

    fn result_types(&self, operands: &[&ArrayType]) -> Result<Vec<ArrayType>, String> {
        let lines = &operands[0].shape[..operands[0].shape.rank() - 1];
        Ok(vec![match *self {
            Ordering::Ascending => operands[0].clone(),
            Ordering::Ranking(count) => ArrayType::new(DType::I32, [lines, &[count]].concat()),
        }])
    }

    fn run(&self, operands: &[Array]) -> Result<Vec<Array>, Box<dyn Error + Send + Sync>> {
        let keys = Vec::from_iter(operands.iter().map(Array::ty));
        Ok(self.prepare(&keys).apply(operands, &self.result_types(&keys)?)?)
    }
}
