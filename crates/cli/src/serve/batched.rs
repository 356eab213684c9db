//! A model that gives a row of numbers for each text, and how requests take turns at it.

use std::sync::Arc;

use einloom::Tensor;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::Server;
use super::failure::{Failure, Result};
use crate::pretrained::finite_rows;

/// As at OpenAI. It bounds the answer, which may be far larger than the request.
const MAX_TEXTS: usize = 2048;
/// The texts of one turn at the model. Between turns, other requests get theirs, and one whose client has left ends.
const TURN: usize = 256;

pub struct Batched<Model> {
    model: Model,
    /// One batch runs at a time, since each takes all the cores.
    turn: Arc<Mutex<()>>,
}

/// What a model does with the inputs of a request.
pub trait Rows: Send + Sync + 'static {
    type Input: Send + 'static;
    type Encoded: Clone + Send + 'static;

    fn encode(&self, input: Self::Input) -> einloom_models::Result<Self::Encoded>;
    fn length(text: &Self::Encoded) -> usize;
    fn rows(&self, texts: &[Self::Encoded]) -> einloom_models::Result<Tensor>;
}

impl<Model: Rows> Batched<Model> {
    pub fn new(model: Model) -> Arc<Batched<Model>> {
        Arc::new(Batched { model, turn: Arc::default() })
    }

    /// A row for each of the `inputs` in this `field` of a request, and how many tokens they have.
    pub async fn run(
        self: Arc<Self>,
        server: &Server,
        field: &'static str,
        inputs: Vec<Model::Input>,
    ) -> Result<(Vec<Vec<f32>>, usize)> {
        if inputs.len() > MAX_TEXTS {
            return Err(Failure::in_field(
                field,
                format_args!("it has {} texts, of at most {MAX_TEXTS}", inputs.len()),
            ));
        }
        let (place, own) = (server.admit(1)?, self.clone());
        let encode = move |(index, input)| {
            own.model.encode(input).map_err(|cause| Failure::in_field(&format!("{field}[{index}]"), cause))
        };
        // The place goes with the work, which a client cannot end by leaving.
        let (texts, _place) =
            spawn_blocking(move || (inputs.into_iter().enumerate().map(encode).collect::<Result<Vec<_>>>(), place))
                .await?;
        let (texts, mut rows) = (texts?, Vec::new());
        let count = texts.iter().map(Model::length).sum();

        for batch in Vec::from_iter(texts.chunks(TURN).map(<[_]>::to_vec)) {
            let (turn, own) = (self.turn.clone().lock_owned().await, self.clone());
            let work = move || {
                let _turn = turn;
                finite_rows(&own.model.rows(&batch)?).map_err(Failure::internal)
            };
            rows.extend(spawn_blocking(work).await??);
        }
        server.metrics.embedded_tokens.inc_by(count as u64);
        Ok((rows, count))
    }
}
