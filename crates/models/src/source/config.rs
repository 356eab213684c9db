//! The JSON files that describe a model, read with errors that name the file and the key.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use einloom::nn::Activation;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{harmless, read_text};
use crate::{Error, ErrorKind, Result};

/// The greatest count or extent. It is far past any real model's, and products of two cannot overflow.
pub const MAX_SIZE: usize = 1 << 24;

/// An object of settings. A setting that is `null` counts as unset.
///
/// It keeps track of which keys have been read, so that [`refuse_unread`](Self::refuse_unread) can name the others.
#[derive(Clone, Debug)]
pub struct Config {
    path: PathBuf,
    /// The keys that lead to this object in its file, each with a dot after it.
    prefix: String,
    values: Map<String, Value>,
    /// For the whole file, and so shared with clones and sections.
    unread: Rc<RefCell<BTreeSet<String>>>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Config> {
        Ok(Config::new(path.to_owned(), Config::parse(path)?))
    }

    /// The `values` that the file at `path` holds in some form.
    pub fn new(path: PathBuf, values: Map<String, Value>) -> Config {
        Config::empty(path).holding(String::new(), values)
    }

    /// Any file of JSON.
    pub fn parse<T: DeserializeOwned>(path: &Path) -> Result<T> {
        serde_json::from_str(&read_text(path)?).map_err(|cause| Error::in_file(ErrorKind::Format, path, cause))
    }

    pub fn empty(path: PathBuf) -> Config {
        Config { path, prefix: String::new(), values: Map::new(), unread: Rc::default() }
    }

    /// These settings, with `default` for a key that is left out. It does not replace `null`.
    pub fn with_default(mut self, key: &str, default: impl Into<Value>) -> Config {
        self.values.entry(key).or_insert(default.into());
        self
    }

