//! Exact products of codes, in the forms that the compiler gives narrow instructions.
//!
//! A byte less its zero point takes nine bits. So the bytes are multiplied as they are, and the zero points are taken out
//! of the sums: `Σ (a - p)(b - q) = Σ ab - p Σ (b - q) - q Σ a`.

use einloom::{DType, Precision, Tensor, keep};

use super::coded::Coded;
use crate::evaluate::Call;
use crate::fault::require;
use crate::ops::window::{Sliding, spatial};
use crate::ops::{along, axes_from};

/// The bytes that the processor multiplies four at a time.
const FACTORS: [DType; 2] = [if cfg!(target_arch = "aarch64") { DType::I8 } else { DType::U8 }, DType::I8];
/// With fewer rows, or fewer channels, the compiler does not put bytes side by side in words.
const MIN_ROWS: usize = 8;
const MIN_CHANNELS: usize = 16;
/// A sum of so many products of centred bytes is exact in `f32`.
const MAX_FLOAT_TERMS: usize = (1 << f32::MANTISSA_DIGITS) / (255 * 255);

/// The product, in `i32` if the factors hold bytes. There is none if scales or zero points vary within a sum.
pub(super) fn matmul(a: &Coded, b: &Coded) -> Option<Coded> {
    match (a.codes.rank(), b.codes.rank()) {
        (_, 1) => return Some(matmul(a, &b.viewed(|it| it.unsqueeze(1)))?.viewed(|it| it.squeeze(-1))),
        (1, 2..) => return Some(matmul(&a.viewed(|it| it.unsqueeze(0)), b)?.viewed(|it| it.squeeze(-2))),
        ranks => require!(ranks.0 > 0 && ranks.1 > 0, "a factor is a scalar"),
    }
    if !(a.is_uniform_along([-1]) && b.is_uniform_along([-2])) {
        return None;
    }
    let centred = |dtype| a.centred(dtype).matmul(&b.centred(dtype));
    let rows: usize = a.codes.shape().iter().rev().skip(1).product();
    let sums = match a.holds_bytes() && b.holds_bytes() {
        true if rows >= MIN_ROWS => matmul_of_bytes(a, b),
        true => centred(DType::I32),
        false => centred(DType::F32),
    };
    Some(Coded::new(&sums, Some(&(&a.scale * &b.scale)), None))
}

fn matmul_of_bytes(a: &Coded, b: &Coded) -> Tensor {
    let [(left, left_zero), (right, right_zero)] = [moved(a, FACTORS[0]), moved(b, FACTORS[1])];
    let sums = left.matmul(&right) - left_zero * b.centred(DType::I32).sum(keep(-2));
    if is_symmetric(b) { sums } else { sums - right_zero * left.sum(keep(-1)) }
}

/// The convolution that a node describes, in `i32`. There is none unless both hold bytes, the image has one scale and
/// zero point, and so has each filter.
pub(super) fn conv(call: &Call, x: &Coded, filters: &Coded) -> Option<Coded> {
    let is_uniform =
        x.is_uniform_along(axes_from(0, &x.codes)) && filters.is_uniform_along(axes_from(1, &filters.codes));
    if !(is_uniform && x.holds_bytes() && filters.holds_bytes()) {
        return None;
    }
    let (cells, channels) = (spatial(&filters.codes).iter().product::<usize>(), filters.codes.size(1));
    let sums = if channels >= MIN_CHANNELS {
        conv_of_bytes(call, x, filters)
    } else {
        // Without words, floats are multiplied faster than integers. Winograd's transform would round.
        let dtype = if channels * cells <= MAX_FLOAT_TERMS { DType::F32 } else { DType::I32 };
        let options = Sliding::over(call, &x.codes, spatial(&filters.codes)).conv_options(call);
        x.centred(dtype).conv(&filters.centred(dtype), &options.precision(Precision::Highest)).cast(DType::I32)
    };
    Some(Coded::new(&sums, Some(&(&x.scale * along(&filters.scale, 1, sums.rank()))), None))
}

fn conv_of_bytes(call: &Call, x: &Coded, filters: &Coded) -> Tensor {
    let mut sliding = Sliding::over(call, &x.codes, spatial(&filters.codes));
    let padded = Coded { codes: x.codes.pad(&sliding.pads, x.zero.reshape([])), ..x.clone() };
    sliding.pads.fill((0, 0));
    let [(image, image_zero), (weights, weights_zero)] = [moved(&padded, FACTORS[0]), moved(filters, FACTORS[1])];
    let (options, per_filter) = (sliding.conv_options(call), |vector: &Tensor| along(vector, 1, image.rank()));
    let totals = filters.centred(DType::I32).sum(&axes_from(1, &weights)[..]);
    let sums = image.conv(&weights, &options) - image_zero * per_filter(&totals);
    if is_symmetric(filters) {
        return sums;
    }
    let groups = call.or("group", 1);
    let planes = image.reshape([&[image.size(0), groups, weights.size(1)], spatial(&image)].concat()).sum(2);
    let windows = planes.conv(&Tensor::ones([&[groups, 1], spatial(&weights)].concat(), DType::I32), &options);
    sums - per_filter(&weights_zero) * windows.repeat(weights.size(0) / groups, 1)
}

/// Bytes and their zero points in `i32`, both moved into the range of `dtype`.
fn moved(bytes: &Coded, dtype: DType) -> (Tensor, Tensor) {
    let shift = middle(dtype) - middle(bytes.codes.dtype());
    (bytes.codes.cast(DType::I32) + shift, bytes.zero.cast(DType::I32) + shift)
}

fn middle(dtype: DType) -> i32 {
    if dtype == DType::U8 { 128 } else { 0 }
}

/// Whether all the zero points are known to lie in the middle of their range.
fn is_symmetric(bytes: &Coded) -> bool {
    match bytes.zero.dtype() {
        DType::U8 => bytes.zero.to_vec::<u8>().is_ok_and(|points| points.iter().all(|&point| point == 128)),
        _ => bytes.zero.to_vec::<i8>().is_ok_and(|points| points.iter().all(|&point| point == 0)),
    }
}
