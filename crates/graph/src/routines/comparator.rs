//! A sort's region as the order that its routine asks for.

use einloom_core::{DType, Kind, Scalar};
use einloom_routines::{Comparator, Order};

use crate::interpreter::elementwise::ScalarRegion;
use crate::{Comparison, Op, Program, Region, ValueId};

pub(super) struct RegionComparator {
    less: Region,
    keys: Option<Keys>,
    /// That of each operand.
    dtypes: Vec<DType>,
}

impl RegionComparator {
    pub fn new(less: &Region) -> RegionComparator {
        let dtypes = less.input_types().step_by(2).map(|ty| ty.dtype).collect();
        RegionComparator { less: less.clone(), keys: Keys::find(less), dtypes }
    }
}

impl Comparator for RegionComparator {
    fn order<'a>(&'a self, line: &'a [&'a [u8]]) -> Order<'a> {
        let arguments = move |positions: [usize; 2]| {
            self.dtypes.iter().zip(line).flat_map(move |(&dtype, bytes)| {
                positions.map(|at| Scalar::from_bytes(dtype, &bytes[at * dtype.size()..][..dtype.size()]))
            })
        };
        let mut less = ScalarRegion::new(&self.less);
        match &self.keys {
            Some(keys) => Order::Ranks(Box::new(move |at| keys.ranks(less.call(arguments([at, at]))))),
            None => Order::Less(Box::new(move |left, right| less.holds(arguments([left, right])))),
        }
    }
}

/// A comparator of the form `f(left) < g(right)`, or `>`. It need only run once for each element, not for each pair.
struct Keys {
    values: [ValueId; 2],
    descending: bool,
}

impl Keys {
    fn find(less: &Program) -> Option<Keys> {
        const LEFT: u8 = 1;
        const RIGHT: u8 = 2;
        let mut sides = vec![0; less.value_count()];
        for pair in less.inputs().chunks_exact(2) {
            (sides[pair[0].index()], sides[pair[1].index()]) = (LEFT, RIGHT);
        }
        for step in less.instructions() {
            sides[step.results[0].index()] =
                step.operands.iter().fold(0, |seen, operand| seen | sides[operand.index()]);
        }
        let last = less.instructions().iter().rfind(|step| step.results[..] == *less.outputs())?;
        let (Op::Compare(comparison @ (Comparison::Lt | Comparison::Gt)), &[x, y]) = (&last.op, &last.operands[..])
        else {
            return None;
        };
        match (sides[x.index()], sides[y.index()]) {
            _ if less.ty(x).dtype.is_complex() => None,
            (LEFT, RIGHT) => Some(Keys { values: [x, y], descending: *comparison == Comparison::Gt }),
            (RIGHT, LEFT) => Some(Keys { values: [y, x], descending: *comparison == Comparison::Lt }),
            _ => None,
        }
    }

    /// Integers that compare by `<` as the keys do in a comparator that has just run. A NaN is less than nothing, and
    /// nothing is less than it.
    fn ranks(&self, less: &ScalarRegion) -> [u64; 2] {
        let [left, right] =
            self.values.map(|value| rank(less.value(value)).map(|rank| if self.descending { !rank } else { rank }));
        [left.unwrap_or(u64::MAX), right.unwrap_or(0)]
    }
}

fn rank(key: Scalar) -> Option<u64> {
    const MIDDLE: u64 = 1 << 63;
    match key.dtype().kind() {
        Kind::Float => {
            let (key, magnitude) = (key.to_f64(), key.to_f64().abs().to_bits());
            (!key.is_nan()).then_some(if key < 0.0 { MIDDLE - magnitude } else { MIDDLE + magnitude })
        }
        Kind::Signed => Some(key.to_integer() as u64 ^ MIDDLE),
        _ => Some(key.bits() as u64),
    }
}
