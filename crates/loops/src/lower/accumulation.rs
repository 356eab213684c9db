//! Users' own assignments, which need only their fold written out.

use super::Lowering;
use crate::assignment::Composer;
use crate::{Access, Accumulation, ArrayId, Index, LoopKind, Node, Update};

impl Lowering {
    pub(super) fn accumulate(&mut self, accumulation: &Accumulation, operands: &[ArrayId], result: ArrayId) {
        let Accumulation { body, fold, whole, .. } = accumulation;
        // Where some cells are left alone or met again, the result starts as a copy and is updated in place.
        let held = if *whole { operands[0] } else { result };
        if !whole {
            self.copy_to(operands[0], result);
        }
        let mut composer = Composer::default();
        let counters: Vec<Index> = body.loops.iter().map(|each| composer.counter(each.extent, each.kind)).collect();
        let renaming = composer.import_body(body, &counters, |composer, node, dtype| match node {
            Node::Load(access) => self.load(composer, operands[access.array.0], &access.indices),
            node => composer.add(node, dtype),
        });
        let cell = renaming.access(&body.writes[0].target, &composer).indices;
        let mut value = renaming.node(body.writes[0].value);

        if let Some(function) = *fold {
            let held = self.load(&mut composer, held, &cell);
            let neutral = composer.constant(function.neutral(self.ty(result).dtype).expect("a fold has a neutral"));
            let reduces = !body.loops_of(LoopKind::Reduction).is_empty();
            if reduces {
                value = composer.accumulate(neutral, Update::Fold(function, value));
            }
            if !reduces || held != neutral {
                value = composer.binary(function, held, value);
            }
        }
        composer.write(Access::new(result, cell), value);
        self.push(composer.finish());
    }
}
