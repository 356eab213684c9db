//! A spec, bound to its operands' shapes: how many axes each row has, and the extent of each label.

use std::fmt;

use einloom_core::{Axes, Shape};

use super::fault::{Fallible, Fault, Span, ensure};
use super::labels::{Label, Labels, MAX_LABELS};
use super::projection::{Affine, Axis, Map, Projection};
use super::spec::{Form, Item, Spec, Term};
use crate::Tensor;

pub(super) struct Binding<'s> {
    pub(super) inputs: Vec<Projection>,
    pub(super) output: Projection,
    /// For each label.
    pub(super) names: Vec<Name<'s>>,
    pub(super) extents: Vec<usize>,
}

/// What a label is called, and where it first stands.
pub(super) struct Name<'s> {
    called: Called<'s>,
    pub(super) at: Span,
}

/// Their order is that of the axes of a result that is not spelt out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Called<'s> {
    /// An axis of a row, counted back from -1, since rows broadcast from their last axes.
    Row(&'s str, isize),
    Word(&'s str),
    Unnamed(usize),
}

impl<'s> Binding<'s> {
    pub(super) fn new(spec: &Spec<'s>, shapes: &[&Shape], given: &[(String, usize)]) -> Fallible<Binding<'s>> {
        let mut binding = Binding::named(spec, shapes)?;
        binding.infer_extents(shapes, given)?;
        Ok(binding)
    }

    /// The extent that one axis of one operand must have, if the others show it. Those of [`Tensor::INFER`] show nothing.
    pub(super) fn implied(
        spec: &Spec<'s>,
        shapes: &[&Shape],
        given: &[(String, usize)],
        [operand, axis]: [usize; 2],
    ) -> Fallible<Option<usize>> {
        let binding = Binding::named(spec, shapes)?;
        let (known, _) = binding.known_extents(shapes, given)?;
        // An affine index fits in an axis of any extent that is long enough.
        let Map::Group(labels) = &binding.inputs[operand].axes[axis].map else { return Ok(None) };
        Ok(labels.iter().try_fold(1, |extent: usize, &label| extent.checked_mul(known[label]?)))
    }

    /// The labels and the projections, with no extents yet.
    fn named(spec: &Spec<'s>, shapes: &[&Shape]) -> Fallible<Binding<'s>> {
        let (terms, operands) = (spec.inputs.len(), shapes.len());
        ensure!(terms == operands, &spec.at, "the spec has {terms} operands, but {operands} were given");
        let mut namer = Namer { rows: row_lengths(spec, shapes)?, names: Vec::new() };
        let mut inputs = Vec::new();
        for (term, shape) in spec.inputs.iter().zip(shapes) {
            inputs.push(namer.input(term, shape, spec.letters)?);
        }
        let output = match &spec.output {
            Some(term) => namer.projection(term, None)?,
            None => namer.implied_output(&inputs, &spec.at),
        };
        Ok(Binding { inputs, output, names: namer.names, extents: Vec::new() })
    }

    /// The labels that the operands have and the result lacks.
    pub(super) fn reduced(&self) -> Labels {
        self.inputs.iter().fold(Labels::default(), |all, input| all | input.labels()) - self.output.labels()
    }

    /// The extent of each label that has one, and the labels for which the spec or the caller fixes it.
    fn known_extents(&self, shapes: &[&Shape], given: &[(String, usize)]) -> Fallible<(Vec<Option<usize>>, Labels)> {
        let unnamed = |name: &Name<'_>| if let Called::Unnamed(extent) = name.called { Some(extent) } else { None };
        let mut known = Vec::from_iter(self.names.iter().map(unnamed));
        for (word, extent) in given {
            let label = self.names.iter().position(|name| name.called == Called::Word(word));
            let unused = || Fault::general(format_args!("an extent is given for `{word}`, which the spec lacks"));
            known[label.ok_or_else(unused)?] = Some(*extent);
        }
        let fixed = Labels::from_iter((0..known.len()).filter(|&label| known[label].is_some()));
        let axes = || self.inputs.iter().zip(shapes).flat_map(|(input, shape)| input.axes.iter().zip(shape.iter()));
        let axes = || axes().filter(|(_, extent)| **extent != Tensor::INFER);

        // An extent of one yields to any other, since it broadcasts.
        for (axis, &extent) in axes() {
            if let Some(label) = axis.label().filter(|&label| !fixed.contains(label)) {
                known[label] = known[label].filter(|&earlier| earlier != 1).or(Some(extent));
            }
        }
        while let Some((label, extent)) = axes().find_map(|(axis, &extent)| axis.solve(extent, &known)) {
            known[label] = Some(extent);
        }
        Ok((known, fixed))
    }

    fn infer_extents(&mut self, shapes: &[&Shape], given: &[(String, usize)]) -> Fallible<()> {
        let (known, fixed) = self.known_extents(shapes, given)?;
        for (extent, name) in known.into_iter().zip(&self.names) {
            let open = || Fault::new(&name.at, format_args!("the extent of {name} cannot be inferred, so give it"));
            self.extents.push(extent.ok_or_else(open)?);
        }

        for (input, shape) in self.inputs.iter_mut().zip(shapes) {
            for axis in 0..shape.rank() {
                let at = &input.axes[axis].at;
                let Some(label) = input.axes[axis].label() else {
                    input.axes[axis].check(axis, shape, &self.extents)?;
                    continue;
                };
                let (name, extent) = (&self.names[label], self.extents[label]);
                let on_diagonal = (0..shape.rank()).any(|i| input.axes[i].label() == Some(label) && shape[i] != 1);
                let broadcasts = shape[axis] == 1 && !fixed.contains(label) && !on_diagonal;
                ensure!(
                    shape[axis] == extent || broadcasts,
                    at,
                    "{name} is {extent} elsewhere, but {} in axis {axis} of {shape}",
                    shape[axis]
                );
                if shape[axis] != extent {
                    input.axes[axis].map = Map::Group(Axes::new());
                }
            }
        }
        Ok(())
    }
}

/// Numbers the labels, in the order in which they are met.
struct Namer<'s> {
    rows: Vec<(&'s str, usize)>,
    names: Vec<Name<'s>>,
}

impl<'s> Namer<'s> {
    fn input(&mut self, term: &Term<'s>, shape: &Shape, letters: bool) -> Fallible<Projection> {
        // A term's only row may be shorter than it is elsewhere, and then broadcasts.
        let alone = (rows(term).count() == 1).then(|| shape.rank().saturating_sub(term.items.len() - 1));
        let projection = self.projection(term, alone)?;
        let reading = match letters {
            true => "each letter is a label, as no space or parenthesis sets words apart",
            false => "each word is a label",
        };
        let rank = projection.axes.len();
        ensure!(rank == shape.rank(), &term.at, "this names {rank} axes, but the operand is {shape} ({reading})");
        Ok(projection)
    }

    fn projection(&mut self, term: &Term<'s>, row_length: Option<usize>) -> Fallible<Projection> {
        let mut axes = Vec::new();
        for item in &term.items {
            let axis = |map| Axis { map, at: item.at.clone() };
            match &item.form {
                Form::Group(members) => {
                    let mut labels = Axes::new();
                    for member in members {
                        labels.extend(self.labels(member, None)?);
                    }
                    axes.push(axis(Map::Group(labels)));
                }
                Form::Affine { strides, offset } => {
                    let named = |&(stride, word)| Ok((stride, self.label(Called::Word(word), &item.at)?));
                    let strides = strides.iter().map(named).collect::<Fallible<_>>()?;
                    axes.push(axis(Map::Affine(Affine { strides, offset: *offset })));
                }
                _ => axes.extend(self.labels(item, row_length)?.into_iter().map(|label| axis(Map::single(label)))),
            }
        }
        Ok(Projection { axes })
    }

    /// The labels of a word, a number or a row.
    fn labels(&mut self, item: &Item<'s>, row_length: Option<usize>) -> Fallible<Axes<Label>> {
        let called: Axes<Called<'s>> = match item.form {
            Form::Label(word) => [Called::Word(word)].into_iter().collect(),
            Form::Unnamed(extent) => [Called::Unnamed(extent)].into_iter().collect(),
            Form::Row(row) => {
                let known = self.rows.iter().find(|(name, _)| *name == row).map(|&(_, length)| length);
                ensure!(known.is_some() || row.is_empty(), &item.at, "no operand has this row");
                (-(row_length.or(known).unwrap_or(0) as isize)..0).map(|axis| Called::Row(row, axis)).collect()
            }
            Form::Group(_) | Form::Affine { .. } => unreachable!("the parser keeps these out of groups"),
        };
        called.into_iter().map(|called| self.label(called, &item.at)).collect()
    }

    fn label(&mut self, called: Called<'s>, at: &Span) -> Fallible<Label> {
        let same = |name: &Name<'s>| name.called == called && !matches!(called, Called::Unnamed(_));
        if let Some(label) = self.names.iter().position(same) {
            return Ok(label);
        }
        ensure!(self.names.len() < MAX_LABELS, at, "there may be at most {MAX_LABELS} labels");
        self.names.push(Name { called, at: at.clone() });
        Ok(self.names.len() - 1)
    }

    /// NumPy's: the rows, and then in alphabetical order the labels that occur once.
    fn implied_output(&self, inputs: &[Projection], at: &Span) -> Projection {
        let uses = || inputs.iter().flat_map(|input| &input.axes).flat_map(|axis| axis.map.labels());
        let mut labels = Vec::from_iter((0..self.names.len()).filter(|&label| match self.names[label].called {
            Called::Row(..) => true,
            Called::Word(_) => uses().filter(|&used| used == label).count() == 1,
            Called::Unnamed(_) => false,
        }));
        labels.sort_by_key(|&label| self.names[label].called);
        let axes = labels.into_iter().map(|label| Axis { map: Map::single(label), at: at.clone() });
        Projection { axes: axes.collect() }
    }
}

fn rows<'t, 's>(term: &'t Term<'s>) -> impl Iterator<Item = (&'s str, &'t Span)> {
    term.items.iter().filter_map(|item| if let Form::Row(name) = item.form { Some((name, &item.at)) } else { None })
}

/// How many axes each row has: the most that it has as a term's only row, or else what a term's other rows leave.
fn row_lengths<'s>(spec: &Spec<'s>, shapes: &[&Shape]) -> Fallible<Vec<(&'s str, usize)>> {
    let mut lengths: Vec<(&str, usize)> = Vec::new();
    let mut pending = Vec::new();
    for (term, shape) in spec.inputs.iter().zip(shapes) {
        for item in &term.items {
            let Form::Group(members) = &item.form else { continue };
            let has_row = members.iter().any(|member| matches!(member.form, Form::Row(_)));
            ensure!(!has_row, &item.at, "an operand's axis cannot be split into a row");
        }
        let spare = shape.rank().saturating_sub(term.items.len() - rows(term).count());
        match Vec::from_iter(rows(term))[..] {
            [] => {}
            [(name, _)] => match lengths.iter_mut().find(|(known, _)| *known == name) {
                Some((_, length)) => *length = spare.max(*length),
                None => lengths.push((name, spare)),
            },
            _ => pending.push((term, spare)),
        }
    }
    let length = |lengths: &[(&str, usize)], row: &str| lengths.iter().find(|(name, _)| *name == row).map(|row| row.1);
    while let Some(solved) = pending.iter().find_map(|&(term, spare)| {
        let open = Vec::from_iter(rows(term).map(|row| row.0).filter(|row| length(&lengths, row).is_none()));
        let taken: usize = rows(term).filter_map(|row| length(&lengths, row.0)).sum();
        let only = open.first().filter(|first| open.iter().all(|row| row == *first))?;
        Some((*only, spare.saturating_sub(taken) / open.len()))
    }) {
        lengths.push(solved);
    }
    for (row, at) in pending.iter().flat_map(|(term, _)| rows(term)) {
        ensure!(length(&lengths, row).is_some(), at, "no other operand shows how many axes this row has");
    }
    Ok(lengths)
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.called {
            Called::Row("", axis) => write!(f, "axis {axis} of `...`"),
            Called::Row(row, axis) => write!(f, "axis {axis} of `..{row}..`"),
            Called::Word(word) => write!(f, "`{word}`"),
            Called::Unnamed(extent) => write!(f, "the axis of {extent}"),
        }
    }
}
