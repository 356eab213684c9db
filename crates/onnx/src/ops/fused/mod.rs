//! ONNX Runtime's ops that stand for a few of the standard's. The compiler fuses those again as it sees fit.

mod activation;

pub(super) use self::activation::Activation;
use super::Op;

pub(super) const OPS: &[Op] = &[];
