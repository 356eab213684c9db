//! Checks a layer against what `scripts/layer_cases.py` writes.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use einloom::prelude::*;
use einloom::{Role, io};

use crate::checks::{elements, on_each_device, on_reference};

/// The error allowed in an element, as a share of its magnitude plus one. PyTorch's side was computed in `f64`.
const TOLERANCE: f64 = 1e-5;

pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/einloom/layers/fixtures");

static CASES: LazyLock<BTreeMap<String, Tensor>> =
    LazyLock::new(|| io::read(format!("{FIXTURES}/cases.safetensors")).unwrap());

#[derive(Clone, Tree)]
struct Call<L> {
    layer: L,
    inputs: Vec<Tensor>,
}

#[derive(Clone, Tree)]
struct Results<L> {
    outputs: Vec<Tensor>,
    gradients: Call<L>,
    after: L,
}

/// Asserts that `layer` has the case's state by name and type, and with it, on each device, its results.
pub fn case<L: Tree, const ARITY: usize, R: Tree>(name: &str, layer: L, forward: fn(&mut L, &[Tensor; ARITY]) -> R) {
    let prefix = format!("{name}/");
    let named = CASES.iter().filter_map(|(path, tensor)| Some((path.strip_prefix(&prefix)?, tensor.clone())));
    let mut expected = BTreeMap::from_iter(named);
    let mut take = |path: String| expected.remove(&*path).unwrap_or_else(|| panic!("{name} has no `{path}`"));
    let layer = layer.map_with_path(|path, leaf| {
        let stored = take(format!("state.{path}"));
        assert_eq!(leaf.ty(), stored.ty(), "{name}, {path}");
        stored
    });
    let call = Call { layer, inputs: Vec::from_iter((0..ARITY).map(|index| take(format!("inputs.{index}")))) };

    let run = jit(|call: &Call<L>| {
        let mut call = call.clone();
        let ((_, outputs), gradients) = value_and_grad_mut(|Call { layer, inputs }: &mut Call<L>| {
            let outputs = Vec::from_iter(forward(layer, inputs[..].try_into().unwrap()).leaves().into_iter().cloned());
            (weighted_sum(&outputs), outputs)
        })(&mut call);
        Results { outputs, gradients, after: call.layer }
    });
    on_each_device(|| {
        let mut expected = expected.clone();
        run.call(&call).unwrap().for_each(|path, found| {
            let (trained, path) = (path.role() == Role::Trainable && found.dtype().is_float(), path.to_string());
            match expected.remove(&*path) {
                Some(wanted) => assert_near(&format!("{name}, {path}"), found, &wanted),
                // PyTorch gives gradients of what is trained, and the new values of what is not.
                None => assert_eq!(trained, path.starts_with("after."), "{name} has no `{path}`"),
            }
        });
        assert!(expected.is_empty(), "{name} has more: {:?}", expected.keys());
    });
}

fn weighted_sum(outputs: &[Tensor]) -> Tensor {
    let weights = |count: usize| Tensor::from(Vec::from_iter((0..count).map(|index| (index as f32).cos())));
    outputs.iter().map(|y| (y.flatten(0) * weights(y.numel())).sum(..)).reduce(|sum, term| sum + term).unwrap()
}

#[track_caller]
pub fn assert_near(context: &str, found: &Tensor, wanted: &Tensor) {
    assert_eq!(found.ty(), wanted.ty(), "{context}");
    let [found, wanted] = [found, wanted].map(|tensor| on_reference(|| elements(tensor)));
    let near = found.iter().zip(&wanted).all(|(a, b)| (a - b).abs() <= TOLERANCE * (b.abs() + 1.0));
    assert!(near, "{context}, on {}: {found:?}, not {wanted:?}", einloom::settings::device().unwrap());
}
