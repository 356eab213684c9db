//! Tensors as text, laid out as NumPy lays them out.

mod numbers;

use std::fmt::{self, Write};

use einloom_core::{Array, Axes, Scalar, Shape};
use numbers::{Notation, Style};

use crate::{ErrorKind, Tensor};

/// A tensor with more elements shows only the edges of its long axes.
const ELIDED_PAST: usize = 1000;
/// The positions that are shown at each end of an elided axis.
const EDGE: usize = 3;
/// Many short axes cannot be elided, so past this many elements only the type and the first few are shown.
const MOST_SHOWN: usize = 1 << 20;
const LINE_WIDTH: usize = 75;

/// The elements in aligned columns, as NumPy prints them, evaluating the tensor if need be.
///
/// Floats show up to eight decimals, or as many as the format asks for. Past 1,000 elements, only the edges are shown,
/// unless the format is `{:#}`. A tensor that is being traced shows its type.
///
/// ```
/// # use einloom::prelude::*;
/// let x = Tensor::from([[1.0, -2.5], [10.0, 0.125]]);
/// assert_eq!(format!("{x}"), "[[ 1.    -2.5  ]\n [10.     0.125]]");
/// assert_eq!(format!("{:.1}", x.index(0)), "[ 1.0 -2.5]");
/// ```
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.print(f, None)
    }
}

/// As `Display`, with floats always in scientific notation.
impl fmt::LowerExp for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.print(f, Some(Notation::Scientific))
    }
}

impl Tensor {
    fn print(&self, f: &mut fmt::Formatter<'_>, notation: Option<Notation>) -> fmt::Result {
        let array = match self.fetched() {
            Ok(array) => array,
            Err(error) if error.kind() == ErrorKind::Trace || self.is_open() => return write!(f, "{self:?}"),
            Err(error) => return write!(f, "{} ({error})", self.ty()),
        };
        if self.numel() == 0 {
            return f.write_str("[]");
        } else if self.rank() == 0 && notation.is_none() {
            return fmt::Display::fmt(&array.get(&[]), f);
        }
        let elided = self.numel() > ELIDED_PAST && !f.alternate();
        let axes = Vec::from_iter(self.shape().iter().map(|&extent| ShownAxis::new(extent, elided)));
        if axes.iter().map(|axis| axis.len).product::<usize>() > MOST_SHOWN && elided {
            return write!(f, "{self:?}");
        }
        let cells = numbers::column(&shown_elements(array, &axes), Style { notation, decimals: f.precision() });
        write_block(f, &axes, &cells, 1)
    }
}

/// The positions that are shown along an axis.
struct ShownAxis {
    len: usize,
    /// How many are left out after the first [`EDGE`].
    skipped: usize,
}

impl ShownAxis {
    fn new(extent: usize, elided: bool) -> ShownAxis {
        let len = if elided { extent.min(2 * EDGE) } else { extent };
        ShownAxis { len, skipped: extent - len }
    }

    /// Its items, with `None` in place of those that are left out.
    fn items<'c>(&self, cells: &'c [String]) -> Vec<Option<&'c [String]>> {
        let mut items = Vec::from_iter(cells.chunks(cells.len() / self.len).map(Some));
        if self.skipped > 0 {
            items.insert(EDGE, None);
        }
        items
    }
}

fn shown_elements(array: &Array, axes: &[ShownAxis]) -> Vec<Scalar> {
    let element = |mut index: Axes| {
        index.iter_mut().zip(axes).filter(|(at, _)| **at >= EDGE).for_each(|(at, axis)| *at += axis.skipped);
        array.get(&index)
    };
    Shape::from_iter(axes.iter().map(|axis| axis.len)).indices().map(element).collect()
}

/// Writes `cells` in brackets. `depth` counts this bracket and those around it.
fn write_block(f: &mut fmt::Formatter<'_>, axes: &[ShownAxis], cells: &[String], depth: usize) -> fmt::Result {
    let Some((axis, inner)) = axes.split_first() else { return f.write_str(&cells[0]) };
    f.write_char('[')?;
    if inner.is_empty() {
        write_row(f, axis.items(cells).iter().map(|item| item.map_or("...", |cell| &cell[0])), depth)?;
    } else {
        for (position, item) in axis.items(cells).into_iter().enumerate() {
            if position > 0 {
                write!(f, "{}{:depth$}", "\n".repeat(inner.len()), "")?;
            }
            match item {
                Some(cells) => write_block(f, inner, cells, depth + 1)?,
                None => f.write_str("...")?,
            }
        }
    }
    f.write_char(']')
}

/// Wraps so that the brackets fit at both ends of a line.
fn write_row<'w>(f: &mut fmt::Formatter<'_>, words: impl Iterator<Item = &'w str>, depth: usize) -> fmt::Result {
    let mut line = String::new();
    for word in words {
        if !line.is_empty() && line.len() + 1 + word.len() + 2 * depth > LINE_WIDTH {
            write!(f, "{}\n{:depth$}", line.trim_end(), "")?;
            line.clear();
        } else if !line.is_empty() {
            line.push(' ');
        }
        line.push_str(word);
    }
    f.write_str(&line)
}
