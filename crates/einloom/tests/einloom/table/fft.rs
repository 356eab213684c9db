//! Fourier transforms.

use einloom::DType;
use einloom::fft::*;

use super::row;

const NORMS: [Norm; 3] = [Norm::Backward, Norm::Ortho, Norm::Forward];

fn points(count: usize) -> FftOptions {
    FftOptions::new(-1).lengths([count])
}

table![
    row("fft", |[z]| NORMS.map(|norm| fft(z, FftOptions::new(0).norm(norm)))),
    row("ifft", |[z]| NORMS.map(|norm| ifft(z, FftOptions::new(-1).norm(norm)))),
    row("fft of reals", |[x]| fft(x, ..)),
    row("fft of integers", |[x]| fft(x, 0)),
    row("fftn resized", |[z]| fft(z, FftOptions::new([2, 0]).lengths([4, 2]))),
    row("ifftn", |[z]| ifft(z, ..)),
    row("rfft", |[x]| [1, 2, 5, 6].map(|count| rfft(x, points(count)))),
    row("rfft in f32", |[x]| irfft(&(rfft(x, 0) * 2), 0)),
    row("rfftn", |[x]| rfft(x, FftOptions::new([1, 0]).norm(Norm::Ortho))),
    row("irfft", |[z]| (irfft(z, -1), [1, 5, 8].map(|count| irfft(z, points(count))))),
    row("irfftn", |[z]| (irfft(z, ..), irfft(z, FftOptions::new([1, 0]).lengths([2, 5]).norm(Norm::Forward)))),
    row("hfft", |[z]| NORMS.map(|norm| hfft(z, points(5).norm(norm)))),
    row("ihfft", |[x]| NORMS.map(|norm| ihfft(x, FftOptions::new(0).norm(norm)))),
    row("fftfreq", |[]| (fftfreq(5, 0.1, DType::F64), fftfreq(4, 1.0, DType::F32), rfftfreq(5, 2.0, DType::F64))),
    row("fftshift", |[x]| (fftshift(x, ..), ifftshift(x, 1))),
    row("stft", |[x, window]| stft(x, &StftOptions::new(window, 2))),
    row("stft centered, two-sided", |[z, window]| stft(z, &StftOptions::new(window, 3).centered().two_sided())),
    row("istft", |[z, window]| istft(z, &StftOptions::new(window, 2).centered())),
    row("istft two-sided", |[z, window]| istft(z, &StftOptions::new(window, 2).two_sided())),
];
