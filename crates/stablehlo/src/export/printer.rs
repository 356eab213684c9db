//! Prints a legal program, one operation for each instruction.

use std::fmt::Display;
use std::sync::Arc;

use einloom_core::settings::Precision;
use einloom_core::{ArrayType, DType, Scalar};
use einloom_graph::{
    Builder, Convolution, Factorization, Op, Pattern, Program, Region, Triangle, ValueId, Values, WindowAxis,
};

use super::legalize::legalize;
use super::{collectives, literal};
use crate::compose::Emit;
use crate::error::{Result, fault};
use crate::names::{self, joined, tensor};

/// Writes each op as it is applied.
#[derive(Default)]
struct Printer {
    /// Numbers the values of all regions, and knows their types.
    values: Builder,
    text: String,
    depth: usize,
}

/// An op as StableHLO has it.
struct Form {
    name: &'static str,
    operands: Values,
    attributes: Vec<String>,
}

pub(super) fn print(program: &Program, aliases: &[(usize, usize)]) -> Result<String> {
    let mut printer = Printer::default();
    let inputs = printer.define(program.input_types());
    let mut arguments = printer.declarations(&inputs);
    for &(input, output) in aliases {
        let argument = arguments.get_mut(input).ok_or_else(|| fault!("there is no argument {input} to alias"))?;
        *argument += &format!(" {{tf.aliasing_output = {output} : i32}}");
    }
    let mut ranks = collectives::rank_counts(program);
    ranks.dedup();
    match ranks[..] {
        [] => printer.line("module @einloom {"),
        [ranks] => printer.line(format_args!("module @einloom attributes {{mhlo.num_replicas = {ranks} : i32}} {{")),
        _ => return Err(fault!("the program has collectives for {} ranks, and for {}", ranks[0], ranks[1])),
    }
    printer.depth += 1;
    let results = joined(program.output_types().map(tensor));
    printer.line(format_args!("func.func public @main({}) -> ({results}) {{", joined(arguments)));
    printer.body(program, &inputs, "func.return")?;
    printer.line("}");
    Ok(printer.text + "}\n")
}

impl Emit for Printer {
    fn apply_many(&mut self, op: Op, operands: &[ValueId]) -> Result<Values> {
        let types = op.result_types(&operands.iter().map(|&operand| self.ty(operand)).collect::<Vec<_>>())?;
        let Op::Collective(collective) = &op else { return self.operation(&op, &op.regions(), operands, &types) };
        // StableHLO gathers and scatters along an axis that both sides have.
        let (mut operands, mut given) = (Values::from(operands), types[0].clone());
        match collective.pattern {
            Pattern::AllGather => operands[0] = self.stack(&operands, 0)?,
            Pattern::ReduceScatter(_) => given.shape = [&[1], &given.shape[..]].concat().into(),
            _ => {}
        }
        let combiner = collectives::combiner(collective, given.dtype).map(|region| legalize(&region).map(Arc::new));
        let combiner = combiner.transpose()?;
        let results = self.operation(&op, &Vec::from_iter(&combiner), &operands, &[given])?;
        self.each(&results, |this, result| this.reshape(result, &types[0].shape))
    }

    fn ty(&self, value: ValueId) -> &ArrayType {
        self.values.ty(value)
    }
}

impl Printer {
    fn operation(&mut self, op: &Op, regions: &[&Region], operands: &[ValueId], types: &[ArrayType]) -> Result<Values> {
        let form = self.form(op, operands)?;
        let results = self.define(types.iter());
        let properties =
            if form.attributes.is_empty() { String::new() } else { format!(" <{{{}}}>", joined(form.attributes)) };
        let mut line = format!("{} = \"{}\"({}){properties}", spell(&results), form.name, spell(&form.operands));
        for (position, region) in regions.iter().enumerate() {
            self.line(line + if position == 0 { " ({" } else { ", {" });
            // A branch takes no arguments, and sees the values around it instead.
            let arguments = if matches!(op, Op::Case(_)) { operands[1..].into() } else { self.label(region) };
            self.body(region, &arguments, "stablehlo.return")?;
            line = "}".into();
        }
        let close = if regions.is_empty() { "" } else { ")" };
        self.line(format_args!(
            "{line}{close} : ({}) -> ({})",
            self.signature(&form.operands),
            self.signature(&results)
        ));
        Ok(results)
    }

    fn line(&mut self, line: impl Display) {
        self.text += &format!("{:1$}{line}\n", "", 2 * self.depth);
    }

