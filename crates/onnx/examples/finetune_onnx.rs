//! Fine-tunes an ONNX classifier of images, such as a ResNet, on a folder with a folder of images for each class.
//!
//! ```sh
//! cargo run --release -p einloom-onnx --example finetune_onnx -- resnet18.onnx photos out/tuned.onnx
//! ```
//!
//! The classes take the places of the model's first logits. Beside the new file it saves some held-out images and their
//! logits, as `tuned.npz`, so that another runtime can be checked against them.

use std::env;
use std::error::Error;
use std::path::Path;

use einloom::data::{Dataset, Loader, ReadOptions};
use einloom::prelude::*;
use einloom_onnx::{Extent, Model, Session};

const EPOCHS: usize = 3;
const BATCH: usize = 8;
/// The height and the width of the images, unless the model fixes them.
const SIDE: usize = 224;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, file, folder, out] = &Vec::from_iter(env::args())[..] else {
        return Err("give M.onnx FOLDER OUT.onnx".into());
    };
    let model = Model::load(file)?;
    let [input] = model.inputs() else { return Err("the model must take one batch of images".into()) };
    let [height, width] = match input.shape.as_deref() {
        Some([_, _, Extent::Fixed(height), Extent::Fixed(width)]) => [*height, *width],
        _ => [SIDE; 2],
    };
    let data = Dataset::read(folder, &ReadOptions::new().image_size(height, width))?;
    let classes = data.preparation().classes().ok_or("the data has no classes")?.len();

    let step = jit_mut(|(model, adam): &mut (Model, Adam), (images, labels): &(Tensor, Tensor)| {
        let loss =
            |model: &Model| cross_entropy(&model.forward(&[normalized(images)])[0].narrow(1, 0, classes), labels);
        let (loss, gradients) = value_and_grad(loss)(model);
        adam.update(model, &gradients);
        loss
    });
    let mut state = (model.clone(), Adam::new(&model, 1e-4));
    let loader = Loader::new(data.train(), BATCH)?.shuffle(0);
    for (batch, number) in loader.batches(0..EPOCHS * loader.batches_per_epoch()).zip(1..) {
        eprintln!("Step {number}: loss {:.3}", step.call(&mut state, &batch?)?.item::<f32>()?);
    }
    state.0.save(out)?;

    let (images, labels) = Loader::new(data.test(), BATCH)?.epoch(0).next().ok_or("no image is held out")??;
    let images = normalized(&images);
    let logits = Session::new(&state.0).run(std::slice::from_ref(&images))?.remove(0);
    let right = logits.narrow(1, 0, classes).argmax(1).eq(&labels).count_nonzero(..).item::<i32>()?;
    println!("{right} of {} held-out images are labelled rightly", labels.numel());
    Ok(einloom::io::write_npz(Path::new(out).with_extension("npz"), [("images", &images), ("logits", &logits)])?)
}

/// Bytes of `(batch, channels, height, width)`, as models that were trained on ImageNet take them.
fn normalized(images: &Tensor) -> Tensor {
    let [mean, spread] =
        [[0.485_f32, 0.456, 0.406], [0.229, 0.224, 0.225]].map(|it| Tensor::from(it).reshape([3, 1, 1]));
    (images.cast(DType::F32) / 255 - mean) / spread
}
