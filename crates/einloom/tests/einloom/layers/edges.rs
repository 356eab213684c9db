//! Extreme values, padding, and dtypes other than `f32`.

use einloom::nn::*;
use einloom::prelude::*;

use super::fixture::assert_near;
use crate::checks::*;

#[test]
fn norms_keep_a_small_spread_about_a_large_mean() {
    let (x, unit) = (floats([20001., 20002., 20003.]), (2. / 3. + 1e-5f64).sqrt().recip());
    let expected = [-unit, 0., unit];
    check(x.clone(), |x| LayerNorm::new(3).forward(x), &expected);
    check(x.reshape([1, 1, 3]), |x| GroupNorm::new(1, 1).forward(x), &expected);
    check(x.reshape([3, 1]), |x| BatchNorm::new(1).forward(x, &Mode::train(&Key::new(0))), &expected);
}

#[test]
fn equal_elements_normalise_to_finite_numbers_however_large() {
    let x = floats([0., 0.1, 1234567.9, 3.3e9, 7.7e15]).unsqueeze(1).repeat(67, 1);
    check(x, |x| LayerNorm::new(67).forward(x).is_finite().all(..), &[1]);
}

#[test]
fn second_derivatives_of_a_norm_are_those_of_its_definition() {
    let x = floats([0.3, -1.2, 2.0, 0.7]);
    let plain = |x: &Tensor| ((x - x.mean(..)) * (x.variance(..) + 1e-5).rsqrt()).exp().sum(..);
    let layer = |x: &Tensor| LayerNorm::new(4).forward(x).exp().sum(..);
    let curvature = |function: &dyn Fn(&Tensor) -> Tensor| grad(|x: &Tensor| grad(function)(x).index(0))(&x);
    assert_near("layer norm", &curvature(&layer), &curvature(&plain));
}

#[test]
fn narrow_floats_stay_narrow_and_do_not_overflow_on_the_way() {
    let (x, key) = (floats([300., -300.]).cast(DType::F16), Key::new(0));
    check(x.clone(), |x| RmsNorm::new(2).forward(x), &[1, -1]);
    check(x.clone(), |x| LayerNorm::new(2).forward(x), &[1, -1]);

    let attention = MultiHeadAttention::new(&key, 4, Heads::new(2)).rotary(Rotary::new(100.0));
    let block = TransformerBlock::new(attention, FeedForward::new(&key, 4, 4, Activation::Gelu), RmsNorm::new(4));
    let model =
        (block.dropout(0.5), Recurrent::new(&key, Cell::Lstm, 4, 3, RecurrentOptions::new()), BatchNorm::new(2));
    let (block, lstm, mut norm) = model.map(|leaf| if leaf.rank() > 0 { leaf.cast(DType::BF16) } else { leaf.clone() });
    let mode = &mut Mode::train(&key);
    let y = block.forward(&Tensor::ones([2, 2, 4], DType::BF16), &AttentionOptions::new(), mode);
    let y = norm.forward(&lstm.forward(&y).0, mode);
    for result in [&y, norm.running_var(), &Loss::huber(1.0).mean(&y, &y)] {
        assert_eq!(result.dtype(), DType::BF16);
    }
}

#[test]
fn padding_reaches_neither_outputs_nor_gradients() {
    let gru = Recurrent::new(&Key::new(0), Cell::Gru, 1, 2, RecurrentOptions::new().bidirectional());
    let run = |x: Tensor, lengths: Option<&Tensor>| {
        value_and_grad(|gru: &Recurrent| {
            let (outputs, state) = gru.forward_with(&x, None, lengths);
            outputs.sum(..) + state.hidden().sum(..)
        })(&gru)
    };
    let padded = run(floats([1., 2., NAN, INF, NAN, NAN]).reshape([2, 3, 1]), Some(&Tensor::from([2u8, 0])));
    let alone = run(floats([1., 2.]).reshape([1, 2, 1]), None);
    (padded.clone(), alone.clone()).evaluate_all().unwrap();
    padded.leaves().into_iter().zip(alone.leaves()).for_each(|(found, wanted)| assert_near("gru", found, wanted));
}

