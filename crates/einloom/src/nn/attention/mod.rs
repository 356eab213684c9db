//! Scaled dot-product attention.

mod blocks;
mod cache;
mod lineup;
mod native;
mod operands;
mod options;
mod partial;
mod placement;
mod ragged;
mod ring;

use einloom_core::Shape;

pub use self::cache::KvCache;
pub use self::native::NativeSparse;
use self::operands::Operands;
pub use self::options::AttentionOptions;
use self::placement::Placement;
use self::ragged::Ragged;
pub use self::ring::ring_attention;
use crate::error::{misuse, require};
use crate::ops::trailed;
use crate::{DType, Tensor};

const OP: &str = "attention";

/// For each query, the mean of the values, weighted by the softmax of its products with their keys.
///
/// It takes `(..., queries, features)`, `(..., keys, features)` and `(..., keys, outputs)`, whose leading axes
/// broadcast, and gives `(..., queries, outputs)`. The last leading axis is the heads', of which keys and values may
/// have fewer: each then serves an equal run of the queries' heads. A query reads no key or value that is hidden from it.
/// One that may see no key gives zeros, and passes no gradient.
///
/// ```
/// # use einloom::prelude::*;
/// use einloom::nn::{AttentionOptions, attention};
///
/// let (ones, values) = (Tensor::ones([2, 1], DType::F32), Tensor::from([2.0f32, 4.0]).unsqueeze(1));
/// let means = attention(&ones, &ones, &values, &AttentionOptions::new().causal());
/// assert_eq!(means.to_vec::<f32>()?, [2.0, 3.0]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[doc(alias = "scaled_dot_product_attention")]
#[track_caller]
pub fn attention(queries: &Tensor, keys: &Tensor, values: &Tensor, options: &AttentionOptions) -> Tensor {
    if let Some(ragged) = Ragged::of(options, queries, keys) {
        return ragged.attend(queries, keys, values);
    }
    let mixed = mixed([queries, keys, values], options);
    match Placement::of(options, queries.size(-2), keys) {
        Some(placement) => trailed(&placement.fits, mixed.rank()).select(&mixed, mixed.literal(f64::NAN)),
        None => mixed,
    }
}

/// Attention, whether or not the queries lie among the keys.
#[track_caller]
fn mixed([queries, keys, values]: [&Tensor; 3], options: &AttentionOptions) -> Tensor {
    let (keys, values) = match &options.pages {
        Some(table) => (placement::in_order(keys, table), placement::in_order(values, table)),
        None => (keys.clone(), values.clone()),
    };
    let layout = Layout::of([queries, &keys, &values].map(Tensor::shape));
    layout.check(options);
    let operands = Operands::new(&layout, [queries, &keys, &values], options);
    let mixed = match &options.blocks {
        Some(blocks) => blocks.attend(&layout, operands),
        None => operands.mixed(),
    };
    layout.ungrouped(&mixed).cast(queries.widened().1)
}

/// The axes of the scores.
struct Layout {
    leading: Shape,
    /// How many of the queries' heads share a head of keys and values.
    group: usize,
    queries: usize,
    keys: usize,
}

impl Layout {
    #[track_caller]
    fn of([queries, keys, values]: [&Shape; 3]) -> Layout {
        let given = format_args!("queries of {queries}, keys of {keys} and values of {values}");
        let ([own @ .., rows, features], [key_batch @ .., columns, key_features], [value_batch @ .., count, _]) =
            (&queries[..], &keys[..], &values[..])
        else {
            misuse(OP, format_args!("{given} must each have at least two axes"));
        };
        require!(OP, features == key_features, "{given}: queries and keys must have the same features");
        require!(OP, columns == count, "{given}: there must be a value for each key");
        let mut group = 1;
        let leading = Shape::from(key_batch).broadcast(&value_batch.into()).and_then(|shared| {
            let mut shared = if shared.is_empty() && !own.is_empty() { vec![1] } else { shared.to_vec() };
            if let (Some(&heads), Some(fewer)) = (own.last(), shared.last_mut())
                && heads > *fewer
                && heads.is_multiple_of(*fewer)
            {
                (group, *fewer) = (heads / *fewer, heads);
            }
            Shape::from(own).broadcast(&shared.into())
        });
        let Ok(leading) = leading else {
            misuse(
                OP,
                format_args!("{given}: their leading axes do not broadcast, nor do the heads make equal groups"),
            );
        };
        Layout { leading, group, queries: *rows, keys: *columns }
    }

    /// The leading axes, and then these.
    fn with(&self, matrix: [usize; 2]) -> Shape {
        [&self.leading[..], &matrix].concat().into()
    }

    /// The last leading axis, or one if there is none, and those before it.
    fn heads_and_batch(&self) -> (usize, &[usize]) {
        self.leading.split_last().map_or((1, &[]), |(&heads, batch)| (heads, batch))
    }

    /// A result of [`Operands`], with its heads on one axis again.
    fn ungrouped(&self, x: &Tensor) -> Tensor {
        x.reshape(self.with([self.queries, x.size(-1)]))
    }

    #[track_caller]
    fn check(&self, options: &AttentionOptions) {
        let (scores, leading) = (self.with([self.queries, self.keys]), &self.leading);
        for (name, extra) in [("mask", &options.mask), ("bias", &options.bias)] {
            let Some(extra) = extra else { continue };
            let (shape, ty, fits) = (extra.shape(), extra.ty(), extra.broadcasts_to(&scores));
            require!(OP, fits, "a {name} of {shape} does not broadcast to the scores, of {scores}");
            let of_its_kind = (extra.dtype() == DType::Bool) == (name == "mask");
            require!(OP, of_its_kind, "a mask holds bools and a bias numbers, but the {name} is {ty}");
        }
        if let Some(sinks) = &options.sinks {
            let suitable = sinks.broadcasts_to(leading) && sinks.dtype().is_float();
            require!(OP, suitable, "sinks must be floats that broadcast to {leading}, not {}", sinks.ty());
        }
        for (ids, count) in options.segments.iter().flatten().zip([self.queries, self.keys]) {
            let suitable = ids.dtype().is_integer() && ids.shape().last() == Some(&count);
            require!(OP, suitable, "segment ids must be integers of (..., {count}), not {}", ids.ty());
            require_leading("segment ids", &ids.shape()[..ids.rank() - 1], leading);
        }
        if let Some(position) = &options.position {
            require_leading("position", position.shape(), leading);
        }
    }
}

/// Requires that `batch` broadcasts to the first of the `leading` axes.
#[track_caller]
fn require_leading(name: &str, batch: &[usize], leading: &[usize]) {
    let fits = batch.len() <= leading.len() && batch.iter().zip(leading).all(|(&own, &all)| own == 1 || own == all);
    let (batch, leading) = (Shape::from(batch), Shape::from(leading));
    require!(OP, fits, "the batch of the {name}, {batch}, is not the start of the leading axes, {leading}");
}
