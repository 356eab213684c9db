//! Rust's nested arrays, as blocks of elements with a shape.

use crate::{Element, Shape};

/// An [`Element`], or an array of them nested to any depth, such as `[[f32; 3]; 2]`.
pub trait Nested: Sized + sealed::Sealed {
    /// The innermost type.
    type Element: Element;

    /// The lengths of the arrays, outermost first.
    #[doc(hidden)]
    fn shape() -> Shape;

    /// The elements of all `items`, in row-major order.
    #[doc(hidden)]
    fn flatten(items: &[Self]) -> &[Self::Element];

    /// As [`flatten`](Nested::flatten), in the same allocation.
    #[doc(hidden)]
    fn flatten_vec(items: Vec<Self>) -> Vec<Self::Element>;

    /// The value whose elements, in row-major order, are the results of `next`.
    #[doc(hidden)]
    fn fill(next: &mut impl FnMut() -> Self::Element) -> Self;
}

mod sealed {
    pub trait Sealed {}

    impl<T: crate::Element> Sealed for T {}
    impl<A: Sealed, const LEN: usize> Sealed for [A; LEN] {}
}

impl<T: Element> Nested for T {
    type Element = T;

    fn shape() -> Shape {
        Shape::scalar()
    }

    fn flatten(items: &[T]) -> &[T] {
        items
    }

    fn flatten_vec(items: Vec<T>) -> Vec<T> {
        items
    }

    fn fill(next: &mut impl FnMut() -> T) -> T {
        next()
    }
}

impl<A: Nested, const LEN: usize> Nested for [A; LEN] {
    type Element = A::Element;

    fn shape() -> Shape {
        [&[LEN], &A::shape()[..]].concat().into()
    }

    fn flatten(items: &[Self]) -> &[A::Element] {
        A::flatten(items.as_flattened())
    }

    fn flatten_vec(items: Vec<Self>) -> Vec<A::Element> {
        A::flatten_vec(items.into_flattened())
    }

    fn fill(next: &mut impl FnMut() -> A::Element) -> Self {
        std::array::from_fn(|_| A::fill(next))
    }
}
