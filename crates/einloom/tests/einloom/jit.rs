//! Tracing, caching and updating in place.

use std::cell::{Cell, RefCell};

use einloom::prelude::*;
use einloom::settings::{Device, Isa, Settings};
use einloom::{ErrorKind, Stage};

use crate::checks::*;

#[derive(Clone, Tree)]
struct Scaled<T> {
    parts: Vec<Option<T>>,
    #[tree(static)]
    factor: f64,
}

#[test]
fn a_function_is_traced_once_for_each_structure() {
    let traces = Cell::new(0);
    let total = jit(|scaled: &Scaled<Tensor>| {
        traces.set(traces.get() + 1);
        Tensor::concatenate(scaled.leaves(), 0).sum(0) * scaled.factor
    });
    let (one, two) = (Some(floats([1.])), Some(floats([2.])));
    for (parts, factor, sum, traced) in [
        (vec![one.clone()], 1.0, 1.0, 1),
        (vec![two.clone()], 1.0, 2.0, 1),
        (vec![two.clone()], 3.0, 6.0, 2),
        (vec![two.clone(), None], 3.0, 6.0, 3),
        (vec![Some(floats([1., 2.]))], 3.0, 9.0, 4),
        (vec![two], f64::NAN, f64::NAN, 5),
        (vec![one], 1.0, 1.0, 5),
    ] {
        assert_close(&total.call(&Scaled { parts, factor }).unwrap(), &[sum]);
        assert_eq!(traces.get(), traced);
    }
}

#[test]
fn lazy_arguments_are_arguments_too() {
    on_each_device(|| {
        let next = jit(|x: &Tensor| x + 1);
        (1..4).for_each(|c| assert_close(&next.call(&Tensor::full([2], c)).unwrap(), &[c + 1; 2]));
    });
}

#[test]
fn captured_work_is_done_once() {
    let table = counting([3]).square();
    let add = jit(|x: &Tensor| (x + &table, table.clone(), x.clone()));
    let (sum, captured, passed) = add.call(&floats([1.; 3])).unwrap();
    assert_close(&Tensor::concatenate([&sum, &captured, &passed], 0), &[1, 2, 5, 0, 1, 4, 1, 1, 1]);
    assert!(table.is_evaluated() && !add.describe(&counting([3]), Stage::Graph).unwrap().contains("mul"));
}

#[test]
fn a_call_under_a_trace_is_inlined() {
    let (square, double) = (jit(Tensor::square), jit_mut(|x: &mut Tensor, ()| *x *= 2));
    let composed = |x: &Tensor| {
        let mut y = square.call(x).unwrap();
        double.call(&mut y, &()).unwrap();
        y.sum(..)
    };
    check(floats([3.]), grad(composed), &[12]);
}

#[test]
fn state_is_updated_in_place_unless_it_is_shared() {
    let step = jit_mut(|(x, untouched): &mut (Tensor, Tensor), y: &Tensor| *x += y + &*untouched);
    let mut state = (counting([64]), floats([0.]));
    let address = |x: &Tensor| x.as_slice::<f32>().unwrap().as_ptr();
    let before = address(&state.0);
    step.call(&mut state, &floats([1.])).unwrap();
    assert_eq!((state.0.version(), state.1.version()), (1, 0));
    if einloom::settings::device() == Ok(Device::Cpu) && einloom_cpu::native().is_some() {
        assert_eq!(address(&state.0), before);
    }
    let kept = state.0.clone();
    step.call(&mut state, &kept).unwrap();
    assert_eq!((kept.get::<f32>(&[63]), state.0.get::<f32>(&[63])), (Ok(64.0), Ok(128.0)));
}

#[test]
fn updates_read_the_old_values() {
    on_each_device(|| {
        let shift = jit_mut(|(x, y): &mut (Tensor, Tensor), ()| {
            *x = Tensor::concatenate([&x.slice(0, ..1), &x.slice(0, ..-1)], 0);
            *x += x.flip(0);
            std::mem::swap(x, y);
        });
        let mut state = (floats([1., 2., 4., 8.]), counting([4]));
        shift.call(&mut state, &()).unwrap();
        assert_close(&Tensor::concatenate(state.leaves(), 0), &[0, 1, 2, 3, 5, 3, 3, 5]);
    });
}

#[test]
fn state_may_change_its_structure() {
    let append = jit_mut(|all: &mut Vec<Tensor>, x: &Tensor| {
        all.push(x * 2);
        Tensor::concatenate(&*all, 0)
    });
    let mut all = Vec::new();
    append.call(&mut all, &floats([1.])).unwrap();
    assert_close(&append.call(&mut all, &floats([2.])).unwrap(), &[2, 4]);
    assert_close(&all[1], &[4]);
}

#[test]
fn a_failed_call_leaves_the_state_as_it_was() {
    let (step, mut x) = (jit_mut(|x: &mut Tensor, ()| *x += 1), floats([1.]));
    let error = Settings::new().threads(0).scope(|| step.call(&mut x, &())).unwrap_err();
    assert!(error.kind() == ErrorKind::Settings && error.to_string().contains("EINLOOM_THREADS"), "{error}");
    assert_close(&x, &[1]);
}

