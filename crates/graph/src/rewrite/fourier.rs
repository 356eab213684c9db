//! Spells out Fourier transforms in one op that compiles: the forward transform of complex lines, as their two parts.
//!
//! An inverse is that with the parts exchanged, and a real transform of an even length is one of half the length.

use std::borrow::Cow;
use std::error::Error;
use std::f64::consts::PI;
use std::sync::Arc;

use einloom_core::{Array, ArrayType, Scalar};

use super::driver::expand;
use crate::expression::Expr;
use crate::regions::region;
use crate::{Binary, CustomOp, CustomRoutine, Fft, Instruction, Op, Program, Unary, interpret, routines};

/// The code for a prime factor grows with its square.
const MAX_PRIME: usize = 31;
/// Lines that lie side by side go through all their passes in blocks of this many bytes.
const BLOCK_BYTES: usize = 128;
/// Longer lines would take large tables to compile.
const MAX_LENGTH: usize = 1 << 30;
/// A chirp is a table of its own length.
const MAX_CHIRP: usize = 1 << 24;
/// Fewer lines than this do not fill a register where they lie side by side.
const SIDE_BY_SIDE: usize = 8;
/// Past this length, sines are quicker to compute than to fetch.
const MAX_TABLE: usize = 1 << 16;

/// The real and the imaginary parts of lines, each of shape `[outer, length, inner]`.
type Parts<'e> = [Expr<'e>; 2];

/// From the parts of some signals, which run along the second of three axes, to those of their spectra.
pub struct Spectrum;

/// What becomes of a length with a large prime factor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AwkwardLengths {
    /// It stays a transform of the last axis, for a routine.
    Called,
    /// It becomes a convolution with a chirp, by transforms of a longer length.
    Convolved,
}

/// Replaces each transform by one for each of its axes. The result is for compiling only.
pub fn expand_transforms(program: &Program, awkward: AwkwardLengths) -> Cow<'_, Program> {
    expand(program, &|op| matches!(op, Op::Fft { .. }), &|program, instruction, operands| {
        // JAX moves the axes to the end, and back. In the order that they go back to, nothing need move.
        let (rank, result) = (operands[0].shape().rank(), instruction.results[0]);
        let order = match program.instructions().iter().find(|step| step.operands.contains(&result)) {
            Some(Instruction { op: Op::Transpose(order), .. }) => order.clone(),
            _ => (0..rank).collect(),
        };
        let place = |axis: usize| order.iter().position(|&from| from == axis).expect("an order has every axis");
        let mut passes = routines::passes(&instruction.op, rank).into_iter();
        let spectrum = passes.try_fold(operands[0].permute(order.clone()), |x, (axis, pass)| {
            (x.shape().numel() > 0).then(|| along(x, place(axis), pass, awkward))
        });
        let zeros = || operands[0].emitter.full(program.ty(result), 0.0);
        Some(vec![spectrum.map_or_else(zeros, |spectrum| spectrum.permute((0..rank).map(place)))])
    })
}

fn along<'e>(x: Expr<'e>, axis: usize, pass: Op, awkward: AwkwardLengths) -> Expr<'e> {
    let Op::Fft { kind, ref lengths } = pass else { unreachable!("a pass of a transform is a transform") };
    let (shape, len, last) = (x.shape(), lengths[0], x.shape().rank() - 1);
    let [outer, inner] = [&shape[..axis], &shape[axis + 1..]].map(|extents| extents.iter().product());
    let is_convolved = awkward == AwkwardLengths::Convolved && len <= MAX_CHIRP;
    let is_generated = (1..=MAX_LENGTH).contains(&len) && (is_smooth(len) || is_convolved);
    if axis < last && (inner < SIDE_BY_SIDE || !is_generated) {
        return along(x.move_axis(axis, last), last, pass, awkward).move_axis(last, axis);
    } else if !is_generated {
        return x.apply(pass, &[]);
    }
    let lines = x.reshape([outer, shape[axis], inner]);
    let complex = |[re, im]: Parts<'e>| re.binary(Binary::Complex, im);
    let result = match kind {
        Fft::Forward => complex(forward(parts(lines))),
        Fft::Inverse => complex(backward(parts(lines)).map(|part| part / len as f64)),
        Fft::Real => complex(forward_real(lines, len)),
        Fft::InverseReal => backward_real(parts(lines), len) / len as f64,
    };
    result.reshape([&shape[..axis], &result.shape()[1..2], &shape[axis + 1..]].concat())
}

