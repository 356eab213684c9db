//! Counter-based random numbers: Threefry-2x32 with 20 rounds, used as JAX uses it.

mod distributions;

use einloom_core::{DType, Scalar, Shape};

use crate::error::{OrMisuse, require};
use crate::ops::as_tensor_and_size;
use crate::{Operand, Tensor, Tree};

/// The source of random numbers. A key always gives the same ones, so [`split`](Key::split) it for each use.
///
/// Keys and draws are those of JAX: bit for bit, or but for the rounding of `log` and `erf_inv`. A key is a [`Tree`]:
/// pass it to a jitted function, and new keys give new draws without compiling again.
///
/// ```
/// # use einloom::prelude::*;
/// let [for_noise, for_order] = Key::new(42).split();
/// let noise = for_noise.normal([2, 3], DType::F32);
/// let shuffled = for_order.shuffle(&noise, 1);
/// # assert!(shuffled.has_shape([2, 3]));
/// ```
#[derive(Clone, Debug, Tree)]
pub struct Key {
    /// Two `u32` words, after the axes of a stack.
    words: Tensor,
}

impl Key {
    /// The key of a seed.
    pub fn new(seed: u64) -> Key {
        Key { words: Tensor::from([(seed >> 32) as u32, seed as u32]) }
    }

    /// The key with these two `u32` words, which JAX calls its data.
    #[track_caller]
    pub fn from_words(words: &Tensor) -> Key {
        let fits = words.dtype() == DType::U32 && words.shape().last() == Some(&2);
        require!("from_words", fits, "a key is two u32 words, not {}", words.ty());
        Key { words: words.clone() }
    }

    /// The key's two `u32` words.
    pub fn words(&self) -> &Tensor {
        &self.words
    }

    /// Independent keys, as many as the pattern asks for.
    #[track_caller]
    pub fn split<const COUNT: usize>(&self) -> [Key; COUNT] {
        self.split_into(COUNT).try_into().expect("there are as many keys as were asked for")
    }

    /// `count` independent keys.
    #[track_caller]
    pub fn split_into(&self, count: usize) -> Vec<Key> {
        let all = self.split_stacked(count).words;
        (0..count).map(|index| Key { words: all.index(index) }).collect()
    }

    /// The keys of [`split_into`](Key::split_into) along a first axis, for `vmap` or `scan` to take apart.
    #[track_caller]
    pub fn split_stacked(&self, count: usize) -> Key {
        Key { words: Tensor::stack(self.enciphered(&[count].into()), 1) }
    }

    /// An independent key for each value of an integer scalar, such as a step's number. Its low 32 bits count, as
    /// in JAX.
    ///
    /// # Panics
    /// If a `usize` or an `isize` has more than 32 bits, since it would repeat the key of an earlier step.
    #[track_caller]
    pub fn fold_in(&self, data: impl Operand) -> Key {
        let (data, size) = as_tensor_and_size(data);
        if let Some(size) = size {
            let fits = u32::try_from(size).is_ok() || i32::try_from(size).is_ok();
            require!("fold_in", fits, "{size} has more than 32 bits: fold in one half and then the other");
        }
        require!("fold_in", data.rank() == 0 && data.dtype().is_integer(), "{} is not an integer scalar", data.ty());
        Key { words: Tensor::stack(self.threefry([word(0), data.cast(DType::U32)]), 0) }
    }

    /// Uniformly random bits, in an unsigned dtype.
    #[track_caller]
    pub fn bits(&self, shape: impl Into<Shape>, dtype: DType) -> Tensor {
        require!("bits", dtype == unsigned(dtype.size()), "the dtype must be unsigned, not {dtype}");
        let [high, low] = self.enciphered(&shape.into());
        if dtype == DType::U64 { (high.cast(dtype) << word(32)) | low } else { (high ^ low).cast(dtype) }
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

    #[track_caller]
    fn threefry(&self, [high, low]: [Tensor; 2]) -> [Tensor; 2] {
        const ROTATIONS: [[u32; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
        const PARITY: u32 = 0x1BD1_1BDA;
        let stack = self.words.shape();
        require!("random", stack.rank() == 1, "words of {stack} are a stack of keys: `vmap` draws from each");
        let [first, second] = [0, 1].map(|index| self.words.index(index));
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
