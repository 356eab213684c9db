//! Statements as text: for people, and as s-expressions.

use std::fmt::{self, Display, Formatter};

use super::accumulation::Accumulation;
use super::array::Cell;
use super::expression::Term;
use super::fetch::Source;
use super::index::Variable;
use super::names::Names;
use super::statement::Step;
use super::{Binary, Expression, Index, Statement};

/// One line for each update.
impl Display for Statement {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let names = Names::of(self);
        self.outline().try_for_each(|(depth, step)| writeln!(f, "{}{}", "  ".repeat(depth), names.step(step)))
    }
}

impl Statement {
    /// The statement as one s-expression, on one line.
    pub fn to_sexp(&self) -> String {
        let names = Names::of(self);
        let steps = self.steps.iter().map(|step| match step {
            Step::Open(name) => format!(" (block {name:?}"),
            Step::Close => ")".into(),
            Step::Accumulate(accumulation) => format!(" {}", names.accumulation_sexp(accumulation)),
            Step::Fetch(array, source) => {
                let source = match source {
                    Source::Constant(value) => list("constant", [value]),
                    Source::Imported(_) => "(imported)".into(),
                    Source::Slice(source, batch) => list("slice", [names.array(source), names.index_sexp(batch)]),
                    Source::Symbol(symbol) => list("symbol", [names.variable(Variable::Symbol(*symbol))]),
                };
                format!(" {}", list("fetch", [names.array(array), source]))
            }
        });
        format!("(sequence{})", String::from_iter(steps))
    }
}

/// The form for people.
impl Names {
    pub(super) fn step(&self, step: &Step) -> String {
        match step {
            Step::Open(name) => format!("{name:?} {{"),
            Step::Close => "}".into(),
            Step::Accumulate(accumulation) => self.accumulation(accumulation),
            Step::Fetch(array, source) => {
                let source = match source {
                    Source::Constant(value) => value.to_string(),
                    Source::Imported(_) => "imported()".into(),
                    Source::Slice(source, batch) => format!("{}[{}]", self.array(source), self.index(batch)),
                    Source::Symbol(symbol) => self.variable(Variable::Symbol(*symbol)).into(),
                };
                format!("{} := {source}", self.array(array))
            }
        }
    }

    pub(super) fn cell(&self, Cell { array, indices }: &Cell) -> String {
        format!("{}[{}]", self.array(array), Vec::from_iter(indices.iter().map(|index| self.index(index))).join(", "))
    }

    pub(super) fn index(&self, index: &Index) -> String {
        let product = |step, name: &str| if step == -1 { format!("-{name}") } else { format!("{step}*{name}") };
        self.summands(index, product).join(" + ").replace("+ -", "- ")
    }

    fn accumulation(&self, accumulation: &Accumulation) -> String {
        let Accumulation { target, fold, value, from_neutral } = accumulation;
        let loops = accumulation.loops().into_iter();
        let loops =
            loops.map(|each| format!("{} < {}", self.variable(Variable::Loop(each)), self.index(&each.extent())));
        let loops =
            loops.reduce(|outer, inner| outer + ", " + &inner).map_or(String::new(), |all| format!("for {all}: "));
        let (fold, start) = (fold.map_or("", Binary::name), if *from_neutral { ", from neutral" } else { "" });
        format!("{loops}{} {fold}= {}{start}", self.cell(target), self.expression(value))
    }

    fn expression(&self, expression: &Expression) -> String {
        // Each text comes with whether it needs brackets beside an operator.
        let (text, _) = expression.fold(|term, dtype, operands: Vec<(String, bool)>| {
            let call =
                |name: &str| format!("{name}({})", Vec::from_iter(operands.iter().map(|it| &it.0[..])).join(", "));
            let infix = |sign: &str| {
                let bracketed =
                    |(text, loose): &(String, bool)| if *loose { format!("({text})") } else { text.clone() };
                (Vec::from_iter(operands.iter().map(bracketed)).join(sign), true)
            };
            let text = match term {
                Term::Binary(Binary::Add) => return infix(" + "),
                Term::Binary(Binary::Sub) => return infix(" - "),
                Term::Binary(Binary::Mul) => return infix(" * "),
                Term::Binary(Binary::Div) => return infix(" / "),
                Term::Constant(value) => value.to_string(),
                Term::Read(cell, None) => self.cell(cell),
                Term::Read(cell, Some(padding)) => return (format!("{} or {padding}", self.cell(cell)), true),
                Term::Index(index) => format!("index({})", self.index(index)),
                Term::Unary(function) => call(function.name()),
                Term::Binary(function) => call(function.name()),
                Term::Compare(comparison) => call(comparison.name()),
                Term::Select => call("select"),
                Term::Cast => call(&dtype.to_string()),
            };
            (text, false)
        });
        text
    }

    /// The terms of an index and its offset, with `product` for a coefficient other than one.
    fn summands(&self, index: &Index, product: impl Fn(i128, &str) -> String) -> Vec<String> {
        let terms = index.terms.iter().map(|(&variable, &step)| match step {
            1 => self.variable(variable).into(),
            _ => product(step, self.variable(variable)),
        });
        terms.chain((index.offset != 0 || index.terms.is_empty()).then(|| index.offset.to_string())).collect()
    }
}

/// The s-expressions.
impl Names {
    fn accumulation_sexp(&self, accumulation: &Accumulation) -> String {
        let Accumulation { target, fold, value, from_neutral } = accumulation;
        let loops = accumulation.loops().into_iter();
        let loops = loops.map(|each| list(self.variable(Variable::Loop(each)), [self.index_sexp(&each.extent())]));
        let value = value.fold(|term, dtype, operands| match term {
            Term::Constant(value) => list(&dtype.to_string(), [value]),
            Term::Read(cell, None) => self.cell_sexp(cell),
            Term::Read(cell, Some(padding)) => list("padded", [self.cell_sexp(cell), padding.to_string()]),
            Term::Index(index) => list("index", [self.index_sexp(index)]),
            Term::Unary(function) => list(function.name(), operands),
            Term::Binary(function) => list(function.name(), operands),
            Term::Compare(comparison) => list(comparison.name(), operands),
            Term::Select => list("select", operands),
            Term::Cast => list(&format!("cast {dtype}"), operands),
        });
        let start = if *from_neutral { "neutral" } else { "held" };
        let head = fold.map_or("assign".into(), |fold| format!("accumulate {} {start}", fold.name()));
        list(&head, [list("loops", loops), self.cell_sexp(target), value])
    }

    fn cell_sexp(&self, Cell { array, indices }: &Cell) -> String {
        list(&format!("at {}", self.array(array)), indices.iter().map(|index| self.index_sexp(index)))
    }

    fn index_sexp(&self, index: &Index) -> String {
        let mut summands = self.summands(index, |step, name| format!("(* {step} {name})"));
        if summands.len() == 1 { summands.remove(0) } else { list("+", summands) }
    }
}

fn list(head: &str, items: impl IntoIterator<Item: Display>) -> String {
    format!("({head}{})", String::from_iter(items.into_iter().map(|item| format!(" {item}"))))
}
