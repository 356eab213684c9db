//! Holds narrow values as bytes, and widens them for arithmetic.

mod codes;

use std::borrow::Cow;
use std::error::Error;
use std::ops::Range;
use std::sync::Arc;

use einloom_core::{Array, ArrayType, DType};

use self::codes::{Bits, decode, encode, masked, sign_extended};
use super::dead_code;
use super::driver::replay;
use crate::expression::{Emitter, Expr};
use crate::regions::region;
use crate::{
    Binary, Collective, Comparison, CustomOp, CustomRoutine, Op, Pattern, Program, Region, Unary, scatter_carrier,
    widened,
};

/// Computes on [narrow](DType::is_narrow) values with native dtypes alone.
///
/// The program keeps its signature. What stays narrow is its inputs and outputs, the operands and results of the
/// routines that take any dtype, and each [`Relabel`] between those and `u8`.
pub fn widen_narrow(program: &Program) -> Cow<'_, Program> {
    if !program.has_dtype(DType::is_narrow) {
        return Cow::Borrowed(program);
    }
    let widened = region(&Vec::from_iter(program.input_types().cloned()), |emitter, inputs| {
        let inputs = Vec::from_iter(inputs.iter().map(|&input| Value::unpack(input)));
        inline(emitter, program, &inputs).into_iter().map(Value::pack).collect()
    });
    Cow::Owned(dead_code::remove(&widened))
}

/// The region with bytes in place of its narrow inputs and outputs.
fn on_bytes(program: &Region) -> Region {
    if !program.has_dtype(DType::is_narrow) {
        return program.clone();
    }
    region(&Vec::from_iter(program.input_types().map(|ty| ty.with_dtype(stored(ty.dtype)))), |emitter, inputs| {
        let inputs = inputs.iter().zip(program.input_types()).map(|(&held, ty)| Value { held, dtype: ty.dtype });
        inline(emitter, program, &Vec::from_iter(inputs)).into_iter().map(|output| output.held).collect()
    })
}

fn stored(dtype: DType) -> DType {
    if dtype.is_narrow() { DType::U8 } else { dtype }
}

/// What stands for a value of the original program.
#[derive(Clone, Copy)]
struct Value<'e> {
    /// Bytes, if the dtype is narrow. The bits that it does not use may hold anything.
    held: Expr<'e>,
    dtype: DType,
}

impl<'e> Value<'e> {
    fn unpack(x: Expr<'e>) -> Value<'e> {
        Value { held: relabel(x, stored(x.dtype())), dtype: x.dtype() }
    }

    fn pack(self) -> Expr<'e> {
        relabel(self.held, self.dtype)
    }

    fn ty(self) -> ArrayType {
        self.held.ty().with_dtype(self.dtype)
    }

    /// Numbers of a native dtype, converted to any.
    fn of(x: Expr<'e>, dtype: DType) -> Value<'e> {
        Value { held: if dtype.is_narrow() { encode(x, dtype) } else { x.convert(dtype) }, dtype }
    }

    fn native(self) -> Expr<'e> {
        if self.dtype.is_narrow() { decode(self.held, self.dtype) } else { self.held }
    }

    fn convert(self, dtype: DType) -> Value<'e> {
        if self.dtype == dtype { self } else { Value::of(self.native(), dtype) }
    }
}

fn inline<'e>(emitter: &'e Emitter, program: &Program, arguments: &[Value<'e>]) -> Vec<Value<'e>> {
    replay(program, arguments, |instruction, operands| {
        let gives = Vec::from_iter(instruction.results.iter().map(|&result| program.ty(result).clone()));
        Step { emitter, operands, gives: &gives }.apply(&instruction.op)
    })
}

/// One instruction of the original program, less its op.
struct Step<'a, 'e> {
    emitter: &'e Emitter,
    operands: &'a [Value<'e>],
    gives: &'a [ArrayType],
}

