//! `einsum` and `rearrange`. NumPy's own results are in the table of ops.

use einloom::prelude::*;
use einloom::settings::{Device, Settings};
use einloom::{Einsum, Reduction, Stage};
use einloom_testing::Dice;

use crate::checks::*;
use crate::misuse::panics;

const NAMES: [&str; 5] = ["a", "bee", "c", "d2", "e"];

/// An axis of a random spec: its text, its extent, and the position `offset + Σ stride * label` along it.
struct Axis {
    text: String,
    extent: usize,
    strides: Vec<(usize, usize)>,
    offset: isize,
}

fn random_axis(dice: &mut Dice, extents: &[usize], sums: bool) -> Axis {
    let (i, j, stride) = (dice.below(5), dice.below(5), 1 + dice.below(2));
    let (first, second) = (NAMES[i], NAMES[j]);
    let (text, strides, offset) = match dice.below(10) {
        0 => (format!("({first} {second})"), vec![(extents[j], i), (1, j)], 0),
        1 => (stride.to_string(), vec![], stride as isize),
        2 => (format!("{stride}*{first}+1"), vec![(stride, i)], 1),
        3 if sums => (format!("{stride}*{first} + {second}"), vec![(stride, i), (1, j)], 0),
        4 if sums && extents[i] + extents[j] > 3 => {
            (format!("{first}+{second}*{stride}-1"), vec![(1, i), (stride, j)], -1)
        }
        _ => (first.into(), vec![(1, i)], 0),
    };
    let reach: usize = strides.iter().map(|&(stride, label)| stride * (extents[label] - 1)).sum();
    Axis { text, extent: (reach + 1).strict_add_signed(offset + offset.min(0)), strides, offset }
}

/// The row-major position of a point of the labels, unless it lies in padding.
fn cell(term: &[Axis], point: &[usize]) -> Option<usize> {
    term.iter().try_fold(0, |cell, axis| {
        let position: usize = axis.strides.iter().map(|&(stride, label)| stride * point[label]).sum();
        Some(cell * axis.extent + position.checked_add_signed(axis.offset).filter(|&at| at < axis.extent)?)
    })
}

#[test]
fn random_specs_agree_with_a_loop_over_every_label() {
    let mut dice = Dice(0);
    for case in 0..600 {
        let (reduction, fold): (_, fn(f64, f64) -> f64) = match case % 7 {
            0 => (Reduction::Max, f64::max),
            1 => (Reduction::Min, f64::min),
            _ => (Reduction::Sum, |sum, term| sum + term),
        };
        let mut extents = NAMES.map(|_| 1 + dice.below(3));
        let mut terms: Vec<Vec<Axis>> = Vec::new();
        for _ in 0..2 + dice.below(4) {
            let rank = dice.below(4);
            terms.push((0..rank).map(|_| random_axis(&mut dice, &extents, reduction == Reduction::Sum)).collect());
        }
        let (output, inputs) = terms.split_last().unwrap();
        let text = |term: &Vec<Axis>| String::from_iter(term.iter().map(|axis| format!("({})", axis.text)));
        let spec = format!("{} -> {}", Vec::from_iter(inputs.iter().map(text)).join(", "), text(output));
        let spec = spec.replace("((", "(").replace("))", ")");
        let shape = |term: &[Axis]| Shape::from_iter(term.iter().map(|axis| axis.extent));
        let data = inputs.iter().map(|term| (0..shape(term).numel()).map(|_| dice.below(7) as f64 - 3.0).collect());
        let data: Vec<Vec<f64>> = data.collect();

        let mut einsum = Einsum::new(&spec).reduction(reduction);
        for (label, extent) in extents.iter_mut().enumerate() {
            if terms.iter().flatten().flat_map(|axis| &axis.strides).any(|&(_, used)| used == label) {
                einsum = einsum.extent(NAMES[label], *extent);
            } else {
                *extent = 1;
            }
        }
        let mut expected = vec![None; shape(output).numel()];
        for point in Shape::from(extents).indices() {
            let factors = inputs.iter().zip(&data).map(|(term, data)| cell(term, &point).map_or(0.0, |at| data[at]));
            if let (product, Some(at)) = (factors.product(), cell(output, &point)) {
                expected[at] = Some(expected[at].map_or(product, |earlier| fold(earlier, product)));
            }
        }
        let expected = Vec::from_iter(expected.iter().map(|cell| cell.unwrap_or(0.0)));
        let operands = Vec::from_iter(inputs.iter().zip(&data).map(|(t, data)| Tensor::from_slice(shape(t), data)));
        Settings::new().device(if case % 4 == 0 { Device::Cpu } else { Device::Reference }).scope(|| {
            let result = einsum.apply(&operands);
            assert_eq!((result.shape(), elements(&result)), (&shape(output), expected), "{spec}");
        });
    }
}

