//! A structure in words, to tell people how two structures differ.

use std::fmt::Debug;

use rustc_hash::FxHashMap;

use super::{Path, Structure, Tree};

/// Each part of a call's structure, by name, with its type, length or value.
#[derive(Clone, Default)]
pub(crate) struct Outline {
    /// The name of the tree that is being added.
    root: &'static str,
    parts: Vec<(String, String)>,
}

/// A part that two outlines disagree on.
pub(crate) struct Difference<'a> {
    pub part: &'a str,
    pub old: &'a str,
    pub new: &'a str,
}

impl Outline {
    /// Adds a tree, whose paths start with `root`.
    pub(crate) fn with<T: Tree>(self, root: &'static str, tree: &T) -> Outline {
        let mut structure = Structure::new();
        structure.outline = Some(Outline { root, ..self });
        structure.add::<T>(tree, &mut Vec::new());
        structure.outline.expect("the outline was just given")
    }

    /// The parts that changed since `old`, and then those that came or went.
    pub(crate) fn since<'a>(&'a self, old: &'a Outline) -> Vec<Difference<'a>> {
        const ABSENT: &str = "absent";
        let [before, after] = [old, self].map(|outline| FxHashMap::from_iter(outline.parts()));
        let changed = self.parts().filter_map(|(part, new)| Some(Difference { part, old: before.get(part)?, new }));
        let came = self.parts().filter(|(part, _)| !before.contains_key(part));
        let went = old.parts().filter(|(part, _)| !after.contains_key(part));
        (changed.filter(|difference| difference.old != difference.new))
            .chain(came.map(|(part, new)| Difference { part, old: ABSENT, new }))
            .chain(went.map(|(part, old)| Difference { part, old, new: ABSENT }))
            .collect()
    }

    pub(super) fn note(&mut self, aspect: &str, path: &Path<'_>, value: &dyn Debug) {
        let path = path.to_string();
        let dot = if path.is_empty() { "" } else { "." };
        self.parts.push((format!("{aspect}`{}{dot}{path}`", self.root), format!("{value:?}")));
    }

    fn parts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.parts.iter().map(|(part, value)| (&part[..], &value[..]))
    }
}
