//! Moves between lanes.

use cranelift_codegen::ir::types::I8X16;
use cranelift_codegen::ir::{self, InstBuilder};

use super::{Register, Translator};
use crate::portable::VECTOR_BYTES;
use crate::vector::ValueId;

impl Translator<'_> {
    pub(super) fn lane(&mut self, vector: ValueId, lane: usize) -> ir::Value {
        if let Register::Uniform(_, Some(scalar)) = self.registers[vector.index()] {
            return scalar;
        }
        let vector = self.get(vector);
        self.ins().extractlane(vector, lane as u8)
    }

    pub(super) fn shuffle(&mut self, x: ValueId, y: ValueId, pattern: &[u8]) -> ir::Value {
        let (size, first) = (self.ty(x).size(), self.get(x));
        // This is how a gather fills a vector.
        let mut moved = (0..).zip(pattern).filter(|&(lane, &source)| lane != source);
        if let (Some((lane, &source)), None) = (moved.next(), moved.next())
            && usize::from(source) >= pattern.len()
            && let Register::Uniform(_, Some(scalar)) = self.registers[y.index()]
        {
            return self.ins().insertlane(first, scalar, lane);
        }
        let second = if y == x { first } else { self.get(y) };
        let bytes = self.shuffle_bytes(first, second, |byte| usize::from(pattern[byte / size]) * size + byte % size);
        self.cast(self.type_of(first), bytes)
    }

    /// The lower half of each lane, side by side, as a type with lanes of half the width.
    pub(super) fn narrow(&mut self, x: ir::Value, to: ir::Type) -> ir::Value {
        let size = to.lane_type().bytes() as usize;
        let bytes = self.shuffle_bytes(x, x, |byte| byte / size * 2 * size + byte % size);
        self.cast(to, bytes)
    }

    /// Each byte takes byte `source(byte)` of `x` and `y` laid end to end.
    fn shuffle_bytes(&mut self, x: ir::Value, y: ir::Value, source: impl Fn(usize) -> usize) -> ir::Value {
        let first = self.cast(I8X16, x);
        let second = if y == x { first } else { self.cast(I8X16, y) };
        let sources: [u8; VECTOR_BYTES] = std::array::from_fn(|byte| source(byte) as u8);
        let sources = self.builder.func.dfg.immediates.push(sources[..].into());
        self.ins().shuffle(first, second, sources)
    }
}
