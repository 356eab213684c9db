//! Lists of tensors, or of references to them.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::Tensor;

impl AsRef<Tensor> for Tensor {
    fn as_ref(&self) -> &Tensor {
        self
    }
}

/// A reference to each tensor, so that what takes them need not be generic.
pub(crate) fn borrowed(tensors: &[impl AsRef<Tensor>]) -> SmallVec<[&Tensor; 4]> {
    tensors.iter().map(AsRef::as_ref).collect()
}

/// The arguments of an imported function: a borrowed list of tensors, as `&inputs`, or a list of borrowed ones, as
/// `[&weight, &x]`.
pub trait AsTensors {
    /// The tensors, side by side.
    fn as_tensors(&self) -> Cow<'_, [Tensor]>;
}

macro_rules! borrowed_lists {
    ($($list:ty),*) => {$(
        impl<T: AsRef<[Tensor]> + ?Sized> AsTensors for $list {
            fn as_tensors(&self) -> Cow<'_, [Tensor]> {
                T::as_ref(self).into()
            }
        }
    )*};
}

borrowed_lists!(&T, &mut T);

impl<const LEN: usize> AsTensors for [&Tensor; LEN] {
    fn as_tensors(&self) -> Cow<'_, [Tensor]> {
        self.iter().copied().cloned().collect()
    }
}

impl AsTensors for Vec<&Tensor> {
    fn as_tensors(&self) -> Cow<'_, [Tensor]> {
        self.iter().copied().cloned().collect()
    }
}
