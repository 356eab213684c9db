//! Training and evaluation.

use crate::distributed::Shard;
use crate::{Key, Tree};

/// Whether a model is being trained, and if so, where its randomness comes from.
///
/// It is an argument of the layers that care, [`Dropout`](super::Dropout) and [`BatchNorm`](super::BatchNorm), so a
/// model has no switch to forget. It is a tree, so a loop can carry it.
#[derive(Clone, Debug, Tree)]
pub struct Mode {
    #[tree(state)]
    key: Option<Key>,
    #[tree(static)]
    shard: Option<Shard>,
}

impl Mode {
    /// Training. A key always drops the same elements, so give each step its own, such as `key.fold_in(step)`.
    pub fn train(key: &Key) -> Mode {
        Mode { key: Some(key.clone()), shard: None }
    }

    /// Evaluation.
    pub fn eval() -> Mode {
        Mode { key: None, shard: None }
    }

    /// This mode for one rank's shard of a batch, with the same key on all ranks. Dropout then drops what it would in
    /// the whole batch, and batch norm takes the whole batch's statistics. Their inputs' first axis must run over the
    /// examples.
    pub fn sharded(self, shard: &Shard) -> Mode {
        Mode { shard: shard.is_shared().then(|| shard.clone()), ..self }
    }

    pub(super) fn shard(&self) -> Option<&Shard> {
        self.shard.as_ref()
    }

    /// Whether this is training.
    pub fn is_training(&self) -> bool {
        self.key.is_some()
    }

    /// In training, a key that is independent of all the others that this mode gives.
    #[track_caller]
    pub fn next_key(&mut self) -> Option<Key> {
        let [kept, given] = self.key.as_ref()?.split();
        self.key = Some(kept);
        Some(given)
    }
}
