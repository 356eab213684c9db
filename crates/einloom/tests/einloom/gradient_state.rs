//! `requires_grad`, `backward` and what goes with them.

use einloom::ErrorKind;
use einloom::prelude::*;
use einloom::stablehlo::Function;

use crate::checks::*;
use crate::misuse::panics;

#[test]
fn gradients_add_up_until_they_are_zeroed() {
    on_each_device(|| {
        let (w, unused) = (floats([1., 2.]).requires_grad(), floats([1.]).requires_grad());
        let loss = (w.square() * floats([1., 10.])).sum(..);
        assert!(w.grad().is_none() && loss.is_tracked());
        loss.backward().unwrap();
        assert!(loss.is_evaluated() && loss.grad().is_none() && unused.grad().is_none());
        assert_close(&loss, &[41]);
        assert_close(&w.grad().unwrap(), &[2, 40]);
        w.sum(..).backward().unwrap();
        assert_close(&w.clone().grad().unwrap(), &[3, 41]);
        w.zero_grad();
        assert!(w.grad().is_none());
    });
}

#[test]
fn history_survives_reads_views_and_flushes() {
    let w = Tensor::full([2], 3f32).requires_grad();
    let viewed = w.broadcast_to([2, 2]).t();
    let squares = (&viewed * &viewed).evaluate().unwrap().clone();
    let loss = (0..1500).fold(squares, |x, _| x + 1).sum(..);
    assert_close(&loss, &[6036]);
    loss.backward().unwrap();
    assert_close(&w.grad().unwrap(), &[12, 12]);
}

#[test]
fn nothing_passes_through_a_detached_tensor() {
    let w = floats([2.]).requires_grad();
    for frozen in [w.detach(), (&w * 1).detach()] {
        assert!(!frozen.is_tracked() && !w.gt(0).is_tracked());
        w.zero_grad();
        (&w * frozen).sum(..).backward().unwrap();
        assert_close(&w.grad().unwrap(), &[2]);
    }
}

#[test]
fn a_write_cannot_change_a_value_kept_for_a_gradient() {
    let mut w = floats([2., 3.]).requires_grad();
    let mut squares = w.square();
    let loss = squares.sum(..);
    w.set(&[0], 100).unwrap();
    assert_eq!(squares.set(&[0], 0).unwrap_err().kind(), ErrorKind::Type);
    squares *= 2;
    (loss + squares.sum(..)).backward().unwrap();
    assert_close(&w.grad().unwrap(), &[12, 18]);
    assert_eq!((w.version(), squares.version()), (1, 1));
}

#[test]
fn gradients_pass_through_transforms() {
    let w = floats([2.]).requires_grad();
    let (taken, captured) = (jit(|x: &Tensor| x * x), jit(|x: &Tensor| x * &w));
    let slope = grad(|x: &Tensor| (x * &w * &w).sum(..))(&floats([1.]));
    (taken.call(&w).unwrap() + captured.call(&floats([10.])).unwrap() + slope).sum(..).backward().unwrap();
    assert_close(&w.grad().unwrap(), &[4 + 10 + 4]);

    let refusal = jit_mut(|x: &mut Tensor, (): &()| *x += 1).call(&mut w.clone(), &()).unwrap_err();
    assert!(refusal.to_string().contains("`detach`"));
    jit(|()| assert_eq!(w.sum(..).backward().unwrap_err().kind(), ErrorKind::Trace)).call(&()).unwrap();
}

#[test]
fn gradients_pass_through_a_contiguous_copy_and_an_imported_function() {
    let w = counting([2, 2]).requires_grad();
    let copy = w.t().contiguous().unwrap();
    assert_eq!(copy.as_slice::<f32>().unwrap(), [0., 2., 1., 3.]);
    let square = Function::parse(&jit(Tensor::square).to_stablehlo(&w).unwrap()).unwrap();
    (copy * counting([2, 2]) + &square.call(std::slice::from_ref(&w)).unwrap()[0]).sum(..).backward().unwrap();
    assert_close(&w.grad().unwrap(), &[0, 2 + 2, 1 + 4, 3 + 6]);
}

#[test]
fn a_training_loop_learns_and_stops_compiling() {
    let (x, y) = (counting([5, 2]) / 5, counting([5, 1]));
    let mut model = Linear::new(&Key::new(0), 2, 1).map(Tensor::requires_grad);
    let mut adam = Adam::new(&model, 0.2);
    let mut step = || {
        let loss = (model.forward(&x) - &y).square().mean(..);
        loss.backward().unwrap();
        let gradients = model.map(|leaf| leaf.grad().unwrap());
        adam.update(&mut model, &gradients);
        model = model.map(Tensor::requires_grad);
        (loss.item::<f32>().unwrap(), einloom::compilations())
    };
    let steps = Vec::from_iter((0..100).map(|_| step()));
    assert!(steps[99].0 < 1e-3 * steps[0].0, "{steps:?}");
    assert_eq!(steps[99].1, steps[3].1);
}

#[test]
fn misuse_names_the_line() {
    panics("requires_grad: i32(1) has no gradient", || Tensor::from([1]).requires_grad());
    panics("backward: f32(2) is not a float scalar", || floats([1., 2.]).requires_grad().backward());
    panics("backward: the tensor depends on nothing", || floats([1.]).sum(..).backward());
}
