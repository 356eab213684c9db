//! Open sizes give the weights that written ones do, and what cannot be inferred is named.

use einloom::nn::*;
use einloom::prelude::*;
use einloom::{Einsum, ErrorKind, Frozen, compilations, io};

use crate::checks::*;
use crate::misuse::panics;

fn zeros<const RANK: usize>(shape: [usize; RANK]) -> Tensor {
    Tensor::zeros(shape, DType::F32)
}

fn open<const RANK: usize>(shape: [usize; RANK]) -> Tensor {
    Init::Normal(1.0).draw(&Key::new(0), shape)
}

fn contents(model: &impl Tree) -> Vec<(String, String, Vec<f64>)> {
    let mut leaves = Vec::new();
    model.for_each(|path, leaf| leaves.push((path.to_string(), leaf.ty().to_string(), elements(leaf))));
    leaves
}

/// Asserts that `uses` turn `make(INFER)` into `make(size)`, and compile nothing.
#[track_caller]
fn infers<M: Tree, R>(size: usize, make: impl Fn(&Key, usize) -> M, uses: impl FnOnce(&mut M) -> R) {
    let (key, before) = (Key::new(7), compilations());
    let inferred = infer(&make(&key, INFER), uses).unwrap();
    assert_eq!(compilations(), before);
    assert_eq!(contents(&inferred), contents(&make(&key, size)));
}

/// The error, with each place in this file given as its line's distance from the caller's.
#[track_caller]
fn refusal<M: Tree, R>(model: &M, uses: impl FnOnce(&mut M) -> R) -> String {
    let (error, here) = (infer(model, uses).err().expect("an error"), std::panic::Location::caller().line());
    assert_eq!(error.kind(), ErrorKind::Type);
    let shorten = |word: &str| match word.strip_prefix(concat!(file!(), ":")) {
        Some(place) => match place.split(':').next().unwrap().parse::<i64>().unwrap() - i64::from(here) {
            distance @ -3..=3 => format!("[{distance}]"),
            _ => "[elsewhere]".into(),
        },
        None => word.to_owned(),
    };
    Vec::from_iter(error.to_string().split(' ').map(shorten)).join(" ")
}

#[test]
fn products_and_convolutions_get_the_weights_of_their_constructors() {
    let (x, images) = (zeros([2, 5, 6]), zeros([2, 6, 4, 4]));
    infers(6, |key, size| Linear::new(key, size, 3), |layer| layer.forward(&x));
    infers(1, |key, size| Linear::new(key, size, 3).without_bias(), |layer| layer.forward(&zeros([1])));
    infers(0, |key, size| Linear::new(key, size, 3), |layer| layer.forward(&zeros([0])));
    infers(6, |key, size| Embedding::new(key, 9, size), |layer| layer.logits(&x));
    let grouped = || ConvOptions::new().groups(2);
    infers(6, |key, size| Conv::new(key, size, 4, [3, 3], grouped()), |layer| layer.forward(&images));
    infers(6, |key, size| ConvTranspose::new(key, size, 4, [2, 2], grouped()), |layer| layer.forward(&images));

    let choices = Tensor::zeros([2, 5, 1], DType::I32);
    infers(6, |key, size| GroupedLinear::new(key, 2, size, 3), |layer| layer.forward(&x, &choices.squeeze(-1)));
    let experts = |key: &Key, size| Experts::new(key, 2, size, 4, Activation::Silu);
    infers(6, experts, |layer| layer.forward(&x, &choices, &zeros([2, 5, 1])));
}

#[test]
fn norms_do_too_and_keep_no_statistics() {
    let x = zeros([2, 6, 4]) + 1;
    infers(4, |_, size| LayerNorm::new(size).epsilon(1e-3), |layer| layer.forward(&x));
    infers(4, |_, size| RmsNorm::new(size), |layer| layer.forward(&x));
    infers(6, |_, size| GroupNorm::new(3, size), |layer| layer.forward(&x));
    infers(6, |_, size| BatchNorm::new(size), |layer| layer.forward(&x, &Mode::train(&Key::new(0))));
}

