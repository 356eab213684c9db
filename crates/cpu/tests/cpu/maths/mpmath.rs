//! The `f64` functions keep their bounds against mpmath, whose values `scripts/maths_reference.py` writes to the file
//! that `EINLOOM_TEST_REFERENCE` names.

use einloom_core::DType;
use einloom_graph::Op;

use super::{BINARY_BOUNDS, BOUNDS, ZETA_BOUNDS, array, doubles, error, run};

#[test]
#[ignore = "needs mpmath's values"]
fn f64_functions_keep_their_bounds_against_mpmath() {
    let table = std::fs::read_to_string(std::env::var("EINLOOM_TEST_REFERENCE").unwrap()).unwrap();
    let unary = BOUNDS.iter().filter(|row| row.1 >= 1.0).map(|&(function, bound)| (Op::Unary(function), bound));
    let binary = BINARY_BOUNDS.into_iter().chain(ZETA_BOUNDS).map(|(function, bound)| (Op::Binary(function), bound));
    let mut broken = Vec::new();
    for (op, bound) in unary.chain(binary) {
        let lines = table.lines().filter_map(|line| line.strip_prefix(op.name())?.strip_prefix(' '));
        let rows = Vec::from_iter(lines.map(|line| Vec::from_iter(line.split(' ').map(|x| x.parse::<f64>().unwrap()))));
        let arity = rows[0].len() - 2;
        let column = |at: usize| array(DType::F64, &Vec::from_iter(rows.iter().map(|row| row[at])));
        let results = run(op.clone(), &Vec::from_iter((0..arity).map(column)));
        let errors = results.iter().flat_map(|(_, results)| rows.iter().zip(doubles(results))).map(|(row, found)| {
            let (nearest, rest) = (row[arity], row[arity + 1]);
            ((error(DType::F64, found, nearest).copysign(found - nearest) - rest).abs(), &row[..arity])
        });
        let (error, operands) = errors.max_by(|one, other| one.0.total_cmp(&other.0)).unwrap();
        println!("{}: {error:.3} at {operands:?}, of {} points", op.name(), rows.len());
        broken.extend((error > bound).then_some(op));
    }
    assert_eq!(broken, []);
}
