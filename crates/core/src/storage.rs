//! Bytes on the host, on a device or on both. The host's are aligned, and allocated on first use.
#![allow(unsafe_code)]

use std::fs::File;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::{alloc, fmt, io};

use memmap2::{Mmap, MmapOptions, MmapRaw};

use crate::{DeviceMemory, Element, ShapeError, slab};

/// The sizes of block worth keeping for reuse: the allocator recycles smaller ones by itself.
const SPARE_SIZES: std::ops::RangeInclusive<usize> = 16 << 10..=SPARE_BYTES;
/// The most memory that is kept for reuse.
const SPARE_BYTES: usize = 64 << 20;

/// The blocks of dropped results, oldest first. Reusing one spares a page fault, and a clearing, for each page.
static SPARE: Mutex<Vec<Block>> = Mutex::new(Vec::new());

/// Memory that could not be had.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AllocationError {
    /// The system refused this many bytes.
    #[error("out of memory: cannot allocate {0} bytes")]
    OutOfMemory(usize),
    /// A device has too little memory.
    #[error("{0}")]
    OutOfDeviceMemory(String),
    /// A device failed to give up, or to copy, what it holds.
    #[error("{0}")]
    Device(String),
    /// No array of the shape can exist.
    #[error(transparent)]
    Shape(#[from] ShapeError),
}

/// As [`Vec::with_capacity`], but a lack of memory is an error.
pub fn try_with_capacity<T>(len: usize) -> Result<Vec<T>, AllocationError> {
    let mut vector = Vec::new();
    vector.try_reserve_exact(len).map_err(|_| AllocationError::OutOfMemory(len.saturating_mul(size_of::<T>())))?;
    Ok(vector)
}

/// Bytes that another owner lends, such as a mapped file or an array of another library. It gives the same ones every
/// time, and is dropped with the last tensor that views them.
pub trait Memory: Send + Sync + 'static {
    /// The bytes.
    fn bytes(&self) -> &[u8];

    /// The bytes, if they may be overwritten. Otherwise a write goes to a copy.
    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        None
    }
}

/// A part of a file.
struct Pages(Mmap);

impl Memory for Pages {
    fn bytes(&self) -> &[u8] {
        &self.0
    }
}

/// A run of bytes. Unless it is adopted or lent, it is aligned to a cache line, starts as zeros or as what a device
/// holds, and takes none of the host's memory until it is used there.
#[derive(Debug)]
pub struct Storage {
    len: usize,
    block: OnceLock<Block>,
    recycles: bool,
    /// What stands in for the block.
    loan: Option<Loan>,
    /// Whether the bytes are the device's, rather than zeros, for as long as there is no block.
    is_from_device: bool,
    mirror: Mutex<Mirror>,
}

/// The same bytes on a device.
#[derive(Debug, Default)]
struct Mirror {
    memory: Option<Arc<dyn DeviceMemory>>,
    /// Whether the memory goes as soon as the host has the bytes.
    is_released: bool,
}

struct Loan {
    memory: Box<dyn Memory>,
    is_writable: bool,
}

impl fmt::Debug for Loan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loan").field("is_writable", &self.is_writable).finish_non_exhaustive()
    }
}

impl Storage {
    /// A cache line, and the widest vector: aligned rows never split a load.
    pub const ALIGNMENT: usize = 64;

    /// `len` zero bytes, not yet allocated.
    pub fn zeros(len: usize) -> Storage {
        Storage::new(len, OnceLock::new(), None)
    }

    /// The `len` bytes of `memory`, which come to the host when they are read.
    pub fn on_device(len: usize, memory: Arc<dyn DeviceMemory>) -> Storage {
        let mut storage = Storage::zeros(len);
        (storage.is_from_device, storage.mirror_mut().memory) = (true, Some(memory));
        storage
    }