#[test]
fn sequence_layers_do_too() {
    let (x, options) = (zeros([2, 5, 8]), AttentionOptions::new().causal());
    let stacked = RecurrentOptions::new().bidirectional();
    infers(8, |key, size| Recurrent::new(key, Cell::Gru, size, 2, stacked), |layer| layer.forward(&x));
    infers(8, |key, size| FeedForward::new(key, size, 3, Activation::Relu), |layer| layer.forward(&x));
    let narrow = Heads::new(3).features(2);
    infers(8, |key, size| MultiHeadAttention::new(key, size, narrow), |layer| layer.forward(&x, &options));
    let block = |key: &Key, size| {
        let attention = MultiHeadAttention::new(key, size, Heads::new(4).shared(2)).rotary(Rotary::new(1e4));
        TransformerBlock::new(attention, FeedForward::gated(key, size, 3, Activation::Silu), RmsNorm::new(size))
    };
    infers(8, block, |block| block.forward(&x, &options, &mut Mode::eval()));
}

#[test]
fn open_models_can_be_cast_drawn_anew_and_frozen() {
    let make = |key: &Key, size| {
        let layer = Init::KaimingNormal.apply(key, &Linear::new(key, size, 3));
        Frozen::new(Tree::map(&layer, |leaf| leaf.cast(DType::BF16)))
    };
    infers(6, make, |layer| layer.forward(&zeros([6])));
}

#[test]
fn ops_decide_the_sizes_of_parameters() {
    let x = zeros([2, 5, 6]);
    let draw = |key: &Key, size| Init::XavierUniform.draw(key, [3, size]) * 0.5;
    infers(6, draw, |weight| x.matmul(&weight.t()));
    infers(5, draw, |weight| weight.matmul(&x));
    infers(6, draw, |weight| x.tensordot_axes(weight, &[(2, 1)]));
    infers(6, draw, |weight| x.unsqueeze(2).vecdot(weight, -1));

    let ones = |_: &Key, size| parameter([size], |shape| Tensor::ones(shape, DType::F16));
    infers(6, ones, |scale| (&x * (1 + scale.softplus().relu())).reshape([10, scale.numel()]));
    infers(5, ones, |bias| &x + bias.unsqueeze(-1));
    infers(6, ones, |filler| x.gt(0).select(filler, 0));
}

#[test]
fn einsum_decides_sizes_through_labels_rows_and_groups() {
    let x = zeros([2, 5, 6]);
    let shape =
        |spec: Einsum, weight: Tensor| infer(&weight, |weight| spec.apply([&x, weight])).unwrap().shape().to_vec();
    assert_eq!(shape(Einsum::new("bti,oi->bto"), open([4, INFER])), [4, 6]);
    assert_eq!(shape(Einsum::new("bti,oi->bto").extent("o", 7), open([INFER; 2])), [7, 6]);
    assert_eq!(shape(Einsum::new("b ..in.., ..in.. o -> b o"), open([INFER, INFER, 3])), [5, 6, 3]);
    assert_eq!(shape(Einsum::new("b t i, (t i) o -> b o"), open([INFER, 3])), [30, 3]);
    assert_eq!(shape(Einsum::new("b t (h d), h d -> b t"), open([2, INFER])), [2, 3]);
    assert_eq!(shape(Einsum::new("b c 2*o+k, f c k -> b f o"), open([4, INFER, 2])), [4, 5, 2]);

    // The second parameter has the size that decides the first's.
    let square = deferred(|[size]| Tensor::eye(size, DType::F32));
    let both = infer(&(open([INFER, 3]), square), |(last, square)| einsum("jo,ij,bti->bto", [last, square, &x]));
    assert!(both.unwrap().0.has_shape([6, 3]));
}

