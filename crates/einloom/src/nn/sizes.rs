//! Sizes that are left open, for a first use to decide.

use crate::error::{CallerLine, require};
use crate::tensor::open::infer_leaves;
use crate::tensor::tracing::Trace;
use crate::tree::{Structure, refill};
use crate::{Result, Shape, Tensor, Tree};

/// In place of a layer's inputs or an extent of a [`parameter`], a size that [`infer`] decides. It is [`Tensor::INFER`].
pub const INFER: usize = Tensor::INFER;

/// `model` with each open size decided by its first use in `function`, and the weights that it would have had with those
/// sizes written out.
///
/// The function is traced on a copy of the model, so only types matter: nothing is computed, and
/// [`zeros`](Tensor::zeros) serve as inputs. What it returns or writes is dropped.
///
/// It is an error, which names the parameter and the lines of its uses, if a size stays undecided or two uses conflict.
/// That needs panics to unwind.
///
/// ```
/// # use einloom::prelude::*;
/// let [first, second] = Key::new(0).split();
/// let model = (Conv::new(&first, INFER, 4, [3, 3], ConvOptions::new()), Linear::new(&second, INFER, 10));
/// let images = Tensor::zeros([1, 3, 8, 8], DType::F32);
/// let (conv, linear) = infer(&model, |(conv, linear)| linear.forward(&conv.forward(&images).flatten(1)))?;
/// assert!(conv.weight().has_shape([4, 3, 3, 3]) && linear.inputs() == 4 * 6 * 6);
/// # Ok::<(), einloom::Error>(())
/// ```
#[doc(alias = "lazy", alias = "LazyLinear", alias = "build")]
#[track_caller]
pub fn infer<M: Tree, R>(model: &M, function: impl FnOnce(&mut M) -> R) -> Result<M> {
    let mut leaves = Vec::new();
    model.for_each(|path, leaf| leaves.push((path.to_string(), leaf)));
    let uses = |stand_ins: Vec<Tensor>| drop(function(&mut refill(model, &mut stand_ins.into_iter())));
    Ok(refill(model, &mut infer_leaves(&leaves, Box::new(uses))?.into_iter()))
}

/// What `initial` makes of `shape`, once [`infer`] has decided the extents that are [`INFER`]. With none, that is now.
///
/// `initial` is also called on a few small shapes, as in [`deferred`]. [`Init::draw`](super::Init::draw) makes such
/// parameters too.
///
/// ```
/// # use einloom::prelude::*;
/// let scale = einloom::nn::parameter([INFER], |shape| Tensor::ones(shape, DType::F32));
/// let x = Tensor::zeros([8, 5], DType::F32);
/// assert!(infer(&scale, |scale| &x * scale)?.has_shape([5]));
/// # Ok::<(), einloom::Error>(())
/// ```
#[track_caller]
pub fn parameter(shape: impl Into<Shape>, initial: impl Fn(&Shape) -> Tensor + Send + Sync + 'static) -> Tensor {
    let (shape, _line) = (shape.into(), CallerLine::hold());
    let open = shape.iter().filter(|&&extent| extent == INFER).count();
    let build = move |sizes: &[usize]| {
        let mut extents = shape.to_vec();
        extents.iter_mut().filter(|extent| **extent == INFER).zip(sizes).for_each(|(extent, size)| *extent = *size);
        let shape = Shape::from(extents);
        let tensor = initial(&shape);
        require!("parameter", tensor.has_shape(&shape), "the initialiser gave {} for {shape}", tensor.shape());
        vec![tensor]
    };
    if open == 0 { build(&[]) } else { Tensor::open_family(open, Box::new(build)) }.remove(0)
}

/// What `build` makes of some sizes, once [`infer`] has decided them. It is for a layer whose tensors share a size, and
/// is how the layers here take [`INFER`].
///
/// A use of any axis that grows evenly with one size decides that size. To find those axes, `build` is also called with
/// sizes from one to three, and nothing of that is computed. So where a size must be a multiple, defer the other factor.
///
/// # Panics
/// If anything but extents and elements depends on the sizes, as a static field or a number of layers might.
///
/// ```
/// # use einloom::prelude::*;
/// let [first, second] = Key::new(0).split();
/// let autoencoder = einloom::nn::deferred(move |[features]| {
///     (Linear::new(&first, features, 2), Linear::new(&second, 2, features))
/// });
/// let x = Tensor::zeros([8, 5], DType::F32);
/// let (_, decoder) = infer(&autoencoder, |(encoder, decoder)| decoder.forward(&encoder.forward(&x)))?;
/// assert_eq!(decoder.outputs(), 5);
/// # Ok::<(), einloom::Error>(())
/// ```
#[track_caller]
pub fn deferred<T: Tree, const SIZES: usize>(build: impl Fn([usize; SIZES]) -> T + Send + Sync + 'static) -> T {
    let _line = CallerLine::hold();
    require!("deferred", SIZES > 0, "there is no size to defer");
    let skeleton = {
        // Within a trace, nothing is computed.
        let _trace = Trace::start();
        build([1; SIZES])
    };
    let frame = |tree: &T| Structure::of(&tree.map(|_| Tensor::scalar(false)));
    let expected = frame(&skeleton);
    let leaves = move |sizes: &[usize]| {
        let tree = build(sizes.try_into().expect("each size has a value"));
        require!("deferred", frame(&tree) == expected, "a length or a static field depends on an open size");
        tree.leaves().into_iter().cloned().collect()
    };
    refill(&skeleton, &mut Tensor::open_family(SIZES, Box::new(leaves)).into_iter())
}
