//! Copies a strided array's elements into row-major order.

use crate::{Layout, Shape};

/// The side of the squares in which the last two axes are copied, so that a transposed source's lines are used whole.
const TILE: usize = 32;

/// Fills `target` with the elements, each of `size` bytes, of an array that has some.
pub(crate) fn gather(target: &mut [u8], source: &[u8], size: usize, shape: &Shape, layout: &Layout) {
    let sized = match size {
        1 => gather_sized::<1>,
        2 => gather_sized::<2>,
        4 => gather_sized::<4>,
        8 => gather_sized::<8>,
        _ => gather_sized::<16>,
    };
    sized(target, source, shape, layout);
}

fn gather_sized<const SIZE: usize>(target: &mut [u8], source: &[u8], shape: &Shape, layout: &Layout) {
    let (target, source) = (target.as_chunks_mut::<SIZE>().0, source.as_chunks::<SIZE>().0);
    let axis = |back| shape.rank().checked_sub(back).map_or((1, 0), |axis| (shape[axis], layout.strides[axis]));
    let ((rows, down), (columns, across)) = (axis(2), axis(1));
    let batch = Shape::from(&shape[..shape.rank().saturating_sub(2)]);
    for (matrix, index) in target.chunks_exact_mut(rows * columns).zip(batch.indices()) {
        let corner = layout.position(&index) as isize;
        for top in (0..rows).step_by(TILE) {
            for left in (0..columns).step_by(TILE) {
                for row in top..rows.min(top + TILE) {
                    let mut position = corner + row as isize * down + left as isize * across;
                    for element in &mut matrix[row * columns..][left..columns.min(left + TILE)] {
                        *element = source[position as usize];
                        position = position.wrapping_add(across);
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Array, ArrayType, DType, Layout, Scalar};

    #[test]
    fn a_dense_copy_has_the_elements_of_its_view() {
        for dtype in [DType::U8, DType::I16, DType::F32, DType::I64, DType::C128] {
            let count = |index: &[usize]| Scalar::new((index[0] % 251) as i32);
            let whole = Array::from_fn(ArrayType::new(dtype, [2 * 70 * 33]), count).unwrap();
            let views: [(&[usize], &[isize], usize); 3] =
                [(&[2, 33, 70], &[33 * 70, 1, 33], 0), (&[67], &[-3], 400), (&[3, 1, 2, 40], &[0, 5, -100, 2], 100)];
            for (shape, strides, offset) in views {
                let view = whole.view(shape.into(), Layout { strides: strides.into(), offset });
                assert!(view.to_contiguous().unwrap().elements().eq(view.elements()), "{dtype} {shape:?}");
            }
        }
    }
}
