//! Names, layouts, values and gradients are PyTorch's.

use std::collections::BTreeMap;

use einloom::io;
use einloom::nn::*;
use einloom::prelude::*;

use super::fixture::{FIXTURES, case};
use crate::checks::elements;

fn key() -> Key {
    Key::new(0)
}

#[test]
fn dense_layers() {
    case("linear", Linear::new(&key(), 3, 2), |layer, [x]| layer.forward(x));
    case("embedding", Embedding::new(&key(), 5, 3), |layer, [ids]| layer.forward(ids));
    case("gated", FeedForward::gated(&key(), 3, 4, Activation::GeluTanh), |layer, [x]| layer.forward(x));

    fn model(weight: Tensor) -> BTreeMap<String, Linear> {
        BTreeMap::from([("dense".into(), Linear::from_weights(weight, None))])
    }
    let lora = Lora::new(&key(), &model(Tensor::zeros([3, 4], DType::F32)), &["dense"], 2, 3.0);
    case("lora", lora, |lora, [x, weight]| lora.merged(&model(weight.clone()))["dense"].forward(x));
}

#[test]
fn convolutions() {
    let conv = |name, layer: Conv| case(name, layer, |layer, [x]| layer.forward(x));
    conv("conv 1d", Conv::new(&key(), 2, 3, [3], ConvOptions::new().stride(2).padding(1)));
    conv("conv 2d", Conv::new(&key(), 4, 2, [2, 3], ConvOptions::new().dilation([2, 1]).groups(2)));
    conv("conv 3d", Conv::new(&key(), 1, 2, [1, 3, 2], ConvOptions::new()).without_bias());

    let transposed = |name, layer: ConvTranspose| case(name, layer, |layer, [x]| layer.forward(x));
    let options = ConvOptions::new().stride(3).padding(1).output_padding(2);
    transposed("transposed 1d", ConvTranspose::new(&key(), 2, 3, [2], options));
    transposed("transposed 2d", ConvTranspose::new(&key(), 4, 2, [2, 2], ConvOptions::new().stride(2).groups(2)));
    transposed("transposed 3d", ConvTranspose::new(&key(), 2, 1, [1, 2, 2], ConvOptions::new()).without_bias());
}

#[test]
fn norms() {
    case("layer norm", LayerNorm::new(5), |norm, [x]| norm.forward(x));
    case("layer norm, no bias", LayerNorm::new(5).epsilon(0.1).without_bias(), |norm, [x]| norm.forward(x));
    case("rms norm", RmsNorm::new(5).epsilon(0.1), |norm, [x]| norm.forward(x));
    case("group norm", GroupNorm::new(2, 4).epsilon(0.1), |norm, [x]| norm.forward(x));
    let training = |name, norm: BatchNorm| case(name, norm, |norm, [x]| norm.forward(x, &Mode::train(&key())));
    training("batch norm 1d", BatchNorm::new(3).epsilon(0.1).momentum(0.3));
    training("batch norm 2d", BatchNorm::new(3));
    case("batch norm, evaluating", BatchNorm::new(2), |norm, [x]| norm.forward(x, &Mode::eval()));
}

#[test]
fn recurrent_layers() {
    let cells = [("rnn", Cell::Tanh, 1), ("rnn, relu", Cell::Relu, 2), ("gru", Cell::Gru, 1), ("lstm", Cell::Lstm, 1)];
    for (name, cell, layers) in cells {
        let layer = Recurrent::new(&key(), cell, 2, 3, RecurrentOptions::new().layers(layers));
        case(name, layer, |layer, [x]| layer.forward(x));
    }
}

#[test]
fn recurrent_layers_with_lengths_and_a_state() {
    let both_ways = RecurrentOptions::new().bidirectional();
    case("gru, lengths", Recurrent::new(&key(), Cell::Gru, 2, 2, both_ways), |gru, [x, lengths, hidden]| {
        gru.forward_with(x, Some(&RecurrentState::new(hidden.clone(), None)), Some(lengths))
    });
    let lstm = Recurrent::new(&key(), Cell::Lstm, 2, 2, both_ways.layers(2));
    case("lstm, lengths", lstm, |lstm, [x, lengths, hidden, cell]| {
        lstm.forward_with(x, Some(&RecurrentState::new(hidden.clone(), Some(cell.clone()))), Some(lengths))
    });
}