#[test]
fn ellipses_broadcast_in_either_order() {
    let operands = (counting([1, 2]) + 1, counting([2, 3, 2]));
    check(operands.clone(), |(x, y)| einsum("...i,...i->...", [x, y]), &[2, 8, 14, 20, 26, 32]);
    check(operands, |(x, y)| einsum("...i,...i->...", [y, x]), &[2, 8, 14, 20, 26, 32]);
}

#[test]
fn spaces_mean_nothing_in_a_spec_that_numpy_takes() {
    let same = |spaced: &str, operands: &[&Tensor]| {
        let [found, expected] = [spaced, &spaced.replace(' ', "")].map(|spec| einsum(spec, operands.iter().copied()));
        assert_eq!((found.shape(), elements(&found)), (expected.shape(), elements(&expected)), "{spaced}");
    };
    let (x, y) = (counting([2, 3, 4]), counting([2, 4, 5]));
    assert!(einsum("b c ... hw -> b c ...", [&counting([2, 3, 4, 5, 6])]).has_shape([2, 3, 4]));
    same("b ij, b jk -> b ik", &[&x, &y]);
    same("... ij, ... jk", &[&x, &y]);
    same("... i jk -> kj ...", &[&x]);
    same("i j k", &[&x]);
}

#[test]
fn words_are_labels_where_numpy_would_refuse() {
    let (x, y) = (counting([2, 3, 4]), counting([2, 4, 5]));
    let product = einsum("batch row inner, batch inner column -> batch row column", [&x, &y]);
    assert_close(&product, &elements(&x.matmul(&y)));
    assert!(einsum("b ij, b jk -> ij jk", [&x.sum(2), &y.sum(1)]).has_shape([3, 5]));
    assert!(einsum("... time dim -> ... dim", [&x]).has_shape([2, 4]));
    assert!(einsum("... (ab) cd -> ... cd", [&counting([1, 2, 3, 4])]).has_shape([1, 2, 4]));
}

#[test]
fn named_rows_are_told_apart_by_other_operands() {
    let (x, keys, bias) = (counting([2, 3, 4, 5]), counting([4, 5]), counting([6, 1]));
    let named = einsum("..batch.. ..in.., ..in.., ..out.. -> ..out.. (..batch..)", [&x, &keys, &bias]);
    assert!(named.has_shape([6, 1, 6]));
    assert_close(&named, &elements(&einsum("abij,ij,op->opab", [&x, &keys, &bias])));
    assert_close(&einsum("..side....side..->", [&counting([2, 3, 2, 3])]), &[105]);
}

#[test]
fn empty_labels_reduce_to_the_neutral_element() {
    let empty = counting([2, 0]);
    assert_close(&einsum("ij,kj->ik", [&empty, &empty]), &[0; 4]);
    assert!(einsum("ij->jji", [&empty]).has_shape([0, 0, 2]));
    assert_close(&empty.reduce_by("i j -> i", Reduction::Prod, &[]), &[1, 1]);
    assert_close(&empty.reduce_by("i j -> i", Reduction::Mean, &[]), &[NAN, NAN]);
}

#[test]
fn operands_promote_in_any_order() {
    let [unsigned, signed, float] = [DType::U64, DType::I32, DType::F16].map(|dtype| Tensor::ones([2], dtype));
    assert_eq!(einsum("i,i,i", [&unsigned, &signed, &float]).dtype(), DType::F16);
    panics("einsum: no integer dtype holds both", || einsum("i,i", [&unsigned, &signed]));
}

