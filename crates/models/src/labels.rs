//! The classes of a classifier, and what its logits mean.

use std::collections::BTreeMap;
use std::sync::Arc;

use einloom::Tensor;
use serde::Deserialize;

use crate::Result;
use crate::source::Config;

#[derive(Clone, Debug, PartialEq)]
pub struct Labels {
    pub names: Arc<[String]>,
    problem: Option<Problem>,
}

/// A model's `problem_type`.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Problem {
    Regression,
    SingleLabelClassification,
    MultiLabelClassification,
}

impl Labels {
    pub fn read(config: &Config) -> Result<Labels> {
        let names = match config.optional::<BTreeMap<usize, String>>("id2label")? {
            // This is what `transformers` leaves out, as its default.
            None => (0..config.optional_size("num_labels")?.unwrap_or(2)).map(|it| format!("LABEL_{it}")).collect(),
            Some(names) if !names.is_empty() && names.keys().copied().eq(0..names.len()) => {
                names.into_values().collect()
            }
            Some(_) => return Err(config.invalid("id2label", "must name each class from 0 on")),
        };
        Ok(Labels { names, problem: config.optional("problem_type")? })
    }

    /// The same problem, with other classes.
    pub fn renamed(&self, names: &[String]) -> Labels {
        Labels { names: names.into(), ..*self }
    }

    /// `config`, with these names in place of its own.
    pub fn written_into(&self, config: Config) -> Config {
        let names = self.names.iter().enumerate().map(|(class, name)| (class.to_string(), name.as_str().into()));
        config.without("label2id").without("num_labels").with("id2label", serde_json::Map::from_iter(names))
    }

    #[track_caller]
    pub fn scores(&self, logits: &Tensor) -> Tensor {
        match (self.problem, self.names.len()) {
            (Some(Problem::Regression), _) => logits.clone(),
            (Some(Problem::MultiLabelClassification), _) | (_, 1) => logits.sigmoid(),
            _ => logits.softmax(-1),
        }
    }
}
