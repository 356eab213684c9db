//! Packed layers in files: those of another processor, whose panels have another width, and those of version 1.

use std::collections::BTreeMap;

use einloom_graph::BlockDot;

use super::blocks::in_words;
use super::{padded, panels};
use crate::{DType, Tensor};

/// How the paths of a packed matrix's leaves go on after its layer's.
const VALUES: &str = "weight.values";
/// Version 1 padded a matrix of integers to a multiple of so many rows.
const FIRST_ROW_STEP: usize = 48;

/// Lays the `stored` tensors of packed layers out as these `leaves` are. Those that cannot be are left as they are.
pub(crate) fn fit_saved(stored: &mut BTreeMap<String, Tensor>, leaves: &[(String, Tensor)]) {
    let mut upgraded = Vec::new();
    for layer in leaves.iter().filter_map(|(path, _)| path.strip_suffix(".words")?.strip_suffix(VALUES)) {
        upgraded.extend(upgrade(stored, layer).map(|()| layer));
    }
    for (path, leaf) in leaves {
        // A table of version 1 has no centres, and gains of one.
        match path.rsplit_once(VALUES).filter(|(layer, _)| upgraded.contains(layer)) {
            Some((_, ".centres")) => _ = stored.insert(path.clone(), leaf.zeros_like()),
            Some((_, ".gains")) => _ = stored.entry(path.clone()).or_insert_with(|| leaf.ones_like()),
            _ => {}
        }
        let Some((tensor, (layer, _))) = stored.get_mut(path).zip(path.rsplit_once(VALUES)) else { continue };
        let (own, theirs) = (&leaf.shape()[..], &tensor.shape()[..]);
        let ([panels, inner @ .., lanes], [their_panels, their_inner @ .., their_lanes]) = (own, theirs) else {
            continue;
        };
        let step = if upgraded.contains(&layer) { FIRST_ROW_STEP } else { *their_lanes };
        // Some number of rows must be padded to both sizes.
        let (rows, their_rows) = (panels * lanes, their_panels * their_lanes);
        if own != theirs
            && inner == their_inner
            && !inner.is_empty()
            && their_rows + lanes > rows
            && rows + step > their_rows
        {
            *tensor = in_other_panels(tensor, own);
        }
    }
}

fn in_other_panels(tensor: &Tensor, shape: &[usize]) -> Tensor {
    let (lanes, inner) = (shape[shape.len() - 1], &shape[1..shape.len() - 1]);
    let rows = tensor.moveaxis(-1, 1).reshape([tensor.size(0) * tensor.size(-1), inner.iter().product()]);
    panels(&padded(&rows, 0, lanes).narrow(0, 0, shape[0] * lanes), lanes).reshape(shape)
}

/// Version 1 kept neighbouring integers in a word, of which only the last had a sign, and divided each column's gain by the
/// place of its integer there.
fn upgrade(stored: &mut BTreeMap<String, Tensor>, layer: &str) -> Option<()> {
    let paths = [VALUES, "weight.scales.blocks", "weight.scales.columns"].map(|path| format!("{layer}{path}"));
    let [words, scales, columns] = paths.each_ref().map(|path| stored.get(path).cloned());
    let (words, scales, columns) = (words?, scales?, columns?);
    let (&[count, blocks, bits @ (4 | 8), lanes], DType::I32, 1) = (&words.shape()[..], words.dtype(), columns.rank())
    else {
        return None;
    };
    let (fields, zero) = (i32::BITS as usize / bits, 1_u8 << (bits - 1));
    let shifts = Tensor::arange(fields, DType::I32).unsqueeze(1) * bits as i32;
    let integers = ((words ^ i32::MIN).unsqueeze(-2) >> shifts) & ((1 << bits) - 1);
    let words = in_words(BlockDot { bits, zero }, &integers.reshape([count, blocks, bits * fields, lanes]));
    let places = Tensor::scalar(1) << (Tensor::arange(columns.numel(), DType::I32) % fields as i32 * bits as i32);
    // Eight bits have no gains.
    let gains = (bits == 4).then(|| ("gains", columns * places.cast(DType::F32)));
    paths.iter().for_each(|path| drop(stored.remove(path)));
    let parts = [("words", words), ("scales.0", scales)].into_iter().chain(gains);
    stored.extend(parts.map(|(part, tensor)| (format!("{layer}{VALUES}.{part}"), tensor)));
    Some(())
}
