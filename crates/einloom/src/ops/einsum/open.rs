//! Decides the open sizes of operands, from the extents that the rest of a spec gives their labels.

use einloom_core::Shape;

use super::Einsum;
use super::binding::Binding;
use super::fault::Fallible;
use super::spec::Spec;
use crate::Tensor;

const OP: &str = "einsum";

impl Einsum {
    /// Asks for each axis of each open operand what the others imply, until that decides nothing more.
    pub(super) fn decide_sizes(&self, spec: &Spec<'_>, operands: &[&Tensor]) -> Fallible<()> {
        let known = |operand: &&Tensor| {
            Vec::from_iter((0..operand.rank() as isize).map(|axis| operand.known_size(axis).unwrap_or(Tensor::INFER)))
        };
        let all_known = || Vec::from_iter(operands.iter().map(known));
        loop {
            let before = all_known();
            for (position, operand) in operands.iter().enumerate().filter(|(_, operand)| operand.is_open()) {
                for axis in 0..operand.rank() {
                    let mut others = all_known();
                    others[position][axis] = Tensor::INFER;
                    let shapes = Vec::from_iter(others.into_iter().map(Shape::from));
                    let implied = Binding::implied(spec, &Vec::from_iter(&shapes), &self.extents, [position, axis])?;
                    implied.into_iter().for_each(|extent| operand.need_or_broadcast(OP, axis as isize, extent));
                }
            }
            if all_known() == before {
                break;
            }
        }
        operands.iter().for_each(|operand| _ = operand.sized(OP));
        Ok(())
    }
}
