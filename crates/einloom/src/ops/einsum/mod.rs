//! Einstein summation and einops' patterns: one notation, read by one parser.
//!
//! A spec is parsed (`spec`) and bound to its operands' shapes (`binding`). Each operand is read through its projection
//! (`projection`) as a tensor with labelled axes (`factor`), and those are contracted in a good order (`order`).

mod binding;
mod factor;
mod fault;
mod labels;
mod open;
mod order;
mod projection;
mod spec;

use binding::Binding;
use einloom_core::{DType, Scalar};
use einloom_graph::Binary;
use factor::{Factor, convert};
use fault::{Fallible, Fault, ensure};
use labels::Labels;
use spec::{Dialect, Spec};

use super::result_type;
use crate::error::{CallerLine, OrMisuse};
use crate::tensor::borrowed;
use crate::{Result, Tensor};

/// Sums the product of `operands` over the labels that the result lacks, as NumPy's `einsum` does.
///
/// A spec that NumPy takes for these operands means what it does there. Any other may hold:
///
/// | | Example |
/// |---|---|
/// | Words as labels, if a space or a parenthesis stands within a term | `batch query d, batch key d -> batch query key` |
/// | Named rows of axes, as many as can be told apart | `..batch.. ..in.., ..in.., ..out.. -> ..batch.. ..out..` |
/// | Fixed positions | `i 0 -> i` |
/// | Affine indices | `b c 2*o+k-1, f c k -> b f o` |
/// | Groups, which split or merge axes | `b (head d), head -> b d` |
///
/// [`Einsum`] has the options, and a form that returns an error where this panics.
///
/// ```
/// # use einloom::prelude::*;
/// let x = Tensor::arange(4, DType::I32).reshape([2, 2]);
/// assert_eq!(einsum("ij,jk->ik", [&x, &x]).to_vec::<i32>()?, [2, 3, 6, 11]);
/// assert_eq!(einsum("ii", [&x]).item::<i32>()?, 3);
/// # Ok::<(), einloom::Error>(())
/// ```
#[track_caller]
pub fn einsum(spec: &str, operands: impl IntoIterator<Item: AsRef<Tensor>>) -> Tensor {
    Einsum::new(spec).apply(operands)
}

/// An [`einsum`] with options.
///
/// ```
/// # use einloom::prelude::*;
/// use einloom::{Einsum, Reduction};
///
/// let pool = Einsum::new("2*o+k -> o").extent("k", 3).reduction(Reduction::Max);
/// assert_eq!(pool.apply([&Tensor::from([1, 5, 2, 0, 3])]).to_vec::<i32>()?, [5, 3]);
/// assert!(pool.try_apply([&Tensor::scalar(1)]).is_err());
/// # Ok::<(), einloom::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Einsum {
    spec: String,
    dialect: Dialect,
    extents: Vec<(String, usize)>,
    /// `None` forbids dropping a label.
    reduction: Option<Reduction>,
}

/// How the products over the labels that a result lacks become one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// Their sum.
    Sum,
    /// Their mean, which takes integers as `f32`.
    Mean,
    /// Their product.
    Prod,
    /// The greatest. Ties share the gradient.
    Max,
    /// The least. Ties share the gradient.
    Min,
}

impl Einsum {
    /// The sum that `spec` describes. It is checked when it is applied.
    pub fn new(spec: &str) -> Einsum {
        Einsum { spec: spec.into(), dialect: Dialect::Einsum, extents: Vec::new(), reduction: Some(Reduction::Sum) }
    }

    /// Gives a label its extent, where the operands do not show it.
    pub fn extent(mut self, label: &str, extent: usize) -> Einsum {
        self.extents.retain(|(earlier, _)| earlier != label);
        self.extents.push((label.into(), extent));
        self
    }

    /// Replaces the sum by another reduction.
    pub fn reduction(self, reduction: Reduction) -> Einsum {
        Einsum { reduction: Some(reduction), ..self }
    }

    /// The result for `operands`, in their promoted dtype.
    #[track_caller]
    pub fn apply(&self, operands: impl IntoIterator<Item: AsRef<Tensor>>) -> Tensor {
        self.try_apply(operands).or_misuse("einsum")
    }

    /// As [`apply`](Einsum::apply), for a spec or operands that come from outside: it never panics.
    #[track_caller]
    pub fn try_apply(&self, operands: impl IntoIterator<Item: AsRef<Tensor>>) -> Result<Tensor> {
        let operands = Vec::from_iter(operands);
        let _line = CallerLine::hold();
        self.result(&borrowed(&operands)).map_err(|fault| fault.shown_in(&self.spec))
    }

    /// The pairs in which a sum multiplies `operands`. Each pair's product takes the next number after the operands'.
    pub fn order(&self, operands: impl IntoIterator<Item: AsRef<Tensor>>) -> Result<Vec<[usize; 2]>> {
        let binding = self.bind(&borrowed(&Vec::from_iter(operands))).map_err(|fault| fault.shown_in(&self.spec))?;
        Ok(binding.order())
    }

    fn pattern(spec: &str, reduction: Option<Reduction>, extents: &[(&str, usize)]) -> Einsum {
        let pattern = Einsum { dialect: Dialect::Einops, reduction, ..Einsum::new(spec) };
        extents.iter().fold(pattern, |pattern, &(label, extent)| pattern.extent(label, extent))
    }

