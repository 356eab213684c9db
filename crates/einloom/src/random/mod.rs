//! Counter-based random numbers: Threefry-2x32 with 20 rounds, used as JAX uses it.

use std::f64::consts::SQRT_2;

use einloom_core::{DType, Scalar, Shape};

use crate::error::{OrMisuse, require};
use crate::ops::index_dtype;
use crate::{Tensor, Tree};

/// The source of random numbers. A key always gives the same ones, so [`split`](Key::split) it for each use.
///
/// Keys, bits, uniforms and permutations are bit for bit those of JAX. A key is a [`Tree`]: pass it to a jitted
/// function, and new keys give new draws without compiling again.
///
/// ```
/// # use einloom::prelude::*;
/// let [for_noise, for_order] = Key::new(42).split();
/// let noise = for_noise.normal([2, 3], DType::F32);
/// let shuffled = noise.take(&for_order.permutation(3), 1);
/// # assert!(shuffled.has_shape([2, 3]));
/// ```
#[derive(Clone, Debug, Tree)]
pub struct Key {
    /// Two `u32` words.
    words: Tensor,
}

impl Key {
    /// The key of a seed.
    pub fn new(seed: u64) -> Key {
        Key { words: Tensor::from([(seed >> 32) as u32, seed as u32]) }
    }

    /// The key's two `u32` words.
    pub fn words(&self) -> &Tensor {
        &self.words
    }

    /// Independent keys, as many as the pattern asks for.
    pub fn split<const COUNT: usize>(&self) -> [Key; COUNT] {
        self.split_into(COUNT).try_into().expect("there are as many keys as were asked for")
    }

    /// `count` independent keys.
    pub fn split_into(&self, count: usize) -> Vec<Key> {
        let all = Tensor::stack(&self.enciphered(&[count].into()), 1);
        (0..count).map(|index| Key { words: all.narrow(0, index, 1).reshape([2]) }).collect()
    }

    /// An independent key for each value of `data`, such as a step's number.
    pub fn fold_in(&self, data: u32) -> Key {
        Key { words: Tensor::stack(&self.threefry([word(0), Tensor::scalar(data)]), 0) }
    }

    /// Uniformly random bits, in an unsigned dtype.
    #[track_caller]
    pub fn bits(&self, shape: impl Into<Shape>, dtype: DType) -> Tensor {
        require!("bits", dtype == unsigned(dtype.size()), "the dtype must be unsigned, not {dtype}");
        let [high, low] = self.enciphered(&shape.into());
        if dtype == DType::U64 { (high.cast(dtype) << word(32)) | low } else { (high ^ low).cast(dtype) }
    }

    /// Floats that are uniform in `[0, 1)`.
    #[track_caller]
    pub fn uniform(&self, shape: impl Into<Shape>, dtype: DType) -> Tensor {
        self.unit_interval("uniform", shape.into(), dtype)
    }

    /// Floats from the standard normal distribution.
    #[track_caller]
    pub fn normal(&self, shape: impl Into<Shape>, dtype: DType) -> Tensor {
        let unit = self.unit_interval("normal", shape.into(), dtype);
        // Starting just above -1 keeps the inverse finite.
        let low = Tensor::constant(Scalar::from_bits(dtype, Scalar::from_f64(dtype, -1.0).bits() - 1));
        (&unit * unit.literal(2.0) + low).erf_inv() * unit.literal(SQRT_2)
    }

    /// `0..count` in a random order, as `i32`.
    #[track_caller]
    pub fn permutation(&self, count: usize) -> Tensor {
        // Sorting by random words leaves ties in order, so it is repeated until a tie in every round is improbable.
        let rounds = (3.0 * (count.max(1) as f64).ln() / f64::from(u32::MAX).ln()).ceil() as usize;
        let (mut key, mut order) = (self.clone(), Tensor::arange(count, index_dtype(count)));
        for _ in 0..rounds {
            let [next, current] = key.split();
            (key, order) = (next, order.take(&current.bits([count], DType::U32).argsort(0), 0));
        }
        order
    }

    /// Fills the fraction of a float in `[1, 2)` with random bits, and takes away one.
    #[track_caller]
    fn unit_interval(&self, op: &str, shape: Shape, dtype: DType) -> Tensor {
        require!(op, dtype.is_float(), "the dtype must be a float, not {dtype}");
        let (one, integer) = (Scalar::one(dtype).bits(), unsigned(dtype.size()));
        let fraction = one.trailing_zeros();
        let drawn = if fraction < 8 { DType::U8 } else { integer };
        let bits = self.bits(shape, drawn).cast(integer);
        let surplus = bits.literal(f64::from(8 * drawn.size() as u32 - fraction));
        let floats = ((bits >> surplus) | Tensor::constant(Scalar::from_bits(integer, one))).bitcast(dtype);
        &floats - floats.literal(1.0)
    }

    /// The two words that each element's row-major position enciphers to.
    #[track_caller]
    fn enciphered(&self, shape: &Shape) -> [Tensor; 2] {
        let count = shape.checked_numel().or_misuse("random");
        let counter = if u32::try_from(count).is_ok() {
            [word(0), Tensor::arange(count, DType::U32).reshape(shape)]
        } else {
            let positions = Tensor::arange(count, DType::U64).reshape(shape);
            [(&positions >> word(32)).cast(DType::U32), positions.cast(DType::U32)]
        };
        self.threefry(counter)
    }

    fn threefry(&self, [high, low]: [Tensor; 2]) -> [Tensor; 2] {
        const ROTATIONS: [[u32; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
        const PARITY: u32 = 0x1BD1_1BDA;
        let [first, second] = [0, 1].map(|index| self.words.narrow(0, index, 1).squeeze(0));
        let parity = &first ^ &second ^ word(PARITY);
        let schedule = [first, second, parity];
        let (mut x, mut y) = (high + &schedule[0], low + &schedule[1]);
        for injection in 1..=5 {
            for rotation in ROTATIONS[(injection - 1) % 2] {
                x += &y;
                y = ((&y << word(rotation)) | (&y >> word(32 - rotation))) ^ &x;
            }
            x += &schedule[injection % 3];
            y += &schedule[(injection + 1) % 3] + word(injection as u32);
        }
        [x, y]
    }
}

fn word(value: u32) -> Tensor {
    Tensor::constant(Scalar::new(value))
}

fn unsigned(size: usize) -> DType {
    match size {
        1 => DType::U8,
        2 => DType::U16,
        4 => DType::U32,
        _ => DType::U64,
    }
}
