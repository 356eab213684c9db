//! Checks the invariants that a [`Builder`](crate::Builder) is meant to keep.

use einloom_core::ArrayType;

use crate::{Instruction, Program, TypeError, ValueId};

impl Program {
    /// Checks, in regions too, that each value is defined once, before it is read, with the type that its rule gives.
    pub fn verify(&self) -> Result<(), TypeError> {
        let fault = |op: &str, rule: String| TypeError { op: op.into(), rule };
        let mut defined = vec![false; self.value_count()];
        define(&mut defined, self.inputs()).map_err(|rule| fault("input", rule))?;
        for Instruction { op, operands, results } in self.instructions() {
            let types =
                op.result_types(&self.defined_types(&defined, operands).map_err(|rule| fault(op.name(), rule))?)?;
            define(&mut defined, results).map_err(|rule| fault(op.name(), rule))?;
            if !results.iter().map(|&result| self.ty(result)).eq(&types) {
                return Err(fault(op.name(), format!("its results must be {types:?}")));
            }
            op.regions().into_iter().try_for_each(|region| region.verify())?;
        }
        self.defined_types(&defined, self.outputs()).map(drop).map_err(|rule| fault("return", rule))
    }

    fn defined_types(&self, defined: &[bool], values: &[ValueId]) -> Result<Vec<&ArrayType>, String> {
        let ty = |&value: &ValueId| match defined.get(value.index()) {
            Some(true) => Ok(self.ty(value)),
            _ => Err(format!("{value} is read before it is defined")),
        };
        values.iter().map(ty).collect()
    }
}

fn define(defined: &mut [bool], values: &[ValueId]) -> Result<(), String> {
    values.iter().try_for_each(|value| match defined.get_mut(value.index()).map(|flag| std::mem::replace(flag, true)) {
        Some(false) => Ok(()),
        _ => Err(format!("{value} is defined twice, or has no type")),
    })
}
