//! The ways from noise to a picture. Each is a list of [`Step`]s that differ only in their numbers, so that one
//! program takes them all.

mod flow;
mod gaussian;

use einloom::prelude::*;

use self::flow::Flow;
pub use self::gaussian::{NoiseSchedule, Sampler};
use crate::source::{Config, read_text};
use crate::{Error, ErrorKind, Result, Source};

const FILE: &str = "scheduler_config.json";

#[derive(Clone, Debug)]
pub enum Scheduler {
    Gaussian(NoiseSchedule),
    Flow(Flow),
}

/// One step, as the weights of two sums.
#[derive(Clone, Copy, Debug, Default)]
pub struct Step {
    /// What the network is told.
    time: f64,
    /// Of the sample and of the network's output, in a guess at the clean picture.
    guess: [f64; 2],
    /// What that guess is clipped to.
    limit: Option<f64>,
    // The rest make up the next sample.
    sample: f64,
    output: f64,
    clean: f64,
    earlier_clean: f64,
    noise: f64,
}

/// What goes from each step to the next.
#[derive(Clone, Debug, Tree)]
pub struct Progress {
    pub sample: Tensor,
    /// The last guess at the clean picture.
    pub clean: Tensor,
}

impl Scheduler {
    /// Reads the settings of a pipeline's scheduler, which is of this `class`, unless that is unknown.
    pub fn read(pipeline: &Source, class: &str) -> Result<Option<Scheduler>> {
        let path = pipeline.part("scheduler", FILE)?.file(FILE)?;
        // Python writes this for a bound that is not set, though JSON has no such number.
        let values = serde_json::from_str(&read_text(&path)?.replace("-Infinity", "null"));
        let values = values.map_err(|cause| Error::in_file(ErrorKind::Format, &path, cause))?;
        let config = Config::new(path, values);
        Ok(Some(match class {
            "DDPMScheduler" => Scheduler::Gaussian(NoiseSchedule::read(&config, Sampler::Ddpm)?),
            "DDIMScheduler" => Scheduler::Gaussian(NoiseSchedule::read(&config, Sampler::Ddim)?),
            "FlowMatchEulerDiscreteScheduler" => Scheduler::Flow(Flow::euler(&config)?),
            "DPMSolverMultistepScheduler" => Scheduler::Flow(Flow::multistep(&config)?),
            "SCMScheduler" => Scheduler::Flow(Flow::consistency(&config)?),
            _ => return Ok(None),
        }))
    }

    /// So many steps, or as many as is usual, by this `sampler` or the scheduler's own.
    pub fn steps(&self, count: Option<usize>, sampler: Option<Sampler>) -> Result<Vec<Step>> {
        let most = match self {
            Scheduler::Gaussian(schedule) => schedule.times(),
            Scheduler::Flow(flow) => flow.times,
        };
        if let Some(count) = count.filter(|count| !(1..=most).contains(count)) {
            return Err(Error::input(format_args!("the model takes from 1 to {most} steps, not {count}")));
        }
        match (self, sampler) {
            (Scheduler::Gaussian(schedule), _) => schedule.steps(count, sampler),
            (Scheduler::Flow(flow), None) => Ok(flow.steps(count)),
            (Scheduler::Flow(_), Some(sampler)) => {
                Err(Error::input(format_args!("the model follows a flow, which the sampler {sampler} cannot")))
            }
        }
    }
}

impl Step {
    /// The numbers that [`Progress::after`] takes.
    pub fn numbers(&self) -> Tensor {
        let &Step { time, guess: [a, b], limit, sample, output, clean, earlier_clean, noise } = self;
        let numbers = [time, a, b, limit.unwrap_or(f64::INFINITY), sample, output, clean, earlier_clean, noise];
        Tensor::from(numbers.map(|number| number as f32))
    }
}

impl Progress {
    /// Takes the step that has these `numbers`. The `network` is given the sample, and the time as a vector of one.
    pub fn after(&self, numbers: &Tensor, noise: &Tensor, network: impl Fn(&Tensor, &Tensor) -> Tensor) -> Progress {
        let [time, a, b, limit, of_sample, of_output, of_clean, of_earlier, of_noise] = numbers.chunk(0);
        let output = network(&self.sample, &time);
        let clean = (a * &self.sample + b * &output).clamp(-&limit, &limit);
        let kept = of_sample * &self.sample + of_earlier * &self.clean;
        Progress { sample: kept + of_output * output + of_clean * &clean + of_noise * noise, clean }
    }
}

/// So many numbers at equal distances, both ends included, rounded as NumPy's are: some are then cut to whole times.
fn evenly(from: f64, to: f64, count: usize) -> impl DoubleEndedIterator<Item = f64> {
    let stride = (to - from) / (count.max(2) - 1) as f64;
    (0..count).map(move |index| if index > 0 && index + 1 == count { to } else { from + index as f64 * stride })
}

/// How many times a model was trained at.
fn training_times(config: &Config) -> Result<usize> {
    const KEY: &str = "num_train_timesteps";
    match config.optional_size(KEY)?.unwrap_or(1000) {
        times @ 2..=100_000 => Ok(times),
        _ => Err(config.unsupported(KEY, "from 2 to 100,000")),
    }
}
