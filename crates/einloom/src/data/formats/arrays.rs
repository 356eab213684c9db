//! Arrays of inputs and of labels, laid out as people keep them.

use std::fmt::Display;

use super::check_size;
use crate::data::dataset::Examples;
use crate::data::labels::Fitted;
use crate::data::preparation::Recipe;
use crate::data::scaling::{Scaling, is_usable};
use crate::data::{Dataset, Inputs, ReadOptions, Task, labels, split};
use crate::{DType, Error, ErrorKind, Result, Tensor};

/// The data set of these inputs and labels. Without a `test` part, some are held out.
pub fn prepare(train: &Examples, test: Option<&Examples>, options: &ReadOptions) -> Result<Dataset> {
    // One-hot rows say that they are classes, however few of each there are.
    let task = options.task.or(is_one_hot(&train.1).then_some(Task::Classification));
    let options = &task.into_iter().fold(options.clone(), ReadOptions::task);
    prepare_with(train, test, options, |labels, count| labels::of_numbers(labels, count, options))
}

/// As [`prepare`], where `targets` is given all the labels, and how many of the first are to train on.
pub(super) fn prepare_with(
    train: &Examples,
    test: Option<&Examples>,
    options: &ReadOptions,
    targets: impl FnOnce(&[f64], usize) -> Fitted,
) -> Result<Dataset> {
    let train = arrange(train)?;
    let (train, test) = match test {
        Some(test) => (train, arrange(test)?),
        None => split(&train, options.share_of_examples(), options.seed)?,
    };
    let (count, shape) = (train.0.size(0), &train.0.shape()[1..]);
    if train.0.numel() == 0 {
        return Err(unfit(format_args!("there is nothing to train on: the inputs are {}", train.0.ty())));
    }
    let recipe = match (options.recipe(), shape) {
        (Some(recipe), _) => recipe.clone(),
        (_, &[channels, height, width]) if train.0.dtype() == DType::U8 => {
            Recipe::Images { shape: [channels, height, width] }
        }
        _ => Recipe::Arrays { shape: shape.to_vec(), scalings: fit(&train.0)? },
    };
    let all_labels = [train.1.to_vec::<f64>()?, test.1.to_vec()?].concat();
    let (target, targets) = targets(&all_labels, count).map_err(unfit)?;
    let train = (apply(&train.0, &recipe)?, targets.narrow(0, 0, count));
    let test = (apply(&test.0, &recipe)?, targets.narrow(0, count, all_labels.len() - count));
    Ok(Dataset::assemble((train, test), recipe, target))
}

/// New inputs, made by a `recipe` for images or arrays.
pub(super) fn inputs(array: &Tensor, recipe: &Recipe) -> Result<Inputs> {
    let tensor = apply(&arrange_inputs(array)?, recipe)?;
    Ok(Inputs { names: (0..tensor.size(0)).map(|index| index.to_string()).collect(), tensor, notes: Vec::new() })
}

fn arrange((inputs, labels): &Examples) -> Result<Examples> {
    let (inputs, labels) = (arrange_inputs(inputs)?, arrange_labels(labels)?);
    if inputs.size(0) != labels.size(0) {
        return Err(unfit(format_args!("there are {} inputs, but {} labels", inputs.size(0), labels.size(0))));
    }
    Ok((inputs, labels))
}

/// `(count, features)` or `(count, channels, height, width)`, [`widened`].
fn arrange_inputs(inputs: &Tensor) -> Result<Tensor> {
    let arranged = match inputs.shape()[..] {
        _ if inputs.dtype().is_complex() => {
            return Err(unfit(format_args!("inputs must be real, not {}", inputs.ty())));
        }
        [_] | [_, _, _] => inputs.unsqueeze(1),
        // The channels come last if that axis is short, and shorter than the one that they would else be on.
        [_, first, _, last] if last < first && last <= 4 => inputs.permute(&[0, 3, 1, 2]),
        [_, _] | [_, _, _, _] => inputs.clone(),
        _ => return Err(unfit(format_args!("inputs must be rows of features, or images, not {}", inputs.ty()))),
    };
    widened(&arranged)
}

