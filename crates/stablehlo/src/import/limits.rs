//! Measures what inlining would make of a module, so that too much is refused before any of it is built.

use std::collections::HashMap;

use crate::error::{Result, require};
use crate::syntax::{Attribute, Block, MAX_NESTING, Module, Operation};

/// How many operations, operands and results a program may have in all, once its calls are inlined.
pub const MAX_INLINED_SIZE: usize = 1 << 23;

#[derive(Clone, Copy, Default)]
struct Extent {
    size: usize,
    /// How deep regions and calls nest.
    depth: usize,
}

struct Survey<'m, 'a> {
    module: &'m Module<'a>,
    /// `None` while the function is being measured.
    functions: HashMap<&'a str, Option<Extent>>,
}

/// Refuses recursion, and whatever would pass a limit when inlined into `body`.
pub(super) fn enforce<'a>(module: &Module<'a>, body: &Block<'a>) -> Result<()> {
    Survey { module, functions: HashMap::new() }.block(body, 1).map(drop)
}

pub(super) fn require_size(size: usize) -> Result<()> {
    require!(
        size <= MAX_INLINED_SIZE,
        "with its calls inlined, the program passes the limit of {MAX_INLINED_SIZE} operations, operands and results"
    );
    Ok(())
}

fn require_depth(depth: usize) -> Result<()> {
    require!(depth <= MAX_NESTING, "calls and regions nest past the limit of {MAX_NESTING}");
    Ok(())
}

impl<'a> Survey<'_, 'a> {
    fn block(&mut self, block: &Block<'a>, level: usize) -> Result<Extent> {
        require_depth(level)?;
        let mut total = Extent { size: 0, depth: 1 };
        self.count(block.results.iter().copied(), &mut total)?;
        for operation in &block.operations {
            self.operation(operation, level, &mut total).map_err(|fault| fault.at(operation.offset))?;
        }
        Ok(total)
    }

    fn operation(&mut self, operation: &Operation<'a>, level: usize, total: &mut Extent) -> Result<()> {
        let mut inner: Vec<Extent> = Vec::new();
        for region in &operation.regions {
            inner.push(self.block(region, level + 1)?);
        }
        for name in callees(operation) {
            inner.push(self.function(name, level + 1)?);
        }
        for Extent { size, depth } in inner {
            require_depth(level + depth)?;
            *total = Extent { size: total.size.saturating_add(size), depth: total.depth.max(1 + depth) };
        }
        total.size = total.size.saturating_add(1);
        self.count(operation.operands.iter().copied().chain(operation.results.clone()), total)
    }

    fn count(&self, slots: impl Iterator<Item = usize>, total: &mut Extent) -> Result<()> {
        for slot in slots {
            require_size(total.size)?;
            total.size += self.module.types[slot].leaves().len().max(1);
        }
        require_size(total.size)
    }

    fn function(&mut self, name: &'a str, level: usize) -> Result<Extent> {
        if let Some(&known) = self.functions.get(name) {
            return known.ok_or_else(|| format!("`@{name}` calls itself, and recursion is not supported").into());
        }
        self.functions.insert(name, None);
        let extent = self.block(&self.module.function(name)?.body, level)?;
        self.functions.insert(name, Some(extent));
        Ok(extent)
    }
}

/// The functions that an operation may inline.
pub(super) fn callees<'a>(operation: &Operation<'a>) -> Vec<&'a str> {
    let attribute = match operation.name {
        "call" | "func.call" => "callee",
        "stablehlo.composite" => "decomposition",
        "stablehlo.custom_call" => "called_computations",
        _ => return Vec::new(),
    };
    let symbols = match operation.attributes.get(attribute) {
        Some(Attribute::List(symbols)) => &symbols[..],
        other => other.map_or(&[][..], std::slice::from_ref),
    };
    symbols.iter().filter_map(|symbol| if let Attribute::Name(name) = symbol { Some(*name) } else { None }).collect()
}
