//! Where a U-Net's layers come from, so that one piece of code both loads a network and starts a new one.

use std::cell::Cell;
use std::fmt::Display;

use einloom::prelude::*;

use crate::Result;
use crate::filters::Filters;
use crate::source::Scope;

pub enum Supply<'a> {
    Stored(Scope<'a>),
    /// Random layers, and how many there have been.
    Fresh(&'a Key, &'a Cell<u32>),
}

impl<'a> Supply<'a> {
    pub fn at(&self, name: impl Display) -> Supply<'a> {
        match *self {
            Supply::Stored(ref weights) => Supply::Stored(weights.at(name)),
            Supply::Fresh(key, count) => Supply::Fresh(key, count),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        matches!(self, Supply::Stored(weights) if weights.has(name))
    }

    pub fn linear(&self, name: &str, [inputs, outputs]: [usize; 2]) -> Result<Linear> {
        match self {
            Supply::Stored(weights) => weights.linear(name, [inputs, outputs], true),
            Supply::Fresh(key, count) => Ok(Linear::new(&next(key, count), inputs, outputs)),
        }
    }

    pub fn conv(&self, name: &str, filters: Filters) -> Result<Conv> {
        match self {
            Supply::Stored(weights) => filters.load(weights, name),
            Supply::Fresh(key, count) => {
                let Filters { inputs, outputs, size, options, .. } = filters;
                Ok(Conv::new(&next(key, count), inputs, outputs, [size[0], size[1]], options))
            }
        }
    }

    /// A layer that does not start at random.
    pub fn filled<T: Tree>(&self, name: &str, layer: T) -> Result<T> {
        match self {
            Supply::Stored(weights) => weights.filled(name, layer),
            Supply::Fresh(..) => Ok(layer),
        }
    }
}

fn next(key: &Key, count: &Cell<u32>) -> Key {
    key.fold_in(count.replace(count.get() + 1))
}
