//! Eigenvalues and singular values of tiny real matrices, by Jacobi's rotations. The algorithm is written for one matrix,
//! in scalars, and then batched, so each lane has a matrix of its own.

use std::borrow::Cow;

use einloom_core::{ArrayType, DType, Scalar};

use super::driver::expand;
use crate::batching::batch;
use crate::expression::Expr;
use crate::regions::{region, types};
use crate::{Binary, Comparison, Factorization, Op, Program, Unary};

/// The code grows with the cube of the order.
const MAX_ORDER: usize = 4;
/// Five sweeps are usual, since each squares what is left off the diagonal.
const MAX_SWEEPS: f64 = 64.0;

/// Replaces each such factorisation by a loop in floats of `dtype`, or wider. The result is for compiling only.
pub fn expand_small_spectra(program: &Program, dtype: DType) -> Cow<'_, Program> {
    let concerns = |op: &Op| matches!(op, Op::Factor(Factorization::Eigh { .. } | Factorization::Svd(_)));
    expand(program, &concerns, &|program, instruction, operands| {
        let (a, ty) = (operands[0], operands[0].ty());
        let (outer, &[n, columns]) = ty.shape.split_last_chunk()?;
        if n != columns || !(2..=MAX_ORDER).contains(&n) || !ty.dtype.is_float() || outer.contains(&0) {
            return None;
        }
        let is_symmetric = matches!(instruction.op, Op::Factor(Factorization::Eigh { .. }));
        let working = if ty.dtype == DType::F64 { ty.dtype } else { dtype };
        let one = region(&[ArrayType::new(working, [n, n])], |_, a| factorise(a[0], is_symmetric));
        let count = outer.iter().product();
        let factors = a.emitter.inline(&batch(&one, count, &[true]).0, &[a.convert(working).reshape([count, n, n])]);
        let results = instruction.results.iter().map(|&result| program.ty(result));
        Some(factors.into_iter().zip(results).map(|(x, ty)| x.convert(ty.dtype).reshape(ty.shape.clone())).collect())
    })
}

/// The values in order, the left vectors, and the right ones as rows. A symmetric matrix is its lower triangle.
fn factorise(matrix: Expr<'_>, is_symmetric: bool) -> Vec<Expr<'_>> {
    let (emitter, n) = (matrix.emitter, matrix.shape()[0]);
    let given = Vec::from_iter(cells(n).map(|(i, j)| {
        let (i, j) = if is_symmetric { (i.max(j), i.min(j)) } else { (i, j) };
        matrix.slice(0, i, i + 1).slice(1, j, j + 1).reshape([])
    }));
    let is_finite = given.iter().map(|x| size(*x).is(Comparison::Lt, f64::INFINITY)).reduce(|all, next| all & next);
    let is_finite = is_finite.expect("there are cells");
    // Sums of elements must not overflow.
    let largest = given.iter().map(|&x| size(x)).reduce(|x, y| x.binary(Binary::Max, y)).expect("there are cells");
    let scale = largest.is(Comparison::Gt, 1e30).select(matrix.scalar(1.0 / 1024.0), 1.0);

    let identity = Vec::from_iter(cells(n).map(|(i, j)| matrix.scalar(f64::from(i == j))));
    let start = given.iter().map(|&x| is_finite.select(x * scale, 0.0)).chain(identity.repeat(2));
    let start = Vec::from_iter(start.chain([emitter.scalar(Scalar::new(0))]));
    let condition = region(&types(&start), |_, carries| {
        let (state, sweeps) = State::of(carries, n, is_symmetric);
        let is_unsettled = pairs(n).map(|(p, q)| state.is_coupled(p, q)).reduce(|any, next| any | next);
        vec![is_unsettled.expect("there is a pair") & sweeps.is(Comparison::Lt, MAX_SWEEPS)]
    });
    let body = region(&types(&start), |_, carries| {
        let (mut state, sweeps) = State::of(carries, n, is_symmetric);
        pairs(n).for_each(|(p, q)| state.decouple(p, q));
        [state.a.concat(), state.u.concat(), state.v.concat(), vec![sweeps + 1.0]].concat()
    });
    let (state, _) = State::of(&emitter.apply_many(Op::While { condition, body }, &start), n, is_symmetric);

    let triplets = state.in_order();
    let joined = |scalars: Vec<_>| {
        let parts = scalars.into_iter().map(|x| is_finite.select(x, f64::NAN).reshape([1]));
        emitter.apply(Op::Concatenate(0), &Vec::from_iter(parts))
    };
    vec![
        joined(triplets.iter().map(|triplet| triplet[0] / scale).collect()),
        joined(cells(n).map(|(i, j)| triplets[j][1 + i]).collect()).reshape([n, n]),
        joined(cells(n).map(|(i, j)| triplets[i][1 + n + j]).collect()).reshape([n, n]),
    ]
}

/// The matrix is `uᵀ a v`. Each is a list of rows.
struct State<'e> {
    a: Vec<Vec<Expr<'e>>>,
    u: Vec<Vec<Expr<'e>>>,
    v: Vec<Vec<Expr<'e>>>,
    is_symmetric: bool,
}

