//! What the printer and the driver promise, on shaders that are written by hand.

use std::sync::{Arc, LazyLock};

use einloom_core::settings::Settings;
use einloom_core::{DType, Scalar};

use super::{WgpuBuffer, WgpuDriver, adapter};
use crate::shader::{Builder, Maths, Memory, Op, Parameter, Shader, Type, Value};
use crate::{Command, Driver, GpuError};

static DRIVER: LazyLock<WgpuDriver> = LazyLock::new(open);

const THREADS: usize = 64;

fn open() -> WgpuDriver {
    WgpuDriver::open().unwrap_or_else(|error| panic!("{error}"))
}

/// A shader of arrays like these, of which the first `inputs` are only read, with a thread for each position.
pub(crate) fn for_each_position(
    arrays: &[Vec<Scalar>],
    inputs: usize,
    positions: usize,
    body: impl FnOnce(Value),
) -> Shader {
    let parameter =
        |at: usize| Parameter { dtype: arrays[at][0].dtype(), len: arrays[at].len(), is_written: at >= inputs };
    let builder = Builder::new((0..arrays.len()).map(parameter).collect(), Maths::Own);
    let position = builder.pure(Op::Workgroup, Type::I32) * THREADS as i64 + builder.pure(Op::Thread, Type::I32);
    builder.when(position.lt(positions as i64), || body(position));
    builder.finish(THREADS, positions.div_ceil(THREADS))
}

/// What arrays hold once a shader has run on them.
pub(crate) fn run(driver: &dyn Driver, shader: &Shader, arrays: &[Vec<Scalar>]) -> Vec<Vec<Scalar>> {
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
    let download = |(&Parameter { dtype, len, .. }, buffer): (&Parameter, Arc<dyn crate::Buffer>)| {
        let mut bytes = vec![0; len * dtype.size()];
        driver.read(&*buffer, &mut bytes).unwrap();
        bytes.chunks(dtype.size()).map(|bytes| Scalar::from_bytes(dtype, bytes)).collect()
    };
    shader.parameters.iter().zip(buffers).map(download).collect()
}

fn integers(dtype: DType, values: impl IntoIterator<Item = usize>) -> Vec<Scalar> {
    values.into_iter().map(|value| Scalar::from_integer(dtype, value as i128)).collect()
}

/// Copies one array to another backwards, but for every third element, and checks the result.
fn check_reversal(driver: &WgpuDriver, dtype: DType, len: usize) {
    let arrays = [integers(dtype, (0..len).map(|at| at % 251 * 263)), integers(dtype, vec![1; len])];
    let shader = for_each_position(&arrays, 1, len, |at| {
        let value = at.builder.load(Memory::Global(0), at.splat(len as i64 - 1) - at);
        at.builder.when((at % 3).ne(0), || at.builder.store(Memory::Global(1), at, value));
    });
    let due = (0..len).map(|at| if at % 3 == 0 { arrays[1][at] } else { arrays[0][len - 1 - at] });
    assert!(run(driver, &shader, &arrays)[1].iter().copied().eq(due), "{len} of {dtype}");
}

#[test]
fn narrow_stores_leave_their_neighbours_alone() {
    for dtype in [DType::Bool, DType::I8, DType::U8, DType::I16, DType::F16] {
        check_reversal(&DRIVER, dtype, 1001);
    }
}

#[test]
fn an_array_may_take_several_bindings_and_a_launch_two_dimensions() {
    let mut driver = open();
    driver.limits.max_storage_buffer_binding_size = 1500;
    driver.limits.max_compute_workgroups_per_dimension = 7;
    for (dtype, len) in [(DType::I8, 2049), (DType::BF16, 1025), (DType::F32, 700)] {
        check_reversal(&driver, dtype, len);
    }

    let huge = [integers(DType::U32, 0..100_000)];
    let shader = for_each_position(&huge, 0, 1, |at| at.builder.store(Memory::Global(0), at, at.to_bits()));
    let error = driver.compile(&shader).err().unwrap().to_string();
    assert!(error.starts_with("a kernel's arrays need 391 bindings of up to 1500 bytes"), "{error}");
}

