//! Decides whether some affine constraints on bounded integers can all hold.
//!
//! An equation between positions is cut into its digits, which recovers the axes that flattening merged. Inequalities go
//! through Fourier-Motzkin elimination, rounded to integers. Halving a variable's range settles whatever those two leave
//! open, so the answer is exact unless it takes too long.

use std::cmp::Reverse;

/// The most cases that are looked at. Real kernels need a few dozen.
const PATIENCE: usize = 1 << 14;
/// An equation is cut at a digit that has at most this many values. A ragged tile gives it three.
const FEW_VALUES: i128 = 8;
/// The most inequalities that one elimination may make.
const MAX_PAIRS: usize = 256;
/// A constraint whose values may pass this is left out, so that no arithmetic overflows.
const MAX_MAGNITUDE: f64 = 1e36;

/// `offset + Σ step * variable`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Form {
    /// Sorted by variable, with no step of zero.
    terms: Vec<(usize, i128)>,
    offset: i128,
}

impl Form {
    pub fn new(terms: impl IntoIterator<Item = (usize, i128)>, offset: i128) -> Form {
        let mut terms = Vec::from_iter(terms);
        terms.sort_unstable();
        terms.dedup_by(|(variable, step), (kept, sum)| (variable == kept).then(|| *sum += *step).is_some());
        terms.retain(|&(_, step)| step != 0);
        Form { terms, offset }
    }

    /// `offset + Σ factor * form`.
    pub fn sum(parts: &[(i128, &Form)], offset: i128) -> Form {
        let terms = parts.iter().flat_map(|&(factor, form)| form.terms.iter().map(move |it| (it.0, it.1 * factor)));
        Form::new(terms, offset + parts.iter().map(|(factor, form)| factor * form.offset).sum::<i128>())
    }

    fn step(&self, variable: usize) -> i128 {
        self.terms.iter().find(|term| term.0 == variable).map_or(0, |term| term.1)
    }
}

/// Variables, and what must hold of them.
#[derive(Clone, Default)]
pub(super) struct System {
    /// The least and the greatest value of each variable.
    ranges: Vec<[i128; 2]>,
    /// Forms that are not negative.
    pub guards: Vec<Form>,
    /// Forms that are zero.
    pub equations: Vec<Form>,
}

/// Constraints that cannot all hold.
struct Contradiction;

impl System {
    /// Adds a variable with this range.
    pub fn variable(&mut self, least: i128, greatest: i128) -> usize {
        self.ranges.push([least, greatest]);
        self.ranges.len() - 1
    }

    /// The same system with one more guard.
    pub fn and(&self, guard: Form) -> System {
        let mut system = self.clone();
        system.guards.push(guard);
        system
    }

    /// False only if there is no solution.
    pub fn may_hold(self) -> bool {
        self.search(&mut { PATIENCE }).is_ok()
    }

    /// The least and the greatest value of a form, whatever the constraints.
    pub fn range(&self, form: &Form) -> [i128; 2] {
        let term = |&(variable, step): &(usize, i128), end: bool| step * self.ranges[variable][usize::from(end)];
        [false, true].map(|upper| form.offset + form.terms.iter().map(|it| term(it, upper == (it.1 > 0))).sum::<i128>())
    }

    fn search(mut self, patience: &mut usize) -> Result<(), Contradiction> {
        let Some(left) = patience.checked_sub(1) else { return Ok(()) };
        *patience = left;
        self.guards = self.tightened(self.guards.clone())?;
        self.narrow_ranges()?;
        let cases = match self.equations.pop() {
            Some(equation) => self.solve(equation)?,
            None => {
                self.eliminate_all()?;
                let open = self.guards.iter().flat_map(|guard| &guard.terms).filter(|term| !self.is_fixed(term.0));
                let Some(&(variable, _)) = open.max_by_key(|term| term.1.abs()) else { return Ok(()) };
                self.halves(variable)
            }
        };
        cases.into_iter().find_map(|case| case.search(patience).ok()).ok_or(Contradiction)
    }

    fn is_fixed(&self, variable: usize) -> bool {
        self.ranges[variable][0] == self.ranges[variable][1]
    }

    fn halves(&self, variable: usize) -> Vec<System> {
        let [least, greatest] = self.ranges[variable];
        let (middle, mut halves) = ((least + greatest) >> 1, vec![self.clone(); 2]);
        (halves[0].ranges[variable], halves[1].ranges[variable]) = ([least, middle], [middle + 1, greatest]);
        halves
    }

    /// A form without its fixed variables, over the common factor of its steps, and whether that had to round down.
    fn reduced(&self, Form { mut terms, mut offset }: Form) -> (Form, bool) {
        let fixed = terms.extract_if(.., |term| self.is_fixed(term.0));
        offset += fixed.map(|(variable, step)| step * self.ranges[variable][0]).sum::<i128>();
        let factor = common_factor(&terms).max(1);
        terms.iter_mut().for_each(|term| term.1 /= factor);
        (Form { terms, offset: offset.div_euclid(factor) }, offset % factor != 0)
    }

    /// The guards that can fail, reduced, and of those that differ only in their offsets, the strictest.
    fn tightened(&self, guards: Vec<Form>) -> Result<Vec<Form>, Contradiction> {
        let mut open = Vec::with_capacity(guards.len());
        for guard in guards {
            match self.range(&guard) {
                [_, ..0] => return Err(Contradiction),
                [..0, _] => open.push(self.reduced(guard).0),
                _ => {}
            }
        }
        open.sort_unstable();
        open.dedup_by(|later, first| later.terms == first.terms);
        Ok(open)
    }

