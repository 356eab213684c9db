//! DLPack, in both directions. The structures are those of its `dlpack.h`, version 1.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;

use einloom::{ArrayType, DType, Device, Kind, Tensor};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyCapsule};
use pyo3::{ffi, intern};
use smallvec::SmallVec;

use super::{Access, Foreign, LEGACY_STREAM, Owner, Site, commitment, cuda, dense_strides, first_element};
use crate::failure::{Class, Outcome};
use crate::gil;

const MAJOR: u32 = 1;
const CPU: i32 = 1;
const CUDA: i32 = 2;
/// The host's memory, pinned by CUDA.
const PINNED: i32 = 3;
const READ_ONLY: u64 = 1;
const IS_COPIED: u64 = 2;

#[repr(C)]
struct Description {
    data: *mut u8,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *mut i64,
    strides: *mut i64,
    byte_offset: u64,
}

#[repr(C)]
pub(super) struct Legacy {
    description: Description,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Legacy)>,
}

#[repr(C)]
pub(super) struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Versioned)>,
    flags: u64,
    description: Description,
}

/// The table of C functions that a type offers as `__dlpack_c_exchange_api__`.
#[repr(C)]
struct ExchangeApi {
    version: [u32; 2],
    previous: *const c_void,
    allocate: *const c_void,
    from_object: unsafe extern "C" fn(*mut ffi::PyObject, *mut *mut Versioned) -> c_int,
    to_object: *const c_void,
    describe: *const c_void,
    current_stream: unsafe extern "C" fn(i32, i32, *mut *mut c_void) -> c_int,
}

/// The 8-bit floats, in the order of their codes.
const BYTE_FLOATS: [DType; 8] = {
    use DType::*;
    [F8E3M4, F8E4M3, F8E4M3B11FNUZ, F8E4M3FN, F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ, F8E8M0FNU]
};

/// There is none for what is narrower than a byte, since DLPack packs that.
fn code(dtype: DType) -> Option<u8> {
    Some(match dtype.kind() {
        _ if dtype.is_narrow() => 7 + BYTE_FLOATS.iter().position(|&known| known == dtype)? as u8,
        Kind::Signed => 0,
        Kind::Unsigned => 1,
        Kind::Float if dtype == DType::BF16 => 4,
        Kind::Float => 2,
        Kind::Complex => 5,
        Kind::Bool => 6,
    })
}

/// A managed tensor that was taken over.
pub(super) enum Held {
    Legacy(*mut Legacy),
    Versioned(*mut Versioned),
}

impl Held {
    /// # Safety
    /// It is released only once.
    pub(super) unsafe fn release(&mut self) {
        // SAFETY: the tensor lives until its deleter is called, which every version has in the same place.
        unsafe {
            match *self {
                Held::Legacy(tensor) => (*tensor).deleter.into_iter().for_each(|delete| delete(tensor)),
                Held::Versioned(tensor) => (*tensor).deleter.into_iter().for_each(|delete| delete(tensor)),
            }
        }
    }

    /// `stream` gives that of [`Site::Cuda`].
    fn into_foreign(self, stream: impl FnOnce() -> Outcome<Option<usize>>) -> Outcome<Foreign> {
        // SAFETY: the tensor lives as long as its owner below, and has these fields if it is of our version.
        let fields = unsafe {
            match self {
                Held::Legacy(tensor) => Some((&(*tensor).description, 0)),
                Held::Versioned(tensor) => {
                    ((*tensor).version[0] == MAJOR).then(|| (&(*tensor).description, (*tensor).flags))
                }
            }
        };
        let owner = Arc::new(Owner::Tensor(self));
        let (it, flags) = fields.ok_or_else(|| Class::Buffer.saying("the array is of an unknown version of DLPack"))?;
        let site =
            if is_on_gpu((it.device_type, it.device_id))? { Site::Cuda { stream: stream()? } } else { Site::Host };
        let is_meant = |dtype: &DType| (code(*dtype), 8 * dtype.size(), 1) == (Some(it.code), it.bits.into(), it.lanes);
        let dtype = DType::ALL.iter().copied().find(is_meant).ok_or_else(|| {
            Class::Type.saying(format_args!("no dtype has DLPack's code {} with {} bits", it.code, it.bits))
        })?;
        let per_axis = |numbers: *mut i64| {
            // SAFETY: the shape and the strides are null, or have a number for each axis.
            (!numbers.is_null()).then(|| unsafe { std::slice::from_raw_parts(numbers, it.ndim as usize) })
        };
        let extents = per_axis(it.shape).unwrap_or_default().iter().map(|&extent| extent as usize);
        let ty = ArrayType { dtype, shape: extents.collect() };
        let strides = match per_axis(it.strides) {
            Some(strides) => {
                strides.iter().map(|&stride| (stride as isize).wrapping_mul(dtype.size() as isize)).collect()
            }
            None => dense_strides(&ty, dtype.size()),
        };
        let data = it.data.wrapping_add(it.byte_offset as usize);
        Ok(Foreign { owner, data, ty, strides, is_swapped: false, access: Access::new(flags & READ_ONLY != 0), site })
    }
}

