//! An evaluated array: a strided view on shared storage.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::gather::gather;
use crate::settings::Device;
use crate::{AllocationError, ArrayType, DType, Element, Layout, Scalar, Shape, Storage};

/// A strided view on shared storage. Clones and views share; a write copies first if anything else can see it.
///
/// Arrays are equal when their types and the bits of their elements are, whatever their layouts and devices.
///
/// Reading elements downloads storage that only a device has. What returns no `Result` panics if that fails, so
/// [`fetch`](Storage::fetch) it first.
#[derive(Clone)]
pub struct Array {
    ty: ArrayType,
    layout: Layout,
    storage: Arc<Storage>,
    commitment: Option<Device>,
}

impl Array {
    /// A dense array of zeros, which takes no memory until it is written or borrowed.
    ///
    /// # Panics
    /// If the type is too large to address.
    #[track_caller]
    pub fn zeros(ty: ArrayType) -> Array {
        let storage = Storage::zeros(ty.bytes());
        Array::from_storage(ty, storage)
    }

    /// The dense array that fills `storage`.
    #[track_caller]
    pub fn from_storage(ty: ArrayType, storage: Storage) -> Array {
        assert_eq!(storage.len(), ty.bytes(), "the storage's bytes do not make an array of {ty}");
        Array { layout: Layout::row_major(&ty.shape), ty, storage: Arc::new(storage), commitment: None }
    }

    /// A dense array with a copy of `bytes`, which are row-major and little-endian. Any nonzero bool is `true`.
    ///
    /// # Panics
    /// If `bytes` has another length than the type.
    #[track_caller]
    pub fn from_bytes(ty: ArrayType, bytes: &[u8]) -> Result<Array, AllocationError> {
        assert_eq!(bytes.len(), ty.checked_bytes()?, "the bytes do not make an array of {ty}");
        let mut storage = Storage::zeros(bytes.len());
        let copy = storage.bytes_mut()?;
        copy.copy_from_slice(bytes);
        if ty.dtype == DType::Bool {
            copy.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        } else if ty.dtype.bits() < 8 {
            copy.iter_mut().for_each(|byte| *byte &= u8::MAX >> (8 - ty.dtype.bits()));
        }
        Ok(Array::from_storage(ty, storage))
    }

    /// A dense array with a copy of `elements`, in row-major order.
    ///
    /// # Panics
    /// If the shape has another number of elements.
    #[track_caller]
    pub fn from_slice<T: Element>(shape: impl Into<Shape>, elements: &[T]) -> Result<Array, AllocationError> {
        Array::from_bytes(ArrayType::new(T::DTYPE, shape), bytemuck::cast_slice(elements))
    }

    /// A dense array whose element at each index is `element(index)`, converted to the dtype.
    pub fn from_fn(ty: ArrayType, mut element: impl FnMut(&[usize]) -> Scalar) -> Result<Array, AllocationError> {
        let mut storage = Storage::zeros(ty.checked_bytes()?);
        for (bytes, index) in storage.bytes_mut()?.chunks_exact_mut(ty.dtype.size()).zip(ty.shape.indices()) {
            element(&index).convert(ty.dtype).write_to(bytes);
        }
        Ok(Array::from_storage(ty, storage))
    }

    /// An array whose every element is the one stored `value`.
    pub fn splat(value: Scalar, shape: impl Into<Shape>) -> Array {
        let shape = shape.into();
        let one = Array::from_fn(ArrayType::scalar(value.dtype()), |_| value).expect("one element fits in memory");
        let layout = Layout { strides: shape.iter().map(|_| 0).collect(), offset: 0 };
        one.view(shape, layout)
    }

    /// Another view on the same storage.
    ///
    /// # Panics
    /// If the view reaches outside the storage.
    #[track_caller]
    pub fn view(&self, shape: Shape, layout: Layout) -> Array {
        assert!(layout.fits(&shape, self.storage.len() / self.dtype().size()), "the view leaves its storage");
        Array { ty: self.ty.with_shape(shape), layout, storage: self.storage.clone(), commitment: self.commitment }
    }

    /// The device that whatever reads this array must run on, wherever its bytes are. Views and copies inherit it.
    pub fn commitment(&self) -> Option<Device> {
        self.commitment
    }

    /// The same view, with another [`commitment`](Self::commitment).
    pub fn committed(self, commitment: Option<Device>) -> Array {
        Array { commitment, ..self }
    }

