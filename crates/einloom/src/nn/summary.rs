//! A table of a model's leaves.

use std::fmt;

use crate::error::OrMisuse;
use crate::tensor::open::check_inferred;
use crate::tree::is_trained;
use crate::{ArrayType, Role, Tree};

/// Describes each leaf of `model`, and evaluates nothing.
///
/// ```
/// # use einloom::prelude::*;
/// let table = "\
/// Path    Type       Elements  Role
/// weight  f32(2, 3)         6  trained
/// bias    f32(2)            2  trained
/// 8 elements in 32 bytes, 8 trained";
/// assert_eq!(einloom::nn::summary(&Linear::new(&Key::new(0), 3, 2)).to_string(), table);
/// ```
#[track_caller]
pub fn summary(model: &impl Tree) -> Summary {
    check_inferred(model).or_misuse("summary");
    let mut rows = Vec::new();
    model.for_each(|path, leaf| {
        let role = match path.role() {
            _ if is_trained(path, leaf) => TRAINED,
            Role::Frozen => "frozen",
            Role::Trainable | Role::State => "state",
        };
        rows.push(Row { path: path.to_string(), ty: leaf.ty().clone(), role });
    });
    Summary { rows }
}

const TRAINED: &str = "trained";

/// What [`summary`] gives. It displays as a table.
#[derive(Clone, Debug)]
pub struct Summary {
    rows: Vec<Row>,
}

#[derive(Clone, Debug)]
struct Row {
    path: String,
    ty: ArrayType,
    role: &'static str,
}

impl Summary {
    /// The number of elements in all leaves.
    pub fn total(&self) -> usize {
        self.rows.iter().map(|row| row.ty.shape.numel()).sum()
    }

    /// The number of elements that optimisers update.
    pub fn trained(&self) -> usize {
        self.rows.iter().filter(|row| row.role == TRAINED).map(|row| row.ty.shape.numel()).sum()
    }

    /// The size of all the elements.
    pub fn bytes(&self) -> usize {
        self.rows.iter().map(|row| row.ty.shape.numel() * row.ty.dtype.size()).sum()
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = vec![["Path", "Type", "Elements", "Role"].map(String::from)];
        let cells =
            |Row { path, ty, role }: &Row| [path.clone(), ty.to_string(), grouped(ty.shape.numel()), role.to_string()];
        lines.extend(self.rows.iter().map(cells));
        let [paths, types, counts] =
            [0, 1, 2].map(|column| lines.iter().map(|line| line[column].chars().count()).fold(0, usize::max));
        for [path, ty, count, role] in &lines {
            writeln!(f, "{path:paths$}  {ty:types$}  {count:>counts$}  {role}")?;
        }
        let [total, bytes, trained] = [self.total(), self.bytes(), self.trained()].map(grouped);
        write!(f, "{total} elements in {bytes} bytes, {trained} trained")
    }
}

/// A number with commas between its thousands.
fn grouped(number: usize) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}
