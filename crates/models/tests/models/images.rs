//! ResNets, ViT, and their preprocessing.

use einloom::data::read_image;
use einloom::prelude::*;
use einloom_models::{ErrorKind, ImageModel, Preprocessor, Source};
use serde_json::json;

use crate::case::{Case, array, assert_matches, assert_refused, distance, fixture};

pub fn input(source: &Source) -> Tensor {
    let preprocessor = Preprocessor::load(source).unwrap();
    preprocessor.normalize(&preprocessor.resize(&read_image(fixture("noise.png")).unwrap()).unwrap().unsqueeze(0))
}

#[test]
fn every_family_has_the_logits_and_gradients_of_transformers() {
    for name in ["resnet", "resnet.early", "resnet-basic", "vit"] {
        let case = Case::new(name);
        let (model, images) = (ImageModel::load(&case.source()).unwrap(), input(&case.source()));
        assert_eq!(model.labels(), ["warp", "weft", "shuttle"]);
        assert_matches(name, &model, |model| model.forward(&images));
    }
}

#[test]
fn each_filter_gives_the_very_bytes_that_pillow_does() {
    for name in ["resnet", "resnet-basic", "vit"] {
        let resized =
            Preprocessor::load(&Case::new(name).source()).unwrap().resize(&read_image(fixture("noise.png")).unwrap());
        assert_eq!(distance(&resized.unwrap(), &array(&format!("{name}.resized"))), 0.0, "{name}");
    }
}

#[test]
fn a_tall_image_is_scaled_along_its_height_first_as_in_pillow() {
    let square = Case::new("resnet").with("preprocessor_config.json", json!({ "size": { "shortest_edge": 384 } }));
    let preprocessor = Preprocessor::load(&square.source()).unwrap();
    let tall = Key::new(0).integers([3, 500, 400], 0..256).cast(DType::U8);
    let [upright, lying] = [tall.clone(), tall.t()].map(|image| preprocessor.resize(&image).unwrap());
    assert_eq!(distance(&upright, &lying.t()), 0.0);
}

#[test]
fn an_image_of_any_proportions_is_resized() {
    let preprocessor = Preprocessor::load(&Case::new("resnet").source()).unwrap();
    for [height, width] in [[1, 1], [1, 20_000], [20_000, 1]] {
        let resized = preprocessor.resize(&Tensor::full([3, height, width], 77_u8)).unwrap();
        assert_eq!(resized.to_vec::<u8>().unwrap(), [77; 3 * 20 * 20]);
    }
    for wrong in [Tensor::zeros([3, 0, 4], DType::U8), Tensor::zeros([3, 4, 4], DType::F32)] {
        assert_refused(preprocessor.resize(&wrong), ErrorKind::Input, &["u8(3, height, width)"]);
    }
}

#[test]
fn preprocessing_that_cannot_be_followed_is_refused() {
    for (changes, kind, cause) in [
        (json!({ "image_processor_type": "DonutImageProcessor" }), ErrorKind::Unsupported, "Donut"),
        (json!({ "resample": 0 }), ErrorKind::Unsupported, "`resample` of 0"),
        (json!({ "do_center_crop": true }), ErrorKind::Unsupported, "do_center_crop"),
        (json!({ "size": 32 }), ErrorKind::Format, "image_size"),
        (json!({ "image_std": [1, 0, 1] }), ErrorKind::Format, "image_std"),
    ] {
        assert_refused(
            Preprocessor::load(&Case::new("vit").with("preprocessor_config.json", changes).source()),
            kind,
            &[cause],
        );
    }
}

#[test]
fn a_model_with_new_labels_is_saved_as_a_folder_that_loads() {
    let labels = Vec::from_iter((0..12).map(|class| format!("class {class}")));
    for case in ["resnet", "vit", "timm-resnet", "dinov2"].map(Case::new) {
        let model = ImageModel::load(&case.source()).unwrap().with_labels(&Key::new(0), &labels);
        model.save(&case.source(), case.path("tuned")).unwrap();
        let source = Source::open(case.path("tuned")).unwrap();
        let saved = ImageModel::load(&source).unwrap();
        assert_eq!(saved.labels(), labels);
        assert_eq!(distance(&saved.forward(&input(&source)), &model.forward(&input(&case.source()))), 0.0);
    }
}

#[test]
fn a_lone_class_is_scored_by_its_sigmoid() {
    let model = ImageModel::load(&Case::new("vit").source()).unwrap().with_labels(&Key::new(0), &["flawed".into()]);
    assert_eq!(model.scores(&Tensor::from([[0.0_f32]])).to_vec::<f32>().unwrap(), [0.5]);
}
