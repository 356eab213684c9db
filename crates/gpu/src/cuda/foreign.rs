//! Memory and streams of other libraries, which work in the same primary context.

#![expect(unsafe_code, reason = "foreign calls")]

use std::any::Any;
use std::ops::Range;

use cudarc::driver::result;
use cudarc::driver::sys::{CUevent_wait_flags, CUstream, CUstreamCaptureStatus};

use super::memory::ALIGNMENT;
use super::{CudaBuffer, CudaDriver};
use crate::GpuError;

/// A run of another library's memory.
#[derive(Debug)]
pub struct Loan {
    pub(super) addresses: Range<usize>,
    pub(super) is_donated: bool,
    _owner: Box<dyn Any + Send + Sync>,
}

impl Loan {
    /// A loan that lasts until `owner` is dropped. Programs may overwrite one that `is_donated`.
    ///
    /// # Safety
    /// The addresses are in one allocation on the open GPU. It stays until the work that was given it has run, and what
    /// else uses it is ordered before or after that work.
    pub unsafe fn new(addresses: Range<usize>, is_donated: bool, owner: impl Any + Send + Sync) -> Loan {
        Loan { addresses, is_donated, _owner: Box::new(owner) }
    }

    /// How many bytes of its buffer come before it. Kernels take only aligned buffers, so a loan that is not aligned is a
    /// view on one, and is copied as any other view is.
    pub fn offset(&self) -> usize {
        self.addresses.start % ALIGNMENT
    }
}

/// A stream of another library's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ForeignStream(usize);

impl ForeignStream {
    /// # Safety
    /// `handle` is a `CUstream` of the open GPU for as long as this is used.
    pub unsafe fn new(handle: usize) -> ForeignStream {
        ForeignStream(handle)
    }

    fn raw(self) -> CUstream {
        std::ptr::with_exposed_provenance_mut(self.0)
    }
}

impl CudaDriver {
    /// A buffer that ends with the loan.
    pub fn borrow(&self, loan: Loan) -> CudaBuffer {
        let start = loan.addresses.start - loan.offset();
        // SAFETY: allocations are aligned, so these bytes are in the loan's. A buffer never frees what it was lent.
        let slice = unsafe { self.stream().upgrade_device_ptr(start as u64, loan.addresses.end - start) };
        CudaBuffer::new(slice, Some(loan))
    }

    /// Has later work here wait for what `other` has been given so far. The host does not wait.
    pub fn follow(&self, other: ForeignStream) -> Result<(), GpuError> {
        self.order(other, [other.raw(), self.stream().cu_stream()])
    }

    /// Has later work on `other` wait for what has been submitted here so far. The host does not wait.
    pub fn precede(&self, other: ForeignStream) -> Result<(), GpuError> {
        self.order(other, [self.stream().cu_stream(), other.raw()])
    }

    fn order(&self, other: ForeignStream, [first, second]: [CUstream; 2]) -> Result<(), GpuError> {
        let state = self.turn()?;
        // The capture would spread to our stream, and its graph would name buffers that the pool gives to others.
        // SAFETY: the stream is alive.
        if unsafe { result::stream::is_capturing(other.raw()) }? != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE
        {
            return Err(GpuError::Unsupported(
                "einloom's work cannot be captured in another library's CUDA graph".into(),
            ));
        }
        // SAFETY: both streams are of this context. A wait is for the event as it is now, so one serves every call.
        unsafe {
            result::event::record(state.handover.cu_event(), first)?;
            Ok(result::stream::wait_event(
                second,
                state.handover.cu_event(),
                CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT,
            )?)
        }
    }
}
