//! Models whose settings are changed, against what `scripts/model_setting_cases.py` recorded from `transformers`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use einloom::prelude::*;
use einloom_models::{ChatTemplate, Generator, ImageModel, LanguageModel, Source, Tokenizer};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::case::{Case, fixture, read_json};
use crate::{chat, images};

#[derive(Deserialize)]
struct Recorded<T> {
    family: String,
    /// For each file, the keys to set, or nothing to remove it.
    changes: BTreeMap<String, Option<Value>>,
    text: String,
    expected: T,
}

/// Requires that `run` makes of each case of a `kind`, and of its text, what was recorded.
fn check<T: DeserializeOwned + Debug + PartialEq>(kind: &str, run: impl Fn(&Source, &str) -> T) {
    let cases = Vec::<Recorded<T>>::deserialize(&read_json(&fixture("../settings.json"))[kind]).unwrap();
    assert!(!cases.is_empty());
    let faults = cases.iter().filter_map(|Recorded { family, changes, text, expected }| {
        let case = changes.iter().fold(Case::new(family), |case, (file, keys)| match keys {
            Some(keys) => case.with(file, keys.clone()),
            None => case.without(file),
        });
        let found = run(&case.source(), text);
        (found != *expected).then(|| format!("{}: {found:?}, not {expected:?}\n", serde_json::json!(changes)))
    });
    let faults = String::from_iter(faults);
    assert!(faults.is_empty(), "{faults}");
}

/// Numbers that count as equal where they differ only in rounding.
#[derive(Debug, Deserialize)]
struct Floats(Vec<f32>);

impl PartialEq for Floats {
    fn eq(&self, other: &Floats) -> bool {
        self.0.len() == other.0.len() && self.0.iter().zip(&other.0).all(|(a, b)| (a - b).abs() < 2e-5)
    }
}

#[test]
fn bans_biases_limits_and_beams_give_the_same_tokens() {
    check("continuations", |source, text| {
        let mut generator = Generator::load(source).unwrap();
        let (prompt, sampling) = (generator.tokenizer().encode(text).unwrap(), generator.sampling());
        // A shorter prompt comes first, so that the caches hold something.
        generator.generate(&prompt[..prompt.len().div_ceil(2)], &sampling).unwrap().next();
        Vec::from_iter(generator.generate(&prompt, &sampling).unwrap().map(|token| token.unwrap().id()))
    });
}

#[test]
fn each_cut_leaves_the_same_tokens_to_draw() {
    check("draws", |source, text| {
        let mut generator = Generator::load(source).unwrap();
        let (prompt, sampling) = (generator.tokenizer().encode(text).unwrap(), generator.sampling());
        let first =
            |seed| generator.generate(&prompt, &sampling.clone().seed(seed)).unwrap().next().unwrap().unwrap().id();
        BTreeSet::from_iter((0..400).map(first))
    });
}

#[test]
fn a_tokenizers_settings_overrule_its_file() {
    check("encodings", |source, text| Tokenizer::load(source).unwrap().encode(text).unwrap());
}

#[test]
fn templates_have_the_same_filters_and_tokens() {
    check("prompts", |source, _| ChatTemplate::load(source).unwrap().prompt(&chat::conversation()).unwrap());
}

#[test]
fn sight_and_rope_give_the_same_logits() {
    check("logits", |source, _| {
        let logits = LanguageModel::load(source).unwrap().forward(&Tensor::arange(12, DType::I32).unsqueeze(0));
        Floats(logits.index(ix![0, .., 0]).to_vec().unwrap())
    });
}

#[test]
fn an_image_gets_the_same_scores() {
    check("scores", |source, _| {
        let model = ImageModel::load(source).unwrap();
        Floats(model.scores(&model.forward(&images::input(source))).to_vec().unwrap())
    });
}
