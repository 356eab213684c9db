//! What the CTC loss makes of padding, and of labels and counts that cannot be.

use einloom::nn::Ctc;
use einloom::prelude::*;

use super::fixture::assert_near;
use crate::checks::*;

fn loss(logits: &Tensor, steps: i32, labels: [i32; 2], length: i32) -> Tensor {
    Ctc::new().each(logits, &[steps].into(), &[labels].into(), &[length].into()).sum(0)
}

#[test]
fn padding_may_hold_anything() {
    let clean = normal(0, [1, 5, 3]);
    let (expected, slopes) = value_and_grad(|x| loss(x, 3, [2, 1], 1))(&clean);
    let (found, gradient) = value_and_grad(|x| loss(x, 3, [2, -100], 1))(&clean.at(ix![0, 3..]).set(NAN));
    assert_near("loss", &found, &expected);
    assert_near("gradient", &gradient, &slopes);
}

#[test]
fn what_cannot_be_spelt_has_an_infinite_loss_and_no_gradient() {
    let (found, gradient) = value_and_grad(|x| loss(x, 2, [1, 1], 2))(&normal(0, [1, 2, 2]));
    assert_close(&found, &[INF]);
    assert_close(&gradient, &[0; 4]);
}

#[test]
fn bad_labels_and_counts_are_errors() {
    let logits = normal(0, [1, 5, 3]);
    for (loss, message) in [
        (loss(&logits, 6, [1, 2], 2), "Ctc: a count of steps: 6 is outside 0..=5"),
        (loss(&logits, 5, [1, 2], 3), "Ctc: a count of labels: 3 is outside 0..=2"),
        (loss(&logits, 5, [1, 3], 2), "Ctc: a label: 3 is outside 0..=2"),
        (loss(&logits, 5, [1, 0], 2), "Ctc: the count of blanks among the labels: 1 is outside 0..=0"),
    ] {
        let error = loss.evaluate().unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}
