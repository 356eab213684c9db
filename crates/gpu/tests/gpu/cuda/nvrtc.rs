//! NVIDIA's own compiler takes the kernels, for an H100.

use std::path::PathBuf;
use std::{env, fs, thread};

use einloom_gpu::cuda::Compiler;

/// Starting NVRTC takes longer than most kernels do, so this many go in at once.
const BATCH: usize = 32;

fn compiler() -> Compiler {
    Compiler::new(90).unwrap()
}

/// The assembler may fuse any `mul` and `add` of floats, unless they name their rounding.
#[test]
fn a_multiply_and_an_add_round_apart() {
    let source =
        "__global__ void run(float* a, double* b) { a[0] = a[1] * a[2] + a[3] / a[4]; b[0] = b[1] * b[2] + b[3]; }";
    let ptx = compiler().ptx(source).unwrap();
    let expected = ["mul.rn.f32", "add.rn.f32", "div.rn.f32", "mul.rn.f64", "add.rn.f64", ".target sm_90"];
    assert!(expected.iter().all(|word| ptx.contains(word)) && !ptx.contains("fma") && !ptx.contains("ftz"), "{ptx}");
}

#[test]
fn a_failure_shows_the_compilers_log() {
    let error = compiler().cubin("__global__ void run() { missing(); }").unwrap_err().to_string();
    assert!(error.contains("identifier \"missing\" is undefined"), "{error}");
}

/// One source, in which each file has names of its own, and errors give its name.
fn side_by_side(files: &[PathBuf]) -> String {
    let part = |(number, file): (usize, &PathBuf)| {
        let source = fs::read_to_string(file).unwrap();
        format!("#define run run_{number}\nnamespace n{number} {{\n#line 1 {file:?}\n{source}\n}}\n#undef run\n")
    };
    files.iter().enumerate().map(part).collect()
}

#[test]
#[ignore = "it needs the folder EINLOOM_CUDA_DUMP, which running other tests with that setting fills"]
fn every_dumped_kernel_compiles() {
    let folder = env::var_os("EINLOOM_CUDA_DUMP").expect("EINLOOM_CUDA_DUMP names a folder");
    let files = Vec::from_iter(fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()));
    let (compiler, threads) = (&compiler(), thread::available_parallelism().unwrap().get());
    thread::scope(|scope| {
        for share in files.chunks(files.len().div_ceil(threads)) {
            scope.spawn(move || {
                for batch in share.chunks(BATCH) {
                    let cubin = compiler.cubin(&side_by_side(batch)).unwrap_or_else(|error| panic!("{error}"));
                    let last = format!("run_{}\0", batch.len() - 1);
                    assert!(cubin.starts_with(b"\x7fELF") && String::from_utf8_lossy(&cubin).contains(&last));
                }
            });
        }
    });
    println!("{} kernels compile for sm_90", files.len());
}
