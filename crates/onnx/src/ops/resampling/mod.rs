//! Reading tensors between their cells.

mod grids;
mod resize;

use super::Op;

pub(super) const OPS: &[Op] = &[
    Op::one("Resize", resize::resize).reading(&[1, 2, 3]).since(10),
    Op::one("Upsample", resize::upsample).reading(&[1]).since(7),
    Op::one("GridSample", grids::sample),
    Op::one("com.microsoft.GridSample", grids::sample),
    Op::one("AffineGrid", grids::affine).reading(&[1]),
    Op::one("DeformConv", grids::deformed_convolution),
];
