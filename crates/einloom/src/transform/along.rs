//! Which axis of each leaf of a tree is mapped.

use super::traced::{Caller, at, described};
use crate::Tree;
use crate::tree::for_each_tuple;

/// The axis that [`vmap_along`](crate::vmap_along) maps in each leaf of a tree, if any.
///
/// An axis or `None` converts to it, and stands for every leaf. So does a tuple of such values, with one for each part
/// of a tuple, array or vector. [`at`](Along::at) reaches into structs and maps.
///
/// ```
/// # use einloom::prelude::*;
/// # use einloom::Along;
/// #[derive(Clone, Tree)]
/// struct Line { slope: Tensor, offset: Tensor }
///
/// // Two lines that share their offset, both at the same point.
/// let lines = Line { slope: Tensor::from([2, 3]), offset: Tensor::scalar(1) };
/// let axes = (Along::from(0).at("offset", None), None);
/// let heights = vmap_along(|(line, x): &(Line, Tensor)| &line.slope * x + &line.offset, axes, 0);
/// assert_eq!(heights(&(lines, Tensor::scalar(10))).to_vec::<i32>()?, [21, 31]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Along {
    /// The last one that covers a leaf holds for it.
    choices: Vec<Choice>,
}

#[derive(Clone, Debug)]
struct Choice {
    subtree: String,
    axis: Option<isize>,
    /// Whether the user spelled out the path, and so may have misspelled it.
    named: bool,
}

impl Along {
    /// Chooses anew for the subtree at a dotted `path`, such as `layers.0`.
    #[must_use]
    pub fn at(self, path: &str, axes: impl Into<Along>) -> Along {
        self.with(path, axes.into(), true)
    }

    fn with(mut self, path: &str, part: Along, named: bool) -> Along {
        self.choices.extend(part.choices.into_iter().map(|choice| Choice {
            subtree: if choice.subtree.is_empty() { path.into() } else { format!("{path}.{}", choice.subtree) },
            named: choice.named || (named && choice.subtree.is_empty()),
            ..choice
        }));
        self
    }

    /// The axis of each leaf, which has `extra` more axes where it is mapped. `role` is what to call the tree.
    pub(super) fn resolve(&self, caller: Caller, role: &str, tree: &impl Tree, extra: usize) -> Vec<Option<usize>> {
        let leaves = described(tree);
        let is_stray = |choice: &&Choice| choice.named && !leaves.iter().any(|(path, _)| choice.covers(path));
        if let Some(stray) = self.choices.iter().find(is_stray) {
            caller.misuse(format_args!("{role} has no tensor{}", at(&stray.subtree)));
        }
        let mut axes = Vec::new();
        for (path, ty) in &leaves {
            let Some(choice) = self.choices.iter().rfind(|choice| choice.covers(path)) else {
                caller.misuse(format_args!("no axis is given for {role}{}", at(path)));
            };
            let rank = (ty.shape.rank() + extra) as isize;
            axes.push(choice.axis.map(|axis| {
                if !(-rank..rank).contains(&axis) {
                    caller.misuse(format_args!("axis {axis} is out of range for {role}{}, of {ty}", at(path)));
                }
                axis.rem_euclid(rank) as usize
            }));
        }
        axes
    }
}

impl Choice {
    fn covers(&self, path: &str) -> bool {
        self.subtree.is_empty()
            || path.strip_prefix(&self.subtree).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

impl From<Option<isize>> for Along {
    fn from(axis: Option<isize>) -> Along {
        Along { choices: vec![Choice { subtree: String::new(), axis, named: false }] }
    }
}

impl From<isize> for Along {
    fn from(axis: isize) -> Along {
        Some(axis).into()
    }
}

macro_rules! tuples {
    ($(($($part:ident $index:tt)*))*) => {$(
        impl<$($part: Into<Along>),*> From<($($part,)*)> for Along {
            fn from(parts: ($($part,)*)) -> Along {
                Along { choices: Vec::new() }$(.with(stringify!($index), parts.$index.into(), false))*
            }
        }
    )*};
}

for_each_tuple!(tuples);
