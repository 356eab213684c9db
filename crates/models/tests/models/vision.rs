//! timm's networks, DINOv2 and CLIP, against what `scripts/vision_cases.py` recorded.

use einloom::data::read_image;
use einloom_models::ErrorKind::{Format, Input, NotFound, Unsupported};
use einloom_models::{Clip, ImageEncoder, ImageModel, ModelKind, Preprocessor, Result, Source, Tokenizer};
use serde_json::{Value, json};

use crate::case::{Case, array, assert_close, assert_matches, assert_refused, distance, fact, fixture, read_json};
use crate::images::input;

const TIMM: [&str; 3] = ["timm-resnet", "timm-resnext", "timm-mobilenet"];

/// A case whose `file` has the `changes` in the object under `key`, or with an empty one, at its top.
fn changed(name: &str, file: &str, key: &str, changes: Value) -> Case {
    if key.is_empty() {
        return Case::new(name).with(file, changes);
    }
    let mut part = read_json(&fixture(name).join(file))[key].take();
    changes.as_object().unwrap().iter().for_each(|(key, value)| part[key] = value.clone());
    Case::new(name).with(file, json!({ key: part }))
}

fn load(source: &Source) -> Result<ImageEncoder> {
    Preprocessor::load(source).and_then(|_| ImageEncoder::load(source))
}

#[test]
fn each_classifier_has_the_logits_and_gradients_of_its_library() {
    for name in TIMM.into_iter().chain(["dinov2"]) {
        let case = Case::new(name);
        let (model, images) = (ImageModel::load(&case.source()).unwrap(), input(&case.source()));
        assert_matches(name, &model, |model| model.forward(&images));
        assert_eq!(ModelKind::of(&case.source()).unwrap(), ModelKind::Image);
    }
}

#[test]
fn images_are_resized_to_the_very_bytes() {
    for name in TIMM.into_iter().chain(["dinov2", "dinov2-gated", "clip"]) {
        let preprocessor = Preprocessor::load(&Case::new(name).source()).unwrap();
        let resized = preprocessor.resize(&read_image(fixture("noise.png")).unwrap()).unwrap();
        assert_eq!(distance(&resized, &array(&format!("{name}.resized"))), 0.0, "{name}");
    }
}

#[test]
fn an_encoder_gives_vectors_with_or_without_a_classifier() {
    for name in ["timm-resnet", "clip"] {
        let case = Case::new(name);
        let encoder = ImageEncoder::load(&case.source()).unwrap();
        assert_close(&encoder.forward(&input(&case.source())), &format!("{name}.vectors"));
        assert_eq!(encoder.features(), array(&format!("{name}.vectors")).size(1));
    }
    for name in ["dinov2", "dinov2-gated"] {
        let case = Case::new(name);
        let tokens = ImageEncoder::load(&case.source()).unwrap().local_features(&input(&case.source()));
        assert_close(&tokens, &format!("{name}.tokens"));
    }
    let case = Case::new("dinov2-gated");
    let (encoder, images) = (ImageEncoder::load(&case.source()).unwrap(), input(&case.source()));
    assert_matches("dinov2-gated", &encoder, |encoder| encoder.forward(&images));
}

#[test]
fn clip_has_the_tokens_vectors_logits_and_gradients_of_transformers() {
    let texts: Vec<String> = fact("clip.texts");
    for name in ["clip", "clip.old"] {
        let case = Case::new(name);
        let (clip, tokenizer) = (Clip::load(&case.source()).unwrap(), Tokenizer::load(&case.source()).unwrap());
        let (tokens, images) = (clip.tokens(&tokenizer, &texts).unwrap(), input(&case.source()));
        assert_eq!(distance(&tokens, &array("clip.tokens")), 0.0);
        assert_matches(name, &clip, |clip| clip.logits(&clip.image_vectors(&images), &clip.text_vectors(&tokens)));

        let many = clip.embed_texts(&tokenizer, &vec![&texts[..]; 17].concat()).unwrap();
        assert_close(&many.slice(0, -2..), &format!("{name}.text_vectors"));
        assert_eq!(clip.embed_texts(&tokenizer, &texts[..0]).unwrap().shape()[..], [0, 8]);
        assert_refused(clip.tokens(&tokenizer, &["a ".repeat(39)]), Input, &["41 tokens", "1 to 40"]);
    }
}

