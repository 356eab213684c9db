//! Trains a small diffusion model on Fashion-MNIST, or on other pictures of bytes, and draws a grid with it.
//!
//! ```sh
//! cargo run --release -p einloom-models --example train_diffusion -- fashion-mnist grid.png 2000
//! ```

use std::error::Error;
use std::{env, mem};

use einloom::data::{Dataset, Loader, ReadOptions};
use einloom::optim::Schedule;
use einloom::prelude::*;
use einloom_models::{Diffuser, NoiseSchedule, UNet, Wish, save_grid};

const BATCH: usize = 32;
const WIDTHS: [usize; 3] = [16, 32, 32];
const LEARNING_RATE: f64 = 4e-3;
const REPORT_EVERY: usize = 100;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, folder, out, steps] = &Vec::from_iter(env::args())[..] else {
        return Err("give FOLDER OUT.png STEPS".into());
    };
    let (steps, data) = (steps.parse()?, Dataset::read(folder, &ReadOptions::new())?);
    let (pictures, _) = data.train();
    let (&[_, channels, height, width], DType::U8) = (&pictures.shape()[..], pictures.dtype()) else {
        return Err("the data is not pictures of bytes".into());
    };
    let ([start, training], schedule) = (Key::new(0).split(), NoiseSchedule::default());
    let unet = UNet::new(&start, [channels, height, width], &WIDTHS, 1)?;

    // The network is shown pictures with any amount of noise in them, and learns to tell that noise.
    let step = jit_mut(|(unet, adam): &mut (UNet, Adam), (bytes, key): &(Tensor, Key)| {
        let (pictures, [of_noise, of_times]) = (bytes.cast(DType::F32) / 127.5 - 1.0, key.split());
        let noise = of_noise.normal(pictures.shape(), DType::F32);
        let times = of_times.integers([pictures.size(0)], 0..schedule.times());
        let noisy = schedule.add_noise(&pictures, &noise, &times);
        let (loss, gradients) =
            value_and_grad(|unet: &UNet| (unet.forward(&noisy, &times) - &noise).square().mean(..))(unet);
        adam.update(unet, &gradients);
        loss
    });
    let adam = Adam::new(&unet, LEARNING_RATE).schedule(Schedule::warm_up(50).times(Schedule::cosine(steps, 0.0)));
    let (mut state, mut total) = ((unet, adam), 0.0);
    let loader = Loader::new(pictures, BATCH)?.shuffle(0).drop_last();
    for (batch, number) in loader.batches(0..steps).zip(1..) {
        total += step.call(&mut state, &(batch?, training.fold_in(number)))?.item::<f32>()?;
        if number % REPORT_EVERY == 0 {
            eprintln!("Step {number}: loss {:.4}", mem::take(&mut total) / REPORT_EVERY as f32);
        }
    }
    Ok(save_grid(out, &Diffuser::new(state.0, schedule).draw(&Wish::new().count(64).steps(100))?)?)
}
