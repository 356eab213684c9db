//! The gradients of common layers, at awkward extents, have the same bits under every schedule.

use einloom::Stage;
use einloom::prelude::*;
use einloom::settings::{self, Device, Settings};

fn assert_schedules_agree(shapes: [&[usize]; 2], loss: fn(&Tensor, &Tensor) -> Tensor) {
    if einloom_cpu::native().is_none() || settings::device() != Ok(Device::Cpu) {
        return;
    }
    let [x, y] = [0, 1].map(|seed| Key::new(seed).normal(shapes[seed as usize], DType::F32));
    let arguments = (x, y);
    let under = |candidate: usize| {
        Settings::new().schedule(candidate).threads(1 + candidate).scope(|| {
            let function = jit(value_and_grad(|(x, y): &(Tensor, Tensor)| loss(x, y)));
            let results = function.call(&arguments).unwrap();
            let values = results.leaves().into_iter().flat_map(|leaf| leaf.to_vec::<f32>().unwrap());
            let loops = Settings::new().threads(2).scope(|| function.describe(&arguments, Stage::Loops));
            (loops.unwrap(), Vec::from_iter(values.map(f32::to_bits)))
        })
    };
    let (heuristic_loops, expected) = under(0);
    for candidate in 1..6 {
        let (loops, bits) = under(candidate);
        assert!(loops != heuristic_loops, "no kernel has a choice");
        assert!(bits == expected, "candidate {candidate} differs");
    }
}

#[test]
fn a_function_has_a_plan_for_each_number_of_threads() {
    if einloom_cpu::native().is_none() || settings::device() != Ok(Device::Cpu) {
        return;
    }
    let (function, x) = (jit(|x: &Tensor| x.exp()), Tensor::from_vec([4], vec![0f32; 4]));
    let compilations = [1, 3, 1].map(|threads| {
        let before = einloom::compilations();
        Settings::new().threads(threads).scope(|| function.call(&x)).unwrap();
        einloom::compilations() - before
    });
    assert_eq!(compilations, [1, 1, 0]);
    assert!(format!("{:?}", function.why_recompiled()).contains("`threads`"));
}

#[test]
fn attention() {
    assert_schedules_agree([&[3, 197, 33], &[3, 33, 197]], |queries, keys| {
        let scores = queries.matmul(keys);
        let weights = (&scores - scores.max(keep(-1))).exp();
        (&weights / weights.sum(keep(-1))).matmul(queries).square().sum(..)
    });
}

#[test]
fn a_long_product_and_a_norm() {
    assert_schedules_agree([&[131, 1517], &[1517, 211]], |x, weight| {
        let y = x.matmul(weight);
        ((&y - y.mean(keep(-1))) / y.variance(keep(0)).sqrt()).tanh().sum(..)
    });
}

#[test]
fn convolution_and_pooling() {
    assert_schedules_agree([&[5, 11, 37, 29], &[19, 11, 3, 3]], |images, filters| {
        images.conv(filters, &ConvOptions::new().padding(1)).relu().max_pool(&Window::new(2)).square().sum(..)
    });
}
