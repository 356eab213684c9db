//! Chat templates.

use einloom_models::{ChatTemplate, ErrorKind, Generator, Message, Result, Sampling};
use serde_json::json;

use crate::case::{Case, assert_refused, fact};

pub fn conversation() -> Vec<Message> {
    fact::<Vec<(String, String)>>("conversation").into_iter().map(|(role, text)| Message::new(role, text)).collect()
}

fn prompt(case: &Case) -> Result<String> {
    ChatTemplate::load(&case.source())?.prompt(&conversation())
}

#[test]
fn a_template_writes_what_it_does_in_transformers() {
    let template = ChatTemplate::load(&Case::new("llama").source()).unwrap();
    assert_eq!(template.prompt(&conversation()), Ok(fact("chat.prompt")));
    assert_eq!(template.transcript(&conversation()), Ok(fact("chat.transcript")));
    assert_refused(template.prompt(&[Message::new("loom", "")]), ErrorKind::Input, &["there is no role loom"]);
}

#[test]
fn a_template_may_be_one_of_several_or_a_file() {
    let several =
        json!([{ "name": "tool_use", "template": "tools" }, { "name": "default", "template": "{{ eos_token }}" }]);
    let case = Case::new("llama").with("tokenizer_config.json", json!({ "chat_template": several }));
    assert_eq!(prompt(&case).unwrap(), "</s>");
    assert_eq!(prompt(&case.with_text("chat_template.jinja", "a\r\n{{ messages|length }}\r\n")).unwrap(), "a\n4");
}

#[test]
fn tools_and_further_fields_reach_the_template_that_is_kept_for_them() {
    let for_tools = "{{ tools | tojson }} {{ messages[0] | tojson }}";
    let several =
        json!([{ "name": "tool_use", "template": for_tools }, { "name": "default", "template": "{{ tools }}" }]);
    let case = Case::new("llama").with("tokenizer_config.json", json!({ "chat_template": several }));
    let (template, message) =
        (ChatTemplate::load(&case.source()).unwrap(), Message::new("tool", "a").with("id", json!(7)));
    assert_eq!(template.prompt(&[]).unwrap().to_lowercase(), "none");
    let prompt = template.tools([json!({ "name": [-1, 0.5, true, null] })]).prompt(&[message]).unwrap();
    assert_eq!(prompt, r#"[{"name": [-1, 0.5, true, null]}] {"role": "tool", "content": "a", "id": 7}"#);
}

#[test]
fn a_literal_template_gives_special_tokens_only_where_it_writes_them_itself() {
    let text = "a <s></s> <pad>";
    let case = || Case::new("llama").with_text("chat_template.jinja", "<s>{{ messages[0].content }}{{ tools[0] }}</s>");
    let tokens = |case: Case, template: fn(ChatTemplate) -> ChatTemplate| {
        let (generator, loaded) =
            (Generator::load(&case.source()).unwrap(), ChatTemplate::load(&case.source()).unwrap());
        let (template, messages) = (template(loaded).tools([json!("<s>")]), [Message::new("user", text)]);
        generator.prompter().reply(&template, &messages, &Sampling::new()).unwrap().prompt().to_vec()
    };
    let special = |tokens: Vec<u32>| Vec::from_iter(tokens.into_iter().filter(|&token| token < 3));
    assert_eq!(special(tokens(case(), |it| it)), [1, 1, 2, 0, 1, 2]);

    let splitting = case().with("tokenizer_config.json", json!({ "split_special_tokens": true }));
    let spelled = Generator::load(&splitting.source()).unwrap().tokenizer().encode_bare(&format!("{text}<s>")).unwrap();
    let late = json!({ "2": { "content": "</s>", "special": true, "normalized": true } });
    for case in [case(), case().with("tokenizer_config.json", json!({ "added_tokens_decoder": late }))] {
        assert_eq!(tokens(case, ChatTemplate::literal), [&[1], &spelled[..], &[2]].concat());
    }
}

#[test]
fn a_template_that_is_absent_wrong_or_endless_is_refused() {
    let with = |text| prompt(&Case::new("llama").with_text("chat_template.jinja", text));
    assert_refused(prompt(&Case::new("gpt2")), ErrorKind::Unsupported, &["no chat template"]);
    assert_refused(with("\n{% for %}"), ErrorKind::Format, &["chat_template:2"]);
    assert_refused(
        with("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}"),
        ErrorKind::Input,
        &["fuel"],
    );
}

#[test]
fn a_reply_ends_with_the_tokenizers_end_or_with_the_token_that_closes_a_turn() {
    // The model's own end is 200. The bias makes it write `<pad>`, `<s>` and `</s>` in turn.
    let bias = json!([[[0], 100.0], [[0, 1], 200.0], [[1, 2], 200.0]]);
    let case =
        || Case::new("llama").with("generation_config.json", json!({ "eos_token_id": 200, "sequence_bias": bias }));
    let closing = |token| format!("{{% for message in messages %}}{{{{ message.content }}}} {token}\n{{% endfor %}}");
    for (case, expected) in [
        (case().with_text("chat_template.jinja", &closing(".")), &[0, 1, 2][..]),
        (case().with_text("chat_template.jinja", &closing("<s>")), &[0, 1]),
    ] {
        let (mut generator, template) =
            (Generator::load(&case.source()).unwrap(), ChatTemplate::load(&case.source()).unwrap());
        let sampling = generator.sampling().max_tokens(5);
        let reply = generator.reply(&template, &conversation(), &sampling).unwrap();
        assert_eq!(Vec::from_iter(reply.map(|token| token.unwrap().id())), expected);
        assert_eq!(generator.generate(&[5], &sampling).unwrap().count(), 5);
    }
}
