//! Holds a GPU's results against the reference interpreter's. They need a device, which may be Mesa's software Vulkan.
#![cfg(feature = "wgpu")]

mod executor;
mod products;
mod random_programs;
mod refitted;
mod spreads;

use std::sync::{Arc, LazyLock};

use einloom_gpu::Driver;

fn driver() -> Arc<dyn Driver> {
    static DRIVER: LazyLock<Arc<dyn Driver>> = LazyLock::new(|| einloom_gpu::wgpu::open().unwrap());
    DRIVER.clone()
}
