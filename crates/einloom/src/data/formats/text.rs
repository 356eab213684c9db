//! A text, as windows of tokens that each predict the next.

use std::path::Path;

use einloom_core::Layout;

use super::{ensure, files, malformed, malformed_at};
use crate::data::dataset::Examples;
use crate::data::preparation::{Recipe, Target};
use crate::data::{Dataset, Inputs, ReadOptions, Vocabulary};
use crate::{Result, Tensor};

const DEFAULT_CONTEXT: usize = 64;

/// The test part is the text's end: windows drawn from all over would overlap those that are trained on.
pub fn read(path: &Path, options: &ReadOptions) -> Result<Dataset> {
    let text = files::read_text(path)?;
    let (context, vocabulary) = match options.recipe() {
        Some(Recipe::Text { context, vocabulary }) => (*context, vocabulary.clone()),
        _ => (options.context.unwrap_or(DEFAULT_CONTEXT), Vocabulary::new(&text, options.tokens)),
    };
    let mut train = vocabulary.encode(&text).map_err(|cause| malformed(path, cause))?;
    let (count, share) = (train.len(), options.share_of_text());
    let held_out = if share > 0.0 { ((count as f64 * share) as usize).max(context.saturating_add(1)) } else { 0 };
    ensure!(
        path,
        count.saturating_sub(held_out) > context,
        "its {count} tokens are too few to train and to test on windows of {context}: give more text, or a shorter context",
    );
    let test = train.split_off(count - held_out);
    let parts = (windows(train, context, options.stride.unwrap_or(context))?, windows(test, context, context)?);
    Ok(Dataset::assemble(parts, Recipe::Text { context, vocabulary }, Target::NextToken))
}

/// All the tokens of another text, as one example.
pub fn read_inputs(path: &Path, vocabulary: &Vocabulary) -> Result<Inputs> {
    let mut tokens = Vec::new();
    for (number, line) in (1..).zip(files::read_text(path)?.split_inclusive('\n')) {
        tokens.extend(vocabulary.encode(line).map_err(|cause| malformed_at(path, number, cause))?);
    }
    let tensor = Tensor::from_vec([1, tokens.len()], tokens);
    Ok(Inputs { tensor, names: vec![path.display().to_string()], notes: Vec::new() })
}

/// Views of the whole windows that start `stride` apart, and of those one token later.
fn windows(tokens: Vec<i32>, context: usize, stride: usize) -> Result<Examples> {
    let (starts, stride) = (tokens.len().saturating_sub(context), stride.min(tokens.len()).max(1));
    let tokens = Tensor::from(tokens);
    let array = tokens.array()?;
    let from = |offset: usize| {
        let layout = Layout { strides: [stride as isize, 1].into_iter().collect(), offset };
        Tensor::from_array(array.view([starts.div_ceil(stride), context].into(), layout))
    };
    Ok((from(0), from(1)))
}
