//! The primitives that fold axes or windows with a combiner.

use std::borrow::Cow;

use einloom_core::{Array, ArrayType, Axes, DType, Layout, Scalar, Shape};

use super::elements::{Writer, collect, convert, positions, read, walk, zeros};
use super::elementwise::ScalarRegion;
use super::{Allocated, views};
use crate::{Binary, Direction, Program, WindowAxis, carrier, scalar, widened};

/// Float sums and products are taken in runs of this many elements, and the runs are joined in double precision. A short
/// fold is thus the plain sequential one, and a long one does not drift.
const RUN: usize = 64;

/// A fold in progress.
enum Fold<'a> {
    InOrder { combiner: ScalarRegion<'a>, state: Vec<Scalar> },
    InRuns { function: Binary, dtype: DType, earlier: Option<Scalar>, run: Scalar, len: usize },
}

impl<'a> Fold<'a> {
    fn new(combiner: &'a Program, initial: &[Scalar]) -> Fold<'a> {
        let dtype = initial[0].dtype();
        match combiner.as_binary() {
            Some(function @ (Binary::Add | Binary::Mul)) if dtype.real().is_float() => {
                Fold::InRuns { function, dtype, earlier: None, run: initial[0].convert(dtype.accumulator()), len: 0 }
            }
            _ => {
                let state = initial.iter().zip(combiner.input_types()).map(|(value, ty)| as_dtype(*value, ty.dtype));
                Fold::InOrder { state: state.collect(), combiner: ScalarRegion::new(combiner) }
            }
        }
    }

    /// Takes in one element of each operand.
    fn push(&mut self, mut elements: impl Iterator<Item = Scalar>) {
        match self {
            Fold::InOrder { combiner, state } => {
                let elements = elements.zip(&*state).map(|(element, carried)| as_dtype(element, carried.dtype()));
                let combined = combiner.call(state.iter().copied().chain(elements));
                state.iter_mut().enumerate().for_each(|(which, value)| *value = combined.output(which));
            }
            Fold::InRuns { function, earlier, run, len, .. } => {
                let element = elements.next().expect("there is one operand").convert(run.dtype());
                if *len == RUN {
                    (*earlier, *run, *len) = (Some(join(*function, *earlier, *run)), element, 1);
                } else {
                    (*run, *len) = (scalar::binary(*function, *run, element), *len + 1);
                }
            }
        }
    }

    fn write(&self, writers: &mut [Writer], position: usize) {
        match *self {
            Fold::InOrder { ref state, .. } => {
                for (writer, &value) in writers.iter_mut().zip(state) {
                    writer.set(position, as_dtype(value, writer.dtype()));
                }
            }
            Fold::InRuns { function, dtype, earlier, run, .. } => {
                writers[0].set(position, join(function, earlier, run).convert(dtype));
            }
        }
    }
}

fn as_dtype(value: Scalar, dtype: DType) -> Scalar {
    if value.dtype() == dtype { value } else { value.convert(dtype) }
}

/// The combiner in the dtypes that a fold of so many terms carries.
fn carrying(combiner: &Program, terms: usize) -> Cow<'_, Program> {
    let wider = combiner.as_binary().is_none().then(|| widened(combiner, terms, |dtype| carrier(dtype, terms)));
    wider.flatten().map_or(Cow::Borrowed(combiner), Cow::Owned)
}

fn join(function: Binary, earlier: Option<Scalar>, run: Scalar) -> Scalar {
    let run = run.convert(if run.dtype().is_complex() { DType::C128 } else { DType::F64 });
    earlier.map_or(run, |earlier| scalar::binary(function, earlier, run))
}

fn arrays_and_initial(operands: &[Array]) -> (&[Array], Vec<Scalar>) {
    let (arrays, initial) = operands.split_at(operands.len() / 2);
    (arrays, initial.iter().map(|scalar| scalar.get(&[])).collect())
}

pub(super) fn reduce(
    operands: &[Array],
    axes: &[usize],
    combiner: &Program,
    types: &[ArrayType],
) -> Allocated<Vec<Array>> {
    let (arrays, initial) = arrays_and_initial(operands);
    let shape = arrays[0].shape();
    let (folded, kept): (Vec<_>, Vec<_>) = (0..shape.rank()).partition(|axis| axes.contains(axis));
    let len: usize = folded.iter().map(|&axis| shape[axis]).product();
    let combiner = &carrying(combiner, len);
    let lines: Vec<_> = arrays.iter().map(|array| views::transpose(array, &[&kept[..], &folded].concat())).collect();
    let mut walks: Vec<_> = lines.iter().map(walk).collect();
    let mut results = types.iter().map(zeros).collect::<Allocated<Vec<_>>>()?;
    let mut writers = Writer::all(&mut results)?;
    for position in 0..types[0].shape.numel() {
        let mut fold = Fold::new(combiner, &initial);
        (0..len).for_each(|_| fold.push(walks.iter_mut().filter_map(Iterator::next)));
        fold.write(&mut writers, position);
    }
    Ok(results)
}

