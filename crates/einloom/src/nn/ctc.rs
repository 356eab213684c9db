//! The loss of connectionist temporal classification.

use crate::error::{CallerLine, require};
use crate::ops::trailed;
use crate::{DType, Tensor, scan};

const OP: &str = "Ctc";

/// The negative log-probability of sequences of labels, summed over all the ways to align them with longer sequences of
/// logits: a label may be held for several steps, and *blanks* may stand anywhere, and must between equal labels.
///
/// Logits are `(batch, steps, classes)` and labels `(batch, places)`. Two vectors of integers say how many steps and how many
/// labels each example has. What lies beyond those may be anything. For 16-bit floats it works in `f32`.
///
/// ```
/// # use einloom::prelude::*;
/// // Of four paths as likely as each other, three spell the one label.
/// let (logits, labels) = (Tensor::zeros([1, 2, 2], DType::F32), Tensor::from([[1]]));
/// let loss = einloom::nn::Ctc::new().mean(&logits, &Tensor::from([2]), &labels, &Tensor::from([1]));
/// assert!((loss.item::<f32>()? + 0.75f32.ln()).abs() < 1e-6);
/// # Ok::<(), einloom::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[doc(alias = "ctc_loss", alias = "CTCLoss")]
pub struct Ctc {
    blank: usize,
    zeroes_infinity: bool,
}

impl Ctc {
    /// The loss whose blank is class 0.
    pub fn new() -> Ctc {
        Ctc::default()
    }

    /// Makes this class the blank. It is no label.
    pub fn blank(self, class: usize) -> Ctc {
        Ctc { blank: class, ..self }
    }

    /// Gives zero, rather than infinity, for an example with too few steps for its labels. It has no gradient either way.
    pub fn zero_infinity(self) -> Ctc {
        Ctc { zeroes_infinity: true, ..self }
    }

    /// The loss of each example. A label that is no class or is the blank, and a count that its axis cannot hold, are errors.
    #[track_caller]
    pub fn each(&self, logits: &Tensor, steps: &Tensor, labels: &Tensor, lengths: &Tensor) -> Tensor {
        self.widely(logits, steps, labels, lengths).cast(logits.widened().1)
    }

    /// The mean over the examples of their loss for each label, as in PyTorch.
    #[track_caller]
    pub fn mean(&self, logits: &Tensor, steps: &Tensor, labels: &Tensor, lengths: &Tensor) -> Tensor {
        let losses = self.widely(logits, steps, labels, lengths);
        (&losses / lengths.maximum(1).cast(losses.dtype())).mean(0).cast(logits.widened().1)
    }

    #[track_caller]
    fn widely(&self, logits: &Tensor, steps: &Tensor, labels: &Tensor, lengths: &Tensor) -> Tensor {
        self.check(logits, steps, labels, lengths);
        let (_line, [batch, time, classes], places) =
            (CallerLine::hold(), [0, 1, 2].map(|axis| logits.size(axis)), labels.size(1));
        let steps = steps.within("Ctc: a count of steps", 0..=time as i64).cast(DType::I32);
        let lengths = lengths.within("Ctc: a count of labels", 0..=places as i64).cast(DType::I32).unsqueeze(1);
        let (place, blank) = (Tensor::arange(places + 1, DType::I32), self.blank as i32);
        let is_label = place.narrow(0, 0, places).lt(&lengths);
        let labels = is_label.select(labels, 0).within("Ctc: a label", 0..=classes as i64 - 1).cast(DType::I32);
        let blanks =
            (&is_label & labels.eq(blank)).count_nonzero(1).within("Ctc: the count of blanks among the labels", 0..=0);

        let is_live = Tensor::arange(time, DType::I32).unsqueeze(1).lt(steps).unsqueeze(-1);
        let logarithms = is_live.select(logits.widened().0.transpose(0, 1), 0).log_softmax(-1);
        let emissions =
            (logarithms.narrow(-1, self.blank, 1), logarithms.take_along_axis(&labels.unsqueeze(0).clamped(), -1));
        let repeats = labels.eq(labels.pad(&[(1, 0)], blank).narrow(1, 0, places));

        // The log-probabilities of having spelt so many labels, and standing on a blank or on the last of them.
        let never = logarithms.literal(f64::NEG_INFINITY).broadcast_to([batch, places + 1]);
        let start = (place.eq(0).select(0, &never), never);
        let ((on_blank, on_label), ()) =
            scan(&start, &(is_live, emissions), |(on_blank, on_label), (is_live, (blank, label))| {
                let spelt = on_blank.logaddexp(on_label);
                let arriving = repeats.select(on_blank.narrow(1, 0, places), spelt.narrow(1, 0, places));
                let next_on_label =
                    (arriving.logaddexp(on_label.narrow(1, 1, places)) + label).pad(&[(1, 0)], f64::NEG_INFINITY);
                ((is_live.select(spelt + blank, on_blank), is_live.select(next_on_label, on_label)), ())
            });
        // There are no blanks to add, but a check that nothing reads would not run.
        let spelt =
            on_blank.logaddexp(on_label).take_along_axis(&(lengths + trailed(&blanks, 2)).clamped(), 1).squeeze(1);
        spelt.eq(f64::NEG_INFINITY).select(if self.zeroes_infinity { 0.0 } else { f64::INFINITY }, -&spelt)
    }

    #[track_caller]
    fn check(&self, logits: &Tensor, steps: &Tensor, labels: &Tensor, lengths: &Tensor) {
        let are_logits = logits.rank() == 3 && logits.dtype().is_float();
        require!(OP, are_logits, "the logits must be floats of (batch, steps, classes), not {}", logits.ty());
        let (batch, classes) = (logits.size(0), logits.size(2));
        require!(OP, self.blank < classes, "the blank, {}, is not one of {classes} classes", self.blank);
        let are_labels = labels.dtype().is_integer() && labels.rank() == 2 && labels.size(0) == batch;
        require!(OP, are_labels, "the labels must be integers of ({batch}, places), not {}", labels.ty());
        for (name, counts) in [("steps", steps), ("labels", lengths)] {
            let are_counts = counts.dtype().is_integer() && counts.has_shape([batch]);
            require!(OP, are_counts, "the counts of {name} must be integers of ({batch}), not {}", counts.ty());
        }
    }
}
