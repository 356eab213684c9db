//! Attention round a ring of ranks, against that of one process.

use einloom::distributed::simulate;
use einloom::nn::{AttentionOptions, attention, ring_attention};
use einloom::prelude::*;

use super::{assert_near, normal, with_gradients};

#[test]
fn ranks_have_their_parts_of_the_result_and_of_two_derivatives() {
    let (inputs, sinks) = ([normal(0, [4, 12, 3]), normal(1, [2, 12, 3]), normal(2, [2, 12, 2])], normal(3, [4]));
    let (ids, plain) = (Tensor::arange(12, DType::I32) / 5, AttentionOptions::new);
    let cases = |ids: &Tensor| {
        [
            plain().causal(),
            plain().window(usize::MAX),
            plain().window(3).sinks(&sinks),
            plain().soft_cap(2.0).segments(ids, ids),
        ]
    };
    let twice = |attend: &dyn Fn(&[Tensor; 3]) -> Tensor, inputs: &[Tensor; 3]| {
        let slope = |inputs: &[Tensor; 3]| grad(|inputs| attend(inputs).square().sum(..))(inputs)[1].clone();
        (with_gradients(attend, inputs), with_gradients(slope, inputs))
    };
    let whole = cases(&ids).map(|options| twice(&|[q, k, v]| attention(q, k, v, &options), &inputs));
    for ranks in [1, 3] {
        let compare = simulate(ranks, |world| {
            for (options, whole) in cases(&world.part(&ids, 0)).iter().zip(&whole) {
                let own = twice(
                    &|[q, k, v]| ring_attention(q, k, v, options, world),
                    &inputs.each_ref().map(|x| world.part(x, 1)),
                );
                assert_near(&own, &whole.map(|x| world.part(x, 1)), &format!("{ranks} ranks, {options:?}"));
            }
            Ok::<(), einloom::Error>(())
        });
        compare.unwrap();
    }
}
