// Calls, tuples, tokens, regions that use outer values, and shapes that follow from constants.

#here = loc("sample \"with\" (brackets> in it":3:1)
module @sample attributes {mhlo.num_replicas = 1 : i32} {
  sdy.mesh @mesh = <["rows"=1]> loc(#here)
  func.func private @swap(%pair: tuple<tensor<i32>, tuple<!stablehlo.token, tensor<2xi32>>> loc("pair"))
      -> (tensor<2xi32> {jax.result_info = "a"}, tensor<i32>) {
    %first = stablehlo.get_tuple_element %pair[0]
      : (tuple<tensor<i32>, tuple<!stablehlo.token, tensor<2xi32>>>) -> tensor<i32>
    %rest = stablehlo.get_tuple_element %pair[1]
      : (tuple<tensor<i32>, tuple<!stablehlo.token, tensor<2xi32>>>) -> tuple<!stablehlo.token, tensor<2xi32>>
    %second = stablehlo.get_tuple_element %rest[1] : (tuple<!stablehlo.token, tensor<2xi32>>) -> tensor<2xi32>
    return %second, %first : tensor<2xi32>, tensor<i32> loc(callsite(#here at fused[#here, unknown]))
  } loc(#here)
  func.func public @main() {
    %one = stablehlo.constant dense<1> : tensor<i32> loc(#here)
    %bytes = stablehlo.constant dense<"0x02000000FFFFFFFF"> : tensor<2xi32>
    %placed = sdy.sharding_constraint %bytes <@mesh, [{"rows"}]> : tensor<2xi32>
    %token = stablehlo.after_all : !stablehlo.token
    %inner = stablehlo.tuple %token, %placed : tuple<!stablehlo.token, tensor<2xi32>>
    %pair = stablehlo.tuple %one, %inner : tuple<tensor<i32>, tuple<!stablehlo.token, tensor<2xi32>>>
    %swapped:2 = stablehlo.composite "sample.swap" %pair {decomposition = @swap}
      : (tuple<tensor<i32>, tuple<!stablehlo.token, tensor<2xi32>>>) -> (tensor<2xi32>, tensor<i32>)
    %expected = stablehlo.constant dense<[2, -1]> : tensor<2xi32>
    stablehlo.custom_call @check.expect_eq(%swapped#0, %expected) {has_side_effect = true}
      : (tensor<2xi32>, tensor<2xi32>) -> ()
    return loc(#here)
  }
}

// -----

func.func @a_branch_in_a_loop_uses_values_from_outside_both() {
  // The import does not fold a product, so the regions must capture it.
  %v = stablehlo.constant dense<[1, 2]> : tensor<2xi64>
  %five = stablehlo.dot %v, %v : (tensor<2xi64>, tensor<2xi64>) -> tensor<i64>
  %zero = stablehlo.constant dense<0> : tensor<i64>
  %one = stablehlo.constant dense<1> : tensor<i64>
  %last:2 = stablehlo.while(%i = %zero, %sum = %zero) : tensor<i64>, tensor<i64>
  cond {
    %more = stablehlo.compare LT, %i, %five : (tensor<i64>, tensor<i64>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %bit = stablehlo.and %i, %one : tensor<i64>
    %odd = stablehlo.convert %bit : (tensor<i64>) -> tensor<i1>
    %term = "stablehlo.if"(%odd) ({
      stablehlo.return %five : tensor<i64>
    }, {
      stablehlo.return %i : tensor<i64>
    }) : (tensor<i1>) -> tensor<i64>
    %next = stablehlo.add %i, %one : tensor<i64>
    %total = stablehlo.add %sum, %term : tensor<i64>
    stablehlo.return %next, %total : tensor<i64>, tensor<i64>
  }
  check.expect_eq_const %last#1, dense<16> : tensor<i64>

  %scaled = "stablehlo.map"(%v) ({
  ^bb0(%element: tensor<i64>):
    %product = stablehlo.multiply %element, %five : tensor<i64>
    stablehlo.return %product : tensor<i64>
  }) {dimensions = array<i64: 0>} : (tensor<2xi64>) -> tensor<2xi64>
  check.expect_eq_const %scaled, dense<[5, 10]> : tensor<2xi64>

  %looked_up = "stablehlo.map"(%v) ({
  ^bb0(%element: tensor<i64>):
    %before = stablehlo.subtract %element, %one : tensor<i64>
    %cell = stablehlo.dynamic_slice %scaled, %before, sizes = [1] : (tensor<2xi64>, tensor<i64>) -> tensor<1xi64>
    %scalar = stablehlo.reshape %cell : (tensor<1xi64>) -> tensor<i64>
    stablehlo.return %scalar : tensor<i64>
  }) {dimensions = array<i64: 0>} : (tensor<2xi64>) -> tensor<2xi64>
  check.expect_eq %looked_up, %scaled : tensor<2xi64>
  func.return
}

// -----

func.func @unknown_extents_follow_from_constants() {
  %x = stablehlo.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xbf16>
  %columns = stablehlo.get_dimension_size %x, dim = 1 : (tensor<2x3xbf16>) -> tensor<i32>
  %rows = stablehlo.broadcast %columns, sizes = [1] : (tensor<i32>) -> tensor<1xi32>
  %two = stablehlo.constant dense<2> : tensor<1xi32>
  %shape = stablehlo.concatenate %rows, %two, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
  %tall = stablehlo.dynamic_reshape %x, %shape : (tensor<2x3xbf16>, tensor<2xi32>) -> tensor<?x2xbf16>
  %steps = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<2xi32>) -> tensor<?x2xbf16>
  %sum = stablehlo.add %tall, %steps : tensor<?x2xbf16>
  %floor = stablehlo.constant dense<2.0> : tensor<bf16>
  %y = stablehlo.clamp %floor, %sum, %sum : (tensor<bf16>, tensor<?x2xbf16>, tensor<?x2xbf16>) -> tensor<?x2xbf16>
  %padded = stablehlo.pad %y, %floor, low = [-1, 0], high = [0, 0], interior = [0, 1]
    : (tensor<?x2xbf16>, tensor<bf16>) -> tensor<2x3xbf16>
  check.expect_eq_const %padded, dense<[[4.0, 2.0, 5.0], [7.0, 2.0, 8.0]]> : tensor<2x3xbf16>
  return
}

// -----

"builtin.module"() ({
  "func.func"() <{function_type = () -> (), sym_name = "bools_are_bits"}> ({
    %0 = "stablehlo.constant"() <{value = dense<"0x0581"> : tensor<16xi1>}> : () -> tensor<16xi1>
    %1 = "stablehlo.bitcast_convert"(%0) : (tensor<16xi1>) -> tensor<ui16>
    "check.expect_eq_const"(%1) <{value = dense<0x8105> : tensor<ui16>}> : (tensor<ui16>) -> ()
    %2 = "stablehlo.bitcast_convert"(%1) : (tensor<ui16>) -> tensor<16xi1>
    "check.expect_eq"(%0, %2) : (tensor<16xi1>, tensor<16xi1>) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
}) {mhlo.num_partitions = 1 : i32} : () -> ()
