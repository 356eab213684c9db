// Gathers, scatters and dynamic slices. The expected values are XLA's.

func.func @gather_with_batching_and_interleaved_offsets() {
  %flat = stablehlo.iota dim = 0 : tensor<24xi32>
  %x = stablehlo.reshape %flat : (tensor<24xi32>) -> tensor<4x2x3xi32>
  %starts = stablehlo.constant dense<[[[1, 9], [-3, 0]], [[2, 1], [0, 2]]]> : tensor<2x2x2xi8>
  %y = "stablehlo.gather"(%x, %starts) <{
    dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [2], operand_batching_dims = [1],
      start_indices_batching_dims = [2], start_index_map = [2, 0]>,
    slice_sizes = array<i64: 2, 1, 1>
  }> : (tensor<4x2x3xi32>, tensor<2x2x2xi8>) -> tensor<2x2x2xi32>
  check.expect_eq_const %y, dense<[[[13, 11], [19, 17]], [[0, 15], [6, 21]]]> : tensor<2x2x2xi32>
  return
}

// -----

func.func @gather_only_clamps() {
  %x = stablehlo.constant dense<[4, 5, 6, 7]> : tensor<4xi32>
  %at = stablehlo.constant dense<[1, 9, -1, -9]> : tensor<4xi32>
  %y = "stablehlo.gather"(%x, %at) {
    dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>,
    slice_sizes = array<i64: 1>
  } : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  check.expect_eq_const %y, dense<[5, 7, 4, 4]> : tensor<4xi32>
  return
}

// -----

func.func @scatter_skips_windows_that_do_not_fit() {
  %x = stablehlo.constant dense<100> : tensor<3x4xi32>
  %starts = stablehlo.constant dense<[[0, 1], [2, 3], [0, 2], [-1, 0]]> : tensor<4x2xi32>
  %updates = stablehlo.constant dense<[[1, 2, 3, 4], [10, 20, 30, 40]]> : tensor<2x4xi32>
  %y = "stablehlo.scatter"(%x, %starts, %updates) <{
    scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0], inserted_window_dims = [0],
      scatter_dims_to_operand_dims = [0, 1], index_vector_dim = 1>
  }> ({
  ^bb0(%old: tensor<i32>, %new: tensor<i32>):
    %less = stablehlo.subtract %old, %new : tensor<i32>
    stablehlo.return %less : tensor<i32>
  }) : (tensor<3x4xi32>, tensor<4x2xi32>, tensor<2x4xi32>) -> tensor<3x4xi32>
  check.expect_eq_const %y, dense<[[100, 99, 87, 70], [100, 100, 100, 100], [100, 100, 100, 100]]> : tensor<3x4xi32>
  return
}

// -----

func.func @dynamic_slices_move_inside() {
  %x = stablehlo.constant dense<[[0, 1, 2], [3, 4, 5], [6, 7, 8]]> : tensor<3x3xi64>
  %far = stablehlo.constant dense<7> : tensor<i32>
  %before = stablehlo.constant dense<-2> : tensor<i32>
  %window = stablehlo.dynamic_slice %x, %far, %before, sizes = [1, 2]
    : (tensor<3x3xi64>, tensor<i32>, tensor<i32>) -> tensor<1x2xi64>
  %y = stablehlo.dynamic_update_slice %x, %window, %before, %far
    : (tensor<3x3xi64>, tensor<1x2xi64>, tensor<i32>, tensor<i32>) -> tensor<3x3xi64>
  %strided = stablehlo.slice %y [0:3:2, 1:3] : (tensor<3x3xi64>) -> tensor<2x2xi64>
  check.expect_eq_const %y, dense<[[0, 6, 7], [3, 4, 5], [6, 7, 8]]> : tensor<3x3xi64>
  check.expect_eq_const %strided, dense<[[6, 7], [7, 8]]> : tensor<2x2xi64>
  return
}