#[test]
fn timm_names_classes_by_a_list_by_their_numbers_or_not_at_all() {
    for (key, names, labels) in [
        ("", Value::Null, ["LABEL_0", "LABEL_1", "LABEL_2"]),
        ("", json!({ "2": "reed", "0": "warp" }), ["warp", "LABEL_1", "reed"]),
        ("pretrained_cfg", json!(["warp", "weft", "reed"]), ["warp", "weft", "reed"]),
    ] {
        let case = changed("timm-resnet", "config.json", key, json!({ "label_names": names }));
        assert_eq!(ImageModel::labels_of(&case.source()).unwrap(), labels);
    }
    for changes in [json!({ "label_names": ["a", "b", "c", "d"] }), json!({ "num_classes": u32::MAX })] {
        let case = Case::new("timm-resnet").with("config.json", changes);
        assert_refused(ImageModel::load(&case.source()), Format, &["config.json", "classes"]);
    }
}

#[test]
fn a_model_that_does_another_job_is_refused() {
    let headless = Case::new("timm-resnet").with("config.json", json!({ "num_classes": 0 }));
    for case in [Case::new("dinov2-gated"), headless] {
        assert_refused(ImageModel::load(&case.source()), Unsupported, &["without a classifier"]);
        assert!(load(&case.source()).is_ok());
    }
    assert_refused(ImageModel::load(&Case::new("clip").source()), Unsupported, &["no classes"]);
    assert_refused(Clip::load(&Case::new("vit").source()), Unsupported, &["vit", "must be clip"]);
}

#[test]
fn settings_that_cannot_be_followed_are_named_before_the_weights_are_needed() {
    const TIMM: (&str, &str) = ("timm-resnet", "config.json");
    const DINOV2: (&str, &str) = ("dinov2", "config.json");
    const BIT: (&str, &str) = ("dinov2", "preprocessor_config.json");
    const CLIP: (&str, &str) = ("clip", "config.json");
    for ((name, file), key, changes, kind, cause) in [
        (TIMM, "", json!({ "architecture": "resnet50_gn" }), Unsupported, "resnet50_gn"),
        (TIMM, "", json!({ "architecture": "resnext50_0x4d" }), Unsupported, "resnext50_0x4d"),
        (TIMM, "", json!({ "architecture": "mobilenetv2_100" }), Unsupported, "`model_args.channels`"),
        (TIMM, "", json!({ "global_pool": "max" }), Unsupported, "global_pool"),
        (TIMM, "", json!({ "twist": 1 }), Unsupported, "`twist`"),
        (TIMM, "", json!({ "pretrained_cfg": null }), Format, "`pretrained_cfg` is missing"),
        (TIMM, "model_args", json!({ "output_stride": 8 }), Unsupported, "`model_args.output_stride`"),
        (TIMM, "model_args", json!({ "layers": [1] }), Format, "`model_args.layers`"),
        (TIMM, "model_args", json!({ "drop_rate": 0.1 }), NotFound, "model.safetensors"),
        (TIMM, "pretrained_cfg", json!({ "crop_mode": "border" }), Unsupported, "border"),
        (TIMM, "pretrained_cfg", json!({ "crop_pct": 1.15 }), Unsupported, "crop_pct"),
        (TIMM, "pretrained_cfg", json!({ "input_size": [1, 20, 20] }), Unsupported, "input_size"),
        (TIMM, "pretrained_cfg", json!({ "input_size": [3, 99999, 99999] }), Format, "at most"),
        (TIMM, "pretrained_cfg", json!({ "twist": 1 }), Unsupported, "`pretrained_cfg.twist`"),
        (DINOV2, "", json!({ "mlp_ratio": 1e30 }), Format, "mlp_ratio"),
        (DINOV2, "", json!({ "num_register_tokens": 4 }), Unsupported, "num_register_tokens"),
        (BIT, "", json!({ "crop_size": 20 }), Unsupported, "crop_size"),
        (BIT, "", json!({ "crop_size": 3 }), Format, "patch_size"),
        (BIT, "", json!({ "do_center_crop": false }), Unsupported, "do_center_crop"),
        (CLIP, "text_config", json!({ "twist": 1 }), Unsupported, "`text_config.twist`"),
        (CLIP, "text_config", json!({ "num_beams": 1, "_name_or_path": "" }), NotFound, "model.safetensors"),
        (CLIP, "vision_config", json!({ "image_size": 24 }), Format, "image_size"),
    ] {
        let case = changed(name, file, key, changes).without("model.safetensors");
        assert_refused(load(&case.source()), kind, &[cause]);
    }
}
