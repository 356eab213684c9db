//! Shaders that are written by hand, and running them on a driver.

use std::sync::Arc;

use einloom_core::{DType, Scalar};
use einloom_gpu::shader::{Builder, Memory, Op, Parameter, Shader, Type, Value};
use einloom_gpu::{Buffer, Command, Driver};

const THREADS: usize = 64;

/// A shader of arrays like these, of which the first `inputs` are only read, with a thread for each position.
pub fn for_each_position(
    driver: &dyn Driver,
    arrays: &[Vec<Scalar>],
    inputs: usize,
    positions: usize,
    body: impl FnOnce(Value),
) -> Shader {
    let parameter =
        |at: usize| Parameter { dtype: arrays[at][0].dtype(), len: arrays[at].len(), is_written: at >= inputs };
    let builder = Builder::new((0..arrays.len()).map(parameter).collect(), driver.description().floats);
    let position = builder.pure(Op::Workgroup, Type::I32) * THREADS as i64 + builder.pure(Op::Thread, Type::I32);
    builder.when(position.lt(positions as i64), || body(position));
    builder.finish(THREADS, positions.div_ceil(THREADS))
}

/// What arrays hold once a shader has run on them.
pub fn run(driver: &dyn Driver, shader: &Shader, arrays: &[Vec<Scalar>]) -> Vec<Vec<Scalar>> {
    let upload = |array: &Vec<Scalar>| {
        let bytes = array.iter().flat_map(|x| x.bits().to_le_bytes().into_iter().take(x.dtype().size()));
        let bytes = Vec::from_iter(bytes);
        let buffer = driver.allocate(bytes.len()).unwrap();
        driver.write(&*buffer, &bytes).unwrap();
        buffer
    };
    let code = driver.compile(shader).unwrap_or_else(|error| panic!("{error}"));
    let buffers = Vec::from_iter(arrays.iter().map(upload));
    driver.submit(&[Command::Launch { code, arguments: buffers.clone() }]).unwrap();
    let download = |(&Parameter { dtype, len, .. }, buffer): (&Parameter, Arc<dyn Buffer>)| {
        let mut bytes = vec![0; len * dtype.size()];
        driver.read(&*buffer, &mut bytes).unwrap();
        bytes.chunks(dtype.size()).map(|bytes| Scalar::from_bytes(dtype, bytes)).collect()
    };
    shader.parameters.iter().zip(buffers).map(download).collect()
}

pub fn integers(dtype: DType, values: impl IntoIterator<Item = usize>) -> Vec<Scalar> {
    values.into_iter().map(|value| Scalar::from_integer(dtype, value as i128)).collect()
}

/// Copies one array to another backwards, but for every third element, and checks the result.
pub fn check_reversal(driver: &dyn Driver, dtype: DType, len: usize) {
    let arrays = [integers(dtype, (0..len).map(|at| at % 251 * 263)), integers(dtype, vec![1; len])];
    let shader = for_each_position(driver, &arrays, 1, len, |at| {
        let value = at.builder.load(Memory::Global(0), at.splat(len as i64 - 1) - at);
        at.builder.when((at % 3).ne(0), || at.builder.store(Memory::Global(1), at, value));
    });
    let due = (0..len).map(|at| if at % 3 == 0 { arrays[1][at] } else { arrays[0][len - 1 - at] });
    assert!(run(driver, &shader, &arrays)[1].iter().copied().eq(due), "{len} of {dtype}");
}