pub(super) fn cumulative(
    operands: &[Array],
    axis: usize,
    direction: Direction,
    combiner: &Program,
) -> Allocated<Vec<Array>> {
    let (arrays, initial) = arrays_and_initial(operands);
    let last = arrays[0].shape().rank() - 1;
    let combiner = &carrying(combiner, arrays[0].shape()[axis]);
    let as_lines = |array: &Array| match direction {
        Direction::Forward => views::swap(array, axis, last),
        Direction::Backward => views::reverse(&views::swap(array, axis, last), &[last]),
    };
    let lines: Vec<_> = arrays.iter().map(as_lines).collect();
    let mut walks: Vec<_> = lines.iter().map(walk).collect();
    let mut results = arrays.iter().map(|array| zeros(array.ty())).collect::<Allocated<Vec<_>>>()?;
    let (shape, layout) = (lines[0].shape(), as_lines(&results[0]).layout().clone());
    let (mut writers, mut fold) = (Writer::all(&mut results)?, Fold::new(combiner, &initial));
    for (count, position) in positions(shape, &layout).enumerate() {
        if count.is_multiple_of(shape[last]) {
            fold = Fold::new(combiner, &initial);
        }
        fold.push(walks.iter_mut().filter_map(Iterator::next));
        fold.write(&mut writers, position);
    }
    Ok(results)
}

pub(super) fn reduce_window(
    operands: &[Array],
    window: &[WindowAxis],
    combiner: &Program,
    types: &[ArrayType],
) -> Allocated<Vec<Array>> {
    let (arrays, initial) = arrays_and_initial(operands);
    let combiner = &carrying(combiner, window.iter().fold(1, |cells, axis| axis.size.saturating_mul(cells)));
    let mut results = types.iter().map(zeros).collect::<Allocated<Vec<_>>>()?;
    let mut writers = Writer::all(&mut results)?;
    for (position, at) in types[0].shape.indices().enumerate() {
        let mut fold = Fold::new(combiner, &initial);
        for source in sources(window, &at, arrays[0].shape()) {
            match source {
                Some(index) => fold.push(arrays.iter().map(|array| element(array, &index))),
                None => fold.push(initial.iter().copied()),
            }
        }
        fold.write(&mut writers, position);
    }
    Ok(results)
}

pub(super) fn select_and_gather(
    x: &Array,
    values: &Array,
    window: &[WindowAxis],
    select: &Program,
    ty: &ArrayType,
) -> Allocated {
    let picks = picks(x, window, select, &ty.shape);
    collect(ty, picks.map(|pick| pick.map_or(Scalar::zero(ty.dtype), |index| element(values, &index))))
}

pub(super) fn select_and_scatter(
    x: &Array,
    source: &Array,
    initial: Scalar,
    window: &[WindowAxis],
    select: &Program,
    combiner: &Program,
) -> Allocated {
    let wide = source.dtype().accumulator();
    if wide != source.dtype() && combiner.as_binary() == Some(Binary::Add) {
        let (terms, add) = (convert(source, wide)?, Program::combiner(Binary::Add, wide));
        return convert(&select_and_scatter(x, &terms, initial.convert(wide), window, select, &add)?, source.dtype());
    }
    let mut result = collect(&x.ty().with_dtype(source.dtype()), std::iter::repeat(initial))?;
    let (mut writer, mut combiner) = (Writer::new(&mut result)?, ScalarRegion::new(combiner));
    let layout = Layout::row_major(x.shape());
    for (pick, value) in picks(x, window, select, source.shape()).zip(walk(source)) {
        if let Some(position) = pick.map(|index| layout.position(&index)) {
            writer.set(position, combiner.call([writer.get(position), value]).output(0));
        }
    }
    Ok(result)
}

/// The index that `select` picks in each window.
fn picks(x: &Array, window: &[WindowAxis], select: &Program, windows: &Shape) -> impl Iterator<Item = Option<Axes>> {
    let mut select = ScalarRegion::new(select);
    windows.indices().map(move |at| {
        let keep = |picked: Axes, next: Axes| match select.holds([element(x, &picked), element(x, &next)]) {
            true => picked,
            false => next,
        };
        sources(window, &at, x.shape()).flatten().reduce(keep)
    })
}

/// The index that each cell of the window at `at` reads, in row-major order: `None` in padding and holes.
fn sources(window: &[WindowAxis], at: &[usize], shape: &Shape) -> impl Iterator<Item = Option<Axes>> {
    let cells = window.iter().map(|axis| axis.size).collect::<Shape>().indices();
    cells.map(|cell| (0..window.len()).map(|axis| window[axis].source(at[axis], cell[axis], shape[axis])).collect())
}

fn element(array: &Array, index: &[usize]) -> Scalar {
    read(array, array.layout().position(index))
}
