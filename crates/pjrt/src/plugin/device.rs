//! The client, its one device, and that one's memory.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

use einloom::{devices, settings};

use super::abi::{Header, Ignored, List, NamedValue, Out, Text, calls};
use super::error::{Code, Result, require};
use super::event::Event;
use super::gpu::Gpu;

const PLATFORM: &str = "einloom";
pub const MEMORY_KIND: &str = "device";

static ATTRIBUTES: [NamedValue; 2] = [
    NamedValue::integers("stablehlo_current_version", &einloom_stablehlo::BYTECODE_VERSION),
    NamedValue::integers("stablehlo_minimum_version", &[1, 0, 0]),
];

/// It stands for the client, its topology, the device, that one's description and its memory, of which each has one.
/// It starts as a memory must.
#[repr(C)]
pub struct Device {
    methods: &'static MemoryMethods,
    /// A list of itself, as the one device or the one memory.
    itself: [*const Device; 1],
    attachments: Mutex<Vec<Attachment>>,
    /// `None` for the processor.
    pub gpu: Option<Gpu>,
}

// SAFETY: its pointers are to itself, or are the host's own, which it only hands back.
unsafe impl Sync for Device {}

impl Device {
    pub fn alone(&self) -> List<*const Device> {
        List::of(&self.itself)
    }

    /// An event that is done once it has run all that it has been given so far.
    pub fn caught_up(&self) -> Event {
        self.gpu.as_ref().map_or(Event::Done(None), Gpu::caught_up)
    }
}

/// A figure that a device need not know.
#[repr(C)]
struct Statistic {
    value: i64,
    is_set: bool,
}

impl From<Option<u64>> for Statistic {
    fn from(value: Option<u64>) -> Statistic {
        Statistic { value: value.unwrap_or(0) as i64, is_set: value.is_some() }
    }
}

/// What the host keeps with a memory.
struct Attachment {
    key: Ignored,
    data: *mut c_void,
    release: Option<extern "C" fn(*mut c_void)>,
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.release.inspect(|release| release(self.data));
    }
}

#[repr(C)]
struct MemoryMethods {
    header: Header,
    instance_size: usize,
    attachment: extern "C" fn(&Device, Ignored) -> *mut c_void,
    attach: extern "C" fn(&Device, Ignored, *mut c_void, Option<extern "C" fn(*mut c_void)>),
}

// SAFETY: its one pointer to data is null.
unsafe impl Sync for MemoryMethods {}

static MEMORY_METHODS: MemoryMethods = {
    extern "C" fn attachment(memory: &Device, key: Ignored) -> *mut c_void {
        let all = memory.attachments.lock().unwrap_or_else(PoisonError::into_inner);
        all.iter().find(|attachment| attachment.key == key).map_or(null_mut(), |attachment| attachment.data)
    }
    extern "C" fn attach(
        memory: &Device,
        key: Ignored,
        data: *mut c_void,
        release: Option<extern "C" fn(*mut c_void)>,
    ) {
        let mut all = memory.attachments.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|attachment| attachment.key != key);
        all.push(Attachment { key, data, release });
    }
    MemoryMethods { header: Header::of::<MemoryMethods>(), instance_size: size_of::<usize>(), attachment, attach }
};

fn require_one_device(count: i64) -> Result<()> {
    let refusal = || Code::Unimplemented.saying(format_args!("there is one device, but the program needs {count}"));
    if count == 1 { Ok(()) } else { Err(refusal()) }
}

const fn text(text: &'static str) -> Text {
    List::of(text.as_bytes())
}

