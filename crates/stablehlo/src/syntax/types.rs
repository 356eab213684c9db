//! Types as the text declares them. Unlike a program's, their extents may be unknown.

use std::fmt;

use einloom_core::{ArrayType, Axes, DType, MAX_RANK, Shape, ShapeError, ValueType};

use super::cursor::Cursor;
use crate::error::{Fault, Result, fault};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Type {
    Tensor(TensorType),
    Tuple(Vec<Type>),
    Token,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TensorType {
    pub dtype: DType,
    /// `None` stands for `?`.
    pub extents: Axes<Option<usize>>,
}

/// The types of what an operation or a function takes and gives.
#[derive(Clone, Debug, Default)]
pub(crate) struct Signature {
    pub inputs: Vec<Type>,
    pub outputs: Vec<Type>,
}

impl TensorType {
    /// Whether an array of this type is one that the text allows.
    pub fn admits(&self, ty: &ArrayType) -> bool {
        let agree = |(declared, extent): (&Option<usize>, &usize)| declared.is_none_or(|declared| declared == *extent);
        self.dtype == ty.dtype
            && self.extents.len() == ty.shape.rank()
            && self.extents.iter().zip(&*ty.shape).all(agree)
    }

    /// The array type, where every extent must be known.
    pub fn fixed(&self) -> Result<ArrayType> {
        let shape: Option<Shape> = self.extents.iter().copied().collect();
        let unknown = || fault!("{self} has an unknown extent: export the program for arguments of fixed shapes");
        let ty = ArrayType::new(self.dtype, shape.ok_or_else(unknown)?);
        ty.checked_bytes()?;
        Ok(ty)
    }
}

impl Type {
    /// The tensors in this type, in order: a tuple is flattened, and a token holds none.
    pub fn leaves(&self) -> Axes<&TensorType> {
        match self {
            Type::Tensor(tensor) => [tensor].into_iter().collect(),
            Type::Tuple(members) => members.iter().flat_map(Type::leaves).collect(),
            Type::Token => Axes::new(),
        }
    }

    /// This type's structure around the next of these array types, of which there must be enough.
    pub fn around<'t>(&self, leaves: &mut impl Iterator<Item = &'t ArrayType>) -> ValueType {
        match self {
            Type::Tensor(_) => ValueType::Array(leaves.next().expect("there is an array for each leaf").clone()),
            Type::Tuple(members) => ValueType::Tuple(members.iter().map(|member| member.around(leaves)).collect()),
            Type::Token => ValueType::Token,
        }
    }
}

impl Cursor<'_> {
    pub fn ty(&mut self) -> Result<Type> {
        if self.eat_word("tuple") {
            Ok(Type::Tuple(self.list("<>", Cursor::ty)?))
        } else if self.eat_word("!stablehlo.token") {
            Ok(Type::Token)
        } else {
            self.tensor_type().map(Type::Tensor)
        }
    }

    pub fn tensor_type(&mut self) -> Result<TensorType> {
        let start = self.offset();
        if !self.eat_word("tensor") {
            return Err(self.expected("a type"));
        }
        self.expect("<")?;
        let mut extents = Axes::new();
        while let Some(b'0'..=b'9' | b'?') = self.peek() {
            extents.push(if self.eat("?") { None } else { Some(self.count()?) });
            self.expect("x")?;
        }
        if extents.len() > MAX_RANK {
            return Err(Fault::from(ShapeError::TooManyAxes(extents.len())).at(start));
        }
        let dtype = self.element_type()?;
        // An encoding only bounds the unknown extents.
        if self.eat(",") {
            self.descend()?;
            self.attribute()?;
            self.ascend();
        }
        self.expect(">")?;
        Ok(TensorType { dtype, extents })
    }

    fn element_type(&mut self) -> Result<DType> {
        let (start, rest) = (self.offset(), self.rest());
        self.eat("!");
        if self.word().is_err() {
            return Err(self.expected("an extent or an element type"));
        }
        if self.peek() == Some(b'<') {
            self.skip_brackets()?;
        }
        dtype_named(rest[..self.offset() - start].trim_end()).map_err(|fault| fault.at(start))
    }

    /// One or more types, separated by commas.
    pub fn types(&mut self) -> Result<Vec<Type>> {
        let mut types = vec![self.ty()?];
        while self.eat(",") {
            types.push(self.ty()?);
        }
        Ok(types)
    }

    /// What follows an arrow: one type, or a list in parentheses.
    pub fn result_types(&mut self) -> Result<Vec<Type>> {
        if self.peek() == Some(b'(') { self.list("()", Cursor::ty) } else { Ok(vec![self.ty()?]) }
    }

    /// `(inputs) -> outputs`.
    pub fn signature(&mut self) -> Result<Signature> {
        let inputs = self.list("()", Cursor::ty)?;
        self.expect("->")?;
        Ok(Signature { inputs, outputs: self.result_types()? })
    }
}

/// The dtype of an element type.
pub(crate) fn dtype_named(name: &str) -> Result<DType> {
    let signless = if name == "index" { "i64" } else { name.strip_prefix('s').unwrap_or(name) };
    DType::from_mlir_name(signless).ok_or_else(|| Fault {
        lacks_dtype: is_missing_dtype(signless),
        ..fault!("the element type `{name:.40}` is not supported")
    })
}

/// Whether StableHLO has an element type of this name, given that we do not.
fn is_missing_dtype(name: &str) -> bool {
    name == "tf32" || name.starts_with("!quant.")
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("tensor<")?;
        for extent in &self.extents {
            match extent {
                Some(extent) => write!(f, "{extent}x")?,
                None => f.write_str("?x")?,
            }
        }
        write!(f, "{}>", self.dtype.mlir_name())
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Tensor(tensor) => tensor.fmt(f),
            Type::Tuple(members) => write!(f, "tuple<{}>", crate::names::joined(members)),
            Type::Token => f.write_str("!stablehlo.token"),
        }
    }
}
