//! Encoders with heads, pairs of texts, and vocabularies without a `tokenizer.json`.

use einloom::prelude::*;
use einloom_models::{Encoded, ErrorKind, ModelKind, Scorer, ScoringModel, SentenceModel, Source, Task};
use serde_json::json;

use crate::case::{Case, array, assert_close, assert_matches, assert_refused, distance, fact};

const CLASSIFIERS: [&str; 7] =
    ["bert-rerank", "distilbert", "roberta", "roberta.xlm", "mpnet", "modernbert", "modernbert.mean"];

fn forward(case: &str, model: &ScoringModel) -> Tensor {
    let family = case.split('.').next().unwrap();
    let [tokens, segments, mask] = ["tokens", "segments", "mask"].map(|name| array(&format!("{family}.{name}")));
    let logits = model.forward(&tokens, &segments, &mask);
    if logits.rank() == 3 { logits * mask.unsqueeze(-1).cast(DType::F32) } else { logits }
}

fn pairs(scorer: &Scorer) -> Vec<Encoded> {
    let (query, passages) = (fact::<String>("query"), fact::<Vec<String>>("passages"));
    passages.iter().map(|passage| scorer.encode_pair(&query, passage).unwrap()).collect()
}

#[test]
fn each_family_has_the_logits_and_gradients_of_transformers() {
    for (case, task) in CLASSIFIERS.map(|case| (case, Task::Classify)).into_iter().chain([("bert-tag", Task::Tag)]) {
        let model = ScoringModel::load(&Case::new(case).source(), task).unwrap();
        assert_matches(case, &model, |model| forward(case, model));
    }
}

#[test]
fn pairs_are_framed_as_each_family_expects() {
    for case in CLASSIFIERS.into_iter().filter(|case| !case.contains('.')) {
        let scorer = Scorer::load(&Case::new(case).source(), Task::Classify).unwrap();
        assert_close(&scorer.logits(&pairs(&scorer)).unwrap(), &format!("{case}.output"));
    }
}

#[test]
fn vocabularies_read_the_same_as_windows_saves_them() {
    for (family, file) in [("distilbert", "vocab.txt"), ("roberta", "merges.txt")] {
        let text = std::fs::read_to_string(Case::new(family).path(file)).unwrap();
        let case = Case::new(family).with_text(file, &format!("\u{feff}{}", text.replace('\n', "\r\n")));
        let scorer = Scorer::load(&case.source(), Task::Classify).unwrap();
        assert_close(&scorer.logits(&pairs(&scorer)).unwrap(), &format!("{family}.output"));
    }
    let unmerged = Case::new("roberta").without("merges.txt");
    assert_refused(Scorer::load(&unmerged.source(), Task::Classify), ErrorKind::NotFound, &["merges.txt"]);
}

#[test]
fn entities_are_those_of_the_pipeline() {
    let scorer = Scorer::load(&Case::new("bert-tag").source(), Task::Tag).unwrap();
    let texts = Vec::from_iter(fact::<Vec<String>>("passages").iter().map(|text| scorer.encode(text).unwrap()));
    let expected = fact::<Vec<Vec<(String, usize, usize, f32)>>>("entities");
    assert!(expected.concat().len() > 2);
    for (found, expected) in scorer.entities(&texts).unwrap().iter().zip(expected) {
        assert_eq!(found.len(), expected.len());
        for (found, (label, start, end, score)) in found.iter().zip(expected) {
            assert_eq!((&found.label, &found.span), (&label, &(start..end)));
            assert!((found.score - score).abs() < 1e-5);
        }
    }
}