/// Whether a device of DLPack's is einloom's GPU, rather than the host.
fn is_on_gpu(device: (i32, i32)) -> Outcome<bool> {
    match device {
        (CPU | PINNED, _) => Ok(false),
        (CUDA, 0) => Ok(true),
        (CUDA, number) => Err(Class::Buffer.saying(format_args!(
            "the array is on cuda:{number}, but einloom has only cuda:0, which CUDA_VISIBLE_DEVICES chooses"
        ))),
        _ => Err(Class::Buffer.saying("the array is neither in the CPU's memory nor in CUDA's")),
    }
}

/// The memory of `object`, if it is a capsule or can give one.
pub(super) fn import(object: &Bound<'_, PyAny>) -> Outcome<Option<Foreign>> {
    let py = object.py();
    if object.is_instance_of::<PyCapsule>() {
        return Ok(Some(Foreign { access: Access::Consumed, ..consume(object, Some(LEGACY_STREAM))? }));
    }
    // PyTorch may note a change of sign beside the memory, which DLPack has no way to say.
    for (is_pending, resolve) in [(intern!(py, "is_neg"), "resolve_neg"), (intern!(py, "is_conj"), "resolve_conj")] {
        if object.getattr_opt(is_pending)?.map_or(Ok(false), |is_pending| gil::call(&is_pending, ())?.is_truthy())? {
            let copy = import(&gil::call(&object.getattr(resolve)?, ())?)?;
            return Ok(copy.map(|copy| Foreign { access: Access::Copied, ..copy }));
        }
    }
    if let Some(foreign) = import_directly(object)? {
        return Ok(Some(foreign));
    }
    let Some(export) = object.getattr_opt(intern!(py, "__dlpack__"))? else { return Ok(None) };
    let keywords = [("max_version", (MAJOR, 0))].into_py_dict(py)?;
    if let Some(device) = object.getattr_opt(intern!(py, "__dlpack_device__"))?
        && is_on_gpu(gil::call(&device, ())?.extract()?)?
    {
        keywords.set_item("stream", cuda::own_stream()?)?;
    }
    let capsule = match gil::call_with_keywords(&export, (), Some(&keywords)) {
        Err(error) if error.is_instance_of::<PyTypeError>(py) => {
            keywords.del_item("max_version")?;
            gil::call_with_keywords(&export, (), Some(&keywords))?
        }
        capsule => capsule?,
    };
    consume(&capsule, None).map(Some)
}

/// The memory of `object`, if its type can describe it without running Python code.
fn import_directly(object: &Bound<'_, PyAny>) -> Outcome<Option<Foreign>> {
    let api = object.get_type().getattr_opt(intern!(object.py(), "__dlpack_c_exchange_api__"))?;
    let api = api.and_then(|api| api.cast::<PyCapsule>().ok()?.pointer_checked(Some(c"dlpack_exchange_api")).ok());
    let Some(api) = api.map(|api| api.cast::<ExchangeApi>().as_ptr()) else { return Ok(None) };
    let mut tensor = ptr::null_mut();
    // SAFETY: a capsule of that name holds a table that starts with its version, and lives as long as the process.
    unsafe {
        if (*api).version[0] != MAJOR {
            return Ok(None);
        } else if ((*api).from_object)(object.as_ptr(), &mut tensor) != 0 {
            return Err(PyErr::fetch(object.py()).into());
        }
    }
    let current_stream = || {
        let mut stream = ptr::null_mut();
        // SAFETY: every table of our version has this function.
        let status = unsafe { ((*api).current_stream)(CUDA, 0, &mut stream) };
        if status == 0 { Ok(Some(stream.expose_provenance())) } else { Err(PyErr::fetch(object.py()).into()) }
    };
    Held::Versioned(tensor).into_foreign(current_stream).map(Some)
}

fn consume(capsule: &Bound<'_, PyAny>, stream: Option<usize>) -> Outcome<Foreign> {
    let capsule = capsule.cast::<PyCapsule>().map_err(PyErr::from)?;
    let (held, used) = if capsule.is_valid_checked(Some(Versioned::NAME)) {
        (Held::Versioned(capsule.pointer_checked(Some(Versioned::NAME))?.as_ptr().cast()), c"used_dltensor_versioned")
    } else if capsule.is_valid_checked(Some(Legacy::NAME)) {
        (Held::Legacy(capsule.pointer_checked(Some(Legacy::NAME))?.as_ptr().cast()), c"used_dltensor")
    } else {
        return Err(Class::Value.saying("the capsule holds no DLPack tensor, or has been used already"));
    };
    // SAFETY: the capsule is valid, and the name is static. It tells the capsule's destructor to leave the tensor alone.
    unsafe { ffi::PyCapsule_SetName(capsule.as_ptr(), used.as_ptr()) };
    held.into_foreign(|| Ok(stream))
}

