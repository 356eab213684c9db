//! Rounds lengths up to a few sizes, so that requests of every length need few programs.

use einloom_core::{Axes, Element, Scalar};
use einloom_graph::Op;

use crate::error::require;
use crate::{Error, ErrorKind, Result, Tensor};

/// The sizes that a batch or a sequence is padded to.
///
/// ```
/// # use einloom::prelude::*;
/// let lengths = einloom::Buckets::powers_of_two(4, 16);
/// let squares = jit(|x: &Tensor| x * x).compile(lengths.sizes().map(|size| Tensor::zeros([size], DType::I32)))?;
///
/// let request = Tensor::from([1, 2, 3, 4, 5]);
/// let padded = squares.call(&lengths.pad(&request, 0, 0)?)?;
/// assert_eq!(padded.size(0), 8);
/// assert_eq!(padded.narrow(0, 0, 5).to_vec::<i32>()?, [1, 4, 9, 16, 25]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Buckets {
    /// Ascending, and not empty.
    sizes: Vec<usize>,
}

impl Buckets {
    /// Buckets of these sizes, of which there must be at least one.
    #[track_caller]
    pub fn new(sizes: impl IntoIterator<Item = usize>) -> Buckets {
        let mut sizes = Vec::from_iter(sizes);
        require!("Buckets::new", !sizes.is_empty(), "there must be at least one size");
        sizes.sort_unstable();
        sizes.dedup();
        Buckets { sizes }
    }

    /// The powers of two from `least` up to `greatest`, and `greatest` itself.
    pub fn powers_of_two(least: usize, greatest: usize) -> Buckets {
        let powers = std::iter::successors(least.checked_next_power_of_two(), |size| size.checked_mul(2));
        Buckets::new(powers.take_while(|&size| size < greatest).chain([greatest]))
    }

    /// The sizes, smallest first.
    pub fn sizes(&self) -> impl ExactSizeIterator<Item = usize> + Clone {
        self.sizes.iter().copied()
    }

    /// The smallest size that holds `length`, or an error if none does.
    pub fn fit(&self, length: usize) -> Result<usize> {
        self.sizes().find(|&size| size >= length).ok_or_else(|| {
            let greatest = self.sizes[self.sizes.len() - 1];
            Error::new(ErrorKind::Type, format_args!("a length of {length} is past the greatest bucket, {greatest}"))
        })
    }

    /// `tensor` with `filler`, converted to its dtype, added to the end of `axis` until that fills a bucket. It copies
    /// the tensor's value, so no length compiles anything, and no gradient passes.
    pub fn pad<T: Element>(&self, tensor: &Tensor, axis: isize, filler: T) -> Result<Tensor> {
        let axis = tensor.find_axis(axis, tensor.rank()).map_err(|rule| Error::new(ErrorKind::Type, rule))?;
        let (length, none) = (tensor.shape()[axis], Axes::from_elem(0, tensor.rank()));
        let mut high = none.clone();
        high[axis] = isize::try_from(self.fit(length)? - length).unwrap_or(isize::MAX);
        let array = tensor.fetched()?.clone();
        if high[axis] == 0 {
            return Ok(Tensor::from_array(array));
        }
        let pad = Op::Pad { low: none, high, interior: Axes::from_elem(0, tensor.rank()) };
        let commitment = array.commitment();
        let padded = einloom_graph::evaluate(&pad, &[array, Scalar::new(filler).convert(tensor.dtype()).into()]);
        Ok(Tensor::from_array(padded.map_err(Error::execution)?.remove(0).committed(commitment)))
    }
}
