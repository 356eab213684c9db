//! Storage whose bytes are on a device, which a vector stands in for.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use einloom_core::settings::Device;
use einloom_core::{AllocationError, Array, ArrayType, DType, DeviceMemory, Layout, Scalar, Storage};

struct Remote {
    /// `None` once the device is lost.
    bytes: Option<Vec<u8>>,
    downloads: AtomicUsize,
}

fn remote(bytes: Option<&[u8]>) -> Arc<Remote> {
    Arc::new(Remote { bytes: bytes.map(Vec::from), downloads: AtomicUsize::new(0) })
}

impl DeviceMemory for Remote {
    fn device(&self) -> Device {
        Device::Wgpu
    }

    fn download(&self, bytes: &mut [u8]) -> Result<(), AllocationError> {
        self.downloads.fetch_add(1, Ordering::Relaxed);
        bytes.copy_from_slice(self.bytes.as_ref().ok_or(AllocationError::Device("lost".into()))?);
        Ok(())
    }

    fn dense_copy(&self, ty: &ArrayType, layout: &Layout) -> Result<Arc<dyn DeviceMemory>, AllocationError> {
        let bytes = self.bytes.as_ref().ok_or(AllocationError::Device("lost".into()))?;
        Ok(remote(Some(&Vec::from_iter(ty.shape.indices().map(|index| bytes[layout.position(&index)])))))
    }
}

fn array_on(memory: &Arc<Remote>) -> Array {
    Array::from_storage(ArrayType::new(DType::U8, [3]), Storage::on_device(3, memory.clone()))
}

#[test]
fn only_reading_downloads_and_only_once() {
    let memory = remote(Some(&[1, 2, 3]));
    let array = array_on(&memory).committed(Some(Device::Wgpu));
    let backwards = array.view([3].into(), Layout { strides: [-1].into_iter().collect(), offset: 2 });
    let copy = backwards.to_contiguous().unwrap();
    assert_eq!((array.as_splat(), format!("{array:?}")), (None, "u8(3) (on wgpu)".into()));
    assert_eq!((copy.commitment(), copy.to_vec::<u8>()), (Some(Device::Wgpu), vec![3, 2, 1]));
    assert_eq!(memory.downloads.load(Ordering::Relaxed), 0);

    assert_ne!(array, Array::zeros(array.ty().clone()));
    assert_eq!(backwards, copy);
    assert_eq!(memory.downloads.load(Ordering::Relaxed), 1);
}

#[test]
fn a_failed_download_is_an_error_every_time() {
    let mut array = array_on(&remote(None));
    let lost = AllocationError::Device("lost".into());
    assert_eq!(array.storage().fetch(), Err(lost.clone()));
    assert_eq!(array.contiguous_bytes(), Err(lost.clone()));
    assert_eq!(array.set(&[0], Scalar::new(1_u8)), Err(lost));
}

#[test]
fn a_write_on_the_host_drops_the_copy() {
    let mut array = array_on(&remote(Some(&[1, 2, 3])));
    array.set(&[0], Scalar::new(9_u8)).unwrap();
    assert_eq!(array.to_vec::<u8>(), [9, 2, 3]);
    assert!(array.storage().device_memory().is_none());
}

#[test]
fn a_released_copy_stays_until_the_host_has_the_bytes() {
    let memory = remote(Some(&[1, 2, 3]));
    let array = array_on(&memory);
    let storage = array.storage();
    storage.release_device_copy();
    assert!(storage.device_memory().is_some());
    assert_eq!(array.to_vec::<u8>(), [1, 2, 3]);
    storage.keep_on_device(memory.clone());
    assert!(storage.device_memory().is_none());
    storage.retain_device_copy();
    storage.keep_on_device(memory);
    assert!(storage.device_memory().is_some());
}
