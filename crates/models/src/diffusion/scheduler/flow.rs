//! Flow matching, where a sample at the level σ is `(1 - σ) picture + σ noise`, and the network gives `noise - picture`.

use std::f64::consts::FRAC_PI_2;

use super::{Step, evenly, training_times};
use crate::Result;
use crate::source::Config;

/// They shape a shift that depends on the size of the picture, which is refused.
const EULER: &[&str] = &["base_shift max_shift base_image_seq_len max_image_seq_len time_shift_type"];
const MULTISTEP: &[&str] = &[
    // A flow has levels of its own, and predicts no variance.
    "beta_start beta_end beta_schedule trained_betas rescale_betas_zero_snr timestep_spacing steps_offset",
    "lambda_min_clipped variance_type",
    // The last step is of the first order anyway, since it ends at zero.
    "lower_order_final euler_at_final",
    // They shape what is refused.
    "dynamic_thresholding_ratio sample_max_value time_shift_type",
];
/// The pipeline multiplies by it and divides again.
const CONSISTENCY: &[&str] = &["sigma_data"];
/// Other ways to space the levels.
const SPACINGS: [&str; 4] = ["use_karras_sigmas", "use_exponential_sigmas", "use_beta_sigmas", "use_dynamic_shifting"];

const USUAL_STEPS: usize = 20;
/// The angle that SANA-Sprint visits between noise and the picture, when it takes its usual two steps.
const MIDDLE_ANGLE: f64 = 1.3;

#[derive(Clone, Debug)]
pub struct Flow {
    pub times: usize,
    /// Above 1, more of the steps are at high levels.
    shift: f64,
    solver: Solver,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Solver {
    Euler,
    /// DPM-Solver++ (Lu et al., 2022), which in its second order extrapolates from the last two guesses.
    Multistep {
        order: u8,
    },
    /// Each step goes all the way to the picture, and adds new noise. SANA-Sprint (Chen et al., 2025) states this in
    /// angles, but rescales the samples on their way into the network and out, which leaves this flow.
    Consistency,
}

impl Flow {
    pub fn euler(config: &Config) -> Result<Flow> {
        SPACINGS
            .iter()
            .chain(&["invert_sigmas", "stochastic_sampling"])
            .try_for_each(|key| config.require(key, false))?;
        Flow::read(config, config.positive("shift")?, Solver::Euler, EULER)
    }

    pub fn multistep(config: &Config) -> Result<Flow> {
        SPACINGS.iter().chain(&["use_lu_lambdas", "thresholding"]).try_for_each(|key| config.require(key, false))?;
        // The defaults of these two are not those of a flow.
        let config = &config.clone().with_default("use_flow_sigmas", false).with_default("prediction_type", "epsilon");
        config.require("use_flow_sigmas", true)?;
        config.require("prediction_type", "flow_prediction")?;
        config.require("algorithm_type", "dpmsolver++")?;
        config.require("solver_type", "midpoint")?;
        config.require("final_sigmas_type", "zero")?;
        let order @ (1 | 2) = config.or("solver_order", 2)? else {
            return Err(config.unsupported("solver_order", "1 or 2"));
        };
        Flow::read(config, config.positive("flow_shift")?, Solver::Multistep { order }, MULTISTEP)
    }

    pub fn consistency(config: &Config) -> Result<Flow> {
        config.require("prediction_type", "trigflow")?;
        Flow::read(config, None, Solver::Consistency, CONSISTENCY)
    }

    fn read(config: &Config, shift: Option<f64>, solver: Solver, harmless: &[&str]) -> Result<Flow> {
        let flow = Flow { times: training_times(config)?, shift: shift.unwrap_or(1.0), solver };
        config.refuse_unread(harmless)?;
        Ok(flow)
    }

    pub fn steps(&self, count: Option<usize>) -> Vec<Step> {
        let levels = self.levels(count.unwrap_or(if self.solver == Solver::Consistency { 2 } else { USUAL_STEPS }));
        let log_ratio = |index: usize| ((1.0 - levels[index]) / levels[index]).ln();
        let step = |index: usize| {
            let (now, then) = (levels[index], levels.get(index + 1).copied().unwrap_or(0.0));
            let (time, guess) = (now * self.times as f64, [1.0, -now]);
            let euler = Step { time, guess, sample: then / now, clean: 1.0 - then / now, ..Step::default() };
            match self.solver {
                Solver::Euler => euler,
                Solver::Multistep { order: 2 } if index > 0 && then > 0.0 => {
                    let stride = |from: usize| log_ratio(from + 1) - log_ratio(from);
                    let trend = euler.clean * stride(index) / stride(index - 1) / 2.0;
                    Step { time: time.trunc(), clean: euler.clean + trend, earlier_clean: -trend, ..euler }
                }
                Solver::Multistep { .. } => Step { time: time.trunc(), ..euler },
                Solver::Consistency => Step { time: now, guess, clean: 1.0 - then, noise: then, ..Step::default() },
            }
        };
        (0..levels.len()).map(step).collect()
    }

    /// The level before each step.
    fn levels(&self, count: usize) -> Vec<f64> {
        let shifted = |level: f64| self.shift * level / (1.0 + (self.shift - 1.0) * level);
        let of_angle = |angle: f64| angle.sin() / (angle.sin() + angle.cos());
        let least = 1.0 / self.times as f64;
        match self.solver {
            // As in `diffusers`, the least level is shifted twice.
            Solver::Euler => evenly(1.0, shifted(least), count).map(shifted).collect(),
            Solver::Multistep { .. } => {
                evenly(1.0, least, count + 1).rev().take(count).map(|it| shifted(1.0 - it)).collect()
            }
            Solver::Consistency if count == 2 => vec![1.0, of_angle(MIDDLE_ANGLE)],
            Solver::Consistency => evenly(FRAC_PI_2, 0.0, count + 1).take(count).map(of_angle).collect(),
        }
    }
}