#[test]
fn uses_within_transforms_count() {
    let (x, make) = (zeros([2, 6]), |key: &Key, size| Linear::new(key, size, 6));
    infers(6, make, |layer| scan(&(), &x, |(), row| ((), layer.forward(row))));
    infers(6, make, |layer| vmap(|row: &Tensor| layer.forward(row))(&x));
    infers(6, make, |layer| grad(|layer: &Linear| layer.forward(&x).sum(..))(layer));
    infers(6, make, |layer| checkpoint(|layer: &Linear| layer.forward(&x))(layer));
    infers(6, make, |layer| jit(|(layer, x): &(Linear, Tensor)| layer.forward(x)).call(&(&*layer, &x)));
}

#[test]
fn each_clone_and_each_inference_decides_for_itself() {
    let layers = vec![Linear::new(&Key::new(0), INFER, 4); 2];
    for features in [3, 5] {
        let chain = |layers: &mut Vec<Linear>| layers.iter().fold(zeros([features]), |x, layer| layer.forward(&x));
        assert_eq!(Vec::from_iter(infer(&layers, chain).unwrap().iter().map(Linear::inputs)), [features, 4]);
    }
}

#[test]
fn inference_sees_no_values() {
    let (model, x) = ((Linear::new(&Key::new(0), INFER, 4), floats([1.0])), zeros([1 << 40, 3]));
    let read = |(layer, given): &mut (Linear, Tensor)| {
        assert_eq!(layer.forward(&x).evaluate().unwrap_err().kind(), ErrorKind::Trace);
        assert_eq!(layer.weight().evaluate().unwrap_err().kind(), ErrorKind::Trace);
        assert_eq!(given.evaluate().unwrap_err().kind(), ErrorKind::Trace);
    };
    assert_eq!(elements(&infer(&model, read).unwrap().1), [1.0]);
}

#[derive(Clone, Tree)]
struct Mlp {
    hidden: Linear,
    output: Linear,
}

impl Mlp {
    fn open() -> Mlp {
        let [first, second] = Key::new(0).split();
        Mlp { hidden: Linear::new(&first, INFER, 8), output: Linear::new(&second, INFER, 2) }
    }

    fn forward(&self, x: &Tensor) -> Tensor {
        self.output.forward(&self.hidden.forward(x).relu())
    }
}

#[test]
fn a_conflict_names_the_parameter_and_both_uses() {
    let message = refusal(&Mlp::open(), |model| {
        let hidden = model.hidden.forward(&zeros([3]));
        model.hidden.forward(&hidden)
    });
    let uses = "Linear at [1] decided on an extent of 3, but Linear at [2] needs 8";
    assert_eq!(
        message,
        format!("cannot infer sizes: `hidden.weight` of (8, 3), made at [elsewhere] has uses that conflict: {uses}")
    );

    let message = refusal(&[open([INFER, 4])], |[weight]| {
        let product = einsum("i,io->o", [&zeros([3]), weight]);
        product * zeros([5]).matmul(weight)
    });
    assert!(message.ends_with("einsum at [1] decided on an extent of 3, but matmul at [2] needs 5"), "{message}");
    let message = refusal(&[open([INFER])], |[bias]| (zeros([3]) + &*bias, einsum("i,i", [&zeros([4]), bias])));
    assert!(message.ends_with("add at [0] decided on an extent of 3, but einsum at [0] needs 4"), "{message}");
}

