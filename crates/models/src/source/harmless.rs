//! The keys that may go unread in each of a model's files, and why. Any other key that nothing reads is an error.
//!
//! Each is a list of names, and a `*` at either end of a name stands for any text.

/// In every file: notes on where it came from.
const NOTES: &str = "_* *_version name_or_path unsloth* transformers.js_config processor_class";

/// In the `config.json` of every family.
pub const MODEL: &[&str] = &[
    // They matter in training alone.
    "*dropout *dropout_prob *_pdrop initializer_range gradient_checkpointing finetuning_task",
    // They choose how `transformers` computes and what it returns, but not the values.
    "dtype torch_dtype use_bfloat16 torchscript attn_implementation pretraining_tp chunk_size_feed_forward",
    "return_dict output_attentions output_hidden_states output_past use_cache tf_legacy_loss tie_encoder_decoder",
    // They describe heads and pipelines that are not run.
    "architectures id2label label2id num_labels problem_type task_specific_params prefix",
    // The tokenizer and the generator read those that matter to them.
    "tokenizer_class bos_token_id eos_token_id pad_token_id unk_token_id sep_token_id cls_token_id mask_token_id",
    "decoder_start_token_id forced_bos_token_id forced_eos_token_id",
    GENERATION,
    DECODING_AIDS,
];

/// What a generator follows. It stands in `config.json` too, where a `generation_config.json` overrules it.
const GENERATION: &str = "max_length max_new_tokens min_length min_new_tokens stop_strings do_sample temperature \
    top_k top_p min_p typical_p epsilon_cutoff eta_cutoff repetition_penalty encoder_repetition_penalty \
    no_repeat_ngram_size encoder_no_repeat_ngram_size bad_words_ids sequence_bias suppress_tokens \
    begin_suppress_tokens exponential_decay_length_penalty num_beams num_beam_groups diversity_penalty \
    length_penalty early_stopping renormalize_logits";

/// Ways to get the same tokens sooner, or with more beside them.
const DECODING_AIDS: &str = "cache_implementation max_cache_len compile_config disable_compile low_memory \
    prefill_chunk_size *assistant* prompt_lookup_num_tokens max_matching_ngram_size target_lookbehind \
    num_return_sequences output_scores output_logits return_dict_in_generate remove_invalid_values";

/// In `generation_config.json`. The tokenizer frames a prompt, which is never empty and never padded.
pub const GENERATOR: &[&str] = &[
    "bos_token_id pad_token_id decoder_start_token_id use_cache output_attentions output_hidden_states chat_format",
    // Whisper's: they time single words, serve a prompt of earlier text, or are the caller's to choose.
    "alignment_heads prev_sot_token_id return_timestamps",
    DECODING_AIDS,
];

/// A language model decodes whatever this says.
pub const LANGUAGE: &str = "is_decoder";

/// Only text is read, so the part that sees images is not run.
pub const VISION_PART: &str = "vision_config mm_tokens_per_image boi_token_index eoi_token_index image_token_index";

/// The context is `n_positions`, the summary is a classifier's, and the arithmetic is always in `f32`.
pub const GPT2: &str = "n_ctx n_special predict_special_tokens summary_* reorder_and_upcast_attn";

/// `transformers` reads none of these either, or only for another of the families.
pub const LLAMA: &str = "is_llama_config max_sequence_length use_mrope sliding_window_size hidden_act attention_bias \
    mlp_bias";

/// For BERT and its kin.
pub const TEXT_ENCODERS: &[&str] = &[
    // They describe poolers and heads that are not run, or what is made of a head's logits.
    "pooler_* tie_word_embeddings tie_weights_ decoder_bias sparse_pred* classifier_* sbert_ce_* sentence_transformers",
    // They say how weights began, or choose kernels.
    "sinusoidal_pos_embds initializer_cutoff_factor deterministic_flash_attn reference_compile repad_logits_with_grad",
    // `transformers` does not read these, which are left from the first BERTs and ModernBERTs.
    "directionality layer_norm_eps",
];

/// Relative positions have no limit, and the rest says how weights began or is read by no class.
pub const T5: &str = "n_positions initializer_factor dropout_rate is_decoder";

/// They matter in training alone, or `transformers` no longer reads them.
pub const BART: &str = "*_layerdrop init_std num_hidden_layers add_bias_logits force_bos_token_to_be_generated is_decoder \
    replacing_rate student_encoder_layers student_decoder_layers";

