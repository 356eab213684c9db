//! The settings of a node, and the Rust types that an op reads them as.

use einloom::{DType, Tensor};

use super::Graph;
use crate::file::tensors;

/// One number or text is a list of one. An input that an op reads on the host takes this form too.
pub(crate) enum Attribute {
    Integers(Vec<i64>),
    Floats(Vec<f64>),
    Texts(Vec<String>),
    Tensor(Tensor),
    Graph(Graph),
    /// Something that no op reads, such as a type.
    Other,
}

impl Attribute {
    /// Graphs are not compared.
    pub fn is_known_to_equal(&self, other: &Attribute) -> bool {
        match (self, other) {
            (Attribute::Integers(a), Attribute::Integers(b)) => a == b,
            (Attribute::Floats(a), Attribute::Floats(b)) => {
                a.iter().map(|x| x.to_bits()).eq(b.iter().map(|x| x.to_bits()))
            }
            (Attribute::Texts(a), Attribute::Texts(b)) => a == b,
            (Attribute::Tensor(a), Attribute::Tensor(b)) => tensors::are_equal(a, b),
            _ => false,
        }
    }
}

/// What an op can take a setting as.
pub(crate) trait FromAttribute<'a>: Sized {
    /// What such a setting is, for a message.
    fn expected() -> String;

    fn from_attribute(attribute: &'a Attribute) -> Option<Self>;
}

/// What a setting can be a list of.
trait Item<'a>: Sized {
    const NAME: &'static str;

    fn items(attribute: &'a Attribute) -> Option<Vec<Self>>;
}

fn integers<T>(attribute: &Attribute, convert: impl Fn(i64) -> Option<T>) -> Option<Vec<T>> {
    match attribute {
        Attribute::Integers(list) => list.iter().map(|&integer| convert(integer)).collect(),
        _ => None,
    }
}

macro_rules! items {
    ($($item:ty, $name:literal, |$attribute:ident| $items:expr;)*) => {$(
        impl<'a> Item<'a> for $item {
            const NAME: &'static str = $name;

            fn items($attribute: &'a Attribute) -> Option<Vec<Self>> {
                $items
            }
        }

        impl<'a> FromAttribute<'a> for $item {
            fn expected() -> String {
                format!("one {}", $name)
            }

            fn from_attribute(attribute: &'a Attribute) -> Option<Self> {
                <[Self; 1]>::from_attribute(attribute).map(|[only]| only)
            }
        }
    )*};
}

items! {
    i64, "integer", |attribute| integers(attribute, Some);
    isize, "integer", |attribute| integers(attribute, |integer| integer.try_into().ok());
    // No extent is longer, so sums and products of two cannot overflow.
    usize, "count below 2³²", |attribute| integers(attribute, |integer| Some(u32::try_from(integer).ok()? as usize));
    bool, "flag", |attribute| integers(attribute, |integer| Some(integer != 0));
    DType, "code of a numeric dtype", |attribute| integers(attribute, |code| tensors::dtype(code).ok());
    f64, "number", |attribute| match attribute {
        Attribute::Floats(list) => Some(list.clone()),
        _ => integers(attribute, |integer| Some(integer as f64)),
    };
    &'a str, "text", |attribute| match attribute {
        Attribute::Texts(list) => Some(list.iter().map(String::as_str).collect()),
        _ => None,
    };
    &'a Tensor, "tensor", |attribute| if let Attribute::Tensor(tensor) = attribute { Some(vec![tensor]) } else { None };
    &'a Graph, "graph", |attribute| if let Attribute::Graph(graph) = attribute { Some(vec![graph]) } else { None };
}

impl<'a, T: Item<'a>> FromAttribute<'a> for Vec<T> {
    fn expected() -> String {
        format!("a list, with each item one {}", T::NAME)
    }

    fn from_attribute(attribute: &'a Attribute) -> Option<Self> {
        T::items(attribute)
    }
}

impl<'a, T: Item<'a>, const LEN: usize> FromAttribute<'a> for [T; LEN] {
    fn expected() -> String {
        format!("a list of {LEN}, with each item one {}", T::NAME)
    }

    fn from_attribute(attribute: &'a Attribute) -> Option<Self> {
        T::items(attribute)?.try_into().ok()
    }
}
