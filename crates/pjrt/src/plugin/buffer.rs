//! Buffers: dense arrays in the host's own memory, which it may read in place, or in a GPU's.

use std::ffi::{c_int, c_void};
use std::sync::{Mutex, MutexGuard, PoisonError};

use einloom::devices;
use einloom_core::{Array, ArrayType, Axes, Layout, Memory, Shape, Storage};

use super::abi::{Ignored, List, Out, calls};
use super::device::Device;
use super::error::{Code, Error, Result, require};
use super::event::{Event, Unfinished};
use super::types::{Described, ElementType, MemoryLayout, RowMajor};

/// The least of the promises under which the host's memory stays as it is for as long as a buffer uses it.
const IMMUTABLE_ZERO_COPY: c_int = 2;

pub struct Buffer {
    device: &'static Device,
    ty: Described,
    /// The end of the work that gives it its value.
    ready: Event,
    state: Mutex<State>,
}

struct State {
    /// `None` once it is deleted or donated, and an error if its program was stopped.
    value: Option<Result<Array>>,
    /// One for each of the host's views, so that the memory is neither freed nor overwritten under them.
    views: Vec<Array>,
}

impl Buffer {
    pub fn new(device: &'static Device, ty: Described, value: Result<Array>, ready: Event) -> Box<Buffer> {
        Box::new(Buffer { device, ty, ready, state: Mutex::new(State { value: Some(value), views: Vec::new() }) })
    }

    pub fn array(&self) -> Result<Array> {
        self.read(|array| Ok(array.clone()))
    }

    fn read<T>(&self, read: impl FnOnce(&Array) -> Result<T>) -> Result<T> {
        read(self.state().value.as_ref().ok_or_else(deleted)?.as_ref().map_err(Error::clone)?)
    }

    /// The array, which the buffer gives up.
    pub fn take(&self) -> Result<Array> {
        let value = self.state().value.take();
        value.ok_or_else(deleted)?
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn deleted() -> Error {
    Code::InvalidArgument.saying("the buffer has been deleted or donated")
}

pub fn bytes(dense: &Array) -> Result<&[u8]> {
    Ok(dense.contiguous_bytes()?.expect("buffers are dense"))
}

/// Memory of the host's, until the end of the call or, if there is one, until `_owner` is dropped.
struct Loan {
    start: *const u8,
    len: usize,
    _owner: Option<Unfinished>,
}

// SAFETY: the bytes are only read, and PJRT lets any thread give them back.
unsafe impl Send for Loan {}
// SAFETY: as above.
unsafe impl Sync for Loan {}

impl Memory for Loan {
    fn bytes(&self) -> &[u8] {
        // SAFETY: the host keeps the bytes until it is told that they are no longer used.
        if self.len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.start, self.len) } }
    }
}

/// A view of the host's memory, whose elements are `steps` bytes apart, or row by row if there are none.
fn borrow(ty: ArrayType, first: *const u8, steps: &[i64], owner: Option<Unfinished>) -> Result<Array> {
    if steps.is_empty() || ty.bytes() == 0 {
        let loan = Loan { start: first, len: ty.bytes(), _owner: owner };
        return Ok(Array::from_storage(ty, Storage::lent(Box::new(loan))));
    }
    require!(steps.len() == ty.shape.rank(), "{ty} cannot have the strides {steps:?}");
    let size = ty.dtype.size();
    let reaches = ty.shape.iter().zip(steps).map(|(&extent, &step)| (extent as isize - 1) * step as isize);
    let (before, after) = reaches.fold((0, 0), |(low, high), reach| (low - reach.min(0), high + reach.max(0)));
    let loan = Loan { start: first.wrapping_offset(-before), len: (before + after) as usize + size, _owner: owner };
    // The fields of records lie at any distance, so such elements are gathered as bytes.
    let is_regular = first.addr().is_multiple_of(size) && steps.iter().all(|step| step % size as i64 == 0);
    let (unit, width) = if is_regular { (ty.dtype, size) } else { (einloom_core::DType::U8, 1) };
    let whole = Array::from_storage(ArrayType::new(unit, [loan.len / width]), Storage::lent(Box::new(loan)));
    let mut strides = Axes::from_iter(steps.iter().map(|&step| step as isize / width as isize));
    let offset = before as usize / width;
    if is_regular {
        return Ok(whole.view(ty.shape, Layout { strides, offset }));
    }
    strides.push(1);
    let gathered = whole.view(ty.shape.iter().copied().chain([size]).collect(), Layout { strides, offset });
    Ok(Array::from_bytes(ty, bytes(&gathered.dense_copy()?)?)?)
}

fn permuted(array: &Array, axes: &[usize]) -> Array {
    let strides = axes.iter().map(|&axis| array.layout().strides[axis]).collect();
    array.view(Shape::from_iter(axes.iter().map(|&axis| array.shape()[axis])), Layout { strides, ..*array.layout() })
}

/// Copies a dense array's bytes to the host. Those of a GPU go straight there, and no other copy is kept.
fn read_into(dense: &Array, target: &mut [u8]) -> Result<()> {
    match dense.storage().device_memory().filter(|_| dense.storage().is_device_only()) {
        Some(memory) => memory.download(target)?,
        None => target.copy_from_slice(bytes(dense)?),
    }
    Ok(())
}

