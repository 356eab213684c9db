//! Requests that share a generator.

use std::collections::BTreeMap;
use std::thread;

use einloom_models::{ErrorKind, Finish, Generator, Limits, RequestId, Sampling, Token};
use serde_json::json;

use crate::case::{Case, assert_refused};

/// The tokens of each request, once all have ended.
fn drain(generator: &mut Generator) -> BTreeMap<RequestId, Vec<Token>> {
    let mut texts = BTreeMap::<_, Vec<_>>::new();
    while generator.running() + generator.waiting() > 0 {
        generator.step().into_iter().for_each(|(id, token)| texts.entry(id).or_default().push(token.unwrap()));
    }
    texts
}

#[test]
fn a_request_gives_what_generating_alone_does_unless_it_is_cancelled() {
    let mut generator = Generator::load(&Case::new("llama").source()).unwrap().limits(Limits::new().requests(2));
    let cases = [5, 6, 7].map(|token| ([token; 4], Sampling::new().temperature(2.0).seed(token.into()).max_tokens(9)));
    let prompter = generator.prompter().clone();
    let make = || cases.each_ref().map(|(prompt, sampling)| prompter.generate(prompt, sampling).unwrap());
    let ids = thread::scope(|scope| scope.spawn(make).join().unwrap()).map(|it| generator.submit(it).unwrap());
    assert_eq!(generator.running() + generator.waiting(), 3);
    generator.cancel(ids[1]);

    let texts = drain(&mut generator);
    assert_eq!(Vec::from_iter(texts.keys()), [&ids[0], &ids[2]]);
    for (id, (prompt, sampling)) in ids.iter().zip(&cases).step_by(2) {
        assert_eq!(texts[id], Vec::from_iter(generator.generate(prompt, sampling).unwrap().flatten()));
    }
    assert!(generator.step().is_empty());
}

#[test]
fn the_last_token_alone_says_why_the_text_ends() {
    // The bias makes the model write `!`, `"`, `<s>` and its end in turn.
    let bias = json!([[[3], 100.0], [[3, 4], 200.0], [[4, 1], 200.0], [[1, 2], 200.0]]);
    let case = Case::new("llama").with("generation_config.json", json!({ "sequence_bias": bias }));
    let mut generator = Generator::load(&case.source()).unwrap();
    let usual = || generator.sampling();
    for (sampling, count, finish) in [
        (usual(), 4, Finish::End),
        (usual().max_tokens(4), 4, Finish::End),
        (usual().max_tokens(3), 3, Finish::Length),
        (usual().stop("<s>"), 3, Finish::Stop),
        (usual().stop("\""), 2, Finish::Stop),
    ] {
        let id = generator.submit(generator.prompter().generate(&[9], &sampling).unwrap()).unwrap();
        let finishes = Vec::from_iter(drain(&mut generator)[&id].iter().map(Token::finish));
        assert_eq!(finishes, [vec![None; count - 1], vec![Some(finish)]].concat());
    }
}

#[cfg(feature = "grammar")]
#[test]
fn a_request_keeps_to_its_grammar_and_ends_only_where_that_allows() {
    let mut generator = Generator::load(&Case::new("llama").source()).unwrap();
    let grammars = einloom_models::Grammars::new(generator.prompter()).unwrap();
    let eager_to_end = Sampling::new().bias(2, 100.0);
    for (rules, text, finish) in [(r#"start: "<s>é""#, "<s>é", Finish::Stop), ("start: /a{3,}/", "aaa", Finish::End)]
    {
        let request = generator.prompter().generate(&[9], &eager_to_end).unwrap();
        let id = generator.submit(request.held_to(&grammars.lark(rules).unwrap())).unwrap();
        let tokens = &drain(&mut generator)[&id];
        assert_eq!(String::from_iter(tokens.iter().map(Token::text)), text);
        assert_eq!(tokens.last().unwrap().finish(), Some(finish));
    }
    assert_refused(grammars.lark("start: absent"), ErrorKind::Input, &["absent"]);
}

#[test]
fn a_request_that_could_never_run_is_refused() {
    let mut small = Generator::load(&Case::new("gpt2").source()).unwrap().limits(Limits::new().cache_tokens(64));
    let large = Generator::load(&Case::new("llama").source()).unwrap();
    for (prompt, max_tokens, cause) in
        [(5, 0, "at least one token"), (5, 150, "the caches hold"), (5, 200, "longer context"), (99, 1, "vocabulary")]
    {
        let request = large.prompter().generate(&[prompt], &Sampling::new().max_tokens(max_tokens)).unwrap();
        assert_refused(small.submit(request), ErrorKind::Input, &[cause]);
    }
}
