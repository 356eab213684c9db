//! Addresses that Arm's loads and stores can say. Their displacement is short, and Cranelift would build a longer one
//! anew for each access: in a register tile, that is as many instructions as the arithmetic.

use cranelift_codegen::ir::{self, InstBuilder};

use super::Translator;
use crate::portable::ON_X86;
use crate::vector::Address;

/// Each anchor that may be used again takes a register.
const ANCHORS: usize = 16;

/// A pointer that lies some bytes past a base, for the accesses near it to share.
#[derive(Clone, Copy)]
pub(super) struct Anchor {
    base: ir::Value,
    displacement: i32,
    pointer: ir::Value,
}

/// Whether an access of `size` bytes can hold a displacement: nine signed bits of bytes, or twelve bits of elements.
fn reaches(displacement: i64, size: i64) -> bool {
    (-256..256).contains(&displacement) || displacement % size == 0 && (0..4096).contains(&(displacement / size))
}

impl Translator<'_> {
    /// A pointer and a displacement for the `size` bytes that lie `offset` past an address.
    pub(super) fn locate(&mut self, address: Address, offset: usize, size: usize) -> (ir::Value, i32) {
        let (base, displacement) = (self.get(address.base), address.displacement + offset as i32);
        let reached_from = |start: i32| reaches(i64::from(displacement) - i64::from(start), size as i64);
        if ON_X86 || reached_from(0) {
            return (base, displacement);
        }
        let mut recent = self.anchors.iter().rev().take(ANCHORS);
        if let Some(anchor) = recent.find(|anchor| anchor.base == base && reached_from(anchor.displacement)) {
            return (anchor.pointer, displacement - anchor.displacement);
        }
        // Cranelift would fold a sum back into each access.
        let negated = self.word(-i64::from(displacement));
        let pointer = self.ins().isub(base, negated);
        self.anchors.push(Anchor { base, displacement, pointer });
        (pointer, 0)
    }
}
