//! Models that classify images.

mod preprocessor;
mod resample;
mod resnet;
mod vit;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use einloom::prelude::*;
use serde::Deserialize;
use serde_json::Value;

pub use self::preprocessor::Preprocessor;
use self::resnet::ResNet;
use self::vit::Vit;
use crate::source::{Config, Weights, harmless};
use crate::{Result, Source};

/// Red, green and blue.
const CHANNELS: usize = 3;

/// A ResNet or a vision transformer, with its labels. Its leaves have the names that `transformers` saves.
///
/// ```no_run
/// use einloom_models::{ImageModel, Preprocessor, Source};
///
/// let source = Source::open("microsoft/resnet-50")?;
/// let (model, preprocessor) = (ImageModel::load(&source)?, Preprocessor::load(&source)?);
/// let image = preprocessor.resize(&einloom::data::read_image("cat.jpg")?)?;
/// let logits = model.forward(&preprocessor.normalize(&image.unsqueeze(0)));
/// println!("{}", model.labels()[logits.argmax(..).item::<i32>()? as usize]);
/// # Ok::<(), einloom_models::Error>(())
/// ```
#[derive(Clone, Debug, Tree)]
#[doc(alias = "ResNet", alias = "ViT")]
pub struct ImageModel {
    #[tree(flatten)]
    network: Network,
    #[tree(static)]
    labels: Arc<[String]>,
    #[tree(static)]
    problem: Option<Problem>,
}

/// What a model was trained for, by its `problem_type`.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Problem {
    SingleLabelClassification,
    MultiLabelClassification,
    Regression,
}

#[derive(Clone, Copy, PartialEq)]
enum Family {
    ResNet,
    Vit,
}

impl Family {
    fn read(config: &Config) -> Result<Family> {
        match config.get::<String>("model_type")?.as_str() {
            "resnet" => Ok(Family::ResNet),
            "vit" => Ok(Family::Vit),
            _ => Err(config.unsupported("model_type", "resnet or vit, to classify images")),
        }
    }
}

#[derive(Clone, Debug, Tree)]
enum Network {
    ResNet {
        #[tree(rename = "resnet")]
        body: Box<ResNet>,
        #[tree(rename = "classifier.1")]
        head: Linear,
    },
    Vit {
        #[tree(rename = "vit")]
        body: Box<Vit>,
        #[tree(rename = "classifier")]
        head: Linear,
    },
}

impl ImageModel {
    /// Loads a model that was saved with its classifier.
    pub fn load(source: &Source) -> Result<ImageModel> {
        let config = source.config()?;
        config.require("num_channels", CHANNELS)?;
        let (labels, problem) = (read_labels(&config)?, config.optional("problem_type")?);
        let open = || {
            config.refuse_unread(&[harmless::MODEL, &[harmless::IMAGES]].concat()).and_then(|()| Weights::open(source))
        };
        let head = |weights: &Weights<'_>, name, features| weights.root().linear(name, [features, labels.len()], true);
        let network = match Family::read(&config)? {
            Family::ResNet => {
                let (settings, weights) = (resnet::Settings::read(&config)?, open()?);
                let body = Box::new(ResNet::load(&weights.body("resnet"), &settings)?);
                Network::ResNet { body, head: head(&weights, "classifier.1", settings.features())? }
            }
            Family::Vit => {
                let (settings, weights) = (vit::Settings::read(&config)?, open()?);
                let body = Box::new(Vit::load(&weights.body("vit"), &settings)?);
                Network::Vit { body, head: head(&weights, "classifier", settings.encoder.width)? }
            }
        };
        Ok(ImageModel { network, labels, problem })
    }

    /// Writes a folder that [`Source::open`] and `transformers` read: these weights and labels, and the other settings
    /// of the `source` that they were loaded from, which must not be packed.
    pub fn save(&self, source: &Source, folder: impl AsRef<Path>) -> Result<()> {
        let labels =
            Value::from_iter(self.labels.iter().enumerate().map(|(class, label)| (class.to_string(), label.as_str())));
        let config = source.config()?.without("label2id").without("num_labels").with("id2label", labels);
        source.save(folder.as_ref(), self, config, &[preprocessor::FILE])
    }

    /// The name of each class.
    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    /// This model with a new classifier, `classifier` in its paths, to be trained for other classes.
    pub fn with_labels(mut self, key: &Key, labels: &[String]) -> ImageModel {
        let (Network::ResNet { head, .. } | Network::Vit { head, .. }) = &mut self.network;
        *head = Linear::new(key, head.inputs(), labels.len());
        ImageModel { labels: labels.into(), ..self }
    }

    /// From [normalised](Preprocessor::normalize) images of `(batch, 3, height, width)` to logits of `(batch, classes)`.
    /// Batch norm keeps the statistics that it was loaded with, as suits fine-tuning on small batches.
    #[track_caller]
    pub fn forward(&self, images: &Tensor) -> Tensor {
        let fits = images.rank() == 4 && images.size(1) == CHANNELS;
        assert!(fits, "ImageModel: the images must be (batch, {CHANNELS}, height, width), not {}", images.shape());
        match &self.network {
            Network::ResNet { body, head } => head.forward(&body.forward(images)),
            Network::Vit { body, head } => head.forward(&body.forward(images)),
        }
    }

    /// What logits of `(..., classes)` say of each class. That is its share of a softmax; or its own sigmoid, if there is
    /// one class or the `problem_type` allows several at once; or in a regression, the logit itself.
    #[track_caller]
    pub fn scores(&self, logits: &Tensor) -> Tensor {
        match (self.problem, self.labels.len()) {
            (Some(Problem::Regression), _) => logits.clone(),
            (Some(Problem::MultiLabelClassification), _) | (_, 1) => logits.sigmoid(),
            _ => logits.softmax(-1),
        }
    }
}

fn read_labels(config: &Config) -> Result<Arc<[String]>> {
    let Some(labels) = config.optional::<BTreeMap<usize, String>>("id2label")? else {
        // This is what `transformers` leaves out, as its default.
        return Ok((0..config.optional_size("num_labels")?.unwrap_or(2))
            .map(|class| format!("LABEL_{class}"))
            .collect());
    };
    if labels.is_empty() || !labels.keys().copied().eq(0..labels.len()) {
        return Err(config.invalid("id2label", "must name each class from 0 on"));
    }
    Ok(labels.into_values().collect())
}
