//! Short ways to write arrays, small programs and expectations.

use std::sync::Arc;

use einloom_core::{Array, ArrayType, DType, Element, Scalar, Shape};
use einloom_graph::{Builder, Comparison, Op, Program, Region, ValueId, WindowAxis, evaluate};

pub fn array<T: Element>(shape: impl Into<Shape>, elements: &[T]) -> Array {
    Array::from_slice(shape, elements).unwrap()
}

pub fn vector<T: Element>(elements: &[T]) -> Array {
    array([elements.len()], elements)
}

pub fn scalar<T: Element>(element: T) -> Array {
    Scalar::new(element).into()
}

/// An `f32` array of whole numbers.
pub fn floats(shape: impl Into<Shape>, elements: &[i32]) -> Array {
    apply(Op::Convert(DType::F32), &[&array(shape, elements)])
}

/// `0, 1, 2, ...` as `f32`.
pub fn range(shape: impl Into<Shape>) -> Array {
    let shape = shape.into();
    floats(&shape, &Vec::from_iter(0..shape.numel() as i32))
}

pub fn f32s(shape: impl Into<Shape>) -> ArrayType {
    ArrayType::new(DType::F32, shape)
}

pub fn apply_many(op: Op, operands: &[&Array]) -> Vec<Array> {
    evaluate(&op, &operands.iter().copied().cloned().collect::<Vec<_>>()).unwrap()
}

pub fn apply(op: Op, operands: &[&Array]) -> Array {
    apply_many(op, operands).remove(0)
}

pub fn window(size: usize, stride: usize, (low, high): (isize, isize)) -> WindowAxis {
    WindowAxis { size, stride, low, high, ..WindowAxis::UNIT }
}

/// A builder for programs that are known to be well typed.
pub struct Sketch(pub Builder);

impl Sketch {
    pub fn op(&mut self, op: Op, operands: &[ValueId]) -> ValueId {
        self.0.apply(op, operands).unwrap()
    }

    pub fn full_like(&mut self, like: ValueId, value: f64) -> ValueId {
        let ty = self.0.ty(like).clone();
        self.0.constant(Array::splat(Scalar::from_f64(ty.dtype, value), ty.shape))
    }
}

pub fn program(inputs: &[ArrayType], body: impl FnOnce(&mut Sketch, &[ValueId]) -> Vec<ValueId>) -> Region {
    let mut sketch = Sketch(Builder::new());
    let inputs: Vec<_> = inputs.iter().map(|ty| sketch.0.input(ty.clone())).collect();
    let outputs = body(&mut sketch, &inputs);
    Arc::new(sketch.0.finish(&outputs))
}

/// Compares the first two of these scalars.
pub fn comparator(comparison: Comparison, dtypes: &[DType]) -> Region {
    let inputs: Vec<_> = dtypes.iter().map(|&dtype| ArrayType::scalar(dtype)).collect();
    program(&inputs, |p, inputs| vec![p.op(Op::Compare(comparison), &inputs[..2])])
}

pub fn op_names(program: &Program) -> Vec<&str> {
    program.instructions().iter().map(|instruction| instruction.op.name()).collect()
}

/// Whether two floats are both NaN, or have one sign and are at most `ulps` apart in `dtype`.
pub fn within(ulps: u128, dtype: DType, actual: f64, expected: f64) -> bool {
    let [actual_bits, expected_bits] = [actual, expected].map(|value| Scalar::from_f64(dtype, value).bits());
    match expected {
        _ if expected.is_nan() => actual.is_nan(),
        0.0 | f64::INFINITY | f64::NEG_INFINITY => actual_bits == expected_bits,
        _ => actual_bits.abs_diff(expected_bits) <= ulps,
    }
}
