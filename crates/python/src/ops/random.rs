//! Random numbers. To Python, a key is the array of its two words.

use einloom::{DType, Key, Shape, Tensor};

use super::elementwise::Operand;
use super::{indices, ops};
use crate::failure::Class;
use crate::parameter::{Integers, parameters};
use crate::value::Value;

parameters! {
    Key, "a key, which is two uint32 words" {
        Value::Array(words) if words.dtype() == DType::U32 && words.has_shape([2]) => Key::from_words(words),
    }
}

ops! {
    key(seed: u64) => Key::new(seed).words().clone();
    split_key(key: Key, count: usize) => key.split_stacked(count).words().clone();
    fold_in(key: Key, data: Integers) => key.fold_in(data.0).words().clone();
    [bits = Key::bits, uniform = Key::uniform, normal = Key::normal, exponential = Key::exponential, gumbel = Key::gumbel]
    as f (key: Key, shape: Shape, dtype: DType) => f(&key, shape, dtype);
    truncated_normal(key: Key, lower: Operand, upper: Operand, shape: Shape, dtype: DType) => {
        key.truncated_normal(shape, dtype, lower.0.to_dtype(dtype)?, upper.0.to_dtype(dtype)?)
    };
    bernoulli(key: Key, p: Tensor, shape: Shape) => key.bernoulli(shape, p);
    integers(key: Key, shape: Shape, low: i128, high: i128, dtype: DType) => {
        let [first, last] = [low, high.saturating_sub(1)];
        [first, last].into_iter().try_for_each(|bound| Value::Int(bound).to_dtype(dtype).map(drop))?;
        macro_rules! draw {
            ($($dtype:ident $ty:ty),*) => {
                match dtype {
                    $(DType::$dtype => key.integers(shape, first as $ty..=last as $ty),)*
                    _ => return Err(Class::Type.saying("integers: `dtype` must be one of integers")),
                }
            };
        }
        draw!(I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64)
    };
    categorical(key: Key, logits: Tensor, axis: isize) => indices(key.categorical(&logits, axis));
    choice(key: Key, count: usize, p: Tensor) => indices(key.choice([count], &p));
    choice_distinct(key: Key, count: usize, p: Tensor) => indices(key.choice_distinct(count, &p));
    shuffle(key: Key, x: Tensor, axis: isize) => key.shuffle(&x, axis);
    permutation(key: Key, count: usize) => indices(key.permutation(count));
}
