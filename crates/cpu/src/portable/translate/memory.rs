//! Loads and stores. There are no masked ones, so part of a vector goes in pieces, and touches nothing else.

use cranelift_codegen::ir::types::{F32X4, F64X2, I8X16, I16X8};
use cranelift_codegen::ir::{self, InstBuilder, MemFlagsData};

use super::Translator;
use crate::portable::VECTOR_BYTES;
use crate::vector::{Address, Cells, ValueId};

/// Every address is valid, and none is known to be aligned.
const ACCESS: MemFlagsData = MemFlagsData::new().with_notrap();

/// The vectors whose lanes are pieces of this size. Those of floats pass through no other registers.
fn in_pieces_of(size: usize) -> ir::Type {
    match size {
        1 => I8X16,
        2 => I16X8,
        4 => F32X4,
        _ => F64X2,
    }
}

impl Translator<'_> {
    /// A scalar, zero-extended from `size` bytes.
    pub(super) fn load_one(&mut self, ty: ir::Type, address: Address, size: usize) -> ir::Value {
        let (base, displacement) = self.locate(address, 0, size);
        match size {
            1 => self.ins().uload8(ty, ACCESS, base, displacement),
            2 => self.ins().uload16(ty, ACCESS, base, displacement),
            _ => self.ins().load(ty, ACCESS, base, displacement),
        }
    }

    pub(super) fn load(&mut self, ty: ir::Type, cells: &Cells) -> ir::Value {
        if cells.bytes().len() == VECTOR_BYTES {
            let (base, displacement) = self.locate(cells.address, 0, VECTOR_BYTES);
            return self.ins().load(ty, ACCESS, base, displacement);
        }
        let mut loaded = None;
        for bytes in cells.pieces() {
            let form = in_pieces_of(bytes.len());
            let (base, displacement) = self.locate(cells.address, bytes.start, bytes.len());
            let piece = self.ins().load(form.lane_type(), ACCESS, base, displacement);
            loaded = Some(match loaded {
                None if bytes.start == 0 && bytes.len() >= 4 => self.ins().scalar_to_vector(form, piece),
                None => self.ins().splat(form, piece),
                Some(vector) => {
                    let vector = self.cast(form, vector);
                    self.ins().insertlane(vector, piece, (bytes.start / bytes.len()) as u8)
                }
            });
        }
        let mut vector = loaded.expect("cells are not empty");
        for narrow in [I8X16, I16X8].into_iter().filter(|narrow| narrow.lane_type().bytes() as usize >= cells.size) {
            vector = self.cast(narrow, vector);
            vector = self.ins().uwiden_low(vector);
        }
        self.cast(ty, vector)
    }

    pub(super) fn store(&mut self, cells: &Cells, value: ValueId) {
        let mut vector = self.get(value);
        for narrow in [I16X8, I8X16].into_iter().filter(|narrow| narrow.lane_type().bytes() as usize >= cells.size) {
            vector = self.narrow(vector, narrow);
        }
        for bytes in cells.pieces() {
            let piece = if bytes.len() == VECTOR_BYTES {
                vector
            } else {
                let pieces = self.cast(in_pieces_of(bytes.len()), vector);
                self.ins().extractlane(pieces, (bytes.start / bytes.len()) as u8)
            };
            let (base, displacement) = self.locate(cells.address, bytes.start, bytes.len());
            self.ins().store(ACCESS, piece, base, displacement);
        }
    }
}
