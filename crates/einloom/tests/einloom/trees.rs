//! What `#[derive(Tree)]` makes of structs and enums.

use einloom::prelude::*;

use crate::checks::*;

#[derive(Clone, Tree)]
enum Stage<T> {
    Identity,
    Negation,
    Wrapped(T),
    Affine(Tensor, #[tree(state)] Tensor),
    Named {
        #[tree(rename = "Scale")]
        scale: Tensor,
        #[tree(flatten)]
        rest: T,
        #[tree(state, rename = "seen.total")]
        total: Tensor,
        #[tree(static)]
        visitor: u8,
    },
}

#[test]
fn paths_follow_variants_and_attributes_and_mapping_keeps_their_order() {
    let [a, b, c, d, e, f] = [0, 1, 2, 3, 4, 5].map(Tensor::scalar);
    let named = Stage::Named { scale: d, rest: vec![e], total: f, visitor: 0 };
    let stages = [Stage::Identity, Stage::Wrapped(vec![a]), Stage::Affine(b, c), named];
    let mut lines = Vec::new();
    let copy = stages.map_with_path(|_, leaf| leaf.clone());
    copy.for_each(|path, leaf| lines.push(format!("{path} {:?} {leaf}", path.role())));
    let expected =
        "1.0 Trainable 0, 2.0 Trainable 1, 2.1 State 2, 3.Scale Trainable 3, 3.0 Trainable 4, 3.seen.total State 5";
    assert_eq!(lines.join(", "), expected);
}

#[test]
fn another_variant_compiles_again() {
    let apply = jit(|(stage, x): &(Stage<()>, Tensor)| if matches!(stage, Stage::Negation) { -x } else { x.clone() });
    assert_close(&apply.call(&(Stage::Identity, floats([2.]))).unwrap(), &[2]);
    assert_close(&apply.call(&(Stage::Negation, floats([2.]))).unwrap(), &[-2]);
    let reason = r#"the static `arguments.0.variant` changed from "Identity" to "Negation""#;
    assert_eq!(apply.why_recompiled().unwrap(), reason);
}
