//! The primitives. They are close to StableHLO's, less whatever a transpose or a reshape can say, since those are free.

mod attributes;
mod block_dot;
mod check;
mod collective;
mod custom;
mod derivative;
mod elementwise;
mod factorization;

use std::sync::Arc;

pub use attributes::{Convolution, Direction, Dot, Fft, Part, Triangle, WindowAxis};
pub use block_dot::{BlockDot, Plane};
pub use check::{Check, Fault};
pub use collective::{Collective, Groups, MAX_RANKS, Pattern};
pub use custom::{CustomOp, CustomRoutine};
pub use derivative::Derivative;
use einloom_core::{Array, ArrayType, Axes, DType, Shape};
pub use elementwise::{Binary, Comparison, Unary};
pub use factorization::{Basis, Factorization};

use crate::Region;

/// A primitive, with its static attributes.
///
/// Nothing broadcasts or promotes implicitly. A region sees only its own inputs. A *combiner* is a region of
/// elementwise ops on scalars, from `n` accumulated values and then `n` new ones to `n` accumulated values.
/// A combiner that is a single `Add` or `Mul` may be applied in any order, and accumulates smaller
/// floats in `f32`; any other gives the result of applying it in row-major order. A long fold whose rounding would add
/// up carries its floats in a wider dtype: see [`carrier`](crate::carrier) and [`scatter_carrier`](crate::scatter_carrier).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Op {
    /// A value known at compile time.
    Constant(Array),
    /// Each element's index along `axis`.
    Iota {
        /// The result's type.
        ty: ArrayType,
        /// The axis that counts.
        axis: usize,
    },

    /// A function of each element.
    Unary(Unary),
    /// A function of each pair of elements.
    Binary(Binary),
    /// Compares each pair of elements. Only `Ne` holds of a NaN; complex numbers are ordered lexicographically.
    Compare(Comparison),
    /// `(condition, on_true, on_false)`, all of one shape.
    Select,
    /// Converts each element, as [`einloom_core::Scalar::convert`] does.
    Convert(DType),
    /// Reads the same bits, low ones first, as another dtype. A narrower one adds a last axis; a wider one consumes it.
    Bitcast(DType),
    /// The identity, with a derivative of zero.
    StopGradient,
    /// The identity, which fails if it finds a fault in its operand.
    Check(Arc<Check>),

    /// Repeats the operand to fill `shape`.
    Broadcast {
        /// The result's shape.
        shape: Shape,
        /// For each axis of the operand, the result's axis. Its extent there is the same, unless the operand's is one.
        axes: Axes,
    },
    /// The same elements in row-major order, in another shape.
    Reshape(Shape),
    /// Axis `i` of the result is axis `permutation[i]` of the operand.
    Transpose(Axes),
    /// Reverses these axes.
    Reverse(Axes),
    /// Takes `start..limit` of each axis, in steps of `stride`.
    Slice {
        /// The first index taken.
        start: Axes,
        /// The index before which to stop.
        limit: Axes,
        /// The step, at least one.
        stride: Axes,
    },
    /// `(operand, scalar)`: surrounds and separates the elements with the scalar. Negative padding cuts.
    Pad {
        /// Cells before the first element of each axis.
        low: Axes<isize>,
        /// Cells after the last.
        high: Axes<isize>,
        /// Cells between neighbours.
        interior: Axes,
    },
    /// Joins one or more operands along this axis.
    Concatenate(usize),

    /// `(operand, starts...)`: a window of the operand for each position in `starts`.
    ///
    /// There is one integer array of starts for each of `axes`, all of one shape `B`; other axes start at zero. Starts
    /// are clamped so that the window fits. The result's shape is `B ++ sizes`. Scalar starts make a dynamic slice.
    Gather {
        /// The operand's axes that the starts index.
        axes: Axes,
        /// The window's extent along every axis of the operand.
        sizes: Shape,
    },
    /// `(operands..., starts..., updates...)`: combines windows of updates into copies of `n` operands of one shape.
    ///
    /// Starts are as in a gather, and the updates' shape is `B ++ sizes`. Windows apply in row-major order of `B`. One
    /// that does not fit wholly inside is skipped.
    Scatter {
        /// The operands' axes that the starts index.
        axes: Axes,
        /// Gives new elements from the old ones and the updates.
        combiner: Region,
    },

    /// `(operands..., initial scalars...)`: folds `axes` away.
    Reduce {
        /// The axes that are folded.
        axes: Axes,
        /// The fold's step.
        combiner: Region,
    },
    /// `(operands..., initial scalars...)`: folds each window. Padding and holes hold the initial value.
    ReduceWindow {
        /// The window along every axis.
        window: Vec<WindowAxis>,
        /// The fold's step.
        combiner: Region,
    },
    /// `(operands..., initial scalars...)`: every partial result of a fold along `axis`, the element's own included.
    Cumulative {
        /// The axis that is folded.
        axis: usize,
        /// The end from which the fold starts.
        direction: Direction,
        /// The fold's step.
        combiner: Region,
    },
    /// `(operand, values)`: from each window, the element of `values` where `select` picks the operand's, or zero
    /// if the window holds only padding. It is the derivative of max pooling.
    SelectAndGather {
        /// The window along every axis, without base dilation.
        window: Vec<WindowAxis>,
        /// Whether to keep the element picked so far over the next one, in row-major order. Padding is never picked.
        select: Region,
    },
    /// `(operand, source, initial scalar)`: combines each element of `source` into an array of the initial value, at
    /// the position that `select` picks in its window of the operand. With `Add`, it transposes `SelectAndGather`.
    SelectAndScatter {
        /// The window along every axis, without base dilation.
        window: Vec<WindowAxis>,
        /// As in `SelectAndGather`.
        select: Region,
        /// Gives a new element from the old one and the source's.
        combiner: Region,
    },

    /// Sums products. The result has the batch axes, then the left operand's other axes, then the right's.
    Dot(Dot),
    /// Multiplies rows of floats with a matrix of small integers, in blocks.
    BlockDot(BlockDot),
    /// Correlates `(batch, features, spatial...)` with `(outputs, features / groups, spatial...)`, giving
    /// `(batch, outputs, spatial...)`.
    Convolution(Convolution),

    /// Sorts operands of one shape together along `axis`, stably.
    Sort {
        /// The axis that is sorted.
        axis: usize,
        /// From scalars `(left_0, right_0, left_1, right_1, ...)`, whether left goes before right. If that is no
        /// consistent order, as `<` is not among NaNs, the result is some permutation.
        less: Region,
    },
    /// A Fourier transform over the last `lengths.len()` axes.
    Fft {
        /// Which transform.
        kind: Fft,
        /// The extents of the signal, as opposed to its half spectrum.
        lengths: Shape,
    },
    /// Factorises each matrix in the last two axes.
    Factor(Factorization),
    /// `(a, b)`: the `x` with `a x = b`, for each pair of matrices in the last two axes.
    TriangularSolve {
        /// The triangle of `a` that is read.
        triangle: Triangle,
        /// Whether the diagonal is taken as ones, unread.
        unit_diagonal: bool,
    },
    /// A routine of the user's.
    Custom(CustomRoutine),
    /// What the ranks of a job do together. It [has an effect](Op::has_effect).
    Collective(Collective),

    /// Replaces the operands by the body's results for as long as the condition holds of them.
    While {
        /// From the carried values to a scalar bool.
        condition: Region,
        /// From the carried values to the next ones.
        body: Region,
    },
    /// `(index, operands...)`: runs the branch at an `i32` scalar index, or the last if there is none, on the operands.
    Case(Vec<Region>),
    /// `(constants..., carries..., sequences...)` to `(carries..., stacked...)`: runs the body on each slice along the
    /// sequences' first axis, and stacks its further results in the same positions.
    Scan {
        /// From `(constants..., carries..., slices...)` to `(carries..., slices...)`.
        body: Region,
        /// The number of steps.
        length: usize,
        /// How many operands every step sees unchanged.
        constants: usize,
        /// How many operands are carried from step to step.
        carries: usize,
        /// The end from which the steps start.
        direction: Direction,
    },
    /// Runs the body on the operands. It differs from the body alone only in how it is differentiated.
    Call {
        /// From the operands to the results.
        body: Region,
        /// How it is differentiated.
        derivative: Derivative,
    },
}

