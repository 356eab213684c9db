//! The driver's calls, on machines of several kinds.

use std::sync::Arc;
use std::{fs, thread};

use einloom_core::{Array, ArrayType, DType, Scalar, settings};
use einloom_gpu::cuda::{self, CudaDriver, api};
use einloom_gpu::shader::Shader;
use einloom_gpu::{Buffer, Command, Driver, Gpu, GpuError};
use einloom_graph::{Binary, Builder, Dot, Op, Program, interpret};
use einloom_runtime::Accelerator;

use super::library::check_library;
use super::stand_in::{calls, on};

fn gpu() -> Gpu {
    Gpu::new(cuda::open().unwrap())
}

/// Several times over, multiplies by a square matrix and takes away the transpose.
fn chain(dtype: DType, side: usize, products: usize) -> Program {
    let mut builder = Builder::new();
    let x = builder.input(ArrayType::new(dtype, [side, side]));
    let dot = Op::Dot(Dot { batch: Default::default(), contracted: [(1, 0)][..].into(), ..Dot::default() });
    let step = |so_far, _| {
        let product = builder.apply(dot.clone(), &[x, so_far]).unwrap();
        let transposed = builder.apply(Op::Transpose([1, 0][..].into()), &[product]).unwrap();
        builder.apply(Op::Binary(Binary::Sub), &[product, transposed]).unwrap()
    };
    let output = (0..products).fold(x, step);
    builder.finish(&[output])
}

fn matrix(dtype: DType, side: usize, seed: usize) -> Array {
    let cell = |index: &[usize]| Scalar::new(((index[0] * index[0] + 3 * index[1] + seed * index[0]) % 5) as f32 - 2.0);
    Array::from_fn(ArrayType::new(dtype, [side, side]), |index| cell(index).convert(dtype)).unwrap()
}

/// Runs a program of several kernels on new data each time.
fn check_calls(gpu: &Gpu, count: usize) {
    let program = chain(DType::I32, 5, 24);
    let executable = gpu.compile(&program, &[], None).unwrap();
    for seed in 0..count {
        let mut arguments = [matrix(DType::I32, 5, seed)];
        let expected = interpret(&program, &arguments).unwrap();
        assert_eq!(executable.run(&mut arguments, 1).unwrap(), expected);
    }
}

fn filled(driver: &dyn Driver, bytes: &[u8]) -> Arc<dyn Buffer> {
    let buffer = driver.allocate(bytes.len()).unwrap();
    driver.write(&*buffer, bytes).unwrap();
    buffer
}

#[test]
fn what_a_machine_lacks_is_named() {
    // A system's own libraries would be found in place of those that are left out.
    #[expect(unsafe_code)]
    // SAFETY: libraries of these names are NVIDIA's, or the stand-ins.
    let lacks_either = || unsafe { !api::driver::sys::is_culib_present() || !api::nvrtc::sys::is_culib_present() };
    for (machine, cause) in [
        ("-cuda", "cuda has no driver: NVIDIA's driver (libcuda) is not installed"),
        ("-nvrtc", "cuda has no driver: NVRTC (libnvrtc) is not on the library path"),
        ("DEVICES=0", "cuda finds no device: no CUDA-capable device is detected (CUDA_ERROR_NO_DEVICE)"),
        ("DRIVER_VERSION=11080", "driver offers CUDA 11.8: 12.0 or later is needed"),
        ("NVRTC_MAJOR=11", "NVRTC 11.0 is too old"),
        ("DRIVER_VERSION=12040", "NVRTC 13.0 is too new for NVIDIA's driver, which offers CUDA 12.4"),
        ("ARCHITECTURE=61", "NVRTC 13.0 cannot compile for sm_61"),
    ] {
        on(machine, || {
            if !machine.starts_with('-') || lacks_either() {
                let error = cuda::open().err().unwrap();
                assert!(error.to_string().contains(cause), "{error}");
                assert_eq!(cuda::gpus().unwrap_err(), error);
            }
        });
    }
}

#[test]
fn every_gpu_is_described() {
    on("DEVICES=2", || {
        let gpus = cuda::gpus().unwrap();
        assert_eq!(Vec::from_iter(gpus.iter().map(|gpu| &gpu.name)), ["Stand-in 0", "Stand-in 1"]);
        assert_eq!(gpus[0].driver, "CUDA 13.0, sm_90, NVRTC 13.0, cuBLASLt 13.1");
    });
    on("DRIVER_VERSION=12040 NVRTC_MAJOR=12", || assert!(!gpu().description().limits.has_library));
}

#[test]
fn memory_runs_out_with_an_error_and_comes_back() {
    for machine in ["MEMORY=1000", "MEMORY=1000 POOLS=0"] {
        on(machine, || {
            let driver = cuda::open().unwrap();
            let held = driver.allocate(600).unwrap();
            for bytes in [600, usize::MAX] {
                assert_eq!(
                    driver.allocate(bytes).err(),
                    Some(GpuError::OutOfMemory { name: "Stand-in 0".into(), bytes })
                );
            }
            thread::spawn(|| drop(held)).join().unwrap();
            assert_eq!([600, 0, 5].map(|bytes| driver.allocate(bytes).unwrap().bytes()), [600, 4, 8]);
        });
    }
}

