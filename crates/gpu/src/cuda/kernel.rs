//! Compiled kernels, ours or cuBLASLt's, and the commands that launch them.

#![expect(unsafe_code, reason = "foreign calls")]

use std::any::Any;
use std::ffi::c_void;
use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaFunction, CudaStream, result};
use cudarc::nvrtc::Ptx;
use smallvec::SmallVec;

use super::product::Matmul;
use super::source::ENTRY;
use super::{CudaBuffer, identity};
use crate::shader::Shader;
use crate::{Code, Command, GpuError};

pub(super) struct CudaCode {
    pub identity: u64,
    body: Body,
    /// The size that each argument must have.
    argument_bytes: Vec<usize>,
    bytes: usize,
}

enum Body {
    Generated(Function),
    Library(Box<Matmul>),
}

struct Function {
    function: CudaFunction,
    workgroups: u32,
    threads: u32,
    /// Where it runs.
    stream: Arc<CudaStream>,
}

impl CudaCode {
    /// Loads what NVRTC made of a shader.
    pub fn load(shader: &Shader, cubin: Vec<u8>, stream: &Arc<CudaStream>) -> Result<CudaCode, GpuError> {
        let bytes = cubin.len();
        let function = stream.context().load_module(Ptx::from_binary(cubin))?.load_function(ENTRY)?;
        let (workgroups, threads) = (shader.workgroups as u32, shader.threads as u32);
        let body = Body::Generated(Function { function, workgroups, threads, stream: stream.clone() });
        let argument_bytes = shader.parameters.iter().map(|array| array.len * array.dtype.size()).collect();
        Ok(CudaCode { identity: identity(), body, argument_bytes, bytes })
    }

    pub fn library(matmul: Matmul) -> CudaCode {
        let (argument_bytes, bytes) = (matmul.argument_bytes(), size_of::<Matmul>());
        CudaCode { identity: identity(), body: Body::Library(Box::new(matmul)), argument_bytes, bytes }
    }

    pub fn of(code: &dyn Code) -> &CudaCode {
        (code as &dyn Any).downcast_ref().expect("the code is this driver's")
    }
}

impl Code for CudaCode {
    fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        // Its module is about to be unloaded, and may still be running.
        self.stream.context().record_err(self.stream.synchronize());
    }
}

/// Puts a command on a stream, whose context is this thread's.
pub(super) fn enqueue(command: &Command, stream: &CudaStream) -> Result<(), GpuError> {
    let (CudaCode { body, argument_bytes, .. }, arguments) = match command {
        Command::Launch { code, arguments } => (CudaCode::of(&**code), arguments),
        Command::Copy { bytes: 0, .. } => return Ok(()),
        Command::Copy { source, offset, target, bytes } => {
            return CudaBuffer::of(&**source).copy(*offset, CudaBuffer::of(&**target), *bytes, stream);
        }
    };
    let fits = |(at, &bytes): (usize, &usize)| arguments.get(at).is_some_and(|buffer| buffer.bytes() >= bytes);
    assert!(argument_bytes.iter().enumerate().all(fits), "a kernel gets a large enough buffer for each parameter");
    let mut addresses: SmallVec<[CUdeviceptr; 16]> =
        arguments.iter().map(|buffer| CudaBuffer::of(&**buffer).address).collect();
    match *body {
        // SAFETY: the buffers are large enough, and are freed only after the stream's earlier work.
        Body::Library(ref matmul) => unsafe { matmul.launch(&addresses, stream) },
        Body::Generated(Function { ref function, workgroups, threads, .. }) => {
            let mut parameters: SmallVec<[*mut c_void; 16]> =
                addresses.iter_mut().map(|address| std::ptr::from_mut(address).cast()).collect();
            let (function, grid, block) = (function.cu_function(), (workgroups, 1, 1), (threads, 1, 1));
            // SAFETY: as above, and a shader reaches nothing outside its arrays. The parameters are copied at once.
            Ok(unsafe { result::launch_kernel(function, grid, block, 0, stream.cu_stream(), &mut parameters) }?)
        }
    }
}
