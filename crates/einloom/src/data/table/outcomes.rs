//! The labels of the training rows, as vectors that can be averaged.

use crate::data::target::Target;
use crate::{Result, Tensor};

/// Up to so many classes are one-hot. More are told by the bits of their numbers.
const MAX_ONE_HOT: usize = 16;

/// The training rows, and what each is to predict.
pub struct Outcomes {
    /// Where each is in its sheet.
    pub rows: Vec<usize>,
    /// Standardised quantities, or the numbers of classes.
    targets: Vec<f32>,
    classes: Option<usize>,
}

impl Outcomes {
    pub fn new(rows: Vec<usize>, target: &Target, targets: &Tensor) -> Result<Outcomes> {
        let classes = if let Target::Classes(names) = target { Some(names.len()) } else { None };
        Ok(Outcomes { rows, targets: targets.to_f32_vec()?, classes })
    }

    /// The length of each vector.
    pub fn width(&self) -> usize {
        match self.classes {
            None => 1,
            Some(classes @ ..=MAX_ONE_HOT) => classes,
            Some(classes) => classes.next_power_of_two().ilog2() as usize,
        }
    }

    /// The vector of the training row at `index`.
    pub fn vector(&self, index: usize) -> impl Iterator<Item = f64> {
        let target = self.targets[index];
        (0..self.width()).map(move |axis| match self.classes {
            None => f64::from(target),
            Some(..=MAX_ONE_HOT) => f64::from(target as usize == axis),
            Some(_) => f64::from((target as u32 >> axis) & 1),
        })
    }
}

/// A running sum of vectors.
#[derive(Clone)]
pub struct Total {
    pub count: usize,
    sums: Vec<f64>,
}

impl Total {
    pub fn new(width: usize) -> Total {
        Total { count: 0, sums: vec![0.0; width] }
    }

    pub fn add(&mut self, vector: impl Iterator<Item = f64>) {
        self.count += 1;
        self.sums.iter_mut().zip(vector).for_each(|(sum, part)| *sum += part);
    }

    /// Zeros, if nothing was added.
    pub fn mean(&self) -> impl Iterator<Item = f64> {
        self.sums.iter().map(|sum| sum / self.count.max(1) as f64)
    }
}
