//! Which contractions reach cuBLASLt, with how many kernels around them, and that they give the processor's results.

use einloom::nn::WeightFormat;
use einloom::prelude::*;
use einloom::settings::Settings;
use einloom::{Precision, einsum, io};

use super::stand_in::{Counts, counted, on};

/// Small integers, whose sums of products are exact in any order, and which every float holds.
fn integers(seed: u64, shape: &[usize], dtype: DType) -> Tensor {
    let values = Key::new(seed).integers(shape, -2..3).cast(dtype).contiguous().unwrap();
    values.evaluate().unwrap();
    values
}

fn on_cuda<R>(work: impl FnOnce() -> R) -> R {
    Settings::new().device(Device::Cuda).scope(work)
}

/// The library's calls and the launches that `function` takes, of arguments with these shapes and dtypes.
#[track_caller]
fn check(arguments: [(&[usize], DType); 2], function: impl Fn(&Tensor, &Tensor) -> Tensor + 'static) -> [usize; 2] {
    let arguments = [0, 1].map(|at| integers(at as u64, arguments[at].0, arguments[at].1));
    let compiled = jit(move |[x, y]: &[Tensor; 2]| function(x, y));
    let run = || compiled.call(&arguments).unwrap().to_f32_vec().unwrap();
    let (found, Counts { products, launches, .. }) = counted(|| on_cuda(run));
    assert!(found == run(), "the results differ");
    [products, launches]
}

#[track_caller]
fn check_einsum(spec: &'static str, shapes: [&[usize]; 2]) -> [usize; 2] {
    check(shapes.map(|shape| (shape, DType::F32)), move |x, y| einsum(spec, [x, y]))
}

#[test]
fn loops_that_lie_together_share_a_role() {
    on("", || {
        assert_eq!(check_einsum("abk,kcd->abcd", [&[8, 16, 256], &[256, 4, 32]]), [1, 0]);
        assert_eq!(check_einsum("ikl,jkl->ji", [&[128, 8, 32], &[128, 8, 32]]), [1, 0]);
        assert_eq!(check_einsum("abik,abkj->abij", [&[2, 2, 128, 256], &[2, 2, 256, 128]]), [1, 0]);
    });
}

#[test]
fn a_side_that_does_not_lie_together_is_a_batch_that_shares_the_other_factor() {
    on("", || {
        assert_eq!(check_einsum("nkp,ok->nop", [&[4, 128, 64], &[128, 128]]), [1, 0]);
        let shapes = [&[4, 80, 128][..], &[128, 128]].map(|shape| (shape, DType::F32));
        assert_eq!(check(shapes, |x, y| x.narrow(1, 3, 64).matmul(y)), [1, 0]);
    });
}

#[test]
fn what_lies_otherwise_is_copied_if_it_is_reused_enough() {
    on("", || {
        assert_eq!(check_einsum("ikl,jlk->ij", [&[128, 8, 32], &[128, 32, 8]]), [1, 1]);
        assert_eq!(check_einsum("aibk,ajbk->abij", [&[2, 128, 2, 256]; 2]), [1, 2]);
        assert_eq!(check_einsum("abk,kc->bca", [&[8, 16, 256], &[256, 128]]), [1, 1]);
        let shapes = [&[128, 256][..], &[256, 128]].map(|shape| (shape, DType::F32));
        assert_eq!(check(shapes, |x, y| x.flip(1).matmul(y).relu()), [1, 2]);
    });
}

#[test]
fn overlapping_windows_are_not_written_out() {
    on("", || {
        let convolve = |filter: &[usize]| {
            let shapes = [&[2, 64, 24, 24][..], filter].map(|shape| (shape, DType::F32));
            check(shapes, |x, y| x.conv(y, &ConvOptions::new()))
        };
        assert_eq!(convolve(&[64, 64, 1, 1]), [1, 0]);
        assert_eq!(convolve(&[64, 64, 2, 2]), [0, 1]);
    });
}

