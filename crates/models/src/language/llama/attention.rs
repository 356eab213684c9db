//! Attention with rotary positions, whose heads may share keys and values.

use einloom::nn::AttentionOptions;
use einloom::prelude::*;

use super::Norm;
use crate::heads;
use crate::language::Past;
use crate::language::rope::Turning;

#[derive(Clone, Debug, Tree)]
pub struct Attention {
    #[tree(flatten)]
    pub(super) inputs: Projections,
    pub(super) o_proj: Linear,
    pub(super) q_norm: Option<Norm>,
    pub(super) k_norm: Option<Norm>,
    pub(super) turning: Turning,
    #[tree(static)]
    pub(super) head_features: usize,
    #[tree(static)]
    pub(super) scale: f64,
    #[tree(static)]
    pub(super) window: Option<usize>,
    #[tree(static)]
    pub(super) soft_cap: Option<f64>,
}

#[derive(Clone, Debug, Tree)]
pub enum Projections {
    Apart { q_proj: Linear, k_proj: Box<Linear>, v_proj: Box<Linear> },
    Fused { qkv_proj: Linear },
}

impl Attention {
    pub fn forward(&self, x: &Tensor, positions: &Tensor, past: &mut Past<'_>) -> Tensor {
        let [q, k, v] = self.projected(x).map(|it| heads::split(&it, self.head_features));
        let q = self.turning.forward(&self.q_norm.iter().fold(q, |q, norm| norm.forward(&q)), positions);
        let k = self.turning.forward(&self.k_norm.iter().fold(k, |k, norm| norm.forward(&k)), positions);
        let options = AttentionOptions::new().scale(self.scale);
        let options = self.window.into_iter().fold(options, AttentionOptions::window);
        let options = self.soft_cap.into_iter().fold(options, AttentionOptions::soft_cap);
        self.o_proj.forward(&heads::join(&past.attend(&q, &k, &v, options)))
    }

    fn projected(&self, x: &Tensor) -> [Tensor; 3] {
        match &self.inputs {
            Projections::Apart { q_proj, k_proj, v_proj } => [q_proj, k_proj, v_proj].map(|it: &Linear| it.forward(x)),
            Projections::Fused { qkv_proj } => {
                let (all, queries) = (qkv_proj.forward(x), self.o_proj.inputs());
                let [k, v] = all.narrow(-1, queries, all.size(-1) - queries).chunk(-1);
                [all.narrow(-1, 0, queries), k, v]
            }
        }
    }
}
