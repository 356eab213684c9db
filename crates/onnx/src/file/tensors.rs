//! Tensors from their messages, and back.

use std::io::{Read, Take};

use einloom::{ArrayType, DType, Index, IndexEntry, Result, Shape, Tensor, catch_misuse, io};

use super::external::{Folder, is_external};
use super::schema::{SparseTensorProto, TensorProto};
use crate::fault::{Outcome, malformed};

/// The most axes of a tensor in a file, as in NumPy.
const MAX_RANK: usize = 64;

/// The dtype of a code of `TensorProto.DataType`.
pub(crate) fn dtype(code: i64) -> Result<DType> {
    use DType::*;
    const BELOW_STRING: [DType; 7] = [F32, U8, I8, U16, I16, I32, I64];
    const ABOVE_STRING: [DType; 20] = [
        Bool, F16, F64, U32, U64, C64, C128, BF16, F8E4M3FN, F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ, U4, I4, F4E2M1FN,
        F8E8M0FNU, U2, I2, F6E2M3FN, F6E3M2FN,
    ];
    match code {
        1..8 => Ok(BELOW_STRING[code as usize - 1]),
        8 => Err(malformed("tensors of strings are not supported")),
        9..29 => Ok(ABOVE_STRING[code as usize - 9]),
        _ => Err(malformed(format_args!("{code} is not the code of a dtype"))),
    }
}

pub(crate) fn decode(proto: &TensorProto, folder: &Folder) -> Result<Tensor> {
    described(proto, |ty, width| match &proto.raw_data {
        _ if is_external(proto) => unpack(folder.open(proto, packed_bytes(&ty, width))?, width, ty),
        Some(bytes) if !bytes.is_empty() => unpack(Read::take(&bytes[..], bytes.len() as u64), width, ty),
        _ => {
            // In a list, elements share a byte only if they fill it.
            let bytes = listed(proto, ty.dtype);
            unpack(Read::take(&bytes[..], bytes.len() as u64), width.next_power_of_two(), ty)
        }
    })
}

/// As [`decode`], for a message that was read without this, its raw data.
pub(super) fn decode_raw(proto: &TensorProto, data: Take<impl Read>) -> Result<Tensor> {
    described(proto, |ty, width| unpack(data, width, ty))
}

/// What `read` makes of a message's type, and the bits of its elements.
fn described(proto: &TensorProto, read: impl FnOnce(ArrayType, usize) -> Result<Tensor>) -> Result<Tensor> {
    let tensor = dtype(proto.data_type.into()).and_then(|dtype| match proto.segment {
        Some(_) => Err(malformed("tensors in segments are not supported")),
        None => read(array_type(dtype, &proto.dims)?, width(dtype)),
    });
    tensor.about(format_args!("the tensor `{}`", proto.name))
}

/// The dense form, which is yet to be computed.
pub(crate) fn decode_sparse(proto: &SparseTensorProto) -> Result<Tensor> {
    let (Some(values), Some(indices)) = (&proto.values, &proto.indices) else {
        return Err(malformed("a sparse tensor lacks its values or their indices"));
    };
    let subject = format_args!("the sparse tensor `{}`", values.name);
    let [values, indices] = [decode(values, &Folder::None)?, decode(indices, &Folder::None)?];
    let ty = array_type(values.dtype(), &proto.dims).about(subject)?;
    let dense = catch_misuse(|| match (Tensor::zeros(&ty.shape, ty.dtype), indices.rank()) {
        (zeros, 2) if indices.size(1) == zeros.rank() => {
            zeros.at(Index::from_iter(indices.unstack(1).into_iter().map(IndexEntry::from))).set(&values)
        }
        (zeros, _) => zeros.flatten(0).at(&indices).set(&values).reshape(&ty.shape),
    });
    dense.about(subject)
}

/// The bytes of a contiguous tensor's elements.
fn bytes_of(tensor: &Tensor) -> Result<&[u8]> {
    match tensor.ty().bytes() {
        0 => Ok(&[]),
        length => Ok(&tensor.raw_storage()?[tensor.storage_offset()? * tensor.dtype().size()..][..length]),
    }
}