/// Images of bytes as they are, and all else as `f64`.
pub(super) fn widened(arranged: &Tensor) -> Result<Tensor> {
    if arranged.rank() == 4 && arranged.dtype() == DType::U8 {
        return arranged.contiguous();
    }
    check_size(arranged.shape(), DType::F64).map_err(unfit)?;
    usable(arranged, "input")
}

fn is_one_hot(labels: &Tensor) -> bool {
    labels.rank() == 2 && labels.size(1) > 1
}

/// A vector of `f64`.
fn arrange_labels(labels: &Tensor) -> Result<Tensor> {
    let refusal =
        || unfit(format_args!("labels must be one number or a one-hot row for each input, not {}", labels.ty()));
    if labels.dtype().is_complex() || !matches!(labels.shape()[..], [_] | [_, (1..)]) {
        return Err(refusal());
    }
    let numbers = usable(labels, "label")?;
    if !is_one_hot(labels) {
        return Ok(numbers.reshape([labels.size(0)]));
    }
    let class = |row: &[f64]| {
        let mut lit = row.iter().enumerate().filter(|&(_, &number)| number != 0.0);
        lit.next().filter(|&(_, &number)| number == 1.0 && lit.next().is_none()).map(|(class, _)| class as f64)
    };
    let classes: Option<Vec<f64>> = numbers.as_slice()?.chunks(labels.size(1)).map(class).collect();
    classes.map(Tensor::from).ok_or_else(refusal)
}

/// `tensor` as contiguous `f64`, unless it holds what no model can compute with.
fn usable(tensor: &Tensor, what: &str) -> Result<Tensor> {
    let converted = tensor.cast(DType::F64).contiguous()?;
    let numbers = converted.as_slice::<f64>()?;
    if let Some(position) = numbers.iter().position(|&number| !is_usable(number)) {
        let index = position / (numbers.len() / tensor.size(0));
        return Err(unfit(format_args!("the {what} at index {index} holds {:e}", numbers[position])));
    }
    Ok(converted)
}

/// The scaling of each feature, or of each channel.
pub(super) fn fit(inputs: &Tensor) -> Result<Vec<Scaling>> {
    let (numbers, lanes, run) = (inputs.as_slice::<f64>()?, inputs.size(1), inputs.shape()[2..].iter().product());
    Ok((0..lanes).map(|lane| Scaling::fit(numbers.chunks(run).skip(lane).step_by(lanes).flatten().copied())).collect())
}

/// What a model takes for inputs that are [`widened`].
pub(super) fn apply(inputs: &Tensor, recipe: &Recipe) -> Result<Tensor> {
    let (found, are_bytes) = (&inputs.shape()[1..], inputs.dtype() == DType::U8);
    let (shape, scalings) = match recipe {
        Recipe::Images { shape } if are_bytes && found == shape => return Ok(inputs.clone()),
        Recipe::Images { shape } => return Err(mismatch(inputs, "bytes", shape)),
        Recipe::DeepImages { shape, scalings } => (&shape[..], scalings),
        Recipe::Arrays { shape, scalings } => (&shape[..], scalings),
        Recipe::Table(_) | Recipe::Text { .. } => {
            return Err(unfit("these are arrays, but the preparation is not for any"));
        }
    };
    if are_bytes || found != shape {
        return Err(mismatch(inputs, "numbers", shape));
    }
    let runs = inputs.as_slice::<f64>()?.chunks(shape[1..].iter().product()).zip(scalings.iter().cycle());
    let scaled = runs.flat_map(|(run, scaling)| run.iter().map(|&number| scaling.apply(number)));
    Ok(Tensor::from_vec(inputs.shape(), scaled.collect()))
}

fn mismatch(inputs: &Tensor, expected: &str, shape: &[usize]) -> Error {
    let (found, own_shape) = (if inputs.dtype() == DType::U8 { "bytes" } else { "numbers" }, &inputs.shape()[1..]);
    unfit(format_args!("these inputs are {found} of {own_shape:?}, but those to train on are {expected} of {shape:?}"))
}

fn unfit(cause: impl Display) -> Error {
    Error::new(ErrorKind::Format, cause)
}
