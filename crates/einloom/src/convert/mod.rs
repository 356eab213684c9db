//! Tensors from, and to, Rust's arrays and vectors.

#[cfg(feature = "ndarray")]
mod ndarray;

use einloom_core::{Array, ArrayType, DType, Element, Layout, Memory, Nested, Shape, Storage, try_with_capacity};

use crate::error::{OrMisuse, require};
use crate::{Error, ErrorKind, Result, Tensor};

/// Conversions. [`From`] takes arrays, slices and vectors of elements, or of arrays nested to any depth.
///
/// ```
/// # use einloom::prelude::*;
/// let x = Tensor::from([[1, 2, 3], [4, 5, 6]]);
/// assert_eq!(x.t().to_nested::<[[i32; 2]; 3]>()?, [[1, 4], [2, 5], [3, 6]]);
/// # Ok::<(), einloom::Error>(())
/// ```
impl Tensor {
    /// A tensor that takes over the memory of `elements`, which are in row-major order.
    #[track_caller]
    pub fn from_vec<T: Element>(shape: impl Into<Shape>, elements: Vec<T>) -> Tensor {
        let (ty, given) = (ArrayType::new(T::DTYPE, shape), elements.len());
        let needed = ty.checked_bytes().or_misuse("from_vec") / size_of::<T>();
        require!("from_vec", needed == given, "{} holds {needed} elements, not {given}", ty.shape);
        Tensor::from_array(Array::from_storage(ty, Storage::adopt(elements)))
    }

    /// A view on memory that another owner lends. Index `i` is element `offset + Σ i[axis] * strides[axis]` of it.
    ///
    /// It is an error if the view leaves the memory, if that is not aligned for the dtype, or if a bool in it is neither
    /// zero nor one.
    ///
    /// ```
    /// use einloom::{ArrayType, DType, Memory, Tensor};
    ///
    /// struct Table(&'static [u8]);
    ///
    /// impl Memory for Table {
    ///     fn bytes(&self) -> &[u8] {
    ///         self.0
    ///     }
    /// }
    ///
    /// let backwards = Tensor::from_memory(Table(&[1, 2, 3]), ArrayType::new(DType::U8, [3]), &[-1], 2)?;
    /// assert_eq!(backwards.to_vec::<u8>()?, [3, 2, 1]);
    /// # Ok::<(), einloom::Error>(())
    /// ```
    pub fn from_memory(memory: impl Memory, ty: ArrayType, strides: &[isize], offset: usize) -> Result<Tensor> {
        let refused = |cause: &str| Err(Error::new(ErrorKind::Type, format_args!("cannot view {ty}: {cause}")));
        ty.checked_bytes().map_err(|cause| Error::new(ErrorKind::Type, cause))?;
        let (storage, layout) = (Storage::lent(Box::new(memory)), Layout { strides: strides.into(), offset });
        let (bytes, size) = (storage.bytes().map_err(Error::execution)?, ty.dtype.size());
        if !bytes.len().is_multiple_of(size) || !bytes.as_ptr().addr().is_multiple_of(ty.dtype.real().size()) {
            return refused("the memory is not a run of whole, aligned elements");
        } else if !layout.fits(&ty.shape, bytes.len() / size) {
            return refused("the strides and the offset do not keep within the memory");
        } else if ty.dtype == DType::Bool && bytes.iter().fold(0, |bits, byte| bits | byte) > 1 {
            return refused("a byte of the memory is neither zero nor one");
        }
        let whole = Array::from_storage(ty.with_shape([bytes.len() / size]), storage);
        Ok(Tensor::from_array(whole.view(ty.shape, layout)))
    }

    /// A matrix with a copy of `rows`, or an error if their lengths differ.
    pub fn from_rows<T: Element>(rows: &[impl AsRef<[T]>]) -> Result<Tensor> {
        let rows = Vec::from_iter(rows.iter().map(AsRef::as_ref));
        let columns = rows.first().map_or(0, |row| row.len());
        if let Some(odd) = rows.iter().position(|row| row.len() != columns) {
            let message = format_args!("row {odd} has {} elements, but row 0 has {columns}", rows[odd].len());
            return Err(Error::new(ErrorKind::Type, message));
        }
        Ok(Tensor::from_vec([rows.len(), columns], rows.concat()))
    }

    /// A copy of each row of a matrix.
    #[track_caller]
    pub fn to_rows<T: Element>(&self) -> Result<Vec<Vec<T>>> {
        require!("to_rows", self.rank() == 2, "{} is not a matrix", self.shape());
        let (elements, columns) = (self.to_vec::<T>()?, self.shape()[1]);
        let mut rows = try_with_capacity(self.shape()[0]).map_err(Error::execution)?;
        rows.extend((0..self.shape()[0]).map(|row| elements[row * columns..][..columns].to_vec()));
        Ok(rows)
    }

    /// A copy of the elements as nested arrays, which must have this tensor's shape.
    pub fn to_nested<A: Nested>(&self) -> Result<A> {
        if *self.shape() != A::shape() {
            let message = format_args!("cannot read {} as arrays of {}", self.ty(), A::shape());
            return Err(Error::new(ErrorKind::Type, message));
        }
        let mut elements = self.to_vec::<A::Element>()?.into_iter();
        Ok(A::fill(&mut || elements.next().expect("the shapes agree")))
    }
}

fn shape_of<A: Nested>(items: &[A]) -> Shape {
    [&[items.len()], &A::shape()[..]].concat().into()
}

impl<A: Nested> From<&[A]> for Tensor {
    fn from(items: &[A]) -> Tensor {
        Tensor::from_slice(shape_of(items), A::flatten(items))
    }
}

impl<A: Nested, const LEN: usize> From<[A; LEN]> for Tensor {
    fn from(items: [A; LEN]) -> Tensor {
        Tensor::from(&items[..])
    }
}

/// Takes over the vector's memory.
impl<A: Nested> From<Vec<A>> for Tensor {
    fn from(items: Vec<A>) -> Tensor {
        Tensor::from_vec(shape_of(&items), A::flatten_vec(items))
    }
}
