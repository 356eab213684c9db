//! Joins small tensors, so that they share the latency of one collective.

use crate::{DType, Tensor};

/// Copying a tensor of this size into a bucket takes longer than starting a collective of its own.
const ALONE_BYTES: usize = 256 << 10;
/// A bucket leaves once it has this much, so that it travels while the next is computed.
const FULL_BYTES: usize = 1 << 20;

/// `collective` of each of `parts`, in effect. They differ only in their last axis, whose extent it keeps.
///
/// They leave from the last to the first, which is the order in which a backward pass gives a model's gradients.
pub(crate) fn in_buckets(parts: &[Tensor], collective: impl Fn(&Tensor) -> Tensor) -> Vec<Tensor> {
    let mut results = parts.to_vec();
    let mut send = |bucket: &[usize]| {
        if let &[only] = bucket {
            return results[only] = collective(&parts[only]);
        }
        let joined = Tensor::concatenate(bucket.iter().map(|&part| &parts[part]), -1);
        let extents = Vec::from_iter(bucket.iter().map(|&part| parts[part].size(-1)));
        bucket.iter().zip(collective(&joined).split(&extents, -1)).for_each(|(&part, result)| results[part] = result);
    };
    // For each dtype, the parts that wait and their bytes.
    let mut open: Vec<(DType, Vec<usize>, usize)> = Vec::new();
    for (part, tensor) in parts.iter().enumerate().rev() {
        let (dtype, bytes) = (tensor.dtype(), tensor.ty().bytes());
        if bytes >= ALONE_BYTES {
            send(&[part]);
            continue;
        }
        let at = open.iter().position(|bucket| bucket.0 == dtype).unwrap_or(open.len());
        if at == open.len() {
            open.push((dtype, Vec::new(), 0));
        }
        open[at].1.push(part);
        open[at].2 += bytes;
        if open[at].2 >= FULL_BYTES {
            send(&open.remove(at).1);
        }
    }
    open.iter().for_each(|(_, bucket, _)| send(bucket));
    results
}
