//! Trees in the safetensors format, under their leaves' paths.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use einloom_core::{Array, ArrayType, DType};
use safetensors::tensor::{TensorInfo, TensorView};
use safetensors::{Dtype, SafeTensors};

use crate::tree::refill;
use crate::{Error, ErrorKind, Result, Tensor, Tree};

const DTYPES: [(DType, Dtype); 14] = [
    (DType::Bool, Dtype::BOOL),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::C64, Dtype::C64),
];

/// The header's one entry that is not a tensor.
const METADATA: &str = "__metadata__";

/// Writes every leaf of `tree` to a safetensors file, under its dotted path. A failure leaves any old file whole.
pub fn save(path: impl AsRef<Path>, tree: &impl Tree) -> Result<()> {
    tree.evaluate_all()?;
    write(path.as_ref(), &named(tree))
}

/// Replaces every leaf of `tree` by the tensor under its path in a safetensors file.
///
/// The file must hold those tensors and no others, in the leaves' shapes and dtypes. A failure leaves `tree` as it was.
pub fn load<T: Tree>(path: impl AsRef<Path>, tree: &mut T) -> Result<()> {
    let leaves = read_matching(path.as_ref(), &named(tree))?;
    *tree = refill(tree, &mut leaves.into_iter());
    Ok(())
}

/// Every tensor in a safetensors file, by name.
pub fn read(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    read_all(path.as_ref())
}

fn named(tree: &impl Tree) -> Vec<(String, &Tensor)> {
    let mut leaves = Vec::new();
    tree.for_each(|path, leaf| leaves.push((path.to_string(), leaf)));
    leaves
}

fn write(path: &Path, leaves: &[(String, &Tensor)]) -> Result<()> {
    let refused = |cause: String| Error::in_file(ErrorKind::Format, path, cause);
    let dense = leaves.iter().map(|(_, leaf)| leaf.contiguous()).collect::<Result<Vec<_>>>()?;
    let mut views = BTreeMap::new();
    for ((name, _), leaf) in leaves.iter().zip(&dense) {
        let Some(&(_, dtype)) = DTYPES.iter().find(|(own, _)| *own == leaf.dtype()) else {
            return Err(refused(format!("cannot save `{name}`: safetensors has no dtype for {}", leaf.dtype())));
        };
        let view = TensorView::new(dtype, leaf.shape().to_vec(), leaf.bytes_of(leaf.dtype())?);
        let view = view.map_err(|cause| refused(format!("cannot save `{name}`: {cause}")))?;
        if name == METADATA || views.insert(name, view).is_some() {
            return Err(refused(format!("cannot save `{name}`: that name is taken")));
        }
    }
    super::atomic::write(path, &safetensors::serialize(views, None).map_err(|cause| refused(cause.to_string()))?)
}

fn read_matching(path: &Path, leaves: &[(String, &Tensor)]) -> Result<Vec<Tensor>> {
    let mismatch = |cause: String| Error::in_file(ErrorKind::Format, path, cause);
    let mut stored = read_all(path)?;
    let take = |(name, leaf): &(String, &Tensor)| match stored.remove(name) {
        Some(tensor) if tensor.ty() == leaf.ty() => Ok(tensor),
        Some(tensor) => Err(mismatch(format!("`{name}` is {}, but {} is needed", tensor.ty(), leaf.ty()))),
        None => Err(mismatch(format!("there is no tensor `{name}`"))),
    };
    let loaded = leaves.iter().map(take).collect::<Result<_>>()?;
    stored.keys().next().map_or(Ok(loaded), |name| Err(mismatch(format!("there is no place to load `{name}` into"))))
}

fn read_all(path: &Path) -> Result<BTreeMap<String, Tensor>> {
    let malformed = |cause: String| Error::in_file(ErrorKind::Format, path, cause);
    let bytes = fs::read(path).map_err(|cause| Error::in_file(ErrorKind::Io, path, cause))?;
    let file = SafeTensors::deserialize(&bytes).map_err(|cause| {
        malformed(faulty_tensor(&bytes).unwrap_or_else(|| format!("it is not a whole safetensors file: {cause}")))
    })?;
    let tensor = |(name, view): (&str, TensorView<'_>)| {
        let Some(&(dtype, _)) = DTYPES.iter().find(|(_, stored)| *stored == view.dtype()) else {
            return Err(malformed(format!("`{name}` has the dtype {}, which is not supported", view.dtype())));
        };
        let array = Array::from_bytes(ArrayType::new(dtype, view.shape()), view.data());
        Ok((name.to_owned(), Tensor::from_array(array.map_err(|cause| malformed(format!("`{name}`: {cause}")))?)))
    };
    file.iter().map(tensor).collect()
}

/// Which tensor makes a file invalid, and how: the library that refuses the file does not say.
fn faulty_tensor(file: &[u8]) -> Option<String> {
    let (length, rest) = file.split_first_chunk()?;
    let (header, data) = rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
    let entries: BTreeMap<String, serde_json::Value> = serde_json::from_slice(header).ok()?;
    entries.into_iter().filter(|(name, _)| name != METADATA).find_map(|(name, entry)| {
        let TensorInfo { dtype, shape, data_offsets: (start, end) } = match serde_json::from_value(entry) {
            Ok(info) => info,
            Err(cause) => return Some(format!("`{name}` is described wrongly: {cause}")),
        };
        let bits = shape.iter().try_fold(dtype.bitsize(), |bits, &extent| bits.checked_mul(extent));
        let fault = match bits.map(|bits| bits.div_ceil(8)) {
            None => "is too large to address".into(),
            Some(size) if end.checked_sub(start) != Some(size) => format!("takes {size} bytes, not {start}..{end}"),
            Some(_) if end > data.len() => format!("ends at byte {end}, but the data is cut off at {}", data.len()),
            Some(_) => return None,
        };
        Some(format!("`{name}`, of {dtype} {shape:?}, {fault}"))
    })
}
