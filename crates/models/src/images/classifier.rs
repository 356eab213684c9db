//! Labels images.

use std::path::Path;

use einloom::prelude::*;

use super::body::{Body, Design};
use super::{Family, check_images, preprocessor, timm};
use crate::labels::Labels;
use crate::named::Named;
use crate::source::{Config, Weights};
use crate::{ErrorKind, Result, Source};

/// A ResNet, a MobileNetV2 or a vision transformer, with its labels. Its leaves have the names that `transformers` or
/// timm saves.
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
#[doc(alias = "ResNet", alias = "ViT", alias = "MobileNet", alias = "timm")]
pub struct ImageModel {
    #[tree(flatten)]
    body: Named<Body>,
    #[tree(flatten)]
    head: Named<Linear>,
    #[tree(static)]
    family: Family,
    #[tree(static)]
    labels: Labels,
}

impl ImageModel {
    /// Loads a model that was saved with its classifier.
    pub fn load(source: &Source) -> Result<ImageModel> {
        let config = source.config()?;
        let (family, labels) = read_labels(source, &config)?;
        let design = Design::read(&config, family)?;
        let (head, inputs) = match (family, &design) {
            (Family::ResNet, _) => ("classifier.1", design.features()),
            (Family::Timm, Design::ResNet(_)) => ("fc", design.features()),
            (Family::DinoV2, _) => ("classifier", 2 * design.features()),
            _ => ("classifier", design.features()),
        };
        let weights = Weights::open(source)?;
        let body = Named::load(family.body(), |_| design.load(&weights, family))?;
        let head = Named::load(head, |name| weights.root().linear(name, [inputs, labels.names.len()], true))?;
        Ok(ImageModel { body, head, family, labels })
    }

    /// The [labels](Self::labels) of a model, without its weights. They can name the classes of another that was
    /// trained on the same data.
    pub fn labels_of(source: &Source) -> Result<Vec<String>> {
        Ok(read_labels(source, &source.config()?)?.1.names.to_vec())
    }

    /// Writes a folder that [`Source::open`] reads, and so does the library that saved the model: these weights and
    /// labels, and the other settings of the `source` that they were loaded from, which must not be packed.
    pub fn save(&self, source: &Source, folder: impl AsRef<Path>) -> Result<()> {
        let (folder, config) = (folder.as_ref(), source.config()?);
        match self.family {
            Family::Timm => source.save(folder, self, timm::with_labels(config, self.labels())?, &[]),
            _ => source.save(folder, self, self.labels.written_into(config), &[preprocessor::file(source)]),
        }
    }

    /// The name of each class. Where the model's files have none, as most of timm's do, it is `LABEL_` and the number.
    pub fn labels(&self) -> &[String] {
        &self.labels.names
    }

    /// This model with a new classifier, to be trained for other classes. That is `classifier` in its paths, or in one
    /// of timm's ResNets, `fc`.
    pub fn with_labels(self, key: &Key, labels: &[String]) -> ImageModel {
        let head = self.head.map_part(|old| Linear::new(key, old.inputs(), labels.len()));
        ImageModel { head, labels: self.labels.renamed(labels), ..self }
    }

    /// From [normalised](super::Preprocessor::normalize) images of `(batch, 3, height, width)` to logits of
    /// `(batch, classes)`. Batch norm keeps the statistics that it was loaded with, as suits fine-tuning on small batches.
    #[track_caller]
    pub fn forward(&self, images: &Tensor) -> Tensor {
        check_images("ImageModel", images);
        if self.family != Family::DinoV2 {
            return self.head.forward(&self.body.forward(images));
        }
        // This head also sees the mean of the patches.
        let tokens = self.body.local_features(images);
        self.head.forward(&Tensor::concatenate([&tokens.index(ix![.., 0]), &tokens.slice(1, 1..).mean(1)], 1))
    }

    /// What logits of `(..., classes)` say of each class. That is its share of a softmax; or its own sigmoid, if there is
    /// one class or the `problem_type` allows several at once; or in a regression, the logit itself.
    #[track_caller]
    pub fn scores(&self, logits: &Tensor) -> Tensor {
        self.labels.scores(logits)
    }
}

/// Refuses a model whose settings show that it has no classifier.
fn read_labels(source: &Source, config: &Config) -> Result<(Family, Labels)> {
    let family = Family::read(config)?;
    let (labels, saved) = (Labels::read(config)?, config.list::<String>("architectures")?);
    let labels = if family == Family::Timm { labels.renamed(&timm::labels(config)?) } else { labels };
    let is_bare = family != Family::Timm && saved.iter().flatten().any(|class| class.ends_with("Model"));
    if family == Family::Clip {
        Err(source.fault(ErrorKind::Unsupported, "CLIP has no classes of its own: it compares images with texts"))
    } else if is_bare || labels.names.is_empty() {
        Err(source.fault(ErrorKind::Unsupported, "it was saved without a classifier, and so gives vectors, not labels"))
    } else {
        Ok((family, labels))
    }
}
