//! How an op says what extents it needs. Each of these does nothing to a tensor that is not open.

use super::blueprint::Extent;
use super::{Built, Decision, Family, Open, fail};
use crate::Tensor;
use crate::error::CallerLine;
use crate::tensor::tracing::TraceId;

impl Tensor {
    /// The extent of `axis`, if there is such an axis and its extent is known yet.
    pub(crate) fn known_size(&self, axis: isize) -> Option<usize> {
        let axis = self.find_axis(axis, self.rank()).ok()?;
        self.open().map_or(Some(self.shape()[axis]), |open| open.extent(axis))
    }

    /// Notes that `op` needs `axis` to have this `extent`. The first such use decides a size, and later ones must agree.
    #[track_caller]
    pub(crate) fn need(&self, op: &str, axis: isize, extent: usize) {
        if let Some(open) = self.open()
            && let Ok(axis) = self.find_axis(axis, self.rank())
        {
            open.need(op, axis, extent);
        }
    }

    /// As [`need`](Self::need), for an op under which an extent of one yields to any other.
    #[track_caller]
    pub(crate) fn need_or_broadcast(&self, op: &str, axis: isize, extent: usize) {
        if self.known_size(axis).is_none_or(|own| own != 1 && extent != 1) {
            self.need(op, axis, extent);
        }
    }

    /// Notes that `op` needs `axis` to be as long as an axis of another tensor, whichever of them is open.
    #[track_caller]
    pub(crate) fn pair(&self, op: &str, axis: isize, other: &Tensor, other_axis: isize) {
        for (tensor, axis, other, other_axis) in [(self, axis, other, other_axis), (other, other_axis, self, axis)] {
            if tensor.is_open()
                && let Some(extent) = other.known_size(other_axis)
            {
                tensor.need(op, axis, extent);
            }
        }
    }

    /// Notes that `op` broadcasts this tensor with `other`, but for the last `spared` axes.
    #[track_caller]
    pub(crate) fn pair_broadcast(&self, op: &str, other: &Tensor, spared: usize) {
        for (tensor, other) in [(self, other), (other, self)].into_iter().filter(|(tensor, _)| tensor.is_open()) {
            for axis in -(tensor.rank() as isize)..-(spared as isize) {
                if let Some(extent) = other.known_size(axis) {
                    tensor.need_or_broadcast(op, axis, extent);
                }
            }
        }
    }
}

impl Open {
    #[track_caller]
    fn need(&self, op: &str, axis: usize, extent: usize) {
        let (trace, line) = (self.inference_for(op), CallerLine::current());
        // The op's own rule reports any other extent that does not fit.
        let Extent::Showing { size, first, step } = self.extents[axis] else { return };
        let parameter = || self.described(self.path.as_deref());
        if let Some(earlier) = self.family.decisions[size].get() {
            if let Some(decided) = self.extent(axis).filter(|&decided| decided != extent) {
                let first_use = format!("{} at {} decided on an extent of {decided}", earlier.op, earlier.line);
                fail(format!("{} has uses that conflict: {first_use}, but {op} at {line} needs {extent}", parameter()));
            }
            return;
        }
        let Some(steps) = (extent + step).checked_sub(first).filter(|steps| steps.is_multiple_of(step)) else {
            let possible = format!("{first}, {}, {} and so on", first + step, first + 2 * step);
            fail(format!("{} can have extents of {possible}, but {op} at {line} needs {extent}", parameter()));
        };
        self.family.decisions[size].get_or_init(|| Decision { value: steps / step, op: op.into(), line });
        let _line = CallerLine::hold();
        self.family.build_if_decided(trace);
    }
}

impl Family {
    fn build_if_decided(&self, trace: TraceId) {
        if let Some(sizes) = self.decisions.iter().map(|it| Some(it.get()?.value)).collect::<Option<Vec<_>>>() {
            let members = (self.blueprint.build)(&sizes);
            let stand_ins = members.iter().map(|member| Tensor::placeholder(member.ty().clone(), trace)).collect();
            self.built.get_or_init(|| Built { members, stand_ins });
        }
    }
}