calls! {
    fn Plugin_Initialize() {}
    fn Plugin_Attributes(attributes: Out<List<NamedValue>>) { attributes.set(List::of(&ATTRIBUTES)) }

    fn Client_Create(_options: List<NamedValue>, _store: [Ignored; 4], client: Out<*const Device>) {
        let chosen = settings::device().map_err(|cause| Code::InvalidArgument.saying(cause))?;
        let gpu = chosen.is_gpu().then(|| Gpu::open(chosen)).transpose()?;
        let device = Device { methods: &MEMORY_METHODS, itself: [null_mut()], attachments: Mutex::default(), gpu };
        let device = Box::into_raw(Box::new(device));
        // SAFETY: it was just allocated.
        unsafe { (*device).itself = [device] };
        client.set(device);
    }

    fn Client_Destroy(client: Option<Box<Device>>) { *client = None }

    fn Client_DefaultDeviceAssignment(_client: Ignored, counts: [c_int; 2], len: usize, id: &'static mut Out<c_int>) {
        require_one_device(i64::from(counts[0]) * i64::from(counts[1]))?;
        require!(*len > 0, "there is no room for the assignment");
        id.set(0);
    }

    fn look_up(client: &'static Device, id: c_int, device: Out<&'static Device>) {
        require!(*id == 0, "there is no device {id}");
        device.set(client);
    }

    fn the_one(any: &'static Device, other: Out<&'static Device>) { other.set(any) }
    fn list_of_one(any: &'static Device, list: Out<List<*const Device>>) { list.set(any.alone()) }
    fn zero(_any: Ignored, number: Out<c_int>) { number.set(0) }
    fn platform(_any: Ignored, name: Out<Text>) { name.set(text(PLATFORM)) }
    fn version(_any: Ignored, name: Out<Text>) { name.set(text(concat!("einloom ", env!("CARGO_PKG_VERSION")))) }
    fn no_attributes(_any: Ignored, attributes: Out<List<NamedValue>>) { attributes.set(List::of(&[])) }

    fn DeviceDescription_Attributes(_device: Ignored, count: Out<usize>, attributes: Out<*const NamedValue>) {
        count.set(0);
        attributes.set(ATTRIBUTES.as_ptr());
    }

    fn Device_GetAttributes(
        _device: Ignored,
        attributes: Out<List<NamedValue>>,
        owner: Out<Ignored>,
        release: Out<extern "C" fn(Ignored)>,
    ) {
        extern "C" fn keep(_: Ignored) {}
        attributes.set(List::of(&[]));
        owner.set(ATTRIBUTES.as_ptr().cast());
        release.set(keep);
    }

    fn DeviceDescription_Kind(device: &'static Device, kind: Out<Text>) {
        kind.set(List::of(device.gpu.as_ref().map_or(PLATFORM, |gpu| &gpu.description.name).as_bytes()));
    }

    fn Device_MemoryStats(
        device: &'static Device,
        used: Out<i64>,
        peak: Out<Statistic>,
        of_allocations: [Out<Statistic>; 2],
        limit: Out<Statistic>,
        of_reserves: [Out<Statistic>; 4],
        pool: Out<Statistic>,
        peak_of_pool: Out<Statistic>,
    ) {
        let gpu = device.gpu.as_ref().ok_or_else(|| Code::Unimplemented.saying("only a GPU's memory is counted"))?;
        let usage = devices::memory_use(gpu.device)?;
        used.set(usage.used as i64);
        peak.set(Some(usage.peak as u64).into());
        limit.set(gpu.description.memory_bytes.into());
        pool.set(Some((usage.used + usage.idle) as u64).into());
        of_allocations.iter_mut().chain(of_reserves).chain([peak_of_pool]).for_each(|unknown| unknown.set(None.into()));
    }

    fn DeviceDescription_DebugString(_device: Ignored, name: Out<Text>) { name.set(text("einloom:0")) }
    fn DeviceDescription_ToString(_device: Ignored, name: Out<Text>) { name.set(text("EinloomDevice(id=0)")) }
    fn Device_IsAddressable(_device: Ignored, is_addressable: Out<bool>) { is_addressable.set(true) }
    fn Memory_Kind(_memory: Ignored, kind: Out<Text>) { kind.set(text(MEMORY_KIND)) }
}
