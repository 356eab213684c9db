//! Recovers a pendulum's constants from its swing, by differentiating through a Runge-Kutta solver in a `scan`.
//!
//! `cargo run -p einloom --example fit_ode`

use einloom::Result;
use einloom::prelude::*;

#[derive(Clone, Tree)]
struct Pendulum {
    stiffness: Tensor,
    friction: Tensor,
}

impl Pendulum {
    fn new(stiffness: f64, friction: f64) -> Pendulum {
        Pendulum { stiffness: Tensor::scalar(stiffness), friction: Tensor::scalar(friction) }
    }

    /// How fast a state of `[angle, speed]` changes.
    fn slope(&self, state: &Tensor) -> Tensor {
        let (angle, speed) = (state.index(0), state.index(1));
        let acceleration = -(&self.stiffness * angle.sin() + &self.friction * &speed);
        stack([speed, acceleration], 0)
    }

    /// The angle at each of `times` but the first, at which the pendulum is let go.
    fn swing(&self, times: &Tensor) -> Tensor {
        let (_, states) = scan(&Tensor::from([1.0, 0.0]), &times.diff(1, 0), |state, dt| {
            let k1 = self.slope(state);
            let k2 = self.slope(&(state + dt / 2 * &k1));
            let k3 = self.slope(&(state + dt / 2 * &k2));
            let k4 = self.slope(&(state + dt * &k3));
            let next = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4);
            (next.clone(), next)
        });
        states.index(ix![.., 0])
    }
}

fn main() -> Result<()> {
    let times = Tensor::linspace(0.0..=5.0, 51, DType::F64);
    let observed = Pendulum::new(2.0, 0.3).swing(&times);

    let step = jit_mut(|(guess, adam): &mut (Pendulum, Adam), observed: &Tensor| {
        let (error, gradient) = value_and_grad(|p: &Pendulum| (p.swing(&times) - observed).square().mean(..))(guess);
        adam.update(guess, &gradient);
        error
    });
    let guess = Pendulum::new(1.0, 0.0);
    let adam = Adam::new(&guess, 0.05);
    let mut state = (guess, adam);
    for number in 0..=300 {
        let error: f64 = step.call(&mut state, &observed)?.item()?;
        if number % 50 == 0 {
            println!(
                "{number:3}: error {error:.1e}, stiffness {:.4}, friction {:.4}",
                state.0.stiffness, state.0.friction
            );
        }
    }

    let (found, _) = state;
    assert!((found.stiffness.item::<f64>()? - 2.0).abs() < 1e-3);
    assert!((found.friction.item::<f64>()? - 0.3).abs() < 1e-3);
    Ok(())
}

#[test]
fn runs() -> Result<()> {
    main()
}