    /// Drops the values of each variable at which some guard fails whatever the others are.
    fn narrow_ranges(&mut self) -> Result<(), Contradiction> {
        for guard in &self.guards {
            let slack @ 0.. = self.range(guard)[1] else { return Err(Contradiction) };
            for &(variable, step) in &guard.terms {
                let ([least, greatest], reach) = (self.ranges[variable], slack / step.abs());
                self.ranges[variable] = match step > 0 {
                    true => [least.max(greatest - reach), greatest],
                    false => [least, greatest.min(least + reach)],
                };
            }
        }
        Ok(())
    }

    /// Simpler systems, one of which holds wherever this one and `equation` do.
    fn solve(mut self, equation: Form) -> Result<Vec<System>, Contradiction> {
        let (equation, false) = self.reduced(equation) else { return Err(Contradiction) };
        if let Some((weight, digits, [first, last])) = self.leading_digits(&equation) {
            let case = |value: i128| {
                let (mut case, settled) = (self.clone(), Form::sum(&[(1, &digits)], -value));
                case.equations.extend([Form::sum(&[(1, &equation), (-weight, &settled)], 0), settled]);
                case
            };
            return Ok((first..=last).map(case).collect());
        }
        if let Some(&(variable, sign)) = equation.terms.iter().find(|term| term.1.abs() == 1) {
            self.guards.extend(self.bounds(variable));
            let substituted = |forms: &[Form]| {
                let without = |form: &Form| self.combined([(1, form), (-sign * form.step(variable), &equation)]);
                forms.iter().filter_map(without).collect()
            };
            (self.guards, self.equations) = (substituted(&self.guards), substituted(&self.equations));
        } else {
            self.guards.extend([Form::sum(&[(-1, &equation)], 0), equation]);
        }
        Ok(vec![self])
    }

    /// The terms with the largest steps, as a common factor and a form, if the others leave that few values: these.
    fn leading_digits(&self, equation: &Form) -> Option<(i128, Form, [i128; 2])> {
        let mut terms = equation.terms.clone();
        terms.sort_by_key(|term| Reverse(term.1.abs()));
        let cuts = (1..terms.len()).filter(|&cut| terms[cut - 1].1.abs() > terms[cut].1.abs());
        let candidates = cuts.map(|cut| {
            let weight = common_factor(&terms[..cut]);
            let digits = Form::new(terms[..cut].iter().map(|&(variable, step)| (variable, step / weight)), 0);
            let [least, greatest] = self.range(&Form { terms: terms[cut..].to_vec(), offset: equation.offset });
            let [first, last] = self.range(&digits);
            (weight, digits, [first.max(-greatest.div_euclid(weight)), last.min((-least).div_euclid(weight))])
        });
        candidates
            .filter(|(.., [first, last])| last - first < FEW_VALUES)
            .min_by_key(|(.., [first, last])| last - first)
    }

    /// Looks for a contradiction among the sums of guards in which one variable after another cancels.
    fn eliminate_all(&self) -> Result<(), Contradiction> {
        let mut guards = self.tightened(self.guards.clone())?;
        loop {
            let pairs = |variable: usize| {
                let count = |sign: i128| guards.iter().filter(|guard| guard.step(variable).signum() == sign).count();
                (count(1) + 1) * (count(-1) + 1)
            };
            let variables = guards.iter().flat_map(|guard| &guard.terms).map(|term| (pairs(term.0), term.0));
            let Some((..=MAX_PAIRS, variable)) = variables.min() else { return Ok(()) };
            let bounding = guards.extract_if(.., |guard| guard.step(variable) != 0).chain(self.bounds(variable));
            let (below, above): (Vec<Form>, Vec<Form>) = bounding.partition(|guard| guard.step(variable) > 0);
            for (low, high) in below.iter().flat_map(|low| above.iter().map(move |high| (low, high))) {
                guards.extend(self.combined([(-high.step(variable), low), (low.step(variable), high)]));
            }
            guards = self.tightened(guards)?;
        }
    }

    /// A variable's range, as guards.
    fn bounds(&self, variable: usize) -> [Form; 2] {
        let [least, greatest] = self.ranges[variable];
        [Form::new([(variable, 1)], -least), Form::new([(variable, -1)], greatest)]
    }

    /// The sum of two multiples, unless that is too large.
    fn combined(&self, parts: [(i128, &Form); 2]) -> Option<Form> {
        let reach = |variable: usize| self.ranges[variable].iter().fold(1, |most, end| end.abs().max(most)) as f64;
        let magnitude = |&(factor, form): &(i128, &Form)| {
            let terms = form.terms.iter().map(|&(variable, step)| step.abs() as f64 * reach(variable));
            factor.abs() as f64 * (form.offset.abs() as f64 + terms.sum::<f64>())
        };
        (parts.iter().map(magnitude).sum::<f64>() < MAX_MAGNITUDE).then(|| Form::sum(&parts, 0))
    }
}

/// The greatest common divisor of the steps, or zero if there are none.
fn common_factor(terms: &[(usize, i128)]) -> i128 {
    fn divisor(a: i128, b: i128) -> i128 {
        if b == 0 { a } else { divisor(b, a % b) }
    }
    terms.iter().fold(0, |factor, term| divisor(term.1.abs(), factor))
}