    fn bind(&self, operands: &[&Tensor]) -> Fallible<Binding<'_>> {
        let ranks = Vec::from_iter(operands.iter().map(|operand| operand.rank()));
        let spec = Spec::parse(&self.spec, self.dialect, &ranks)?;
        if operands.iter().any(|operand| operand.is_open()) {
            self.decide_sizes(&spec, operands)?;
        }
        let shapes = Vec::from_iter(operands.iter().map(|operand| operand.shape()));
        let binding = Binding::new(&spec, &shapes, &self.extents)?;
        binding.check(self.reduction)?;
        Ok(binding)
    }

    fn result(&self, operands: &[&Tensor]) -> Fallible<Tensor> {
        let (binding, reduction) = (self.bind(operands)?, self.reduction.unwrap_or(Reduction::Sum));
        let (extents, kept, reduced) = (&binding.extents[..], binding.output.labels(), binding.reduced());
        let cause = match operands.iter().any(|operand| operand.dtype().is_narrow()) {
            true => "a narrow dtype is never promoted: cast an operand",
            false => "no integer dtype holds both u64 and a signed one: cast an operand",
        };
        let mut dtype =
            result_type(operands.iter().map(|operand| operand.dtype())).ok_or_else(|| Fault::general(cause))?;
        let mut working = dtype;
        if reduction == Reduction::Mean {
            dtype = if dtype.real().is_float() { dtype } else { DType::F32 };
            working = dtype.accumulator();
        }
        let function = reduction.function();

        let mut folded = if (kept | reduced).iter().any(|label| extents[label] == 0) {
            Factor::filled(function.neutral(working).expect("every reduction has a neutral element"), extents)
        } else {
            let mut factors = Vec::new();
            for (operand, projection) in operands.iter().zip(&binding.inputs) {
                factors.push(projection.read(&convert(operand, working)?, function, extents)?);
            }
            match function {
                Binary::Add => contract(factors, &binding.order(), kept)?,
                // Only a sum distributes over every product.
                _ => Factor::product(factors)?.fold(function, kept)?,
            }
        };
        if reduction == Reduction::Mean {
            let count = Tensor::constant(Scalar::from_f64(working, reduced.size(extents)));
            folded.tensor = (folded.tensor / count).cast(dtype);
        }
        binding.output.write(folded)
    }
}

/// Patterns in the notation of einops. Labels are words, and a number is an unnamed axis of that extent.
impl Tensor {
    /// Reorders, splits, merges and repeats axes. `extents` gives those that the shape leaves open.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// let x = Tensor::zeros([8, 10, 64], DType::F32);
    /// let heads = x.rearrange("batch time (head d) -> batch head time d", &[("head", 4)]);
    /// assert!(heads.has_shape([8, 4, 10, 16]));
    /// assert!(x.rearrange("... d -> (...) (d copy)", &[("copy", 2)]).has_shape([80, 128]));
    /// ```
    #[track_caller]
    pub fn rearrange(&self, pattern: &str, extents: &[(&str, usize)]) -> Tensor {
        Einsum::pattern(pattern, None, extents).try_apply([self]).or_misuse("rearrange")
    }

    /// As [`rearrange`](Tensor::rearrange), but the labels that the result lacks are reduced.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// let pooled = Tensor::from([1, 5, 2, 0]).reduce_by("(time 2) -> time", einloom::Reduction::Max, &[]);
    /// assert_eq!(pooled.to_vec::<i32>()?, [5, 2]);
    /// # Ok::<(), einloom::Error>(())
    /// ```
    #[track_caller]
    pub fn reduce_by(&self, pattern: &str, reduction: Reduction, extents: &[(&str, usize)]) -> Tensor {
        Einsum::pattern(pattern, Some(reduction), extents).try_apply([self]).or_misuse("reduce_by")
    }
}

impl Reduction {
    fn function(self) -> Binary {
        match self {
            Reduction::Sum | Reduction::Mean => Binary::Add,
            Reduction::Prod => Binary::Mul,
            Reduction::Max => Binary::Max,
            Reduction::Min => Binary::Min,
        }
    }
}

impl Binding<'_> {
    fn order(&self) -> Vec<[usize; 2]> {
        let operands = Vec::from_iter(self.inputs.iter().map(|input| input.labels()));
        order::plan(&operands, self.output.labels(), &self.extents)
    }

    /// Refuses what has no meaning under this reduction.
    fn check(&self, reduction: Option<Reduction>) -> Fallible<()> {
        for label in self.reduced().iter() {
            let (name, at) = (&self.names[label], &self.names[label].at);
            ensure!(reduction.is_some(), at, "{name} is missing from the result: `reduce_by` reduces axes");
            let chooses = matches!(reduction, Some(Reduction::Max | Reduction::Min));
            ensure!(!chooses || self.extents[label] > 0, at, "{name} is empty, so there is no element to choose");
        }
        if reduction == Some(Reduction::Sum) {
            return Ok(());
        }
        for axis in self.inputs.iter().flat_map(|input| &input.axes) {
            // Padding holds the reduction's neutral element, which neither survives a product nor escapes a count.
            let harmless = self.inputs.len() == 1 && reduction != Some(Reduction::Mean);
            ensure!(harmless || !axis.is_padded(), &axis.at, "this reduction cannot leave out padding");
        }
        for axis in &self.output.axes {
            ensure!(!axis.is_window(), &axis.at, "only a sum can combine the cells that this index reaches twice");
        }
        Ok(())
    }
}

/// Multiplies factors pair by pair, and sums over each label as soon as nothing else needs it.
fn contract<'a>(factors: Vec<Factor<'a>>, order: &[[usize; 2]], kept: Labels) -> Fallible<Factor<'a>> {
    let mut factors = Vec::from_iter(factors.into_iter().map(Some));
    for pair in order {
        let [left, right] = pair.map(|number| factors[number].take().expect("each factor is multiplied once"));
        let needed = factors.iter().flatten().fold(kept, |needed, factor| needed | factor.labels());
        factors.push(Some(left.contract(right, needed)?));
    }
    factors.pop().flatten().expect("the last product is of all operands").fold(Binary::Add, kept)
}