#[test]
fn narrow_values_that_meet_in_the_result_do_not_drift() {
    assert_close(&einsum("i k -> i+k", [&Tensor::ones([260, 260], DType::BF16)]).max(0), &[260]);
}

#[test]
fn padding_never_wins_a_maximum() {
    let pool = Einsum::new("o+k-1 -> o").extent("k", 3).reduction(Reduction::Max);
    check(floats([-4., -5., -9.]), |x| pool.apply([x]), &[-4, -4, -5]);
}

#[test]
fn a_chain_is_multiplied_in_the_cheapest_order() {
    let order = |spec: &str, extents: &[usize]| {
        let matrices = Vec::from_iter(extents.windows(2).map(|shape| Tensor::zeros(shape, DType::F32)));
        Einsum::new(spec).order(&matrices).unwrap()
    };
    assert_eq!(order("ab,bc,cd->ad", &[1, 99, 99, 99]), [[0, 1], [3, 2]]);
    assert_eq!(order("ab,bc,cd->ad", &[99, 99, 99, 1]), [[1, 2], [0, 3]]);
    // (A (B C)) ((D E) F) takes 15,125 multiplications, and no other order as few.
    let six = order("ab,bc,cd,de,ef,fg->ag", &[30, 35, 15, 5, 10, 20, 25]);
    assert_eq!(six, [[1, 2], [0, 6], [3, 4], [8, 5], [7, 9]]);

    // Past the operands for which every order is weighed, a vector still goes through the matrices one by one.
    let spec = "ab,bc,cd,de,ef,fg,gh,hi,ij,jk->ak";
    let long = order(spec, &[9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 1]);
    assert_eq!(long, Vec::from_iter((0..9).map(|step| [8 - step, 9 + step])));
    let shear = Tensor::from_slice([2, 2], &[1, 1, 0, 1]);
    assert_close(&einsum(spec, [&shear; 10]), &[1, 10, 0, 1]);
}

#[test]
fn products_of_two_are_the_primitives_of_matmul_and_conv() {
    let graph = |function: fn(&(Tensor, Tensor)) -> Tensor, operands: &(Tensor, Tensor)| {
        jit(function).describe(operands, Stage::Graph).unwrap()
    };
    let matrices = (counting([4, 2, 3]), counting([4, 3, 5]));
    assert_eq!(graph(|(x, y)| einsum("bij,bjk->bik", [x, y]), &matrices), graph(|(x, y)| x.matmul(y), &matrices));
    let images = (counting([2, 3, 9, 9]), counting([4, 3, 3, 3]));
    assert_eq!(
        graph(|(x, w)| einsum("b c 2*y+i 2*x+j, f c i j -> b f y x", [x, w]), &images),
        graph(|(x, w)| x.conv(w, &ConvOptions::new().stride(2)), &images)
    );
    let depthwise = graph(|(x, w)| einsum("f c i j, b y+i-1 x+j-1 c -> b y x c f", [w, &x.transpose(1, 3)]), &images);
    assert!(depthwise.contains("convolution") && !depthwise.contains("gather"), "{depthwise}");
}

#[test]
fn rearranging_is_a_view_where_it_can_be() {
    let x = counting([2, 6]);
    let heads = x.rearrange("time (head d) -> head time 1 d", &[("d", 2)]);
    assert!(heads.has_shape([3, 2, 1, 2]) && heads.is_evaluated());
    assert_eq!(heads.storage_slice::<f32>().unwrap().as_ptr(), x.as_slice().unwrap().as_ptr());
}

