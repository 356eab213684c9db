//! Calls back into Rust, which exchange vectors through the frame.

use cranelift_codegen::ir::types::{F32X4, I64};
use cranelift_codegen::ir::{self, AbiParam, InstBuilder, MemFlagsData, Signature, StackSlotData, StackSlotKind};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use smallvec::SmallVec;

use super::Translator;
use crate::elementwise::Callout;
use crate::executable::{EXCHANGED, call_out_address, with_convention};
use crate::portable::{ON_X86, VECTOR_BYTES};
use crate::vector::ValueId;

/// That of a function of this many words, in the convention of [`with_convention`].
pub(super) fn signature(isa: &dyn TargetIsa, words: usize) -> Signature {
    let call_conv = if ON_X86 { CallConv::SystemV } else { isa.default_call_conv() };
    Signature { params: vec![AbiParam::new(I64); words], returns: Vec::new(), call_conv }
}

with_convention! {
    fn mul_add_f32([x, y, z]: &mut [[f32; 4]; EXCHANGED]) {
        *z = std::array::from_fn(|lane| x[lane].mul_add(y[lane], z[lane]));
    }
}

with_convention! {
    fn mul_add_f64([x, y, z]: &mut [[f64; 2]; EXCHANGED]) {
        *z = std::array::from_fn(|lane| x[lane].mul_add(y[lane], z[lane]));
    }
}

impl Translator<'_> {
    pub(super) fn call_out(&mut self, callout: Callout, ty: ir::Type, operands: &[ValueId]) -> ir::Value {
        let callout = self.callouts.iter().find(|&&each| each == callout).expect("every callout is listed");
        let operands: SmallVec<[_; 2]> = operands.iter().map(|&operand| self.get(operand)).collect();
        self.call(
            call_out_address::<VECTOR_BYTES>(),
            Some(std::ptr::from_ref(callout).expose_provenance()),
            &operands,
            ty,
        )
    }

    /// A multiply-add that rounds once, on a processor that has none.
    pub(super) fn call_mul_add(&mut self, operands: [ir::Value; 3]) -> ir::Value {
        let ty = self.type_of(operands[0]);
        let function = if ty == F32X4 { mul_add_f32 as *const () } else { mul_add_f64 as *const () };
        self.call(function.expose_provenance(), None, &operands, ty)
    }

    /// Calls a function of its context, if it has one, and of the exchanged vectors. It leaves its result in the last.
    fn call(&mut self, function: usize, context: Option<usize>, operands: &[ir::Value], ty: ir::Type) -> ir::Value {
        let room = StackSlotData::new(
            StackSlotKind::ExplicitSlot,
            (EXCHANGED * VECTOR_BYTES) as u32,
            VECTOR_BYTES.ilog2() as u8,
        );
        let slot = *self.exchange.get_or_insert_with(|| self.builder.create_sized_stack_slot(room));
        let place =
            |this: &mut Self, position: usize| this.ins().stack_addr(I64, slot, (position * VECTOR_BYTES) as i32);
        for (position, &operand) in operands.iter().enumerate() {
            let place = place(self, position);
            self.ins().store(MemFlagsData::trusted(), operand, place, 0);
        }
        let mut arguments: SmallVec<[_; 2]> = context.map(|context| self.word(context as i64)).into_iter().collect();
        arguments.push(place(self, 0));
        let signature = self.builder.import_signature(signature(self.isa, arguments.len()));
        let function = self.word(function as i64);
        self.ins().call_indirect(signature, function, &arguments);
        let result = place(self, EXCHANGED - 1);
        self.ins().load(ty, MemFlagsData::trusted(), result, 0)
    }
}
