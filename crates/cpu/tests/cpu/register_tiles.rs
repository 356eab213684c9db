//! The innermost loop of a matrix product is loads and arithmetic, whoever allocates its registers.

use einloom_core::{ArrayType, DType};
use einloom_graph::{Builder, Dot, Op, Program};
use einloom_runtime::{Decisions, Stage, Tuning, describe};

fn matmul(dtype: DType, [rows, terms, columns]: [usize; 3]) -> Program {
    let mut builder = Builder::new();
    let factors = [[rows, terms], [terms, columns]].map(|shape| builder.input(ArrayType::new(dtype, shape)));
    let dot = Dot { batch: Default::default(), contracted: [(1, 0)][..].into(), ..Dot::default() };
    let product = builder.apply(Op::Dot(dot), &factors).unwrap();
    builder.finish(&[product])
}

fn count(lines: &[&str], words: &[&str]) -> usize {
    lines.iter().filter(|line| words.iter().any(|word| line.contains(word))).count()
}

#[test]
fn a_tile_stays_in_registers() {
    const PRODUCTS: &[&str] = &["fmla", "vfmadd", "mulp"];
    let memory = &Decisions::default();
    for (name, backend) in einloom_cpu::backends() {
        let tuning = Tuning { forced: Some(0), memory, cache_dir: None, tune: false, isa: name.into(), threads: 1 };
        for dtype in [DType::F32, DType::F64] {
            for extents in [[1024; 3], [517; 3], [128, 784, 512], [64, 64, 64]] {
                let listing = describe(&matmul(dtype, extents), &[], 0, Some(backend), &tuning, Stage::Asm).unwrap();
                let lines = Vec::from_iter(listing.lines().map(str::trim));
                let blocks = lines.split(|line| line.ends_with(':') || line.starts_with('j'));
                let hottest = blocks.max_by_key(|block| count(block, PRODUCTS)).unwrap();
                let context = format!("{dtype} {extents:?} on {name}:\n{}", hottest.join("\n"));
                let products = count(hottest, PRODUCTS);
                assert!(products >= backend.target().registers / 2, "too small a tile for {context}");
                assert_eq!(count(hottest, &["rsp", "[sp"]), 0, "spills in {context}");
                assert!(count(hottest, &["movz", "movk", "movn"]) <= products / 3, "far addresses in {context}");
            }
        }
    }
}