impl<'e> Step<'_, 'e> {
    fn apply(&self, op: &Op) -> Vec<Value<'e>> {
        let (operands, count) = (self.operands, self.gives.len());
        if !operands.iter().map(|x| x.dtype).chain(self.gives.iter().map(|ty| ty.dtype)).any(DType::is_narrow) {
            return self.moving(op, 0..0);
        }
        let shape = || operands[0].held.shape();
        match op {
            Op::Constant(array) => self.stored([self.emitter.apply(Op::Constant(array.relabelled(DType::U8)), &[])]),
            Op::Iota { ty, axis } => self.rounded([self.emitter.indices(&ty.shape, *axis)]),
            Op::Convert(dtype) => vec![operands[0].convert(*dtype)],
            Op::Bitcast(dtype) => {
                self.stored([codes::repack(operands[0].held, operands[0].dtype, *dtype, &self.gives[0].shape)])
            }
            Op::Unary(Unary::Real) => operands.to_vec(),
            Op::Unary(_) | Op::Binary(_) => self.arithmetic(op),
            // A constant is then still widened while compiling.
            Op::Broadcast { shape, .. } => match operands[0].held.as_constant() {
                Some(byte) => self.stored([self.emitter.apply(Op::Constant(Array::splat(byte, shape)), &[])]),
                None => self.moving(op, 0..0),
            },
            Op::Gather { .. } => self.moving(op, 1..operands.len()),
            Op::Scatter { axes, combiner } => {
                let [target, updates] = [0, count + axes.len()].map(|at| operands[at].ty());
                match scatter_carrier(combiner, &target, &updates).filter(|_| target.dtype.is_narrow()) {
                    Some((function, _)) => self.computing(&op.map_regions(|_| Program::combiner(function, DType::F32))),
                    None => self.moving(op, count..count + axes.len()),
                }
            }
            Op::Reduce { axes, combiner } => self.fold(op, combiner, axes.iter().map(|&axis| shape()[axis]).product()),
            Op::Cumulative { axis, combiner, .. } => self.fold(op, combiner, shape()[*axis]),
            Op::ReduceWindow { window, combiner } => {
                self.fold(op, combiner, window.iter().fold(1, |cells, axis| axis.size.saturating_mul(cells)))
            }
            Op::SelectAndScatter { window, select, combiner } if combiner.as_binary() == Some(Binary::Add) => {
                let [source, initial] = [1, 2].map(|at| operands[at].native());
                let combiner = Program::combiner(Binary::Add, source.dtype());
                let op = Op::SelectAndScatter { window: window.clone(), select: on_bytes(select), combiner };
                self.rounded([operands[0].held.apply(op, &[source, initial])])
            }
            Op::Compare(_)
            | Op::Dot(_)
            | Op::BlockDot(_)
            | Op::Convolution(_)
            | Op::Factor(_)
            | Op::TriangularSolve { .. } => self.computing(op),
            Op::Collective(Collective { pattern: Pattern::AllReduce(_) | Pattern::ReduceScatter(_), .. }) => {
                self.computing(op)
            }
            Op::Check(check) if check.bounds().is_some() => self.computing(op),
            Op::Sort { .. } | Op::Collective(_) => self.moving(op, 0..0),
            _ if op.is_opaque() => {
                let operands = Vec::from_iter(operands.iter().map(|x| x.pack()));
                self.emitter.apply_many(op.clone(), &operands).into_iter().map(Value::unpack).collect()
            }
            _ => self.moving(op, 0..0),
        }
    }

    /// Applies an op to bytes, but for the operands that it reads as indices.
    fn moving(&self, op: &Op, indices: Range<usize>) -> Vec<Value<'e>> {
        let operand = |(at, x): (usize, &Value<'e>)| if indices.contains(&at) { x.native() } else { x.held };
        let operands = Vec::from_iter(self.operands.iter().enumerate().map(operand));
        self.stored(self.emitter.apply_many(op.map_regions(on_bytes), &operands))
    }

    /// Applies an op to numbers, and rounds once.
    fn computing(&self, op: &Op) -> Vec<Value<'e>> {
        self.rounded(self.emitter.apply_many(op.clone(), &self.numbers()))
    }

    fn arithmetic(&self, op: &Op) -> Vec<Value<'e>> {
        let Value { held, dtype } = self.operands[0];
        // These see the bits, whatever number they stand for.
        let (unsigned, amount) = (|| masked(held, dtype), || masked(self.operands[1].held, dtype));
        let result = match (op, dtype.minifloat()) {
            (Op::Binary(Binary::NextAfter), Some(format)) => {
                return self.stored([codes::next_after([held, self.operands[1].held], dtype, format)]);
            }
            (Op::Unary(Unary::Popcount), _) => unsigned().apply(op.clone(), &[]),
            (Op::Unary(Unary::LeadingZeros), _) => unsigned().apply(op.clone(), &[]) - Bits(8 - dtype.bits()),
            (Op::Binary(Binary::ShiftLeft | Binary::ShiftRightLogical), _) => unsigned().apply(op.clone(), &[amount()]),
            (Op::Binary(Binary::ShiftRightArithmetic), _) => {
                sign_extended(held, dtype).apply(op.clone(), &[amount().convert(DType::I8)])
            }
            (Op::Unary(Unary::Neg | Unary::Abs), _) | (_, None) => return self.computing(op),
            // Processors differ in the sign that they give a NaN.
            (_, Some(_)) => {
                let wide = self.emitter.apply(op.clone(), &self.numbers());
                wide.unless(wide.is(Comparison::Ne, wide), f64::NAN)
            }
        };
        self.rounded([result])
    }

    /// A sum of some kind is carried in a native dtype. Any other combiner rounds at each of the terms.
    fn fold(&self, op: &Op, combiner: &Program, terms: usize) -> Vec<Value<'e>> {
        let native = self.operands[0].dtype.native();
        if let Some(function) = combiner.as_binary().filter(|function| function.neutral(native).is_some()) {
            return self.computing(&op.map_regions(|_| Program::combiner(function, native)));
        }
        let wider = |dtype: DType| if dtype.is_float() { dtype.native() } else { dtype };
        let has_floats = self.operands.iter().any(|x| wider(x.dtype) != x.dtype);
        let Some(wide) = has_floats.then(|| widened(combiner, terms, wider)).flatten().map(Arc::new) else {
            return self.moving(op, 0..0);
        };
        let operands = Vec::from_iter(self.operands.iter().map(|x| x.convert(wider(x.dtype))));
        let gives = Vec::from_iter(self.gives.iter().map(|ty| ty.with_dtype(wider(ty.dtype))));
        let step = Step { emitter: self.emitter, operands: &operands, gives: &gives };
        let results = step.moving(&op.map_regions(|_| wide.clone()), 0..0);
        results.into_iter().zip(self.gives).map(|(result, ty)| result.convert(ty.dtype)).collect()
    }

    fn numbers(&self) -> Vec<Expr<'e>> {
        self.operands.iter().map(|x| x.native()).collect()
    }

    fn stored(&self, results: impl IntoIterator<Item = Expr<'e>>) -> Vec<Value<'e>> {
        results.into_iter().zip(self.gives).map(|(held, ty)| Value { held, dtype: ty.dtype }).collect()
    }

    fn rounded(&self, results: impl IntoIterator<Item = Expr<'e>>) -> Vec<Value<'e>> {
        results.into_iter().zip(self.gives).map(|(result, ty)| Value::of(result, ty.dtype)).collect()
    }
}

fn relabel(x: Expr<'_>, dtype: DType) -> Expr<'_> {
    if x.dtype() == dtype { x } else { x.apply(Op::Custom(CustomRoutine(Arc::new(Relabel(dtype)))), &[]) }
}

/// The same byte for each element, as another dtype. A bitcast would count only the bits that are in use.
pub struct Relabel(DType);

impl CustomOp for Relabel {
    fn name(&self) -> &str {
        "relabel"
    }

    fn result_types(&self, operands: &[&ArrayType]) -> Result<Vec<ArrayType>, String> {
        Ok(vec![operands[0].with_dtype(self.0)])
    }

    fn run(&self, operands: &[Array]) -> Result<Vec<Array>, Box<dyn Error + Send + Sync>> {
        Ok(vec![operands[0].relabelled(self.0)])
    }
}