#[test]
fn an_instruction_set_runs_when_asked_for_or_is_refused() {
    for (isa, backend, refusal) in [
        (Isa::Avx2, einloom_cpu::avx2(), "EINLOOM_ISA is avx2, but this processor lacks it"),
        (Isa::Avx512, einloom_cpu::avx512(), "EINLOOM_ISA is avx512, but this processor lacks it"),
        (Isa::Portable, einloom_cpu::portable(), "EINLOOM_ISA is portable, but the portable tier needs"),
    ] {
        let settings = Settings::new().device(Device::Cpu).isa(isa);
        let outcome = settings.scope(|| jit(|x: &Tensor| x * x).call(&floats([2., 3.])));
        if backend.is_some() {
            assert_close(&outcome.unwrap(), &[4, 9]);
        } else {
            let error = outcome.unwrap_err();
            assert!(error.kind() == ErrorKind::Settings && error.to_string().contains(refusal), "{error}");
        }
    }
}

#[test]
fn traced_and_escaped_tensors_cannot_be_read() {
    let escaped = RefCell::new(None);
    let leak = jit(|x: &Tensor| {
        assert!(x.sum(..).item::<f32>().unwrap_err().to_string().contains("is being traced"));
        assert_eq!(counting([3]).sum(..).item::<f32>(), Ok(3.0));
        escaped.replace(Some(x + 1));
    });
    leak.call(&floats([1.])).unwrap();
    let escaped = escaped.take().unwrap();
    let uses = [
        escaped.exp().evaluate().cloned(),
        jit(|x: &Tensor| x + &escaped).call(&floats([1.])),
        jit(Tensor::exp).call(&escaped),
    ];
    assert!(uses.iter().all(|result| result.as_ref().unwrap_err().to_string().contains("has escaped")));
}

#[test]
fn elementwise_ops_fuse_into_one_kernel_that_can_be_printed() {
    if einloom_cpu::native().is_none() {
        return;
    }
    Settings::new().device(Device::Cpu).scope(|| {
        let (layer, x) = (jit(|x: &Tensor| (2.0 * x - 1.0).relu().exp()), counting([100]));
        assert_eq!(layer.kernel_count(&x), Ok(1));
        let stages = [Stage::Graph, Stage::Assignments, Stage::Loops, Stage::Asm];
        let texts = stages.map(|stage| layer.describe(&x, stage).unwrap());
        let product = if cfg!(target_arch = "x86_64") { "mulps" } else { "fmul" };
        assert!(texts[0].contains("exp") && texts[3].contains(product), "{texts:#?}");
    });
}

#[test]
fn a_profile_covers_every_kernel_and_leaves_the_state_alone() {
    let step = jit_mut(|total: &mut Tensor, x: &Tensor| *total += x.exp());
    let (total, x) = (floats([1., 2.]), floats([0., 0.]));
    let profile = step.profile(&total, &x, std::time::Duration::ZERO).unwrap();
    assert_eq!((profile.kernels.len(), profile.runs), (step.kernel_count(&total, &x).unwrap(), 3));
    for kernel in &profile.kernels {
        assert_eq!((kernel.ops.join(" "), kernel.launches, kernel.flops), ("exp add".into(), 1, 4.0));
    }
    assert_close(&total, &[1, 2]);
}

#[test]
fn layers_of_one_structure_share_their_code_and_keep_their_own_weights() {
    let weights =
        [64, 64, 32, 64].into_iter().zip(0..).map(|(columns, seed)| Key::new(seed).normal([64, columns], DType::F32));
    let (weights, bias, traces) = (Vec::from_iter(weights), floats([0.5]), Cell::new(0));
    let layers = einloom::jit_layers(weights.clone(), |weight: &Tensor, x: &Tensor| {
        traces.update(|count| count + 1);
        x.matmul(weight) + &bias
    });
    for (rows, traced) in [(1, 2), (40, 4), (1, 4)] {
        let x = Key::new(9).normal([rows, 64], DType::F32);
        for (layer, weight) in weights.iter().enumerate().rev() {
            let error = (layers.call(layer, &x).unwrap() - x.matmul(weight) - &bias).abs().max(..);
            assert!(error.item::<f32>().unwrap() < 1e-4);
        }
        assert_eq!(traces.get(), traced);
    }
}

#[test]
fn gradients_pass_through_a_jitted_layer_to_its_own_weights() {
    let weights = [floats([2., 3.]), floats([4., 5.])].map(|weight| weight.requires_grad());
    let layers = einloom::jit_layers(weights.clone(), |weight: &Tensor, x: &Tensor| (weight * x).sum(..));
    assert_close(&grad(|x: &Tensor| layers.call(1, x).unwrap())(&floats([1., 1.])), &[4, 5]);
    layers.call(1, &floats([6., 7.])).unwrap().backward().unwrap();
    assert_close(&weights[1].grad().unwrap(), &[6, 7]);
    assert!(weights[0].grad().is_none());
}
