// Reductions, windows and sorts. The expected values are XLA's.

func.func @reductions_in_both_pretty_forms() {
  %x = stablehlo.constant dense<[[3, 9, 9], [7, -1, 2]]> : tensor<2x3xi32>
  %at = stablehlo.iota dim = 1 : tensor<2x3xi32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %sums = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
    : (tensor<2x3xi32>, tensor<i32>) -> tensor<3xi32>
  %best:2 = stablehlo.reduce(%x init: %zero), (%at init: %zero) across dimensions = [1]
    : (tensor<2x3xi32>, tensor<2x3xi32>, tensor<i32>, tensor<i32>) -> (tensor<2xi32>, tensor<2xi32>)
    reducer(%a: tensor<i32>, %b: tensor<i32>) (%i: tensor<i32>, %j: tensor<i32>) {
      %keep = stablehlo.compare GE, %a, %b, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      %value = stablehlo.maximum %a, %b : tensor<i32>
      %index = stablehlo.select %keep, %i, %j : tensor<i1>, tensor<i32>
      stablehlo.return %value, %index : tensor<i32>, tensor<i32>
    }
  check.expect_eq_const %sums, dense<[10, 8, 11]> : tensor<3xi32>
  check.expect_eq_const %best#1, dense<[1, 0]> : tensor<2xi32>
  return
}

// -----

func.func @max_pooling_and_its_gradient() {
  %x = stablehlo.constant dense<[-4.0, -4.0, -9.0]> : tensor<3xf32>
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %ones = stablehlo.constant dense<1.0> : tensor<3xf32>
  %y = "stablehlo.reduce_window"(%x, %lowest) <{padding = dense<1> : tensor<1x2xi64>, window_dimensions = array<i64: 3>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %greater = stablehlo.maximum %a, %b : tensor<f32>
    stablehlo.return %greater : tensor<f32>
  }) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  %dx = "stablehlo.select_and_scatter"(%x, %ones, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %keep = stablehlo.compare GE, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %keep : tensor<i1>
  }, {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) {padding = dense<[[1, 1]]> : tensor<1x2xi64>, window_dimensions = array<i64: 3>}
    : (tensor<3xf32>, tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  check.expect_almost_eq_const %y, dense<[-4.0, -4.0, -4.0]> : tensor<3xf32>
  check.expect_almost_eq_const %dx, dense<[2.0, 1.0, 0.0]> : tensor<3xf32>
  return
}

// -----

func.func @a_comparator_uses_an_outer_constant() {
  %x = stablehlo.constant dense<[14, 3, 21, 10]> : tensor<4xi32>
  %ten = stablehlo.constant dense<10> : tensor<i32>
  %by_last_digit = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %left = stablehlo.remainder %a, %ten : tensor<i32>
    %right = stablehlo.remainder %b, %ten : tensor<i32>
    %less = stablehlo.compare LT, %left, %right : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) : (tensor<4xi32>) -> tensor<4xi32>
  check.expect_eq_const %by_last_digit, dense<[10, 21, 3, 14]> : tensor<4xi32>
  return
}
