//! Calls a function that JAX exported, and then differentiates it and maps it, like any other.
//!
//! `cargo run -p einloom --example jax_export`
//!
//! `export.py` wrote `score.mlir`, and printed the expected numbers.

use einloom::Result;
use einloom::prelude::*;
use einloom::stablehlo::Function;

fn main() -> Result<()> {
    // `Function::load` reads a file at run time instead.
    let imported = Function::parse(include_str!("score.mlir"))?;
    let weight = Tensor::from([[0.5f32, -1.0, 0.25], [1.5, 0.0, -0.5]]);
    let x = Tensor::from([1f32, 2.0, 4.0]);
    let results = imported.call([&weight, &x])?;
    compare("value", &results[0], Tensor::scalar(0.38710365f32))?;

    // Within a transform a call only checks its arguments' types, and these have just passed.
    let score = |x: &Tensor| imported.call([&weight, x]).expect("the types fit").remove(0);
    compare("gradient", &grad(score)(&x), Tensor::from([-1.1979082f32, 0.5989541, 0.14973852]))?;
    compare(
        "at each unit vector",
        &vmap(score)(&Tensor::eye(3, DType::F32)),
        Tensor::from([0.79199994f32, 0.4574411, 0.25180674]),
    )
}

fn compare(name: &str, found: &Tensor, from_jax: Tensor) -> Result<()> {
    println!("{name}: {found}");
    assert!((found - from_jax).norm(..).item::<f32>()? < 1e-6);
    Ok(())
}

#[test]
fn runs() -> Result<()> {
    main()
}
