//! A call of a routine that the compiler cannot see into.

use einloom_core::{Array, ArrayType};
use einloom_graph::{Op, evaluate};
use einloom_loops::{ArrayId, BufferId, Plan};

use crate::RuntimeError;

pub(super) struct Call {
    op: Op,
    operands: Vec<(ArrayType, BufferId)>,
    results: Vec<(ArrayType, BufferId)>,
}

impl Call {
    pub fn new(op: Op, operands: &[ArrayId], results: &[ArrayId], plan: &Plan) -> Call {
        let [operands, results] =
            [operands, results].map(|arrays| arrays.iter().map(|array| plan.arrays[array.0].clone()).collect());
        Call { op, operands, results }
    }

    /// # Safety
    /// `buffers` point to those of the plan, and no kernel is running on them.
    pub unsafe fn run(&self, buffers: &[*mut u8]) -> Result<(), RuntimeError> {
        let read = |(ty, buffer): &(ArrayType, BufferId)| {
            // SAFETY: the array's buffer holds that many initialised bytes.
            Array::from_bytes(ty.clone(), unsafe { std::slice::from_raw_parts(buffers[buffer.0], ty.bytes()) })
        };
        let values = evaluate(&self.op, &self.operands.iter().map(read).collect::<Result<Vec<_>, _>>()?)?;
        for ((ty, buffer), value) in self.results.iter().zip(values) {
            assert_eq!(value.ty(), ty, "{} changed its mind about a result's type", self.op.name());
            let value = value.to_contiguous()?;
            let bytes = value.contiguous_bytes()?.expect("the array is contiguous");
            // SAFETY: the result's buffer is of this type, and the plan's to write.
            unsafe { buffers[buffer.0].copy_from(bytes.as_ptr(), bytes.len()) };
        }
        Ok(())
    }
}