fn is_smooth(mut len: usize) -> bool {
    for factor in 2..=MAX_PRIME {
        while len.is_multiple_of(factor) {
            len /= factor;
        }
    }
    len == 1
}

fn parts(z: Expr<'_>) -> Parts<'_> {
    [z.real(), z.unary(Unary::Imag)]
}

fn forward(parts: Parts<'_>) -> Parts<'_> {
    let [outer, len, inner] = parts[0].shape()[..] else { unreachable!("lines have three axes") };
    let lanes = BLOCK_BYTES / parts[0].dtype().size();
    if len == 1 {
        return parts;
    } else if !is_smooth(len) {
        return convolved(parts);
    } else if inner > lanes && inner.is_multiple_of(lanes) {
        let blocks = inner / lanes;
        let apart = parts.map(|part| part.reshape([outer, len, blocks, lanes]).move_axis(2, 1));
        let spectra = forward(apart.map(|part| part.reshape([outer * blocks, len, lanes])));
        return spectra
            .map(|part| part.reshape([outer, blocks, len, lanes]).move_axis(1, 2).reshape([outer, len, inner]));
    }
    let results = parts[0].emitter.apply_many(Op::Custom(CustomRoutine(Arc::new(Spectrum))), &parts);
    [results[0], results[1]]
}

/// Bluestein's transform. As `2jk = j² + k² - (k - j)²`, it is a convolution between two products with `exp(-πik² / len)`.
fn convolved(parts: Parts<'_>) -> Parts<'_> {
    let (shape, emitter) = (parts[0].shape(), parts[0].emitter);
    let (len, period) = (shape[1], (2 * shape[1] - 1).next_power_of_two());
    let [cos, sin] = [libm::cos, libm::sin].map(|wave: fn(f64) -> f64| {
        let turns = |k: usize| (k as u64).pow(2) % (2 * len as u64);
        let value = |k: &[usize]| Scalar::new(wave(PI * turns(k[1]) as f64 / len as f64));
        let table = Array::from_fn(parts[0].ty().with_shape([1, len, 1]), value).expect("the table is small");
        emitter.apply(Op::Constant(table), &[])
    });
    let (gap, rest) = ((period + 1 - 2 * len) as isize, (period - len) as isize);
    let filter = [cos, sin].map(|half| {
        let wrapped = half.slice(1, 1, len).reverse(1);
        half.pad(1, 0, gap, half.scalar(0.0)).join(1, &[wrapped]) / period as f64
    });
    let signal = times(parts, [cos, -sin]).map(|part| part.pad(1, 0, rest, part.scalar(0.0)));
    let whole = backward(times(forward(signal), forward(filter)));
    times(whole.map(|part| part.slice(1, 0, len)), [cos, -sin])
}

/// Each of some lines, times one line.
fn times<'e>([re, im]: Parts<'e>, line: Parts<'e>) -> Parts<'e> {
    let [cos, sin] = line.map(|part| part.reshape([re.shape()[1]]).spread(&re.shape(), &[1]));
    [re * cos - im * sin, re * sin + im * cos]
}

/// The inverse, but for the division by the length.
fn backward([re, im]: Parts<'_>) -> Parts<'_> {
    let [im, re] = forward([im, re]);
    [re, im]
}

/// The even and the odd samples are the parts of one signal. Its spectrum and that one's mirror image give both of theirs.
fn forward_real(x: Expr<'_>, len: usize) -> Parts<'_> {
    let half = len / 2;
    if len % 2 == 1 {
        return forward([x, x.emitter.full(&x.ty(), 0.0)]).map(|part| part.slice(1, 0, half + 1));
    }
    let (outer, inner) = (x.shape()[0], x.shape()[2]);
    let pairs = x.reshape([outer, half, 2, inner]);
    let packed = forward([0, 1].map(|odd| pairs.slice(2, odd, odd + 1).reshape([outer, half, inner])));
    // Halved first, the sums overflow only where the spectrum does.
    let packed = packed.map(|part| part * 0.5);
    let [re, im] = packed.map(|part| part.join(1, &[part.slice(1, 0, 1)]));
    let [mirror_re, mirror_im] = packed.map(|part| part.slice(1, 0, 1).join(1, &[part.reverse(1)]));
    let (odd_re, odd_im, [cos, sin]) = (im + mirror_im, mirror_re - re, half_turn(re, half));
    [(re + mirror_re) + (cos * odd_re + sin * odd_im), (im - mirror_im) + (cos * odd_im - sin * odd_re)]
}

/// Undoes [`forward_real`], but for the division by the length.
fn backward_real<'e>([re, im]: Parts<'e>, len: usize) -> Expr<'e> {
    // A frequency that is its own mirror image has no imaginary part.
    let (half, paired) = (len / 2, im.slice(1, 1, len.div_ceil(2)));
    let from_zero = |rest: Expr<'e>| rest.pad(1, 1, 0, rest.scalar(0.0));
    let mirror_re = re.slice(1, 1, half + 1).reverse(1);
    if len % 2 == 1 {
        return backward([re.join(1, &[mirror_re]), from_zero(paired).join(1, &[-paired.reverse(1)])])[0];
    }
    let (re, im, mirror_im) = (re.slice(1, 0, half), from_zero(paired), from_zero(paired.reverse(1)));
    let (odd_re, odd_im, [cos, sin]) = (re - mirror_re, im + mirror_im, half_turn(re, half));
    let [even, odd] =
        backward([(re + mirror_re) - (sin * odd_re + cos * odd_im), (im - mirror_im) + (cos * odd_re - sin * odd_im)]);
    let (outer, inner) = (re.shape()[0], re.shape()[2]);
    let [even, odd] = [even, odd].map(|samples| samples.reshape([outer, half, 1, inner]));
    even.join(2, &[odd]).reshape([outer, len, inner])
}

/// The cosine and the sine of `πk / steps`, for each position `k` along lines like these. Each is a sine of at most a
/// right angle, so its zeros are exact.
fn half_turn(like: Expr<'_>, steps: usize) -> Parts<'_> {
    let (emitter, ty, unit) = (like.emitter, like.ty().with_shape([like.shape()[1]]), PI / (2 * steps) as f64);
    let both = if steps <= MAX_TABLE {
        let angles: [fn(f64, f64) -> f64; 2] = [|k, steps| steps - 2.0 * k, |k, steps| 2.0 * k.min(steps - k)];
        angles.map(|angle| {
            let sine = |k: &[usize]| Scalar::new(libm::sin(unit * angle(k[0] as f64, steps as f64)));
            emitter.apply(Op::Constant(Array::from_fn(ty.clone(), sine).expect("the table is small")), &[])
        })
    } else {
        let (k, steps) = (emitter.indices(&ty.shape, 0), steps as f64);
        let angles = [steps - 2.0 * k, 2.0 * k.binary(Binary::Min, steps - k)];
        angles.map(|angle| (angle.convert(ty.dtype) * unit).unary(Unary::Sin))
    };
    both.map(|line| line.spread(&like.shape(), &[1]))
}

impl CustomOp for Spectrum {
    fn name(&self) -> &str {
        "fft"
    }

    fn result_types(&self, operands: &[&ArrayType]) -> Result<Vec<ArrayType>, String> {
        Ok(vec![operands[0].clone(); 2])
    }

    fn run(&self, operands: &[Array]) -> Result<Vec<Array>, Box<dyn Error + Send + Sync>> {
        let transform = Op::Fft { kind: Fft::Forward, lengths: [operands[0].shape()[1]].into() };
        let meaning = region(&[operands[0].ty().clone(), operands[1].ty().clone()], |_, given| {
            parts(given[0].binary(Binary::Complex, given[1]).move_axis(1, 2).apply(transform, &[]).move_axis(2, 1))
                .into()
        });
        Ok(interpret(&meaning, operands)?)
    }
}
