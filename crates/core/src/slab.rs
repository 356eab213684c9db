//! Memory in huge pages, for weights. A core streams those about a sixth faster, since it translates fewer addresses, but most
//! matrices are too small for a huge page of their own.

use std::ptr::NonNull;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use memmap2::{MmapOptions, MmapRaw};

use crate::{AllocationError, Storage};

/// The least size of a slab, and so the most that one small array keeps alive.
const SLAB_BYTES: usize = 32 << 20;
/// Until so much has been cut, the pages are ordinary ones, so that a small model stays small.
const SMALL_BYTES: usize = 1 << 20;

/// A smaller array gains nothing by lying in a slab, which it would keep alive.
pub(crate) const LEAST_CUT: usize = 16 << 10;

/// The slab that is being cut, and how much of it is gone.
static OPEN: Mutex<(Weak<MmapRaw>, usize)> = Mutex::new((Weak::new(), 0));

/// Zeroed and aligned bytes that are given out only once, and the slab that holds them.
pub(crate) fn cut(len: usize) -> Result<(NonNull<u8>, Arc<MmapRaw>), AllocationError> {
    let (open, used) = &mut *OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    let slab = match open.upgrade() {
        Some(slab) if len <= slab.len().saturating_sub(*used) => slab,
        last => {
            let slab = mapped(len.max(SLAB_BYTES), if last.is_some() { 0 } else { SMALL_BYTES });
            let slab = slab.ok_or(AllocationError::OutOfMemory(len))?;
            (*open, *used) = (Arc::downgrade(&slab), 0);
            slab
        }
    };
    let start = NonNull::new(slab.as_mut_ptr().wrapping_add(*used)).expect("a mapping is not at zero");
    *used += len.next_multiple_of(Storage::ALIGNMENT);
    Ok((start, slab))
}

/// As [`cut`], from a slab that holds nothing else.
pub(crate) fn whole(len: usize) -> Result<(NonNull<u8>, Arc<MmapRaw>), AllocationError> {
    let slab = mapped(len, 0).ok_or(AllocationError::OutOfMemory(len))?;
    Ok((NonNull::new(slab.as_mut_ptr()).expect("a mapping is not at zero"), slab))
}

/// A new slab, whose pages are huge after its first `small` bytes.
fn mapped(len: usize, small: usize) -> Option<Arc<MmapRaw>> {
    let slab = MmapRaw::from(MmapOptions::new().len(len).map_anon().ok()?);
    ask_for_huge_pages(&slab, small);
    Some(slab.into())
}

#[cfg(target_os = "linux")]
fn ask_for_huge_pages(slab: &MmapRaw, from: usize) {
    // A kernel that has none refuses, and the memory serves all the same.
    let _ = slab.advise_range(memmap2::Advice::HugePage, from, slab.len() - from);
}

#[cfg(not(target_os = "linux"))]
fn ask_for_huge_pages(_: &MmapRaw, _: usize) {}
