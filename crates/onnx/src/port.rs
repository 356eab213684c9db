//! A model's inputs and outputs, as its file declares them.

use std::fmt;

use einloom::{ArrayType, DType, Error, ErrorKind, Result, Shape, Tensor};

use crate::fault::{Outcome, malformed};
use crate::file::schema::{DimensionProto, ValueInfoProto};
use crate::file::tensors;

/// An input or an output.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port {
    /// Its name in the graph.
    pub name: String,
    /// Its dtype, unless the file leaves that out.
    pub dtype: Option<DType>,
    /// Its extents, unless the file leaves even its rank out.
    pub shape: Option<Vec<Extent>>,
}

/// What a file says of one axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Extent {
    /// It has this extent.
    Fixed(usize),
    /// It has any, which goes by this name.
    Named(String),
    /// It has any.
    Unknown,
}

impl Port {
    pub(crate) fn of(proto: &ValueInfoProto) -> Result<Port> {
        let Some(ty) = &proto.ty else { return Ok(Port { name: proto.name.clone(), dtype: None, shape: None }) };
        let port = || {
            let ty = ty.tensor_type.as_ref().ok_or_else(|| malformed("only tensors can be inputs and outputs"))?;
            Ok(Port {
                name: proto.name.clone(),
                dtype: (ty.elem_type != 0).then(|| tensors::dtype(ty.elem_type.into())).transpose()?,
                shape: ty.shape.as_ref().map(|shape| shape.dim.iter().map(Extent::of).collect()),
            })
        };
        port().about(format_args!("`{}`", proto.name))
    }

    /// Its type, with zero for each extent that is not fixed.
    pub(crate) fn least_type(&self) -> Option<ArrayType> {
        let least = |extent: &Extent| if let Extent::Fixed(extent) = *extent { extent } else { 0 };
        Some(ArrayType::new(self.dtype?, Shape::from_iter(self.shape.iter().flatten().map(least))))
    }

    /// Axes of one name need not agree, since exporters give one name to axes that differ.
    pub(crate) fn check(&self, given: &Tensor) -> Result<()> {
        let fits = |(extent, given): (&Extent, &usize)| !matches!(extent, Extent::Fixed(fixed) if fixed != given);
        let has_shape =
            |shape: &Vec<Extent>| shape.len() == given.rank() && shape.iter().zip(given.shape().iter()).all(fits);
        match self.dtype.is_none_or(|dtype| dtype == given.dtype()) && self.shape.as_ref().is_none_or(has_shape) {
            true => Ok(()),
            false => Err(Error::new(ErrorKind::Type, format_args!("the input {self} was given {}", given.ty()))),
        }
    }
}

impl Extent {
    fn of(proto: &DimensionProto) -> Extent {
        match (proto.dim_value.and_then(|extent| extent.try_into().ok()), &proto.dim_param) {
            (Some(extent), _) => Extent::Fixed(extent),
            (None, Some(name)) if !name.is_empty() => Extent::Named(name.clone()),
            (None, _) => Extent::Unknown,
        }
    }
}

/// As `` `ids`: i64(batch, 128) ``.
impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extents = self.shape.as_ref().map(|shape| Vec::from_iter(shape.iter().map(Extent::to_string)).join(", "));
        write!(f, "`{}`: {}({})", self.name, self.dtype.map_or("?", DType::name), extents.as_deref().unwrap_or("..."))
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Extent::Fixed(extent) => extent.fmt(f),
            Extent::Named(name) => name.fmt(f),
            Extent::Unknown => "?".fmt(f),
        }
    }
}
