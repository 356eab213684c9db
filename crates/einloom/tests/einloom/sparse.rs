//! Sparse matrices: rows of every length, training, the order in files, and bad indices.

use einloom::prelude::*;
use einloom::sparse::SparseMatrix;
use einloom::{ErrorKind, io};

use crate::checks::*;
use crate::misuse::panics;

#[test]
fn rows_of_every_length_give_the_dense_product_and_its_gradients() {
    let is_stored = normal(0, [60, 90]).lt(Tensor::linspace(-3.0..=3.0, 60, DType::F32).roll(7, 0).unsqueeze(1));
    let dense = is_stored.select(normal(1, [60, 90]), 0);
    let sparse = SparseMatrix::from_dense(&dense).unwrap();
    for x in [normal(2, [90]), normal(3, [90, 2, 5])] {
        let found = jit(value_and_grad(|(a, x): &(SparseMatrix, Tensor)| a.matmul(x).sin().sum(..)))
            .call(&(sparse.clone(), x.clone()));
        let (loss, (of_a, of_x)) = found.unwrap();
        let (wanted, [in_a, in_x]) =
            value_and_grad(|[a, x]: &[Tensor; 2]| a.tensordot(x, 1).sin().sum(..))(&[dense.clone(), x]);
        for (found, wanted) in [(loss, wanted), (of_a.to_dense(), is_stored.select(in_a, 0)), (of_x, in_x)] {
            assert!((found - &wanted).abs().max(..).le(wanted.abs().max(..) * 1e-5).item::<bool>().unwrap());
        }
    }
}

#[test]
fn an_optimiser_trains_the_entries_alone() {
    let mut a = SparseMatrix::from_dense(&[[1f32, 0.], [0., 1.]].into()).unwrap();
    let gradient = grad(|a: &SparseMatrix| a.matmul(&floats([2., 3.])).sum(0))(&a);
    einloom::optim::Sgd::new(&a, 1.0).update(&mut a, &gradient);
    assert_close(&a.to_dense(), &[-1, 0, 0, -2]);
    assert_close(&a.with_values(&floats([7., 8.])).to_dense(), &[7, 0, 0, 8]);
}

#[test]
fn values_are_saved_by_bands_of_rows() {
    let lengths = Tensor::from([17, 2, 0, 1, 2, 65]).unsqueeze(1);
    let a =
        SparseMatrix::from_dense(&Tensor::arange(65, DType::I32).lt(&lengths).select(counting([6, 1]) + 1, 0)).unwrap();
    let runs = [(4., 1), (2., 1), (5., 1), (2., 1), (5., 1), (1., 17), (0., 7), (6., 65), (0., 15)];
    assert_eq!(elements(a.leaves()[0]), Vec::from_iter(runs.into_iter().flat_map(|(value, count)| vec![value; count])));
}

#[test]
fn saved_values_load_into_their_own_pattern_alone() {
    let [mut same, mut other] =
        [[[1, 0], [0, 1]], [[0, 1], [1, 0]]].map(|it| SparseMatrix::from_dense(&it.into()).unwrap());
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sparse.safetensors");
    io::save(&path, &same.with_values(&Tensor::from([7, 8]))).unwrap();
    assert_eq!(Vec::from_iter(io::read(&path).unwrap().into_keys()), ["values_of_pattern_a0cf29b7"]);
    io::load(&path, &mut same).unwrap();
    assert_eq!(same.to_dense().to_vec::<i32>().unwrap(), [7, 0, 0, 8]);
    assert!(io::load(&path, &mut other).unwrap_err().to_string().contains("no place to load `values_of_pattern_"));
}

#[test]
fn a_matrix_without_entries_gives_zeros() {
    for shape in [[2, 3], [0, 3], [2, 0]] {
        let a = SparseMatrix::from_dense(&Tensor::zeros(shape, DType::F32)).unwrap();
        let (product, (_, slope)) =
            value_and_grad(|(a, x): &(SparseMatrix, Tensor)| a.matmul(x).sum(0))(&(a, counting([shape[1]])));
        assert_close(&(product + slope.sum(0)), &[0]);
    }
}

#[test]
fn indices_that_cannot_be_are_errors() {
    let (two, values) = (Tensor::from([0, 1]), floats([1., 2.]));
    for (made, message) in [
        (SparseMatrix::from_coo([2, 2], &two, &[0, 2].into(), &values), "the column at 1 is 2, which is outside 0..2"),
        (SparseMatrix::from_coo([2, 2], &[-1, 0].into(), &two, &values), "the row at 0 is -1, which is outside 0..2"),
        (SparseMatrix::from_csr([2, 2], &[0, 2, 1].into(), &two, &values), "the rows' starts must rise from 0 to 2"),
    ] {
        let error = made.unwrap_err();
        assert_eq!((error.kind(), error.to_string()), (ErrorKind::Index, format!("SparseMatrix: {message}")));
    }
    assert!(SparseMatrix::from_coo([usize::MAX, 2], &two, &two, &values).unwrap_err().to_string().contains("limit"));
    let a = SparseMatrix::from_coo([2, 3], &two, &two, &values).unwrap();
    panics("SparseMatrix: cannot contract (2, 3) with (2)", || a.matmul(&values));
}