#[test]
fn both_ends_of_an_array_of_154_megabytes_are_reached() {
    const LEN: usize = 50_257 * 768;
    let mut shader = for_each_position(&[integers(DType::U32, [0])], 0, 1, |first| {
        let builder = first.builder;
        builder.store(Memory::Global(0), first + (LEN as i64 - 1), builder.load(Memory::Global(0), first) + 1);
    });
    shader.parameters[0].len = LEN;
    let (buffer, mut bytes) = (DRIVER.allocate(4 * LEN).unwrap(), vec![7; 4 * LEN]);
    DRIVER.write(&*buffer, &bytes).unwrap();
    DRIVER
        .submit(&[Command::Launch { code: DRIVER.compile(&shader).unwrap(), arguments: vec![buffer.clone()] }])
        .unwrap();
    let mut read = vec![0; 4 * LEN];
    DRIVER.read(&*buffer, &mut read).unwrap();
    bytes[4 * LEN - 4] = 8;
    assert!(read == bytes);
}

#[test]
fn float_arithmetic_is_neither_fused_nor_simplified() {
    type Rule = (for<'b> fn(Value<'b>) -> Value<'b>, fn(f32) -> f32);
    let rules: [Rule; 8] = [
        (|x| x * x - 1.0, |x| x * x - 1.0),
        (|x| (x + 1e8) - 1e8, |x| (x + 1e8) - 1e8),
        (|x| x * 1e30 * 1e-30, |x| x * 1e30 * 1e-30),
        (|x| x / 3.0, |x| x / 3.0),
        (|x| x * 0.0, |x| x * 0.0),
        (|x| x + 0.0, |x| x + 0.0),
        (|x| x - x, |x| x - x),
        (|x| (!x.lt(0.0)).select(x.splat(1.0), 2.0), |x| if x < 0.0 { 2.0 } else { 1.0 }),
    ];
    let inputs = [1.000_000_1, 1.1, 5.0, -0.0, -2.0, 1e20, f32::INFINITY, f32::NAN];
    let arrays = vec![inputs.map(Scalar::new).to_vec(); 1 + rules.len()];
    let shader = for_each_position(&arrays, 1, inputs.len(), |at| {
        let x = at.builder.load(Memory::Global(0), at);
        rules.iter().zip(1..).for_each(|((rule, _), array)| at.builder.store(Memory::Global(array), at, rule(x)));
    });
    for ((_, rule), results) in rules.iter().zip(&run(&*DRIVER, &shader, &arrays)[1..]) {
        let results = Vec::from_iter(results.iter().map(|result| result.to::<f32>()));
        assert_eq!(format!("{results:?}"), format!("{:?}", inputs.map(rule)));
    }
}

#[test]
fn a_thread_may_make_twice_the_turns_that_kernels_are_fitted_to() {
    let (turns, arrays) = (2 * DRIVER.description().limits.turns, [integers(DType::U32, [1])]);
    let shader = for_each_position(&arrays, 0, 1, |zero| {
        let state = zero.builder.variable(zero.builder.load(Memory::Global(0), zero));
        zero.builder.count(zero, zero.splat(turns as i64), |turn| state.set((state.get() * 3) ^ turn.to_bits()));
        zero.builder.store(Memory::Global(0), zero, state.get());
    });
    let due = (0..turns as u32).fold(1_u32, |state, turn| state.wrapping_mul(3) ^ turn);
    assert_eq!(run(&*DRIVER, &shader, &arrays), [[Scalar::new(due)]]);
}

