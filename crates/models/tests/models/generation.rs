//! Decoding from the caches, sampling, streaming and stopping.

use einloom_models::{ErrorKind, Generator, Sampling, Token};
use serde::Deserialize;
use serde_json::json;

use crate::case::{Case, assert_refused, fact};

#[derive(Debug, Deserialize, PartialEq)]
struct Continuation {
    tokens: Vec<u32>,
    text: String,
}

fn continuation(generator: &mut Generator, prompt: &[u32], sampling: &Sampling) -> Continuation {
    let tokens = Vec::from_iter(generator.generate(prompt, sampling).unwrap().map(Result::unwrap));
    Continuation { tokens: tokens.iter().map(Token::id).collect(), text: tokens.iter().map(Token::text).collect() }
}

/// The sampling that the fixtures were made with, but for the end token.
fn recorded() -> Sampling {
    Sampling::new().max_tokens(16).repetition_penalty(1.5)
}

fn start(case: &Case) -> (Generator, Vec<u32>) {
    let generator = Generator::load(&case.source()).unwrap();
    let prompt = generator.tokenizer().encode(&fact::<String>("prompt")).unwrap();
    (generator, prompt)
}

#[test]
fn every_family_writes_what_transformers_does() {
    for name in ["llama.yarn", "qwen2.sliding", "qwen3", "gemma2", "gpt2"] {
        let (mut generator, short) = start(&Case::new(name));
        // The long prompt is a whole chunk and a padded one.
        for (length, prompt) in [("long", fact("long_prompt")), ("short", short)] {
            let expected = fact(&format!("{name}.{length}"));
            assert_eq!(continuation(&mut generator, &prompt, &recorded().ignore_end()), expected, "{name}, {length}");
        }
    }
}

#[test]
fn decoding_without_drafts_compiles_once() {
    let (generator, prompt) = start(&Case::new("llama"));
    let mut generator = generator.drafts(einloom_models::Drafts::Off).unwrap();
    let mut tokens = generator.generate(&prompt, &Sampling::new().max_tokens(200).ignore_end()).unwrap();
    assert_eq!(tokens.by_ref().take(2).flatten().count(), 2);
    let compilations = einloom::compilations();
    assert_eq!((tokens.flatten().count(), einloom::compilations()), (198, compilations));
}

#[test]
fn what_the_caches_remember_changes_no_token() {
    let (mut generator, prompt) = start(&Case::new("gemma2"));
    let first = continuation(&mut generator, &prompt, &recorded()).tokens;
    let prompts =
        [[&prompt[..], &first, &[9, 8]].concat(), [&prompt[..4], &[7]].concat(), prompt[..3].to_vec(), vec![5; 200]];
    let remembered = prompts.each_ref().map(|prompt| continuation(&mut generator, prompt, &recorded()));
    for (prompt, remembered) in prompts.iter().zip(remembered) {
        generator.forget();
        assert_eq!(continuation(&mut generator, prompt, &recorded()), remembered);
    }
}

#[test]
fn a_seed_decides_the_draws_and_no_character_is_split() {
    let (mut generator, prompt) = start(&Case::new("llama"));
    let sampling = Sampling::new().temperature(3.0).max_tokens(200).ignore_end();
    let drawn = continuation(&mut generator, &prompt, &sampling);
    assert_eq!(continuation(&mut generator, &prompt, &sampling), drawn);
    assert_ne!(continuation(&mut generator, &prompt, &sampling.seed(1)), drawn);
    // Each token is a byte, so such a character took several.
    assert!(drawn.text.chars().any(|letter| !letter.is_ascii() && letter != char::REPLACEMENT_CHARACTER));
    assert_eq!(drawn.text, generator.tokenizer().decode(&drawn.tokens).unwrap());
}

#[test]
fn it_stops_at_the_models_end_tokens_and_before_given_texts() {
    let Continuation { tokens, text } = fact("gpt2.short");
    let end = (3..16).find(|&at| !tokens[..at].contains(&tokens[at])).unwrap();
    let case = Case::new("gpt2").with("generation_config.json", json!({ "eos_token_id": [999, tokens[end]] }));
    let (mut generator, prompt) = start(&case);
    let ended = continuation(&mut generator, &prompt, &recorded());
    assert_eq!(ended.tokens, tokens[..=end]);
    assert_eq!(ended.text.trim(), generator.tokenizer().decode(&tokens[..end]).unwrap().trim());

    let stop = &text[6..10];
    let stopped = continuation(&mut generator, &prompt, &recorded().ignore_end().stop("absent").stop(stop));
    assert_eq!(stopped.text, text[..text.find(stop).unwrap()]);
    assert!(stopped.tokens.len() < tokens.len());

    let varied = Sampling::new().temperature(100.0).max_tokens(140).ignore_end();
    let whole = continuation(&mut generator, &prompt, &varied).tokens;
    let (at, special) =
        whole.iter().enumerate().find_map(|(at, &id)| Some((at, *["<pad>", "<s>", "</s>"].get(id as usize)?))).unwrap();
    assert_eq!(continuation(&mut generator, &prompt, &varied.stop(special)).tokens, whole[..=at]);
}

#[test]
fn the_bytes_of_tokens_add_up_to_their_text() {
    for (name, text, bytes) in [("llama", "a é\n\u{7f}\u{ad}</s>", "a é\n\u{7f}\u{ad}</s>"), ("gpt2", "a bc", " a bc")]
    {
        let (generator, _) = start(&Case::new(name));
        let tokens = generator.tokenizer().encode_bare(text).unwrap();
        assert_eq!(
            Vec::from_iter(tokens.iter().flat_map(|&token| generator.tokenizer().bytes(token))),
            bytes.as_bytes()
        );
    }
}

#[test]
fn the_model_recommends_its_sampling() {
    let settings = |do_sample| json!({ "do_sample": do_sample, "temperature": 0.6, "top_k": 20, "top_p": 0.9 });
    let recommended =
        |do_sample| start(&Case::new("gpt2").with("generation_config.json", settings(do_sample))).0.sampling();
    assert_eq!(recommended(true), Sampling::new().temperature(0.6).top_k(20).top_p(0.9));
    assert_eq!(recommended(false), Sampling::new());
}

#[test]
fn the_context_ends_a_text_and_refuses_a_longer_prompt() {
    let (mut generator, _) = start(&Case::new("gpt2"));
    let endless = Sampling::new().max_tokens(usize::MAX).ignore_end();
    assert_eq!(continuation(&mut generator, &[5; 157], &endless).tokens.len(), 4);
    assert_eq!(continuation(&mut generator, &[5; 160], &endless).tokens.len(), 1);
    assert_eq!(continuation(&mut generator, &[5], &Sampling::new().max_tokens(0)).tokens.len(), 0);
    assert_refused(generator.generate(&[5; 161], &endless), ErrorKind::Input, &["161 tokens", "context is 160"]);
    assert_refused(generator.generate(&[], &endless), ErrorKind::Input, &["empty"]);
    assert_refused(generator.generate(&[64], &endless), ErrorKind::Input, &["token 64", "vocabulary of 64"]);
    for (sampling, cause) in [
        (Sampling::new().temperature(f64::NAN), "temperature"),
        (Sampling::new().top_p(0.0), "top-p"),
        (Sampling::new().repetition_penalty(0.0), "penalty"),
        (Sampling::new().stop(""), "empty"),
    ] {
        assert_refused(generator.generate(&[5], &sampling), ErrorKind::Input, &[cause]);
    }
}
