//! The pretty forms. Most are operands and `keyword = value` pairs, then types; the rest have a small reader each.

use smallvec::smallvec;

use super::cursor::Cursor;
use super::operations::Parser;
use super::types::Signature;
use super::{Attribute, Block, Operation, TensorType, Type};
use crate::error::{Result, fault, require};

/// The generic form's name for the value that `operation` writes after `keyword`.
fn attribute_name<'a>(operation: &str, keyword: &'a str) -> &'a str {
    match (operation.trim_start_matches("stablehlo."), keyword) {
        ("broadcast_in_dim" | "dynamic_broadcast_in_dim", "dims") => "broadcast_dimensions",
        ("broadcast", "sizes") => "broadcast_sizes",
        ("transpose", "dims") => "permutation",
        ("reverse", "dims") => "dimensions",
        ("iota" | "dynamic_iota", "dim") => "iota_dimension",
        ("concatenate" | "get_dimension_size", "dim") => "dimension",
        ("dynamic_slice", "sizes") => "slice_sizes",
        ("pad", "low") => "edge_padding_low",
        ("pad", "high") => "edge_padding_high",
        ("pad", "interior") => "interior_padding",
        ("fft", "type") => "fft_type",
        ("fft", "length") => "fft_length",
        ("rng", "distribution") => "rng_distribution",
        ("rng_bit_generator", "algorithm") => "rng_algorithm",
        (_, "precision") => "precision_config",
        ("convolution" | "dynamic_conv", "stride") => "window_strides",
        ("convolution" | "dynamic_conv", "pad") => "padding",
        ("convolution" | "dynamic_conv", "lhs_dilate") => "lhs_dilation",
        ("convolution" | "dynamic_conv", "rhs_dilate") => "rhs_dilation",
        ("convolution" | "dynamic_conv", "reverse") => "window_reversal",
        _ => keyword,
    }
}

impl<'a> Parser<'a> {
    /// Reads what follows the name of an operation with this many results. Types of operands may be left out.
    pub fn pretty(&mut self, operation: &mut Operation<'a>, results: usize) -> Result<Signature> {
        match operation.name {
            "stablehlo.while" => return self.while_loop(operation),
            "stablehlo.reduce" => return self.reduce(operation),
            "stablehlo.constant" | "chlo.constant" => return self.constant(operation),
            "check.expect_eq_const" | "check.expect_almost_eq_const" => {
                operation.operands.push(self.operand()?);
                self.text.expect(",")?;
                self.constant(operation)?;
                if self.text.eat(",") {
                    self.items(operation)?;
                }
            }
            "call" | "func.call" => self.call(operation, "callee")?,
            "stablehlo.custom_call" => self.call(operation, "call_target_name")?,
            "stablehlo.composite" => {
                operation.attributes.push("name", Attribute::Name(self.text.string()?));
                self.items(operation)?;
            }
            "stablehlo.compare" => self.compare(operation)?,
            "stablehlo.slice" => self.slice(operation)?,
            "stablehlo.convolution" | "stablehlo.dynamic_conv" => {
                self.operand_list(operation)?;
                self.items(operation)?;
            }
            "stablehlo.get_tuple_element" => {
                operation.operands.push(self.operand()?);
                self.text.expect("[")?;
                operation.attributes.push("index", self.text.attribute()?);
                self.text.expect("]")?;
            }
            "chlo.top_k" => {
                self.text.expect("(")?;
                self.items(operation)?;
                self.text.expect(")")?;
            }
            "sdy.sharding_constraint" | "sdy.reshard" => {
                operation.operands.push(self.operand()?);
                self.text.attribute()?;
            }
            // A form that we do not know may not even parse, and its name is the news.
            name => self.items(operation).map_err(|fault| (self.refusal)(name).unwrap_or(fault))?,
        }
        self.trailer(operation, results).map_err(|fault| (self.refusal)(operation.name).unwrap_or(fault))
    }