#[test]
fn commands_see_what_came_before_them() {
    let shader = for_each_position(&[integers(DType::U8, 0..8)], 0, 8, |at| {
        at.builder.store(Memory::Global(0), at, at.builder.load(Memory::Global(0), at) * 2);
    });
    let (code, [source, target]) =
        (DRIVER.compile(&shader).unwrap(), [8, 8].map(|bytes| DRIVER.allocate(bytes).unwrap()));
    DRIVER.write(&*source, &[1, 2, 3, 4, 5, 6, 7]).unwrap();
    let double = |buffer| Command::Launch { code: code.clone(), arguments: vec![Arc::clone(buffer)] };
    let copy = Command::Copy { source: source.clone(), offset: 4, target: target.clone(), bytes: 4 };
    DRIVER.submit(&[double(&source), double(&source), copy, double(&target)]).unwrap();
    DRIVER.write(&*source, &[0; 8]).unwrap();
    let mut bytes = [0; 3];
    DRIVER.read(&*target, &mut bytes).unwrap();
    assert_eq!(bytes, [40, 48, 56]);
}

#[test]
fn a_pipeline_is_saved_once_and_again_if_its_file_is_damaged() {
    let root = tempfile::tempdir().unwrap();
    let compile = || Settings::new().cache_dir(root.path()).scope(|| check_reversal(&DRIVER, DType::U32, 5));
    let entries = |folder| Vec::from_iter(std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    (0..2).for_each(|_| compile());
    let files = Vec::from_iter(entries(root.path().to_owned()).into_iter().flat_map(entries));
    assert_eq!(files.len(), usize::from(DRIVER.device().features().contains(wgpu::Features::PIPELINE_CACHE)));
    for file in files {
        std::fs::write(&file, "damaged").unwrap();
        compile();
        assert_ne!(std::fs::read(&file).unwrap(), b"damaged");
    }
}

#[test]
fn no_driver_and_no_such_adapter_are_told_apart() {
    let backends = wgpu::Backends::empty();
    let bare = wgpu::InstanceDescriptor { backends, ..wgpu::InstanceDescriptor::new_without_display_handle() };
    let error = adapter::named(&wgpu::Instance::new(bare), "").unwrap_err();
    assert!(matches!(error, GpuError::NoDriver { .. }), "{error}");

    let error = adapter::named(&adapter::instance(), "abacus").unwrap_err();
    assert!(
        matches!(&error, GpuError::NoDevice { cause, .. } if cause.contains(&DRIVER.description().name)),
        "{error}"
    );
}

#[test]
fn too_much_memory_is_an_error_that_the_device_survives() {
    for bytes in [1 << 50, usize::MAX] {
        let name = DRIVER.description().name.clone();
        assert_eq!(DRIVER.allocate(bytes).err(), Some(GpuError::OutOfMemory { name, bytes }));
    }
    check_reversal(&DRIVER, DType::U32, 3);
}

#[test]
fn a_dtype_that_the_device_lacks_is_named() {
    let mut driver = open();
    driver.description.dtypes.retain(|&dtype| dtype != DType::F64);
    let shader = for_each_position(&[vec![Scalar::new(1_f64)]], 0, 1, |at| {
        at.builder.store(Memory::Global(0), at, at.convert(Type::F64));
    });
    let name = driver.description.name.clone();
    assert_eq!(driver.compile(&shader).err(), Some(GpuError::DType { name, dtype: DType::F64 }));
}

#[test]
fn a_lost_device_is_an_error() {
    let driver = open();
    let buffer = driver.allocate(4).unwrap();
    driver.device().destroy();
    let error = driver.read(&*buffer, &mut [0; 4]).unwrap_err();
    assert!(matches!(error, GpuError::Driver(_)), "{error}");
}

#[test]
fn a_buffer_of_the_user_needs_the_usages_of_ours() {
    let usage = wgpu::BufferUsages::STORAGE;
    let descriptor = wgpu::BufferDescriptor { label: None, size: 4, usage, mapped_at_creation: false };
    let error = WgpuBuffer::new(DRIVER.device().create_buffer(&descriptor)).unwrap_err();
    assert!(error.to_string().contains("COPY_SRC"), "{error}");
}
