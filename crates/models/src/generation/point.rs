//! The random number behind each draw. It is the one that a [`Key`](einloom::Key) gives, without running a program.

/// A number from 0 to 1, for the token with this `number`.
pub fn point(seed: u64, number: u32) -> f64 {
    let key = threefry([(seed >> 32) as u32, seed as u32], [0, number]);
    let [high, low] = threefry(key, [0, 0]).map(u64::from);
    let fraction = (high << 32 | low) >> (u64::BITS - (f64::MANTISSA_DIGITS - 1));
    f64::from_bits(1_f64.to_bits() | fraction) - 1.0
}

fn threefry([first, second]: [u32; 2], [high, low]: [u32; 2]) -> [u32; 2] {
    const ROTATIONS: [[u32; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
    const PARITY: u32 = 0x1BD1_1BDA;
    let schedule = [first, second, first ^ second ^ PARITY];
    let (mut x, mut y) = (high.wrapping_add(first), low.wrapping_add(second));
    for injection in 1..=5 {
        for rotation in ROTATIONS[(injection - 1) % 2] {
            x = x.wrapping_add(y);
            y = y.rotate_left(rotation) ^ x;
        }
        x = x.wrapping_add(schedule[injection % 3]);
        y = y.wrapping_add(schedule[(injection + 1) % 3]).wrapping_add(injection as u32);
    }
    [x, y]
}

#[cfg(test)]
mod tests {
    use einloom::prelude::*;

    #[test]
    fn a_point_is_the_one_that_a_key_gives() {
        for (seed, number) in [(0, 1), (7, 300), (u64::MAX - 5, u32::MAX)] {
            let drawn = Key::new(seed).fold_in(Tensor::scalar(number)).uniform([1], DType::F64);
            assert_eq!(super::point(seed, number), drawn.item::<f64>().unwrap());
        }
    }
}
