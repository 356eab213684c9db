//! A whole pipeline: the networks, and the scheduler that runs them.

use einloom::prelude::*;

use super::design::{Canvas, Design, Family};
use super::sana::TextEncoder;
use super::scheduler::Scheduler;
use super::{Drawing, LatentDecoder, NoiseSchedule, SanaTransformer, UNet, Wish};
use crate::{Result, Source};

/// Draws pictures with DDPM's U-Net, or from a text with SANA, SANA-Sprint or SANA-Video.
#[derive(Clone, Debug)]
#[doc(alias = "DiffusionPipeline")]
pub struct Diffuser {
    design: Design,
    networks: Networks,
}

#[derive(Clone, Debug)]
enum Networks {
    Pixels(Box<UNet>),
    Latents(Box<Sana>),
}

#[derive(Clone, Debug)]
struct Sana {
    encoder: TextEncoder,
    transformer: SanaTransformer,
    decoder: LatentDecoder,
}

impl Diffuser {
    /// Loads the pipeline that a `model_index.json` describes.
    pub fn load(source: &Source) -> Result<Diffuser> {
        let design = Design::read(source)?;
        let networks = match design.family {
            Family::Unconditional => Networks::Pixels(UNet::load(source)?.into()),
            _ => Networks::Latents(Box::new(Sana {
                encoder: TextEncoder::load(source)?,
                transformer: SanaTransformer::load(source)?,
                decoder: LatentDecoder::load(source)?,
            })),
        };
        Ok(Diffuser { design, networks })
    }

    /// Refuses a wish that the pipeline at `source` cannot meet, without fetching its weights.
    pub fn check(source: &Source, wish: &Wish) -> Result<()> {
        Design::read(source)?.plan(wish).map(drop)
    }

    /// The pipeline of a network that was trained on this `schedule`.
    pub fn new(network: UNet, schedule: NoiseSchedule) -> Diffuser {
        let canvas = Canvas::of_pixels(network.shape(), network.grain());
        let design = Design { family: Family::Unconditional, scheduler: Scheduler::Gaussian(schedule), canvas };
        Diffuser { design, networks: Networks::Pixels(network.into()) }
    }

    /// Takes every step of a drawing, and gives what [`Drawing::finish`] does.
    pub fn draw(&self, wish: &Wish) -> Result<Tensor> {
        self.start(wish)?.finish()
    }

    /// Reads the prompt, and gives a drawing that is still all noise.
    pub fn start(&self, wish: &Wish) -> Result<Drawing<'_>> {
        let plan = self.design.plan(wish)?;
        Ok(match &self.networks {
            Networks::Pixels(unet) => Drawing::new(plan, wish, |x, time| unet.forward(x, time), None),
            Networks::Latents(sana) => {
                Drawing::new(plan, wish, sana.guided(self.design.family, wish)?, Some(&sana.decoder))
            }
        })
    }
}

impl Sana {
    /// The flow towards the prompt, as a function of a sample and a time.
    fn guided<'a>(&'a self, family: Family, wish: &Wish) -> Result<impl Fn(&Tensor, &Tensor) -> Tensor + use<'a>> {
        let scale = wish.guidance.unwrap_or(if family == Family::Video { 6.0 } else { 4.5 });
        let text = |text: &Option<String>| text.clone().unwrap_or_default();
        let mut captions = vec![self.encoder.caption(&text(&wish.instruction), &text(&wish.prompt))?];
        let contrasts = family != Family::Sprint && scale > 1.0;
        if contrasts {
            captions.push(self.encoder.caption("", &text(&wish.negative_prompt))?);
        }
        let (words, mask) = TextEncoder::batch(&captions)?;
        Ok(move |x: &Tensor, time: &Tensor| {
            let (words, mask) = (words.repeat(x.size(0), 0), mask.repeat(x.size(0), 0));
            let x = Tensor::concatenate(vec![x; captions.len()], 0);
            let flow = self.transformer.forward(&x, time, &words, &mask, scale);
            if !contrasts {
                return flow;
            }
            let [towards, away] = flow.chunk(0);
            (towards - &away) * scale + away
        })
    }
}
