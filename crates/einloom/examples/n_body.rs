//! A cluster of stars under gravity. Only the energy is written down: the forces are its gradient.
//!
//! `cargo run -p einloom --example n_body`

use einloom::Result;
use einloom::prelude::*;

const STARS: usize = 128;
const MASS: f64 = 1.0 / STARS as f64;
/// Keeps the pull between close stars finite.
const SOFTENING: f64 = 0.1;
const DT: f64 = 0.005;

/// Both are `(stars, 3)`.
#[derive(Clone, Tree)]
struct Cluster {
    positions: Tensor,
    velocities: Tensor,
}

fn potential(positions: &Tensor) -> Tensor {
    let offsets = positions.index(ix![.., None]) - positions;
    let nearness = (offsets.square().sum(-1) + SOFTENING * SOFTENING).rsqrt();
    -MASS * MASS * nearness.triu(1).sum(..)
}

impl Cluster {
    fn energy(&self) -> Tensor {
        0.5 * MASS * self.velocities.square().sum(..) + potential(&self.positions)
    }

    /// One step of the leapfrog method: drift, kick, drift.
    fn advanced(&self) -> Cluster {
        let midway = &self.positions + 0.5 * DT * &self.velocities;
        let velocities = &self.velocities - DT / MASS * grad(potential)(&midway);
        Cluster { positions: midway + 0.5 * DT * &velocities, velocities }
    }
}

fn main() -> Result<()> {
    let [positions, velocities] = Key::new(0).split().map(|key| key.normal([STARS, 3], DType::F64));
    let mut cluster = Cluster { positions, velocities: 0.1 * velocities };
    let (energy, drift) = (cluster.energy().item::<f64>()?, cluster.velocities.mean(0));

    // A hundred steps run as one compiled loop.
    let advance = jit(|cluster: &Cluster| for_loop(0..100, cluster, |_, cluster| cluster.advanced()));
    for _ in 0..8 {
        cluster = advance.call(&cluster)?;
        println!("radius {:.3}, energy {:.6}", cluster.positions.norm(-1).mean(..), cluster.energy());
    }

    // The cluster has fallen in on itself, but kept its energy and its momentum.
    assert!(potential(&cluster.positions).item::<f64>()? < 1.5 * energy);
    assert!((cluster.energy().item::<f64>()? / energy - 1.0).abs() < 1e-3);
    assert!((cluster.velocities.mean(0) - drift).norm(..).item::<f64>()? < 1e-12);
    Ok(())
}

#[test]
fn runs() -> Result<()> {
    main()
}