    /// `len` bytes that are about to be overwritten. Until then they may hold what other such storage did.
    pub fn recycled(len: usize) -> Result<Storage, AllocationError> {
        // What is too large to keep is fresh each time, and small pages would take longer to fault in than to fill.
        if len > SPARE_BYTES {
            return Ok(Storage::new(len, Block::in_slab(slab::whole(len)?).into(), None));
        }
        let recycles = SPARE_SIZES.contains(&len);
        // Results that grow from call to call, as a decoder's cache does, then find the blocks of those before.
        let room = if recycles { len.next_multiple_of(len.next_power_of_two() / 16) } else { len };
        let reuse = || {
            let mut spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner);
            spare.iter().rposition(|block| block.len() == room).map(|position| spare.remove(position))
        };
        let block = recycles.then(reuse).flatten().map_or_else(|| Block::zeroed(room), Ok)?;
        let mut storage = Storage::new(len, block.into(), None);
        storage.recycles = recycles;
        Ok(storage)
    }

    /// `len` zero bytes that will stay for long, and be read through again and again, as weights are.
    pub fn lasting(len: usize) -> Result<Storage, AllocationError> {
        if len < slab::LEAST_CUT {
            return Ok(Storage::new(len, Block::zeroed(len)?.into(), None));
        }
        Ok(Storage::new(len, Block::in_slab(slab::cut(len)?).into(), None))
    }

    /// Frees the blocks that wait to be [recycled](Self::recycled).
    pub fn free_spare() {
        SPARE.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }

    /// The memory of `elements`, without a copy. It is aligned only as they are, which is all that kernels need.
    pub fn adopt<T: Element>(elements: Vec<T>) -> Storage {
        if elements.is_empty() {
            return Storage::zeros(0);
        }
        let mut elements = ManuallyDrop::new(elements);
        let layout = alloc::Layout::array::<T>(elements.capacity()).expect("the vector was allocated with it");
        let base = NonNull::new(elements.as_mut_ptr().cast()).expect("a vector's pointer is never null");
        Storage::new(size_of::<T>() * elements.len(), Block { base, layout, skip: 0, slab: None }.into(), None)
    }

    /// The bytes of `memory`, without a copy. Their owner may write them between programs, so a device's copy is not
    /// [retained](Self::retain_device_copy).
    pub fn lent(mut memory: Box<dyn Memory>) -> Storage {
        let (len, is_writable) = (memory.bytes().len(), memory.bytes_mut().is_some());
        let storage = Storage::new(len, OnceLock::new(), Some(Loan { memory, is_writable }));
        storage.release_device_copy();
        storage
    }

    /// The `len` bytes from `start` in `file`, [lent](Self::lent) without a copy. Nothing may write the file or cut it
    /// short while they are in use.
    pub fn mapped(file: &File, start: u64, len: usize) -> io::Result<Storage> {
        if start.saturating_add(len as u64) > file.metadata()?.len() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        // SAFETY: the range lies within the file and is only read, and the caller's file is one that does not change.
        let pages = unsafe { MmapOptions::new().offset(start).len(len).map(file)? };
        Ok(Storage::lent(Box::new(Pages(pages))))
    }

    fn new(len: usize, block: OnceLock<Block>, loan: Option<Loan>) -> Storage {
        Storage { len, block, recycles: false, loan, is_from_device: false, mirror: Mutex::default() }
    }

    /// Whether another owner lends the bytes.
    pub fn is_lent(&self) -> bool {
        self.loan.is_some()
    }

    /// Whether the bytes may be overwritten, as they may unless their lender forbids it.
    pub fn is_writable(&self) -> bool {
        self.loan.as_ref().is_none_or(|loan| loan.is_writable)
    }

    /// The size in bytes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the size is zero.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether the bytes are zeros that have not been allocated.
    pub fn is_lazy_zeros(&self) -> bool {
        !self.is_from_device && self.allocated().is_none()
    }

    /// Whether the bytes started on a device.
    pub fn is_from_device(&self) -> bool {
        self.is_from_device
    }

    /// Whether a device has the bytes, and the host does not.
    pub fn is_device_only(&self) -> bool {
        self.is_from_device && self.block.get().is_none()
    }

    /// The bytes, if the host has them. Otherwise they are lazy zeros, or only on a device.
    pub fn allocated(&self) -> Option<&[u8]> {
        if let Some(loan) = &self.loan {
            return Some(&loan.memory.bytes()[..self.len]);
        }
        // SAFETY: a block has `len` initialised bytes from `start`, and only `&mut self` can write them.
        self.block.get().map(|block| unsafe { std::slice::from_raw_parts(block.start(), self.len) })
    }

    /// The bytes, downloading them if need be, or `None` for lazy zeros.
    pub fn fetch(&self) -> Result<Option<&[u8]>, AllocationError> {
        if self.is_from_device { self.bytes().map(Some) } else { Ok(self.allocated()) }
    }

    /// The bytes, allocating or downloading them if need be.
    pub fn bytes(&self) -> Result<&[u8], AllocationError> {
        if self.block.get().is_none() && !self.is_lent() {
            self.fill()?;
        }
        Ok(self.allocated().expect("the block was just allocated"))
    }

    fn fill(&self) -> Result<(), AllocationError> {
        let mut mirror = self.mirror();
        if self.block.get().is_some() {
            return Ok(());
        }
        let block = Block::zeroed(self.len)?;
        if self.is_from_device {
            let memory = mirror.memory.as_ref().expect("the only copy is never released");
            // SAFETY: the block has `len` initialised bytes from `start`, and nothing else knows of it yet.
            memory.download(unsafe { std::slice::from_raw_parts_mut(block.start(), self.len) })?;
        }
        self.block.get_or_init(|| block);
        if mirror.is_released {
            mirror.memory = None;
        }
        Ok(())
    }

    /// The bytes for writing, allocating or downloading them if need be. A device's copy is let go.
    ///
    /// # Panics
    /// Unless they are [writable](Self::is_writable).
    pub fn bytes_mut(&mut self) -> Result<&mut [u8], AllocationError> {
        self.bytes()?;
        self.mirror_mut().memory = None;
        if let Some(loan) = &mut self.loan {
            return Ok(&mut loan.memory.bytes_mut().expect("the storage is writable")[..self.len]);
        }
        let block = self.block.get().expect("the block was just allocated");
        // SAFETY: as in `allocated`, and `&mut self` makes this the only reference.
        Ok(unsafe { std::slice::from_raw_parts_mut(block.start(), self.len) })
    }
}