    fn define<'t>(&mut self, types: impl Iterator<Item = &'t ArrayType>) -> Values {
        types.map(|ty| self.values.input(ty.clone())).collect()
    }

    fn declarations(&self, values: &[ValueId]) -> Vec<String> {
        values.iter().map(|&value| format!("{}: {}", spell(&[value]), tensor(self.ty(value)))).collect()
    }

    fn signature(&self, values: &[ValueId]) -> String {
        joined(values.iter().map(|&value| tensor(self.ty(value))))
    }

    fn label(&mut self, region: &Program) -> Values {
        let arguments = self.define(region.input_types());
        self.line(format!("^bb0({}):", joined(self.declarations(&arguments))));
        arguments
    }

    fn body(&mut self, program: &Program, arguments: &[ValueId], terminator: &str) -> Result<()> {
        self.depth += 1;
        let results = self.inline(program, arguments)?;
        self.line(format!("\"{terminator}\"({}) : ({}) -> ()", spell(&results), self.signature(&results)));
        self.depth -= 1;
        Ok(())
    }

    fn form(&mut self, op: &Op, operands: &[ValueId]) -> Result<Form> {
        let (name, attributes) = match op {
            Op::Constant(value) => ("stablehlo.constant", vec![format!("value = {}", literal::dense(value)?)]),
            Op::Iota { axis, .. } => ("stablehlo.iota", vec![number("iota_dimension", *axis)]),
            Op::Unary(function) => (names::unary(*function), vec![]),
            Op::Binary(function) => (names::binary(*function), vec![]),
            Op::Compare(order) => ("stablehlo.compare", vec![case("comparison_direction", names::comparison(*order))]),
            Op::Select => ("stablehlo.select", vec![]),
            Op::Convert(_) => ("stablehlo.convert", vec![]),
            Op::Bitcast(_) => ("stablehlo.bitcast_convert", vec![]),
            Op::Broadcast { axes, .. } => ("stablehlo.broadcast_in_dim", vec![array("broadcast_dimensions", axes)]),
            Op::Reshape(_) => ("stablehlo.reshape", vec![]),
            Op::Transpose(permutation) => ("stablehlo.transpose", vec![array("permutation", permutation)]),
            Op::Reverse(axes) => ("stablehlo.reverse", vec![array("dimensions", axes)]),
            Op::Slice { start, limit, stride } => (
                "stablehlo.slice",
                vec![array("start_indices", start), array("limit_indices", limit), array("strides", stride)],
            ),
            Op::Pad { low, high, interior } => {
                let edges = [array("edge_padding_low", low), array("edge_padding_high", high)];
                ("stablehlo.pad", [&edges[..], &[array("interior_padding", interior)]].concat())
            }
            Op::Concatenate(axis) => ("stablehlo.concatenate", vec![number("dimension", *axis)]),
            Op::Gather { axes, sizes } => return self.gather(axes, sizes, operands),
            Op::Scatter { axes, combiner } => return self.scatter(axes, combiner.outputs().len(), operands),
            Op::Reduce { axes, .. } => ("stablehlo.reduce", vec![array("dimensions", axes)]),
            Op::ReduceWindow { window, .. } => (
                "stablehlo.reduce_window",
                [pooling(window), dilations(window, "base_dilations", "window_dilations")].concat(),
            ),
            Op::SelectAndScatter { window, .. } => ("stablehlo.select_and_scatter", pooling(window)),
            Op::Dot(dot) => {
                let sides = |role: &str, pairs: &[(usize, usize)]| {
                    let (left, right): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
                    format!("lhs_{role}_dimensions = {left:?}, rhs_{role}_dimensions = {right:?}")
                };
                let (batch, contracted) = (sides("batching", &dot.batch), sides("contracting", &dot.contracted));
                let numbers = format!("dot_dimension_numbers = #stablehlo.dot<{batch}, {contracted}>");
                ("stablehlo.dot_general", vec![numbers, precision_config(dot.precision)])
            }
            Op::Convolution(how) => ("stablehlo.convolution", convolution(how)),
            Op::Sort { axis, .. } => ("stablehlo.sort", vec![number("dimension", *axis), "is_stable = true".into()]),
            Op::Fft { kind, lengths } => {
                ("stablehlo.fft", vec![case("fft_type", names::fft(*kind)), array("fft_length", lengths.iter())])
            }
            Op::Factor(Factorization::Cholesky) => ("stablehlo.cholesky", vec![lower(Triangle::Lower)]),
            Op::TriangularSolve { triangle, unit_diagonal } => {
                let plain = "left_side = true, transpose_a = #stablehlo<transpose NO_TRANSPOSE>".into();
                (
                    "stablehlo.triangular_solve",
                    vec![plain, lower(*triangle), format!("unit_diagonal = {unit_diagonal}")],
                )
            }
            Op::Collective(collective) => collectives::form(collective),
            Op::While { .. } => ("stablehlo.while", vec![]),
            Op::Case(_) => {
                return Ok(Form { name: "stablehlo.case", operands: operands[..1].into(), attributes: vec![] });
            }
            _ => unreachable!("{} is rewritten before printing", op.name()),
        };
        Ok(Form { name, operands: operands.into(), attributes })
    }

    fn gather(&mut self, axes: &[usize], sizes: &[usize], operands: &[ValueId]) -> Result<Form> {
        let (x, starts, sizes_attribute) = (operands[0], &operands[1..], array("slice_sizes", sizes));
        let batch = starts.first().map_or(0, |&start| self.rank(start));
        if batch == 0 {
            let zero = self.splat(Scalar::zero(starts.first().map_or(DType::I32, |&start| self.dtype(start))), [])?;
            let mut operands = Values::from_elem(zero, 1 + sizes.len());
            operands[0] = x;
            axes.iter().zip(starts).for_each(|(&axis, &start)| operands[1 + axis] = start);
            return Ok(Form { name: "stablehlo.dynamic_slice", operands, attributes: vec![sizes_attribute] });
        }
        let window = Vec::from_iter(batch..batch + sizes.len());
        let fields = format!("offset_dims = {window:?}, start_index_map = {axes:?}, index_vector_dim = {batch}");
        let attributes = vec![format!("dimension_numbers = #stablehlo.gather<{fields}>"), sizes_attribute];
        Ok(Form { name: "stablehlo.gather", operands: [x, self.stack(starts, batch)?][..].into(), attributes })
    }

    fn scatter(&mut self, axes: &[usize], count: usize, operands: &[ValueId]) -> Result<Form> {
        let (targets, rest) = operands.split_at(count);
        let (starts, updates) = rest.split_at(axes.len());
        let batch = self.rank(starts[0]);
        let window = Vec::from_iter(batch..self.rank(updates[0]));
        let fields = format!(
            "update_window_dims = {window:?}, scatter_dims_to_operand_dims = {axes:?}, index_vector_dim = {batch}"
        );
        let attributes = vec![format!("scatter_dimension_numbers = #stablehlo.scatter<{fields}>")];
        let operands = [targets, &[self.stack(starts, batch)?], updates].concat().into();
        Ok(Form { name: "stablehlo.scatter", operands, attributes })
    }
}

