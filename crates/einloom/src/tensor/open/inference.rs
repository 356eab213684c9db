//! One pass over the uses of a model, on types alone.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::blueprint::Blueprint;
use super::{Family, Open};
use crate::error::CallerLine;
use crate::tensor::tracing::{Trace, TraceId};
use crate::{Error, ErrorKind, Result, Tensor};

/// What leaves the function, since ops return no errors. Other misuse goes on to panic at its own line.
struct Failure(String);

/// Ends the running inference with an error.
pub(super) fn fail(cause: String) -> ! {
    panic::resume_unwind(Box::new(Failure(cause)))
}

/// The `leaves` of a model, which come with their paths, in the sizes that `uses` decides.
#[track_caller]
pub(crate) fn infer_leaves(
    leaves: &[(String, &Tensor)],
    uses: Box<dyn FnOnce(Vec<Tensor>) + '_>,
) -> Result<Vec<Tensor>> {
    let refusal = |cause| Error::new(ErrorKind::Type, format_args!("cannot infer sizes: {cause}"));
    let mut trace = Trace::start();
    let mut copies = Copies { trace: TraceId::current(), latest: FxHashMap::default() };
    let stand_ins = Vec::from_iter(leaves.iter().map(|(path, leaf)| match leaf.open() {
        Some(open) => Tensor::of_family(copies.family_for(open), open.member, Some(path.clone()), open.derive.clone()),
        None => trace.placeholder(leaf),
    }));
    if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| uses(stand_ins.clone()))) {
        let Failure(cause) = *payload.downcast().unwrap_or_else(|other| panic::resume_unwind(other));
        return Err(refusal(cause));
    }

    // A bias may wait for a size without having an axis of it, and is then not the one to name.
    let undecided = stand_ins.iter().filter(|leaf| leaf.is_unsized()).filter_map(Tensor::open);
    if let Some(open) = undecided.min_by_key(|open| (0..open.extents.len()).all(|axis| open.extent(axis).is_some())) {
        let (parameter, line) = (open.described(open.path.as_deref()), CallerLine::current());
        return Err(refusal(format!("{parameter} has a size that no use decides in the function at {line}")));
    }
    let settled = |((_, leaf), stand_in): (&(String, &Tensor), &Tensor)| match stand_in.open() {
        Some(open) => (open.derive)(&open.family.built.get().expect("every size is decided").members),
        None => (*leaf).clone(),
    };
    Ok(leaves.iter().zip(&stand_ins).map(settled).collect())
}

/// Gives each clone of a layer its own decisions. Clones share a blueprint, so the next starts where a member recurs.
struct Copies {
    trace: Option<TraceId>,
    latest: FxHashMap<*const Blueprint, (Arc<Family>, FxHashSet<usize>)>,
}

impl Copies {
    fn family_for(&mut self, open: &Open) -> Arc<Family> {
        let blueprint = &open.family.blueprint;
        if let Some((family, members)) = self.latest.get_mut(&Arc::as_ptr(blueprint))
            && members.insert(open.member)
        {
            return family.clone();
        }
        let family = Family::new(blueprint.clone(), self.trace);
        self.latest.insert(Arc::as_ptr(blueprint), (family.clone(), FxHashSet::from_iter([open.member])));
        family
    }
}