#[test]
fn a_sequence_of_no_steps_keeps_the_state() {
    let rnn = Recurrent::new(&Key::new(0), Cell::Tanh, 1, 2, RecurrentOptions::new());
    let initial = RecurrentState::new(counting([1, 1, 2]), None);
    let (outputs, state) = rnn.forward_with(&counting([1, 0, 1]), Some(&initial), None);
    assert!(outputs.has_shape([1, 0, 2]));
    assert_close(state.hidden(), &[0, 1]);
}

#[test]
fn cross_entropy_takes_extreme_logits_and_shows_a_bad_label() {
    let logits = floats([0., -INF, 0., 1000., 0., 0.]).reshape([2, 3]);
    let loss = |(logits, labels): &(Tensor, Tensor)| cross_entropy(logits, labels);
    let inputs = (logits.clone(), Tensor::from([2u8, 1]));
    check(inputs.clone(), loss, &[(2f64.ln() + 1000.) / 2.]);
    check(inputs, |inputs| grad(loss)(inputs).0, &[0.25, 0., -0.25, 0.5, -0.5, 0.]);
    check((logits, Tensor::from([0i64, 3])), loss, &[NAN]);
}

#[test]
fn a_batch_in_which_nothing_counts_has_no_loss_and_no_gradient() {
    let loss = |(logits, labels): &(Tensor, Tensor)| Loss::cross_entropy().ignore(255).mean(logits, labels);
    let inputs = (counting([2, 2]), Tensor::from([255u8, 255]));
    check(inputs.clone(), loss, &[0]);
    check(inputs, |inputs| grad(loss)(inputs).0, &[0; 4]);
}

#[test]
fn a_weight_of_zero_drops_an_example_whatever_its_label() {
    let loss = |[logits, labels, weights]: &[Tensor; 3]| Loss::cross_entropy().weighted_mean(logits, labels, weights);
    let inputs = [Tensor::zeros([2, 1, 2], DType::F32), Tensor::from([[1], [-7]]), floats([3., 0.])];
    check(inputs.clone(), loss, &[2f64.ln()]);
    check(inputs, |inputs| grad(loss)(inputs)[0].clone(), &[0.5, -0.5, 0., 0.]);
}

#[test]
fn a_nan_that_does_not_count_stays_out_of_the_gradient() {
    let inputs = [floats([1., 0., NAN]), floats([0., NAN, 0.]), floats([1., 0., 0.])];
    let sigmoid = 1. / (1. + (-1f64).exp());
    for (loss, slope) in [(Loss::squared_error(), 2.), (Loss::huber(2.0), 1.), (Loss::binary_cross_entropy(), sigmoid)]
    {
        let mean = |[x, targets, weights]: &[Tensor; 3]| loss.weighted_mean(x, targets, weights);
        check(inputs.clone(), |inputs| grad(mean)(inputs)[0].clone(), &[slope, 0., 0.]);
    }
    let loss = |(logits, labels): &(Tensor, Tensor)| Loss::cross_entropy().ignore(-1).mean(logits, labels);
    let inputs = (Tensor::from([[0., 0.], [-INF, -INF]]), Tensor::from([1, -1]));
    check(inputs, |inputs| grad(loss)(inputs).0, &[0.5, -0.5, 0., 0.]);
}

#[test]
fn losses_of_probabilities_take_certainties() {
    let binary = |(x, y): &(Tensor, Tensor)| Loss::binary_cross_entropy().each(x, y);
    check((floats([500., 500., -500., -500.]), Tensor::from([true, false, true, false])), binary, &[0, 500, 500, 0]);
    let divergence = |(x, y): &(Tensor, Tensor)| Loss::kl_divergence().mean(x, y);
    let inputs = (floats([0., 0., -INF]), floats([1., 0., 0.]));
    check(inputs.clone(), divergence, &[2f64.ln()]);
    check(inputs, |inputs| grad(divergence)(inputs).0, &[-0.5, 0.5, 0.]);
}

#[test]
fn attention_that_is_cut_by_heads_adds_up_to_the_whole() {
    let (whole, x) = (MultiHeadAttention::new(&Key::new(0), 8, Heads::new(4)).without_bias(), normal(0, [3, 8]));
    let half = |first| {
        whole.map_with_path(|path, weight| weight.narrow(path.to_string().starts_with("o_proj").into(), first, 4))
    };
    let [whole, first, second] =
        [whole.clone(), half(0), half(4)].map(|layer| layer.forward(&x, &AttentionOptions::new()));
    super::fixture::assert_near("halves", &(first + second), &whole);
}
