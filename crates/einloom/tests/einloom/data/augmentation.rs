//! Flips, crops, affine maps and elastic warps.

use std::collections::BTreeSet;

use einloom::data::Augmentation;
use einloom::prelude::*;

use super::numbers;
use crate::checks::{counting, on_reference};

/// Each of `count` augmented copies of an image.
fn copies(augmentation: Augmentation, image: &Tensor, count: usize) -> Vec<Vec<f32>> {
    let images = image.broadcast_to([&[count], &image.shape()[..]].concat());
    let changed = jit(|(key, images): &(Key, Tensor)| augmentation.apply(key, images))
        .call(&(Key::new(1), images.clone()))
        .unwrap();
    assert_eq!(changed.ty(), images.ty());
    numbers(&changed).chunks(image.numel()).map(<[f32]>::to_vec).collect()
}

#[test]
fn flips_and_crops_give_every_window_of_the_padded_image_and_nothing_else() {
    let image = (counting([2, 3, 4]) + 1.0).cast(DType::U8);
    let distinct = |images: Vec<Vec<f32>>| BTreeSet::from_iter(images.iter().map(|image| format!("{image:?}")));
    let flipped = vec![numbers(&image), numbers(&image.flip(2))];
    assert_eq!(distinct(copies(Augmentation::new().flip(), &image, 20)), distinct(flipped));

    let padded = image.pad(&[(1, 1); 2], 0);
    let windows = (0..9).map(|offset| padded.narrow(1, offset / 3, 3).narrow(2, offset % 3, 4));
    let expected = windows.flat_map(|window| [numbers(&window), numbers(&window.flip(2))]).collect();
    assert_eq!(distinct(copies(Augmentation::new().flip().crop(1), &image, 200)), distinct(expected));
}

/// Interpolation is exact on a ramp, so an image of its own coordinates shows the map. This gives where the centre
/// comes from, and then the steps down and across, each as `[y, x]`.
fn maps(augmentation: Augmentation) -> Vec<[[f32; 2]; 3]> {
    let ramp = (counting([9, 1]) - 4.0).broadcast_to([9, 9]);
    let map = |image: Vec<f32>| {
        let at = |y: usize, x: usize| [image[9 * y + x], image[81 + 9 * y + x]];
        let step = |to: [f32; 2]| [to[0] - at(4, 4)[0], to[1] - at(4, 4)[1]];
        [at(4, 4), step(at(5, 4)), step(at(4, 5))]
    };
    copies(augmentation, &Tensor::stack([&ramp, &ramp.t()], 0), 64).into_iter().map(map).collect()
}

/// Asserts that each map is the `expected` one of its `amount`, and that the amounts spread over `-most..=most`.
#[track_caller]
fn assert_maps(
    augmentation: Augmentation,
    most: f32,
    amount: fn([[f32; 2]; 3]) -> f32,
    expected: fn(f32, [[f32; 2]; 3]) -> [[f32; 2]; 3],
) {
    let (mut low, mut high) = (0_f32, 0_f32);
    for map in maps(augmentation) {
        let expected = expected(amount(map), map);
        let is_close = map.as_flattened().iter().zip(expected.as_flattened()).all(|(a, b)| (a - b).abs() < 1e-5);
        assert!(is_close, "{map:?}, not {expected:?}");
        (low, high) = (low.min(amount(map)), high.max(amount(map)));
    }
    assert!([-low, high].iter().all(|end| (0.8..1.0001).contains(&(end / most))), "{low} to {high}");
}

#[test]
fn each_affine_change_is_what_its_name_says() {
    let none = Augmentation::new();
    assert_maps(
        none.rotate(30.0),
        30_f32.to_radians(),
        |map| map[1][1].asin(),
        |angle, _| [[0.0; 2], [angle.cos(), angle.sin()], [-angle.sin(), angle.cos()]],
    );
    assert_maps(
        none.shear(20.0),
        20_f32.to_radians(),
        |map| map[1][1].atan(),
        |angle, _| [[0.0; 2], [1.0, angle.tan()], [0.0, 1.0]],
    );
    assert_maps(
        none.zoom(0.25),
        0.25,
        |map| map[1][0].recip() - 1.0,
        |zoom, _| [[0.0; 2], [(1.0 + zoom).recip(), 0.0], [0.0, (1.0 + zoom).recip()]],
    );
    assert_maps(none.shift(0.2), 0.2 * 9.0, |map| map[0][1], |_, map| [map[0], [1.0, 0.0], [0.0, 1.0]]);
}

#[test]
fn bytes_are_rounded_and_the_reference_agrees() {
    let all = Augmentation::new().flip().crop(1).rotate(20.0).shear(5.0).zoom(0.1).shift(0.1);
    let image = counting([2, 5, 7]) * 3.0;
    let exact = on_reference(|| copies(all, &image, 3)).concat();
    for (dtype, tolerance) in [(DType::F32, 1e-3), (DType::U8, 0.501)] {
        let found = copies(all, &image.cast(dtype), 3).concat();
        assert!(found.iter().zip(&exact).all(|(a, b)| (a - b).abs() < tolerance), "{dtype}");
    }
}

#[test]
fn an_elastic_warp_moves_each_knot_on_its_own_and_is_smooth_between() {
    let ramp = counting([25, 1]).broadcast_to([25, 25]);
    let places = Tensor::stack([&ramp, &ramp.t()], 0);
    let warped = Tensor::from_vec([64, 2, 25, 25], copies(Augmentation::new().elastic(1.5, 6), &places, 64).concat());
    // Away from the border, an image of its own coordinates shows the moves.
    let moves = (warped - places).narrow(2, 3, 19).narrow(3, 3, 19);
    let greatest = |x: Tensor| x.abs().max(..).item::<f32>().unwrap();
    let knots = moves.narrow(2, 3, 13).narrow(3, 3, 13).step_by(2, 6).step_by(3, 6);
    assert!((1.45..1.5001).contains(&greatest(knots.clone())));
    // Independent draws from -1.5 to 1.5 have a variance of 0.75, and their differences twice that.
    for axis in 0..4 {
        assert!((knots.diff(1, axis).square().mean(..).item::<f32>().unwrap() - 1.5).abs() < 0.2, "{axis}");
    }
    // Straight lines between the knots would bend by up to 1 at them.
    assert!(greatest(moves.diff(2, 2)) < 0.6 && greatest(moves.diff(2, 3)) < 0.6);

    let line = counting([1, 1, 5]).cast(DType::U8);
    assert_eq!(copies(Augmentation::new().elastic(0.0, 2), &line, 1), [numbers(&line)]);
    assert_eq!(copies(Augmentation::new().elastic(0.01, 9), &line, 1), [numbers(&line)]);
}
