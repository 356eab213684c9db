//! The texts of a request, in any of the four forms that they may take.

use serde::Deserialize;

use crate::serve::failure::Result;
use crate::serve::fields::Fields;

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Input {
    Text(String),
    Tokens(Vec<u32>),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "it must be a text, a list of tokens, or a list of those")]
enum Inputs {
    Several(Vec<Input>),
    One(Input),
}

impl Input {
    /// At least one.
    pub fn read(fields: &mut Fields, key: &str) -> Result<Vec<Input>> {
        match fields.required(key)? {
            Inputs::One(input) => Ok(vec![input]),
            Inputs::Several(inputs) if inputs.is_empty() => Err(fields.fault(key, "it must not be empty")),
            Inputs::Several(inputs) => Ok(inputs),
        }
    }

    pub fn tokens(
        self,
        encode: impl FnOnce(&str) -> einloom_models::Result<Vec<u32>>,
    ) -> einloom_models::Result<Vec<u32>> {
        match self {
            Input::Text(text) => encode(&text),
            Input::Tokens(tokens) => Ok(tokens),
        }
    }
}
