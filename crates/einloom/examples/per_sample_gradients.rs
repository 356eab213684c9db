//! The gradient of each example's own loss, from `vmap` of `grad`. Private training clips these before it sums them.
//!
//! `cargo run -p einloom --example per_sample_gradients`

use einloom::Result;
use einloom::prelude::*;

const EXAMPLES: usize = 8;
const FEATURES: usize = 20;
const CLASSES: usize = 3;

#[derive(Clone, Tree)]
struct Classifier {
    weight: Tensor,
    bias: Tensor,
}

/// Both methods are written for one example.
impl Classifier {
    fn logits(&self, x: &Tensor) -> Tensor {
        x.matmul(&self.weight) + &self.bias
    }

    fn loss(&self, x: &Tensor, label: &Tensor) -> Tensor {
        -self.logits(x).log_softmax(-1).index(label)
    }
}

fn main() -> Result<()> {
    let [for_weight, for_inputs, for_labels] = Key::new(0).split();
    let weight = 0.1 * for_weight.normal([FEATURES, CLASSES], DType::F32);
    let model = Classifier { weight, bias: Tensor::zeros([CLASSES], DType::F32) };
    let inputs = for_inputs.normal([EXAMPLES, FEATURES], DType::F32);
    let labels = for_labels.integers([EXAMPLES], 0..CLASSES);

    // The model is shared, and the inputs and labels are mapped. Each leaf of the result gains an axis of examples.
    let gradient = |(model, x, label): &(Classifier, Tensor, Tensor)| grad(|m: &Classifier| m.loss(x, label))(model);
    let per_sample = jit(vmap_along(gradient, (None, 0, 0), 0));
    let gradients = per_sample.call(&(&model, &inputs, &labels))?;
    println!("each example's gradient for the bias:\n{:.3}", gradients.bias);
    println!("the length of that for the weight:\n{:.3}", gradients.weight.norm([1, 2]));

    // For so simple a model there is a formula too.
    let surprise = model.logits(&inputs).softmax(-1) - labels.one_hot(CLASSES, DType::F32);
    let expected = einsum("example feature, example class -> example feature class", [&inputs, &surprise]);
    assert!((gradients.weight - expected).abs().max(..).item::<f32>()? < 1e-5);
    assert!((gradients.bias - surprise).abs().max(..).item::<f32>()? < 1e-5);
    Ok(())
}

#[test]
fn runs() -> Result<()> {
    main()
}