/// The array in memory that no other has, on the same device.
fn copied(array: &Array) -> Result<Array> {
    if !array.is_contiguous() || array.storage().is_device_only() {
        return Ok(array.dense_copy()?);
    }
    let mut storage = Storage::recycled(array.ty().bytes())?;
    storage.bytes_mut()?.copy_from_slice(bytes(array)?);
    Ok(Array::from_storage(array.ty().clone(), storage))
}

calls! {
    fn Client_BufferFromHostBuffer(
        client: &'static Device,
        data: *const u8,
        element: ElementType,
        extents: List<i64>,
        steps: List<i64>,
        promise: c_int,
        _placement: [Ignored; 2],
        layout: Option<&'static MemoryLayout>,
        done_with_data: Out<Box<Event>>,
        buffer: Out<Box<Buffer>>,
    ) {
        if MemoryLayout::permutation(*layout, extents.len)?.is_some() {
            return Err(Code::Unimplemented.saying("buffers lie row by row, and in no other order"));
        }
        // As on XLA's CPU, so that a later write to the host's array shows in no more cases than it does there.
        let may_share =
            client.gpu.is_none() && *promise >= IMMUTABLE_ZERO_COPY && data.addr().is_multiple_of(Storage::ALIGNMENT);
        let (event, unfinished) = may_share.then(Event::later).unzip();
        let view = borrow(element.with(extents)?, *data, steps, unfinished)?;
        let array = match &client.gpu {
            Some(gpu) => devices::receive(gpu.device, &view)?,
            None if may_share && view.covers_storage() => view,
            None => copied(&view)?,
        };
        done_with_data.set(event.map_or_else(Event::done, Box::new));
        let ty = Described { element: *element, extents: extents[..].into() };
        buffer.set(Buffer::new(client, ty, Ok(array), client.caught_up()));
    }

    fn Buffer_ToHostBuffer(
        buffer: &'static Buffer,
        layout: Option<&'static MemoryLayout>,
        target: *mut u8,
        room: usize,
        event: Out<Option<Box<Event>>>,
    ) {
        let array = buffer.array()?;
        if target.is_null() {
            *room = array.ty().bytes();
            event.set(Some(Event::done()));
            return Ok(());
        }
        require!(*room >= array.ty().bytes(), "{} does not fit in {room} bytes", array.ty());
        let order = MemoryLayout::permutation(*layout, array.shape().rank())?;
        let array = order.map_or(Ok(array.clone()), |axes| permuted(&array, &axes).dense_copy())?;
        // SAFETY: the host gives `room` bytes of its own, which are only written.
        read_into(&array, unsafe { std::slice::from_raw_parts_mut(*target, array.ty().bytes()) })?;
        event.set(Some(Event::done()));
    }

    fn copy_buffer(buffer: &'static Buffer, target: &'static Device, copy: Out<Box<Buffer>>) {
        let array = copied(&buffer.array()?)?;
        copy.set(Buffer::new(target, buffer.ty.clone(), Ok(array), target.caught_up()));
    }

    fn Buffer_Destroy(buffer: Option<Box<Buffer>>) { *buffer = None }
    fn Buffer_Delete(buffer: &'static Buffer) { _ = buffer.take() }
    fn Buffer_IsDeleted(buffer: &'static Buffer, is_gone: Out<bool>) { is_gone.set(buffer.state().value.is_none()) }
    fn Buffer_ElementType(buffer: &'static Buffer, element: Out<ElementType>) { element.set(buffer.ty.element) }
    fn Buffer_Dimensions(buffer: &'static Buffer, extents: Out<List<i64>>) { extents.set(List::of(&buffer.ty.extents)) }
    fn Buffer_DynamicDimensionIndices(_buffer: Ignored, axes: Out<List<usize>>) { axes.set(List::of(&[])) }
    fn Buffer_IsOnCpu(buffer: &'static Buffer, is_on_cpu: Out<bool>) { is_on_cpu.set(buffer.device.gpu.is_none()) }
    fn buffer_device(buffer: &'static Buffer, device: Out<&'static Device>) { device.set(buffer.device) }

    fn buffer_layout(buffer: &'static Buffer, layout: Out<Box<RowMajor>>) {
        layout.set(Box::new(RowMajor(buffer.ty.extents.len())));
    }

    fn Buffer_OnDeviceSizeInBytes(buffer: &'static Buffer, size: Out<usize>) {
        size.set(buffer.ty.element.with(&buffer.ty.extents)?.bytes());
    }

    fn Buffer_ReadyEvent(buffer: &'static Buffer, event: Out<Box<Event>>) {
        event.set(Box::new(buffer.read(|_| Ok(buffer.ready.clone())).unwrap_or_else(|error| Event::Done(Some(error)))));
    }

    fn buffer_address(buffer: &'static Buffer, address: Out<*const c_void>) {
        if buffer.device.gpu.is_some() {
            return Err(Code::Unimplemented.saying("an array on a GPU gives out no address: copy it to the host"));
        }
        address.set(buffer.read(|array| Ok(bytes(array)?.as_ptr().cast()))?);
    }

    fn Buffer_IncreaseExternalReferenceCount(buffer: &'static Buffer) {
        let array = buffer.array()?;
        buffer.state().views.push(array);
    }

    fn Buffer_DecreaseExternalReferenceCount(buffer: &'static Buffer) {
        let view = buffer.state().views.pop();
        require!(view.is_some(), "the buffer has no external reference");
    }
}
