//! What is particular to this driver.

#[path = "../../tests/gpu/by_hand.rs"]
mod by_hand;

use std::sync::LazyLock;

use einloom_core::settings::Settings;
use einloom_core::{DType, Scalar};

use self::by_hand::{check_reversal, for_each_position, integers};
use super::{WgpuBuffer, WgpuDriver, adapter};
use crate::shader::{Memory, Type};
use crate::{Driver, GpuError};

static DRIVER: LazyLock<WgpuDriver> = LazyLock::new(open);

fn open() -> WgpuDriver {
    WgpuDriver::open().unwrap_or_else(|error| panic!("{error}"))
}

#[test]
fn an_array_may_take_several_bindings_and_a_launch_two_dimensions() {
    let mut driver = open();
    driver.limits.max_storage_buffer_binding_size = 1500;
    driver.limits.max_compute_workgroups_per_dimension = 7;
    for (dtype, len) in [(DType::I8, 2049), (DType::BF16, 1025), (DType::F32, 700)] {
        check_reversal(&driver, dtype, len);
    }

    let huge = [integers(DType::U32, 0..100_000)];
    let shader = for_each_position(&driver, &huge, 0, 1, |at| at.builder.store(Memory::Global(0), at, at.to_bits()));
    let error = driver.compile(&shader).err().unwrap().to_string();
    assert!(error.starts_with("a kernel's arrays need 391 bindings of up to 1500 bytes"), "{error}");
}

#[test]
fn a_pipeline_is_saved_once_and_again_if_its_file_is_damaged() {
    let root = tempfile::tempdir().unwrap();
    let compile = || Settings::new().cache_dir(root.path()).scope(|| check_reversal(&*DRIVER, DType::U32, 5));
    let entries = |folder| Vec::from_iter(std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    (0..2).for_each(|_| compile());
    let files = Vec::from_iter(entries(root.path().to_owned()).into_iter().flat_map(entries));
    assert_eq!(files.len(), usize::from(DRIVER.device().features().contains(wgpu::Features::PIPELINE_CACHE)));
    for file in files {
        std::fs::write(&file, "damaged").unwrap();
        compile();
        assert_ne!(std::fs::read(&file).unwrap(), b"damaged");
    }
}

#[test]
fn no_driver_and_no_such_adapter_are_told_apart() {
    let backends = wgpu::Backends::empty();
    let bare = wgpu::InstanceDescriptor { backends, ..wgpu::InstanceDescriptor::new_without_display_handle() };
    let error = adapter::named(&wgpu::Instance::new(bare), "").unwrap_err();
    assert!(matches!(error, GpuError::NoDriver { .. }), "{error}");

    let error = adapter::named(&adapter::instance(), "abacus").unwrap_err();
    assert!(
        matches!(&error, GpuError::NoDevice { cause, .. } if cause.contains(&DRIVER.description().name)),
        "{error}"
    );
}

#[test]
fn a_dtype_that_the_device_lacks_is_named() {
    let mut driver = open();
    driver.description.dtypes.retain(|&dtype| dtype != DType::F64);
    let shader = for_each_position(&driver, &[vec![Scalar::new(1_f64)]], 0, 1, |at| {
        at.builder.store(Memory::Global(0), at, at.convert(Type::F64));
    });
    let name = driver.description.name.clone();
    assert_eq!(driver.compile(&shader).err(), Some(GpuError::DType { name, dtype: DType::F64 }));
}

#[test]
fn a_lost_device_is_an_error() {
    let driver = open();
    let buffer = driver.allocate(4).unwrap();
    driver.device().destroy();
    let error = driver.read(&*buffer, &mut [0; 4]).unwrap_err();
    assert!(matches!(error, GpuError::Driver(_)), "{error}");
}

#[test]
fn a_buffer_of_the_user_needs_the_usages_of_ours() {
    let usage = wgpu::BufferUsages::STORAGE;
    let descriptor = wgpu::BufferDescriptor { label: None, size: 4, usage, mapped_at_creation: false };
    let error = WgpuBuffer::new(DRIVER.device().create_buffer(&descriptor)).unwrap_err();
    assert!(error.to_string().contains("COPY_SRC"), "{error}");
}
