//! Arrays in the memory of the `cuda` device, and the order between their libraries' streams and einloom's.
//!
//! This has never run on a GPU.

use std::ops::Range;
use std::sync::Arc;

use einloom::devices::cuda::api::driver::DevicePtr;
use einloom::devices::cuda::{self, ForeignStream, Loan};
use einloom::{ArrayType, Device, Tensor};

use super::{LEGACY_STREAM, Owner};
use crate::failure::Outcome;

/// The handle of einloom's stream.
pub fn own_stream() -> Outcome<usize> {
    Ok(cuda::stream()?.cu_stream().addr())
}

fn foreign(handle: usize) -> ForeignStream {
    // SAFETY: DLPack's other party names a live stream of the array's device, and it is used only during that exchange.
    unsafe { ForeignStream::new(handle) }
}

/// Has einloom's stream wait for another.
pub fn follow(stream: usize) -> Outcome<()> {
    Ok(cuda::follow(foreign(stream))?)
}

/// Has a stream wait for einloom's. If it is not known, the host waits instead.
pub fn precede(stream: Option<usize>) -> Outcome<()> {
    Ok(stream.map_or_else(|| einloom::devices::finish(Device::Cuda), |stream| cuda::precede(foreign(stream)))?)
}

pub(super) fn borrow(
    owner: Arc<Owner>,
    addresses: Range<usize>,
    may_write: bool,
    (ty, strides, offset): (&ArrayType, &[isize], usize),
) -> Outcome<Tensor> {
    // SAFETY: the owner keeps the array, and it is used only in a `Visit`, which orders the streams.
    Ok(cuda::borrow(unsafe { Loan::new(addresses, may_write, owner) }, ty, strides, offset)?)
}

/// A tensor's elements, in row-major order, which stay as they are while this lives.
pub struct Export {
    memory: einloom::devices::Handle<cuda::api::driver::CudaSlice<u8>>,
    reader: Reader,
}

/// Who may still be reading an export when it is given back.
enum Reader {
    Nobody,
    Legacy,
    /// Any other stream may have been destroyed by then.
    Unknown,
}

impl Export {
    /// For a consumer that has no work on the device, or orders its own.
    pub fn new(tensor: &Tensor) -> Outcome<Export> {
        Ok(Export { memory: cuda::buffer(tensor)?, reader: Reader::Nobody })
    }

    /// For a consumer whose work is on `stream`, which waits for the elements. Without one, it sees to that itself.
    pub fn read_on(mut self, stream: Option<usize>) -> Outcome<Export> {
        if stream.is_some() {
            precede(stream)?;
        }
        self.reader = if stream == Some(LEGACY_STREAM) { Reader::Legacy } else { Reader::Unknown };
        Ok(self)
    }

    pub fn address(&self) -> usize {
        self.memory.device_ptr(self.memory.stream()).0 as usize
    }
}

impl Drop for Export {
    /// The pool hands the memory out at once, so einloom's next work must come after the consumer's last.
    fn drop(&mut self) {
        let is_ordered = match self.reader {
            Reader::Nobody => true,
            Reader::Legacy => follow(LEGACY_STREAM).is_ok(),
            Reader::Unknown => false,
        };
        if !is_ordered {
            // A failure here is the device's, and its next use reports it.
            _ = self.memory.context().synchronize();
        }
    }
}
