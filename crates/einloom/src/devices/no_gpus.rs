//! What stands in for `gpus.rs` in a build without any.

use einloom_core::settings::Device;
use einloom_runtime::Accelerator;

use super::Description;
use crate::{Error, ErrorKind, Result};

pub(crate) fn accelerator(device: Device) -> Result<&'static dyn Accelerator> {
    Err(refusal(device))
}

pub(super) fn list(device: Device) -> Result<Vec<Description>> {
    Err(refusal(device))
}

fn refusal(device: Device) -> Error {
    let cause = match device.is_gpu() {
        true => format!("{device} has no driver: einloom was built without its `{device}` feature"),
        false => format!("{device} is not a GPU"),
    };
    Error::new(ErrorKind::Device, cause)
}
