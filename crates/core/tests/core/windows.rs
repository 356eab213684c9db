use einloom_core::{Padding, Window, WindowError};

#[test]
fn same_padding_gives_the_extent_over_the_stride() {
    for (extent, span, stride) in (0..500).map(|n| (1 + n % 10, 1 + n / 10 % 10, 1 + n / 100)) {
        let (low, high) = Padding::Same.amounts(extent, span, stride);
        assert_eq!((extent + low + high - span) / stride + 1, extent.div_ceil(stride));
        assert!(high == low || high == low + 1);
    }
    assert_eq!([Padding::Same, 1.into(), (0, 2).into()].map(|p| p.to_string()), ["same", "(1, 1)", "(0, 2)"]);
}

#[test]
fn options_take_one_value_or_one_for_each_axis() {
    let axes = Window::tiles([2, 3, 4]).dilation(2).padding([(0, 1), (2, 3), (4, 5)]).along(&[9, 9, 9]).unwrap();
    assert_eq!((axes[2].size, axes[2].stride, axes[2].dilation, axes[2].padding), (4, 4, 2, (4, 5)));
    assert!(Window::new([2, 3]).along(&[9]).unwrap_err().to_string().contains("size has 2 values"));
    assert_eq!(Window::new(2).stride(0).along(&[9]), Err(WindowError::Zero("stride")));
    assert_eq!(Window::new(2).padding(usize::MAX).along(&[9]), Err(WindowError::TooLarge));
}