    /// The dtype and shape.
    pub fn ty(&self) -> &ArrayType {
        &self.ty
    }

    /// The type of each element.
    pub fn dtype(&self) -> DType {
        self.ty.dtype
    }

    /// The extents.
    pub fn shape(&self) -> &Shape {
        &self.ty.shape
    }

    /// Where the elements lie in the storage.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The whole allocation that this array views.
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// Whether the elements follow one another in row-major order.
    pub fn is_contiguous(&self) -> bool {
        self.layout.is_contiguous(self.shape())
    }

    /// Whether the elements are contiguous and fill the whole allocation.
    pub fn covers_storage(&self) -> bool {
        self.is_contiguous() && self.layout.offset == 0 && self.ty.bytes() == self.storage.len()
    }

    /// Whether no other array shares the storage, and no lender keeps it from being written.
    pub fn is_unique(&self) -> bool {
        Arc::strong_count(&self.storage) == 1 && self.storage.is_writable()
    }

    /// How many arrays have this storage, this one included.
    pub fn sharers(&self) -> usize {
        Arc::strong_count(&self.storage)
    }

    /// The one value of all elements, where the layout or lazy zeros show that there is only one. It never downloads.
    pub fn as_splat(&self) -> Option<Scalar> {
        let repeats =
            self.shape().iter().zip(&self.layout.strides).all(|(&extent, &stride)| extent == 1 || stride == 0);
        let is_known = !self.shape().contains(&0) && !self.storage.is_device_only();
        (is_known && (repeats || self.storage.is_lazy_zeros())).then(|| self.at(self.layout.offset))
    }

    /// The element at `index`.
    ///
    /// # Panics
    /// If the index is outside the shape.
    #[track_caller]
    pub fn get(&self, index: &[usize]) -> Scalar {
        self.check_index(index);
        self.at(self.layout.position(index))
    }

    /// Writes `value`, converted to the dtype, at `index`. No other array sees the write.
    ///
    /// # Panics
    /// If the index is outside the shape.
    #[track_caller]
    pub fn set(&mut self, index: &[usize], value: Scalar) -> Result<(), AllocationError> {
        self.check_index(index);
        self.make_unique()?;
        let (dtype, position) = (self.dtype(), self.layout.position(index));
        value.convert(dtype).write_to(&mut self.bytes_mut()?[position * dtype.size()..][..dtype.size()]);
        Ok(())
    }

    /// The elements in row-major order.
    pub fn elements(&self) -> impl Iterator<Item = Scalar> {
        self.shape().indices().map(|index| self.at(self.layout.position(&index)))
    }

    /// The elements in row-major order, converted to `T`.
    pub fn to_vec<T: Element>(&self) -> Vec<T> {
        match self.allocated_bytes() {
            Some(bytes) if self.dtype() == T::DTYPE => bytemuck::checked::cast_slice(bytes).to_vec(),
            _ => self.elements().map(Scalar::to).collect(),
        }
    }

    /// This array if it is contiguous, or else a dense copy, which is made on a device if only that has the bytes.
    pub fn to_contiguous(&self) -> Result<Array, AllocationError> {
        if self.is_contiguous() { Ok(self.clone()) } else { self.dense_copy() }
    }

    /// A contiguous copy in [lasting](Storage::lasting) storage.
    pub fn to_lasting(&self) -> Result<Array, AllocationError> {
        let (dense, mut storage) = (self.to_contiguous()?, Storage::lasting(self.ty.checked_bytes()?)?);
        storage.bytes_mut()?.copy_from_slice(dense.contiguous_bytes()?.expect("it has been made contiguous"));
        Ok(Array::from_storage(self.ty.clone(), storage).committed(self.commitment))
    }

    /// The bytes of the elements, allocating or downloading the storage, or `None` if they are not contiguous.
    pub fn contiguous_bytes(&self) -> Result<Option<&[u8]>, AllocationError> {
        self.storage.bytes()?;
        Ok(self.allocated_bytes())
    }

    /// Makes this array the only owner of storage that it covers, copying if it is not.
    pub fn make_unique(&mut self) -> Result<(), AllocationError> {
        if !(self.is_unique() && self.covers_storage()) {
            *self = self.dense_copy()?;
        }
        Ok(())
    }

