//! Tensors on a GPU, which may be Mesa's software Vulkan.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use einloom::devices::wgpu::{self, api};
use einloom::prelude::*;
use einloom::settings::Settings;
use einloom::stablehlo::Function;
use einloom::{ArrayType, ErrorKind, Memory, devices};

use crate::checks::{assert_close, floats};
use crate::devices::assert_refused;

fn moved(x: &Tensor) -> Tensor {
    x.to_device(Device::Wgpu).unwrap()
}

/// Whether the host, and the GPU, have the elements.
fn copies(x: &Tensor) -> (bool, bool) {
    (x.has_host_storage(), x.has_device_storage())
}

#[test]
fn results_stay_on_the_device_until_they_are_read() {
    let (x, free) = (moved(&Tensor::from([[1f32, 2.], [3., 4.]])), floats([10., 20.]));
    let y = (x.t() + &free).index(1) * 2;
    assert_eq!([&x, y.evaluate().unwrap(), &free].map(copies), [(false, true), (false, true), (true, true)]);
    assert_eq!([y.device(), free.device()], [Ok(Device::Wgpu), Ok(Device::Cpu)]);
    assert_eq!(format!("{y:?}, {y}"), "f32(2) (on wgpu), [24. 48.]");
    assert_eq!(copies(&y), (true, true));

    let back = x.t().to_device(Device::Cpu).unwrap();
    assert_eq!((copies(&back), back.as_slice::<f32>()), ((true, false), Ok(&[1., 3., 2., 4.][..])));
}

#[test]
fn the_settings_choose_for_tensors_that_are_not_committed() {
    let y = floats([1., 2.]) + 1;
    Settings::new().device(Device::Wgpu).scope(|| y.evaluate()).unwrap();
    assert_eq!((y.device(), y.is_committed(), copies(&y)), (Ok(Device::Wgpu), false, (false, true)));
    assert_close(&(y * floats([2., 3.]).to_device(Device::Cpu).unwrap()), &[4, 9]);
}

#[test]
fn a_device_copy_is_retained_until_it_is_released() {
    let x = moved(&floats([1., 2.]));
    assert_eq!(copies(x.release_device_copy().unwrap()), (false, true));
    assert_eq!(copies(x.materialize().unwrap()), (true, false));
    assert_close(&(&x + 1), &[2, 3]);
    assert_eq!((copies(&x), x.device()), ((true, false), Ok(Device::Wgpu)));
    assert_close(&(x.retain_device_copy().unwrap() + 1), &[2, 3]);
    assert_eq!(copies(&x), (true, true));
}

