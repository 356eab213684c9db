//! A layer's broken rule panics at the caller's line.

use einloom::Frozen;
use einloom::nn::*;
use einloom::prelude::*;

use crate::checks::*;
use crate::misuse::panics;

#[test]
fn settings_that_make_no_layer() {
    let (key, grouped) = (Key::new(0), ConvOptions::new().groups(2));
    panics("Conv: 3 inputs and 4 outputs do not both make 2 groups", || Conv::new(&key, 3, 4, [3], grouped.clone()));
    panics("Conv: a weight of (4, 2) needs spatial axes", || Conv::new(&key, 4, 4, [], grouped.clone()));
    panics("Dropout: the rate must be from 0 to 1, not 50", || Dropout::new(50.0));
    panics("GroupNorm: 5 channels do not make 2 groups", || GroupNorm::new(2, 5));
    panics("LayerNorm: epsilon must be at least 0, not NaN", || LayerNorm::new(2).epsilon(f64::NAN));
    panics("MultiHeadAttention: 8 features do not divide", || MultiHeadAttention::new(&key, 8, Heads::new(3)));
    panics("MultiHeadAttention: 4 heads do not make 0", || MultiHeadAttention::new(&key, 8, Heads::new(4).shared(0)));
    panics("Init: KaimingNormal needs (outputs, inputs, ...), not (3)", || Init::KaimingNormal.draw(&key, [3]));
    panics("smoothing: only cross entropy has labels", || Loss::squared_error().smoothing(0.1));
}

#[test]
fn inputs_that_do_not_fit() {
    let (key, x, steps) = (Key::new(0), counting([1, 3]), counting([2, 4, 3]));
    panics("LayerNorm: the input must be (..., 1), not (1, 3)", || LayerNorm::new(1).forward(&x));
    panics("GroupNorm: the input must be (batch, 2, spatial...)", || GroupNorm::new(1, 2).forward(&x));
    panics("BatchNorm: training needs more than one value", || BatchNorm::new(3).forward(&x, &Mode::train(&key)));
    panics("Embedding: the ids must be integers", || Embedding::new(&key, 2, 2).forward(&x));
    panics("Rotary: (1, 3) needs an even last extent", || Rotary::new(10.0).forward(&x, &Tensor::from([0])));
    panics("squared_error: predictions of (1, 3) need targets", || Loss::squared_error().mean(&x, &x.flatten(0)));
    panics("huber: weights of (3) lack the leading axes", || Loss::huber(1.0).weighted_mean(&x, &x, &x.flatten(0)));

    let gru = Recurrent::new(&key, Cell::Gru, 3, 3, RecurrentOptions::new());
    let state = RecurrentState::new(x.clone(), None);
    panics("Recurrent: the input must be (batch, steps, 3), not (1, 3)", || gru.forward(&x));
    panics("Recurrent: the state must be (1, 2, 3), not (1, 3)", || gru.forward_with(&steps, Some(&state), None));
    panics("Recurrent: the lengths must be integers of (2)", || gru.forward_with(&steps, None, Some(&x)));
}

#[test]
fn names_that_match_nothing() {
    let (key, model) = (Key::new(0), FeedForward::new(&Key::new(0), 2, 3, Activation::Relu));
    panics("Frozen: no leaf has `proj` in its path", || Frozen::new(model.clone()).except("proj"));
    panics("Lora: no matrix has `bias` in its path", || Lora::new(&key, &model, &["up_proj", "bias"], 1, 1.0));
    let (lora, wider) = (Lora::new(&key, &model, &["up_proj"], 1, 1.0), FeedForward::new(&key, 2, 4, Activation::Relu));
    panics("Lora: the model has no matrix of (3, 2) at `up_proj`", || lora.merged(&wider));
}