#[test]
fn halves_are_summed_into_f32_without_a_copy() {
    on("", || {
        let widened = |x: &Tensor, y: &Tensor| x.cast(DType::F32).matmul(&y.cast(DType::F32));
        for half in [DType::BF16, DType::F16] {
            assert_eq!(check([(&[128, 256], half), (&[256, 128], half)], widened), [1, 0]);
        }
        assert_eq!(check([(&[128, 256], DType::F16), (&[256, 128], DType::BF16)], widened), [1, 2]);
    });
}

#[test]
fn factors_are_rounded_only_if_that_is_asked_for() {
    on("", || {
        // `bf16` loses both of the small parts, and TF32 the smaller.
        let (coarse, fine) = (1.0 + 0.5_f32.powi(10), 0.5_f32.powi(14));
        let x = Tensor::from(vec![coarse + fine; 128 * 256]).reshape([128, 256]);
        for (dtype, precision, factor) in [
            (DType::F32, Precision::Default, coarse + fine),
            (DType::F32, Precision::Ordered, coarse + fine),
            (DType::F32, Precision::Fast, coarse),
            (DType::BF16, Precision::Default, coarse + fine),
            (DType::BF16, Precision::Fast, 1.0),
            (DType::F16, Precision::Fast, coarse),
        ] {
            let y = Tensor::from(vec![1_f32; 256 * 128]).reshape([256, 128]).cast(dtype).contiguous().unwrap();
            let product = || Settings::new().precision(precision).scope(|| x.matmul(&y).to_f32_vec().unwrap());
            let (sums, counts) = counted(|| on_cuda(product));
            assert_eq!((sums[0], counts.products), (256.0 * factor, 1), "{dtype} at {precision}");
        }
    });
}

#[test]
fn a_packed_layer_reaches_the_library() {
    on("", || {
        let plain = Linear::from_weights(integers(0, &[500, 256], DType::F32), None);
        // Weights in `f32` are read where they lie. Others are widened first, if enough rows share that.
        for (format, rows, expected) in [
            (WeightFormat::F32, 64, [1, 0]),
            (WeightFormat::F32, 40, [1, 0]),
            (WeightFormat::F32, 1, [0, 1]),
            (WeightFormat::Bf16, 64, [1, 1]),
            (WeightFormat::Bf16, 40, [0, 1]),
        ] {
            let (x, layer) = (integers(1, &[rows, 256], DType::F32), on_cuda(|| plain.packed(format)).unwrap());
            let (found, counts) = counted(|| on_cuda(|| layer.forward(&x).to_f32_vec().unwrap()));
            assert_eq!([counts.products, counts.launches], expected, "{rows} rows of {format}");
            assert!(found == plain.forward(&x).to_f32_vec().unwrap(), "{rows} rows of {format}");
        }
    });
}

#[test]
fn a_layer_in_panels_reaches_it_through_a_copy_unless_it_is_of_integers() {
    on("", || {
        let plain = Linear::from_weights(integers(0, &[500, 256], DType::F32), None);
        let x = Tensor::eye(256, DType::F32).contiguous().unwrap();
        for format in [WeightFormat::F32, WeightFormat::Bf16, WeightFormat::Int8, WeightFormat::Nf4] {
            let layer = plain.packed(format).unwrap();
            let (found, counts) = counted(|| on_cuda(|| layer.forward(&x).to_f32_vec().unwrap()));
            assert_eq!(counts.products, usize::from(format != WeightFormat::Int8), "{format}");
            assert!(found == layer.weight().t().to_f32_vec().unwrap(), "{format}");
        }
    });
}

#[test]
fn a_saved_layer_loads_on_either_device() {
    on("", || {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("layer.safetensors");
        let pack = |seed, device| {
            let plain = Linear::from_weights(integers(seed, &[70, 45], DType::F32), None);
            Settings::new().device(device).scope(|| plain.packed(WeightFormat::Bf16)).unwrap()
        };
        for [from, to] in [[Device::Cpu, Device::Cuda], [Device::Cuda, Device::Cpu]] {
            let (saved, mut loaded) = (pack(0, from), pack(1, to));
            io::save(&path, &saved).and_then(|()| io::load(&path, &mut loaded)).unwrap();
            assert_eq!(loaded.weight().to_f32_vec().unwrap(), saved.weight().to_f32_vec().unwrap());
        }
    });
}
