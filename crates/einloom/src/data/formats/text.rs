//! A text, as windows of tokens that each predict the next.

use std::io::Write;
use std::path::Path;

use einloom_core::{ArrayType, DType, Layout};

use crate::data::messages::{ensure, malformed, malformed_at};
use crate::data::preparation::Recipe;
use crate::data::target::Target;
use crate::data::tokens::passages;
use crate::data::{Dataset, Inputs, ReadOptions, Subset, Vocabulary, files};
use crate::io::spool::Spool;
use crate::{Result, Tensor};

const DEFAULT_CONTEXT: usize = 64;

/// The test part is the text's end: windows drawn from all over would overlap those that are trained on.
pub fn read(path: &Path, options: &ReadOptions) -> Result<Dataset<Subset>> {
    let (bytes, share) = (utf8(path, options.memory_limit)?, options.share_of_text());
    let text = str::from_utf8(bytes.as_slice()?).expect("it was decoded to UTF-8");
    let (context, vocabulary) = match options.recipe() {
        Some(Recipe::Text { context, vocabulary }) => (*context, vocabulary.clone()),
        _ => {
            let seen = if options.tokens.are_learnt() { 1.0 - share } else { 1.0 };
            let seen = &text[..text.floor_char_boundary((text.len() as f64 * seen) as usize)];
            (options.context.unwrap_or(DEFAULT_CONTEXT), Vocabulary::new(seen, options.tokens))
        }
    };
    let tokens = encode(path, text, &vocabulary, options.memory_limit)?;
    let count = tokens.numel();
    let held_out = if share > 0.0 { ((count as f64 * share) as usize).max(context.saturating_add(1)) } else { 0 };
    ensure!(
        path,
        count.saturating_sub(held_out) > context,
        "its {count} tokens are too few to train and to test on windows of {context}: give more text, or a shorter context",
    );
    let (train, test) = (tokens.narrow(0, 0, count - held_out), tokens.narrow(0, count - held_out, held_out));
    let parts = (windows(&train, context, options.stride.unwrap_or(context))?, windows(&test, context, context)?);
    Ok(Dataset::assemble(parts, Recipe::Text { context, vocabulary }, Target::NextToken))
}

/// All the tokens of another text, as one example.
pub fn read_inputs(path: &Path, vocabulary: &Vocabulary) -> Result<Inputs> {
    let tensor = encode(path, &files::read_text(path)?, vocabulary, None)?.unsqueeze(0);
    Ok(Inputs { tensor, names: vec![path.display().to_string()], notes: Vec::new() })
}

/// The bytes of [`files::read_text`], which are on disk past the `limit`.
fn utf8(path: &Path, limit: Option<usize>) -> Result<Tensor> {
    if limit.is_none() {
        return Ok(Tensor::from(files::read_text(path)?.into_bytes()));
    }
    let (mut spool, failure) = (Spool::new(limit), |cause| files::failure(path, cause));
    let len = files::copy_text(path, files::open(path).map_err(failure)?, &mut spool)?;
    spool.finish(ArrayType::new(DType::U8, [len])).map_err(failure)
}

/// The tokens of the `text` at `path`, which are on disk past the `limit`.
fn encode(path: &Path, text: &str, vocabulary: &Vocabulary, limit: Option<usize>) -> Result<Tensor> {
    let (mut spool, mut count, failure) = (Spool::new(limit), 0, |cause| files::failure(path, cause));
    for passage in passages(text) {
        let tokens = vocabulary.encode(passage).map_err(|cause| {
            match text.split_inclusive('\n').position(|line| vocabulary.encode(line).is_err()) {
                Some(before) => malformed_at(path, before + 1, cause),
                None => malformed(path, cause),
            }
        })?;
        spool.write_all(bytemuck::cast_slice(&tokens)).map_err(failure)?;
        count += tokens.len();
    }
    spool.finish(ArrayType::new(DType::I32, [count])).map_err(failure)
}

/// Views of the whole windows that start `stride` apart, and of those one token later.
fn windows(tokens: &Tensor, context: usize, stride: usize) -> Result<Subset> {
    let (starts, stride) = (tokens.numel().saturating_sub(context), stride.min(tokens.numel()).max(1));
    let array = tokens.array()?;
    let from = |first: usize| {
        let layout =
            Layout { strides: [stride as isize, 1].into_iter().collect(), offset: array.layout().offset + first };
        Tensor::from_array(array.view([starts.div_ceil(stride), context].into(), layout))
    };
    Subset::new(&(from(0), from(1)))
}
