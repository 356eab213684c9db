//! Recurrent layers: what each kind of cell does in a step.

mod pass;

use einloom::Tensor;

use self::pass::{Pass, in_each_direction};
use super::{Op, wide};
use crate::evaluate::Call;

pub(super) const OPS: &[Op] =
    &[Op::many("RNN", plain).since(7), Op::many("GRU", gru).since(7), Op::many("LSTM", lstm).since(7)];

/// The product of rows with a `matrix` of `(outputs, inputs)`.
fn times(matrix: &Tensor) -> impl Fn(&Tensor) -> Tensor + use<> {
    let matrix = wide(matrix).t();
    move |rows| rows.matmul(&matrix)
}

fn plain(call: &Call) -> Vec<Tensor> {
    in_each_direction(call, ["Tanh"], |pass, [activation]| {
        let [times_w, times_r] = [1, 2].map(|input| times(&pass.own(call.input(input))));
        pass.run(1, &pass.projected(times_w), |input, [hidden]| [activation.of(&pass.clipped(input + times_r(hidden)))])
    })
}

fn gru(call: &Call) -> Vec<Tensor> {
    let resets_product = call.or("linear_before_reset", false);
    in_each_direction(call, ["Sigmoid", "Tanh"], |pass, [gate, squash]| {
        let ([w, r], biases) = ([1, 2].map(|input| pass.own(call.input(input))), pass.biases());
        let size = r.size(-1);
        if resets_product {
            // The second bias is reset too, so it cannot join the first.
            let (times_r, inputs) = (times(&r), times(&w)(&pass.x));
            let inputs = biases.iter().fold(inputs, |inputs, [first, _]| inputs + first);
            pass.run(3, &inputs, |input, [hidden]| {
                let [update_x, reset_x, candidate_x] = input.chunk(-1);
                let recurrent = biases.iter().fold(times_r(hidden), |product, [_, second]| product + second);
                let [update_h, reset_h, candidate_h] = recurrent.chunk(-1);
                let [update, reset] = [update_x + update_h, reset_x + reset_h].map(|sum| gate.of(&pass.clipped(sum)));
                [blend(&update, hidden, &squash.of(&pass.clipped(candidate_x + reset * candidate_h)))]
            })
        } else {
            let [times_gates, times_candidate] = [r.narrow(0, 0, 2 * size), r.slice(0, 2 * size as isize..)];
            let [times_gates, times_candidate] = [&times_gates, &times_candidate].map(times);
            pass.run(3, &pass.projected(times(&w)), |input, [hidden]| {
                let gates = input.narrow(-1, 0, 2 * size) + times_gates(hidden);
                let [update, reset] = gate.of(&pass.clipped(gates)).chunk(-1);
                let candidate = input.narrow(-1, 2 * size, size) + times_candidate(&(reset * hidden));
                [blend(&update, hidden, &squash.of(&pass.clipped(candidate)))]
            })
        }
    })
}

/// This `share` of `old`, and the rest of `new`.
fn blend(share: &Tensor, old: &Tensor, new: &Tensor) -> Tensor {
    new + share * (old - new)
}

fn lstm(call: &Call) -> Vec<Tensor> {
    lstm_with(call, |pass| [1, 2].map(|input| times(&pass.own(call.input(input)))))
}

/// An LSTM whose weights, inputs 1 and 2, only `products` reads.
///
/// For a pass, that gives the products with `W` and with `R`. The first is applied once, to `(steps, batch, inputs)`,
/// and the second at each step, to `(batch, hidden)`. Each gives `4 * hidden` on the last axis.
pub(super) fn lstm_with<P: Fn(&Tensor) -> Tensor>(call: &Call, products: impl Fn(&Pass) -> [P; 2]) -> Vec<Tensor> {
    let is_coupled = call.or("input_forget", false);
    in_each_direction(call, ["Sigmoid", "Tanh", "Tanh"], |pass, [gate, squash_in, squash_out]| {
        let [times_w, times_r] = products(pass);
        let peepholes: Option<[Tensor; 3]> = call.optional(7).map(|all| wide(&pass.own(all)).chunk(-1));
        let opening = |which: usize, sum: Tensor, memory: &Tensor| {
            gate.of(&pass.clipped(peepholes.iter().fold(sum, |sum, peepholes| sum + &peepholes[which] * memory)))
        };
        pass.run(4, &pass.projected(times_w), |input, [hidden, memory]| {
            let [admit, output, forget, candidate] = (input + times_r(hidden)).chunk(-1);
            let admit = opening(0, admit, memory);
            let kept = if is_coupled { 1.0 - &admit } else { opening(2, forget, memory) };
            let memory = kept * memory + admit * squash_in.of(&pass.clipped(candidate));
            [opening(1, output, &memory) * squash_out.of(&memory), memory]
        })
    })
}
