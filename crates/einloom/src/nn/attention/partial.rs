//! Attention to some of the keys, in a form that can be joined with that to others.

use crate::{Tensor, Tree};

/// The means of the values that each query has seen so far, and their weight, which is `total * exp(peak)`.
#[derive(Clone, Tree)]
pub(super) struct Partial {
    pub means: Tensor,
    /// The greatest score, which has no gradient. It is `-inf` for a query that has seen nothing, whose total is one.
    pub peak: Tensor,
    pub total: Tensor,
}

impl Partial {
    /// The attention to no key, with the types of `like`.
    pub fn blind(like: &Partial) -> Partial {
        Partial {
            means: like.means.zeros_like(),
            peak: like.peak.full_like(f32::NEG_INFINITY),
            total: like.total.ones_like(),
        }
    }

    /// What is taken off each score before its exponential.
    pub fn shift(&self) -> Tensor {
        self.peak.eq(f64::NEG_INFINITY).select(0, &self.peak)
    }

    /// The attention to the keys of both.
    pub fn joined(&self, other: &Partial) -> Partial {
        let both = Partial { peak: self.peak.maximum(&other.peak), ..self.clone() };
        let [own, theirs] = [self, other].map(|part| &part.total * (&part.peak - both.shift()).exp());
        let total = both.peak.eq(f64::NEG_INFINITY).select(1, &own + &theirs);
        Partial { means: own / &total * &self.means + theirs / &total * &other.means, total, ..both }
    }

    /// The means, once any sinks have taken their share.
    pub fn beside(self, sinks: Option<&Tensor>) -> Tensor {
        let Some(sinks) = sinks.map(|sinks| sinks.cast(self.peak.dtype())) else { return self.means };
        let (peak, is_absent) = (sinks.detach(), sinks.eq(f64::NEG_INFINITY));
        let total = is_absent.select(0, sinks - &peak).exp();
        self.joined(&Partial { means: self.means.literal(0.0), peak, total }).means
    }
}
