//! The GPUs of this process: one for each interface, opened on first use.

use std::sync::OnceLock;

use einloom_core::settings::Device;

use crate::{Description, Gpu, GpuError};

impl Gpu {
    /// The GPU that runs the programs of `device`.
    pub fn open(device: Device) -> Result<&'static Gpu, GpuError> {
        let interface = Interface::of(device)?;
        interface.opened.get_or_init(|| (interface.open)().map(Gpu::new)).as_ref().map_err(GpuError::clone)
    }

    /// Every GPU that `device` reaches, starting with the one that [`open`](Self::open) gives.
    pub fn list(device: Device) -> Result<Vec<Description>, GpuError> {
        let (chosen, mut all) = (Gpu::open(device)?.description(), (Interface::of(device)?.list)()?);
        if let Some(position) = all.iter().position(|each| (&each.name, &each.driver) == (&chosen.name, &chosen.driver))
        {
            all.remove(position);
        }
        all.insert(0, chosen.clone());
        Ok(all)
    }
}

struct Interface {
    open: fn() -> Result<std::sync::Arc<dyn crate::Driver>, GpuError>,
    list: fn() -> Result<Vec<Description>, GpuError>,
    opened: OnceLock<Result<Gpu, GpuError>>,
}

impl Interface {
    fn of(device: Device) -> Result<&'static Interface, GpuError> {
        match device {
            #[cfg(feature = "wgpu")]
            Device::Wgpu => {
                use crate::wgpu::{adapters, open};
                static WGPU: Interface = Interface { open, list: || Ok(adapters()), opened: OnceLock::new() };
                Ok(&WGPU)
            }
            #[cfg(feature = "cuda")]
            Device::Cuda => {
                use crate::cuda::{gpus, open};
                static CUDA: Interface = Interface { open, list: gpus, opened: OnceLock::new() };
                Ok(&CUDA)
            }
            _ => Err(GpuError::NoDriver { device, cause: format!("einloom was built without its `{device}` feature") }),
        }
    }
}