    /// As [`make_unique`](Self::make_unique), but it copies whatever is lent.
    pub fn make_owned(&mut self) -> Result<(), AllocationError> {
        if self.storage.is_lent() {
            *self = self.dense_copy()?;
        }
        self.make_unique()
    }

    /// The bytes of the elements for writing, in row-major order, after [`make_unique`](Self::make_unique).
    pub fn bytes_mut(&mut self) -> Result<&mut [u8], AllocationError> {
        self.make_unique()?;
        Arc::get_mut(&mut self.storage).expect("the storage was just made unique").bytes_mut()
    }

    fn allocated_bytes(&self) -> Option<&[u8]> {
        let bytes = self.storage.allocated().filter(|_| self.is_contiguous())?;
        // An empty view may start anywhere.
        let start = if self.shape().contains(&0) { 0 } else { self.layout.offset * self.dtype().size() };
        Some(&bytes[start..][..self.ty.bytes()])
    }

    /// A view of the same bytes as another dtype of the same size.
    ///
    /// # Panics
    /// If the sizes differ, or the dtype is `bool`, which not every byte is.
    #[doc(hidden)]
    pub fn relabelled(&self, dtype: DType) -> Array {
        assert!(dtype.size() == self.dtype().size() && dtype != DType::Bool, "{} cannot be read as {dtype}", self.ty);
        Array { ty: self.ty.with_dtype(dtype), ..self.clone() }
    }

    /// A row-major copy in storage of its own, which is made on a device if only that has the bytes.
    pub fn dense_copy(&self) -> Result<Array, AllocationError> {
        let mut storage = Storage::zeros(self.ty.checked_bytes()?);
        if let Some(memory) = self.storage.is_device_only().then(|| self.storage.device_memory()).flatten() {
            storage = Storage::on_device(storage.len(), memory.dense_copy(&self.ty, &self.layout)?);
        } else if let Some(bytes) = self.allocated_bytes() {
            storage.bytes_mut()?.copy_from_slice(bytes);
        } else if let Some(source) = self.storage.allocated().filter(|_| !storage.is_empty()) {
            gather(storage.bytes_mut()?, source, self.dtype().size(), self.shape(), &self.layout);
        }
        Ok(Array::from_storage(self.ty.clone(), storage).committed(self.commitment))
    }

    fn at(&self, position: usize) -> Scalar {
        let (dtype, size) = (self.dtype(), self.dtype().size());
        let read = |bytes: &[u8]| Scalar::from_bytes(dtype, &bytes[position * size..][..size]);
        self.storage.fetch().unwrap_or_else(|error| panic!("{error}")).map_or(Scalar::zero(dtype), read)
    }

    #[track_caller]
    fn check_index(&self, index: &[usize]) {
        let inside = index.len() == self.shape().rank() && index.iter().zip(self.shape().iter()).all(|(i, n)| i < n);
        assert!(inside, "the index {index:?} is outside the shape {}", self.shape());
    }
}

impl From<Scalar> for Array {
    fn from(value: Scalar) -> Array {
        Array::splat(value, Shape::scalar())
    }
}

impl PartialEq for Array {
    fn eq(&self, other: &Array) -> bool {
        let same_view = Arc::ptr_eq(&self.storage, &other.storage) && self.layout == other.layout;
        let same_elements = || match (self.allocated_bytes(), other.allocated_bytes()) {
            // The bits that a narrow element leaves unused may differ.
            (Some(left), Some(right)) if left == right || !self.dtype().is_narrow() => left == right,
            _ => match (self.as_splat(), other.as_splat()) {
                (Some(left), Some(right)) => left == right,
                _ => self.elements().eq(other.elements()),
            },
        };
        self.ty == other.ty && (same_view || same_elements())
    }
}

impl Eq for Array {}

/// Elements that hashing and debug output look at, so that neither grows with the array.
const SAMPLE: usize = 16;

impl Hash for Array {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.ty.hash(state);
        self.elements().take(SAMPLE).for_each(|element| element.hash(state));
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(memory) = self.storage.device_memory().filter(|_| self.storage.is_device_only()) {
            return write!(f, "{} (on {})", self.ty, memory.device());
        }
        let sample: Vec<String> = self.elements().take(SAMPLE).map(|element| element.to_string()).collect();
        let more = if self.shape().numel() > SAMPLE { ", …" } else { "" };
        write!(f, "{} [{}{more}]", self.ty, sample.join(", "))
    }
}
