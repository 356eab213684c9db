//! Random numbers, shapes and arrays.

use std::ops::RangeInclusive;

use einloom_core::{Array, ArrayType, Axes, Complex64, DType, Kind, Scalar, Shape};
use einloom_graph::elements::collect;
use einloom_graph::{Op, evaluate};

/// Steele, Lea and Flood's SplitMix64.
pub struct Dice(pub u64);

impl Dice {
    pub(crate) fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    /// A number in `0.0..1.0`.
    pub fn unit(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// A number in `0..limit`.
    pub fn below(&mut self, limit: usize) -> usize {
        (self.bits() % limit as u64) as usize
    }

    /// A number in `range`.
    pub fn within(&mut self, range: RangeInclusive<usize>) -> usize {
        range.start() + self.below(range.end() - range.start() + 1)
    }

    /// A number in `range`.
    pub fn signed(&mut self, range: RangeInclusive<isize>) -> isize {
        range.start() + self.within(0..=range.end().abs_diff(*range.start())) as isize
    }

    /// True once in so many times.
    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    /// One of `choices`.
    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// `0..len` in any order.
    pub fn permutation(&mut self, len: usize) -> Axes {
        let mut order: Axes = (0..len).collect();
        (1..len).for_each(|last| order.swap(last, self.within(0..=last)));
        order
    }

    /// Some of the axes, in any order; seldom none.
    pub(crate) fn axes(&mut self, rank: usize) -> Axes {
        let count = if rank == 0 || self.one_in(12) { 0 } else { self.within(1..=rank).min(self.within(1..=rank + 1)) };
        self.permutation(rank)[..count].into()
    }

    /// An extent of at most `limit`: mostly small, or next to a vector's or a tile's width.
    pub(crate) fn extent(&mut self, limit: usize) -> usize {
        let extent = match self.below(100) {
            0 => 0,
            1..=10 => 1,
            11..=55 => self.within(2..=6),
            56..=85 => self.pick(&[7, 8, 8, 9, 12, 15, 16, 16, 17]),
            86..=95 => self.pick(&[24, 31, 32, 33, 48, 63, 64, 65]),
            _ => self.within(66..=400),
        };
        if extent <= limit { extent } else { self.within(1..=limit.max(1)) }
    }

    pub(crate) fn shape_of_rank(&mut self, rank: usize, mut limit: usize) -> Shape {
        let mut extents = vec![0; rank];
        for axis in self.permutation(rank) {
            extents[axis] = self.extent(limit);
            limit /= extents[axis].max(1);
        }
        extents.into()
    }

    pub(crate) fn shape(&mut self, limit: usize) -> Shape {
        let rank = self.pick(&[0, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5]);
        self.shape_of_rank(rank, limit)
    }

    /// Two long axes or a very long one, which [`Dice::shape`] hardly ever gives. Half are square, so that a diagonal ends
    /// in a ragged corner.
    pub(crate) fn large_matrix(&mut self, limit: usize) -> Shape {
        let [rows, columns] = [(); 2].map(|()| self.within(limit.isqrt() * 4 / 5..=limit.isqrt()));
        let short = self.extent(limit.isqrt()).max(1);
        let long = self.within(limit / short / 4..=limit / short);
        self.pick(&[[rows, rows], [rows, rows], [rows, rows], [rows, columns], [short, long], [long, short]]).into()
    }

    /// Small integers, or else values from the dtype's whole range.
    pub(crate) fn array(&mut self, ty: &ArrayType, tame: bool) -> Array {
        let elements = std::iter::repeat_with(|| self.scalar(ty.dtype, tame));
        collect(ty, elements).expect("a test's array fits in memory")
    }

    pub(crate) fn scalar(&mut self, dtype: DType, tame: bool) -> Scalar {
        match dtype.kind() {
            Kind::Bool => Scalar::new(self.one_in(2)),
            Kind::Complex => {
                let [re, im] = [(); 2].map(|()| self.scalar(dtype.real(), tame).to_f64());
                Scalar::from_complex(dtype, Complex64::new(re, im))
            }
            Kind::Unsigned if tame => Scalar::from_integer(dtype, self.below(9) as i128),
            _ if tame => Scalar::from_integer(dtype, self.signed(-4..=4) as i128),
            _ if self.one_in(8) => Scalar::from_bits(dtype, self.bits().into()),
            Kind::Float if self.one_in(8) => {
                let special = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
                Scalar::from_f64(dtype, self.pick(&special))
            }
            Kind::Float => {
                let unit = self.bits() as i64 as f64 / i64::MAX as f64;
                Scalar::from_f64(dtype, unit * self.pick(&[1.0, 1.0, 4.0, 4.0, 100.0]))
            }
            _ if self.one_in(6) => self.pick(&[Scalar::lowest(dtype), Scalar::highest(dtype)]),
            _ => Scalar::from_integer(dtype, self.signed(-2..=70) as i128),
        }
    }

    /// An array that is transposed, reversed, offset and strided in its storage.
    pub(crate) fn strided(&mut self, ty: &ArrayType, tame: bool) -> Array {
        let rank = ty.shape.rank();
        let order = self.permutation(rank);
        let (start, step): (Axes, Axes) = (0..rank).map(|_| (self.below(2), self.pick(&[1, 1, 1, 2]))).unzip();
        let mut stored = vec![0; rank];
        (0..rank).for_each(|axis| stored[order[axis]] = start[axis] + step[axis] * ty.shape[axis]);
        let limit = order.iter().map(|&axis| stored[axis]).collect();
        let whole = self.array(&ty.with_shape(stored), tame);
        let reversed = (0..rank).filter(|_| self.one_in(4)).collect();
        let views = [Op::Transpose(order), Op::Slice { start, limit, stride: step }, Op::Reverse(reversed)];
        views.iter().fold(whole, |array, view| evaluate(view, &[array]).expect("the views fit").remove(0))
    }
}
