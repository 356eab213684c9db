//! What takes the place of state that a failed program left half written.

use std::error::Error;
use std::sync::Arc;

use einloom_core::{Array, ArrayType};
use einloom_graph::{CustomOp, CustomRoutine, Op};

use super::Tensor;

impl Tensor {
    /// A tensor of this one's type, which fails wherever its value is needed, and names the `cause`.
    pub(crate) fn lost(&self, cause: &crate::Error) -> Tensor {
        let op = Op::Custom(CustomRoutine(Arc::new(Lost { ty: self.ty().clone(), cause: cause.to_string() })));
        Tensor::apply_many(op, &[]).expect("it takes no operands").remove(0)
    }
}

struct Lost {
    ty: ArrayType,
    cause: String,
}

impl CustomOp for Lost {
    fn name(&self) -> &str {
        "update"
    }

    fn result_types(&self, _: &[&ArrayType]) -> Result<Vec<ArrayType>, String> {
        Ok(vec![self.ty.clone()])
    }

    fn run(&self, _: &[Array]) -> Result<Vec<Array>, Box<dyn Error + Send + Sync>> {
        let Lost { ty, cause } = self;
        Err(format!("this state of {ty} is lost, since a call failed while it was writing it: {cause}").into())
    }
}
