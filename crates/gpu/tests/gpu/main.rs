//! Holds a GPU's results against the reference interpreter's. They need a device, which may be Mesa's software Vulkan.
//!
//! With `EINLOOM_DEVICE=cuda` they run on that instead.
#![cfg(any(feature = "cuda", feature = "wgpu"))]

mod by_hand;
#[cfg(feature = "cuda")]
mod cuda;
mod elementwise;
mod executor;
mod latitude;
mod narrow_dtypes;
mod printing;
mod products;
mod random_programs;
mod refitted;
mod routines;
mod spreads;
mod sweeps;
mod workloads;

use std::sync::{Arc, LazyLock};

use einloom_core::settings::{self, Device};
use einloom_gpu::Driver;

static DRIVER: LazyLock<Arc<dyn Driver>> = LazyLock::new(|| {
    latitude::as_set(match settings::device().unwrap() {
        #[cfg(feature = "cuda")]
        Device::Cuda => einloom_gpu::cuda::open().unwrap(),
        #[cfg(feature = "wgpu")]
        Device::Cpu | Device::Wgpu => einloom_gpu::wgpu::open().unwrap(),
        device => panic!("EINLOOM_DEVICE must name a GPU whose feature is on, and not {device}"),
    })
});

fn driver() -> &'static dyn Driver {
    &**DRIVER
}
