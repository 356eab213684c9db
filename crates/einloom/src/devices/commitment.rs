//! Which device a tensor ties its readers to.

use einloom_core::Array;
use einloom_core::settings::Device;

use crate::{Error, ErrorKind, Result};

/// What follows from the devices that a value's sources were moved to. Several values collect into one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Commitment {
    /// It goes wherever it is needed.
    #[default]
    Free,
    To(Device),
    /// It can never be computed.
    Torn(Device, Device),
}

impl Commitment {
    pub(crate) fn of(array: &Array) -> Commitment {
        array.commitment().map_or(Commitment::Free, Commitment::To)
    }

    pub(crate) fn device(self) -> Result<Option<Device>> {
        match self {
            Commitment::Free => Ok(None),
            Commitment::To(device) => Ok(Some(device)),
            Commitment::Torn(one, other) => Err(Error::new(
                ErrorKind::Device,
                format_args!("the tensors are on different devices, {one} and {other}: `to_device` moves them"),
            )),
        }
    }
}

impl FromIterator<Commitment> for Commitment {
    fn from_iter<I: IntoIterator<Item = Commitment>>(commitments: I) -> Commitment {
        commitments.into_iter().fold(Commitment::Free, |all, each| match (all, each) {
            (Commitment::To(one), Commitment::To(other)) if one != other => Commitment::Torn(one, other),
            (Commitment::Torn(..), _) | (_, Commitment::Free) => all,
            _ => each,
        })
    }
}
