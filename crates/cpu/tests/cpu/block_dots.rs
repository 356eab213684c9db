//! Products in blocks give their definition's values with any instruction, and round their inputs no more than it allows.

use std::sync::Arc;

use einloom_core::{Array, ArrayType, DType, Scalar};
use einloom_graph::{BlockDot, Builder, Op, Program, interpret};
use einloom_loops::{Kernel, Products};
use einloom_runtime::{Backend, Code, Decisions, Executable, RuntimeError, Stage, Tuning, describe};
use einloom_schedule::Target;
use einloom_testing::Dice;

use crate::guarded::{Guarded, MACHINES, Side};

/// A back end that is asked for other products than its best.
struct Feigned(&'static dyn Backend, Products);

impl Backend for Feigned {
    fn target(&self) -> Target {
        Target { products: self.1, ..self.0.target() }
    }

    fn compile(&self, kernel: &Kernel) -> Result<Arc<dyn Code>, RuntimeError> {
        self.0.compile(kernel)
    }

    fn disassemble(&self, kernel: &Kernel) -> String {
        self.0.disassemble(kernel)
    }
}

/// The back end with each kind of products that it can write.
fn variants(name: &str, backend: &'static dyn Backend) -> Vec<Feigned> {
    let mut kinds = vec![Products::Halves, Products::BytePairs];
    kinds.extend(if name == "portable" {
        vec![Products::Bytes, Products::SignedBytes]
    } else {
        vec![backend.target().products]
    });
    kinds.dedup();
    kinds.into_iter().map(|kind| Feigned(backend, kind)).collect()
}

fn array(dtype: DType, shape: &[usize], mut element: impl FnMut(&[usize]) -> f64) -> Array {
    Array::from_fn(ArrayType::new(dtype, shape), |index| Scalar::from_f64(dtype, element(index))).unwrap()
}

/// Inputs that need no rounding. The first row and the first lane are at the ends of their ranges, where a narrow sum would
/// overflow.
fn operands(format: BlockDot, [rows, length, lanes]: [usize; 3], factors: usize, dice: &mut Dice) -> Vec<Array> {
    let (panels, blocks, words) = (3, 5, format.planes(length).map(|plane| plane.words).sum());
    let mut draw = |count: usize| dice.below(count) as f64 - (count / 2) as f64;
    let mut operands = vec![
        array(DType::F32, &[rows, blocks, length], |at| if at[0] == 0 { -3.0 } else { draw(3) * (at[1] + 1) as f64 }),
        array(DType::I32, &[panels, blocks, words, lanes], |at| if at[3] == 0 { -1.0 } else { draw(1 << 32) }),
    ];
    operands.extend(
        [DType::F16, DType::F32][..factors].iter().map(|&it| array(it, &[panels, blocks, lanes], |_| draw(99))),
    );
    operands
}

fn program(format: BlockDot, operands: &[Array]) -> Program {
    let mut builder = Builder::new();
    let inputs = Vec::from_iter(operands.iter().map(|operand| builder.input(operand.ty().clone())));
    let product = builder.apply(Op::BlockDot(format), &inputs).unwrap();
    builder.finish(&[product])
}

fn run(format: BlockDot, operands: &[Array], backend: &dyn Backend) -> Vec<f32> {
    let executable = Executable::new(&program(format, operands), &[], Some(backend)).unwrap();
    floats(&executable.run(&mut operands.to_vec(), 2).unwrap()[0])
}

fn floats(array: &Array) -> Vec<f32> {
    array.shape().indices().map(|index| array.get(&index).to()).collect()
}

#[test]
fn each_width_of_integer_gives_the_definitions_values_with_each_instruction() {
    let mut dice = Dice(0);
    for bits in 1..=8 {
        let shapes = [[1, 32, 16], [7, 32, 32], [2, 16, 8], [13, 16, 16]];
        let (shape, zero) = (shapes[bits % 4], [1 << (bits - 1), 0, 3][bits % 3]);
        for (shape, zero, factors) in [(shape, zero, 2), (shapes[1], 1 << (bits - 1), 1)] {
            let format = BlockDot { bits, zero };
            let operands = operands(format, shape, factors, &mut dice);
            let expected = floats(&interpret(&program(format, &operands), &operands).unwrap()[0]);
            let tolerance = 1e-5 * expected.iter().fold(0.0, |most, it| it.abs().max(most));
            for (name, inner) in einloom_cpu::backends() {
                let guarded = Guarded { inner, side: Side::End, is_cramped: true, machine: Some(MACHINES[1]), seed: 0 };
                let feigned = variants(name, inner);
                for backend in feigned.iter().map(|it| it as &dyn Backend).chain([&guarded as _]) {
                    let actual = run(format, &operands, backend);
                    let is_near =
                        actual.iter().zip(&expected).all(|(actual, expected)| (actual - expected).abs() <= tolerance);
                    assert!(is_near, "{format:?} of {shape:?} is wrong with {:?} on {name}", backend.target().products);
                }
            }
        }
    }
}

#[test]
fn each_back_end_writes_the_instruction_that_its_target_names() {
    let format = BlockDot { bits: 8, zero: 128 };
    let program = program(format, &operands(format, [4, 32, 16], 1, &mut Dice(3)));
    for (name, backend) in einloom_cpu::backends() {
        let instruction = match backend.target().products {
            Products::Halves if cfg!(target_arch = "x86_64") => "pmaddwd",
            Products::Halves => "addp",
            Products::BytePairs => "vpmaddubsw",
            Products::Bytes => "vpdpbusd",
            Products::SignedBytes => "sdot",
        };
        let memory = &Decisions::default();
        let tuning = Tuning { forced: None, memory, cache_dir: None, tune: false, isa: String::new(), threads: 1 };
        let listing = describe(&program, &[], 0, Some(backend), &tuning, Stage::Asm).unwrap();
        assert!(listing.contains(instruction), "{name} has no {instruction}");
    }
}

#[test]
fn inputs_are_rounded_within_the_bound_even_beside_the_largest_weights() {
    // Each lane takes one input with a weight of 255, and its neighbours in every field of the word with 254.
    let format = BlockDot { bits: 8, zero: 254 };
    let word = |at: &[usize]| (0xfefe_fefe_u32 | u32::from(at[3] % 8 == at[2]) << (at[3] / 8 * 8)).cast_signed().into();
    let mut dice = Dice(2);
    let x = array(DType::F32, &[500, 1, 32], |at| {
        (dice.below(2001) as f64 / 1000.0 - (at[0] % 2) as f64).powi(1 + at[0] as i32 % 3)
    });
    let (expected, operands) =
        (floats(&x), [x, array(DType::I32, &[1, 1, 8, 32], word), array(DType::F32, &[1, 1, 32], |_| 1.0)]);
    for backend in einloom_cpu::backends().into_iter().flat_map(|(name, backend)| variants(name, backend)) {
        for (actual, expected) in run(format, &operands, &backend).chunks(32).zip(expected.chunks(32)) {
            let bound = expected.iter().fold(0.0, |most, it| it.abs().max(most)) / 124.0;
            assert!(
                actual.iter().zip(expected).all(|(actual, expected)| (actual - expected).abs() <= bound),
                "{actual:?}"
            );
        }
    }
}

#[test]
fn a_block_of_any_size_is_rounded_and_a_row_that_is_not_finite_gives_nan() {
    let format = BlockDot { bits: 4, zero: 8 };
    let mut operands = operands(format, [6, 32, 16], 1, &mut Dice(1));
    let values = [0.0, 1e-30, 1e30, 1.0, f64::INFINITY, f64::NAN];
    operands[0] = array(DType::F32, &[6, 5, 32], |at| if at[1..] == [2, 7] { values[at[0]] } else { 0.0 });
    for (_, backend) in einloom_cpu::backends() {
        let result = run(format, &operands, backend);
        let rows = Vec::from_iter(result.chunks(3 * 16));
        for (row, value) in rows.iter().zip(values.map(|value| value as f32)) {
            let is_right = |(&actual, unit): (&f32, &f32)| match value.is_finite() {
                true => (actual - unit * value).abs() <= 1e-6 * (unit * value).abs(),
                false => actual.is_nan(),
            };
            assert!(row.iter().zip(rows[3]).all(is_right), "{value}: {row:?}");
        }
    }
}
