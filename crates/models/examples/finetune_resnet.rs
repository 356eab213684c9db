//! Fine-tunes an image model on a folder with a folder of images for each class, and saves it as a folder that
//! `einloom classify` takes.
//!
//! ```sh
//! cargo run --release -p einloom-models --example finetune_resnet -- microsoft/resnet-50 photos out/tuned
//! ```

use std::env;
use std::error::Error;

use einloom::Frozen;
use einloom::data::{Dataset, Loader, ReadOptions};
use einloom::prelude::*;
use einloom_models::{ImageModel, Preprocessor, Source};

const EPOCHS: usize = 3;
const BATCH: usize = 8;
/// The last stage of a ResNet, which learns along with the classifier. The features before it suit most images.
const LAST_STAGE: &str = "stages.3";

fn main() -> Result<(), Box<dyn Error>> {
    let [_, model, folder, out] = &Vec::from_iter(env::args())[..] else { return Err("give MODEL FOLDER OUT".into()) };
    let source = Source::open(model)?;
    let preprocessor = Preprocessor::load(&source)?;
    let [height, width] = preprocessor.size();
    let data = Dataset::read(folder, &ReadOptions::new().image_size(height, width))?;
    data.notes().iter().for_each(|note| eprintln!("{note}"));
    let classes = data.preparation().classes().ok_or("the data has no classes")?;

    let model = ImageModel::load(&source)?.with_labels(&Key::new(0), classes);
    let model = Frozen::new(model).except(LAST_STAGE).except("classifier");
    let logits = |model: &ImageModel, images: &Tensor| model.forward(&preprocessor.normalize(images));
    let step = jit_mut(|(model, adam): &mut (Frozen<ImageModel>, Adam), (images, labels): &(Tensor, Tensor)| {
        let (loss, gradients) =
            value_and_grad(|model: &Frozen<ImageModel>| cross_entropy(&logits(model, images), labels))(model);
        adam.update(model, &gradients);
        loss
    });
    let adam = Adam::new(&model, 3e-4);
    let mut state = (model, adam);
    let loader = Loader::new(data.train(), BATCH)?.shuffle(0);
    for (batch, number) in loader.batches(0..EPOCHS * loader.batches_per_epoch()).zip(1..) {
        eprintln!("Step {number}: loss {:.3}", step.call(&mut state, &batch?)?.item::<f32>()?);
    }

    let model = state.0.into_inner();
    model.save(&source, out)?;
    let count_right =
        jit(|(images, labels): &(Tensor, Tensor)| logits(&model, images).argmax(-1).eq(labels).count_nonzero(..));
    let (held_out, mut right) = (Loader::new(data.test(), BATCH)?, 0);
    for batch in held_out.epoch(0) {
        right += count_right.call(&batch?)?.item::<i32>()?;
    }
    println!("{right} of {} held-out images are labelled rightly", held_out.examples());
    Ok(())
}