#[test]
fn uploads_wait_only_for_the_staging_that_they_reuse() {
    on("", || {
        let driver = &*cuda::open().unwrap();
        let waits = || [calls("cuStreamSynchronize"), calls("cuEventSynchronize")];
        let pattern = |len: usize| Vec::from_iter(0..=250).repeat(len.div_ceil(251));
        let small = [1, 300, 5 << 20, 5 << 20].map(|len| (filled(driver, &pattern(len)), len));
        assert_eq!(waits(), [0, 0]);
        let large = (filled(driver, &pattern(41 << 20)), 41 << 20);
        assert_eq!(waits(), [0, 4]);
        for (buffer, len) in small.into_iter().chain([large]) {
            let mut read = vec![0; len];
            driver.read(&*buffer, &mut read).unwrap();
            assert!(read == pattern(len)[..len], "{len} bytes");
        }
    });
}

#[test]
fn a_call_that_is_repeated_becomes_a_graph() {
    on("", || {
        check_calls(&gpu(), 8);
        assert_eq!((calls("cuGraphInstantiateWithFlags"), calls("cuGraphLaunch")), (1, 7));
    });
    on("GRAPHS=0", || {
        check_calls(&gpu(), 8);
        assert_eq!((calls("cuGraphInstantiateWithFlags"), calls("cuGraphLaunch")), (1, 0));
    });
}

#[test]
fn a_graph_is_replayed_only_for_its_own_buffers_and_offsets() {
    on("", || {
        let driver = &*cuda::open().unwrap();
        for round in 0..3 {
            let (source, target) = (filled(driver, &[[round; 4], [9; 4]].concat()), filled(driver, &[7; 4]));
            for (offset, expected) in [(0, round), (0, round), (4, 9), (0, round)] {
                let (copy, mut read) =
                    (Command::Copy { source: source.clone(), offset, target: target.clone(), bytes: 4 }, [0; 4]);
                driver.submit(&vec![copy; 4]).and_then(|()| driver.read(&*target, &mut read)).unwrap();
                assert_eq!(read, [expected; 4]);
            }
        }
        assert_eq!(calls("cuGraphLaunch"), 6);
    });
}

#[test]
fn calls_that_never_come_a_third_time_stop_being_captured() {
    on("", || {
        let driver = &*cuda::open().unwrap();
        for _ in 0..8 {
            let (source, target) = (filled(driver, &[1; 4]), filled(driver, &[2; 4]));
            let commands = vec![Command::Copy { source, offset: 0, target, bytes: 0 }; 4096];
            driver.submit(&commands).and_then(|()| driver.submit(&commands)).unwrap();
        }
        assert_eq!(calls("cuGraphInstantiateWithFlags"), 4);
    });
}

#[test]
fn threads_share_a_gpu() {
    for machine in ["", "POOLS=0"] {
        on(machine, || {
            let gpu = gpu();
            check_calls(&gpu, 1);
            thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| check_calls(&gpu, 20)))));
        });
    }
}

#[test]
fn code_that_is_dropped_while_it_runs_stays_loaded() {
    on("", || {
        let driver = cuda::open().unwrap();
        let (parameters, shared, types, body) = Default::default();
        let code = driver.compile(&Shader { parameters, shared, threads: 64, workgroups: 1, types, body }).unwrap();
        driver.submit(&[Command::Launch { code, arguments: Vec::new() }]).unwrap();
        assert_eq!(driver.finish(), Ok(()));
    });
}

#[test]
fn compiled_code_is_found_on_disk_unless_it_is_damaged() {
    on("", || {
        let compiled = || {
            check_calls(&gpu(), 1);
            calls("nvrtcCompileProgram")
        };
        let kernels = compiled();
        assert!(kernels > 0 && compiled() == kernels);
        for file in fs::read_dir(settings::cache_path().unwrap().join("gpu")).unwrap() {
            fs::File::options().write(true).open(file.unwrap().path()).unwrap().set_len(5000).unwrap();
        }
        assert_eq!([compiled(), compiled()], [2 * kernels; 2]);
    });
}

#[test]
fn cublas_is_told_where_each_matrix_lies() {
    on("", || check_library(&*cuda::open().unwrap()));
}

#[test]
fn a_large_product_goes_to_cublas_unless_it_declines() {
    const SIDE: usize = 408;
    for (machine, products) in [("", 1), ("PRODUCTS=0", 0)] {
        on(machine, || {
            let x = matrix(DType::F32, SIDE, 1);
            let result = gpu()
                .compile(&chain(DType::F32, SIDE, 1), &[], None)
                .unwrap()
                .run(&mut [x.clone()], 1)
                .unwrap()
                .remove(0);
            let at = |array: &Array, row, column| array.get(&[row, column]).to_f64();
            let square = |row, column| (0..SIDE).map(|term| at(&x, row, term) * at(&x, term, column)).sum::<f64>();
            for (row, column) in (0..SIDE).map(|row| (row, (7 * row + 3) % SIDE)) {
                assert_eq!(at(&result, row, column), square(row, column) - square(column, row));
            }
            assert_eq!(calls("cublasLtMatmul"), products);
        });
    }
}

#[test]
fn a_callers_memory_is_adopted_if_it_is_on_the_stream() {
    on("", || {
        let driver = CudaDriver::open().unwrap();
        let (bytes, stream) = ([1_u8, 2, 3, 4], driver.stream());
        let (buffer, mut read) = (driver.adopt(stream.clone_htod(&bytes).unwrap()).unwrap(), [0; 4]);
        driver.read(&buffer, &mut read).unwrap();
        assert_eq!(read, bytes);
        let refusal = |slice| driver.adopt(slice).unwrap_err().to_string();
        assert!(refusal(stream.clone_htod(&bytes[1..]).unwrap()).contains("multiple of 4, not 3"));
        assert!(refusal(stream.context().new_stream().unwrap().clone_htod(&bytes).unwrap()).contains("own stream"));
    });
}
