//! Reads and writes the elements of arrays by their positions in storage.

use bytemuck::Pod;
use einloom_core::{Array, ArrayType, Axes, DType, Layout, Scalar, Shape, try_with_capacity};

use super::Allocated;

/// The position of each element of a shape, in row-major order of the indices.
pub(crate) fn positions<'a>(shape: &'a Shape, layout: &'a Layout) -> impl Iterator<Item = usize> + use<'a> {
    let (extents, strides) = (shape.extents(), &layout.strides[..]);
    let (mut index, mut next) = (Axes::<usize>::from_elem(0, extents.len()), layout.offset);
    (0..shape.numel()).map(move |_| {
        let (position, index) = (next, &mut index[..]);
        for axis in (0..extents.len()).rev() {
            index[axis] += 1;
            next = next.wrapping_add_signed(strides[axis]);
            if index[axis] < extents[axis] {
                break;
            }
            next = next.wrapping_sub(extents[axis].wrapping_mul(strides[axis] as usize));
            index[axis] = 0;
        }
        position
    })
}

/// The element at a position in an array's storage. Like [`Array::get`], it panics if that cannot be downloaded.
pub(crate) fn read(array: &Array, position: usize) -> Scalar {
    let bytes = array.storage().fetch().unwrap_or_else(|error| panic!("{error}"));
    bytes.map_or(Scalar::zero(array.dtype()), |bytes| load(array.dtype(), bytes, position))
}

/// The elements in row-major order.
pub fn walk(array: &Array) -> impl Iterator<Item = Scalar> {
    positions(array.shape(), array.layout()).map(|position| read(array, position))
}

/// The dense array with these elements in row-major order.
pub fn collect(ty: &ArrayType, elements: impl Iterator<Item = Scalar>) -> Allocated {
    let mut array = zeros(ty)?;
    let mut writer = Writer::new(&mut array)?;
    elements.take(ty.shape.numel()).enumerate().for_each(|(position, element)| writer.set(position, element));
    Ok(array)
}

/// A dense array of zeros, if one of this type can be addressed.
pub(crate) fn zeros(ty: &ArrayType) -> Allocated {
    ty.checked_bytes()?;
    Ok(Array::zeros(ty.clone()))
}

/// A dense copy in another dtype.
pub(crate) fn convert(array: &Array, dtype: DType) -> Allocated {
    collect(&array.ty().with_dtype(dtype), walk(array).map(|element| element.convert(dtype)))
}

/// The elements of a contiguous array.
pub(crate) fn dense<T: Pod>(array: &Array) -> Allocated<&[T]> {
    Ok(bytemuck::cast_slice(array.contiguous_bytes()?.expect("the array is contiguous")))
}

/// The elements in row-major order, for writing.
pub(crate) fn dense_mut<T: Pod>(array: &mut Array) -> Allocated<&mut [T]> {
    Ok(bytemuck::cast_slice_mut(array.bytes_mut()?))
}

/// `vec![value; len]`, but a lack of memory is an error.
pub(crate) fn scratch<T: Clone>(value: T, len: usize) -> Allocated<Vec<T>> {
    let mut vector = try_with_capacity(len)?;
    vector.resize(len, value);
    Ok(vector)
}

/// An array that is open for writing, and so is dense and shared with no other.
pub(crate) struct Writer<'a> {
    dtype: DType,
    bytes: &'a mut [u8],
}

impl<'a> Writer<'a> {
    pub fn new(array: &'a mut Array) -> Allocated<Writer<'a>> {
        Ok(Writer { dtype: array.dtype(), bytes: array.bytes_mut()? })
    }

    pub fn all(arrays: &'a mut [Array]) -> Allocated<Vec<Writer<'a>>> {
        arrays.iter_mut().map(Writer::new).collect()
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn get(&self, position: usize) -> Scalar {
        load(self.dtype, self.bytes, position)
    }

    pub fn set(&mut self, position: usize, element: Scalar) {
        debug_assert_eq!(element.dtype(), self.dtype);
        let bits = element.bits();
        match self.dtype.size() {
            1 => self.bytes[position] = bits as u8,
            4 => self.bytes[4 * position..][..4].copy_from_slice(&(bits as u32).to_le_bytes()),
            8 => self.bytes[8 * position..][..8].copy_from_slice(&(bits as u64).to_le_bytes()),
            size => element.write_to(&mut self.bytes[size * position..][..size]),
        }
    }

    /// Writes the elements of `source` where `layout` puts them.
    pub fn place(&mut self, source: &Array, layout: &Layout) {
        positions(source.shape(), layout).zip(walk(source)).for_each(|(position, element)| self.set(position, element));
    }
}

/// The common sizes have arms of their own, since a copy of unknown length is a call.
fn load(dtype: DType, bytes: &[u8], position: usize) -> Scalar {
    match dtype.size() {
        1 => Scalar::from_bits(dtype, bytes[position].into()),
        4 => Scalar::from_bits(dtype, u32::from_le_bytes(bytes.as_chunks().0[position]).into()),
        8 => Scalar::from_bits(dtype, u64::from_le_bytes(bytes.as_chunks().0[position]).into()),
        size => Scalar::from_bytes(dtype, &bytes[size * position..][..size]),
    }
}
