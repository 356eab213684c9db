//! What a pipeline's settings say of it, which is enough to judge a wish before any weights are fetched.

use einloom::{DType, Shape};

use super::scheduler::{Scheduler, Step};
use super::{Sampler, Wish, decoder, network, sana, unet};
use crate::source::{Config, INDEX};
use crate::{Error, ErrorKind, Result, Source};

/// Each of these parts names its class in its own settings.
const HARMLESS: &[&str] = &["unet transformer vae text_encoder tokenizer"];
/// The most pixels in a drawing, over all its pictures and frames: 16 pictures of 4,096 a side.
const MAX_PIXELS: usize = 1 << 28;
/// The height, the width, the frames and the steps that SANA's videos have unless others are asked for.
const USUAL_VIDEO: ([usize; 2], usize, usize) = ([480, 832], 81, 50);

#[derive(Clone, Debug)]
pub struct Design {
    pub family: Family,
    pub scheduler: Scheduler,
    pub canvas: Canvas,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Unconditional,
    Sana,
    /// It was distilled with its guidance, and so takes the scale as an input.
    Sprint,
    Video,
}

/// How the samples of a network stand to pictures.
#[derive(Clone, Copy, Debug)]
pub struct Canvas {
    pub channels: usize,
    /// The usual height and width of a picture.
    pub size: [usize; 2],
    /// What the height and the width of a sample must be multiples of.
    pub grain: [usize; 2],
    /// How many frames, and how many pixels along a side, a cell of a sample stands for.
    pub zoom: [usize; 2],
}

/// How a wish is to be met.
pub struct Plan {
    /// That of a batch of samples.
    pub shape: Shape,
    pub steps: Vec<Step>,
}

impl Design {
    pub fn read(source: &Source) -> Result<Design> {
        let index = Config::read(&source.file(INDEX)?)?;
        let pipeline: String = index.get("_class_name")?;
        let (family, classes): (_, &[&str]) = match pipeline.as_str() {
            "DDPMPipeline" | "DDIMPipeline" => (Family::Unconditional, &["DDPMScheduler", "DDIMScheduler"]),
            "SanaPipeline" => (Family::Sana, &["DPMSolverMultistepScheduler", "FlowMatchEulerDiscreteScheduler"]),
            "SanaVideoPipeline" => (Family::Video, &["DPMSolverMultistepScheduler", "FlowMatchEulerDiscreteScheduler"]),
            "SanaSprintPipeline" => (Family::Sprint, &["SCMScheduler"]),
            _ => {
                let known = "DDPMPipeline, DDIMPipeline, SanaPipeline, SanaSprintPipeline or SanaVideoPipeline";
                return Err(index.unsupported("_class_name", known));
            }
        };
        let [_library, class]: [String; 2] = index.get("scheduler")?;
        let scheduler = if classes.contains(&class.as_str()) { Scheduler::read(source, &class)? } else { None };
        let scheduler = match scheduler.ok_or_else(|| index.unsupported("scheduler", classes.join(" or ")))? {
            Scheduler::Gaussian(it) if pipeline == "DDIMPipeline" => Scheduler::Gaussian(it.sampled_by(Sampler::Ddim)),
            scheduler => scheduler,
        };
        index.refuse_unread(HARMLESS)?;
        let canvas = if family == Family::Unconditional {
            let settings = unet::Settings::read(network(source, "unet")?.config()?)?;
            Canvas::of_pixels(settings.shape, settings.grain())
        } else {
            Canvas::of_latents(source, family)?
        };
        Ok(Design { family, scheduler, canvas })
    }

    pub fn plan(&self, wish: &Wish) -> Result<Plan> {
        self.check_text(wish)?;
        let is_video = self.family == Family::Video;
        if wish.frames.is_some() && !is_video {
            return Err(Error::input("the model draws still pictures, so it takes no count of frames"));
        }
        let shape = self.canvas.shape(wish, is_video.then(|| wish.frames.unwrap_or(USUAL_VIDEO.1)))?;
        if let Some(noise) = wish.noise.iter().find(|noise| *noise.shape() != shape || noise.dtype() != DType::F32) {
            return Err(Error::input(format_args!("the noise must be f32{shape}, not {}", noise.ty())));
        }
        let steps = self.scheduler.steps(wish.steps.or(is_video.then_some(USUAL_VIDEO.2)), wish.sampler)?;
        Ok(Plan { shape, steps })
    }

