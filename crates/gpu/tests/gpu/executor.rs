//! What the executor asks of a driver: which buffers, how many transfers, and what comes of a refusal.

use std::error::Error;
use std::sync::Arc;

use einloom_core::{Array, ArrayType, DType, Layout, Scalar};
use einloom_graph::{Binary, Builder, CustomOp, CustomRoutine, Direction, Op, Program, ValueId, interpret};
use einloom_runtime::{Accelerator, Alias, RuntimeError};

use crate::refitted::{plain, watched};

const IN_PLACE: [Alias; 1] = [Alias { input: 0, output: 0 }];

fn counting(dtype: DType, shape: &[usize]) -> Array {
    let (ty, layout) = (ArrayType::new(dtype, shape), Layout::row_major(&shape.into()));
    Array::from_fn(ty, |index| Scalar::from_integer(DType::U8, layout.position(index) as i128 % 251).convert(dtype))
        .unwrap()
}

fn program(input: &Array, body: impl FnOnce(&mut Builder, ValueId) -> ValueId) -> Program {
    let mut builder = Builder::new();
    let input = builder.input(input.ty().clone());
    let output = body(&mut builder, input);
    builder.finish(&[output])
}

fn double(builder: &mut Builder, x: ValueId) -> ValueId {
    builder.apply(Op::Binary(Binary::Add), &[x, x]).unwrap()
}

/// Adds a vector to its own reverse, which cannot be done in its buffer, so many times.
fn fold_over(input: &Array, length: usize) -> Program {
    let body = Arc::new(program(input, |builder, x| {
        let reversed = builder.apply(Op::Reverse([0].into_iter().collect()), &[x]).unwrap();
        builder.apply(Op::Binary(Binary::Add), &[x, reversed]).unwrap()
    }));
    let scan = Op::Scan { body, length, constants: 0, carries: 1, direction: Direction::Forward };
    program(input, |builder, x| builder.apply(scan, &[x]).unwrap())
}

#[test]
fn a_counted_loop_is_one_submission_and_reads_nothing() {
    let x = counting(DType::I32, &[300]);
    for length in [4, 5] {
        let ((gpu, driver), program) = (watched(|_| ()), fold_over(&x, length));
        let results = gpu.compile(&program, &[], None).unwrap().run(&mut [x.clone()], 1).unwrap();
        assert_eq!(driver.log().submissions.len(), 1);
        assert_eq!(driver.log().reads, 0);
        assert_eq!(results, interpret(&program, std::slice::from_ref(&x)).unwrap());
    }
}

#[test]
fn submissions_are_cut_by_their_work() {
    let x = counting(DType::I32, &[300]);
    let (program, arguments) = (fold_over(&x, 40), [x]);
    let submissions = [1, 10_000, usize::MAX].map(|most| {
        let (gpu, driver) = watched(|description| description.submission_work = Some(most));
        let results = gpu.compile(&program, &[], None).unwrap().run(&mut arguments.clone(), 1).unwrap();
        assert_eq!(results, interpret(&program, &arguments).unwrap());
        driver.log().submissions.len()
    });
    // A turn has two commands, and evaluates three nodes at each of 300 points.
    assert!(matches!(submissions, [80..90, 4, 1]), "{submissions:?}");
}

#[test]
fn warm_calls_repeat_their_commands_and_neither_allocate_nor_upload() {
    let ((gpu, driver), x) = (watched(|_| ()), counting(DType::F32, &[300]));
    let executable = gpu.compile(&fold_over(&x, 3), &[], None).unwrap();
    let call = || {
        executable.run(&mut [x.clone()], 1).unwrap();
        let mut log = driver.log();
        (log.submissions.pop(), log.buffers.len(), log.writes)
    };
    let first = call();
    (0..3).for_each(|_| assert_eq!(call(), first));
}

#[test]
fn an_aliased_argument_is_overwritten_only_if_nothing_else_can_see_it() {
    let (gpu, x) = (plain(), counting(DType::I32, &[3]));
    let executable = gpu.compile(&program(&x, double), &IN_PLACE, None).unwrap();
    let run = |argument| executable.run(&mut [argument], 1).unwrap().remove(0);
    let address = |array: &Array| Arc::as_ptr(gpu.readable(array).unwrap().buffer()).addr();

    let first = run(x.clone());
    let (place, second) = (address(&first), run(first.clone()));
    assert_ne!(address(&second), place);
    assert_eq!(first.to_vec::<i32>(), [0, 2, 4]);
    // The host's copy, which was just made, must not outlive the write.
    let third = run(first);
    assert_eq!((address(&third), third.to_vec::<i32>()), (place, vec![0, 4, 8]));
    let _handle = gpu.readable(&third).unwrap();
    assert_ne!(address(&run(third)), place);
    assert_eq!((x.to_vec::<i32>(), second.to_vec::<i32>()), (vec![0, 1, 2], vec![0, 4, 8]));
}

