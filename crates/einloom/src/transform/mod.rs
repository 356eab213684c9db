//! Transforms: each traces a closure to a program, and gives back a function made from that.

mod along;
mod associative;
mod branches;
mod grad;
mod jacobian;
mod jit;
mod loops;
mod products;
mod rules;
mod traced;
mod vmap;

pub use along::Along;
pub use associative::associative_scan;
pub use branches::{cond, switch};
pub use grad::{grad, stop_gradient, value_and_grad, value_and_grad_mut};
pub use jacobian::{hessian, jacobian, jacobian_forward};
pub use jit::{Jit, JitLayers, JitMut, Precompiled, PrecompiledMut, jit, jit_layers, jit_mut};
pub use loops::{for_loop, scan, scan_reverse, unfold, while_loop};
pub use products::{jvp, vjp};
pub use rules::{checkpoint, custom_jvp, custom_vjp};
pub use vmap::{vmap, vmap_along};
