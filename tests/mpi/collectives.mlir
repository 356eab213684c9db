// Every collective that XLA runs on a CPU, on four replicas. The sums are of a short array, of a long one, and in pairs.
module attributes {mhlo.num_replicas = 4 : i32} {
  func.func @main(%x: tensor<4x8xf32>, %long: tensor<50001xf32>) -> (tensor<4x8xf32>, tensor<50001xf32>, tensor<4x8xf32>,
      tensor<4x32xf32>, tensor<4x2xf32>, tensor<1x32xf32>, tensor<4x8xf32>, tensor<ui32>) {
    %sum = "stablehlo.all_reduce"(%x) <{replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %c = stablehlo.add %a, %b : tensor<f32>
      stablehlo.return %c : tensor<f32>
    }) : (tensor<4x8xf32>) -> tensor<4x8xf32>
    %long_sum = "stablehlo.all_reduce"(%long) <{replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %c = stablehlo.add %a, %b : tensor<f32>
      stablehlo.return %c : tensor<f32>
    }) : (tensor<50001xf32>) -> tensor<50001xf32>
    %pair_sum = "stablehlo.all_reduce"(%x) <{replica_groups = dense<[[0, 3], [2, 1]]> : tensor<2x2xi64>}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %c = stablehlo.add %a, %b : tensor<f32>
      stablehlo.return %c : tensor<f32>
    }) : (tensor<4x8xf32>) -> tensor<4x8xf32>
    %gathered = "stablehlo.all_gather"(%x) <{all_gather_dim = 1 : i64,
      replica_groups = dense<[[3, 1, 0, 2]]> : tensor<1x4xi64>}> : (tensor<4x8xf32>) -> tensor<4x32xf32>
    %scattered = "stablehlo.reduce_scatter"(%x) <{scatter_dimension = 1 : i64,
      replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %c = stablehlo.maximum %a, %b : tensor<f32>
      stablehlo.return %c : tensor<f32>
    }) : (tensor<4x8xf32>) -> tensor<4x2xf32>
    %exchanged = "stablehlo.all_to_all"(%x) <{split_dimension = 0 : i64, concat_dimension = 1 : i64, split_count = 4 : i64,
      replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>}> : (tensor<4x8xf32>) -> tensor<1x32xf32>
    %passed = "stablehlo.collective_permute"(%x) <{
      source_target_pairs = dense<[[0, 1], [1, 3], [2, 2]]> : tensor<3x2xi64>}> : (tensor<4x8xf32>) -> tensor<4x8xf32>
    %id = stablehlo.replica_id : tensor<ui32>
    return %sum, %long_sum, %pair_sum, %gathered, %scattered, %exchanged, %passed, %id : tensor<4x8xf32>, tensor<50001xf32>,
      tensor<4x8xf32>, tensor<4x32xf32>, tensor<4x2xf32>, tensor<1x32xf32>, tensor<4x8xf32>, tensor<ui32>
  }
}
