//! Matrices of a few bits, in which each block of a row has its own scale and zero point.

use einloom::nn::{Linear, Quantized};
use einloom::{DType, Tensor};

use super::coded::{Coded, spread};
use super::digits::fields;
use crate::evaluate::Call;
use crate::fault::{Outcome, require};
use crate::ops::{along, widely};

/// The `accuracy_level` that lets a product round its input to eight bits.
const ROUNDS_INPUTS: i64 = 4;
/// Every block that a [`Quantized`] takes is a multiple of this.
const MIN_BLOCK: usize = 16;

pub(super) fn matmul(call: &Call) -> Tensor {
    require!(call.optional(4).is_none(), "`g_idx` is not supported");
    let (x, inputs) = (call.input(0), call.required::<usize>("K"));
    require!(x.shape().last() == Some(&inputs), "`K` is {inputs}, but the input is {}", x.shape());
    widely(x, |x| {
        let product = match call.packed() {
            Some(layer) if call.or("accuracy_level", 0) == ROUNDS_INPUTS => {
                layer.forward(&x.pad(&[(0, layer.inputs() - inputs)], 0))
            }
            Some(layer) => x.matmul(&layer.weight().narrow(1, 0, inputs).t()),
            None => x.matmul(&Weights::of(call).real(inputs).t()),
        };
        call.optional(5).into_iter().fold(product, |product, bias| product + bias)
    })
}

pub(super) fn pack(call: &Call) -> Linear {
    let Weights { bits, codes, scales, zeros, .. } = Weights::of(call);
    let matrix = Quantized::new(&codes, bits, middle(bits)).scaled(&scales);
    let offset = |zeros: &Tensor| (f64::from(middle(bits)) - zeros.cast(DType::F32)) * &scales;
    Linear::from_quantized(&zeros.iter().fold(matrix, |it, zeros| it.offset(&offset(zeros))), None).or_raise()
}

/// The right factor of `MatMulNBits`.
struct Weights {
    bits: usize,
    block: usize,
    /// Of `(outputs, blocks * block)`.
    codes: Tensor,
    /// Of `(outputs, blocks)`, as the zero points are.
    scales: Tensor,
    zeros: Option<Tensor>,
}

impl Weights {
    fn of(call: &Call) -> Weights {
        require!(!call.or("weight_prepacked", false), "`weight_prepacked` is not supported");
        let [outputs, inputs, block] = ["N", "K", "block_size"].map(|name| call.required::<usize>(name));
        require!(block > 0 && block.is_multiple_of(MIN_BLOCK), "`block_size` must be a multiple of 16, not {block}");
        require!(call.input(1).numel() > 0, "empty weights are not supported");
        require!(call.input(1).dtype() == DType::U8, "the weights must be u8, not {}", call.input(1).dtype());
        let (bits, blocks) = (bits(call), inputs.div_ceil(block));
        let codes = fields(&call.input(1).reshape([outputs, blocks * block * bits / 8]), bits);
        let zeros = call.optional(3).map(|zeros| match zeros.dtype() {
            DType::U8 => fields(&zeros.reshape([outputs, (blocks * bits).div_ceil(8)]), bits).narrow(1, 0, blocks),
            _ => zeros.reshape([outputs, blocks]),
        });
        Weights { bits, block, codes, scales: call.input(2).reshape([outputs, blocks]), zeros }
    }

    /// The first so many columns.
    fn real(&self, columns: usize) -> Tensor {
        let for_each_code = |parameter: &Tensor| spread(parameter, 1, self.block, columns);
        let zeros = self.zeros.as_ref().map_or_else(|| Tensor::scalar(middle(self.bits)), for_each_code);
        Coded::new(&self.codes.narrow(1, 0, columns), Some(&for_each_code(&self.scales)), Some(&zeros)).real()
    }
}

/// Picks codes, and decodes only those. An index that is out of range gives zeros.
pub(super) fn gather(call: &Call) -> Tensor {
    let [data, indices, scales] = call.inputs();
    let [picked, blocked] = [("gather_axis", 0), ("quantize_axis", 1)].map(|(name, default)| {
        let (axis, rank) = (call.or(name, default), data.rank() as isize);
        require!((-rank..rank).contains(&axis), "`{name}` {axis} is out of range for {}", data.shape());
        axis.rem_euclid(rank)
    });
    require!(scales.rank() == data.rank(), "scales of {} do not suit {}", scales.shape(), data.shape());
    let bits = (data.dtype() == DType::U8).then(|| bits(call));
    let is_along_bytes = bits.is_some_and(|bits| bits < 8) && picked + 1 == data.rank() as isize;
    require!(!is_along_bytes, "`gather_axis` must not be the axis along which codes are packed");
    let unpacked = |codes: Tensor| bits.into_iter().fold(codes, |bytes, bits| fields(&bytes, bits));

    let (extent, flat) = (data.size(picked) as i64, indices.flatten(0).cast(DType::I64));
    let flat = flat.lt(0).select(&flat + extent, &flat);
    let codes = unpacked(data.take(&flat.clamped(), picked));
    let block = Some(call.or("block_size", 128)).filter(|&block| block > 0).unwrap_or(u32::MAX as usize);
    let for_each_code = |parameter: &Tensor| match picked == blocked {
        true => parameter.take(&(&flat / block as i64).clamped(), picked),
        false => spread(&parameter.take(&flat.clamped(), picked), blocked, block, codes.size(blocked)),
    };
    let zeros = match call.optional(3) {
        Some(zeros) => Some(for_each_code(&unpacked(zeros.clone()).narrow(-1, 0, scales.size(-1)))),
        None => bits.map(|bits| Tensor::scalar(middle(bits))),
    };
    let real = Coded::new(&codes, Some(&for_each_code(scales)), zeros.as_ref()).real();
    let real = along(&(flat.ge(0) & flat.lt(extent)), picked, real.rank()).select(real, 0);
    let (before, after) = (&real.shape()[..picked as usize], &real.shape()[picked as usize + 1..]);
    real.reshape([before, indices.shape(), after].concat()).cast(scales.dtype())
}

fn bits(call: &Call) -> usize {
    let bits = call.or("bits", 4);
    require!(matches!(bits, 2 | 4 | 8), "`bits` must be 2, 4 or 8, not {bits}");
    bits
}

/// The zero point where none is given.
fn middle(bits: usize) -> u8 {
    1 << (bits - 1)
}
