use einloom_core::{Complex32, DType, Scalar, bf16, f16};

#[test]
fn dtypes_have_sizes_and_mlir_names() {
    assert_eq!((DType::of::<bf16>(), DType::of::<Complex32>().size()), (DType::BF16, 8));
    assert_eq!([DType::Bool, DType::U8, DType::C128].map(DType::mlir_name), ["i1", "ui8", "complex<f64>"]);
    assert!(DType::ALL.iter().all(|&dtype| DType::from_mlir_name(dtype.mlir_name()) == Some(dtype)));
}

#[test]
fn floats_saturate_into_integers() {
    let floats = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 3e9, -2.9].map(Scalar::new);
    assert_eq!(floats.map(Scalar::to::<i32>), [0, i32::MAX, i32::MIN, i32::MAX, -2]);
    assert_eq!([-1.5f32, 300.0].map(|value| Scalar::new(value).to::<u8>()), [0, 255]);
}

#[test]
fn integers_wrap_and_round_once() {
    assert_eq!((Scalar::new(-1i8).to::<u16>(), Scalar::new(300).to::<i8>()), (65535, 44));
    let just_past_a_tie = (1u64 << 60) + (1 << 36) + 1;
    assert_eq!(Scalar::new(just_past_a_tie).to::<f32>(), just_past_a_tie as f32);
    assert_eq!(Scalar::new(70000).to::<f16>(), f16::INFINITY);
}

#[test]
fn scalars_compare_by_their_bits() {
    assert_eq!(Scalar::new(f32::NAN), Scalar::new(f32::NAN));
    assert_ne!(Scalar::new(0.0f32), Scalar::new(-0.0f32));
    assert_eq!((Scalar::lowest(DType::I8), Scalar::highest(DType::Bool)), (Scalar::new(i8::MIN), Scalar::new(true)));
}
