//! How two operands come to one dtype and one shape.

use einloom_core::{DType, Kind, Number, Scalar, Shape};

use self::sealed::Value;
use crate::Tensor;
use crate::error::{OrMisuse, misuse, require};

/// What an elementwise op takes: a tensor, a reference to one, or a Rust [`Number`].
///
/// Of two tensors, the one of the higher kind (bool, integer, float, complex) gives the dtype, and within a kind the
/// narrowest dtype that holds both. A scalar takes the tensor's dtype, unless it is of a higher kind: then both become
/// `i32`, `f32` or complex. A tensor of a [narrow](DType::is_narrow) dtype meets no tensor of another.
pub trait Operand: sealed::Sealed {}

impl<T: sealed::Sealed> Operand for T {}

pub(super) mod sealed {
    use super::*;

    pub enum Value {
        Tensor(Tensor),
        Scalar(Scalar),
        /// A `usize` or an `isize`.
        Size(Scalar),
    }

    pub trait Sealed {
        fn value(self) -> Value;
    }

    impl Sealed for Tensor {
        fn value(self) -> Value {
            Value::Tensor(self)
        }
    }

    impl Sealed for &Tensor {
        fn value(self) -> Value {
            Value::Tensor(self.clone())
        }
    }

    impl Sealed for &mut Tensor {
        fn value(self) -> Value {
            Value::Tensor(self.clone())
        }
    }

    impl<T: Number> Sealed for T {
        fn value(self) -> Value {
            if T::IS_SIZE { Value::Size(self.to_scalar()) } else { Value::Scalar(self.to_scalar()) }
        }
    }
}

/// An operand on its own. A Rust scalar keeps its type.
pub(crate) fn as_tensor(operand: impl Operand) -> Tensor {
    operand.value().into_tensor()
}

/// As [`as_tensor`], with the operand's value if it is a size.
pub(crate) fn as_tensor_and_size(operand: impl Operand) -> (Tensor, Option<i128>) {
    let value = operand.value();
    let size = if let Value::Size(size) = value { Some(size.to_integer()) } else { None };
    (value.into_tensor(), size)
}

/// A size in `dtype`, where it may be rounded, but neither wraps around nor becomes infinite.
#[track_caller]
pub(crate) fn size_as(op: &str, size: Scalar, dtype: DType) -> Scalar {
    let scalar = size.convert(dtype);
    let fits = if dtype.is_integer() { scalar.to_integer() == size.to_integer() } else { scalar.to_f64().is_finite() };
    require!(op, fits, "the size {size} does not fit in {dtype}: `cast` the tensor to a wider dtype");
    scalar
}

/// The operands in their common dtype and broadcast shape, unless that has a size that is still open.
#[track_caller]
pub(super) fn unify(op: &str, left: Value, right: Value) -> [Tensor; 2] {
    if let (Value::Tensor(left), Value::Tensor(right)) = (&left, &right) {
        left.pair_broadcast(op, right, 0);
    }
    let [left, right] = common_dtype(op, left, right);
    if left.is_unsized() || right.is_unsized() {
        return [left, right];
    }
    let shape = left.shape().broadcast(right.shape()).or_misuse(op);
    [left.stretch(op, &shape), right.stretch(op, &shape)]
}

/// The operands in their common dtype.
#[track_caller]
pub(super) fn common_dtype(op: &str, left: Value, right: Value) -> [Tensor; 2] {
    let dtype = match (&left, &right) {
        (Value::Tensor(x), Value::Tensor(y)) => match promote(x.dtype(), y.dtype()) {
            Some(dtype) => dtype,
            None if x.dtype().is_narrow() || y.dtype().is_narrow() => {
                misuse(op, format_args!("a narrow dtype is never promoted: cast one of {} and {}", x.ty(), y.ty()))
            }
            None => misuse(op, format_args!("no integer dtype holds both {} and {}: cast one", x.ty(), y.ty())),
        },
        (Value::Tensor(x), y) | (y, Value::Tensor(x)) => absorb(x.dtype(), y.dtype()),
        (x, y) => absorb(absorb(DType::Bool, x.dtype()), y.dtype()),
    };
    [left.into_dtype(op, dtype), right.into_dtype(op, dtype)]
}

impl Value {
    fn dtype(&self) -> DType {
        match self {
            Value::Tensor(tensor) => tensor.dtype(),
            Value::Scalar(scalar) | Value::Size(scalar) => scalar.dtype(),
        }
    }

