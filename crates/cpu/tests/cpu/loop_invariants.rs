//! A loop's turn does nothing that is the same in every turn, nor tests what its counter rules out.

use std::sync::Arc;

use einloom_core::{Array, ArrayType, DType, Scalar};
use einloom_graph::{Binary, Builder, Comparison, Direction, Op, Program, ValueId, interpret};
use einloom_loops::{Node, Processor, Statement};
use einloom_runtime::Executable;

const LEN: usize = 40;

/// A program of a counter, a total and a table.
fn region(body: impl FnOnce(&mut Builder, [ValueId; 3]) -> Vec<ValueId>) -> Program {
    let mut builder = Builder::new();
    let inputs = [&[][..], &[1], &[LEN]].map(|shape| builder.input(ArrayType::new(DType::I32, shape)));
    let outputs = body(&mut builder, inputs);
    builder.finish(&outputs)
}

/// A loop that ends when the counter reaches `limit`, or the total is no longer small.
fn repeat(first: i32, limit: i32, term: impl FnOnce(&mut Builder, [ValueId; 2]) -> ValueId) -> Program {
    let condition = region(|builder, [counter, total, _]| {
        let total = builder.apply(Op::Reshape([].into()), &[total]).unwrap();
        let tests = [(counter, limit), (total, 1 << 20)].map(|(x, n)| with(builder, Op::Compare(Comparison::Lt), x, n));
        vec![builder.apply(Op::Binary(Binary::And), &tests).unwrap()]
    });
    let body = region(|builder, [counter, total, table]| {
        let term = term(builder, [counter, table]);
        let total = builder.apply(Op::Binary(Binary::Add), &[total, term]).unwrap();
        vec![with(builder, Op::Binary(Binary::Add), counter, 1), total, table]
    });
    region(|builder, [_, total, table]| {
        let first = builder.constant(Scalar::new(first));
        let op = Op::While { condition: Arc::new(condition), body: Arc::new(body) };
        builder.apply_many(op, &[first, total, table]).unwrap().to_vec()
    })
}

fn with(builder: &mut Builder, op: Op, x: ValueId, constant: i32) -> ValueId {
    let constant = builder.constant(Scalar::new(constant));
    builder.apply(op, &[x, constant]).unwrap()
}

fn pick(builder: &mut Builder, table: ValueId, at: ValueId) -> ValueId {
    builder.apply(Op::Gather { axes: [0][..].into(), sizes: [1].into() }, &[table, at]).unwrap()
}

/// Checks the results, and gives how many selects and how many points a turn has.
fn turn(program: &Program) -> (usize, usize) {
    let fill = |ty: &ArrayType| Array::from_fn(ty.clone(), |at| Scalar::new(at.iter().sum::<usize>() as i32)).unwrap();
    let arguments = Vec::from_iter(program.input_types().map(fill));
    for (name, backend) in einloom_cpu::backends() {
        let results = Executable::new(program, &[], Some(backend)).unwrap().run(&mut arguments.clone(), 1).unwrap();
        assert_eq!(results, interpret(program, &arguments).unwrap(), "on {name}");
    }
    let routine = einloom_schedule::assignments(program, &[], 0, Processor::default()).unwrap();
    let body = routine.statements.iter().find_map(|statement| statement.bodies().pop()).unwrap();
    body.statements.iter().fold((0, 0), |(selects, points), statement| match statement {
        Statement::Compute(it) => {
            let own = it.nodes.iter().filter(|(node, _)| matches!(node, Node::Select(..))).count();
            (selects + own, points + it.points(it.all_loops()))
        }
        _ => (selects, points),
    })
}

#[test]
fn a_running_sum_of_a_fixed_table_is_taken_once() {
    for limit in [0, 30] {
        let program = repeat(0, limit, |builder, [counter, table]| {
            let (zero, combiner) = (builder.constant(Scalar::new(0)), Program::combiner(Binary::Add, DType::I32));
            let sums =
                builder.apply(Op::Cumulative { axis: 0, direction: Direction::Forward, combiner }, &[table, zero]);
            pick(builder, sums.unwrap(), counter)
        });
        assert!(turn(&program).1 < LEN);
    }
}

#[test]
fn only_a_counter_that_starts_below_zero_is_wrapped_round() {
    let selects = [0, -3].map(|first| {
        let program = repeat(first, 30, |builder, [counter, table]| {
            let is_negative = with(builder, Op::Compare(Comparison::Lt), counter, 0);
            let wrapped = with(builder, Op::Binary(Binary::Add), counter, LEN as i32);
            let at = builder.apply(Op::Select, &[is_negative, wrapped, counter]).unwrap();
            pick(builder, table, at)
        });
        turn(&program).0
    });
    assert_eq!(selects, [0, 1]);
}
