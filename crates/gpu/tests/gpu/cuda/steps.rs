//! What a step of decoding, and one of training, asks of the driver and of cuBLASLt.

use einloom::nn::{self, Activation, AttentionOptions, FeedForward, Heads, KvCache, MultiHeadAttention};
use einloom::nn::{TransformerBlock, WeightFormat};
use einloom::prelude::*;
use einloom::settings::Settings;
use einloom::{ErrorKind, Precision};

use super::stand_in::{Counts, counted, on};

const VOCABULARY: usize = 256;
const WIDTH: usize = 256;
const STEPS: usize = 6;

/// A transformer of one block, which has seven linear layers with its head.
#[derive(Clone, Tree)]
struct Model {
    words: Embedding,
    block: TransformerBlock,
    head: Linear,
}

fn model() -> Model {
    let key = Key::new;
    let attention = MultiHeadAttention::new(&key(0), WIDTH, Heads::new(4)).without_bias();
    let feed_forward = FeedForward::new(&key(1), WIDTH, WIDTH, Activation::Relu).without_bias();
    let model = Model {
        words: Embedding::new(&key(2), VOCABULARY, WIDTH),
        block: TransformerBlock::new(attention, feed_forward, LayerNorm::new(WIDTH)),
        head: Linear::new(&key(3), WIDTH, VOCABULARY).without_bias(),
    };
    Tree::map(&model, |leaf| leaf.contiguous().unwrap())
}

/// New tokens on the host, as a loader or a sampler gives them.
fn tokens(step: usize, shape: [usize; 2]) -> Tensor {
    let tokens = (0..shape[0] * shape[1]).map(|at| ((at * at + 7 * step) % VOCABULARY) as i32);
    Tensor::from(Vec::from_iter(tokens)).reshape(shape).contiguous().unwrap()
}

/// A step's result, and what it took.
type Step = (Vec<f32>, Counts);

/// Checks the steps against the processor's. Gives the counts of the second, which is the first that finds its state on the
/// device, and of the last.
fn checked(run: impl Fn(Device) -> Vec<Step>) -> [Counts; 2] {
    let [expected, mut found] = [Device::Cpu, Device::Cuda].map(run);
    for ((found, _), (expected, _)) in found.iter().zip(&expected) {
        assert!(found.len() == expected.len() && found.iter().zip(expected).all(|(x, y)| (x - y).abs() < 1e-5));
    }
    [found.remove(1).1, found.pop().unwrap().1]
}

/// Steps of `sequences` with packed weights and ordered sums, as generation has them. Each reads its logits.
fn decode(sequences: usize, device: Device) -> Vec<Step> {
    let model = model();
    Settings::new().device(device).precision(Precision::Ordered).scope(|| {
        let model = nn::pack(&model, WeightFormat::F32).unwrap();
        let mut cache = model.block.cache(sequences, 8);
        let step = jit_mut(move |cache: &mut KvCache, (tokens, position): &(Tensor, Tensor)| {
            let options = AttentionOptions::new().causal().position(position);
            model.head.forward(&model.block.forward_cached(&model.words.forward(tokens), cache, &options))
        });
        Vec::from_iter((0..STEPS).map(|at| {
            let arguments = (tokens(at, [sequences, 1]), Tensor::scalar(at as i32));
            counted(|| step.call(&mut cache, &arguments).unwrap().to_f32_vec().unwrap())
        }))
    })
}

/// Steps of Adam. Reading the loss is no part of one.
fn train(device: Device) -> Vec<Step> {
    let model = model();
    let mut state = (Adam::new(&model, 1e-4), model);
    let step = jit_mut(|(adam, model): &mut (Adam, Model), (tokens, labels): &(Tensor, Tensor)| {
        let (loss, gradients) = value_and_grad(|model: &Model| {
            let (x, options) = (model.words.forward(tokens), AttentionOptions::new().causal());
            cross_entropy(&model.head.forward(&model.block.forward(&x, &options, &mut Mode::eval())), labels)
        })(model);
        adam.update(model, &gradients);
        loss
    });
    Vec::from_iter((0..STEPS).map(|at| {
        let batch = (tokens(at, [8, 8]), tokens(at + 1, [8, 8]));
        let (loss, counts) = counted(|| Settings::new().device(device).scope(|| step.call(&mut state, &batch)));
        (loss.unwrap().to_f32_vec().unwrap(), counts)
    }))
}

#[test]
fn a_decoding_step_waits_only_for_its_logits() {
    on("", || {
        // One row goes at the speed of memory, so its products stay fused.
        for (sequences, products, launches) in [(1, 0, 10), (64, 7, 9)] {
            let [second, last] = checked(|device| decode(sequences, device));
            assert!(second.products == products && second.launches <= launches && second.waits == 1, "{second:?}");
            assert_eq!(last, Counts { graphs: 1, waits: 1, ..Counts::default() });
        }
    });
}

#[test]
fn a_training_step_never_waits() {
    on("", || {
        // Each layer has its own product, and one for each of its two gradients. The embedding's scatter takes six launches.
        let [second, last] = checked(train);
        assert!(second.products == 3 * 7 && second.launches <= 39 && second.waits == 0, "{second:?}");
        assert_eq!(last, Counts { graphs: 1, ..Counts::default() });
    });
}

#[test]
fn indices_are_checked_without_a_wait_if_the_host_has_them() {
    on("", || {
        let take = jit(|(table, indices): &(Tensor, Tensor)| table.take(indices, 0));
        let call = |rows: usize, indices: &Tensor| {
            let arguments = (Tensor::from(vec![1_f32; rows]), indices.clone());
            let (taken, counts) = counted(|| Settings::new().device(Device::Cuda).scope(|| take.call(&arguments)));
            (taken.err().map(|error| error.kind()), counts.waits)
        };
        let on_host = tokens(0, [8, 1024]);
        let on_device = on_host.to_device(Device::Cuda).unwrap();
        for (indices, waits) in [(on_host, 0), (on_device, 1)] {
            assert_eq!(call(VOCABULARY, &indices), (None, waits));
            assert_eq!(call(VOCABULARY / 2, &indices), (Some(ErrorKind::Index), waits));
        }
    });
}