    fn into_tensor(self) -> Tensor {
        match self {
            Value::Tensor(tensor) => tensor,
            Value::Scalar(scalar) | Value::Size(scalar) => Tensor::from_array(scalar.into()),
        }
    }

    #[track_caller]
    pub(crate) fn into_dtype(self, op: &str, dtype: DType) -> Tensor {
        match self {
            Value::Tensor(tensor) => tensor.cast(dtype),
            Value::Size(size) => Tensor::from_array(size_as(op, size, dtype).into()),
            Value::Scalar(given) => {
                let scalar = given.convert(dtype);
                let fits = !dtype.is_integer() || scalar.to_integer() == given.to_integer();
                require!(op, fits, "the scalar {given} does not fit in {dtype}, and a scalar never widens a tensor");
                Tensor::from_array(scalar.into())
            }
        }
    }
}

fn rank(dtype: DType) -> u8 {
    match dtype.kind() {
        Kind::Bool => 0,
        Kind::Signed | Kind::Unsigned => 1,
        Kind::Float => 2,
        Kind::Complex => 3,
    }
}

/// The dtype of an op on a tensor and a scalar.
fn absorb(tensor: DType, scalar: DType) -> DType {
    match scalar.kind() {
        _ if rank(scalar) <= rank(tensor) => tensor,
        Kind::Complex => tensor.complex().unwrap_or(DType::C64),
        Kind::Float => DType::F32,
        _ => DType::I32,
    }
}

/// The dtype that tensors of these dtypes promote to, as [`Operand`] describes. It is `None` if there are no dtypes, if
/// they are integers that no one dtype holds, or if they differ and one is narrow.
pub fn result_type(dtypes: impl IntoIterator<Item = DType>) -> Option<DType> {
    // From the highest kind down, so that integers need no common dtype if there is a float among them.
    let mut dtypes = Vec::from_iter(dtypes);
    dtypes.sort_by_key(|&dtype| rank(dtype));
    let highest = dtypes.pop()?;
    dtypes.into_iter().try_rfold(highest, promote)
}

/// The dtype of an op on two tensors.
pub(super) fn promote(left: DType, right: DType) -> Option<DType> {
    let (low, high) =
        if (rank(left), left.size()) <= (rank(right), right.size()) { (left, right) } else { (right, left) };
    let signed = |size: usize| DType::NATIVE.iter().copied().find(|d| d.kind() == Kind::Signed && d.size() == size);
    match (low.kind(), high.kind()) {
        _ if low.is_narrow() || high.is_narrow() => (low == high).then_some(high),
        (Kind::Signed, Kind::Unsigned) => signed(2 * high.size()),
        (Kind::Unsigned, Kind::Signed) if low.size() == high.size() => signed(2 * high.size()),
        (Kind::Float, Kind::Float) if low != high && low.size() == high.size() => Some(DType::F32),
        (Kind::Float, Kind::Complex) if low == DType::F64 => Some(DType::C128),
        _ => Some(high),
    }
}

impl Tensor {
    pub(crate) fn broadcasts_to(&self, shape: &Shape) -> bool {
        self.shape().broadcast(shape).is_ok_and(|both| both == *shape)
    }

    /// This tensor broadcast to `shape`, as part of the caller's op.
    #[track_caller]
    pub(crate) fn stretch(&self, op: &str, shape: &Shape) -> Tensor {
        if self.shape() == shape {
            return self.clone();
        }
        require!(
            op,
            self.broadcasts_to(shape),
            "cannot broadcast {} to {shape}: from the last axis, extents must match or be 1",
            self.shape()
        );
        let axes = (shape.rank() - self.rank()..shape.rank()).collect();
        self.apply(op, einloom_graph::Op::Broadcast { shape: shape.clone(), axes }, &[])
    }

    /// This tensor in a dtype that is not narrow, which for floats has a zero, infinities and a sign.
    pub(crate) fn native(&self) -> Tensor {
        self.cast(self.dtype().native())
    }

    /// This tensor, as `f32` if it holds bools or integers.
    pub(crate) fn inexact(&self) -> Tensor {
        self.cast(absorb(self.dtype(), DType::F32))
    }

    /// This tensor in the inexact dtype that sums over it are taken in, and the dtype of the result.
    pub(crate) fn widened(&self) -> (Tensor, DType) {
        let dtype = absorb(self.dtype(), DType::F32);
        (self.cast(dtype.accumulator()), dtype)
    }
}
