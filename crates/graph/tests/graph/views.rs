//! The primitives that give views.

use einloom_core::{Array, Axes, Shape};
use einloom_graph::Op;

use crate::arrays::{apply, f32s, floats, range};

fn shares(view: &Array, whole: &Array) -> bool {
    std::ptr::eq(view.storage(), whole.storage())
}

fn slice(start: &[usize], limit: &[usize], stride: &[usize]) -> Op {
    Op::Slice { start: start.into(), limit: limit.into(), stride: stride.into() }
}

#[test]
fn views_share_their_operands_storage() {
    let x = range([2, 3]);
    let rows = [
        (Op::Transpose([1, 0][..].into()), floats([3, 2], &[0, 3, 1, 4, 2, 5])),
        (Op::Reverse([1][..].into()), floats([2, 3], &[2, 1, 0, 5, 4, 3])),
        (slice(&[1, 0], &[2, 3], &[usize::MAX, 2]), floats([1, 2], &[3, 5])),
        (slice(&[2, 3], &[2, 3], &[1, 1]), floats([0, 0], &[])),
        (Op::Reshape([3, 2].into()), range([3, 2])),
        (Op::StopGradient, range([2, 3])),
        (
            Op::Broadcast { shape: [3, 2, 2].into(), axes: [2, 0][..].into() },
            floats([3, 2, 2], &[0, 3, 0, 3, 1, 4, 1, 4, 2, 5, 2, 5]),
        ),
    ];
    for (op, expected) in rows {
        let view = apply(op, &[&x]);
        assert_eq!(view, expected);
        assert!(shares(&view, &x));
    }
}

#[test]
fn a_reshape_copies_only_where_strides_cannot_express_it() {
    let x = range([4, 6, 4]);
    let columns = apply(slice(&[0, 0, 1], &[4, 6, 3], &[1, 1, 1]), &[&x]);
    let reversed = apply(Op::Reverse([0, 1][..].into()), &[&x]);
    let rows: [(_, &[usize], _); 6] = [
        (&columns, &[24, 2], true),
        (&columns, &[3, 1, 8, 2, 1], true),
        (&columns, &[4, 12], false),
        (&reversed, &[6, 4, 2, 2], true),
        (&reversed, &[96], false),
        (&reversed, &[32, 3], false),
    ];
    for (view, shape, is_view) in rows {
        let reshaped = apply(Op::Reshape(shape.into()), &[view]);
        assert_eq!(reshaped.to_vec::<f32>(), view.to_vec::<f32>());
        assert_eq!(shares(&reshaped, &x), is_view, "{shape:?}");
    }
}

#[test]
fn views_of_huge_lazy_arrays_allocate_nothing() {
    let zeros = Array::zeros(f32s([1 << 20, 1 << 20]));
    let flat = apply(Op::Reshape([1 << 40].into()), &[&zeros]);
    assert!(shares(&flat, &zeros) && zeros.storage().allocated().is_none());

    let one = floats(Shape::scalar(), &[1]);
    let ones = apply(Op::Broadcast { shape: [1 << 20, 1 << 20].into(), axes: Axes::new() }, &[&one]);
    assert!(shares(&apply(Op::Reshape([1 << 40].into()), &[&ones]), &one));
}
