//! The keys that may go unread in the files of these families, beside those of [`crate::source::harmless`], and why.

/// What a classifier reads, and an encoder has no use for.
pub const CLASSES: &str = "num_classes label_names label_descriptions";

/// The first two matter in training alone, and the others shape a backbone's outputs.
pub const DINOV2: &str = "layerscale_value drop_path_rate apply_layernorm reshape_hidden_states";

/// They give the weights from which training starts.
pub const CLIP: &str = "initializer_factor logit_scale_init_value";

/// In the settings of either of CLIP's towers: they repeat, or are overruled by, those of the whole.
pub const CLIP_TOWER: &str = "model_type projection_dim is_encoder_decoder";

/// The width follows from the `architecture`, and `transformers` pools before a classifier whatever it is told.
pub const TIMM: &str = "num_features do_pooling";

/// In timm's `model_args`: they matter in training alone, or repeat what stands outside.
pub const TIMM_ARGUMENTS: &[&str] = &["drop_rate drop_path_rate drop_block_rate zero_init_last num_classes"];

/// In timm's `pretrained_cfg`.
pub const TIMM_PREPROCESSING: &[&str] = &[
    // They say what the weights are, and where they came from.
    "architecture tag source url file hf_hub_id license description origin_url paper_name paper_ids notes",
    // They serve other sizes and channels than those of training, which timm too uses only when asked.
    "test_input_size test_crop_pct test_pool_size min_input_size fixed_input_size pool_size first_conv classifier",
    // The classifier reads them.
    "label_offset",
    CLASSES,
];
