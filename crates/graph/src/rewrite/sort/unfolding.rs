//! The way back from keys to elements, so that the keys can be sorted by themselves.
//!
//! The usual keys are an element's bits with some of them flipped, by one mask for each sign. That is a guess, which the
//! data then proves or refutes: a key may be alike for both zeros, or for all NaNs.

use einloom_core::{Array, ArrayType, DType, Scalar};

use super::keys::Keys;
use super::{bits, from_bits, word};
use crate::expression::Expr;
use crate::regions::region;
use crate::{Binary, Comparison, Op, interpret};

/// The leading bytes of ordinary numbers of either sign, in every dtype.
const PROBES: [u64; 4] = [0x3b5a_1234_5678_9abc, 0xbb5a_1234_5678_9abc, 0x4497_fedc_ba98_7655, 0xc497_fedc_ba98_7655];

pub(super) struct Unfolding {
    dtype: DType,
    /// The bits in which an element differs from its key, if that is negative and if it is not.
    flips: [Scalar; 2],
}

impl Unfolding {
    /// From the only key to one of the operands, if that works for a few elements.
    pub fn guess(keys: &Keys, operands: &[ArrayType], operand: usize) -> Option<Unfolding> {
        let dtype = Some(operands[operand].dtype).filter(|&dtype| dtype != DType::Bool)?;
        let scalars = Vec::from_iter(operands.iter().map(|ty| ArrayType::scalar(ty.dtype)));
        let key_of = region(&scalars, |_, elements| keys.at(elements));
        let mut flips = [None; 2];
        for probe in PROBES.map(|bits| u128::from(bits >> (64 - 8 * dtype.size()))) {
            let mut elements = Vec::from_iter(scalars.iter().cloned().map(Array::zeros));
            elements[operand] = Scalar::from_bits(dtype, probe).into();
            let key = interpret(&key_of, &elements).ok()?[0].get(&[]).to_integer();
            let own = Scalar::from_integer(word(dtype), key ^ probe as i128);
            (*flips[usize::from(key >= 0)].get_or_insert(own) == own).then_some(())?;
        }
        Some(Unfolding { dtype, flips: flips.map(|own| own.unwrap_or(Scalar::zero(word(dtype)))) })
    }

    pub fn apply<'e>(&self, keys: Expr<'e>) -> Expr<'e> {
        from_bits(self.bits(keys), self.dtype)
    }

    /// Whether it gives every one of these elements.
    pub fn holds<'e>(&self, keys: Expr<'e>, elements: Expr<'e>) -> Expr<'e> {
        self.bits(keys).is(Comparison::Eq, bits(elements)).fold(Binary::And, &[0, 1])
    }

    fn bits<'e>(&self, keys: Expr<'e>) -> Expr<'e> {
        let splat = |flips| keys.emitter.apply(Op::Constant(Array::splat(flips, keys.shape())), &[]);
        let flips = keys.is(Comparison::Lt, 0.0).select(splat(self.flips[0]), splat(self.flips[1]));
        keys.convert(word(self.dtype)).binary(Binary::Xor, flips)
    }
}
