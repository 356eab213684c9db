//! Imported functions, and jitted ones as StableHLO.

use std::time::Duration;

use einloom::prelude::*;
use einloom::stablehlo::Function;
use einloom::{ErrorKind, Result};

/// `(x, k)` to `x * k * k * k`, in a loop, and in the place of `x`.
const CUBE: &str = "
func.func @main(%x: tensor<f32> {tf.aliasing_output = 0 : i32}, %k: tensor<f32>) -> tensor<f32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %last:2 = stablehlo.while(%i = %zero, %y = %x) : tensor<i32>, tensor<f32>
  cond {
    %three = stablehlo.constant dense<3> : tensor<i32>
    %more = stablehlo.compare LT, %i, %three : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1> : tensor<i32>
    %next = stablehlo.add %i, %one : tensor<i32>
    %product = stablehlo.multiply %y, %k : tensor<f32>
    stablehlo.return %next, %product : tensor<i32>, tensor<f32>
  }
  return %last#1 : tensor<f32>
}";

fn scalars(values: [f32; 2]) -> Vec<Tensor> {
    values.map(Tensor::scalar).into()
}

fn items(tensors: &[Tensor]) -> Vec<f32> {
    tensors.iter().map(|tensor| tensor.item().unwrap()).collect()
}

#[test]
fn neither_a_call_nor_a_benchmark_changes_an_aliased_argument() -> Result<()> {
    let (cube, arguments) = (Function::parse(CUBE)?, scalars([5.0, 2.0]));
    let measured = cube.bench(&arguments, Duration::ZERO)?;
    assert_eq!((measured.runs, measured.kernels), (3, cube.kernel_count()?));
    assert_eq!(items(&cube.call(&arguments)?), [40.0]);
    assert_eq!(items(&arguments), [5.0, 2.0]);
    Ok(())
}

/// `(x, y, k)` to `(reverse(y), reverse(x), y + k)`. Each of the first two replaces what the other needs.
const EXCHANGE: &str = "
func.func @main(%x: tensor<2xi16> {tf.aliasing_output = 0 : i32}, %y: tensor<2xi16> {tf.aliasing_output = 1 : i32},
                %k: tensor<2xi16>) -> (tensor<2xi16>, tensor<2xi16>, tensor<2xi16>) {
  %r = stablehlo.reverse %y, dims = [0] : tensor<2xi16>
  %s = stablehlo.reverse %x, dims = [0] : tensor<2xi16>
  %t = stablehlo.add %y, %k : tensor<2xi16>
  return %r, %s, %t : tensor<2xi16>, tensor<2xi16>, tensor<2xi16>
}";

#[test]
fn a_call_into_buffers_finds_aliased_arguments_in_their_results() {
    use bytemuck::{bytes_of, bytes_of_mut, cast_slice_mut};

    crate::checks::on_each_device(|| {
        let mut x = 5f32;
        Function::parse(CUBE).unwrap().call_into(&[&[], bytes_of(&2f32)], &mut [bytes_of_mut(&mut x)]).unwrap();
        assert_eq!(x, 40.0);

        let (exchange, mut cells) = (Function::parse(EXCHANGE).unwrap(), [1i16, 2, 3, 4, 0, 0]);
        assert!(exchange.aliases().eq([(0, 0), (1, 1)]));
        let mut results = Vec::from_iter(cells.chunks_mut(2).map(cast_slice_mut));
        exchange.call_into(&[&[], &[], bytes_of(&[10i16, 20])], &mut results).unwrap();
        assert_eq!(cells, [4, 3, 2, 1, 13, 24]);
    });
}

#[test]
fn buffers_that_do_not_fit_are_refused() {
    let (cube, mut words) = (Function::parse(CUBE).unwrap(), [0f32; 2]);
    let (k, bytes) = (bytemuck::bytes_of(&2f32), bytemuck::bytes_of_mut(&mut words));
    let refusal =
        |arguments: &[&[u8]], result: &mut [u8]| cube.call_into(arguments, &mut [result]).unwrap_err().to_string();
    assert_eq!(refusal(&[k], &mut bytes[..4]), "1 buffers cannot hold 2 arguments");
    assert!(refusal(&[&[], &k[..2]], &mut bytes[..4]).starts_with("argument 1 is f32"));
    assert!(refusal(&[&[], k], &mut bytes[1..5]).contains("takes 4 bytes aligned to 4, not 4 at"));
}

