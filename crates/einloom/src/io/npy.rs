//! NumPy's format for one array.

use std::fs::File;
use std::io::{self, Cursor, Read, Write};
use std::path::Path;

use einloom_core::{Array, ArrayType, DType, Kind, Layout, Shape, Storage};
use npyz::{Endianness, NpyFile, NpyHeader, Order, TypeChar, TypeStr, WriteOptions, WriterBuilder};

use super::spool::{Spool, Unaligned};
use crate::{Error, ErrorKind, Result, Tensor};

/// NumPy's own limit on a header, and the bytes before it.
const MAX_HEADER: u64 = 10_012;

/// The most characters that an element of an array of strings may have room for.
const MAX_STRING: u64 = 1 << 16;

/// An array that may name classes.
pub(crate) enum Labels {
    Numbers(Tensor),
    Names(Vec<String>),
}

/// Reads an npy file, in either order of axes and of bytes. Two opaque bytes, as NumPy saves JAX's `bfloat16`, are `bf16`.
pub fn read_npy(path: impl AsRef<Path>) -> Result<Tensor> {
    let path = path.as_ref();
    let file = File::open(path).map_err(|cause| Error::in_file(ErrorKind::Io, path, cause))?;
    decode(file).map_err(|cause| Error::in_file(ErrorKind::Format, path, cause))
}

/// Writes an npy file. A failure leaves any old file whole. NumPy gets `bf16` back with `.view(ml_dtypes.bfloat16)`.
pub fn write_npy(path: impl AsRef<Path>, tensor: &Tensor) -> Result<()> {
    let mut bytes = Vec::new();
    encode(&tensor.contiguous()?, &mut bytes).map_err(|cause| Error::in_file(ErrorKind::Io, path.as_ref(), cause))?;
    super::write_atomically(path, bytes)
}

fn type_char(dtype: DType) -> TypeChar {
    match dtype.kind() {
        Kind::Bool => TypeChar::Bool,
        Kind::Signed => TypeChar::Int,
        Kind::Unsigned => TypeChar::Uint,
        Kind::Float if dtype == DType::BF16 => TypeChar::RawData,
        Kind::Float => TypeChar::Float,
        Kind::Complex => TypeChar::Complex,
    }
}

/// Writes a contiguous tensor.
pub(super) fn encode(tensor: &Tensor, mut out: impl Write) -> io::Result<()> {
    let dtype = tensor.dtype();
    if dtype.is_narrow() {
        return Err(invalid(format!("npy has no name for {dtype}: cast it to {}", dtype.native())));
    }
    let descriptor: TypeStr = format!("<{}{}", type_char(dtype), dtype.size()).parse().map_err(io::Error::other)?;
    let shape = Vec::from_iter(tensor.shape().iter().map(|&extent| extent as u64));
    let options = WriteOptions::new_header_only().dtype(npyz::DType::Plain(descriptor)).shape(&shape);
    options.writer(&mut out).write_header_only()?;
    out.write_all(tensor.bytes_of(dtype).map_err(io::Error::other)?)
}

pub(crate) fn decode(source: impl Read) -> io::Result<Tensor> {
    let (header, _, data) = split_header(source)?;
    numbers(&header, data)
}

/// As [`decode`], but an array of more than `limit` bytes is left on disk, if each of its rows lies in one piece. `place`
/// is where the bytes of `source` are, unless they are packed.
pub(crate) fn decode_large(
    source: impl Read,
    limit: Option<usize>,
    place: Option<(File, u64)>,
) -> io::Result<Unaligned> {
    let (header, start, mut data) = split_header(source)?;
    let (ty, endianness) = array_type(&header)?;
    let is_plain = header.order() == Order::C && endianness != Endianness::Big && ty.shape.rank() > 0;
    if !is_plain || limit.is_none_or(|limit| ty.bytes() <= limit) {
        return numbers(&header, data).map(Unaligned::from);
    }
    let mut spool = place.map_or(Spool::new(limit), |(file, at)| Spool::InPlace(file, at + start));
    if io::copy(&mut data.by_ref().take(ty.bytes() as u64), &mut spool)? < ty.bytes() as u64 {
        return Err(cut_off(&ty));
    }
    require_end(data, &format!("the {} bytes of {ty}", ty.bytes()))?;
    Ok(Unaligned { rows: spool.finish(ArrayType::new(DType::U8, [ty.shape[0], ty.bytes() / ty.shape[0]]))?, ty })
}

/// As [`decode`], but a vector or a column of strings is read too.
pub(crate) fn decode_labels(source: impl Read) -> io::Result<Labels> {
    let (header, _, mut data) = split_header(source)?;
    let is_text = matches!(header.dtype(), npyz::DType::Plain(plain)
        if matches!(plain.type_char(), TypeChar::UnicodeStr | TypeChar::ByteStr)
            && (1..=MAX_STRING).contains(&plain.size_field()));
    if !is_text || !matches!(header.shape(), [_] | [_, 1]) {
        return numbers(&header, data).map(Labels::Numbers);
    }
    let names = NpyFile::with_header(header, &mut data).into_vec()?;
    require_end(data, "its strings")?;
    Ok(Labels::Names(names))
}

