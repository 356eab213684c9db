// Values at the edges of their dtypes.

func.func @integer_division_never_traps() {
  %x = stablehlo.constant dense<[-2147483648, 7, -9, 9, -9]> : tensor<5xi32>
  %y = stablehlo.constant dense<[-1, 0, 4, -4, -4]> : tensor<5xi32>
  %quotient = stablehlo.divide %x, %y : tensor<5xi32>
  %remainder = stablehlo.remainder %x, %y : tensor<5xi32>
  check.expect_eq_const %quotient, dense<[-2147483648, -1, -2, -2, 2]> : tensor<5xi32>
  check.expect_eq_const %remainder, dense<[0, 7, -1, 1, -1]> : tensor<5xi32>
  return
}

// -----

func.func @shifts_past_the_width() {
  %x = stablehlo.constant dense<[5, -5, 5, -5]> : tensor<4xi32>
  %by = stablehlo.constant dense<[32, 32, 33, -1]> : tensor<4xi32>
  %left = stablehlo.shift_left %x, %by : tensor<4xi32>
  %right = stablehlo.shift_right_arithmetic %x, %by : tensor<4xi32>
  check.expect_eq_const %left, dense<0> : tensor<4xi32>
  check.expect_eq_const %right, dense<[0, -1, 0, -1]> : tensor<4xi32>
  return
}

// -----

func.func @conversions_saturate() {
  %x = stablehlo.constant dense<[0x7FC00000, 0x7F800000, 0xFF800000, 3.0e9, -2.9, 300.0]> : tensor<6xf32>
  %wide = stablehlo.convert %x : (tensor<6xf32>) -> tensor<6xi32>
  %narrow = stablehlo.convert %x : (tensor<6xf32>) -> tensor<6xui8>
  check.expect_eq_const %wide, dense<[0, 2147483647, -2147483648, 2147483647, -2, 300]> : tensor<6xi32>
  check.expect_eq_const %narrow, dense<[0, 255, 0, 255, 0, 255]> : tensor<6xui8>
  return
}

// -----

func.func @special_values_survive_arithmetic() {
  %x = stablehlo.constant dense<[0x7F800000, 0x7FC00000, -0.0]> : tensor<3xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<3xf32>
  %one = stablehlo.constant dense<1.0> : tensor<3xf32>
  %product = stablehlo.multiply %x, %zero : tensor<3xf32>
  %difference = stablehlo.subtract %x, %x : tensor<3xf32>
  %sum = stablehlo.add %x, %zero : tensor<3xf32>
  %inverse = stablehlo.divide %one, %sum : tensor<3xf32>
  %greater = stablehlo.maximum %one, %x : tensor<3xf32>
  check.expect_almost_eq_const %product, dense<[0x7FC00000, 0x7FC00000, 0.0]> : tensor<3xf32>
  check.expect_almost_eq %difference, %product : tensor<3xf32>
  check.expect_almost_eq_const %inverse, dense<[0.0, 0x7FC00000, 0x7F800000]> : tensor<3xf32>
  check.expect_almost_eq_const %greater, dense<[0x7F800000, 0x7FC00000, 1.0]> : tensor<3xf32>
  return
}

// -----

func.func @functions_hold_over_the_whole_range() {
  %x = stablehlo.constant dense<[88.5, 95.0, -120.0, 1.0e-6]> : tensor<4xf32>
  %exp = stablehlo.exponential %x : tensor<4xf32>
  %tanh = stablehlo.tanh %x : tensor<4xf32>
  %exact_exp = stablehlo.constant dense<[2.723088e38, 0x7F800000, 0.0, 1.000001]> : tensor<4xf32>
  %exact_tanh = stablehlo.constant dense<[1.0, 1.0, -1.0, 1.0e-6]> : tensor<4xf32>
  check.expect_close %exp, %exact_exp, max_ulp_difference = 3 : tensor<4xf32>, tensor<4xf32>
  check.expect_close %tanh, %exact_tanh, max_ulp_difference = 3 : tensor<4xf32>, tensor<4xf32>
  return
}

// -----

func.func @long_sums_do_not_drift_and_empty_ones_are_zero() {
  %ones = stablehlo.constant dense<1.0> : tensor<3000x2xf16>
  %none = stablehlo.constant dense<> : tensor<0x2xf16>
  %zero = stablehlo.constant dense<0.0> : tensor<f16>
  %long = stablehlo.reduce(%ones init: %zero) applies stablehlo.add across dimensions = [0]
    : (tensor<3000x2xf16>, tensor<f16>) -> tensor<2xf16>
  %empty = stablehlo.dot_general %none, %none, contracting_dims = [0] x [0]
    : (tensor<0x2xf16>, tensor<0x2xf16>) -> tensor<2x2xf16>
  check.expect_eq_const %long, dense<3000.0> : tensor<2xf16>
  check.expect_eq_const %empty, dense<0.0> : tensor<2x2xf16>
  return
}
