//! Where a tensor is: moving it, and its copy on a GPU.

use einloom_core::Array;
use einloom_core::settings::{self, Device};

use super::Tensor;
use crate::backend::Target;
use crate::devices::{self, Commitment};
use crate::{Error, ErrorKind, Result};

/// [Devices](crate::devices).
impl Tensor {
    /// The same values on `device`, and *committed* to it: whatever is computed from them runs there, and is committed
    /// in its turn. Tensors that are not committed follow those that are.
    ///
    /// A tensor that crosses between the host and a GPU is copied, so dropping the old one frees its memory.
    pub fn to_device(&self, device: Device) -> Result<Tensor> {
        if self.is_tracked() {
            return Err(Error::new(ErrorKind::Type, "no gradient passes between devices: `detach` the tensor first"));
        }
        Target::of(device)?;
        let moved = match self.array()? {
            array if device.is_gpu() => devices::receive(device, array)?,
            array if array.storage().is_from_device() => self.fetched()?.dense_copy().map_err(Error::execution)?,
            array => array.clone(),
        };
        Ok(Tensor::from_array(moved.committed(Some(device))))
    }

    /// The device that this tensor is committed to. If it is not, the one that is to compute it, the GPU that has done so
    /// and still holds it, or else [`Device::Cpu`]. It never evaluates.
    pub fn device(&self) -> Result<Device> {
        match (self.commitment().device()?, self.evaluated().map(Array::storage)) {
            (Some(device), _) => Ok(device),
            (None, None) => settings::device().map_err(Error::settings),
            (None, Some(storage)) => {
                let memory = storage.device_memory().filter(|_| storage.is_from_device());
                Ok(memory.map_or(Device::Cpu, |memory| memory.device()))
            }
        }
    }

    /// Whether this tensor comes from [`to_device`](Tensor::to_device), or from one that does.
    pub fn is_committed(&self) -> bool {
        self.commitment() != Commitment::Free
    }

    /// Whether a GPU holds the elements: it has computed them, or a program there has read them.
    pub fn has_device_storage(&self) -> bool {
        self.evaluated().is_some_and(|array| array.storage().device_memory().is_some())
    }

    /// Evaluates this tensor, and from now on keeps a GPU's copy of its storage only until the host has one. Every program
    /// that reads it there then uploads it again.
    pub fn release_device_copy(&self) -> Result<&Tensor> {
        self.array()?.storage().release_device_copy();
        Ok(self)
    }

    /// Evaluates this tensor, and from now on keeps a GPU's copy of its storage beside the host's. That is the
    /// default, except for [borrowed](Tensor::is_borrowed) memory, whose owner might write it.
    pub fn retain_device_copy(&self) -> Result<&Tensor> {
        self.array()?.storage().retain_device_copy();
        Ok(self)
    }

    pub(crate) fn commitment(&self) -> Commitment {
        self.evaluated().map_or(self.node.commitment, Commitment::of)
    }

    /// The value, with its storage on the host, where reading elements cannot fail.
    pub(crate) fn fetched(&self) -> Result<&Array> {
        let array = self.array()?;
        array.storage().fetch().map(|_| array).map_err(Error::execution)
    }
}
