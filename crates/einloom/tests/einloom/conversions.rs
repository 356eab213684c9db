//! Tensors from, and to, other containers.

use einloom::prelude::*;

use crate::checks::*;
use crate::misuse::panics;

#[test]
fn nested_arrays_keep_their_shape() {
    let nested = [[[1u8, 2], [3, 4], [5, 6]]; 2];
    for x in [Tensor::from(nested), Tensor::from(&nested[..]), Tensor::from(nested.to_vec())] {
        assert!(x.has_shape([2, 3, 2]));
        assert_eq!(x.to_nested(), Ok(nested));
        assert_eq!(x.to_nested::<[u8; 12]>().unwrap_err().to_string(), "cannot read u8(2, 3, 2) as arrays of (12)");
    }
    assert!(
        Tensor::from(Vec::<[f32; 3]>::new()).has_shape([0, 3]) && Tensor::from(vec![[true; 0]; 2]).has_shape([2, 0])
    );
}

#[test]
fn rows_must_be_equally_long() {
    let rows = vec![vec![1, 2], vec![3, 4], vec![5, 6]];
    assert_eq!(Tensor::from_rows(&rows).unwrap().t().to_rows(), Ok(vec![vec![1, 3, 5], vec![2, 4, 6]]));
    assert_eq!(counting([2, 0]).to_rows::<f32>(), Ok(vec![vec![]; 2]));
    let ragged = Tensor::from_rows(&[vec![1], vec![2, 3]]);
    assert_eq!(ragged.unwrap_err().to_string(), "row 1 has 2 elements, but row 0 has 1");
    panics("from_vec: (2, 2) holds 4 elements, not 3", || Tensor::from_vec([2, 2], vec![0; 3]));
}

#[test]
fn a_vector_is_taken_over_and_computed_in() {
    let double = jit_mut(|x: &mut Tensor, (): &()| *x *= 2);
    for len in [1, 7, 8, 67] {
        let mut elements = Vec::with_capacity(len + len % 2);
        elements.extend((0..len).map(|n| n as f32));
        let (address, doubled) = (elements.as_ptr(), Vec::from_iter(elements.iter().map(|n| 2.0 * n)));
        let mut x = Tensor::from(elements);
        assert_eq!(x.as_mut_slice::<f32>().unwrap().as_ptr(), address);
        double.call(&mut x, &()).unwrap();
        assert_close(&x, &doubled);
    }
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarray_shares_memory_both_ways_in_any_layout() {
    let whole = ndarray::Array::from_iter(0..24).into_shape_with_order((2, 3, 4)).unwrap();
    let array = whole.slice_move(ndarray::s![..;-1, 1.., ..;-2]).reversed_axes();
    let (copy, address) = (array.clone(), array.as_ptr());
    for (x, shared) in [(Tensor::from(copy.view()), false), (Tensor::from(array), true)] {
        assert_close(&(&x + 0), &Vec::from_iter(copy.iter().copied()));
        let view = x.as_ndarray::<i32>().unwrap();
        assert_eq!((view.as_ptr() == address, view), (shared, copy.view().into_dyn()));
    }
    let repeated = Tensor::from([1, 2]).broadcast_to([2, 2]);
    assert_eq!(repeated.as_ndarray::<i32>().unwrap(), ndarray::array![[1, 2], [1, 2]].into_dyn());
    let empty = Tensor::from(ndarray::Array2::<f32>::zeros((0, 3)));
    assert_eq!(empty.as_ndarray::<f32>().unwrap().shape(), [0, 3]);
    assert_eq!(Tensor::from(ndarray::arr0(7)).as_ndarray::<i32>().unwrap().sum(), 7);
}
