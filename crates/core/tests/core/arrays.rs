use einloom_core::{Array, ArrayType, DType, Layout, Scalar};

fn counting() -> Array {
    Array::from_slice([2, 3], &[0, 1, 2, 3, 4, 5]).unwrap()
}

fn view(shape: [usize; 2], strides: [isize; 2], offset: usize) -> Array {
    counting().view(shape.into(), Layout { strides: strides[..].into(), offset })
}

#[test]
fn views_read_and_copy_their_logical_values() {
    for (view, values) in [
        (view([3, 2], [1, 3], 0), vec![0, 3, 1, 4, 2, 5]),
        (view([2, 2], [0, -2], 5), vec![5, 3, 5, 3]),
        (view([1, 3], [3, 1], 3), vec![3, 4, 5]),
        (view([0, 3], [3, 1], 99), vec![]),
    ] {
        assert!(!view.covers_storage());
        assert_eq!(view.to_vec::<i32>(), values);
        assert_eq!(view.to_contiguous().unwrap(), Array::from_slice(view.shape(), &values).unwrap());
    }
}

#[test]
#[should_panic(expected = "the view leaves its storage")]
fn a_view_stays_inside_its_storage() {
    view([2, 3], [3, 1], 1);
}

#[test]
fn a_write_never_shows_through_another_array() {
    let original = counting();
    let mut copy = original.clone();
    copy.set(&[1, 0], Scalar::new(9.5)).unwrap();
    assert_eq!((original, copy.to_vec::<i32>()), (counting(), vec![0, 1, 2, 9, 4, 5]));
    let mut splat = Array::splat(Scalar::new(7), [3]);
    splat.set(&[1], Scalar::new(0)).unwrap();
    assert_eq!(splat.to_vec::<i32>(), [7, 0, 7]);
}

#[test]
fn zeros_are_allocated_only_when_borrowed() {
    let zeros = Array::zeros(ArrayType::new(DType::F32, [3]));
    assert_eq!(zeros.to_vec::<f32>(), [0.0; 3]);
    assert!(zeros.storage().allocated().is_none());
    assert_eq!(zeros.contiguous_bytes().unwrap().unwrap().as_ptr().addr() % 64, 0);
}

#[test]
fn running_out_of_memory_is_an_error() {
    let vast = Array::zeros(ArrayType::new(DType::U8, [isize::MAX as usize]));
    assert!(vast.contiguous_bytes().unwrap_err().to_string().contains("out of memory"));
}
