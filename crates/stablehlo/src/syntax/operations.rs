//! The structure of the text: modules, functions, blocks, the names of values, and operations in generic form.

use std::collections::HashMap;
use std::ops::Range;

use super::cursor::Cursor;
use super::types::Signature;
use super::{Attribute, Attributes, Block, Function, Module, Operation, Slot, Type};
use crate::error::{Fault, Result, fault, require};

/// The fault of using the operation of this name, if it could not be imported anyway.
type Refusal = fn(&str) -> Option<Fault>;

/// Reads `text` from byte `start` on. Offsets count from the beginning of `text`.
pub(crate) fn parse(text: &str, start: usize, refusal: Refusal) -> Result<Module<'_>> {
    let mut parser = Parser {
        text: Cursor::new(text, start),
        module: Module::default(),
        refusal,
        names: HashMap::new(),
        defined: Vec::new(),
    };
    while parser.text.peek().is_some() {
        parser.declaration()?;
    }
    Ok(parser.module)
}

pub(super) struct Parser<'a> {
    pub text: Cursor<'a>,
    pub module: Module<'a>,
    pub refusal: Refusal,
    /// The values in scope.
    names: HashMap<&'a str, Range<Slot>>,
    /// The same names in the order of their definitions, so that a block can forget its own.
    defined: Vec<&'a str>,
}

/// A name that is about to be defined, for one value or several.
#[derive(Clone, Copy)]
pub(super) struct Binding<'a> {
    name: &'a str,
    offset: usize,
    count: usize,
}

/// A block's argument.
pub(super) type Argument<'a> = (Binding<'a>, Type);

impl<'a> Cursor<'a> {
    pub fn binding(&mut self) -> Result<Binding<'a>> {
        Ok(Binding { offset: self.offset(), name: self.prefixed("%")?, count: 1 })
    }

    /// `%name: type {attributes} loc(...)`.
    pub fn argument(&mut self) -> Result<(Argument<'a>, Attributes<'a>)> {
        let binding = self.binding()?;
        self.expect(":")?;
        let (ty, attributes) = (self.ty()?, self.optional_dictionary()?);
        self.skip_location().map(|()| ((binding, ty), attributes))
    }

    /// The `attributes {...}` of a pretty form, if it has any.
    pub fn keyword_dictionary(&mut self) -> Result<Attributes<'a>> {
        if self.eat_word("attributes") { self.dictionary() } else { Ok(Attributes::default()) }
    }

    /// The `<{...}>` of a generic form, if it has any.
    fn properties(&mut self) -> Result<Attributes<'a>> {
        if !self.eat("<") {
            return Ok(Attributes::default());
        }
        let properties = self.dictionary()?;
        self.expect(">").map(|()| properties)
    }
}

impl<'a> Parser<'a> {
    /// Whatever may stand outside a function.
    fn declaration(&mut self) -> Result<()> {
        let offset = self.text.offset();
        if self.text.peek() == Some(b'#') {
            self.text.prefixed("#")?;
            self.text.expect("=")?;
            return self.text.attribute().map(drop);
        }
        let generic = self.text.peek() == Some(b'"');
        match self.text.name().map_err(|_| self.text.expected("a module or a function"))? {
            "builtin.module" if generic => {
                self.text.expect("( )")?;
                self.module.attributes.0.extend(self.text.properties()?.0);
                self.text.expect("(")?;
                self.declarations()?;
                self.text.expect(")")?;
                self.module.attributes.0.extend(self.text.optional_dictionary()?.0);
                self.text.expect(": ( ) -> ( )")
            }
            "module" | "builtin.module" => {
                if self.text.peek() == Some(b'@') {
                    self.module.attributes.push("sym_name", Attribute::Name(self.text.prefixed("@")?));
                }
                self.module.attributes.0.extend(self.text.keyword_dictionary()?.0);
                self.declarations()
            }
            "func.func" if generic => self.generic_function(offset),
            "func.func" => self.pretty_function(offset),
            "sdy.mesh" if generic => self.generic(&mut Operation::default()).map(drop),
            "sdy.mesh" => {
                self.text.prefixed("@")?;
                self.text.expect("=")?;
                self.text.attribute()?;
                self.text.optional_dictionary().map(drop)
            }
            other => Err(fault!("expected a module or a function, but found `{other:.40}`")),
        }
        .map_err(|fault| fault.at(offset))?;
        self.text.skip_location()
    }

    fn declarations(&mut self) -> Result<()> {
        self.text.expect("{")?;
        self.text.descend()?;
        while !self.text.eat("}") {
            self.declaration()?;
        }
        self.text.ascend();
        Ok(())
    }

    fn pretty_function(&mut self, offset: usize) -> Result<()> {
        let _ = self.text.eat_word("public") || self.text.eat_word("private");
        let name = self.text.prefixed("@")?;
        let (arguments, argument_attributes) = self.text.list("()", Cursor::argument)?.into_iter().unzip();
        let result = |text: &mut Cursor| text.ty().and_then(|ty| text.optional_dictionary().map(|_| ty));
        let results = match self.text.eat("->") {
            true if self.text.peek() == Some(b'(') => self.text.list("()", result)?,
            true => vec![self.text.ty()?],
            false => Vec::new(),
        };
        self.text.keyword_dictionary()?;
        let body = self.block(arguments)?;
        self.module.add_function(name, Function { offset, argument_attributes, results, body })
    }

