//! Teaches a chat model some answers, with LoRA, and saves it as a folder that `einloom chat` takes.
//!
//! ```sh
//! cargo run --release -p einloom-models --example finetune_lora -- \
//!     HuggingFaceTB/SmolLM2-135M-Instruct crates/models/examples/looms.tsv out/tuned
//! ```
//!
//! Each line of the file is a question, a tab, and its answer.

use std::error::Error;
use std::{env, fs};

use einloom::data::Loader;
use einloom::nn::Lora;
use einloom::prelude::*;
use einloom_models::{ChatTemplate, Generator, LanguageModel, Message, Sampling, Source};

const EPOCHS: usize = 20;
const BATCH: usize = 4;
/// The target where there is nothing to learn: in the question, and at the padding.
const IGNORED: i32 = -1;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let [_, model, file, out] = &Vec::from_iter(env::args())[..] else {
        return Err("give MODEL PAIRS.tsv OUT".into());
    };
    let source = Source::open(model)?;
    let (mut base, template) = (Generator::load(&source)?, ChatTemplate::load(&source)?);

    let (pairs, mut conversations) = (fs::read_to_string(file)?, Vec::new());
    for (line, number) in pairs.lines().zip(1..).filter(|(line, _)| !line.is_empty()) {
        let (question, answer) = line.split_once('\t').ok_or(format!("{file}: line {number} has no tab"))?;
        let messages = [Message::new("user", question), Message::new("assistant", answer)];
        let encode = |text: String| base.tokenizer().encode_bare(&text);
        conversations.push((encode(template.prompt(&messages[..1])?)?, encode(template.transcript(&messages)?)?));
    }
    let (question, _) = pairs.lines().find_map(|line| line.split_once('\t')).ok_or("there is nothing to learn")?;
    println!("Before: {}", reply(&mut base, &template, question)?);

    let tuned = train(base.model(), &Loader::new(&examples(&conversations)?, BATCH)?.shuffle(0))?;
    tuned.save(&source, out)?;
    println!("After: {}", reply(&mut Generator::new(tuned, &source)?, &template, question)?);
    Ok(())
}

fn train(model: &LanguageModel, loader: &Loader<(Tensor, Tensor)>) -> Result<LanguageModel> {
    let step = jit_mut(|(lora, adam): &mut (Lora, Adam), (inputs, targets): &(Tensor, Tensor)| {
        let loss = |lora: &Lora| {
            Loss::cross_entropy().ignore(IGNORED.into()).mean(&lora.merged(model).forward(inputs), targets)
        };
        let (loss, gradients) = value_and_grad(loss)(lora);
        adam.update(lora, &gradients);
        loss
    });
    let lora = Lora::new(&Key::new(0), model, &["q_proj", "v_proj"], 8, 16.0);
    let adam = Adam::new(&lora, 2e-3).clip_norm(1.0);
    let mut state = (lora, adam);
    for (batch, number) in loader.batches(0..EPOCHS * loader.batches_per_epoch()).zip(1..) {
        eprintln!("Step {number}: loss {:.3}", step.call(&mut state, &batch?)?.item::<f32>()?);
    }
    Ok(state.0.merged(model))
}

/// Inputs, and targets that are one token later, from the tokens of each prompt and of its whole conversation.
fn examples(conversations: &[(Vec<u32>, Vec<u32>)]) -> Result<(Tensor, Tensor)> {
    let longest = conversations.iter().map(|(_, whole)| whole.len()).max().unwrap_or(0);
    let (mut inputs, mut targets) = (Vec::new(), Vec::new());
    for (prompt, whole) in conversations {
        let token = |at: usize| whole.get(at).map(|&token| token as i32);
        inputs.push(Vec::from_iter((1..longest).map(|at| token(at - 1).unwrap_or(0))));
        targets
            .push(Vec::from_iter((1..longest).map(|at| token(at).filter(|_| at >= prompt.len()).unwrap_or(IGNORED))));
    }
    Ok((Tensor::from_rows(&inputs)?, Tensor::from_rows(&targets)?))
}

fn reply(generator: &mut Generator, template: &ChatTemplate, question: &str) -> Result<String> {
    let tokens = generator.reply(template, &[Message::new("user", question)], &Sampling::new().max_tokens(32))?;
    tokens.map(|token| Ok(token?.text().to_owned())).collect()
}