/// The header, its length, and the data after it.
fn split_header(mut source: impl Read) -> io::Result<(NpyHeader, u64, impl Read)> {
    let mut start = Vec::new();
    source.by_ref().take(MAX_HEADER).read_to_end(&mut start)?;
    screen(&start)?;
    let mut rest = Cursor::new(start);
    let header =
        NpyHeader::from_reader(&mut rest).map_err(|cause| invalid(format!("the npy header is bad: {cause}")))?;
    Ok((header, rest.position(), rest.chain(source)))
}

/// A type that is not too large to exist, and the order of its bytes.
fn array_type(header: &NpyHeader) -> io::Result<(ArrayType, Endianness)> {
    let (dtype, endianness) = element_type(&header.dtype())?;
    let extents = header.shape().iter().map(|&extent| usize::try_from(extent));
    let ty = ArrayType::new(dtype, extents.collect::<Result<Shape, _>>().map_err(invalid)?);
    ty.checked_bytes().map_err(invalid)?;
    Ok((ty, endianness))
}

fn cut_off(ty: &ArrayType) -> io::Error {
    invalid(format!("the data is cut off: {ty} takes {} bytes", ty.bytes()))
}

fn numbers(header: &NpyHeader, mut data: impl Read) -> io::Result<Tensor> {
    let (ty, endianness) = array_type(header)?;
    let dtype = ty.dtype;

    // The storage is untouched zeros until the data comes, so a header cannot claim memory by lying.
    let mut storage = Storage::zeros(ty.bytes());
    let bytes = storage.bytes_mut().map_err(|cause| invalid(format!("{ty}: {cause}")))?;
    data.read_exact(bytes)
        .map_err(|cause| if cause.kind() == io::ErrorKind::UnexpectedEof { cut_off(&ty) } else { cause })?;
    require_end(data, &format!("the {} bytes of {ty}", ty.bytes()))?;
    if endianness == Endianness::Big {
        bytes.chunks_exact_mut(dtype.real().size()).for_each(<[u8]>::reverse);
    }
    if dtype == DType::Bool {
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
    let array = Array::from_storage(ty, storage);
    Ok(Tensor::from_array(if header.order() == Order::Fortran { column_major(&array)? } else { array }))
}

/// Reading to the end is also what makes an archive verify its checksum.
fn require_end(mut data: impl Read, contents: &str) -> io::Result<()> {
    if data.read(&mut [0])? > 0 { Err(invalid(format!("there is more data than {contents}"))) } else { Ok(()) }
}

/// Refuses the headers that `npyz` cannot take: it recurses into brackets, and multiplies extents unchecked.
fn screen(start: &[u8]) -> io::Result<()> {
    let text = start.strip_prefix(b"\x93NUMPY").ok_or_else(|| invalid("it is not an npy file"))?;
    let dictionary = text.splitn(2, |&byte| byte == b'}').next().unwrap_or_default();
    // Past the version, and a length of two bytes or more.
    let dictionary = String::from_utf8_lossy(dictionary.get(4..).unwrap_or_default());
    if dictionary.matches(['(', '[', '{']).count() > 2 {
        return Err(invalid("arrays of records are not supported"));
    }
    let shape = dictionary.split(['(', ')']).nth(1).unwrap_or_default();
    let extents: Shape = shape.split(',').filter_map(|extent| extent.trim().parse().ok()).collect();
    extents.checked_numel().map(drop).map_err(invalid)
}

fn element_type(descriptor: &npyz::DType) -> io::Result<(DType, Endianness)> {
    let unsupported = || invalid(format!("the dtype {} is not supported", descriptor.descr()));
    let npyz::DType::Plain(plain) = descriptor else { return Err(unsupported()) };
    if plain.uses_pickled_array() {
        return Err(invalid(format!("{}: it holds Python objects, so convert it with `astype`", unsupported())));
    }
    if (plain.type_char(), plain.size_field()) == (TypeChar::RawData, 1) {
        return Err(invalid(format!("{}: it could be any narrow dtype, so convert it with `astype`", unsupported())));
    }
    let matches = |dtype: &&DType| (type_char(**dtype), dtype.size() as u64) == (plain.type_char(), plain.size_field());
    Ok((*DType::NATIVE.iter().find(matches).ok_or_else(unsupported)?, plain.endianness()))
}

/// The array whose elements are stored in `array` with the first axis innermost.
fn column_major(array: &Array) -> io::Result<Array> {
    let mut layout = Layout::row_major(&array.shape().iter().rev().copied().collect());
    layout.strides.reverse();
    array.view(array.shape().clone(), layout).to_contiguous().map_err(invalid)
}

fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}
