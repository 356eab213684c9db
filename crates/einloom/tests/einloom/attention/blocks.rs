//! Patterns of blocks that are long enough to bound loops, against the same patterns as masks.

use einloom::Stage;
use einloom::nn::{AttentionOptions, NativeSparse, attention};
use einloom::prelude::*;

use super::{assert_near, normal, with_gradients};
use crate::checks::NAN;
use crate::misuse::panics;

fn as_mask(pattern: &Tensor, [rows, columns]: [usize; 2], [queries, keys]: [usize; 2]) -> Tensor {
    pattern.repeat(rows, -2).repeat(columns, -1).narrow(-2, 0, queries).narrow(-1, 0, keys)
}

#[test]
fn a_pattern_for_each_head_or_each_group_is_its_mask() {
    // The last case takes several turns, of which the last is not full.
    for (heads, extents, sizes) in [(4, [100, 90], [16, 32]), (2, [70, 300], [1, 64]), (1, [700, 1100], [48, 100])] {
        let inputs = [normal(0, [4, extents[0], 3]), normal(1, [2, extents[1], 3]), normal(2, [2, extents[1], 2])];
        let pattern = normal(3, [heads, extents[0].div_ceil(sizes[0]), extents[1].div_ceil(sizes[1])]).gt(0.5);
        let mask = as_mask(&pattern, sizes, extents).repeat(4 / heads, 0);
        let [found, expected] = [AttentionOptions::new().blocks(&pattern, sizes), AttentionOptions::new().mask(&mask)]
            .map(|options| with_gradients(|[q, k, v]| attention(q, k, v, &options.clone().causal()), &inputs));
        assert_near(&found, &expected, &format!("{extents:?}"));
    }
}

#[test]
fn a_block_that_is_left_out_may_hold_anything() {
    let clean = [0, 1, 2].map(|seed| normal(seed, [96, 4]));
    let options = AttentionOptions::new().blocks(&Tensor::from([true, false, true]), [32, 32]);
    let spoilt = [clean[0].clone(), clean[1].at(32..64).set(NAN), clean[2].at(32..64).set(NAN)];
    let [found, expected] =
        [spoilt, clean].map(|inputs| with_gradients(|[q, k, v]| attention(q, k, v, &options), &inputs));
    assert_near(&found, &expected, "NaN");
}

#[test]
fn the_kept_blocks_bound_every_product_and_a_new_pattern_compiles_nothing() {
    let inputs = [0, 1, 2].map(|seed| normal(seed, [512, 16]));
    let gradients = jit(|(inputs, pattern): &([Tensor; 3], Tensor)| {
        grad(|[q, k, v]: &[Tensor; 3]| {
            attention(q, k, v, &AttentionOptions::new().blocks(pattern, [32, 32])).square().sum(..)
        })(inputs)
    });
    let [first, second] = [0, 1].map(|seed| (inputs.clone(), normal(seed, [16, 16]).gt(1).contiguous().unwrap()));
    let loops = gradients.describe(&first, Stage::Loops).unwrap();
    let tiles =
        Vec::from_iter(loops.lines().filter(|line| {
            line.contains("reduced,") && line.contains("unrolled,") && !line.contains("reduced unrolled")
        }));
    assert!(tiles.len() >= 7 && tiles.iter().all(|line| line.contains("only if")), "{loops}");
    gradients.call(&first).unwrap();
    gradients.call(&second).unwrap();
    assert_eq!(gradients.why_recompiled(), None);
}

#[test]
fn native_sparse_attention_decodes_as_it_reads_a_prompt() {
    let sparse = NativeSparse::new().compression(8, 4).selection(8, 4).window(6);
    let [q, k, v, gates] = [normal(0, [4, 70, 3]), normal(1, [2, 70, 3]), normal(2, [2, 70, 2]), normal(3, [4, 70, 3])];
    let whole = sparse.attend(&q, &k, &v, &gates, &AttentionOptions::new());
    let step =
        jit(|[q, k, v, gates, at]: &[Tensor; 5]| sparse.attend(q, k, v, gates, &AttentionOptions::new().position(at)));
    for at in [0, 6, 41, 68] {
        let [[q, gates], [k, v]] =
            [[&q, &gates].map(|x| x.narrow(1, at, 2)), [&k, &v].map(|x| x.at(ix![.., at + 2..]).set(NAN))];
        let found = step.call(&[q, k, v, gates, Tensor::scalar(at as i32)]).unwrap();
        assert_near(&found, &whole.narrow(1, at, 2), &format!("at {at}"));
    }
}

#[test]
fn what_does_not_fit_is_named() {
    let (x, pattern, plain) = (normal(0, [2, 8, 3]), Tensor::ones([3, 2], DType::Bool), AttentionOptions::new);
    let message = "attention: a pattern of (3, 2) does not broadcast to the blocks, of (2, 2, 2)";
    panics(message, || attention(&x, &x, &x, &plain().blocks(&pattern, [4, 4])));
    panics("attention: a pattern of blocks holds bools", || plain().blocks(&x, [4, 4]));
    panics("attention: a block needs a query and a key", || plain().blocks(&pattern, [0, 4]));
    let message = "attention: a stride of 5 must divide runs of 10 and blocks of 64";
    panics(message, || NativeSparse::new().compression(10, 5).compress(&x));
    let message = "attention: native sparse attention does not take the option `mask`";
    panics(message, || NativeSparse::new().attend(&x, &x, &x, &x, &plain().mask(&pattern)));
}