    fn check_text(&self, Wish { prompt, negative_prompt, instruction, guidance, .. }: &Wish) -> Result<()> {
        let has_text = prompt.is_some() || negative_prompt.is_some() || instruction.is_some() || guidance.is_some();
        let is_unguided = self.family == Family::Sprint || guidance.is_some_and(|scale| scale <= 1.0);
        Err(Error::input(match self.family {
            Family::Unconditional if has_text => "the model reads no text, so it takes no prompt and no guidance",
            Family::Unconditional => return Ok(()),
            _ if prompt.is_none() => "the model draws from a text: give it a prompt",
            _ if guidance.is_some_and(|scale| !scale.is_finite()) => "the guidance must be a finite number",
            _ if is_unguided && negative_prompt.is_some() => {
                "a negative prompt needs a guidance above 1, and a model that was not distilled with its guidance"
            }
            _ => return Ok(()),
        }))
    }
}

impl Canvas {
    pub fn of_pixels([channels, height, width]: [usize; 3], grain: usize) -> Canvas {
        Canvas { channels, size: [height, width], grain: [grain; 2], zoom: [1, 1] }
    }

    fn of_latents(source: &Source, family: Family) -> Result<Canvas> {
        let transformer = sana::Settings::read(&network(source, "transformer")?.config()?)?;
        let decoder = decoder::Settings::read(&network(source, "vae")?.config()?)?;
        let (is_video, zoom) = (family == Family::Video, decoder.zoom());
        let fault = if transformer.is_video() != is_video || decoder.is_video() != is_video {
            "its pipeline, its transformer and its autoencoder are not all for pictures, or all for videos"
        } else if transformer.channels != decoder.channels() {
            "the `in_channels` of its transformer are not those of its autoencoder's latents"
        } else if transformer.guidance_scale.is_some() != (family == Family::Sprint) {
            "`guidance_embeds` must be set for the transformer of a SanaSprintPipeline, and for no other"
        } else if transformer.caption_features != sana::TextEncoder::features(source)? {
            "the `caption_channels` of its transformer are not the `hidden_size` of its text encoder"
        } else {
            let size = if is_video { USUAL_VIDEO.0 } else { [transformer.side * zoom[1]; 2] };
            return Ok(Canvas { channels: transformer.channels, size, grain: transformer.grain(), zoom });
        };
        Err(source.fault(ErrorKind::Format, fault))
    }

    fn shape(&self, wish: &Wish, frames: Option<usize>) -> Result<Shape> {
        let (count, [height, width]) = (wish.count.unwrap_or(1), wish.size.unwrap_or(self.size));
        let ([run, zoom], extents) = (self.zoom, [count, frames.unwrap_or(1), height, width]);
        let [down, across] = self.grain.map(|grain| grain * zoom);
        let fault = if !(1..=MAX_PIXELS).contains(&extents.into_iter().fold(1, usize::saturating_mul)) {
            format!("a drawing must have from 1 to {MAX_PIXELS} pixels, over all its pictures")
        } else if !height.is_multiple_of(down) || !width.is_multiple_of(across) {
            format!("the height must be a multiple of {down} and the width of {across}, not {height} and {width}")
        } else if let Some(frames) = frames.filter(|frames| !(frames - 1).is_multiple_of(run)) {
            format!("the frames must be one more than a multiple of {run}, not {frames}")
        } else {
            let frames = frames.map(|frames| (frames - 1) / run + 1);
            return Ok([count, self.channels].into_iter().chain(frames).chain([height / zoom, width / zoom]).collect());
        };
        Err(Error::input(fault))
    }
}