#[test]
fn attention_and_encoder_blocks() {
    let attention = MultiHeadAttention::new(&key(), 4, Heads::new(2));
    case("cross attention", attention.clone(), |layer, [x, memory, visible]| {
        layer.cross(x, memory, &AttentionOptions::new().mask(&visible.reshape([2, 1, 1, 3])))
    });
    let block = |activation| {
        TransformerBlock::new(attention.clone(), FeedForward::new(&key(), 4, 5, activation), LayerNorm::new(4))
    };
    let blocks =
        [("pre-norm block", block(Activation::Gelu)), ("post-norm block", block(Activation::Relu).post_norm())];
    for (name, block) in blocks {
        case(name, block, |block, [x]| block.forward(x, &AttentionOptions::new(), &mut Mode::eval()));
    }
    case("rotary, interleaved", Rotary::new(100.0).interleaved(), |rotary, [x, at]| rotary.forward(x, at));
}

#[test]
fn a_llama_with_tied_weights() {
    #[derive(Clone, Tree)]
    struct Llama {
        embed_tokens: Embedding,
        layers: [TransformerBlock; 1],
        norm: RmsNorm,
    }
    let (heads, norm) = (Heads::new(4).shared(2).features(4), RmsNorm::new(4).epsilon(1e-6));
    let attention = MultiHeadAttention::new(&key(), 4, heads).without_bias().rotary(Rotary::new(10_000.0));
    let mlp = FeedForward::gated(&key(), 4, 6, Activation::Silu).without_bias();
    let layers = [TransformerBlock::new(attention, mlp, norm.clone())];
    case("llama", Llama { embed_tokens: Embedding::new(&key(), 5, 4), layers, norm }, |llama, [ids]| {
        let x = llama.embed_tokens.forward(ids);
        let x = llama.layers[0].forward(&x, &AttentionOptions::new().causal(), &mut Mode::eval());
        llama.embed_tokens.logits(&llama.norm.forward(&x))
    });
}

#[test]
fn activations() {
    case("leaky_relu", (), |(), [x]| x.leaky_relu(0.2));
    case("elu", (), |(), [x]| x.elu(0.7));
    case("softplus", (), |(), [x]| x.softplus());
    case("logsigmoid", (), |(), [x]| x.log_sigmoid());
    case("mish", (), |(), [x]| x.mish());
    case("hardsigmoid", (), |(), [x]| x.hard_sigmoid());
    case("hardswish", (), |(), [x]| x.hard_swish());
}

#[test]
fn losses() {
    #[derive(Clone, Tree)]
    struct Chosen(#[tree(static)] Loss);
    let both = |name, loss| case(name, Chosen(loss), |Chosen(loss), [x, y]| (loss.mean(x, y), loss.each(x, y)));
    both("cross entropy", Loss::cross_entropy());
    both("cross entropy, smoothed", Loss::cross_entropy().smoothing(0.2).ignore(-100));
    both("binary cross entropy", Loss::binary_cross_entropy());
    both("squared error", Loss::squared_error());
    both("absolute error", Loss::absolute_error());
    both("huber", Loss::huber(0.8));
    case("kl divergence", (), |(), [x, y]| Loss::kl_divergence().mean(x, y));
    case("class weights", (), |(), [x, y]| {
        Loss::cross_entropy().ignore(-100).weighted_mean(x, y, &Tensor::from([0.5f32, 2.0, 3.0]).take(&y.clamped(), 0))
    });
}

#[test]
fn a_state_dict_loads_and_is_saved_again_as_it_was() {
    let mut model = (
        Conv::new(&key(), 1, 2, [2, 2], ConvOptions::new()),
        BatchNorm::new(2),
        Embedding::new(&key(), 3, 2),
        Recurrent::new(&key(), Cell::Lstm, 2, 2, RecurrentOptions::new().layers(2).bidirectional()),
        LayerNorm::new(4),
        Linear::new(&key(), 4, 2),
    );
    let (theirs, folder) = (format!("{FIXTURES}/state_dict.safetensors"), tempfile::tempdir().unwrap());
    let ours = folder.path().join("model.safetensors");
    io::load(&theirs, &mut model).unwrap();
    io::save(&ours, &model).unwrap();
    let contents = |file: BTreeMap<String, Tensor>| {
        Vec::from_iter(file.into_iter().map(|(name, x)| (name, x.ty().clone(), elements(&x))))
    };
    assert_eq!(contents(io::read(ours).unwrap()), contents(io::read(theirs).unwrap()));
}
