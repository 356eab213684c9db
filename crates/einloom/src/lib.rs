//! A tensor library with its own array compiler: write array maths, differentiate it, and run it on generated code.
//!
//! ```
//! use einloom::prelude::*;
//!
//! #[derive(Clone, Tree)]
//! struct Mlp { hidden: Linear, output: Linear }
//!
//! impl Mlp {
//!     fn forward(&self, x: &Tensor) -> Tensor {
//!         self.output.forward(&self.hidden.forward(x).relu())
//!     }
//! }
//!
//! let [first, second] = Key::new(0).split();
//! let model = Mlp { hidden: Linear::new(&first, 2, 8), output: Linear::new(&second, 8, 2) };
//! let adam = Adam::new(&model, 0.1);
//! let mut state = (model, adam);
//! let xor = (Tensor::from_slice([4, 2], &[0f32, 0., 0., 1., 1., 0., 1., 1.]), Tensor::from([0, 1, 1, 0]));
//! let batches = vec![xor; 50];
//!
//! // Forward pass, backward pass and update compile into one program that works in place.
//! let step = jit_mut(|(model, adam): &mut (Mlp, Adam), (x, labels): &(Tensor, Tensor)| {
//!     let (loss, gradients) = value_and_grad(|m: &Mlp| cross_entropy(&m.forward(x), labels))(model);
//!     adam.update(model, &gradients);
//!     loss
//! });
//! for batch in batches {
//!     let loss: f32 = step.call(&mut state, &batch)?.item()?;
//!     println!("{loss}");
//! }
//! # let x = Tensor::from_slice([4, 2], &[0f32, 0., 0., 1., 1., 0., 1., 1.]);
//! # assert_eq!(state.0.forward(&x).argmax(-1).to_vec::<i32>()?, [0, 1, 1, 0]);
//! # Ok::<(), einloom::Error>(())
//! ```
//!
//! A [`Tensor`] is lazy until it is read. Misuse, such as shapes that do not fit, panics at the caller's line;
//! whatever depends on outside data or resources returns a [`Result`].
#![forbid(unsafe_code)]

// The derive macro names this crate as its users do.
extern crate self as einloom;

pub mod assignments;
mod backend;
mod buckets;
mod convert;
pub mod data;
pub mod devices;
pub mod distributed;
mod error;
pub mod fft;
pub mod io;
pub mod linalg;
#[cfg(doctest)]
mod manuals;
pub mod nn;
mod ops;
pub mod optim;
#[doc(hidden)]
pub mod primitive;
mod printing;
mod profile;
mod random;
pub mod sparse;
pub mod stablehlo;
mod tensor;
mod transform;
mod tree;
pub mod tuning;

pub use backend::compilations;
pub use buckets::Buckets;
pub use einloom_core::settings::{Device, Precision};
pub use einloom_core::{
    ArrayLike, ArrayType, CeilingDivision, Complex32, Complex64, DType, Element, Integer, Kind, Memory, Nested, Number,
    Padding, ParseTypeError, PerAxis, Positions, Quiet, Shape, ShapeError, Sliding, Streams, ValueType, Window,
    WindowError, bf16, cdiv, f16, quiet, settings,
};
pub use einloom_derive::Tree;
pub use einloom_runtime::{Stage, interruptible};
pub use error::{Error, ErrorKind, Result, catch_misuse};
pub use ops::{
    Alignment, AsIndices, At, AtMut, Border, BoxFormat, ConvOptions, Edges, FloatInfo, GridSampleOptions, Index,
    IndexEntry, Indices, IntegerInfo, Interpolation, Operand, Over, PadMode, ResizeOptions, Side, SuppressionOptions,
    Unique, can_cast, finfo, iinfo, keep, result_type,
};
pub use ops::{Bins, Einsum, QuantileMethod, Reduction, concatenate, einsum, stack};
pub use profile::{KernelProfile, Profile};
pub use random::Key;
pub use tensor::{AsTensors, GridOrder, Tensor, at_once};
pub use transform::{
    Along, Jit, JitLayers, JitMut, Precompiled, PrecompiledMut, associative_scan, checkpoint, cond, custom_jvp,
    custom_vjp, for_loop, grad, hessian, jacobian, jacobian_forward, jit, jit_layers, jit_mut, jvp, scan, scan_reverse,
    stop_gradient, switch, unfold, value_and_grad, value_and_grad_mut, vjp, vmap, vmap_along, while_loop,
};
pub use tree::{AsTree, Frozen, Path, Role, Static, Tree, Visitor};

/// What most programs need.
pub mod prelude {
    pub use crate::nn::{
        BatchNorm, Conv, Dropout, Embedding, INFER, LayerNorm, Linear, Loss, Mode, cross_entropy, infer,
    };
    pub use crate::optim::Adam;
    pub use crate::{
        ConvOptions, DType, Device, Key, Padding, Shape, Tensor, Tree, Window, associative_scan, checkpoint,
        concatenate, cond, custom_jvp, custom_vjp, einsum, for_loop, grad, hessian, ix, jacobian, jacobian_forward,
        jit, jit_mut, jvp, keep, scan, scan_reverse, stack, stop_gradient, switch, unfold, value_and_grad,
        value_and_grad_mut, vjp, vmap, vmap_along, while_loop,
    };
}
