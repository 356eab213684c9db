//! Sorting where no routine can be called: a bitonic network moves each line's positions, and the elements follow.

use einloom_core::{DType, Scalar};
use einloom_graph::{Binary, Comparison, Program};

use super::Lowering;
use crate::arrays::Origin;
use crate::assignment::Composer;
use crate::{ArrayId, Index, NodeId};

impl Lowering {
    pub(super) fn sort(&mut self, operands: &[ArrayId], axis: usize, less: &Program, results: &[ArrayId]) {
        let len = self.ty(operands[0]).shape[axis];
        let ty = self.ty(operands[0]).with_dtype(if len <= 1 << 30 { DType::I32 } else { DType::I64 });
        let integer = |value: usize| Scalar::from_integer(ty.dtype, value as i128);
        let at = |composer: &Composer, indices: &[Index], position: NodeId| {
            let mut cell = indices.to_vec();
            cell[axis] = composer.clamped(position, len as i64 - 1);
            cell
        };
        let own_position = |composer: &mut Composer, indices: &[Index]| {
            let position = composer.position(indices[axis].clone());
            composer.convert(position, ty.dtype)
        };

        let mut order = self.temporary(ty.clone());
        self.map(order, |_, composer, indices| own_position(composer, indices));
        for mask in masks(len) {
            // As data, the masks leave all steps the same kernel.
            let mask = self.routine.arrays.declare(ty.with_shape([]), Origin::Constant(integer(mask).into()));
            let next = self.temporary(ty.clone());
            let declaration = &mut self.routine.arrays[next];
            (declaration.pinned, declaration.lineage.0) = (true, "sort".into());
            self.map(next, |this, composer, indices| {
                let (here, mask) = (own_position(composer, indices), this.load(composer, mask, &[]));
                let there = composer.binary(Binary::Xor, here, mask);
                let [own, other] =
                    [indices, &at(composer, indices, there)].map(|cell| this.load(composer, order, cell));
                // The later of two goes first only if it is less, which makes the sort stable.
                let [earlier, later] = [Binary::Min, Binary::Max].map(|function| composer.binary(function, own, other));
                let cells = [later, earlier].map(|position| at(composer, indices, position));
                let pairs = operands.iter().flat_map(|&operand| cells.iter().map(move |cell| (operand, cell)));
                let elements = Vec::from_iter(pairs.map(|(operand, cell)| this.load(composer, operand, cell)));
                let (overtakes, is_first) =
                    (composer.call(less, &elements)[0], composer.compare(Comparison::Lt, here, there));
                let takes_earlier = composer.binary(Binary::Xor, overtakes, is_first);
                let (taken, len) = (composer.select(takes_earlier, earlier, later), composer.constant(integer(len)));
                let is_paired = composer.compare(Comparison::Lt, there, len);
                composer.select(is_paired, taken, own)
            });
            order = next;
        }
        for (&operand, &result) in operands.iter().zip(results) {
            self.map(result, |this, composer, indices| {
                let position = this.load(composer, order, indices);
                let cell = at(composer, indices, position);
                this.load(composer, operand, &cell)
            });
        }
    }
}

/// For each step, the bits in which the two positions of a pair differ. Every pair is put in ascending order, so a line
/// behaves as if the greatest elements filled it up to a power of two.
fn masks(len: usize) -> impl Iterator<Item = usize> {
    let merge = |level: u32| std::iter::once((2 << level) - 1).chain((0..level).rev().map(|bit| 1 << bit));
    (0..len.next_power_of_two().ilog2()).flat_map(merge)
}
