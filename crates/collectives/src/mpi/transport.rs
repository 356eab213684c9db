//! Non-blocking MPI calls on buffers that their requests own.
//!
//! The `mpi` crate's safe requests borrow their buffers for a scope, and a transfer outlives the call that starts it.
//! Return codes are not read, since MPI's default is to end the job, with a message, at any error.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ops::Range;
use std::rc::Rc;

use einloom_core::{AllocationError, Array, DType, Storage};
use einloom_graph::Binary;
use mpi::collective::SystemOperation;
use mpi::environment::Universe;
use mpi::ffi::{self, MPI_Request};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{AsRaw, Communicator, Equivalence};

use crate::{Messages, Transfer, Transport};

/// MPI counts in an `int`, so anything longer goes in pieces of this size.
const MAX_MESSAGE_BYTES: usize = 1 << 30;

pub struct Mpi {
    world: SimpleCommunicator,
    universe: Rc<Universe>,
}

impl Mpi {
    pub fn new(universe: Rc<Universe>) -> Mpi {
        Mpi { world: universe.world(), universe }
    }

    /// Requests on these buffers, of which there are none yet, and the buffers' addresses.
    fn requests(&self, outgoing: Option<Array>, incoming: Storage) -> (Box<Requests>, *const u8, *mut u8) {
        let (buffers, _universe) = (Some((outgoing, incoming)), self.universe.clone());
        let mut requests = Box::new(Requests { handles: Vec::new(), buffers, _universe });
        let (outgoing, incoming) = requests.buffers.as_mut().expect("they were just put there");
        let source = outgoing.as_ref().map_or(&[][..], bytes).as_ptr();
        let target = incoming.bytes_mut().expect("what is received into is allocated").as_mut_ptr();
        (requests, source, target)
    }
}

fn bytes(array: &Array) -> &[u8] {
    array.contiguous_bytes().ok().flatten().expect("what is sent is contiguous and allocated")
}

/// The offset and the length of each piece of a range, which must lie within `len` bytes.
fn pieces(range: Range<usize>, len: usize) -> impl Iterator<Item = (usize, c_int)> {
    assert!(range.end <= len, "a message leaves its buffer");
    range.clone().step_by(MAX_MESSAGE_BYTES).map(move |at| (at, (range.end - at).min(MAX_MESSAGE_BYTES) as c_int))
}

impl Transport for Mpi {
    fn rank(&self) -> usize {
        self.world.rank() as usize
    }

    fn ranks(&self) -> usize {
        self.world.size() as usize
    }

    fn exchange(&mut self, Messages { tag, outgoing, sends, incoming, receives }: Messages) -> Box<dyn Transfer> {
        let (sent, received) = (bytes(&outgoing).len(), incoming.len());
        let (mut requests, source, target) = self.requests(Some(outgoing), incoming);
        let (byte, tag, world) = (u8::equivalent_datatype().as_raw(), c_int::from(tag), self.world.as_raw());
        for (peer, range) in receives {
            for (at, len) in pieces(range, received) {
                // SAFETY: the piece lies in a buffer that the requests own, and show to nobody until they are over.
                unsafe { ffi::MPI_Irecv(target.add(at).cast(), len, byte, peer as c_int, tag, world, requests.next()) };
            }
        }
        for (peer, range) in sends {
            for (at, len) in pieces(range, sent) {
                // SAFETY: the piece lies in an array that the requests keep, and that nobody can write while they do.
                unsafe { ffi::MPI_Isend(source.add(at).cast(), len, byte, peer as c_int, tag, world, requests.next()) };
            }
        }
        requests
    }

    fn reduce(&mut self, fold: Binary, operand: Array, result: Storage) -> Box<dyn Transfer> {
        let element = match operand.dtype() {
            DType::F32 => f32::equivalent_datatype(),
            DType::F64 => f64::equivalent_datatype(),
            DType::I32 => i32::equivalent_datatype(),
            DType::I64 => i64::equivalent_datatype(),
            other => unreachable!("MPI is not asked to reduce {other}"),
        };
        let operation = match fold {
            Binary::Add => SystemOperation::sum(),
            Binary::Max => SystemOperation::max(),
            Binary::Min => SystemOperation::min(),
            other => unreachable!("MPI is not asked to reduce with {}", other.name()),
        };
        let (sent, received, size) = (bytes(&operand).len(), result.len(), operand.dtype().size() as c_int);
        let (mut requests, source, target) = self.requests(Some(operand), result);
        let (element, operation, world) = (element.as_raw(), operation.as_raw(), self.world.as_raw());
        for (at, len) in pieces(0..sent, received) {
            // SAFETY: as in `exchange`, for both buffers.
            unsafe {
                let (source, target) = (source.add(at).cast(), target.add(at).cast());
                ffi::MPI_Iallreduce(source, target, len / size, element, operation, world, requests.next());
            }
        }
        requests
    }

    fn broadcast(&mut self, root: usize, bytes: Storage) -> Box<dyn Transfer> {
        let (total, byte, world) = (bytes.len(), u8::equivalent_datatype().as_raw(), self.world.as_raw());
        let (mut requests, _, target) = self.requests(None, bytes);
        for (at, len) in pieces(0..total, total) {
            // SAFETY: as for the receives of `exchange`.
            unsafe { ffi::MPI_Ibcast(target.add(at).cast(), len, byte, root as c_int, world, requests.next()) };
        }
        requests
    }
}

struct Requests {
    /// Those that may not be over.
    handles: Vec<MPI_Request>,
    buffers: Option<(Option<Array>, Storage)>,
    _universe: Rc<Universe>,
}

impl Requests {
    /// Room for one more handle.
    fn next(&mut self) -> &mut MPI_Request {
        // SAFETY: the library's constants are never written.
        self.handles.push(unsafe { ffi::RSMPI_REQUEST_NULL });
        self.handles.last_mut().expect("one was just pushed")
    }
}

impl Transfer for Requests {
    fn poll(&mut self) -> bool {
        if !self.handles.is_empty() {
            let (count, mut over) = (self.handles.len() as c_int, 0);
            // SAFETY: these are live requests, on the thread that started MPI, which the universe keeps running.
            unsafe { ffi::MPI_Testall(count, self.handles.as_mut_ptr(), &mut over, ffi::RSMPI_STATUSES_IGNORE) };
            self.handles.retain(|_| over == 0);
        }
        self.handles.is_empty()
    }

    fn into_bytes(mut self: Box<Self>) -> Result<Storage, AllocationError> {
        assert!(self.handles.is_empty(), "the transfer is not over");
        Ok(self.buffers.take().expect("the buffers are taken once").1)
    }
}

/// A job that has failed leaves requests that will never match. MPI may still touch their buffers, so those are leaked.
impl Drop for Requests {
    fn drop(&mut self) {
        if !self.handles.is_empty() {
            std::mem::forget(self.buffers.take());
        }
    }
}
