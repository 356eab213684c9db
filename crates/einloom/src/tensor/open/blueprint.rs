//! Tensors as a function of the sizes that they leave open, and how their extents follow from those.

use std::panic::Location;

use einloom_core::ArrayType;

use crate::Tensor;
use crate::error::{CallerLine, require};
use crate::tensor::tracing::Trace;

/// Makes the tensors for a value of each size.
pub(crate) type Build = Box<dyn Fn(&[usize]) -> Vec<Tensor> + Send + Sync>;

/// Makes one tensor of those that a [`Build`] gives.
pub(super) type Derive = dyn Fn(&[Tensor]) -> Tensor + Send + Sync;

pub(super) struct Blueprint {
    pub build: Build,
    /// Where the sizes were left open.
    pub line: &'static Location<'static>,
    /// Zeros of the tensors' types, with every size at one.
    at_one: Vec<Tensor>,
    /// The same, with each size in turn at two and at three.
    grown: Vec<[Vec<Tensor>; 2]>,
}

/// How the extent of an axis follows from the sizes.
#[derive(Clone, Copy)]
pub(super) enum Extent {
    Fixed(usize),
    /// It is `first` where one size is one, and grows with it by `step`. So it shows that size.
    Showing {
        size: usize,
        first: usize,
        step: usize,
    },
    /// It depends on the sizes in some other way.
    Following,
}

impl Blueprint {
    #[track_caller]
    pub fn new(sizes: usize, build: Build) -> Blueprint {
        // Within a trace, nothing is computed.
        let (_line, _trace) = (CallerLine::hold(), Trace::start());
        let sample = |values: Vec<usize>| {
            let tensors = build(&values);
            let nested = tensors.iter().any(Tensor::is_open);
            require!("deferred", !nested, "a size is left open where one is deferred already: give it a value");
            Vec::from_iter(tensors.iter().map(Tensor::zeros_like))
        };
        let with = |size, value| sample((0..sizes).map(|each| if each == size { value } else { 1 }).collect());
        let at_one = sample(vec![1; sizes]);
        let grown = (0..sizes).map(|size| [with(size, 2), with(size, 3)]).collect();
        Blueprint { build, line: CallerLine::current(), at_one, grown }
    }

    pub fn sizes(&self) -> usize {
        self.grown.len()
    }

    pub fn tensors(&self) -> usize {
        self.at_one.len()
    }

    /// The extents of what `derive` gives, and its type, with [`Tensor::INFER`] for each that is not fixed.
    pub fn outline(&self, derive: &Derive) -> (Vec<Extent>, ArrayType) {
        let _trace = Trace::start();
        let at_one = derive(&self.at_one);
        let grown = Vec::from_iter(self.grown.iter().map(|samples| samples.each_ref().map(|sample| derive(sample))));
        let is_alike = |other: &Tensor| (other.dtype(), other.rank()) == (at_one.dtype(), at_one.rank());
        require!("deferred", grown.iter().flatten().all(is_alike), "a dtype or a rank depends on an open size");

        let extent = |(axis, &first): (usize, &usize)| {
            let growth = grown.iter().map(|samples| samples.each_ref().map(|sample| sample.shape()[axis]));
            match Vec::from_iter(growth.enumerate().filter(|(_, later)| *later != [first; 2]))[..] {
                [] => Extent::Fixed(first),
                [(size, [second, third])] if second > first && first + third == 2 * second => {
                    Extent::Showing { size, first, step: second - first }
                }
                _ => Extent::Following,
            }
        };
        let extents = Vec::from_iter(at_one.shape().iter().enumerate().map(extent));
        let shown = |extent: &Extent| if let Extent::Fixed(extent) = *extent { extent } else { Tensor::INFER };
        let ty = ArrayType::new(at_one.dtype(), Vec::from_iter(extents.iter().map(shown)));
        (extents, ty)
    }
}
