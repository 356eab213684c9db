//! Pairs stored tensors with the leaves of a tree, by name.

use std::collections::BTreeMap;
use std::fmt;

use super::{Named, named};
use crate::nn::fit_saved;
use crate::tensor::open::check_inferred;
use crate::tree::refill;
use crate::{DType, Error, ErrorKind, Result, Tensor, Tree};

/// The most faults of one kind that a message lists.
const LISTED: usize = 8;

type OfName<'a, T> = Box<dyn Fn(&str) -> T + 'a>;

/// How far the stored tensors may differ from the tree that they are loaded into. At first, they may not.
#[derive(Default)]
pub struct LoadOptions<'a> {
    renames: Vec<OfName<'a, String>>,
    ignores: Vec<OfName<'a, bool>>,
    convert_dtypes: bool,
    partial: bool,
}

impl<'a> LoadOptions<'a> {
    /// Options that ask for exactly the tree's names, shapes and dtypes.
    pub fn new() -> Self {
        LoadOptions::default()
    }

    /// Changes each stored name, after any earlier renaming.
    pub fn rename(mut self, rename: impl Fn(&str) -> String + 'a) -> Self {
        self.renames.push(Box::new(rename));
        self
    }

    /// Leaves out the names that `mask` holds for, after renaming: such tensors are not loaded, and such leaves keep
    /// their values.
    pub fn ignore(mut self, mask: impl Fn(&str) -> bool + 'a) -> Self {
        self.ignores.push(Box::new(mask));
        self
    }

    /// Converts floats to their leaves' float dtypes, and integers to their integer ones. Floats are rounded, but a
    /// value that is out of range is an error.
    pub fn convert_dtypes(self) -> Self {
        LoadOptions { convert_dtypes: true, ..self }
    }

    /// Loads the names that both sides have, and only [reports](LoadReport) the others.
    pub fn partial(self) -> Self {
        LoadOptions { partial: true, ..self }
    }

    fn ignores(&self, name: &str) -> bool {
        self.ignores.iter().any(|mask| mask(name))
    }

    /// The stored tensors that are not ignored, by their new names, each with its old one.
    fn renamed<'s>(&self, stored: &'s Named) -> Result<BTreeMap<String, &'s (String, Tensor)>> {
        let mut renamed = BTreeMap::new();
        for entry @ (old, _) in stored {
            let new = self.renames.iter().fold(old.clone(), |name, rename| rename(&name));
            if !self.ignores(&new)
                && let Some((other, _)) = renamed.insert(new.clone(), entry)
            {
                return Err(Error::new(ErrorKind::Format, format_args!("`{other}` and `{old}` both become `{new}`")));
            }
        }
        Ok(renamed)
    }

    /// `stored` as a value for `leaf`, or else why it is not one.
    fn fitted(&self, stored: &Tensor, leaf: &Tensor) -> Result<Result<Tensor, String>> {
        let (from, to) = (stored.dtype(), leaf.dtype());
        let convertible = (from.is_float() && to.is_float()) || (from.is_integer() && to.is_integer());
        if stored.ty() == leaf.ty() {
            return Ok(Ok(stored.clone()));
        } else if !(self.convert_dtypes && convertible && stored.has_same_shape(leaf)) {
            return Ok(Err(format!("is {}, but {} is needed", stored.ty(), leaf.ty())));
        }
        let converted = stored.cast(to);
        let lost = if to.is_float() {
            stored.is_finite() & !converted.is_finite()
        } else {
            stored.cast(DType::F64).ne(converted.cast(DType::F64))
        };
        Ok(if lost.any(..).item()? { Err(format!("has a value that {to} cannot hold")) } else { Ok(converted) })
    }
}

impl fmt::Debug for LoadOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("LoadOptions");
        fields.field("convert_dtypes", &self.convert_dtypes).field("partial", &self.partial).finish_non_exhaustive()
    }
}

/// The names that a [partial](LoadOptions::partial) load found on one side only, other than those it ignores.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadReport {
    missing: Vec<String>,
    unexpected: Vec<String>,
}

impl LoadReport {
    /// The paths of the leaves that the file has no tensor for, and which keep their values.
    pub fn missing(&self) -> &[String] {
        &self.missing
    }

    /// The names, after renaming, of the stored tensors that the tree has no leaf for.
    pub fn unexpected(&self) -> &[String] {
        &self.unexpected
    }
}

/// Replaces each leaf of `tree` by the stored tensor that is named by `prefix` and its path. A failure changes nothing.
pub(super) fn fill(
    tree: &mut impl Tree,
    prefix: &str,
    stored: &Named,
    options: &LoadOptions<'_>,
) -> Result<LoadReport> {
    check_inferred(tree)?;
    let (leaves, report) = pair(named(prefix, tree), stored, options)?;
    *tree = refill(tree, &mut leaves.into_iter());
    Ok(report)
}

fn pair(mut leaves: Named, stored: &Named, options: &LoadOptions<'_>) -> Result<(Vec<Tensor>, LoadReport)> {
    let mut stored = options.renamed(stored)?.into_iter().map(|(name, (_, tensor))| (name, tensor.clone())).collect();
    fit_saved(&mut stored, &leaves);
    let (mut missing, mut misfits) = (Vec::new(), Vec::new());
    for (name, leaf) in leaves.iter_mut().filter(|(name, _)| !options.ignores(name)) {
        match stored.remove(name).map(|tensor| options.fitted(&tensor, leaf)).transpose()? {
            Some(Ok(tensor)) => *leaf = tensor,
            Some(Err(reason)) => misfits.push(format!("`{name}` {reason}")),
            None => missing.push(name.clone()),
        }
    }
    let report = LoadReport { missing, unexpected: stored.into_keys().collect() };

    let quoted = |names: &[String]| listed(names.iter().map(|name| format!("`{name}`")).collect(), ", ");
    let mut faults = Vec::from_iter(listed(misfits, "; "));
    if !options.partial {
        faults.extend(quoted(&report.missing).map(|names| format!("there is no tensor {names}")));
        faults.extend(quoted(&report.unexpected).map(|names| format!("there is no place to load {names}")));
    }
    if !faults.is_empty() {
        return Err(Error::new(ErrorKind::Format, faults.join("; ")));
    }
    Ok((leaves.into_iter().map(|(_, leaf)| leaf).collect(), report))
}

/// The first few of `items` and how many more there are, unless there are none.
fn listed(mut items: Vec<String>, separator: &str) -> Option<String> {
    let more = items.len().saturating_sub(LISTED);
    items.truncate(LISTED);
    items.extend((more > 0).then(|| format!("and {more} more")));
    (!items.is_empty()).then(|| items.join(separator))
}
