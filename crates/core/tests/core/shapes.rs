use einloom_core::{ArrayType, DType, Shape, ShapeError, cdiv};

#[test]
fn a_shape_knows_its_extents_and_strides() {
    let shape = Shape::from([2, 3, 4]);
    assert_eq!((shape.rank(), shape.extent(1), shape[2], shape.numel()), (3, 3, 4, 24));
    assert_eq!(shape.strides()[..], [12, 4, 1]);
    assert_eq!(shape.to_string(), "(2, 3, 4)");
    assert_eq!((Shape::scalar().numel(), Shape::scalar().indices().count()), (1, 1));
    let empty = Shape::from([2, 0, 4]);
    assert_eq!((empty.numel(), empty.indices().count(), &empty.strides()[..]), (0, 0, &[4, 4, 1][..]));
}

#[test]
fn shapes_past_the_limits_are_errors() {
    assert!(Shape::from([usize::MAX, 2]).checked_numel().is_err());
    assert!(ArrayType::new(DType::F32, [usize::MAX / 4]).checked_bytes().is_err());
    assert_eq!(ArrayType::new(DType::F32, [1; 65]).checked_bytes(), Err(ShapeError::TooManyAxes(65)));
}

#[test]
fn broadcasting_follows_numpy() {
    assert_eq!(Shape::from([5, 1, 0]).broadcast(&[3, 1].into()), Ok([5, 3, 0].into()));
    assert!(!Shape::from([2, 3]).can_broadcast(&[2].into()));
    assert!(Shape::from([2, 3]).broadcast(&[4, 3].into()).unwrap_err().to_string().contains("(2, 3) with (4, 3)"));
}

#[test]
fn cdiv_rounds_up_without_overflow() {
    for (a, b) in (-128..=127).flat_map(|a: i8| (1..=127).map(move |b: i8| (a, b))) {
        assert_eq!(i32::from(cdiv(a, b)), (i32::from(a) + i32::from(b) - 1).div_euclid(b.into()));
    }
    assert_eq!(cdiv(u64::MAX, 2), 1 << 63);
}