    fn generic_function(&mut self, offset: usize) -> Result<()> {
        let mut operation = Operation { offset, ..Operation::default() };
        self.generic(&mut operation)?;
        self.module.add_generic(operation)
    }

    /// `{ operations }`, whose arguments are either given or listed after its label.
    pub fn block(&mut self, mut arguments: Vec<Argument<'a>>) -> Result<Block<'a>> {
        self.text.expect("{")?;
        self.text.descend()?;
        if self.text.peek() == Some(b'^') {
            self.text.prefixed("^")?;
            if self.text.peek() == Some(b'(') {
                arguments = self.text.list("()", |text| Ok(text.argument()?.0))?;
            }
            self.text.expect(":")?;
        }
        let outer = self.defined.len();
        let (bindings, types): (Vec<_>, _) = arguments.into_iter().unzip();
        let arguments = self.define(&bindings, types)?;
        let mut operations = Vec::new();
        let results = loop {
            match self.operation()? {
                Operation { name: "return" | "func.return" | "stablehlo.return", operands, .. } => break operands,
                operation => operations.push(operation),
            }
        };
        self.text.expect("}")?;
        self.text.ascend();
        for name in self.defined.drain(outer..) {
            self.names.remove(name);
        }
        Ok(Block { arguments, operations, results })
    }

    fn operation(&mut self) -> Result<Operation<'a>> {
        let mut bindings = Vec::new();
        let mut more = self.text.peek() == Some(b'%');
        while more {
            let binding = self.text.binding()?;
            bindings.push(Binding { count: if self.text.eat(":") { self.text.count()? } else { 1 }, ..binding });
            more = self.text.continues("=")?;
        }
        let (offset, generic) = (self.text.offset(), self.text.peek() == Some(b'"'));
        let name = self.text.name().map_err(|_| self.text.expected("an operation or `return`"))?;
        let mut operation = Operation { name, offset, ..Operation::default() };
        let named = bindings.iter().fold(0usize, |sum, binding| sum.saturating_add(binding.count));
        let signature = if generic { self.generic(&mut operation) } else { self.pretty(&mut operation, named) };
        let results = signature.and_then(|signature| self.results(&operation, &bindings, named, signature));
        operation.results = results.map_err(|fault| fault.at(offset))?;
        self.text.skip_location().map(|()| operation)
    }

    /// Holds an operation to its signature, and defines its results.
    fn results(
        &mut self,
        operation: &Operation,
        bindings: &[Binding<'a>],
        named: usize,
        Signature { inputs, outputs }: Signature,
    ) -> Result<Range<Slot>> {
        let (name, operands) = (operation.name, operation.operands.len());
        require!(
            inputs.is_empty() || inputs.len() == operands,
            "{name} has {operands} operands, but {} types for them",
            inputs.len()
        );
        for (position, (declared, &slot)) in inputs.iter().zip(&operation.operands).enumerate() {
            let actual = &self.module.types[slot];
            require!(declared == actual, "operand {position} of {name} is declared as {declared}, but is {actual}");
        }
        require!(named == 0 || named == outputs.len(), "{name} has {} results, but {named} are named", outputs.len());
        self.define(bindings, outputs)
    }

    /// `(operands) <{properties}> (regions) {attributes} : signature`.
    fn generic(&mut self, operation: &mut Operation<'a>) -> Result<Signature> {
        self.operand_list(operation)?;
        operation.attributes = self.text.properties()?;
        let mut more = self.text.eat("(");
        while more {
            operation.regions.push(self.block(Vec::new())?);
            more = self.text.continues(")")?;
        }
        operation.attributes.0.extend(self.text.optional_dictionary()?.0);
        self.text.expect(":")?;
        self.text.signature()
    }

    /// `(%a, %b, ...)`.
    pub fn operand_list(&mut self, operation: &mut Operation<'a>) -> Result<()> {
        self.text.expect("(")?;
        let mut more = !self.text.eat(")");
        while more {
            operation.operands.push(self.operand()?);
            more = self.text.continues(")")?;
        }
        Ok(())
    }

    /// `%name` or `%name#index`.
    pub fn operand(&mut self) -> Result<Slot> {
        let Binding { name, offset, .. } = self.text.binding()?;
        let index = if self.text.eat("#") { self.text.count()? } else { 0 };
        let slots = self.names.get(name).ok_or_else(|| fault!("`%{name}` is not defined here").at(offset))?;
        slots.clone().nth(index).ok_or_else(|| fault!("`%{name}` has no result #{index}").at(offset))
    }

    /// Gives each type a slot, and the bindings their runs of those.
    pub fn define(&mut self, bindings: &[Binding<'a>], types: Vec<Type>) -> Result<Range<Slot>> {
        let first = self.module.types.len();
        self.module.types.extend(types);
        let mut next = first;
        for &Binding { name, offset, count } in bindings {
            if self.names.insert(name, next..next + count).is_some() {
                return Err(Fault::from(format!("`%{name}` is defined twice")).at(offset));
            }
            self.defined.push(name);
            next += count;
        }
        Ok(first..self.module.types.len())
    }
}