    /// `{attributes} : types`, where the types are a signature, or else a list that ends in the results'.
    fn trailer(&mut self, operation: &mut Operation<'a>, results: usize) -> Result<Signature> {
        operation.attributes.0.extend(self.text.optional_dictionary()?.0);
        if !self.text.eat(":") {
            return if results == 0 { Ok(Signature::default()) } else { Err(self.text.expected("`:`")) };
        }
        if self.text.peek() == Some(b'(') {
            return self.text.signature();
        }
        let mut types = self.text.types()?;
        if self.text.eat("->") {
            return Ok(Signature { inputs: types, outputs: self.text.result_types()? });
        }
        operation.attributes.0.extend(self.text.optional_dictionary()?.0);
        Ok(Signature { inputs: Vec::new(), outputs: types.split_off(types.len().saturating_sub(results)) })
    }

    /// Any number of operands and `keyword = value` pairs, separated by commas.
    fn items(&mut self, operation: &mut Operation<'a>) -> Result<()> {
        let mut more = !matches!(self.text.peek(), Some(b':' | b'{' | b'}')) && !self.text.rest().starts_with("loc(");
        while more {
            if self.text.peek() == Some(b'%') {
                operation.operands.push(self.operand()?);
            } else {
                let keyword = self.text.word().map_err(|_| self.text.expected("an operand or a keyword"))?;
                self.text.expect("=")?;
                self.keyword_value(operation, keyword)?;
            }
            more = self.text.eat(",");
        }
        Ok(())
    }

    fn keyword_value(&mut self, operation: &mut Operation<'a>, keyword: &'a str) -> Result<()> {
        let (text, attributes) = (&mut self.text, &mut operation.attributes);
        let mut both_sides = |left, right| {
            attributes.push(left, text.attribute()?);
            text.expect("x")?;
            text.attribute().map(|axes| attributes.push(right, axes))
        };
        match keyword {
            "batching_dims" => both_sides("lhs_batching_dimensions", "rhs_batching_dimensions")?,
            "contracting_dims" => both_sides("lhs_contracting_dimensions", "rhs_contracting_dimensions")?,
            "dim_numbers" => attributes.push("dimension_numbers", text.convolution_layouts()?),
            "window" => {
                for (keyword, value) in text.dictionary()?.0 {
                    attributes.push(attribute_name(operation.name, keyword), value);
                }
            }
            "format" => {
                let widths = text.word()?.strip_prefix('e').and_then(|widths| widths.split_once('m'));
                let (exponent, mantissa) = widths.ok_or("a format looks like `e5m10`")?;
                attributes.push("exponent_bits", Attribute::Number(exponent));
                attributes.push("mantissa_bits", Attribute::Number(mantissa));
            }
            _ => attributes.push(attribute_name(operation.name, keyword), text.attribute()?),
        }
        Ok(())
    }

    /// `{attributes} dense<...> : type`.
    fn constant(&mut self, operation: &mut Operation<'a>) -> Result<Signature> {
        operation.attributes = self.text.optional_dictionary()?;
        operation.attributes.push("value", self.text.attribute()?);
        let value = operation.attributes.dense("value")?;
        let ty = TensorType { dtype: value.dtype(), extents: value.shape().iter().copied().map(Some).collect() };
        Ok(Signature { inputs: Vec::new(), outputs: vec![Type::Tensor(ty)] })
    }

    /// `@target(operands)`.
    fn call(&mut self, operation: &mut Operation<'a>, target: &'a str) -> Result<()> {
        operation.attributes.push(target, Attribute::Name(self.text.prefixed("@")?));
        self.operand_list(operation)
    }

