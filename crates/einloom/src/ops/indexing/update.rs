//! Updates of the part of a tensor that an index selects.

use einloom_core::DType;
use einloom_graph::{Binary, Op, Program};

use super::index::{Entry, Index};
use super::selection::Selection;
use super::{AsIndices, IndexEntry, Indices};
use crate::Tensor;
use crate::error::require;
use crate::ops::promotion::sealed::{Sealed, Value};
use crate::ops::promotion::{Operand, unify};

/// Part of a tensor, from [`Tensor::at`]. Each method gives a new tensor in which that part is updated.
///
/// The value broadcasts to the part's shape and takes the tensor's dtype. A position that the index names several times
/// is updated each time, in order. One that is outside the tensor is an error, unless it is to be
/// [skipped](Tensor::skipping) or [clamped](Tensor::clamped).
#[derive(Clone, Debug)]
#[must_use = "nothing is updated until a method is called"]
pub struct At<'a> {
    tensor: &'a Tensor,
    index: Index,
}

/// Part of a tensor, from [`Tensor::at_mut`]. Each method writes what that of [`At`] would give, and bumps the
/// tensor's [`version`](Tensor::version).
#[derive(Debug)]
#[must_use = "nothing is written until a method is called"]
pub struct AtMut<'a> {
    tensor: &'a mut Tensor,
    index: Index,
}

macro_rules! updates {
    ($($method:ident $function:expr, $doc:literal;)*) => {
        impl At<'_> {$(
            #[doc = $doc]
            #[track_caller]
            #[must_use = "this gives a new tensor: `at_mut` writes into the old one"]
            pub fn $method(&self, value: impl Operand) -> Tensor {
                Update { op: stringify!($method), function: $function }.apply(self.tensor, &self.index, value.value())
            }
        )*}

        impl AtMut<'_> {$(
            #[doc = $doc]
            #[track_caller]
            pub fn $method(&mut self, value: impl Operand) {
                let update = Update { op: stringify!($method), function: $function };
                let updated = update.apply(self.tensor, &self.index, value.value());
                self.tensor.overwrite(updated);
            }
        )*}
    };
}

updates! {
    set None, "Replaces each element by `value`'s. The last write to a position wins.";
    add Some(Binary::Add), "Adds `value`.";
    mul Some(Binary::Mul), "Multiplies by `value`.";
    min Some(Binary::Min), "Keeps the lesser of each element and `value`'s.";
    max Some(Binary::Max), "Keeps the greater of each element and `value`'s.";
}

impl At<'_> {
    pub(super) fn new(tensor: &Tensor, index: Index) -> At<'_> {
        At { tensor, index }
    }
}

impl AtMut<'_> {
    pub(super) fn new(tensor: &mut Tensor, index: Index) -> AtMut<'_> {
        AtMut { tensor, index }
    }
}

#[derive(Clone, Copy)]
struct Update {
    op: &'static str,
    /// Combines the old element with the new one, which otherwise replaces it.
    function: Option<Binary>,
}

impl Update {
    #[track_caller]
    fn apply(self, tensor: &Tensor, index: &Index, value: Value) -> Tensor {
        let mut value = self.converted(tensor, value);
        // As in NumPy, leading axes of one are no obstacle to broadcasting.
        value = value.reshape(&value.shape()[value.shape().iter().take_while(|&&extent| extent == 1).count()..]);
        if let Some(updated) = self.through_mask(tensor, index, &value) {
            return updated;
        }
        let selection = Selection::new(self.op, tensor, index);
        let values = value.stretch(self.op, &selection.shape());
        match self.function {
            Some(function) if selection.may_repeat() || function == Binary::Add => {
                selection.write(&values, Program::combiner(function, tensor.dtype()))
            }
            _ if selection.is_void() => tensor.clone(),
            // Without repeats, an elementwise op does the same, and has a far cheaper derivative.
            _ => replace(tensor, &selection, &self.combine(&selection.read(), values)),
        }
    }

    /// The update as a choice between old and new elements, which needs no count of the mask's. That is possible where
    /// one mask is the only array in the index, and the value is the same for every position that it selects.
    #[track_caller]
    fn through_mask(self, tensor: &Tensor, index: &Index, value: &Tensor) -> Option<Tensor> {
        let mut arrays = index.0.iter().enumerate().filter_map(|(place, entry)| match entry {
            Entry::Tensor(Indices { tensor: array, .. }) if array.rank() > 0 || array.dtype() == DType::Bool => {
                Some((place, array))
            }
            _ => None,
        });
        let (place, mask) = arrays.next().filter(|(_, array)| array.dtype() == DType::Bool)?;
        if arrays.next().is_some() {
            return None;
        }
        let (before, after) = (&index.0[..place], &index.0[place + 1..]);
        let whole = index.unmentioned_axes(self.op, tensor);
        let axis = before.iter().map(|entry| if let Entry::Ellipsis = entry { whole } else { entry.axes() }).sum();
        tensor.check_mask(self.op, mask, axis);
        let with = |entry: IndexEntry| {
            let entries = Index::from_iter(vec![entry; mask.rank()]);
            Index([before, &entries.0, after].concat())
        };

        // What a mask with a single true element would select shows where the value's axes belong.
        let single = match mask.rank() {
            0 => Index([before, &[Entry::Tensor(Tensor::scalar(true).to_indices())], after].concat()),
            _ => with(Tensor::zeros([1], DType::U8).clamped().into()),
        };
        let single = Selection::new(self.op, tensor, &single);
        if value.shape().broadcast(&single.shape()).ok()? != single.shape() {
            return None;
        } else if tensor.numel() == 0 {
            return Some(tensor.clone());
        }
        let region = Selection::new(self.op, tensor, &with(IndexEntry::from(..)));
        let (sizes, shape) = (region.sizes(), region.shape());
        let values = value.stretch(self.op, &single.shape()).reshape(single.sizes()).stretch(self.op, &sizes);
        let spread = Op::Broadcast { shape: sizes, axes: (axis..axis + mask.rank()).collect() };
        let (chosen, old) = (mask.apply(self.op, spread, &[]).reshape(&shape), region.read());
        Some(replace(tensor, &region, &chosen.select(self.combine(&old, values.reshape(shape)), &old)))
    }

    #[track_caller]
    fn combine(self, old: &Tensor, new: Tensor) -> Tensor {
        match self.function {
            Some(function) => old.apply(self.op, Op::Binary(function), &[&new]),
            None => new,
        }
    }

    /// `value` in the dtype of `tensor`, which must be of its kind or a higher one.
    #[track_caller]
    fn converted(self, tensor: &Tensor, value: Value) -> Tensor {
        let dtype = tensor.dtype();
        let [_, value] = match value {
            Value::Tensor(value) if value.dtype().is_integer() && dtype.is_integer() => return value.cast(dtype),
            _ => unify(self.op, tensor.literal(0.0).value(), value),
        };
        let fits = value.dtype().kind() == dtype.kind();
        require!(self.op, fits, "{} cannot hold values of {}: `cast` one of them", tensor.ty(), value.dtype());
        value.cast(dtype)
    }
}

#[track_caller]
fn replace(tensor: &Tensor, selection: &Selection<'_>, values: &Tensor) -> Tensor {
    if selection.is_everything() {
        return values.reshape(tensor.shape());
    }
    selection.write(values, Program::replacement(tensor.dtype()))
}
