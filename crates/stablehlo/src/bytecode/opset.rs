//! Every version of every operation that can be imported, and what its properties are called in text.

use einloom_core::{Axes, MAX_RANK, Scalar};

use crate::error::{Result, fault, require, unsupported};
use crate::syntax::{Attribute, Attributes};

/// The newest version of StableHLO whose portable artifacts can be read. So can a later one that uses nothing newer.
pub const BYTECODE_VERSION: [i64; 3] = [1, 27, 0];

/// What the reader does with an operation.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Module,
    Function,
    Return,
    /// It declares what only shardings refer to.
    Mesh,
    /// Its results are its operands, with another sharding or another dialect's type.
    Alias,
    Convolution,
    Plain,
}

#[derive(Clone, Copy)]
pub(super) struct Kind {
    pub role: Role,
    /// Its name in text.
    pub name: &'static str,
    /// Its properties in the file's order, which is that of VHLO's names for them. One that nothing reads is `_`, or at
    /// the end, left out.
    pub properties: &'static [&'static str],
}

/// The operation of this name in this dialect.
pub(super) fn find(dialect: &str, name: &str) -> Result<Kind> {
    let (role, name) = match (dialect, name) {
        ("vhlo", _) => return versioned(name),
        ("builtin", "module") => (Role::Module, "builtin.module"),
        ("builtin", "unrealized_conversion_cast") => (Role::Alias, "builtin.unrealized_conversion_cast"),
        ("sdy", "mesh") => (Role::Mesh, "sdy.mesh"),
        ("sdy", "sharding_constraint") => (Role::Alias, "sdy.sharding_constraint"),
        ("sdy", "reshard") => (Role::Alias, "sdy.reshard"),
        ("func" | "stablehlo" | "chlo", _) => {
            return Err(fault!(
                "`{dialect}.{name:.80}` has no stable form in bytecode: write a portable artifact, as `jax.export` and \
                 `stablehlo-translate --serialize` do, or text"
            ));
        }
        _ => return Err(unsupported(&format!("{dialect}.{name}"))),
    };
    Ok(Kind { role, name, properties: &[] })
}

fn versioned(full: &str) -> Result<Kind> {
    let (stem, version) = full.rsplit_once("_v").unwrap_or((full, ""));
    let (name, versions) = versions(stem).ok_or_else(|| unsupported(&format!("stablehlo.{stem}")))?;
    let Some(properties) = version.parse::<usize>().ok().and_then(|version| versions.get(version.checked_sub(1)?))
    else {
        let [major, minor, _] = BYTECODE_VERSION;
        return Err(fault!(
            "the operation `vhlo.{full:.80}` is newer than StableHLO {major}.{minor}: target that version"
        ));
    };
    let role = match stem {
        "func" => Role::Function,
        "return" => Role::Return,
        "convolution" | "dynamic_conv" => Role::Convolution,
        _ => Role::Plain,
    };
    Ok(Kind { role, name, properties })
}

/// Defines `versions` from rows of operations, and their properties in each version from the first.
macro_rules! opset {
    ($($($stem:ident)+: $versions:tt;)*) => {
        fn versions(stem: &str) -> Option<(&'static str, &'static [&'static [&'static str]])> {
            Some(match stem {
                "call" => ("func.call", &[&["callee"]]),
                "func" => ("func.func", &[&["arg_attrs", "function_type", "_", "sym_name"]]),
                $($(stringify!($stem) => (concat!("stablehlo.", stringify!($stem)), opset!(@versions $versions)),)+)*
                _ => return None,
            })
        }
    };
    (@versions ($([$($property:tt)*])+)) => { &[$(&[$(stringify!($property)),*]),+] };
}