impl Op {
    /// The name in messages and printed programs.
    pub fn name(&self) -> &str {
        match self {
            Op::Constant(_) => "constant",
            Op::Iota { .. } => "iota",
            Op::Unary(function) => function.name(),
            Op::Binary(function) => function.name(),
            Op::Compare(comparison) => comparison.name(),
            Op::Select => "select",
            Op::Convert(_) => "convert",
            Op::Bitcast(_) => "bitcast",
            Op::StopGradient => "stop_gradient",
            Op::Check(_) => "check",
            Op::Broadcast { .. } => "broadcast",
            Op::Reshape(_) => "reshape",
            Op::Transpose(_) => "transpose",
            Op::Reverse(_) => "reverse",
            Op::Slice { .. } => "slice",
            Op::Pad { .. } => "pad",
            Op::Concatenate(_) => "concatenate",
            Op::Gather { .. } => "gather",
            Op::Scatter { .. } => "scatter",
            Op::Reduce { .. } => "reduce",
            Op::ReduceWindow { .. } => "reduce_window",
            Op::Cumulative { .. } => "cumulative",
            Op::SelectAndGather { .. } => "select_and_gather",
            Op::SelectAndScatter { .. } => "select_and_scatter",
            Op::Dot(_) => "dot",
            Op::BlockDot(_) => "block_dot",
            Op::Convolution(_) => "convolution",
            Op::Sort { .. } => "sort",
            Op::Fft { .. } => "fft",
            Op::Factor(factorization) => factorization.name(),
            Op::TriangularSolve { .. } => "triangular_solve",
            Op::Custom(routine) => routine.name(),
            Op::Collective(collective) => collective.name(),
            Op::While { .. } => "while",
            Op::Case(_) => "case",
            Op::Scan { .. } => "scan",
            Op::Call { derivative, .. } => derivative.name(),
        }
    }

