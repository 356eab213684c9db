//! Builds a routine by hand, prints it, and runs it: a batch of rows goes through a layer, and a running total grows.
//!
//! `cargo run -p einloom --example assignments`

use einloom::assignments::{Array, Binary, Bindings, Fetch, Loop, Statement, Symbol};
use einloom::{DType, Result, Stage, Tensor};

fn main() -> Result<()> {
    let data = Array::new("data", DType::F32, [3, 2, 4]);
    let weight = Array::new("weight", DType::F32, [4, 8]);
    let total = Array::new("total", DType::F32, [8]);
    let x = Array::local("x", DType::F32, [2, 4]);
    let y = Array::local("y", DType::F32, [2, 8]);

    // Symbols are set at each run: which batch to take, and how many of its rows count.
    let (batch, rows) = (Symbol::up_to("batch", 2), Symbol::up_to("rows", 2));
    let (i, j, k, row) = (Loop::new("i", 2), Loop::new("j", 8), Loop::new("k", 4), Loop::new("row", rows));
    let statement = Statement::block(
        "layer",
        [
            x.fetch(Fetch::slice(&data, batch)),
            y.accumulate((i, j), Binary::Add, x.at((i, k)) * weight.at((k, j))).initialize_neutral(),
            total.accumulate(j, Binary::Add, y.at((row, j)).binary(Binary::Max, 0)),
        ],
    );

    let routine = statement.compile()?;
    println!("{routine}\n{}\n", statement.to_sexp());
    println!("needs {:?}\n", Vec::from_iter(statement.recurrent_nodes().iter().map(Array::label)));
    println!("{}", routine.describe(Stage::Assignments)?);

    let mut bindings = Bindings::new();
    bindings.set(&data, Tensor::arange(24, DType::F32).reshape([3, 2, 4]));
    bindings.set(&weight, Tensor::arange(32, DType::F32).reshape([4, 8]) - 18);
    bindings.set(&total, Tensor::zeros([8], DType::F32));
    for (position, count) in [(0, 2), (1, 2), (2, 1)] {
        routine.run(bindings.set_symbol(batch, position).set_symbol(rows, count))?;
        println!("after batch {position}: {}", bindings[&total]);
    }

    // The runs have taken the first five rows.
    let taken = bindings[&data].reshape([6, 4]).index(..5);
    assert_eq!(bindings[&total].to_vec::<f32>()?, taken.matmul(&bindings[&weight]).relu().sum(0).to_vec::<f32>()?);
    Ok(())
}

#[test]
fn runs() -> Result<()> {
    main()
}
