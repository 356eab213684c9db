//! The values of a routine's arrays and symbols.

use std::ops;

use rustc_hash::FxHashMap;

use super::{Array, Symbol};
use crate::Tensor;
use crate::error::misuse;

/// A tensor for each array, and a value for each symbol. Any number of routines may share them.
#[derive(Clone, Debug, Default)]
pub struct Bindings {
    pub(super) arrays: FxHashMap<Array, Tensor>,
    pub(super) symbols: FxHashMap<Symbol, Setting>,
}

#[derive(Clone, Debug)]
pub(super) enum Setting {
    Known(usize),
    Computed(Tensor),
}

impl Bindings {
    /// Bindings for nothing.
    pub fn new() -> Bindings {
        Bindings::default()
    }

    /// Gives an array, or a merge buffer, its value. No run changes a clone of the tensor.
    pub fn set(&mut self, array: &Array, value: Tensor) -> &mut Bindings {
        self.arrays.insert(array.clone(), value);
        self
    }

    /// Gives a symbol its value. One past the symbol's bound makes a run fail.
    pub fn set_symbol(&mut self, symbol: Symbol, value: usize) -> &mut Bindings {
        self.symbols.insert(symbol, Setting::Known(value));
        self
    }

    /// Gives a symbol the value of an `i32` scalar, which may be traced. One outside the symbol's bounds is an
    /// error where the results are computed.
    pub fn set_symbol_from(&mut self, symbol: Symbol, value: Tensor) -> &mut Bindings {
        self.symbols.insert(symbol, Setting::Computed(value));
        self
    }

    /// The value of an array, if it has been set, or a run has written it.
    pub fn get(&self, array: &Array) -> Option<&Tensor> {
        self.arrays.get(array)
    }
}

impl ops::Index<&Array> for Bindings {
    type Output = Tensor;

    #[track_caller]
    fn index(&self, array: &Array) -> &Tensor {
        match self.get(array) {
            Some(value) => value,
            None => misuse("index", format_args!("{:?} has no value", array.label())),
        }
    }
}