/// The copy on a device.
impl Storage {
    /// The copy, if there is one. If not, the bytes are the host's, or lazy zeros.
    pub fn device_memory(&self) -> Option<Arc<dyn DeviceMemory>> {
        self.mirror().memory.clone()
    }

    /// Takes `memory`, which holds the bytes that the host has, as the copy, unless copies are not retained.
    pub fn keep_on_device(&self, memory: Arc<dyn DeviceMemory>) {
        assert!(!self.is_device_only(), "only what the host has can be uploaded");
        let mut mirror = self.mirror();
        if !mirror.is_released {
            mirror.memory = Some(memory);
        }
    }

    /// Lets go of the copy, unless it is the only one.
    pub fn drop_device_copy(&self) {
        let mut mirror = self.mirror();
        if !self.is_device_only() {
            mirror.memory = None;
        }
    }

    /// From now on, keeps a copy beside the host's bytes. That is the default, unless they are lent.
    pub fn retain_device_copy(&self) {
        self.mirror().is_released = false;
    }

    /// From now on, keeps a copy only until the host has the bytes.
    pub fn release_device_copy(&self) {
        self.mirror().is_released = true;
        self.drop_device_copy();
    }

    fn mirror(&self) -> MutexGuard<'_, Mirror> {
        self.mirror.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn mirror_mut(&mut self) -> &mut Mirror {
        self.mirror.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        let Some(block) = self.block.take().filter(|_| self.recycles) else { return };
        let mut spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner);
        spare.push(block);
        let mut bytes: usize = spare.iter().map(Block::len).sum();
        while bytes > SPARE_BYTES {
            bytes -= spare.remove(0).len();
        }
    }
}

/// An allocation with room to align its start. Asking the allocator for the alignment would make it write the zeros,
/// where otherwise it maps fresh pages.
#[derive(Debug)]
struct Block {
    base: NonNull<u8>,
    layout: alloc::Layout,
    /// The bytes before the start.
    skip: usize,
    /// What it was cut from, unless that is the heap.
    slab: Option<Arc<MmapRaw>>,
}

// SAFETY: a block owns its memory, like a `Box<[u8]>`.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    fn zeroed(len: usize) -> Result<Block, AllocationError> {
        let refused = || AllocationError::OutOfMemory(len);
        let layout = alloc::Layout::array::<u8>(len.saturating_add(Storage::ALIGNMENT)).map_err(|_| refused())?;
        // SAFETY: the layout's size is at least `Storage::ALIGNMENT`, so not zero.
        let base = NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).ok_or_else(refused)?;
        Ok(Block { base, layout, skip: base.addr().get().wrapping_neg() % Storage::ALIGNMENT, slab: None })
    }

    fn in_slab((base, slab): (NonNull<u8>, Arc<MmapRaw>)) -> Block {
        Block { base, layout: alloc::Layout::new::<()>(), skip: 0, slab: Some(slab) }
    }

    /// What was asked of [`zeroed`](Block::zeroed).
    fn len(&self) -> usize {
        self.layout.size() - Storage::ALIGNMENT
    }

    fn start(&self) -> *mut u8 {
        self.base.as_ptr().wrapping_add(self.skip)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.slab.is_none() {
            // SAFETY: `base` came from the global allocator with this layout, directly or as a vector's buffer.
            unsafe { alloc::dealloc(self.base.as_ptr(), self.layout) }
        }
    }
}
