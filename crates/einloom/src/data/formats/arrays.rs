//! Arrays of inputs and of labels, laid out as people keep them.

use std::fmt::Display;

use einloom_core::{Array, ArrayType};

use crate::data::labels::Fitted;
use crate::data::messages::check_size;
use crate::data::preparation::Recipe;
use crate::data::scaling::{Moments, Scaling, is_usable};
use crate::data::{Dataset, Inputs, ReadOptions, Subset, Task, labels};
use crate::io::spool::Unaligned;
use crate::{DType, Error, ErrorKind, Result, Tensor};

/// Inputs and their labels, as they were given.
type Part = (Unaligned, Tensor);

/// The data set of these inputs and labels. Without a `test` part, some are held out.
pub fn prepare(train: Part, test: Option<Part>, options: &ReadOptions) -> Result<Dataset<Subset>> {
    // One-hot rows say that they are classes, however few of each there are.
    let task = options.task.or(is_one_hot(&train.1).then_some(Task::Classification));
    let options = &task.into_iter().fold(options.clone(), ReadOptions::task);
    prepare_with(train, test, options, |labels, count| labels::of_numbers(labels, count, options))
}

/// As [`prepare`], where `targets` is given all the labels, and how many of the first are to train on.
pub(super) fn prepare_with(
    train: Part,
    test: Option<Part>,
    options: &ReadOptions,
    targets: impl FnOnce(&[f64], usize) -> Fitted,
) -> Result<Dataset<Subset>> {
    let train = arrange(train)?;
    let (train, test) = match test {
        Some(test) => (train, arrange(test)?),
        None => train.split(options.share_of_examples(), options.seed),
    };
    let (count, none) = (train.len(), train.gather(&[])?.0);
    let shape = &none.shape()[1..];
    if count == 0 || shape.contains(&0) {
        let ty = none.ty().with_shape([&[count], shape].concat());
        return Err(unfit(format_args!("there is nothing to train on: the inputs are {ty}")));
    }
    let recipe = match (options.recipe(), shape) {
        (Some(recipe), _) => recipe.clone(),
        (_, &[channels, height, width]) if none.dtype() == DType::U8 => {
            Recipe::Images { shape: [channels, height, width] }
        }
        _ => Recipe::Arrays { shape: shape.to_vec(), scalings: fit(&train)? },
    };
    let all_labels = [train.targets()?.to_vec::<f64>()?, test.targets()?.to_vec()?].concat();
    let (target, targets) = targets(&all_labels, count).map_err(unfit)?;
    let train = train.with_targets(&targets.narrow(0, 0, count))?;
    let test = test.with_targets(&targets.narrow(0, count, all_labels.len() - count))?;
    Ok(Dataset::assemble((made_by(&recipe, train)?, made_by(&recipe, test)?), recipe, target))
}

/// What a model takes for examples whose inputs are [`widened`].
pub(super) fn made_by(recipe: &Recipe, examples: Subset) -> Result<Subset> {
    let recipe = recipe.clone();
    let examples = examples.map_inputs(move |inputs| apply(inputs, &recipe));
    // Inputs that do not fit are refused now, rather than with the first batch.
    examples.gather(&[])?;
    examples.settled()
}

/// New inputs, made by a `recipe` for images or arrays.
pub(super) fn inputs(array: &Tensor, recipe: &Recipe) -> Result<Inputs> {
    let arranged = arrange_inputs(array)?;
    require_usable(&arranged, "input", 0)?;
    let tensor = apply(&arranged, recipe)?;
    Ok(Inputs { names: (0..tensor.size(0)).map(|index| index.to_string()).collect(), tensor, notes: Vec::new() })
}

fn arrange((Unaligned { rows, ty }, labels): Part) -> Result<Subset> {
    check_inputs(&ty)?;
    let labels = arrange_labels(&labels)?;
    if rows.size(0) != labels.size(0) {
        return Err(unfit(format_args!("there are {} inputs, but {} labels", rows.size(0), labels.size(0))));
    }
    let are_bytes = *rows.ty() != ty;
    let examples = Subset::new(&(rows, labels))?.map_inputs(move |rows| {
        if !are_bytes {
            return arrange_inputs(rows);
        }
        let ty = ty.with_shape([&[rows.size(0)], &ty.shape[1..]].concat());
        arrange_inputs(&Tensor::from_array(Array::from_bytes(ty, rows.as_slice()?).map_err(Error::execution)?))
    });
    let mut first = 0;
    for piece in examples.pieces() {
        let inputs = piece?.0;
        require_usable(&inputs, "input", first)?;
        first += inputs.size(0);
    }
    Ok(examples)
}

fn check_inputs(ty: &ArrayType) -> Result<()> {
    if ty.dtype.is_complex() {
        Err(unfit(format_args!("inputs must be real, not {ty}")))
    } else if !(1..=4).contains(&ty.shape.rank()) {
        Err(unfit(format_args!("inputs must be rows of features, or images, not {ty}")))
    } else {
        check_size(&ty.shape[1..], DType::F64).map_err(unfit)
    }
}

/// `(count, features)` or `(count, channels, height, width)`, [`widened`].
fn arrange_inputs(inputs: &Tensor) -> Result<Tensor> {
    check_inputs(inputs.ty())?;
    let arranged = match inputs.shape()[..] {
        [_] | [_, _, _] => inputs.unsqueeze(1),
        // The channels come last if that axis is short, and shorter than the one that they would else be on.
        [_, first, _, last] if last < first && last <= 4 => inputs.permute(&[0, 3, 1, 2]),
        _ => inputs.clone(),
    };
    widened(&arranged)
}

/// Images of bytes as they are, and all else as `f64`.
pub(super) fn widened(arranged: &Tensor) -> Result<Tensor> {
    if arranged.rank() == 4 && arranged.dtype() == DType::U8 {
        return arranged.contiguous();
    }
    check_size(arranged.shape(), DType::F64).map_err(unfit)?;
    arranged.cast(DType::F64).contiguous()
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
    let numbers = labels.cast(DType::F64).contiguous()?;
    require_usable(&numbers, "label", 0)?;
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

/// Refuses what no model can compute with, among [`widened`] examples of which the first has the index `first`.
fn require_usable(examples: &Tensor, what: &str, first: usize) -> Result<()> {
    let numbers = if examples.dtype() == DType::U8 { &[] } else { examples.as_slice::<f64>()? };
    if let Some(position) = numbers.iter().position(|&number| !is_usable(number)) {
        let index = first + position / (numbers.len() / examples.size(0));
        return Err(unfit(format_args!("the {what} at index {index} holds {:e}", numbers[position])));
    }
    Ok(())
}

/// The scaling of each feature, or of each channel, of inputs that are [`widened`].
pub(super) fn fit(examples: &Subset) -> Result<Vec<Scaling>> {
    let shape = examples.gather(&[])?.0.shape().clone();
    let mut lanes = vec![Moments::default(); shape[1]];
    for piece in examples.pieces() {
        for (run, lane) in piece?.0.as_slice()?.chunks(shape[2..].iter().product()).zip((0..shape[1]).cycle()) {
            lanes[lane] = run.iter().copied().fold(lanes[lane], Moments::with);
        }
    }
    Ok(lanes.into_iter().map(Moments::scaling).collect())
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