    /// Whether each element of the result depends only on the operands' elements at the same index.
    pub fn is_elementwise(&self) -> bool {
        matches!(self, Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Select | Op::Convert(_) | Op::StopGradient)
    }

    /// Whether a routine computes it on whole arrays, so that the compiler never looks inside.
    pub fn is_opaque(&self) -> bool {
        matches!(
            self,
            Op::Sort { .. }
                | Op::Fft { .. }
                | Op::Factor(_)
                | Op::TriangularSolve { .. }
                | Op::Custom(_)
                | Op::Check(_)
                | Op::Collective(_)
        )
    }

    /// Whether it, or something in its regions, does more than give results, as a callback or a collective does. Such ops
    /// are compiled in their order, each once, whether or not their results are read: another rank may wait for them.
    pub fn has_effect(&self) -> bool {
        match self {
            Op::Collective(collective) => collective.has_effect(),
            Op::Custom(routine) => routine.has_effect(),
            _ => self.is_control() && self.regions().into_iter().any(|region| region.has_effect()),
        }
    }

    /// Whether it, or something in its regions, looks for [`Fault::OutOfBounds`].
    pub(crate) fn checks_bounds(&self) -> bool {
        match self {
            Op::Check(check) => check.bounds().is_some(),
            _ => self.is_control() && self.regions().into_iter().any(|region| region.checks_bounds()),
        }
    }

    /// Whether it is a loop, a branch or a call, whose regions work on whole arrays.
    pub fn is_control(&self) -> bool {
        matches!(self, Op::While { .. } | Op::Case(_) | Op::Scan { .. } | Op::Call { .. })
    }

    /// The regions, in the order of the fields.
    pub fn regions(&self) -> Vec<&Region> {
        match self {
            Op::Scatter { combiner: region, .. }
            | Op::Reduce { combiner: region, .. }
            | Op::ReduceWindow { combiner: region, .. }
            | Op::Cumulative { combiner: region, .. }
            | Op::SelectAndGather { select: region, .. }
            | Op::Sort { less: region, .. }
            | Op::Scan { body: region, .. } => vec![region],
            Op::SelectAndScatter { select, combiner, .. } => vec![select, combiner],
            Op::While { condition, body } => vec![condition, body],
            Op::Case(branches) => branches.iter().collect(),
            Op::Call { body, derivative } => [body].into_iter().chain(derivative.rule()).collect(),
            _ => Vec::new(),
        }
    }

    /// This op with each region replaced by `map` of it.
    pub fn map_regions(&self, mut map: impl FnMut(&Region) -> Region) -> Op {
        let mut op = self.clone();
        match &mut op {
            Op::Scatter { combiner: region, .. }
            | Op::Reduce { combiner: region, .. }
            | Op::ReduceWindow { combiner: region, .. }
            | Op::Cumulative { combiner: region, .. }
            | Op::SelectAndGather { select: region, .. }
            | Op::Sort { less: region, .. }
            | Op::Scan { body: region, .. } => *region = map(region),
            Op::SelectAndScatter { select: first, combiner: second, .. }
            | Op::While { condition: first, body: second } => (*first, *second) = (map(first), map(second)),
            Op::Case(branches) => branches.iter_mut().for_each(|branch| *branch = map(branch)),
            Op::Call { body, derivative } => {
                [body].into_iter().chain(derivative.rule_mut()).for_each(|region| *region = map(region));
            }
            _ => {}
        }
        op
    }
}
