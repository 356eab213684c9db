//! What stands in for `cuda.rs` in a build without that device.

use std::ops::Range;
use std::sync::Arc;

use einloom::{ArrayType, Tensor};

use super::Owner;
use crate::failure::{Class, Outcome};

fn refusal<T>() -> Outcome<T> {
    Err(Class::Runtime.saying("cuda has no driver: einloom was built without its `cuda` feature"))
}

pub fn own_stream() -> Outcome<usize> {
    refusal()
}

pub fn follow(_: usize) -> Outcome<()> {
    refusal()
}

pub fn precede(_: Option<usize>) -> Outcome<()> {
    refusal()
}

pub(super) fn borrow(_: Arc<Owner>, _: Range<usize>, _: bool, _: (&ArrayType, &[isize], usize)) -> Outcome<Tensor> {
    refusal()
}

pub enum Export {}

impl Export {
    pub fn new(_: &Tensor) -> Outcome<Export> {
        refusal()
    }

    pub fn read_on(self, _: Option<usize>) -> Outcome<Export> {
        match self {}
    }

    pub fn address(&self) -> usize {
        match *self {}
    }
}