/// They mask sound in training, serve heads and timings that are not run, or belong in `generation_config.json`.
pub const WHISPER: &str = "apply_spec_augment mask_* classifier_proj_size use_weighted_layer_sum median_filter_width \
    forced_decoder_ids";

/// In the settings of Whisper's spectrogram: they follow from the others, or shape batches.
pub const SPECTROGRAM: &[&str] =
    &["*feature_extractor_type *mel_filters *n_samples *nb_max_frames *return_attention_mask"];

/// They shape a backbone's outputs, a pooler and a decoder of masked patches, none of which a classifier has.
pub const IMAGES: &str = "out_features out_indices stage_names pooler_* encoder_stride tie_word_embeddings is_decoder";

/// In `tokenizer_config.json`.
pub const TOKENIZER: &[&str] = &[
    // They name files, or describe them.
    "*_file vocab_size backend is_local local_files_only from_slow use_fast verbose",
    // They shape batches, or record the last call before saving.
    "padding_side pad_to_multiple_of pad_token_type_id max_length stride truncation_strategy",
    "padding truncation return_* trim_offsets",
    // Whisper's prompt follows from `generation_config.json`.
    "language task predict_timestamps",
    // T5's sentinels are in its vocabulary already.
    "extra_ids",
    // Beside a `tokenizer.json`, `transformers` reads none of these either.
    "add_bos_token add_eos_token do_basic_tokenize never_split sp_model_kwargs spaces_between_special_tokens",
    // The chat template is read apart, and the rest serves no template.
    "chat_template use_default_system_prompt response_template response_schema chat_control_tokens",
];

/// Each is read by one class of tokenizer, and the other classes that are known pass it over.
pub const TOKENIZER_CLASSES: &str = "do_lower_case strip_accents tokenize_chinese_chars add_prefix_space legacy";

/// In `config_sentence_transformers.json`: how vectors are compared, and which libraries saved them.
pub const SENTENCES: &[&str] = &["similarity_fn_name requirements"];

/// In `sentence_bert_config.json`: how a batch is laid out.
pub const SENTENCE_ENCODER: &[&str] = &["unpad_inputs"];

/// In the pooling's `config.json`: the width is the encoder's.
pub const POOLING: &[&str] = &["*embedding_dimension"];

/// In `preprocessor_config.json`.
pub const PREPROCESSOR: &[&str] = &[
    // Images are always read as red, green and blue, and the rest lays out batches.
    "do_convert_rgb data_format input_data_format device return_tensors disable_grouping",
    // They size steps that are refused if they are on, or that only ConvNext's processor has.
    "crop_size pad_size crop_pct",
];

/// In a GGUF file.
pub const GGUF: &[&str] = &[
    // They say what the model is, who made it, and how it was quantised.
    "general.name general.author general.version general.organization general.finetune general.basename",
    "general.description general.quantized_by general.size_label general.parameter_count general.license* general.url",
    "general.doi general.uuid general.repo_url general.source.* general.base_model.* general.dataset* general.tags",
    "general.languages general.file_type quantize.* mradermacher.* *.rope.scaling.finetuned",
    // They are read apart: the layout of the files, and the long lists.
    "general.alignment split.* *.ggml.tokens *.ggml.token_type *.ggml.scores *.ggml.merges",
    // These tokens pad batches, or serve tasks that are not run.
    "*.padding_token_id *.seperator_token_id *.cls_token_id *.mask_token_id tokenizer.ggml.fim_*",
    "*.prefix_token_id *.suffix_token_id *.middle_token_id",
    // They repeat what other keys say, and BPE leaves no spaces to clean up.
    "tokenizer.chat_templates tokenizer.huggingface.json tokenizer.ggml.clean_spaces",
];

/// Whether one of `lists` has `key`.
pub fn lists(lists: &[&str], key: &str) -> bool {
    let matches = |name: &str| match (name.strip_prefix('*'), name.strip_suffix('*')) {
        (Some(_), Some(_)) => key.contains(name.trim_matches('*')),
        (Some(end), None) => key.ends_with(end),
        (None, Some(start)) => key.starts_with(start),
        (None, None) => key == name,
    };
    lists.iter().chain([&NOTES]).flat_map(|list| list.split_whitespace()).any(matches)
}