/// Whether two tensors have one type and the same bits.
pub(crate) fn are_equal(a: &Tensor, b: &Tensor) -> bool {
    let compare = || -> Result<bool> { Ok(bytes_of(&a.contiguous()?)? == bytes_of(&b.contiguous()?)?) };
    a.ty() == b.ty() && compare().unwrap_or(false)
}

/// The `raw_data` of a tensor.
pub(super) fn encode(tensor: &Tensor) -> Result<Vec<u8>> {
    let (tensor, width) = (tensor.detach().contiguous()?, width(tensor.dtype()));
    let bytes = bytes_of(&tensor)?;
    if width >= 8 {
        return Ok(bytes.to_vec());
    }
    let packed = bytes.chunks(8).flat_map(|codes| {
        let word = codes.iter().rev().fold(0, |word, &code| word << width | u64::from(code) & ((1 << width) - 1));
        word.to_le_bytes().into_iter().take((codes.len() * width).div_ceil(8))
    });
    Ok(packed.collect())
}

/// All of a message but its elements.
pub(super) fn without_data(proto: &TensorProto) -> TensorProto {
    TensorProto {
        dims: proto.dims.clone(),
        data_type: proto.data_type,
        name: proto.name.clone(),
        doc_string: proto.doc_string.clone(),
        metadata_props: proto.metadata_props.clone(),
        ..TensorProto::default()
    }
}

fn array_type(dtype: DType, dims: &[i64]) -> Result<ArrayType> {
    if dims.len() > MAX_RANK {
        return Err(malformed(format_args!("it has {} axes, past the limit of {MAX_RANK}", dims.len())));
    }
    let shape = dims.iter().map(|&extent| usize::try_from(extent)).collect::<Result<Shape, _>>();
    let ty = ArrayType::new(dtype, shape.map_err(|_| malformed(format_args!("{dims:?} has a negative extent")))?);
    ty.checked_bytes().map_err(malformed)?;
    Ok(ty)
}

/// The bits that an element takes in `raw_data`.
fn width(dtype: DType) -> usize {
    if dtype == DType::Bool { 8 } else { dtype.bits() as usize }
}

fn packed_bytes(ty: &ArrayType, width: usize) -> usize {
    (ty.shape.numel() as u128 * width as u128).div_ceil(8) as usize
}

/// The bytes of elements that are in one of the typed lists.
fn listed(proto: &TensorProto, dtype: DType) -> Vec<u8> {
    fn low_bytes<T: Copy, const N: usize>(list: &[T], bytes: fn(T) -> [u8; N], count: usize) -> Vec<u8> {
        list.iter().flat_map(|&element| bytes(element).into_iter().take(count)).collect()
    }

    match dtype.real() {
        DType::F32 => low_bytes(&proto.float_data, f32::to_le_bytes, 4),
        DType::F64 => low_bytes(&proto.double_data, f64::to_le_bytes, 8),
        DType::I64 => low_bytes(&proto.int64_data, i64::to_le_bytes, 8),
        DType::U32 | DType::U64 => low_bytes(&proto.uint64_data, u64::to_le_bytes, dtype.size()),
        _ => low_bytes(&proto.int32_data, i32::to_le_bytes, dtype.size()),
    }
}

/// The tensor whose elements are the next runs of `width` bits, from the lowest bit of each byte up.
fn unpack(mut source: Take<impl Read>, width: usize, ty: ArrayType) -> Result<Tensor> {
    let (needed, given) = (packed_bytes(&ty, width) as u64, source.limit());
    if needed != given {
        return Err(malformed(format_args!("{ty} needs {needed} bytes, but it has {given}")));
    }
    let unpacked = || {
        if ty.dtype.bits() >= 8 || ty.dtype == DType::Bool {
            return io::read_raw(source, ty);
        }
        let (mut packed, mask) = (Vec::new(), (1 << ty.dtype.bits()) - 1);
        source.read_to_end(&mut packed)?;
        let codes = packed.chunks(width).flat_map(|bytes| {
            let word = bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
            (0..8).map(move |place| (word >> (place * width)) as u8 & mask)
        });
        io::read_raw(&Vec::from_iter(codes)[..], ty)
    };
    unpacked().map_err(super::unreadable)
}
