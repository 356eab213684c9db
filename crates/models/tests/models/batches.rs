//! Neither neighbours, nor what the caches hold, nor guesses change a text.

use std::collections::BTreeMap;

use einloom::nn::WeightFormat;
use einloom::prelude::*;
use einloom_models::{Drafts, ErrorKind, Generator, LanguageModel, Limits, Request, Sampling, Token};

use crate::case::{Case, assert_refused};

/// Prompts that go as rows and in chunks, of which some start alike, within a page and past one.
fn prompts() -> Vec<Vec<u32>> {
    let text = |length: u32, step: u32| Vec::from_iter((0..length).map(|at| 3 + (at * at * step + at) % 47));
    vec![
        text(70, 1),
        text(3, 2),
        text(140, 3),
        [text(45, 1), text(9, 5)].concat(),
        text(70, 1),
        text(20, 3),
        text(1, 1),
    ]
}

/// The tokens come with their log-probabilities, which show each bit of the logits.
fn sampling(seed: usize) -> Sampling {
    Sampling::new().temperature(1.5).seed(seed as u64).max_tokens(10 + 5 * seed).ignore_end().log_probabilities(2)
}

/// The tokens of each request, of which one more joins at each step, and how many steps there were.
fn together(generator: &mut Generator, requests: Vec<Request>) -> (Vec<Vec<Token>>, usize) {
    let (mut texts, mut requests, mut steps) = (BTreeMap::<_, Vec<_>>::new(), requests.into_iter(), 0);
    while requests.next().map(|it| generator.submit(it).unwrap()).is_some()
        || generator.running() + generator.waiting() > 0
    {
        generator.step().into_iter().for_each(|(id, token)| texts.entry(id).or_default().push(token.unwrap()));
        steps += 1;
    }
    (texts.into_values().collect(), steps)
}

fn plain(generator: Generator) -> Generator {
    generator.drafts(Drafts::Off).unwrap()
}

fn alone(generator: &mut Generator, prompt: &[u32], sampling: &Sampling) -> Vec<Token> {
    generator.forget();
    generator.generate(prompt, sampling).unwrap().map(Result::unwrap).collect()
}

#[test]
fn a_request_has_the_same_bits_in_any_company() {
    for (family, format) in [("llama", WeightFormat::Int8), ("gemma2", WeightFormat::Bf16), ("gpt2", WeightFormat::F32)]
    {
        let case = Case::new(family);
        let load = || Generator::load(&case.source().packed(format)).unwrap();
        let mut reference = plain(load().limits(Limits::new().cache_tokens(256)));
        let expected =
            Vec::from_iter(prompts().iter().enumerate().map(|(seed, it)| alone(&mut reference, it, &sampling(seed))));
        // The smaller caches hold only the longest text, so the others must make way and be read again.
        for tokens in [160, 1024] {
            let mut generator = load().limits(Limits::new().requests(5).cache_tokens(tokens));
            let request =
                |(seed, prompt): (usize, &Vec<u32>)| generator.prompter().generate(prompt, &sampling(seed)).unwrap();
            let requests = prompts().iter().enumerate().map(request).collect();
            assert_eq!(together(&mut generator, requests).0, expected, "{family} in {tokens} tokens");
        }
    }
}

#[test]
fn guesses_save_steps_and_change_no_token() {
    let case = Case::new("llama");
    let load = || Generator::load(&case.source()).unwrap();
    let rough = LanguageModel::load(&case.source().packed(WeightFormat::Int4)).unwrap();
    let (greedy, prompt) = (sampling(12).temperature(0.0), &prompts()[1]);
    for (drafts, sampling) in [(Drafts::Repeats, &greedy), (Drafts::Model(rough), &sampling(12))] {
        let expected = alone(&mut plain(load()), prompt, sampling);
        let mut generator = load().drafts(drafts).unwrap();
        let request = generator.prompter().generate(prompt, sampling).unwrap();
        let (texts, steps) = together(&mut generator, vec![request]);
        assert_eq!(texts[0], expected);
        assert!(steps < expected.len() * 3 / 4, "{steps} steps for {} tokens", expected.len());
    }
    let other = LanguageModel::load(&Case::new("gpt2").source()).unwrap();
    assert_refused(load().drafts(Drafts::Model(other)), ErrorKind::Input, &["the draft model knows"]);
}

#[test]
fn a_prompt_that_was_read_before_takes_one_step() {
    let mut generator = Generator::load(&Case::new("llama").source()).unwrap().limits(Limits::new().cache_tokens(512));
    let request = generator.prompter().generate(&[7; 250], &Sampling::new().max_tokens(1)).unwrap();
    assert_eq!([(); 2].map(|()| together(&mut generator, vec![request.clone()]).1), [2, 1]);
}

#[test]
fn limits_may_be_vast_and_may_shrink_under_a_request() {
    let limits = Limits::new().requests(usize::MAX).cache_tokens(usize::MAX);
    let mut generator = Generator::load(&Case::new("llama").source()).unwrap().limits(limits);
    let [long, short] = [100, 16].map(|length| generator.prompter().generate(&vec![7; length], &sampling(0)).unwrap());
    assert_eq!(together(&mut generator, vec![short.clone()]).0[0].len(), 10);
    generator.submit(long).unwrap();
    let mut generator = generator.limits(limits.cache_tokens(64));
    assert_refused(generator.step().remove(0).1, ErrorKind::Input, &["the caches hold 64"]);
    assert_eq!(together(&mut generator, vec![short]).0[0].len(), 10);
}

#[test]
fn a_model_that_looks_both_ways_reads_its_window_again_as_it_did_at_first() {
    let case = Case::new("llama").with("config.json", serde_json::json!({ "is_causal": false }));
    let mut generator = Generator::load(&case.source()).unwrap().limits(Limits::new().window(32));
    let prompt = &prompts()[0];
    let expected = alone(&mut generator, prompt, &sampling(0));
    generator.submit(generator.prompter().generate(prompt, &sampling(0)).unwrap()).unwrap();
    let mut tokens = Vec::new();
    while tokens.len() < expected.len() {
        for (_, token) in generator.step() {
            tokens.push(token.unwrap());
            generator.forget();
        }
    }
    assert_eq!(tokens, expected);
}

#[test]
fn a_window_shows_the_model_the_start_of_a_text_and_its_end() {
    let mut generator = Generator::load(&Case::new("llama").source()).unwrap().limits(Limits::new().window(32));
    let mut text = Vec::from_iter((0..300).map(|at| 3 + at * at % 41));
    let model = generator.model().clone();
    for token in generator.generate(&text, &Sampling::new().max_tokens(20).ignore_end()).unwrap() {
        // Four tokens stay, and fourteen go at a time.
        let seen = [&text[..4], &text[4 + (text.len() - 32).next_multiple_of(14)..]].concat();
        let padded = Tensor::from(seen.clone()).cast(DType::I32).pad(&[(0, 32 - seen.len())], 0).unsqueeze(0);
        let logits = model.forward(&padded).to_vec::<f32>().unwrap();
        let last = &logits[(seen.len() - 1) * model.vocabulary()..][..model.vocabulary()];
        text.push(token.unwrap().id());
        assert!(last.iter().all(|&logit| logit <= last[text[text.len() - 1] as usize] + 1e-5));
    }
    assert_eq!(text.len(), 320);
}
