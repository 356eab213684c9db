//! What optimisers do beyond their rules' values, which are in the table of ops.

use einloom::optim::{AdamW, Lion, Muon, Optimizer, Parameter, RmsProp, Rule, Schedule, Sgd, Step, global_norm};
use einloom::prelude::*;

use crate::checks::*;
use crate::misuse::panics;

/// The model and the optimiser after a jitted update with each of `gradients`.
fn after<M: Tree, R: Rule>(mut state: (M, Optimizer<R>), gradients: &[M]) -> (M, Optimizer<R>) {
    let step = jit_mut(|(model, optimizer): &mut (M, Optimizer<R>), gradients: &M| optimizer.update(model, gradients));
    gradients.iter().for_each(|gradients| step.call(&mut state, gradients).unwrap());
    state
}

fn paths(tree: &impl Tree) -> Vec<String> {
    let mut paths = Vec::new();
    tree.for_each(|path, leaf| paths.push(format!("{path} {}", leaf.dtype())));
    paths
}

#[derive(Clone, Tree)]
struct Mixed {
    wide: Tensor,
    narrow: Tensor,
    index: Tensor,
    #[tree(state)]
    seen: Tensor,
}

fn mixed() -> Mixed {
    let (wide, narrow) = (Tensor::from([3.0f64]), floats([4.]).cast(DType::BF16));
    Mixed { wide, narrow, index: Tensor::from([5]), seen: floats([6.]) }
}

#[test]
fn state_is_wide_and_lies_under_the_paths_of_the_trained_leaves() {
    let state = ["state.wide.mean f64", "state.narrow.mean f32", "master.narrow f32"];
    let sums = ["accumulated.count i32", "accumulated.sum.wide f64", "accumulated.sum.narrow f32"];
    assert_eq!(
        paths(&Lion::new(&mixed(), 0.1).accumulate(2)),
        [&["rate f32", "steps i32"][..], &state, &sums].concat()
    );
    assert_eq!(paths(&Adam::new(&floats([1.]), 0.1))[2..], ["state.mean f32", "state.square f32"]);
    assert_eq!(paths(&Sgd::new(&floats([1.]), 0.1).accumulate(1)), ["rate f32", "steps i32"]);
}

#[test]
fn only_trained_leaves_move_or_count_towards_the_norm() {
    assert_close(&global_norm(&mixed()), &[5]);
    let (model, _) = after((mixed(), Sgd::new(&mixed(), 0.5).weight_decay(0.5).clip_norm(5.1)), &[mixed()]);
    assert_eq!(paths(&model), paths(&mixed()));
    assert_close(&Tensor::concatenate(model.map(|leaf| leaf.cast(DType::F64)).leaves(), 0), &[0.75, 1., 5., 6.]);
}

#[test]
fn rates_and_schedules_compile_nothing_again() {
    let schedule = Schedule::warm_up(2).then(Schedule::cosine(2, 0.5)).then(Schedule::step(1, 0.5));
    let mut state = (floats([0.]), Sgd::new(&floats([0.]), 1.0).schedule(schedule).accumulate(2));
    let step = jit_mut(|(x, sgd): &mut (Tensor, Sgd), gradient: &Tensor| {
        let rate = sgd.rate();
        sgd.update(x, gradient);
        rate
    });
    let (before, mut expected) = (einloom::compilations(), 0.0);
    for (base, factor) in (1..).zip([0.5, 1.0, 1.0, 0.75, 1.0, 0.5, 0.25]) {
        state.1.set_rate(f64::from(base));
        expected -= 2.0 * base as f32 * factor;
        for gradient in [1., 3.] {
            let rate: f32 = step.call(&mut state, &floats([gradient])).unwrap().item().unwrap();
            assert!((rate - base as f32 * factor).abs() < 1e-6, "step {base} has the rate {rate}");
        }
    }
    assert_eq!(einloom::compilations() - before, 1);
    assert_close(&state.0, &[expected]);
    assert_close(state.1.steps(), &[7]);
}

