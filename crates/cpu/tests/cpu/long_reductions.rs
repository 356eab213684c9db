//! A reduction is right however often it is cut into chunks.

use einloom_core::{Array, Axes};
use einloom_graph::{Builder, Dot, Op, interpret};
use einloom_runtime::Executable;

use crate::guarded::{Guarded, MACHINES, Side};

/// When chunks are cut again, the parts of a short last one may have no terms. They must still store their zeros.
#[test]
fn a_chunk_without_terms_adds_nothing() {
    for terms in 296..304 {
        let mut arguments = [[12, terms], [terms, 302]].map(|shape @ [rows, columns]| {
            Array::from_slice(shape, &Vec::from_iter((0..rows * columns).map(|at| (at % 7) as f64 - 3.0))).unwrap()
        });
        let mut builder = Builder::new();
        let factors = arguments.each_ref().map(|factor| builder.input(factor.ty().clone()));
        let dot = Dot { batch: Axes::new(), contracted: [(1, 0)].into_iter().collect(), ..Dot::default() };
        let product = builder.apply(Op::Dot(dot), &factors).unwrap();
        let program = builder.finish(&[product]);
        let expected = interpret(&program, &arguments).unwrap();
        for (name, inner) in einloom_cpu::backends() {
            let backend =
                Guarded { inner, side: Side::End, is_cramped: true, machine: Some(MACHINES[1]), seed: terms as u64 };
            let found = Executable::new(&program, &[], Some(&backend)).unwrap().run(&mut arguments, 1).unwrap();
            assert!(found == expected, "{terms} terms on {name}");
        }
    }
}