#[test]
fn the_device_sees_writes_on_the_host() {
    struct Counter(&'static AtomicUsize);

    impl Memory for Counter {
        fn bytes(&self) -> &[u8] {
            &[0, 1][self.0.load(Ordering::Relaxed)..][..1]
        }
    }

    let mut x = moved(&floats([1., 2.]));
    let before = x.clone();
    x.set(&[0], 5).unwrap();
    assert_eq!(x.device(), Ok(Device::Wgpu));
    assert_close(&(&x + &before), &[6, 4]);

    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let lent = Tensor::from_memory(Counter(&COUNT), ArrayType::new(DType::U8, [1]), &[1], 0).unwrap();
    assert_close(&(&x * &lent), &[0, 0]);
    COUNT.store(1, Ordering::Relaxed);
    assert_close(&(&x * &lent), &[5, 2]);
}

#[test]
fn training_keeps_its_state_on_the_device_and_matches_the_processor() {
    let step = jit_mut(|(model, adam): &mut (Linear, Adam), (x, labels): &(Tensor, Tensor)| {
        let (loss, gradients) = value_and_grad(|m: &Linear| cross_entropy(&m.forward(x), labels))(model);
        adam.update(model, &gradients);
        loss
    });
    let batch = (Tensor::from([[0f32, 1.], [1., 0.], [1., 1.]]), Tensor::from([0, 1, 2]));
    let [expected, actual] = [Device::Cpu, Device::Wgpu].map(|device| {
        let model = Linear::new(&Key::new(0), 2, 3).to_device(device).unwrap();
        let mut state = (model.clone(), Adam::new(&model, 0.1));
        let losses = Vec::from_iter((0..10).map(|_| step.call(&mut state, &batch).unwrap()));
        state.0.for_each(|path, leaf| assert_eq!(leaf.has_host_storage(), device == Device::Cpu, "{path}"));
        assert!(
            step.profile(&state, &batch, Duration::ZERO).unwrap().kernels.iter().all(|kernel| kernel.launches == 1)
        );
        Vec::from_iter(losses.iter().map(|loss| loss.item::<f32>().unwrap()))
    });
    assert!(expected[9] < expected[0] / 2.0);
    assert_close(&Tensor::from(actual), &expected);
}

#[test]
fn loops_branches_and_checks_ask_the_device() {
    let start = (moved(&Tensor::scalar(6)), Tensor::scalar(0));
    let (_, steps) =
        while_loop(&start, |(n, _)| n.gt(1), |(n, steps)| (cond(&(n % 2).eq(0), || n / 2, || n * 3 + 1), steps + 1));
    assert_eq!(steps.item(), Ok(8));
    let checked = Settings::new().check(true).scope(|| moved(&floats([1., -1.])).sqrt());
    assert_refused(checked.evaluate(), ErrorKind::Check, "sqrt: the result has a NaN at [1]");
}

#[test]
fn a_callers_memory_serves_for_arguments_and_results() {
    let text = jit_mut(|total: &mut Tensor, x: &Tensor| *total += x)
        .to_stablehlo(&Tensor::from([0_u8; 3]), &Tensor::from([0_u8; 3]));
    let (add, mut total) = (Function::parse(&text.unwrap()).unwrap(), [1, 2, 3]);
    Settings::new().device(Device::Wgpu).scope(|| add.call_into(&[&[], &[10, 20, 30]], &mut [&mut total])).unwrap();
    assert_eq!(total, [11, 22, 33]);
}

#[test]
fn buffers_pass_to_and_from_a_callers_own_code() {
    let (device, queue) = (wgpu::device().unwrap(), wgpu::queue().unwrap());
    let create =
        |usage| device.create_buffer(&api::BufferDescriptor { label: None, size: 8, usage, mapped_at_creation: false });
    let own = create(api::BufferUsages::STORAGE | api::BufferUsages::COPY_SRC | api::BufferUsages::COPY_DST);
    let (add, mut x) = (jit_mut(|x: &mut Tensor, ()| *x += 10), moved(&Tensor::from([1, 2])));
    let handle = wgpu::buffer(&x).unwrap();
    add.call(&mut x, &()).unwrap();
    let mut encoder = device.create_command_encoder(&Default::default());
    encoder.copy_buffer_to_buffer(&handle, 0, &own, 0, 8);
    queue.submit([encoder.finish()]);

    let adopt = || wgpu::adopt(x.ty(), own.clone()).unwrap();
    let mut adopted = adopt();
    add.call(&mut adopted, &()).unwrap();
    assert_eq!([adopted.to_vec(), adopt().to_vec()], [Ok(vec![11, 12]), Ok(vec![1, 2])]);

    assert_refused(wgpu::adopt(&x.ty().with_shape([3]), own), ErrorKind::Device, "8 bytes cannot hold i32(3)");
    assert_refused(wgpu::adopt(x.ty(), create(api::BufferUsages::STORAGE)), ErrorKind::Device, "COPY_SRC");
    assert_refused(wgpu::buffer(&x.to_device(Device::Cpu).unwrap()), ErrorKind::Device, "different devices");
}

#[test]
fn nothing_moves_to_the_processor_unasked() {
    let x = moved(&floats([1., 2.]));
    assert_refused(
        einloom::linalg::eigvals(&moved(&Tensor::ones([3, 3], DType::F32))).evaluate(),
        ErrorKind::Device,
        "eigvals does not run on wgpu",
    );
    let host = x.to_device(Device::Cpu).unwrap();
    assert_refused((&x + &host).evaluate(), ErrorKind::Device, "on different devices, wgpu and cpu");
    let compiled = jit(|x: &Tensor| x + x).compile([host]).unwrap();
    assert_refused(compiled.call(&x), ErrorKind::Device, "compiled for cpu, but its tensors are on wgpu");
    assert_refused(
        Tensor::zeros([1 << 40], DType::U8).to_device(Device::Wgpu),
        ErrorKind::Memory,
        "out of device memory",
    );
    assert!(devices::memory_use(Device::Wgpu).unwrap().used >= 8);
}

#[test]
fn an_index_out_of_range_is_an_error_that_spares_the_state() {
    let append = jit_mut(|cache: &mut Tensor, at: &Tensor| cache.at_mut(at).add(1));
    let mut cache = moved(&floats([1., 2., 3.]));
    for stray in [Tensor::scalar(3), (Tensor::arange(2000, DType::I32) / -499).contiguous().unwrap()] {
        append.call(&mut cache, &Tensor::scalar(-1)).unwrap();
        assert_eq!(append.call(&mut cache, &moved(&stray)).unwrap_err().kind(), ErrorKind::Index);
    }
    assert_close(&cache, &[1, 2, 5]);

    let total = jit(|(x, at): &(Tensor, Tensor)| scan(&x.index(0), at, |sum, at| (sum + x.index(at), ())).0);
    assert_close(&total.call(&(cache.clone(), Tensor::from([2, -3]))).unwrap(), &[7]);
    assert_eq!(total.call(&(cache, Tensor::from([-4, 2]))).unwrap_err().kind(), ErrorKind::Index);
}