impl<'e> State<'e> {
    /// From a loop's carries, of which the last counts its sweeps.
    fn of(carries: &[Expr<'e>], n: usize, is_symmetric: bool) -> (State<'e>, Expr<'e>) {
        let [a, u, v] = [0, 1, 2].map(|which| carries[which * n * n..][..n * n].chunks(n).map(Vec::from).collect());
        let mut state = State { a, u, v, is_symmetric };
        state.mirror();
        (state, carries[3 * n * n])
    }

    /// Leaves unread what symmetry makes known.
    fn mirror(&mut self) {
        if self.is_symmetric {
            pairs(self.a.len()).for_each(|(p, q)| self.a[p][q] = self.a[q][p]);
        }
    }

    /// Whether an element between two on the diagonal is more than their rounding.
    fn is_coupled(&self, p: usize, q: usize) -> Expr<'e> {
        let larger = |x: Expr<'e>, y: Expr<'e>| size(x).binary(Binary::Max, size(y));
        let a = &self.a;
        let epsilon = if a[p][p].dtype() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
        larger(a[p][q], a[q][p]).is(Comparison::Gt, larger(a[p][p], a[q][q]) * (epsilon / 4.0))
    }

    /// Makes those two elements zero.
    fn decouple(&mut self, p: usize, q: usize) {
        let (is_coupled, zero) = (self.is_coupled(p, q), self.a[p][p].scalar(0.0));
        if !self.is_symmetric {
            let (trace, skew) = (self.a[p][p] + self.a[q][q], self.a[p][q] - self.a[q][p]);
            let (is_skew, larger) =
                (is_coupled & skew.is(Comparison::Ne, 0.0), size(trace).binary(Binary::Max, size(skew)));
            let (x, y) = (is_skew.select(trace / larger, 1.0), is_skew.select(skew / larger, 0.0));
            let inverse = 1.0 / (x * x + y * y).unary(Unary::Sqrt);
            for rows in [&mut self.a, &mut self.u] {
                rotate(rows, p, q, [x * inverse, y * inverse]);
            }
        }
        let (first, between, last) = (self.a[p][p], self.a[q][p], self.a[q][q]);
        let ratio = (last - first) / (between + between);
        let root = (ratio * ratio + 1.0).unary(Unary::Sqrt);
        let tangent = 1.0 / ratio.is(Comparison::Lt, 0.0).select(ratio - root, ratio + root);
        let tangent = (is_coupled & between.is(Comparison::Ne, 0.0)).select(tangent, 0.0);
        let cosine = 1.0 / (tangent * tangent + 1.0).unary(Unary::Sqrt);
        let turn = [cosine, tangent * cosine];
        for rows in [&mut self.a, &mut self.u, &mut self.v] {
            rotate(rows, p, q, turn);
        }
        for row in &mut self.a {
            [row[p], row[q]] = rotated([row[p], row[q]], turn);
        }
        (self.a[p][p], self.a[p][q]) = (first - tangent * between, zero);
        (self.a[q][p], self.a[q][q]) = (zero, last + tangent * between);
        self.mirror();
    }

    /// Each value, followed by its left vector and its right one. Eigenvalues rise, and singular values fall.
    fn in_order(&self) -> Vec<Vec<Expr<'e>>> {
        let mut triplets = Vec::from_iter((0..self.a.len()).map(|k| {
            let value = self.a[k][k];
            let (is_negative, right) = (value.is(Comparison::Lt, 0.0), self.v[k].iter().copied());
            let left = self.u[k].iter().map(|&x| if self.is_symmetric { x } else { x.unless(is_negative, -x) });
            Vec::from_iter([if self.is_symmetric { value } else { size(value) }].into_iter().chain(left).chain(right))
        }));
        let after = if self.is_symmetric { Comparison::Gt } else { Comparison::Lt };
        for (p, q) in pairs(triplets.len()) {
            let swaps = triplets[p][0].is(after, triplets[q][0]);
            let both = triplets[p].iter().zip(&triplets[q]).map(|(&x, &y)| (swaps.select(y, x), swaps.select(x, y)));
            (triplets[p], triplets[q]) = both.unzip();
        }
        triplets
    }
}

fn rotate<'e>(rows: &mut [Vec<Expr<'e>>], p: usize, q: usize, turn: [Expr<'e>; 2]) {
    (rows[p], rows[q]) = rows[p].iter().zip(&rows[q]).map(|(&x, &y)| rotated([x, y], turn).into()).unzip();
}

fn rotated<'e>([x, y]: [Expr<'e>; 2], [cosine, sine]: [Expr<'e>; 2]) -> [Expr<'e>; 2] {
    [cosine * x - sine * y, sine * x + cosine * y]
}

fn size(x: Expr<'_>) -> Expr<'_> {
    x.unary(Unary::Abs)
}

fn cells(n: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..n).flat_map(move |i| (0..n).map(move |j| (i, j)))
}

fn pairs(n: usize) -> impl Iterator<Item = (usize, usize)> {
    cells(n).filter(|(p, q)| p < q)
}
