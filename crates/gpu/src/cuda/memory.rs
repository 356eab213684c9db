//! Buffers, which are made and freed in the stream's order, and copying between them and the host.

#![expect(unsafe_code, reason = "foreign calls")]

use std::any::Any;
use std::mem::ManuallyDrop;

use cudarc::driver::sys::{CUdeviceptr, CUresult};
use cudarc::driver::{CudaSlice, CudaStream, DevicePtr, DriverError, result};

use super::{CudaDriver, Loan, identity};
use crate::memory::WORD;
use crate::{Buffer, GpuError};

/// What CUDA's allocations are aligned to, and cuBLASLt is promised.
pub(super) const ALIGNMENT: usize = 256;

/// Sets the identities of borrowed buffers apart from all others.
const BORROWED: u64 = 1 << 63;

/// Memory on a GPU that CUDA has opened.
#[derive(Debug)]
pub struct CudaBuffer {
    slice: ManuallyDrop<CudaSlice<u8>>,
    loan: Option<Loan>,
    pub(super) address: CUdeviceptr,
    pub(super) identity: u64,
}

impl CudaBuffer {
    /// The buffer itself. Elements lie as they do on the host.
    pub fn raw(&self) -> &CudaSlice<u8> {
        &self.slice
    }

    pub(super) fn of(buffer: &dyn Buffer) -> &CudaBuffer {
        (buffer as &dyn Any).downcast_ref().expect("the buffer is this driver's")
    }

    pub(super) fn new(slice: CudaSlice<u8>, loan: Option<Loan>) -> CudaBuffer {
        let address = slice.device_ptr(slice.stream()).0;
        // Memory is lent anew for each call, and a graph knows it only by its address.
        let identity = if loan.is_some() { BORROWED | address } else { identity() };
        CudaBuffer { slice: ManuallyDrop::new(slice), loan, address, identity }
    }

    /// The address of some of its bytes.
    fn span(&self, offset: usize, bytes: usize) -> CUdeviceptr {
        assert!(offset + bytes <= self.slice.len(), "a copy stays inside its buffers");
        self.address + offset as u64
    }

    /// Starts a copy of some of its bytes to the start of `target`.
    pub(super) fn copy(
        &self,
        offset: usize,
        target: &CudaBuffer,
        bytes: usize,
        on: &CudaStream,
    ) -> Result<(), GpuError> {
        // Copies are of whole words, but a loan may end within one.
        let room = self.bytes().saturating_sub(offset).min(target.bytes());
        let bytes = if room.next_multiple_of(WORD) == bytes { room } else { bytes };
        // SAFETY: both spans are inside their buffers, which are freed only after the stream's earlier work.
        Ok(unsafe {
            result::memcpy_dtod_async(target.span(0, bytes), self.span(offset, bytes), bytes, on.cu_stream())
        }?)
    }
}

impl Buffer for CudaBuffer {
    fn bytes(&self) -> usize {
        self.slice.len()
    }

    fn is_donated(&self) -> bool {
        self.loan.as_ref().is_some_and(|loan| loan.is_donated)
    }
}

impl Drop for CudaBuffer {
    fn drop(&mut self) {
        // SAFETY: the slice is not used again.
        let slice = unsafe { ManuallyDrop::take(&mut self.slice) };
        if self.loan.is_some() {
            slice.leak();
        } else {
            // `cudarc` frees without a context, which a GPU that has no memory pools needs.
            slice.context().record_err(slice.context().bind_to_thread());
        }
    }
}

impl CudaDriver {
    /// Takes memory that was allocated on [`CudaDriver::stream`].
    pub fn adopt(&self, slice: CudaSlice<u8>) -> Result<CudaBuffer, GpuError> {
        let (buffer, refuse) = (CudaBuffer::new(slice, None), |cause: String| Err(GpuError::Unsupported(cause)));
        if buffer.slice.stream() != self.stream() {
            refuse("a buffer must be allocated on the device's own stream".into())
        } else if buffer.bytes() == 0 || !buffer.bytes().is_multiple_of(4) {
            refuse(format!("a buffer's size must be a positive multiple of 4, not {}", buffer.bytes()))
        } else if !buffer.address.is_multiple_of(ALIGNMENT as u64) {
            refuse(format!("a buffer's address must be a multiple of {ALIGNMENT}, not {:#x}", buffer.address))
        } else {
            Ok(buffer)
        }
    }

    pub(super) fn storage(&self, bytes: usize) -> Result<CudaBuffer, GpuError> {
        let out_of_memory = || GpuError::OutOfMemory { name: self.description.name.clone(), bytes };
        if self.description.memory_bytes.is_some_and(|all| bytes as u64 > all) {
            return Err(out_of_memory());
        }
        // SAFETY: any bits are bytes.
        let allocate = || unsafe { self.stream().alloc(bytes.max(1).next_multiple_of(4)) };
        let is_full = |error: DriverError| error.0 == CUresult::CUDA_ERROR_OUT_OF_MEMORY;
        // CUDA's pool gives up what was freed only when the stream is waited for.
        let again =
            |error| if is_full(error) { self.stream().synchronize().and_then(|()| allocate()) } else { Err(error) };
        let slice = allocate().or_else(again);
        let slice = slice.map_err(|error| if is_full(error) { out_of_memory() } else { error.into() })?;
        Ok(CudaBuffer::new(slice, None))
    }

    pub(super) fn upload(&self, buffer: &CudaBuffer, bytes: &[u8]) -> Result<(), GpuError> {
        let (address, mut state) = (buffer.span(0, bytes.len()), self.turn()?);
        // SAFETY: the span is inside the buffer, which is freed only after the stream's earlier work.
        Ok(unsafe { state.staging.upload(address, bytes) }?)
    }

    pub(super) fn download(&self, buffer: &CudaBuffer, bytes: &mut [u8]) -> Result<(), GpuError> {
        if !bytes.is_empty() {
            let (address, _turn) = (buffer.span(0, bytes.len()), self.turn()?);
            // SAFETY: the span is inside the buffer, and `bytes` is borrowed until the copy has ended.
            unsafe { result::memcpy_dtoh_async(bytes, address, self.stream().cu_stream()) }?;
        }
        Ok(self.stream().synchronize()?)
    }
}