fn spell(values: &[ValueId]) -> String {
    joined(values.iter().map(|value| format!("%{}", value.index())))
}

pub(super) fn number(name: &str, value: usize) -> String {
    format!("{name} = {value} : i64")
}

fn case(name: &str, word: &str) -> String {
    format!("{name} = #stablehlo<{name} {word}>")
}

fn array(name: &str, items: impl IntoIterator<Item = impl Display>) -> String {
    match joined(items).as_str() {
        "" => format!("{name} = array<i64>"),
        items => format!("{name} = array<i64: {items}>"),
    }
}

fn lower(triangle: Triangle) -> String {
    format!("lower = {}", triangle == Triangle::Lower)
}

fn strides_and_padding(window: &[WindowAxis]) -> Vec<String> {
    let padding = Vec::from_iter(window.iter().map(|axis| [axis.low, axis.high]));
    let literal = if window.is_empty() { String::new() } else { format!("{padding:?}") };
    vec![
        array("window_strides", window.iter().map(|axis| axis.stride)),
        format!("padding = dense<{literal}> : tensor<{}x2xi64>", window.len()),
    ]
}

fn dilations(window: &[WindowAxis], of_operand: &str, of_window: &str) -> Vec<String> {
    vec![
        array(of_operand, window.iter().map(|axis| axis.base_dilation)),
        array(of_window, window.iter().map(|axis| axis.dilation)),
    ]
}

fn pooling(window: &[WindowAxis]) -> Vec<String> {
    [vec![array("window_dimensions", window.iter().map(|axis| axis.size))], strides_and_padding(window)].concat()
}

/// On an accelerator, anything below `HIGHEST` rounds the operands, which only [`Precision::Fast`] allows.
fn precision_config(precision: Precision) -> String {
    let name = if precision == Precision::Fast { "DEFAULT" } else { "HIGHEST" };
    format!("precision_config = [#stablehlo<precision {name}>, #stablehlo<precision {name}>]")
}

fn convolution(&Convolution { ref window, groups, precision, .. }: &Convolution) -> Vec<String> {
    let spatial: String = (0..window.len()).map(|axis| format!(", {axis}")).collect();
    let own = vec![
        format!("dimension_numbers = #stablehlo.conv<[b, f{spatial}]x[o, i{spatial}]->[b, f{spatial}]>"),
        number("feature_group_count", groups),
        number("batch_group_count", 1),
        precision_config(precision),
    ];
    [own, strides_and_padding(window), dilations(window, "lhs_dilation", "rhs_dilation")].concat()
}
