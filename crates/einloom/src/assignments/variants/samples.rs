//! Seeded bindings to check and time variants on.

use einloom_core::ArrayLike;

use crate::assignments::{Array, Bindings, Routine};
use crate::{Key, Kind, Tensor};

/// Integers are drawn up to this, which every dtype holds.
const GREATEST: i32 = 100;

/// Three samples: the symbols at their bounds, between their ends, and at zero.
pub(super) fn drawn_for(routine: &Routine) -> Vec<Bindings> {
    let mut samples = vec![Bindings::new(); 3];
    for (position, array) in routine.read().enumerate() {
        let [signed, positive] = Key::new(0).fold_in(position).split();
        let signed = draw(&signed, array, -1);
        // A root or a logarithm turns negative numbers into NaNs, which agree whatever else is wrong.
        let values = [signed.clone(), draw(&positive, array, 0), signed];
        samples.iter_mut().zip(values).for_each(|(sample, value)| _ = sample.set(array, value));
    }
    for (position, symbol) in routine.symbols().into_iter().enumerate() {
        // Odd, to leave a tail after any block, and unlike that of the next symbol.
        let (greatest, between) = (symbol.greatest as usize, (symbol.greatest as usize / (position + 2)) | 1);
        let values = [greatest, between.min(greatest), 0];
        samples.iter_mut().zip(values).for_each(|(sample, value)| _ = sample.set_symbol(symbol, value));
    }
    samples
}

/// Floats from `least` to one, or integers over as much of [`GREATEST`].
fn draw(key: &Key, array: &Array, least: i32) -> Tensor {
    let (shape, dtype) = (array.shape(), array.dtype());
    let drawn = match dtype.kind() {
        Kind::Bool => key.integers(shape, 0..=1),
        Kind::Unsigned => key.integers(shape, 0..=GREATEST),
        Kind::Signed => key.integers(shape, least * GREATEST..=GREATEST),
        _ => key.uniform(shape, dtype.accumulator()) * (1 - least) + least,
    };
    drawn.cast(dtype)
}
