//! Which device computes a tensor. The processor and the interpreter stand for any two.

use einloom::prelude::*;
use einloom::settings::Settings;
use einloom::stablehlo::Function;
use einloom::{ErrorKind, Result, devices};

use crate::checks::floats;

fn on(device: Device) -> Tensor {
    floats([1., 2.]).to_device(device).unwrap()
}

#[track_caller]
pub fn assert_refused<T>(outcome: Result<T>, kind: ErrorKind, cause: &str) {
    let error = outcome.err().expect("it is refused");
    assert!(error.kind() == kind && error.to_string().contains(cause), "{error:?}");
}

#[test]
fn whatever_reads_a_committed_tensor_is_committed_too() {
    let (x, free) = (on(Device::Reference), floats([3., 4.]));
    let scalar = Tensor::scalar(2f32).to_device(Device::Reference).unwrap();
    let imported = Function::parse(&jit(|x: &Tensor| x + x).to_stablehlo(&free).unwrap()).unwrap();
    let mut state = free.clone();
    jit_mut(|state: &mut Tensor, x: &Tensor| *state += x).call(&mut state, &x).unwrap();
    let results = [
        &free * &x,
        x.flip(0),
        x.detach().contiguous().unwrap(),
        &free * scalar.broadcast_to([2]),
        grad(|x: &Tensor| x.square().sum(..))(&x),
        jit(|(free, x): &(Tensor, Tensor)| free + x).call(&(free.clone(), x.clone())).unwrap(),
        jit(|free: &Tensor| free + &x).call(&free).unwrap(),
        jit(|free: &Tensor| free * &scalar).call(&free).unwrap(),
        imported.call(std::slice::from_ref(&x)).unwrap().remove(0),
        state,
    ];
    for (position, result) in results.iter().enumerate() {
        for result in [result, result.evaluate().unwrap()] {
            assert!(result.is_committed() && result.device() == Ok(Device::Reference), "result {position}");
        }
    }
    assert!(!free.is_committed());
}

#[test]
fn a_commitment_beats_the_settings() {
    let (double, x) = (jit(|x: &Tensor| x + x), on(Device::Reference));
    assert_eq!(Settings::new().device(Device::Cpu).scope(|| double.kernel_count(&x)), Ok(0));
}

#[test]
fn a_tensor_that_is_computed_on_the_way_stays_free() {
    let shared = floats([1., 2.]) * 2;
    let results = (&shared + on(Device::Reference), &shared * on(Device::Cpu));
    results.evaluate_all().unwrap();
    assert_eq!((results.0.to_vec().unwrap(), results.1.to_vec().unwrap()), (vec![3f32, 6.], vec![2f32, 8.]));
    assert!(shared.is_evaluated() && !shared.is_committed());
}

#[test]
fn tensors_on_different_devices_are_refused() {
    let (x, y, cause) = (on(Device::Cpu), on(Device::Reference), "on different devices, cpu and reference");
    let sum = (&x + &y).sum(..);
    assert_refused(sum.device(), ErrorKind::Device, cause);
    assert_refused(sum.item::<f32>(), ErrorKind::Device, cause);
    assert_refused(jit(|(x, y): &(Tensor, Tensor)| x + y).call(&(x.clone(), y.clone())), ErrorKind::Device, cause);
    assert_refused(jit(|y: &Tensor| &x + y).call(&y), ErrorKind::Device, cause);
    assert_eq!((&x + y.to_device(Device::Cpu).unwrap()).to_vec(), Ok(vec![2f32, 4.]));
}

#[test]
fn a_tree_moves_leaf_by_leaf_and_no_gradient_follows() {
    let model = Linear::new(&Key::new(0), 3, 2).to_device(Device::Reference).unwrap();
    model.for_each(|path, leaf| assert_eq!(leaf.device(), Ok(Device::Reference), "{path}"));
    assert_refused(model.map(Tensor::requires_grad).to_device(Device::Cpu), ErrorKind::Type, "`detach`");
}

#[test]
fn the_host_is_listed_and_has_no_memory_of_a_gpu() {
    assert_eq!(devices::list(Device::Cpu).unwrap()[0].dtypes, DType::ALL);
    assert_refused(devices::memory_use(Device::Cpu), ErrorKind::Device, "cpu is not a GPU");
}

#[test]
#[cfg(not(feature = "cuda"))]
fn a_device_that_was_not_built_is_refused_rather_than_replaced() {
    let (x, cause) = (floats([1.]), "cuda has no driver: einloom was built without its `cuda` feature");
    assert_refused(x.to_device(Device::Cuda), ErrorKind::Device, cause);
    assert_refused(Settings::new().device(Device::Cuda).scope(|| (&x + 1).item::<f32>()), ErrorKind::Device, cause);
}