#[test]
fn an_imported_function_inlines_under_transforms() -> Result<()> {
    let (cube, arguments) = (Function::parse(CUBE)?, scalars([5.0, 2.0]));
    let doubled = jit(|arguments: &Vec<Tensor>| &cube.call(arguments).unwrap()[0] * 2.0);
    assert_eq!(doubled.call(&arguments)?.item::<f32>()?, 80.0);

    let product = Function::parse(&jit(|x: &Vec<Tensor>| &x[0] * &x[1] * &x[1]).to_stablehlo(&arguments)?)?;
    let gradient = grad(|arguments: &Vec<Tensor>| product.call(arguments).unwrap().remove(0));
    assert_eq!(items(&gradient(&arguments)), [4.0, 20.0]);
    assert_eq!(items(&product.gradient()?.call(&arguments)?), [4.0, 20.0]);
    Ok(())
}

#[test]
fn a_gradient_that_cannot_be_taken_is_an_error() -> Result<()> {
    let uncounted = Function::parse(&CUBE.replace("compare LT", "compare NE"))?;
    assert!(uncounted.gradient().unwrap_err().to_string().contains("cannot differentiate while"));
    let vector = Function::parse(&jit(Tensor::exp).to_stablehlo(&Tensor::from([1f32]))?)?;
    assert!(vector.gradient().unwrap_err().to_string().contains("must be a float scalar, not f32(1)"));
    Ok(())
}

#[test]
fn wrong_arguments_show_the_expected_and_the_given_types() -> Result<()> {
    let (cube, x) = (Function::parse(CUBE)?, Tensor::scalar(1f32));
    let wrong = cube.call(&[x.clone(), Tensor::from([1.0f64, 2.0])]).unwrap_err();
    assert_eq!((wrong.kind(), &*wrong.to_string()), (ErrorKind::Type, "argument 1 must be f32(), but is f64(2)"));
    assert_eq!(cube.call(&[x]).unwrap_err().to_string(), "the function takes [f32(), f32()], but was given [f32()]");
    Ok(())
}

#[test]
fn an_exported_function_holds_what_it_captured() -> Result<()> {
    let (weights, x) = (Tensor::arange(6, DType::F32).reshape([2, 3]), Tensor::from_slice([1, 2], &[1f32, -1.0]));
    let text = jit(grad(|x: &Tensor| x.matmul(&weights).cumsum(1).max(..))).to_stablehlo(&x)?;
    assert_eq!(Function::parse(&text)?.call(&[x])?[0].to_vec::<f32>()?, [0.0, 3.0]);
    Ok(())
}

#[test]
fn an_exported_update_gives_the_state_that_changed_and_then_its_results() -> Result<()> {
    let step = jit_mut(|(rate, total): &mut (Tensor, Tensor), x: &Tensor| {
        *total += x * &*rate;
        -x
    });
    let [rate, total, x] = [2f32, 10.0, 3.0].map(Tensor::scalar);
    let text = step.to_stablehlo(&(rate.clone(), total.clone()), &x)?;
    assert!(text.contains("%1: tensor<f32> {tf.aliasing_output = 0 : i32}"), "{text}");
    assert_eq!(items(&Function::parse(&text)?.call(&[rate, total, x])?), [16.0, -3.0]);
    Ok(())
}

#[test]
fn regions_at_the_limit_of_nesting_run() -> Result<()> {
    // Each loop runs once, and the innermost one negates.
    let mut body = "%y0 = stablehlo.negate %x : tensor<f32>".to_owned();
    for level in 1..=62 {
        let inner = level - 1;
        body = format!(
            "%z{level}:2 = stablehlo.while(%go{level} = %yes, %v{level} = %x) : tensor<i1>, tensor<f32>
             cond {{ stablehlo.return %go{level} : tensor<i1> }}
             do {{ {body} stablehlo.return %no, %y{inner} : tensor<i1>, tensor<f32> }}
             %y{level} = stablehlo.optimization_barrier %z{level}#1 : tensor<f32>"
        );
    }
    let nested = Function::parse(&format!(
        "func.func @main(%x: tensor<f32>, %yes: tensor<i1>, %no: tensor<i1>) -> tensor<f32> {{
           {body} return %y62 : tensor<f32>
         }}"
    ))?;
    let arguments = [Tensor::scalar(3f32), Tensor::scalar(true), Tensor::scalar(false)];
    assert_eq!(items(&nested.call(&arguments)?), [-3.0]);
    assert_eq!(nested.to_stablehlo()?.matches("stablehlo.while").count(), 62);
    Ok(())
}