#[test]
fn schedules_hold_their_last_factor_and_may_be_empty() {
    let at = |schedule: Schedule, expected: [f64; 4]| {
        check(Tensor::from([0, 1, 2, i32::MAX - 1]), |steps| schedule.at(steps), &expected);
    };
    at(Schedule::cosine(2, 0.0), [1., 0.5, 0., 0.]);
    at(Schedule::warm_up(0).then(Schedule::linear(2, 1.0, 3.0)), [1., 2., 3., 3.]);
    at(Schedule::warm_up(1).then(Schedule::cosine(0, 0.25)), [1., 0.25, 0.25, 0.25]);
    at(Schedule::constant().lasting(2).then(Schedule::step(usize::MAX, 0.5)), [1., 1., 1., 1.]);
    at(Schedule::linear(4, 4.0, 0.0).lasting(2).then(Schedule::linear(0, 0.0, 7.0)), [4., 3., 7., 7.]);
    at(Schedule::linear(usize::MAX, 2.0, 2.0).then(Schedule::constant()), [2., 2., 2., 2.]);
}

#[test]
fn adam_keeps_wide_moments_for_narrow_weights() {
    let inputs = [[1., 1.], [0., 1.]].map(|values| floats(values).cast(DType::F16));
    let updated = |[weights, gradient]: &[Tensor; 2]| {
        let mut weights = weights.clone();
        Adam::new(&weights, 0.125).update(&mut weights, gradient);
        weights
    };
    assert_eq!(updated(&inputs).dtype(), DType::F16);
    check(inputs, updated, &[1., 0.875]);
}

#[test]
fn steps_too_small_for_a_narrow_weight_add_up_in_its_master() {
    on_each_device(|| {
        let [narrow, wide] = [DType::BF16, DType::F32].map(|dtype| {
            let [weights, gradient] = [floats([1., -3., 0.]), floats([1., 0.5, -2.])].map(|x| x.cast(dtype));
            let adamw = AdamW::new(&weights, 1e-3);
            after((weights, adamw), &vec![gradient; 20])
        });
        assert_eq!(elements(narrow.1.leaves().last().unwrap()), elements(&wide.0));
        assert_eq!(elements(&narrow.0), elements(&wide.0.cast(DType::BF16)));
        assert!(elements(&narrow.0)[0] < 0.99);
    });
}

#[test]
fn a_master_gives_way_to_a_weight_that_was_changed() {
    let narrow = |values| floats(values).cast(DType::BF16);
    let (_, sgd) = after((narrow([1., 1.]), Sgd::new(&narrow([1., 1.]), 1. / 1024.)), &[narrow([1., 1.])]);
    let (_, sgd) = after((narrow([1., 8.]), sgd), &[narrow([1., 1.])]);
    assert_close(sgd.leaves().last().unwrap(), &[1. - 2. / 1024., 8. - 1. / 1024.]);
}

#[test]
fn running_means_never_decay_into_the_subnormals() {
    fn assert_normal<R: Rule>(optimizer: Optimizer<R>) {
        let mut gradients = vec![floats([0.]); 140];
        gradients[0] = floats([1.]);
        let (_, optimizer) = after((floats([1.]), optimizer), &gradients);
        let held = Vec::from_iter(optimizer.leaves().into_iter().flat_map(elements));
        assert!(held.iter().all(|&value| !(value as f32).is_subnormal()), "{held:?}");
    }
    let x = floats([1.]);
    assert_normal(Sgd::new(&x, 0.1).momentum(0.5));
    assert_normal(Adam::new(&x, 0.1).betas(0.5, 0.5));
    assert_normal(RmsProp::new(&x, 0.1).smoothing(0.5).momentum(0.5).centered());
    assert_normal(Lion::new(&x, 0.1).betas(0.9, 0.5));
}

