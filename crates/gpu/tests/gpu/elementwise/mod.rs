//! Elementwise ops on a device, against the interpreter's.

pub mod accuracy;
pub mod exact;

use einloom_core::{DType, Scalar};
use einloom_gpu::elementwise;
use einloom_gpu::shader::{Memory, Value};
use einloom_graph::{Binary, Comparison, Unary, scalar};

use crate::by_hand::{for_each_position, run};
use crate::driver;

#[derive(Clone, Copy, Debug)]
enum Function {
    Unary(Unary),
    Binary(Binary),
    Compare(Comparison),
    Convert(DType),
    Bitcast(DType),
}

impl Function {
    fn interpret(self, [x, y]: [Scalar; 2]) -> Scalar {
        match self {
            Function::Unary(function) => scalar::unary(function, x),
            Function::Binary(function) => scalar::binary(function, x, y),
            Function::Compare(comparison) => Scalar::new(scalar::compare(comparison, x, y)),
            Function::Convert(to) => x.convert(to),
            Function::Bitcast(to) => Scalar::from_bits(to, x.bits()),
        }
    }

    fn write<'b>(self, dtype: DType, [x, y]: [Value<'b>; 2]) -> Value<'b> {
        match self {
            Function::Unary(function) => elementwise::unary(function, dtype, x),
            Function::Binary(function) => elementwise::binary(function, dtype, x, y),
            Function::Compare(comparison) => elementwise::compare(comparison, dtype, x, y),
            Function::Convert(to) => elementwise::convert(x, dtype, to),
            Function::Bitcast(to) => elementwise::bitcast(x, dtype, to),
        }
    }
}

/// Each function of each pair of operands, on the device.
fn apply(functions: &[Function], pairs: &[[Scalar; 2]]) -> Vec<Vec<Scalar>> {
    let in_one_shader = |functions: &[Function]| {
        let operands = [0, 1].map(|side| Vec::from_iter(pairs.iter().map(|pair| pair[side])));
        let results = functions.iter().map(|function| vec![function.interpret(pairs[0]); pairs.len()]);
        let arrays = Vec::from_iter(operands.into_iter().chain(results));
        let shader = for_each_position(driver(), &arrays, 2, pairs.len(), |position| {
            let operands = [0, 1].map(|side| position.builder.load(Memory::Global(side), position));
            for (function, at) in functions.iter().zip(2..) {
                position.builder.store(Memory::Global(at), position, function.write(pairs[0][0].dtype(), operands));
            }
        });
        run(driver(), &shader, &arrays).split_off(2)
    };
    functions.chunks(driver().description().limits.arguments - 2).flat_map(in_one_shader).collect()
}

fn crossed(lefts: &[Scalar], rights: &[Scalar]) -> Vec<[Scalar; 2]> {
    lefts.iter().flat_map(|&x| rights.iter().map(move |&y| [x, y])).collect()
}
