//! What the commands for images share: the flags that name them, and running a model on one after another.

use std::iter::Peekable;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use einloom::data::read_image;
use einloom::prelude::*;
use einloom_models::{Preprocessor, Source};

use super::lines::{Lines, progress_bar};
use super::{Repeat, check_finite};

/// The flags that name images.
#[derive(clap::Args)]
#[group(id = "inputs", required = true, multiple = false)]
pub struct Images {
    /// PNG, JPEG, WebP, BMP or PNM files
    #[arg(value_name = "IMAGE")]
    pub images: Vec<PathBuf>,
    /// Take the image that each line of this file names, or with - of standard input
    #[arg(long, value_name = "PATH")]
    pub file: Option<PathBuf>,
}

type Each<'a, T> = Box<dyn Iterator<Item = Result<T>> + 'a>;

/// Images that are read only as they are needed.
pub struct Stream<'a> {
    preprocessor: Preprocessor,
    images: Peekable<Each<'a, (PathBuf, Tensor)>>,
    count: Option<usize>,
}

impl Images {
    /// It reads the first image at once, so that a mistake in its name does not wait for a model's weights.
    pub fn open(&self, source: &Source) -> Result<Stream<'_>> {
        let preprocessor = Preprocessor::load(source)?;
        let (paths, count): (Each<'_, PathBuf>, _) = match &self.file {
            None => (Box::new(self.images.iter().cloned().map(Ok)), Some(self.images.len())),
            Some(list) => {
                let Lines { lines, count, .. } =
                    Lines::open(list).context("--file must list images, one on each line")?;
                let named = lines.filter(|line| !line.as_ref().is_ok_and(String::is_empty));
                (Box::new(named.map(|line| line.map(PathBuf::from))), count)
            }
        };
        let resizer = preprocessor.clone();
        let read = move |path: PathBuf| Ok((path.clone(), resizer.resize(&read_image(path)?)?));
        let mut images = (Box::new(paths.map(move |path| read(path?))) as Each<'_, _>).peekable();
        images.next_if(Result::is_err).transpose()?;
        Ok(Stream { preprocessor, images, count })
    }
}

impl Stream<'_> {
    /// Hands what the `model` makes of each image to `take`, and gives the milliseconds that the model took for all.
    pub fn run(
        self,
        repeat: &Repeat,
        model: impl Fn(&Tensor) -> Tensor,
        mut take: impl FnMut(&Path, Vec<f32>) -> Result<()>,
    ) -> Result<f64> {
        // One image at a time needs one program, and keeps its activations in cache.
        let forward = jit(|image: &Tensor| model(&self.preprocessor.normalize(&image.unsqueeze(0))));
        let (bar, mut total_ms) = (progress_bar(self.count, "image")?, 0.0);
        for image in self.images {
            let (path, image) = image?;
            let row = repeat.add_time(&mut total_ms, || Ok(forward.call(&image)?.to_vec::<f32>()?))?;
            check_finite(&row)?;
            bar.suspend(|| take(&path, row))?;
            bar.inc(1);
        }
        Ok(total_ms)
    }
}