/// One of the two forms of managed tensor.
trait Managed {
    const NAME: &CStr;

    fn description(&mut self) -> &mut Description;
}

impl Managed for Legacy {
    const NAME: &CStr = c"dltensor";

    fn description(&mut self) -> &mut Description {
        &mut self.description
    }
}

impl Managed for Versioned {
    const NAME: &CStr = c"dltensor_versioned";

    fn description(&mut self) -> &mut Description {
        &mut self.description
    }
}

/// A managed tensor, followed by what it points into.
#[repr(C)]
struct Exported<M> {
    managed: M,
    elements: Elements,
    shape_and_strides: SmallVec<[i64; 8]>,
}

/// An evaluated tensor, for a consumer to read: on `cuda` if it is committed to that, and otherwise on the host.
pub struct Elements {
    tensor: Tensor,
    on_gpu: Option<cuda::Export>,
}

impl Elements {
    /// On a GPU, the consumer's `stream` waits for them.
    pub fn new(tensor: Tensor, stream: Option<usize>) -> Outcome<Elements> {
        let is_on_gpu = commitment(&tensor) == Some(Device::Cuda);
        Ok(Elements { on_gpu: is_on_gpu.then(|| cuda::Export::new(&tensor)?.read_on(stream)).transpose()?, tensor })
    }
}

/// A capsule in the form that has no flags.
pub fn export(py: Python<'_>, elements: Elements) -> Outcome<Bound<'_, PyAny>> {
    let managed = Legacy { description: describe(&elements)?, context: ptr::null_mut(), deleter: Some(delete) };
    enclose(py, managed, elements)
}

/// A capsule that is read-only unless it is a copy.
pub fn export_versioned(py: Python<'_>, elements: Elements, is_copy: bool) -> Outcome<Bound<'_, PyAny>> {
    let (description, flags) = (describe(&elements)?, if is_copy { IS_COPIED } else { READ_ONLY });
    let managed =
        Versioned { version: [MAJOR, 0], context: ptr::null_mut(), deleter: Some(delete), flags, description };
    enclose(py, managed, elements)
}

/// All but the shape and the strides, which have no address yet.
fn describe(Elements { tensor, on_gpu }: &Elements) -> Outcome<Description> {
    let name = || crate::dtype::name(tensor.dtype());
    let packs = || Class::Buffer.saying(format_args!("DLPack packs {}, which einloom does not: use `astype`", name()));
    let (data, device_type) = match on_gpu {
        Some(memory) => (ptr::without_provenance_mut(memory.address()), CUDA),
        None => (first_element(tensor)?, CPU),
    };
    Ok(Description {
        data,
        device_type,
        device_id: 0,
        ndim: tensor.rank() as i32,
        code: code(tensor.dtype()).ok_or_else(packs)?,
        bits: 8 * tensor.dtype().size() as u8,
        lanes: 1,
        shape: ptr::null_mut(),
        strides: ptr::null_mut(),
        byte_offset: 0,
    })
}

fn enclose<M: Managed>(py: Python<'_>, managed: M, elements: Elements) -> Outcome<Bound<'_, PyAny>> {
    let tensor = &elements.tensor;
    let is_dense = elements.on_gpu.is_some() || tensor.is_contiguous()?;
    let strides = if is_dense { dense_strides(tensor.ty(), 1) } else { tensor.strides()?.into() };
    let extents = tensor.shape().iter().map(|&extent| extent as i64);
    let shape_and_strides = extents.chain(strides.iter().map(|&stride| stride as i64)).collect();
    let exported = Box::leak(Box::new(Exported { managed, elements, shape_and_strides }));
    let description = exported.managed.description();
    description.shape = exported.shape_and_strides.as_mut_ptr();
    description.strides = description.shape.wrapping_add(exported.elements.tensor.rank());
    // SAFETY: the pointer is to a managed tensor, which lives until its consumer or else the destructor deletes it.
    let capsule = unsafe {
        PyCapsule::new_with_pointer_and_destructor(py, NonNull::from(exported).cast(), M::NAME, Some(destroy::<M>))
    };
    Ok(capsule?.into_any())
}

/// # Safety
/// `managed` is from [`enclose`], and is deleted only once. This may be on any thread, with or without the GIL.
unsafe extern "C" fn delete<M>(managed: *mut M) {
    // SAFETY: the managed tensor is the first field of a box that was leaked.
    gil::between_forks(|| drop(unsafe { Box::from_raw(managed.cast::<Exported<M>>()) }));
}

/// # Safety
/// `capsule` is from [`enclose`], and Python is destroying it.
unsafe extern "C" fn destroy<M: Managed>(capsule: *mut ffi::PyObject) {
    // SAFETY: a consumer would have renamed the capsule, so under its first name it still owns the tensor.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, M::NAME.as_ptr()) != 0 {
            delete(ffi::PyCapsule_GetPointer(capsule, M::NAME.as_ptr()).cast::<M>());
        }
    }
}