#[test]
fn views_of_every_width_are_made_dense_on_the_device() {
    let (gpu, driver) = watched(|_| ());
    for dtype in [DType::Bool, DType::I8, DType::F16, DType::F32, DType::I64, DType::C128] {
        let host = counting(dtype, &[35]);
        let device = gpu.receive(&host).unwrap();
        let views: [(&[usize], &[isize], usize); 6] = [
            (&[7, 5], &[1, 7], 0),
            (&[9], &[-3], 30),
            (&[6], &[1], 4),
            (&[6], &[1], 5),
            (&[2, 3], &[0, 2], 1),
            (&[0], &[1], 0),
        ];
        for (shape, strides, offset) in views {
            let view = |array: &Array| array.view(shape.into(), Layout { strides: strides.into(), offset });
            assert_eq!(view(&device).dense_copy().unwrap(), view(&host), "{dtype} {shape:?} {strides:?} {offset}");
        }
        assert!(device.storage().is_device_only());
    }

    let matrix = gpu.receive(&counting(DType::I32, &[11, 13])).unwrap();
    let before = driver.log().compilations;
    for offset in 0..13 {
        let column = matrix.view([11].into(), Layout { strides: [13].into_iter().collect(), offset });
        assert_eq!(column.dense_copy().unwrap().get(&[10]), Scalar::new(130 + offset as i32));
    }
    assert_eq!(driver.log().compilations, before + 1, "one kernel copies every column");
}

#[test]
fn lazy_zeros_reach_the_device_without_the_hosts_memory() {
    let gpu = watched(|_| ()).0;
    for len in [3, 100_001] {
        let zeros = Array::zeros(ArrayType::new(DType::U8, [len]));
        assert!(gpu.receive(&zeros).unwrap().contiguous_bytes().unwrap() == Some(&vec![0; len][..]));
        assert!(zeros.storage().is_lazy_zeros());
    }
}

#[test]
fn too_little_memory_is_an_error_that_harms_no_argument() {
    let (gpu, _driver) = watched(|description| description.memory_bytes = Some(100 << 10));
    let x = counting(DType::I32, &[10 << 10]);
    let (executable, mut arguments) =
        (gpu.compile(&fold_over(&x, 2), &IN_PLACE, None).unwrap(), [gpu.receive(&x).unwrap()]);
    let ballast = gpu.receive(&counting(DType::U8, &[50 << 10])).unwrap();
    let error = executable.run(&mut arguments, 1).unwrap_err().to_string();
    assert_eq!(error, format!("out of device memory: {} cannot allocate 40960 bytes", gpu.description().name));
    assert_eq!(arguments[0], x);

    // Its buffer is of no use to this program, and must make way.
    drop(ballast);
    assert_eq!(executable.run(&mut arguments, 1).unwrap(), interpret(&fold_over(&x, 2), &[x]).unwrap());
}

#[test]
fn a_dtype_that_the_device_lacks_is_refused_by_name() {
    let gpu = watched(|description| description.dtypes.retain(|dtype| dtype.real() != DType::F64)).0;
    let (wide, narrow) = (counting(DType::F64, &[3]), counting(DType::F32, &[3]));
    let inside = program(&narrow, |builder, x| {
        let x = builder.apply(Op::Convert(DType::F64), &[x]).unwrap();
        let x = double(builder, x);
        builder.apply(Op::Convert(DType::F32), &[x]).unwrap()
    });
    let compiled = [program(&wide, double), inside].map(|program| gpu.compile(&program, &[], None).err());
    for error in compiled.into_iter().chain([gpu.receive(&wide).err()]) {
        assert!(
            matches!(&error, Some(RuntimeError::LacksDType(cause)) if cause.contains("does not offer f64")),
            "{error:?}"
        );
    }
}

/// Gives its operand back, unless that ends in more than a hundred.
struct Cap;

impl CustomOp for Cap {
    fn name(&self) -> &str {
        "cap"
    }

    fn result_types(&self, operands: &[&ArrayType]) -> Result<Vec<ArrayType>, String> {
        Ok(vec![operands[0].clone()])
    }

    fn run(&self, operands: &[Array]) -> Result<Vec<Array>, Box<dyn Error + Send + Sync>> {
        if operands[0].to_vec::<i32>().pop() > Some(100) { Err("too large".into()) } else { Ok(operands.to_vec()) }
    }
}

#[test]
fn a_custom_op_runs_on_the_host_and_its_failure_harms_no_argument() {
    let (gpu, x) = (plain(), counting(DType::I32, &[21]));
    let mut builder = Builder::new();
    let input = builder.input(x.ty().clone());
    let doubled = double(&mut builder, input);
    let capped = builder.apply(Op::Custom(CustomRoutine(Arc::new(Cap))), &[doubled]).unwrap();
    let again = double(&mut builder, capped);
    let executable = gpu.compile(&builder.finish(&[doubled, again]), &IN_PLACE, None).unwrap();

    let mut state = [x];
    for last in [80, 160] {
        let results = executable.run(&mut state, 1).unwrap();
        assert_eq!(results[1].get(&[20]), Scalar::new(last));
        state[0] = results[0].clone();
    }
    assert_eq!(executable.run(&mut state, 1).unwrap_err().to_string(), "cap: too large");
    assert_eq!(state[0].get(&[20]), Scalar::new(80));
}
