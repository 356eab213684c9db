//! Writes out the kernels that a program would have on an H100, so that NVRTC can be tried on them with no GPU at hand.

use std::hash::BuildHasher;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use einloom_graph::Program;
use einloom_runtime::{Alias, RuntimeError, gpu_plan};
use rustc_hash::FxBuildHasher;

use super::discovery::nameless;
use super::source::Source;
use crate::{GpuError, emit};

/// Those of an H100 SXM.
const MULTIPROCESSORS: usize = 132;

/// If `EINLOOM_CUDA_DUMP` names a folder, gives each of the program's kernels a file there, named by its source's hash.
pub(crate) fn dump(program: &Program, aliases: &[Alias]) -> Result<(), RuntimeError> {
    static FOLDER: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| env::var_os("EINLOOM_CUDA_DUMP").filter(|path| !path.is_empty()).map(PathBuf::from));
    let Some(folder) = &*FOLDER else { return Ok(()) };
    let device = nameless(MULTIPROCESSORS, true);
    for (kernel, arguments) in gpu_plan(program, aliases, &device.limits)?.launches() {
        let source = Source(&emit::emit(kernel, &arguments, &device, 0)).to_string();
        let file = folder.join(format!("{:016x}.cu", FxBuildHasher.hash_one(&source)));
        let written = fs::create_dir_all(folder).and_then(|()| fs::write(&file, source));
        written.map_err(|cause| GpuError::Unsupported(format!("EINLOOM_CUDA_DUMP: {}: {cause}", file.display())))?;
    }
    Ok(())
}
