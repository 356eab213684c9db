//! What is handed to a vendor's library says where each matrix lies. No device is needed to see that.

use einloom_core::{ArrayType, DType};
use einloom_graph::{Builder, Dot, Op, Unary};
use einloom_runtime::gpu_plan;
use einloom_schedule::gpu::{Limits, Product};

const LIMITS: Limits = Limits {
    threads: 256,
    subgroup: 32,
    shared_bytes: 48 << 10,
    arguments: 32,
    workgroups: 512,
    turns: 1 << 20,
    has_library: true,
};

/// For each kernel of `tanh(dot(left, right))`, the product that it is.
fn products(
    dtype: DType,
    shapes: [&[usize]; 2],
    batch: &[(usize, usize)],
    summed: (usize, usize),
) -> Vec<Option<Product>> {
    let mut builder = Builder::new();
    let factors = shapes.map(|shape| builder.input(ArrayType::new(dtype, shape)));
    let product = builder
        .apply(Op::Dot(Dot { batch: batch.into(), contracted: [summed][..].into(), ..Dot::default() }), &factors)
        .unwrap();
    let output = builder.apply(Op::Unary(Unary::Tanh), &[product]).unwrap();
    let plan = gpu_plan(&builder.finish(&[output]), &[], &LIMITS).unwrap();
    plan.launches().iter().map(|(kernel, arguments)| Product::of(kernel, arguments)).collect()
}

#[test]
fn a_large_product_leaves_its_epilogue_to_another_kernel() {
    for dtype in [DType::F32, DType::F64, DType::BF16] {
        let [Some(product), None] = products(dtype, [&[512, 384], &[384, 640]], &[], (1, 0))[..] else {
            panic!("{dtype}")
        };
        assert_eq!(
            (product.dtype, product.batch, product.rows, product.terms, product.columns),
            (dtype, 1, 512, 384, 640)
        );
        let strides = [product.left, product.right, product.result].map(|matrices| matrices.strides);
        assert_eq!(strides, [[0, 384, 1], [0, 640, 1], [0, 640, 1]]);
    }
}

#[test]
fn transposed_factors_and_batches_are_strides() {
    let product = products(DType::F32, [&[384, 3, 256], &[3, 320, 384]], &[(1, 0)], (0, 2))[0].unwrap();
    assert_eq!((product.batch, product.rows, product.terms, product.columns), (3, 256, 384, 320));
    let strides = [product.left, product.right, product.result].map(|matrices| matrices.strides);
    assert_eq!(strides, [[256, 1, 3 * 256], [320 * 384, 1, 384], [256 * 320, 320, 1]]);
}

#[test]
fn small_and_thin_products_keep_their_epilogues() {
    assert_eq!(products(DType::F32, [&[128, 128], &[128, 128]], &[], (1, 0)), [None]);
    assert_eq!(products(DType::F32, [&[4, 1024], &[1024, 65_536]], &[], (1, 0)), [None]);
}
