//! Fourier transforms and complex numbers at their limits.

use einloom::fft::*;
use einloom::prelude::*;

use crate::checks::*;
use crate::misuse::panics;

#[test]
fn a_tone_has_one_frequency_at_any_length() {
    // Powers of two, mixed factors and primes each take another algorithm.
    for len in [64, 360, 97, 1031] {
        let tone = (Tensor::arange(len, DType::F64) * (5.0 * std::f64::consts::TAU / len as f64)).cos();
        let spectrum = rfft(&tone, 0);
        let peak = Tensor::arange(len / 2 + 1, DType::I32).eq(5).cast(DType::F64) * (len as f64 / 2.0);
        for error in [&spectrum - peak, irfft(&spectrum, FftOptions::new(0).lengths([len])) - &tone] {
            assert!(error.abs().max(..).item::<f64>().unwrap() < 1e-11, "{len} points");
        }
    }
}

#[test]
fn nan_stays_in_its_line_and_an_empty_batch_is_empty() {
    check(floats([1., NAN, 1., 2.]).reshape([2, 2]), |x| irfft(&rfft(x, 1), 1), &[NAN, NAN, 1., 2.]);
    assert!(elements(&rfft(&Tensor::zeros([0, 4], DType::F32), 1).abs()).is_empty());
}

#[test]
fn complex_arrays_may_have_the_greatest_rank() {
    let shape = [&[1; 63][..], &[2]].concat();
    let z = Tensor::complex(floats([3., 0.]), floats([4., 2.])).reshape(shape).contiguous().unwrap();
    on_each_device(|| {
        assert_close(&(&z * &z).abs(), &[25, 4]);
        assert_close(&fft(&z.conj(), -1).imag(), &[-6, -2]);
        assert_close(&z.bitcast(DType::C128).bitcast(DType::F32), &[3, 4, 0, 2]);
    });
}

#[test]
fn misuse_names_the_transform() {
    let x = counting([2, 1]);
    panics("fft: axis 0 of (2, 1) is named twice", || fft(&x, [0, -2]));
    panics("irfft: cannot transform (0) points of (2, 1)", || irfft(&x, 1));
    panics("rfft: the signal must be real, not c64(2, 1)", || rfft(&x.cast(DType::C64), 0));
    panics("ifft: the lengths (2) do not match the axes [0, 1]", || ifft(&x, FftOptions::new(..).lengths([2])));
}