#[test]
fn errors_point_at_their_place() {
    let (x, y) = (counting([2, 3]), counting([4, 5]));
    let refuses = |einsum: Einsum, operands: &[&Tensor], cause: &str, marks: &str| {
        let message = einsum.try_apply(operands.iter().copied()).unwrap_err().to_string();
        assert!(message.contains(cause) && message.ends_with(&format!("\n  {marks}")), "{message}");
    };
    let new = Einsum::new;
    refuses(new("ij,jk->ik"), &[&x, &y], "`j` is 3 elsewhere, but 4 in axis 0 of (4, 5)\n  ij,jk->ik", "   ^");
    refuses(new("ij,jk"), &[&x], "has 2 operands, but 1 were given", "^^^^^");
    refuses(new("rows->"), &[&x], "names 4 axes, but the operand is (2, 3) (each letter is a label", "^^^^");
    refuses(new("αβ->β?"), &[&x], "expected a label or a number", "     ^");
    refuses(new("i (j k -> i"), &[&x], "never closed", "  ^");
    refuses(new("i (j k) -> i"), &[&x], "the extent of `j` cannot be inferred", "   ^");
    refuses(new("i (j 2) -> i"), &[&x], "axis 1 of (2, 3) does not split into (1, 2)", "  ^^^^^");
    refuses(new("i 3 -> i"), &[&x], "reaches position 3, which is outside axis 1", "  ^");
    refuses(new("i o+k, j k -> o"), &[&x, &y], "reaches position 4", "  ^^^");
    refuses(new("..a.. ..b.. ->"), &[&x], "no other operand shows how many axes", "^^^^^");
    refuses(new("ij->ik"), &[&x], "the extent of `k` cannot be inferred", "     ^");
    refuses(new("ii"), &[&counting([1, 3])], "`i` is 3 elsewhere, but 1", "^");
    refuses(new("ij->i").reduction(Reduction::Max), &[&counting([2, 0])], "`j` is empty", " ^");
    refuses(new("i j-1 -> i").reduction(Reduction::Mean), &[&x], "cannot leave out padding", "  ^^^");
    refuses(new("... ijk -> ..."), &[&x], "names 3 axes", "^^^^^^^");
    assert!(einsum("... (ij) -> ...", [&x]).has_shape([2]) && einsum("... j -> ...", [&x]).has_shape([2]));
    panics("einsum: expected a label", || einsum("i+", [&x]));
    panics("rearrange: `j` is missing from the result", || x.rearrange("i j -> i", &[]));
    panics("rearrange: an extent is given for `k`", || x.rearrange("i j -> j i", &[("k", 2)]));
}

#[test]
fn specs_past_the_limits_are_refused() {
    let one = Tensor::scalar(1);
    let refusal = |spec: &str, count| Einsum::new(spec).try_apply(vec![&one; count]).unwrap_err().to_string();
    assert_eq!(refusal(&" ".repeat(4097), 1), "a spec of 4097 bytes is past the limit of 4096");
    assert!(refusal(&",".repeat(64), 65).contains("at most 64 operands"));
    assert!(refusal(&format!("->({})", "2 ".repeat(129)), 1).contains("at most 128 labels"));
    assert!(refusal(&format!("->{}", "()".repeat(65)), 1).contains("past the limit of 64"));
    assert!(refusal("->(4294967295 4294967295 4294967295)", 1).contains("too many elements"));
    assert!(refusal("->4294967296", 1).contains("less than 2^32"));
    assert_close(&einsum(&",".repeat(63), [&one; 64]), &[1]);
}

#[test]
fn no_mutation_of_a_spec_panics() {
    let specs =
        ["...ij,jk->...ik", "b c 2*o+k-1, c k -> b o", "..a.. ..b.., ..b.. -> (..a..) 1", "(i 2) j j, j 0 -> i+j j j"];
    let pieces = Vec::from_iter("i|j|k| |,|->|-|+|*|(|)|...|..|.|0|1|2|4294967295|é|\n|..a..|()".split('|'));
    let operands = [[counting([2, 3, 3]), counting([3, 3])], [counting([2, 1, 0]), counting([1, 0])]];
    let reductions = [Reduction::Sum, Reduction::Sum, Reduction::Mean, Reduction::Max];
    let (mut dice, mut accepted) = (Dice(1), 0);
    for _ in 0..15_000 {
        let mut spec = Vec::from_iter(specs[dice.below(specs.len())].chars());
        for _ in 0..1 + dice.below(3) {
            let at = dice.below(spec.len());
            let piece = pieces.get(dice.below(pieces.len() + 5)).unwrap_or(&"");
            spec.splice(at..at + dice.below(2), piece.chars());
        }
        let einsum = Einsum::new(&String::from_iter(spec)).reduction(reductions[dice.below(4)]);
        accepted += usize::from(einsum.try_apply(&operands[dice.below(2)]).is_ok());
    }
    assert!(accepted > 500, "only {accepted} specs got past the checks");
}