#[test]
fn gradients_of_zero_and_empty_matrices_give_no_nan() {
    let model = (counting([2, 2]), counting([0, 3]));
    let muon = Muon::new(&model, 0.1).weight_decay(0.0).clip_norm(1.0);
    let (moved, _) = after((model.clone(), muon), &[model.map(Tensor::zeros_like)]);
    assert_close(&moved.0, &[0, 1, 2, 3]);
}

#[test]
fn changing_an_option_keeps_the_state() {
    let (x, sgd) = after((floats([0.]), Sgd::new(&floats([0.]), 1.0).momentum(0.9)), &[floats([1.])]);
    assert_close(&after((x, sgd.momentum(0.5)), &[floats([0.])]).0, &[-1.5]);
}

#[test]
fn state_keeps_no_history_for_backward() {
    let mut x = floats([1.]).cast(DType::BF16).requires_grad();
    let mut adam = Adam::new(&x, 0.1).weight_decay(0.1);
    adam.update(&mut x, &floats([1.]));
    assert!(adam.leaves().iter().all(|leaf| !leaf.is_tracked()));
}

#[test]
fn misuse_names_the_parameter_or_the_option() {
    let (x, y) = (counting([2, 3]), counting([3]));
    let adam = || Adam::new(&vec![x.clone()], 0.1);
    let (one, other, two) = (|| vec![x.clone()], || vec![y.clone()], || vec![x.clone(); 2]);
    let misfit = "update: the optimiser is for `0` of f32(2, 3), not `0` of f32(3)";
    panics(misfit, || adam().update(&mut other(), &other()));
    panics("update: the optimiser is for 1 parameters, not 2", || adam().update(&mut two(), &two()));
    panics("update: the gradient of `0` of f32(2, 3) cannot be `0` of f32(3)", || adam().update(&mut one(), &other()));
    panics("update: 1 parameters have 0 gradients", || adam().update(&mut one(), &vec![]));
    panics("Optimizer: c64(3) is complex", || Sgd::new(&y.cast(DType::C64), 0.1));
    panics("rate: NaN is not a finite number", || Adam::new(&x, f64::NAN));
    panics("betas: 1 is not at least 0 and below 1", || adam().betas(0.9, 1.0));
    panics("clip_norm: -1 is not", || adam().clip_norm(-1.0));
    panics("accumulate: a step takes from 1", || adam().accumulate(0));
    panics("Schedule::then: the first schedule never ends", || Schedule::step(2, 0.5).then(Schedule::constant()));
}

#[test]
#[should_panic(expected = "the rule turns f32(3) into f32(2, 3)")]
fn a_rule_cannot_change_a_weights_shape() {
    #[derive(Clone, Debug, PartialEq)]
    struct Widening;

    impl Rule for Widening {
        type State = ();

        fn state(&self, _: &Parameter) {}

        fn descent(&self, (): &mut (), step: &Step) -> Tensor {
            step.gradient().broadcast_to([2, 3])
        }
    }
    Optimizer::with_rule(&counting([3]), 0.1, Widening).update(&mut counting([3]), &counting([3]));
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn accumulation_works_in_place() {
    let step = jit_mut(|(weight, adam): &mut (Tensor, Adam), gradient: &Tensor| adam.update(weight, gradient));
    let (weight, gradient) = (counting([64, 64]), counting([64, 64]));
    let state = (weight.clone(), Adam::new(&weight, 0.1).accumulate(4));
    let cpu = einloom::settings::Settings::new().device(einloom::settings::Device::Cpu);
    let plan = cpu.scope(|| step.describe(&state, &gradient, einloom::Stage::Loops)).unwrap();
    let arena: usize = plan.split(' ').find_map(|word| word.parse().ok()).expect("a plan starts with its arena's size");
    // The one copy is of a scalar, the count's zero.
    assert!(arena < 64 * 64 && plan.matches("copy(").count() <= 1, "{plan}");
}
