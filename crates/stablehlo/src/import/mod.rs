//! A tree of operations to a program: calls are inlined, tuples flattened, and regions closed over what they use.

mod barriers;
mod callbacks;
mod collectives;
mod control;
mod counted_loop;
mod custom_calls;
mod elementwise;
mod fma;
mod folds;
mod importer;
mod indexing;
mod lapack;
mod limits;
mod linear_algebra;
mod normalization;
mod random;
mod rules;
mod shapes;
mod site;
mod sparse;
mod tridiagonal;

pub use callbacks::{Callback, Callbacks};
use einloom_core::ValueType;
use einloom_graph::Program;
use importer::Importer;
pub use limits::MAX_INLINED_SIZE;
pub(crate) use rules::refusal;

use crate::ImportError;
use crate::assertion::Assertion;
use crate::bytecode::Artifact;
use crate::error::{Result, require};
use crate::syntax::{self, Function, Module, Type};

/// The entry function of a StableHLO module.
#[derive(Clone, Debug)]
pub struct Imported {
    /// From the arrays in the arguments to the arrays in the results, each in order.
    pub program: Program,
    /// The arguments' types, with their tuples and tokens.
    pub arguments: Vec<ValueType>,
    /// The results' types, likewise.
    pub results: Vec<ValueType>,
    /// The `(input, output)` pairs of the program that `tf.aliasing_output` lets share a buffer.
    pub aliases: Vec<(usize, usize)>,
    /// How many of the arguments stand for constants whose values JAX left out of the text.
    pub hoisted_constants: usize,
}

/// Reads `@main`, or the only function, from StableHLO: text, a portable artifact, or what `jax.export` serializes.
/// Errors call the source `file`.
///
/// ```
/// let text = "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
///     %y = stablehlo.multiply %x, %x : tensor<2xf32>
///     return %y : tensor<2xf32>
/// }";
/// let square = einloom_stablehlo::import("square.mlir", text.as_bytes())?;
/// assert_eq!(square.program.instructions().len(), 1);
/// # Ok::<(), einloom_stablehlo::ImportError>(())
/// ```
pub fn import(file: &str, source: &[u8]) -> std::result::Result<Imported, ImportError> {
    import_with_callbacks(file, source, &|_| None)
}

/// As [`import`], for a module that calls back into its host.
pub fn import_with_callbacks(
    file: &str,
    source: &[u8],
    callbacks: Callbacks,
) -> std::result::Result<Imported, ImportError> {
    let read = || {
        let module = match Artifact::find(source) {
            Some(artifact) => artifact.read()?,
            None => syntax::parse(syntax::decode(source)?, 0, refusal)?,
        };
        let entry = module.entry()?;
        let (importer, outputs) = Importer::run(&module, entry, callbacks)?;
        describe(&module, entry, importer.finish(&outputs).0).map_err(|fault| fault.at(entry.offset))
    };
    read().map_err(|fault| fault.locate(file, source))
}

/// The entry function as a program whose outputs are the two sides of each of its assertions.
pub(crate) fn import_assertions(module: &Module) -> Result<(Program, Vec<Assertion>)> {
    let entry = module.entry()?;
    if !entry.body.arguments.is_empty() {
        return Err(crate::error::Fault::from("a self-checking program takes no arguments").at(entry.offset));
    }
    let (importer, _) = Importer::run(module, entry, &|_| None)?;
    let sides: Vec<_> = importer.assertions.iter().flat_map(|assertion| assertion.sides).collect();
    Ok(importer.finish(&sides))
}

fn describe(module: &Module, entry: &Function, program: Program) -> Result<Imported> {
    let declared = &module.types[entry.body.arguments.clone()];
    let (mut inputs, mut outputs) = (program.input_types(), program.output_types());
    let arguments: Vec<_> = declared.iter().map(|ty| ty.around(&mut inputs)).collect();
    let results: Vec<_> = entry.results.iter().map(|ty| ty.around(&mut outputs)).collect();
    drop((inputs, outputs));

    let (first_input, first_output) = (leaf_offsets(declared), leaf_offsets(&entry.results));
    let mut taken = vec![false; results.len()];
    let mut aliases = Vec::new();
    for (argument, (ty, attributes)) in arguments.iter().zip(&entry.argument_attributes).enumerate() {
        if attributes.get("tf.aliasing_output").is_some() {
            let result: usize = attributes.number("tf.aliasing_output")?;
            let fits = results.get(result) == Some(ty) && !std::mem::replace(&mut taken[result], true);
            require!(fits, "argument {argument} aliases result {result}, which is missing, taken or of another type");
            aliases.extend((first_input[argument]..first_input[argument + 1]).zip(first_output[result]..));
        }
    }
    let hoisted_constants = entry.argument_attributes.iter().filter(|all| all.get("jax.const").is_some()).count();
    Ok(Imported { program, arguments, results, aliases, hoisted_constants })
}

/// How many arrays come before each of these types, and then how many there are in all.
fn leaf_offsets(types: &[Type]) -> Vec<usize> {
    let mut offsets = vec![0];
    offsets.extend(types.iter().scan(0, |sum, ty| {
        *sum += ty.leaves().len();
        Some(*sum)
    }));
    offsets
}
