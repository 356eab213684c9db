//! Views, borrows and writes.

use std::io::Write;

use einloom::prelude::*;
use einloom::settings::Settings;
use einloom::{ArrayType, ErrorKind, ValueType};

use crate::checks::*;
use crate::misuse::panics;

#[test]
fn views_share_storage_whether_or_not_it_is_computed_yet() {
    for x in [counting([3, 4]), counting([3, 4]) * 1] {
        let view = x.slice(0, 1..).t().flip(0);
        assert_eq!((view.strides(), view.storage_offset(), view.storage_bytes()), (Ok(&[-1, 4][..]), Ok(7), Ok(48)));
        assert_eq!(view.storage_slice::<f32>().unwrap().as_ptr(), x.as_slice::<f32>().unwrap().as_ptr());
        assert_eq!((view.is_contiguous(), view.matrix_rows(), view.matrix_cols()), (Ok(false), 4, 2));
        assert_eq!(view.as_slice::<f32>().unwrap_err().kind(), ErrorKind::Type);
        let rows = x.slice(0, 1..);
        assert_eq!([rows.is_contiguous(), rows.covers_storage(), x.covers_storage()], [Ok(true), Ok(false), Ok(true)]);
    }
}

#[test]
fn a_write_shows_in_no_other_tensor() {
    let mut x = counting([2, 2]);
    let (clone, view, pending) = (x.clone(), x.t(), &x + 1);
    x.set(&[0, 1], 9).unwrap();
    let address = x.as_slice::<f32>().unwrap().as_ptr();
    x.as_mut_slice::<f32>().unwrap()[3] = 7.0;
    assert_eq!((x.version(), clone.version(), x.as_slice::<f32>().unwrap().as_ptr()), (2, 0, address));
    assert_close(&Tensor::stack([&x, &clone, &view, &pending], 0), &[0, 9, 2, 7, 0, 1, 2, 3, 0, 2, 1, 3, 1, 2, 3, 4]);
}

#[test]
fn zeros_take_no_memory_until_they_must() {
    let zeros = Tensor::zeros([4], DType::I16);
    assert_close(&(&zeros + 1), &[1; 4]);
    assert_eq!((zeros.get::<i16>(&[3]), zeros.has_host_storage()), (Ok(0), false));
    assert!(zeros.materialize().unwrap().has_host_storage());
}

#[test]
fn reading_converts_only_when_asked() {
    let bytes = Tensor::from([1u8, 200]);
    assert_eq!(bytes.to_f32_vec(), Ok(vec![1.0, 200.0]));
    assert!(bytes.to_vec::<i8>().unwrap_err().to_string().contains("u8(2) as i8"));
    assert_eq!((&bytes + 1).to_string(), "[  2 201]");
}

#[test]
fn shapes_are_known_without_evaluating() {
    let x = counting([2, 3]) + 1;
    assert_eq!((x.rank(), x.size(-1), x.numel(), x.matrix_rows(), x.matrix_cols()), (2, 3, 6, 2, 3));
    assert!(x.has_shape([2, 3]) && !x.has_shape([3, 2]) && x.has_same_shape(&x.exp()) && !x.has_same_shape(&x.t()));
    assert_eq!(ValueType::of(&x), ValueType::of(&ArrayType::new(DType::F32, [2, 3])));
    assert!(!x.is_evaluated() && !x.has_host_storage());
    panics("matrix_rows: (3) is not a matrix", || counting([3]).matrix_rows());
}

#[test]
fn every_kind_of_write_bumps_the_version() {
    let mut x = counting([2]);
    let before = x.clone();
    x.set(&[0], 5).unwrap();
    x.as_mut_slice::<f32>().unwrap()[1] = 6.0;
    x.at_mut(0).add(1);
    x *= 2;
    jit_mut(|x: &mut Tensor, (): &()| *x += 1).call(&mut x, &()).unwrap();
    assert_eq!((x.version(), before.version()), (5, 0));
    assert_close(&Tensor::stack([&x, &before], 0), &[13, 13, 0, 1]);
}

#[test]
fn a_tensor_prints_to_any_writer() {
    let (x, mut bytes) = (Tensor::from([7]), Vec::new());
    write!(bytes, "{x}").and_then(|()| write!(std::io::sink(), "{x}")).unwrap();
    assert!(bytes.contains(&b'7'));
}

#[test]
fn a_loop_of_writes_to_a_large_tensor_stays_in_its_memory_unless_that_is_shared() {
    Settings::new().device(Device::Cpu).scope(|| {
        let (mut rows, mut addresses) = (Tensor::zeros([64, 1000], DType::I32), Vec::new());
        for row in 1..8 {
            let next = rows.index(row - 1) + 1;
            rows.at_mut(row).set(next);
            addresses.push(rows.as_slice::<i32>().unwrap().as_ptr());
        }
        addresses.dedup();
        assert_eq!((addresses.len(), rows.version()), (1, 7));

        let mut sharers = Vec::new();
        for share in [Tensor::clone, |rows: &Tensor| rows.slice(0, 7..), |rows: &Tensor| rows * 1] {
            sharers.push(share(&rows));
            rows.at_mut(-1).add(1);
            rows.evaluate().unwrap();
        }
        let last = |rows: &Tensor| rows.index(ix![-1, 0]).item::<i32>().unwrap();
        assert_eq!(Vec::from_iter(sharers.iter().chain([&rows]).map(last)), [0, 1, 2, 3]);
        assert_eq!(rows.get::<i32>(&[7, 999]), Ok(7));
    });
}
