//! Newton's method, with the exact gradient and Hessian, finds the floor of Rosenbrock's valley.
//!
//! `cargo run -p einloom --example newton`

use einloom::Result;
use einloom::linalg::solve;
use einloom::prelude::*;

/// Its minimum is zero, where every coordinate is one.
fn rosenbrock(x: &Tensor) -> Tensor {
    let (earlier, later) = (x.index(..-1), x.index(1..));
    (100.0 * (later - earlier.square()).square() + (1.0 - earlier).square()).sum(..)
}

fn main() -> Result<()> {
    let step = jit(|x: &Tensor| x - solve(&hessian(rosenbrock)(x), &grad(rosenbrock)(x)));

    let mut x = Tensor::from([-1.2, 1.0]);
    for iteration in 1..=20 {
        x = step.call(&x)?;
        let height: f64 = rosenbrock(&x).item()?;
        println!("{iteration:2}: {height:8.1e} at {x:.6}");
        if height < 1e-20 {
            break;
        }
    }
    assert!((x - 1.0).norm(..).item::<f64>()? < 1e-9);
    Ok(())
}

#[test]
fn runs() -> Result<()> {
    main()
}