    pub fn with_defaults(self, defaults: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value>)>) -> Config {
        defaults.into_iter().fold(self, |config, (key, default)| config.with_default(key.as_ref(), default))
    }

    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Config {
        self.values.insert(key.to_owned(), value.into());
        self
    }

    pub fn without(mut self, key: &str) -> Config {
        self.values.remove(key);
        self
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
    }

    pub fn optional<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.value(key)
            .map(|value| T::deserialize(value).map_err(|cause| self.invalid(key, format!("is wrong: {cause}"))))
            .transpose()
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.optional(key)?.ok_or_else(|| self.invalid(key, "is missing"))
    }

    pub fn or<T: DeserializeOwned>(&self, key: &str, default: T) -> Result<T> {
        Ok(self.optional(key)?.unwrap_or(default))
    }

    /// One value, or a list of them.
    pub fn list<T: DeserializeOwned>(&self, key: &str) -> Result<Option<Vec<T>>> {
        match self.values.get(key) {
            Some(Value::Array(_)) => self.optional(key),
            _ => Ok(self.optional(key)?.map(|one| vec![one])),
        }
    }

    /// The object under `key`.
    pub fn section(&self, key: &str) -> Result<Option<Config>> {
        Ok(self.optional(key)?.map(|values| self.holding(format!("{}{key}.", self.prefix), values)))
    }

    /// The object under `key`, or an empty one, as settings that keep their own track of what has been read.
    pub fn part(&self, key: &str) -> Result<Config> {
        Ok(Config::empty(self.path.clone()).holding(format!("{}{key}.", self.prefix), self.or(key, Map::new())?))
    }

    /// The keys that start with `name` and a dot, as if they were an object.
    pub fn under(&self, name: &str) -> Config {
        let start = format!("{name}.");
        let within = |(key, value): (&String, &Value)| Some((key.strip_prefix(&start)?.to_owned(), value.clone()));
        let values = self.values.iter().filter_map(within).collect();
        Config {
            path: self.path.clone(),
            prefix: format!("{}{start}", self.prefix),
            values,
            unread: self.unread.clone(),
        }
    }

    /// A count or an extent.
    pub fn size(&self, key: &str) -> Result<usize> {
        self.checked_size(key, self.get(key)?)
    }

    pub fn optional_size(&self, key: &str) -> Result<Option<usize>> {
        self.optional(key)?.map(|size| self.checked_size(key, size)).transpose()
    }

    /// One count or extent, or a list of them.
    pub fn sizes(&self, key: &str) -> Result<Vec<usize>> {
        let sizes = self.list(key)?.ok_or_else(|| self.invalid(key, "is missing"))?;
        sizes.into_iter().map(|size| self.checked_size(key, size)).collect()
    }

    /// A height and a width: one number for both, a list, or an object.
    pub fn sides(&self, key: &str) -> Result<[usize; 2]> {
        if let Ok(Some(sides)) = self.section(key) {
            return Ok([sides.size("height")?, sides.size("width")?]);
        }
        match self.sizes(key)?[..] {
            [side] => Ok([side, side]),
            [height, width] => Ok([height, width]),
            _ => Err(self.invalid(key, "must be a height and a width")),
        }
    }

    /// The size under `whole` over that under `parts`, which must divide it.
    pub fn quotient(&self, whole: &str, parts: &str) -> Result<usize> {
        let (size, count) = (self.size(whole)?, self.size(parts)?);
        if !size.is_multiple_of(count) {
            return Err(self.invalid(parts, format!("is {count}, which does not divide the `{whole}` of {size}")));
        }
        Ok(size / count)
    }

    /// A number above zero.
    pub fn positive(&self, key: &str) -> Result<Option<f64>> {
        match self.optional::<f64>(key)? {
            Some(number) if number <= 0.0 => Err(self.invalid(key, format!("must be above 0, not {number}"))),
            number => Ok(number),
        }
    }

    pub fn activation(&self, key: &str, default: Activation) -> Result<Activation> {
        match self.optional::<String>(key)?.as_deref() {
            None => Ok(default),
            Some("relu") => Ok(Activation::Relu),
            Some("gelu") => Ok(Activation::Gelu),
            Some("gelu_new" | "gelu_fast" | "gelu_pytorch_tanh") => Ok(Activation::GeluTanh),
            Some("quick_gelu") => Ok(Activation::GeluSigmoid),
            Some("silu" | "swish") => Ok(Activation::Silu),
            Some(_) => {
                Err(self
                    .unsupported(key, "relu, gelu, gelu_new, gelu_fast, gelu_pytorch_tanh, quick_gelu, silu or swish"))
            }
        }
    }

    /// Refuses an option unless it is unset, or has the one value that is implemented.
    pub fn require(&self, key: &str, supported: impl Into<Value>) -> Result<()> {
        let supported = supported.into();
        let same = |value: &Value| *value == supported || (value.is_number() && value.as_f64() == supported.as_f64());
        match self.value(key) {
            Some(value) if !same(value) => Err(self.unsupported(key, supported)),
            _ => Ok(()),
        }
    }

    /// Refuses a model that was trained for the scores of a head, since it is `wanted` for something else.
    pub fn refuse_scoring_head(&self, wanted: &str) -> Result<()> {
        let classes: Vec<String> = self.list("architectures")?.unwrap_or_default();
        let scores = |class: &&String| ["Classification", "Answering", "Choice"].iter().any(|it| class.ends_with(it));
        let Some(class) = classes.iter().find(scores) else { return Ok(()) };
        let cause =
            format_args!("by its `architectures` it is a {class}, whose head gives scores rather than {wanted}");
        Err(Error::in_file(ErrorKind::Unsupported, &self.path, cause))
    }

    /// Refuses the keys that nothing has read, unless they are in the [`harmless`] `lists`.
    pub fn refuse_unread(&self, lists: &[&str]) -> Result<()> {
        let unread = self.unread.borrow();
        let is_harmless = |key: &str| harmless::lists(lists, key.strip_prefix(&self.prefix).unwrap_or(key));
        let unknown = Vec::from_iter(unread.iter().map(String::as_str).filter(|key| !is_harmless(key)));
        if unknown.is_empty() {
            return Ok(());
        }
        let advice = "if that is known to change nothing, remove it from a copy of the model";
        let cause = format_args!("it sets `{}`, which is not supported: {advice}", unknown.join("`, `"));
        Err(Error::in_file(ErrorKind::Unsupported, &self.path, cause))
    }

    pub fn unsupported(&self, key: &str, supported: impl Display) -> Error {
        let value = self.values.get(key).unwrap_or(&Value::Null);
        let cause = format!("a `{}{key}` of {value} is not supported: it must be {supported}", self.prefix);
        Error::in_file(ErrorKind::Unsupported, &self.path, cause)
    }

    pub fn invalid(&self, key: &str, fault: impl Display) -> Error {
        Error::in_file(ErrorKind::Format, &self.path, format_args!("`{}{key}` {fault}", self.prefix))
    }

    /// An object of this file. All that it sets is yet to be read.
    fn holding(&self, prefix: String, values: Map<String, Value>) -> Config {
        let is_blank = |value: &Value| [Value::Null, json!([]), json!({})].contains(value);
        let set = values.iter().filter(|(_, value)| !is_blank(value));
        self.unread.borrow_mut().extend(set.map(|(key, _)| format!("{prefix}{key}")));
        Config { path: self.path.clone(), prefix, values, unread: self.unread.clone() }
    }

    fn value(&self, key: &str) -> Option<&Value> {
        self.unread.borrow_mut().remove(&format!("{}{key}", self.prefix));
        self.values.get(key).filter(|value| !value.is_null())
    }

    fn checked_size(&self, key: &str, size: usize) -> Result<usize> {
        let fits = (1..=MAX_SIZE).contains(&size);
        fits.then_some(size).ok_or_else(|| self.invalid(key, format!("must be from 1 to {MAX_SIZE}, not {size}")))
    }
}

/// The text of a file with these settings.
impl Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:#}", Value::Object(self.values.clone()))
    }
}