    /// `LT, %x, %y, FLOAT`, where the last word may be left out.
    fn compare(&mut self, operation: &mut Operation<'a>) -> Result<()> {
        operation.attributes.push("comparison_direction", Attribute::Name(self.text.word()?));
        for _ in 0..2 {
            self.text.expect(",")?;
            operation.operands.push(self.operand()?);
        }
        if self.text.eat(",") {
            operation.attributes.push("compare_type", Attribute::Name(self.text.word()?));
        }
        Ok(())
    }

    /// `%x [start:limit, start:limit:stride]`.
    fn slice(&mut self, operation: &mut Operation<'a>) -> Result<()> {
        operation.operands.push(self.operand()?);
        let ranges = self.text.list("[]", |text| {
            let start = text.number()?;
            text.expect(":")?;
            Ok([start, text.number()?, if text.eat(":") { text.number()? } else { "1" }])
        })?;
        for (position, name) in ["start_indices", "limit_indices", "strides"].into_iter().enumerate() {
            let numbers = ranges.iter().map(|range| Attribute::Number(range[position]));
            operation.attributes.push(name, Attribute::List(numbers.collect()));
        }
        Ok(())
    }

    /// `(%carry = %initial, ...) : types cond {...} do {...}`.
    fn while_loop(&mut self, operation: &mut Operation<'a>) -> Result<Signature> {
        self.text.expect("(")?;
        let (mut carries, mut more) = (Vec::new(), !self.text.eat(")"));
        while more {
            carries.push(self.text.binding()?);
            self.text.expect("=")?;
            operation.operands.push(self.operand()?);
            more = self.text.continues(")")?;
        }
        let types = if self.text.eat(":") { self.text.types()? } else { Vec::new() };
        require!(types.len() == carries.len(), "{} values are carried, but have {} types", carries.len(), types.len());
        self.text.keyword_dictionary()?;
        for keyword in ["cond", "do"] {
            self.text.expect(keyword)?;
            operation.regions.push(self.block(carries.iter().copied().zip(types.clone()).collect())?);
        }
        Ok(Signature { inputs: types.clone(), outputs: types })
    }

    /// `(%x init: %zero), ... applies op across dimensions = [...] : signature`, or with no `applies op` and
    /// then `reducer(%old: type, %new: type) ... {...}`.
    fn reduce(&mut self, operation: &mut Operation<'a>) -> Result<Signature> {
        let mut initial = Vec::new();
        while self.text.eat("(") {
            operation.operands.push(self.operand()?);
            self.text.expect("init :")?;
            initial.push(self.operand()?);
            self.text.expect(")")?;
            self.text.eat(",");
        }
        operation.operands.extend_from_slice(&initial);
        let applied = if self.text.eat_word("applies") { Some(self.text.word()?) } else { None };
        self.text.expect("across")?;
        self.items(operation)?;
        let signature = self.trailer(operation, initial.len())?;
        let body = match (applied, &initial[..]) {
            (Some(name), &[initial]) => {
                let ty = self.module.types[initial].clone();
                let (arguments, results) = (self.define(&[], vec![ty.clone(); 2])?, self.define(&[], vec![ty])?);
                let (operands, returned) = (arguments.clone().collect(), smallvec![results.start]);
                let step = Operation { name, offset: operation.offset, operands, results, ..Operation::default() };
                Block { arguments, operations: vec![step], results: returned }
            }
            (Some(name), _) => return Err(fault!("{name} can only be applied to one operand")),
            (None, _) => self.reducer()?,
        };
        operation.regions.push(body);
        Ok(signature)
    }

    fn reducer(&mut self) -> Result<Block<'a>> {
        self.text.expect("reducer")?;
        let (mut old, mut new) = (Vec::new(), Vec::new());
        while self.text.peek() == Some(b'(') {
            let pair = <[_; 2]>::try_from(self.text.list("()", Cursor::argument)?);
            let [(first, _), (second, _)] = pair.map_err(|_| "a reducer's arguments come in pairs")?;
            old.push(first);
            new.push(second);
        }
        old.append(&mut new);
        self.block(old)
    }
}