#[test]
fn entities_are_whole_words_where_tokens_begin_with_spaces() {
    for adds_space in [false, true] {
        let config = json!({ "architectures": ["RobertaForTokenClassification"], "id2label": { "0": "B-word" }, "label2id": null });
        let case = Case::new("roberta").with("config.json", config);
        let case =
            case.with("tokenizer_config.json", json!({ "add_prefix_space": adds_space })).with_weights(|weights| {
                let width = weights["classifier.dense.bias"].size(0);
                weights.insert("classifier.weight".into(), Tensor::zeros([1, width], DType::F32));
                weights.insert("classifier.bias".into(), Tensor::zeros([1], DType::F32));
            });
        let (scorer, text) = (Scorer::load(&case.source(), Task::Tag).unwrap(), "the weft the Émile a");
        let entities = scorer.entities(&[scorer.encode(text).unwrap()]).unwrap().remove(0);
        assert!(entities.iter().map(|entity| &text[entity.span.clone()]).eq(text.split(' ')), "{entities:?}");
    }
}

#[test]
fn the_longer_text_of_a_pair_is_cut_first() {
    let case = Case::new("bert-rerank").with("tokenizer_config.json", json!({ "model_max_length": 8 }));
    let scorer = Scorer::load(&case.source(), Task::Rerank).unwrap();
    assert_refused(scorer.encode_pair("a b", "c d e f"), ErrorKind::Input, &["9 tokens", "to 8"]);
    let whole = scorer.encode_pair("a b", "c d e").unwrap();
    let cut = scorer.truncating().encode_pair("a b", "c d e f g h i j k").unwrap();
    assert_eq!((cut.tokens(), cut.segments()), (whole.tokens(), &[0, 0, 0, 0, 1, 1, 1, 1][..]));
}

#[test]
fn a_head_for_another_task_is_refused_before_its_weights_are_needed() {
    let load = |case, task| Scorer::load(&Case::new(case).without("model.safetensors").source(), task);
    assert_refused(load("distilbert", Task::Rerank), ErrorKind::Unsupported, &["one label, to rerank"]);
    assert_refused(load("bert-tag", Task::Classify), ErrorKind::Unsupported, &["ForTokenClassification"]);
    assert_refused(load("bert", Task::Tag), ErrorKind::Unsupported, &["BertModel", "to tag"]);
    assert_refused(load("gpt2", Task::Rerank), ErrorKind::Unsupported, &["gpt2", "modernbert"]);
    let kind = |case| ModelKind::of(&Case::new(case).source()).unwrap();
    assert_eq!(["bert-rerank", "bert-tag"].map(kind), [Task::Rerank, Task::Tag].map(ModelKind::Scoring));
}

#[test]
fn each_family_embeds_whatever_the_padding() {
    for family in ["distilbert", "roberta", "mpnet", "modernbert"] {
        let case = Case::new(family).with("config.json", json!({ "architectures": null }));
        let model = SentenceModel::load(&case.source()).unwrap();
        let [tokens, mask] = ["tokens", "mask"].map(|name| array(&format!("{family}.{name}")));
        let length = mask.index(1).cast(DType::I32).sum(..).item::<i32>().unwrap() as usize;
        let [short, all] = [&tokens, &mask].map(|it| it.narrow(0, 1, 1).narrow(1, 0, length));
        assert!(distance(&model.forward(&short, &all), &model.forward(&tokens, &mask).narrow(0, 1, 1)) < 2e-5);
    }
}

#[test]
fn a_model_with_new_labels_is_saved_with_its_vocabulary() {
    for family in ["roberta", "modernbert"] {
        let (case, folder) = (Case::new(family), tempfile::tempdir().unwrap());
        let labels = ["plain", "twill"].map(String::from);
        let model = ScoringModel::load(&case.source(), Task::Classify).unwrap().with_labels(&Key::new(0), &labels);
        model.save(&case.source(), &folder).unwrap();
        let scorer = Scorer::load(&Source::open(&folder).unwrap(), Task::Classify).unwrap();
        assert_eq!(scorer.model().labels(), labels);
        assert!(distance(&scorer.logits(&pairs(&scorer)).unwrap(), &forward(family, &model)) < 2e-5);
    }
}
