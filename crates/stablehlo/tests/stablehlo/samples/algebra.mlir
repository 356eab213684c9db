// Products, factorisations and normalisation. The expected values are XLA's.

func.func @products_widen_before_they_multiply() {
  %x = stablehlo.constant dense<[[100, -100], [127, 1]]> : tensor<2x2xi8>
  %y = stablehlo.dot_general %x, %x, batching_dims = [1] x [0], contracting_dims = [0] x [1],
    precision = [DEFAULT, DEFAULT] : (tensor<2x2xi8>, tensor<2x2xi8>) -> tensor<2xi32>
  %high = chlo.mulhi %x, %x : tensor<2x2xi8>, tensor<2x2xi8> -> tensor<2x2xi8>
  check.expect_eq_const %y, dense<[-2700, -12699]> : tensor<2xi32>
  check.expect_eq_const %high, dense<[[39, 39], [63, 0]]> : tensor<2x2xi8>
  return
}

// -----

func.func @convolution_in_batch_groups_with_a_reversed_window() {
  %x = stablehlo.constant dense<[[[1.0], [2.0], [3.0]], [[4.0], [5.0], [6.0]]]> : tensor<2x3x1xf32>
  %filter = stablehlo.constant dense<[[[1.0, 100.0]], [[10.0, -1.0]]]> : tensor<2x1x2xf32>
  %y = stablehlo.convolution(%x, %filter) dim_numbers = [b, 0, f]x[0, i, o]->[f, b, 0],
    window = {stride = [1], pad = [[1, -1]], lhs_dilate = [2], rhs_dilate = [1], reverse = [true]}
    {batch_group_count = 2 : i64, feature_group_count = 1 : i64}
    : (tensor<2x3x1xf32>, tensor<2x1x2xf32>) -> tensor<2x1x4xf32>
  check.expect_almost_eq_const %y, dense<[[[1.0, 10.0, 2.0, 20.0]], [[400.0, -4.0, 500.0, -5.0]]]> : tensor<2x1x4xf32>
  return
}

// -----

func.func @a_factor_solves_from_the_right() {
  %a = stablehlo.constant dense<[[(4.0, 0.0), (0.0, -2.0)], [(0.0, 2.0), (10.0, 0.0)]]> : tensor<2x2xcomplex<f64>>
  %b = stablehlo.constant dense<[[(1.0, 2.0), (3.0, 0.0)]]> : tensor<1x2xcomplex<f64>>
  %factor = stablehlo.cholesky %a, lower = true : tensor<2x2xcomplex<f64>>
  %x = "stablehlo.triangular_solve"(%factor, %b)
    {left_side = false, lower = true, unit_diagonal = false, transpose_a = #stablehlo<transpose ADJOINT>}
    : (tensor<2x2xcomplex<f64>>, tensor<1x2xcomplex<f64>>) -> tensor<1x2xcomplex<f64>>
  %spectrum = stablehlo.fft %x, type = FFT, length = [2] : (tensor<1x2xcomplex<f64>>) -> tensor<1x2xcomplex<f64>>
  check.expect_almost_eq_const %x, dense<[[(0.50000, 1.00000), (0.66667, 0.16667)]]> : tensor<1x2xcomplex<f64>>
  check.expect_almost_eq_const %spectrum, dense<[[(1.16667, 1.16667), (-0.16667, 0.83333)]]> : tensor<1x2xcomplex<f64>>
  return
}

// -----

func.func @batch_normalisation() {
  %x = stablehlo.constant dense<[[1.0, 20.0], [2.0, 10.0], [6.0, 0.0]]> : tensor<3x2xf32>
  %scale = stablehlo.constant dense<[2.0, 0.5]> : tensor<2xf32>
  %y, %mean, %variance = "stablehlo.batch_norm_training"(%x, %scale, %scale) {epsilon = 0.5 : f32, feature_index = 1 : i64}
    : (tensor<3x2xf32>, tensor<2xf32>, tensor<2xf32>) -> (tensor<3x2xf32>, tensor<2xf32>, tensor<2xf32>)
  %d:3 = "stablehlo.batch_norm_grad"(%x, %scale, %mean, %variance, %y) {epsilon = 0.5 : f32, feature_index = 1 : i64}
    : (tensor<3x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<3x2xf32>)
    -> (tensor<3x2xf32>, tensor<2xf32>, tensor<2xf32>)
  check.expect_almost_eq_const %y, dense<[[0.24023, 1.11009], [1.12012, 0.5], [4.63965, -0.11009]]> : tensor<3x2xf32>
  check.expect_almost_eq_const %d#0, dense<[[-0.14984, 0.00028], [-0.07492, 0.0], [0.22477, -0.00028]]> : tensor<3x2xf32>
  check.expect_almost_eq_const %d#1, dense<[5.41935, 1.48883]> : tensor<2xf32>
  check.expect_almost_eq_const %d#2, dense<[6.0, 1.5]> : tensor<2xf32>
  return
}
