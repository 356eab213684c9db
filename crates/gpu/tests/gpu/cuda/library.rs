//! cuBLASLt computes the product that it is asked for, however the matrices lie.

use einloom_core::settings::Precision;
use einloom_core::{DType, Scalar};
use einloom_gpu::{Command, Driver};
use einloom_schedule::gpu::{Matrices, Product};

const BATCH: usize = 2;
const ROWS: usize = 5;
const TERMS: usize = 7;
const COLUMNS: usize = 3;
/// The elements of each array, which has room to spare.
const LEN: usize = 200;

fn position(Matrices { offset, strides, .. }: Matrices, index: [usize; 3]) -> usize {
    offset + index.iter().zip(strides).map(|(index, stride)| index * stride).sum::<usize>()
}

fn check_product(driver: &dyn Driver, product: Product) {
    let Product { dtype, result_dtype, left, right, result, .. } = product;
    let dtypes = [0, 1, 2].map(|array| if array == result.argument { result_dtype } else { dtype });
    let numbers = |array: usize| Vec::from_iter((0..LEN).map(|at| ((at * at + array * at) % 7) as f64 - 3.0));
    let mut arrays = [0, 1, 2].map(numbers);
    let bytes = |array: &[f64], dtype: DType| {
        let element = |&number| Scalar::from_f64(dtype, number).bits().to_le_bytes().into_iter().take(dtype.size());
        Vec::from_iter(array.iter().flat_map(element))
    };
    let buffers = [0, 1, 2].map(|array| {
        let buffer = driver.allocate(LEN * dtypes[array].size()).unwrap();
        driver.write(&*buffer, &bytes(&arrays[array], dtypes[array])).map(|()| buffer).unwrap()
    });
    let code = driver.product(&product).unwrap().unwrap_or_else(|| panic!("{product:?} is declined"));
    driver.submit(&[Command::Launch { code, arguments: buffers.to_vec() }]).unwrap();

    for cell in 0..BATCH * ROWS * COLUMNS {
        let [matrix, row, column] = [cell / COLUMNS / ROWS, cell / COLUMNS % ROWS, cell % COLUMNS];
        let factor = |of: Matrices, row, column| arrays[of.argument][position(of, [matrix, row, column])];
        let sum = (0..TERMS).fold(0.0, |sum, term| sum + factor(left, row, term) * factor(right, term, column));
        arrays[result.argument][position(result, [matrix, row, column])] = sum;
    }
    let mut given = vec![0; LEN * result_dtype.size()];
    driver.read(&*buffers[result.argument], &mut given).unwrap();
    assert!(given == bytes(&arrays[result.argument], result_dtype), "{product:?}");
}

/// Each factor by rows and by columns, with gaps between those, at odd offsets, and shared by the batch.
pub fn check_library(driver: &dyn Driver) {
    let result = Matrices { argument: 0, offset: 1, strides: [30, 4, 1] };
    let plain = [DType::F32, DType::F64, DType::F16, DType::BF16].map(|dtype| (dtype, dtype, Precision::Default));
    let widening = [DType::F16, DType::BF16].map(|dtype| (dtype, DType::F32, Precision::Default));
    // TF32 holds these small integers exactly.
    let fast = (DType::F32, DType::F32, Precision::Fast);
    for (dtype, result_dtype, precision) in plain.into_iter().chain(widening).chain([fast]) {
        for left in [[50, 9, 1], [0, 1, 6]].map(|strides| Matrices { argument: 2, offset: 3, strides }) {
            for right in [[32, 4, 1], [40, 1, 8]].map(|strides| Matrices { argument: 1, offset: 8, strides }) {
                let (batch, rows, columns, terms) = (BATCH, ROWS, COLUMNS, TERMS);
                check_product(
                    driver,
                    Product { dtype, result_dtype, precision, batch, rows, columns, terms, left, right, result },
                );
            }
        }
    }
}

#[test]
#[ignore = "it needs a GPU of NVIDIA's, and cuBLASLt"]
fn the_real_cublas_is_told_where_each_matrix_lies() {
    check_library(&*einloom_gpu::cuda::open().unwrap());
}