opset! {
    abs add after_all and atan2 bitcast_convert case ceil clamp complex convert count_leading_zeros create_token divide
    dynamic_pad dynamic_reshape dynamic_update_slice exp2 floor fma if imag is_finite log2 map maximum minimum multiply
    negate not optimization_barrier or partition_id popcnt power real real_dynamic_slice remainder replica_id reshape
    return round_nearest_afz round_nearest_even select shift_left shift_right_arithmetic shift_right_logical sign
    subtract tuple while xor: ([]);
    // The second version may ask for an accuracy.
    cbrt cosine exponential exponential_minus_one log log_plus_one logistic rsqrt sine sqrt tan tanh: ([] []);

    compare: ([compare_type comparison_direction]);
    reduce_precision: ([exponent_bits mantissa_bits]);
    constant: ([value]);
    iota dynamic_iota: ([iota_dimension]);
    broadcast: ([broadcast_sizes]);
    broadcast_in_dim dynamic_broadcast_in_dim: ([broadcast_dimensions]);
    concatenate get_dimension_size sort: ([dimension]);
    reduce reverse: ([dimensions]);
    transpose: ([permutation]);
    slice: ([limit_indices start_indices strides]);
    pad: ([edge_padding_high edge_padding_low interior_padding]);

    dynamic_slice: ([slice_sizes]);
    gather: (
        [collapsed_slice_dims index_vector_dim _ offset_dims slice_sizes start_index_map]
        [collapsed_slice_dims index_vector_dim _ offset_dims operand_batching_dims slice_sizes start_index_map
         start_indices_batching_dims]
    );
    dynamic_gather: (
        [collapsed_slice_dims index_vector_dim _ offset_dims start_index_map]
        [collapsed_slice_dims index_vector_dim _ offset_dims operand_batching_dims start_index_map
         start_indices_batching_dims]
    );
    scatter: (
        [index_vector_dim _ inserted_window_dims scatter_dims_to_operand_dims _ update_window_dims]
        [index_vector_dim _ input_batching_dims inserted_window_dims scatter_dims_to_operand_dims
         scatter_indices_batching_dims _ update_window_dims]
    );
    reduce_window: ([base_dilations padding window_dilations window_dimensions window_strides]);
    select_and_scatter: ([padding window_dimensions window_strides]);

    dot: ([precision_config]);
    dot_general: (
        [lhs_batching_dimensions lhs_contracting_dimensions precision_config rhs_batching_dimensions
         rhs_contracting_dimensions]
        [_ _ lhs_batching_dimensions _ lhs_contracting_dimensions _ _ precision_config rhs_batching_dimensions _
         rhs_contracting_dimensions]
        [_ _ _ lhs_batching_dimensions _ lhs_contracting_dimensions _ _ precision_config rhs_batching_dimensions _
         rhs_contracting_dimensions]
    );
    convolution: (
        [batch_group_count feature_group_count input_b input_f input_spatial kernel_i kernel_o kernel_spatial
         lhs_dilation output_b output_f output_spatial padding precision_config rhs_dilation window_reversal
         window_strides]
    );
    dynamic_conv: (
        [batch_group_count feature_group_count input_b input_f input_spatial kernel_i kernel_o kernel_spatial
         lhs_dilation output_b output_f output_spatial _ precision_config rhs_dilation window_reversal window_strides]
        [batch_group_count feature_group_count input_b input_f input_spatial kernel_i kernel_o kernel_spatial
         lhs_dilation output_b output_f output_spatial precision_config rhs_dilation window_reversal window_strides]
    );
    fft: ([fft_length fft_type]);
    cholesky: ([lower]);
    triangular_solve: ([left_side lower transpose_a unit_diagonal]);
    batch_norm_grad batch_norm_inference batch_norm_training: ([epsilon feature_index]);
    rng: ([rng_distribution]);
    rng_bit_generator: ([rng_algorithm]);

    get_tuple_element: ([index]);
    composite: ([composite_attributes decomposition name] [composite_attributes decomposition name]);
    custom_call: (
        [api_version backend_config call_target_name called_computations has_side_effect]
        [api_version backend_config call_target_name called_computations has_side_effect]
    );

    all_gather: (
        [all_gather_dim handle replica_groups use_global_device_ids]
        [all_gather_dim handle replica_groups use_global_device_ids]
    );
    all_reduce: ([handle replica_groups use_global_device_ids] [handle replica_groups use_global_device_ids]);
    all_to_all: (
        [handle concat_dimension replica_groups split_count split_dimension]
        [handle concat_dimension replica_groups split_count split_dimension]
    );
    collective_broadcast: ([handle replica_groups] [handle has_dynamic_root replica_groups]);
    collective_permute: ([handle source_target_pairs]);
    reduce_scatter: ([handle replica_groups scatter_dimension use_global_device_ids]);
}

/// Adds a convolution's layouts as text has them, such as `[b, 0, 1, f]`. VHLO says where each of those axes is.
pub(super) fn add_layouts(attributes: &mut Attributes) -> Result<()> {
    for (layout, letters, spatial) in [
        ("input_layout", [("b", "input_b"), ("f", "input_f")], "input_spatial"),
        ("kernel_layout", [("i", "kernel_i"), ("o", "kernel_o")], "kernel_spatial"),
        ("output_layout", [("b", "output_b"), ("f", "output_f")], "output_spatial"),
    ] {
        let spatial: Axes = attributes.list(spatial)?;
        let mut labels = Vec::new();
        for (letter, name) in letters {
            labels.push((attributes.number(name)?, Attribute::Name(letter)));
        }
        labels.extend(spatial.into_iter().zip((0u64..).map(|number| Attribute::Scalar(Scalar::new(number)))));
        labels.sort_by_key(|&(axis, _)| axis);
        let is_permutation = labels.len() <= MAX_RANK && labels.iter().map(|&(axis, _)| axis).eq(0..labels.len());
        require!(is_permutation, "`dimension_numbers` must name each axis once");
        attributes.push(layout, Attribute::List(labels.into_iter().map(|(_, label)| label).collect()));
    }
    Ok(())
}