#[test]
fn an_undecided_size_names_its_parameter() {
    let message = refusal(&Mlp::open(), |model| model.hidden.forward(&zeros([3])));
    assert!(
        message.contains("`output.weight` of (2, ?), made at [elsewhere] has a size that no use decides"),
        "{message}"
    );

    let model = [parameter([INFER, INFER], |shape| Tensor::ones(shape, DType::F32))];
    let message = refusal(&model, |[weight]| einsum("i,io->o", [&zeros([3]), weight]));
    assert!(
        message.ends_with("`0` of (3, ?), made at [-1] has a size that nothing decides before its use at [0]"),
        "{message}"
    );

    let ids = Tensor::from([0]);
    for message in [
        refusal(&open([INFER, 2]), |weight| weight.sum(0)),
        refusal(&open([INFER, 2]), |weight| weight.reshape([INFER])),
        refusal(&open([INFER, 2]), |weight| zeros([2]) + weight),
        refusal(&Embedding::new(&Key::new(0), 4, INFER), |layer| layer.forward(&ids)),
        refusal(&Linear::new(&Key::new(0), 2, INFER), |layer| layer.forward(&zeros([2]))),
    ] {
        assert!(message.contains("has a size that nothing decides before its use at [0]"), "{message}");
    }
    let message = refusal(&GroupNorm::new(4, INFER), |norm| norm.forward(&zeros([1, 6])));
    assert!(message.ends_with("can have extents of 4, 8, 12 and so on, but GroupNorm at [0] needs 6"), "{message}");
}

#[test]
fn an_open_model_serves_for_nothing_else() {
    let model = Mlp::open();
    panics("Linear: the parameter of (8, ?), made at", || model.hidden.forward(&zeros([3])));
    panics("Optimizer: `hidden.weight` of (8, ?), made at", || Adam::new(&model, 0.1));
    panics("summary: `hidden.weight` of (8, ?), made at", || summary(&model));
    let traced = einloom::catch_misuse(|| jit(|model: &Mlp| model.forward(&zeros([3]))).call(&model));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    io::save(&path, &infer(&model, |model| model.forward(&zeros([3]))).unwrap()).unwrap();
    let (loaded, saved) = (io::load(&path, &mut model.clone()), io::save(&path, &model));
    for error in [traced.unwrap_err(), model.evaluate_all().unwrap_err(), loaded.unwrap_err(), saved.unwrap_err()] {
        assert!(error.to_string().ends_with("has open sizes: use the model that `infer` returns"), "{error}");
    }
    assert_eq!(model.hidden.weight().to_string(), "f32(8, ?) (open)");

    panics("deferred: a length or a static field depends", || deferred(|[count]| vec![zeros([1]); count]));
    panics("deferred: a size is left open where one is deferred", || Linear::new(&Key::new(0), INFER, INFER));
    panics("parameter: the initialiser gave (3) for (1)", || parameter([INFER], |_| zeros([3])));
}

#[test]
fn sizes_that_are_written_out_train_as_inferred_ones_do() -> einloom::Result<()> {
    let [first, second] = Key::new(0).split();
    let model = Mlp { hidden: Linear::new(&first, 2, 8), output: Linear::new(&second, 8, 2) };
    let xor = (Tensor::from([[0f32, 0.], [0., 1.], [1., 0.], [1., 1.]]), Tensor::from([0, 1, 1, 0]));

    let step = jit_mut(|(adam, model): &mut (Adam, Mlp), (x, labels): &(Tensor, Tensor)| {
        let (loss, gradients) = value_and_grad(|m: &Mlp| cross_entropy(&m.forward(x), labels))(model);
        adam.update(model, &gradients);
        loss
    });
    let inferred = infer(&Mlp::open(), |model| model.forward(&xor.0))?;
    let mut states = [model, inferred].map(|model| (Adam::new(&model, 0.1), model));
    for _ in 0..50 {
        assert_eq!(step.call(&mut states[0], &xor)?.item::<f32>()?, step.call(&mut states[1], &xor)?.item::<f32>()?);
    }
    assert_eq!(step.why_recompiled(), None);
    assert_eq!(states[1].1.forward(&xor.0).argmax(-1).to_vec::<i32>()?, [0, 1, 1, 0]);
    Ok(())
}

#[test]
fn an_extent_that_only_seems_fixed_at_small_sizes_is_taken_as_it_is_built() {
    let model = (deferred(|[n]| (zeros([n]), zeros([n.div_ceil(4)]))), open([INFER]));
    let inferred = infer(&model, |((whole, quarter), gains)| (&*whole + zeros([32]), &*quarter * &*gains)).unwrap();
    assert!(inferred.1.has_shape([8]));
}
