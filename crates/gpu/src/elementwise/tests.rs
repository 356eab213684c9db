//! Every exact op, on every pair of edge values of every dtype, against the interpreter's.

use std::sync::{Arc, LazyLock};

use einloom_core::{DType, Scalar};
use einloom_graph::random::Dice;
use einloom_graph::{Binary, Comparison, Unary, scalar};

use crate::shader::{Builder, Memory, Op, Parameter, Type, Value};
use crate::{Command, Driver};

/// The values of each dtype. A workgroup pairs one of them with each.
const VALUES: usize = 64;

static DRIVER: LazyLock<Option<Arc<dyn Driver>>> = LazyLock::new(|| crate::wgpu::open().ok());

#[derive(Clone, Copy, Debug)]
enum Function {
    Unary(Unary),
    Binary(Binary),
    Compare(Comparison),
    Convert(DType),
    Bitcast(DType),
}

impl Function {
    fn all(dtype: DType, offered: &[DType]) -> Vec<Function> {
        use {Binary::*, Unary::*};
        let unary = [Neg, Abs, Sign, Floor, Ceil, RoundEven, RoundAway, Sqrt, Not, Popcount, LeadingZeros, Real, Imag];
        let is_exact = |function| !matches!(function, Atan2 | Zeta | Polygamma | Complex | Pow if dtype.is_float());
        let binary =
            Binary::ALL.iter().copied().filter(|&function| is_exact(function) && function.result(dtype).is_some());
        let reals = offered.iter().copied().filter(|to| !to.is_complex());
        let alike = reals.clone().filter(|&to| to.size() == dtype.size() && ![to, dtype].contains(&DType::Bool));
        (unary.into_iter().filter(|function| function.result(dtype).is_some()).map(Function::Unary))
            .chain(binary.map(Function::Binary))
            .chain(Comparison::ALL.iter().copied().map(Function::Compare))
            .chain(reals.map(Function::Convert))
            .chain(alike.map(Function::Bitcast))
            .collect()
    }

    fn interpret(self, x: Scalar, y: Scalar) -> Scalar {
        match self {
            Function::Unary(function) => scalar::unary(function, x),
            Function::Binary(function) => scalar::binary(function, x, y),
            Function::Compare(comparison) => Scalar::new(scalar::compare(comparison, x, y)),
            Function::Convert(to) => x.convert(to),
            Function::Bitcast(to) => Scalar::from_bits(to, x.bits()),
        }
    }

    fn write<'b>(self, dtype: DType, x: Value<'b>, y: Value<'b>) -> Value<'b> {
        match self {
            Function::Unary(function) => super::unary(function, dtype, x),
            Function::Binary(function) => super::binary(function, dtype, x, y),
            Function::Compare(comparison) => super::compare(comparison, dtype, x, y),
            Function::Convert(to) => super::convert(x, dtype, to),
            Function::Bitcast(to) => super::bitcast(x, dtype, to),
        }
    }
}

fn values(dtype: DType) -> Vec<Scalar> {
    let (width, mut dice) = (8 * dtype.size(), Dice(1));
    let (top, power) = (1_u128 << (width - 1), |n| 2_f64.powi(n));
    let floats =
        [0.5, 1.5, 2.5, 0.1, 127.5, 65_519.0, 65_520.0, 3e-8, 6.1e-5, power(31), power(32), power(63), power(64)];
    let mut values = vec![Scalar::lowest(dtype), Scalar::highest(dtype), Scalar::from_f64(dtype, f64::NAN)];
    values.extend([0, 1, 3, top, top + 1, top - 1].map(|bits| Scalar::from_bits(dtype, bits)));
    values.extend([1, -1, 2, -2, 7, width as i128 - 1, width as i128].map(|n| Scalar::from_integer(dtype, n)));
    if dtype.is_float() {
        values.extend(floats.into_iter().flat_map(|x| [x, -x]).map(|x| Scalar::from_f64(dtype, x)));
    }
    values.resize_with(VALUES, || Scalar::from_bits(dtype, dice.below(usize::MAX) as u128));
    values
}

/// Each function of each pair of values.
fn run(driver: &dyn Driver, functions: &[Function], values: &[Scalar]) -> Vec<Vec<Scalar>> {
    let (dtype, pairs) = (values[0].dtype(), VALUES * VALUES);
    let results: Vec<_> = functions.iter().map(|function| function.interpret(values[0], values[0]).dtype()).collect();
    let mut parameters = vec![Parameter { dtype, len: VALUES, is_written: false }];
    parameters.extend(results.iter().map(|&dtype| Parameter { dtype, len: pairs, is_written: true }));

    let builder = Builder::new(parameters.clone(), driver.description().maths);
    let [row, column] = [Op::Workgroup, Op::Thread].map(|op| builder.pure(op, Type::I32));
    let [x, y] = [row, column].map(|position| builder.load(Memory::Global(0), position));
    for (at, function) in functions.iter().enumerate() {
        builder.store(Memory::Global(1 + at), row * VALUES as i64 + column, function.write(dtype, x, y));
    }
    let code = driver.compile(&builder.finish(VALUES, VALUES)).unwrap_or_else(|error| panic!("{error}"));

    let buffers: Vec<_> =
        parameters.iter().map(|array| driver.allocate(array.len * array.dtype.size()).unwrap()).collect();
    let bytes = values.iter().flat_map(|value| value.bits().to_le_bytes().into_iter().take(dtype.size()));
    driver.write(&*buffers[0], &Vec::from_iter(bytes)).unwrap();
    driver.submit(&[Command::Launch { code, arguments: buffers.clone() }]).unwrap();
    let read = |(dtype, buffer): (DType, &Arc<dyn crate::Buffer>)| {
        let mut bytes = vec![0; pairs * dtype.size()];
        driver.read(&**buffer, &mut bytes).unwrap();
        bytes.chunks(dtype.size()).map(|bytes| Scalar::from_bytes(dtype, bytes)).collect()
    };
    results.into_iter().zip(&buffers[1..]).map(read).collect()
}

#[test]
fn exact_ops_agree_with_the_interpreter() {
    let Some(driver) = DRIVER.as_deref() else { return eprintln!("skipped: there is no adapter") };
    let description = driver.description();
    let mut faults = Vec::new();
    for &dtype in description.dtypes.iter().filter(|dtype| !dtype.is_complex()) {
        let values = values(dtype);
        for functions in Function::all(dtype, &description.dtypes).chunks(description.limits.arguments - 1) {
            for (function, results) in functions.iter().zip(run(driver, functions, &values)) {
                let pairs = values.iter().flat_map(|&x| values.iter().map(move |&y| (x, y)));
                faults.extend(pairs.zip(results).find_map(|((x, y), given)| {
                    let due = function.interpret(x, y);
                    let agrees = given == due || given.to_f64().is_nan() && due.to_f64().is_nan();
                    (!agrees).then(|| format!("{function:?} of {x:?} and {y:?} is {given:?}, not {due:?}"))
                }));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
