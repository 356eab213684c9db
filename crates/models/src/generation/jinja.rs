//! Jinja as `transformers` sets it up, with the parts of Python that templates reach through it.

use std::fmt::Write;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Rest, ValueKind, ValueOrKwargs, from_args};
use minijinja::{Environment, Error, ErrorKind, State, Value};

/// The steps that a template may take, so that none hangs. Real ones take about a hundred for a message.
const FUEL: u64 = 10_000_000;
/// The deepest value and the widest indent that `tojson` writes, since fuel bounds neither.
const JSON_LIMIT: usize = 128;

pub fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
    environment.set_syntax(syntax.expect("the delimiters are the usual ones"));
    environment.set_fuel(Some(FUEL));
    minijinja_contrib::add_to_environment(&mut environment);
    environment.add_filter("truncate", truncate);
    environment.set_unknown_method_callback(method);
    // To Python, text and mappings are sequences too, and none cannot be iterated.
    for name in ["iterable", "sequence"] {
        environment.add_test(name, |value: Value| !value.is_none() && value.try_iter().is_ok());
    }
    environment.add_function("raise_exception", |message: String| Err::<Value, _>(refusal(message)));
    // Jinja's own would escape for HTML.
    environment.add_filter("tojson", |value: Value, arguments: Rest<ValueOrKwargs>| {
        Json::new(&arguments.into_values())?.text(&value, 0)
    });
    environment.add_function("strftime_now", |format: String| {
        let mut text = String::new();
        let written = write!(text, "{}", chrono::Local::now().format(&format));
        written.map(|()| text).map_err(|_| refusal(format!("`{format}` is not a format for times")))
    });
    environment
}

/// A template with every line end as `\n`, as Jinja reads it, and without the tag `generation`, which only marks the
/// replies for training.
pub fn plain(template: &str) -> String {
    let template = template.replace("\r\n", "\n").replace('\r', "\n");
    let pieces = template.split_inclusive("%}").map(|piece| {
        let Some((before, tag)) = piece.rsplit_once("{%") else { return piece.to_owned() };
        match tag.trim_matches(|it: char| it.is_whitespace() || "+-%}".contains(it)) {
            name @ "generation" => format!("{before}{{%{}", tag.replace(name, "if true")),
            name @ "endgeneration" => format!("{before}{{%{}", tag.replace(name, "endif")),
            _ => piece.to_owned(),
        }
    });
    pieces.collect()
}

fn refusal(message: String) -> Error {
    Error::new(ErrorKind::InvalidOperation, message)
}

/// The methods of Python's values: those of the library, and some more of strings.
fn method(state: &mut State, value: &Value, name: &str, arguments: &[Value]) -> Result<Value, Error> {
    if let (Some(text), "title", []) = (value.as_str(), name, arguments) {
        return Ok(title(text).into());
    }
    let part = arguments.first().and_then(Value::as_str);
    Ok(match (value.as_str().zip(part), name, arguments.get(1..).unwrap_or_default()) {
        (Some((text, part)), "removeprefix", []) => text.strip_prefix(part).unwrap_or(text).into(),
        (Some((text, part)), "removesuffix", []) => text.strip_suffix(part).unwrap_or(text).into(),
        (Some((text, part)), "partition", []) => {
            Value::from_iter(text.split_once(part).map_or([text, "", ""], |(start, end)| [start, part, end]))
        }
        (Some((text, part)), "rpartition", []) => {
            Value::from_iter(text.rsplit_once(part).map_or(["", "", text], |(start, end)| [start, part, end]))
        }
        (Some((text, part)), "rsplit", cuts @ ([] | [_])) => {
            let count = cuts.first().and_then(Value::as_usize).map_or(usize::MAX, |cuts| cuts.saturating_add(1));
            Vec::from_iter(text.rsplitn(count, part)).into_iter().rev().collect()
        }
        _ => return minijinja_contrib::pycompat::unknown_method_callback(state, value, name, arguments),
    })
}

/// The library's filter takes its options by name alone.
fn truncate(state: &mut State, value: &Value, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let options = options(&arguments.into_values(), ["length", "killwords", "end", "leeway"])?;
    let given = options.into_iter().filter_map(|(name, option)| Some((name, option?)));
    minijinja_contrib::filters::truncate(state, value, given.collect())
}

/// The options with these `names`, each given by its place or by its name.
fn options<const N: usize>(
    arguments: &[Value],
    names: [&'static str; N],
) -> Result<[(&'static str, Option<Value>); N], Error> {
    let (placed, named): (&[Value], Kwargs) = from_args(arguments)?;
    let mut placed = placed.iter().cloned();
    let options = names.map(|name| {
        (name, placed.next().or_else(|| named.get::<Option<Value>>(name).ok().flatten()).filter(|it| !it.is_none()))
    });
    named.assert_all_used().map(|()| options)
}

/// To Python, a word starts after anything but a letter.
fn title(text: &str) -> String {
    let words = text.split_inclusive(|letter: char| !(letter.is_lowercase() || letter.is_uppercase()));
    let capitalized = |word: &str| {
        let (first, rest) = word.split_at(word.chars().next().map_or(0, char::len_utf8));
        first.to_uppercase() + &rest.to_lowercase()
    };
    words.map(capitalized).collect()
}

/// The options of Python's `json.dumps`.
struct Json {
    ensure_ascii: bool,
    indent: Option<String>,
    /// Between items, and after a key.
    separators: [String; 2],
    sort_keys: bool,
}

impl Json {
    fn new(arguments: &[Value]) -> Result<Json, Error> {
        let [ensure_ascii, indent, separators, sort_keys] =
            options(arguments, ["ensure_ascii", "indent", "separators", "sort_keys"])?.map(|(_, option)| option);
        let indent = indent.map(|indent| match indent.as_i64() {
            Some(spaces) => " ".repeat(spaces.clamp(0, JSON_LIMIT as i64) as usize),
            None => indent.to_string(),
        });
        let separators = match separators {
            Some(pair) => [pair.get_item_by_index(0)?.to_string(), pair.get_item_by_index(1)?.to_string()],
            None => [if indent.is_some() { "," } else { ", " }, ": "].map(str::to_owned),
        };
        let [ensure_ascii, sort_keys] = [ensure_ascii, sort_keys].map(|flag| flag.is_some_and(|it| it.is_true()));
        Ok(Json { ensure_ascii, indent, separators, sort_keys })
    }

    fn text(&self, value: &Value, depth: usize) -> Result<String, Error> {
        match value.kind() {
            _ if depth > JSON_LIMIT => Err(refusal("the value is too deep for `tojson`".into())),
            ValueKind::None => Ok("null".into()),
            ValueKind::Bool => Ok(value.is_true().to_string()),
            ValueKind::Number => Ok(value.to_string()),
            ValueKind::String => Ok(self.quoted(&value.to_string())),
            ValueKind::Seq | ValueKind::Iterable => {
                let items = value.try_iter()?.map(|item| self.text(&item, depth + 1));
                Ok(format!("[{}]", self.joined(items.collect::<Result<_, _>>()?, depth)))
            }
            ValueKind::Map => {
                let mut keys = Vec::from_iter(value.try_iter()?);
                if self.sort_keys {
                    keys.sort();
                }
                let entry = |key: &Value| {
                    let item = self.text(&value.get_item(key)?, depth + 1)?;
                    Ok(format!("{}{}{item}", self.quoted(&key.to_string()), self.separators[1]))
                };
                Ok(format!("{{{}}}", self.joined(keys.iter().map(entry).collect::<Result<_, Error>>()?, depth)))
            }
            kind => Err(refusal(format!("`tojson` cannot write a value that is {kind}"))),
        }
    }

    /// What stands between the brackets of a list or an object.
    fn joined(&self, items: Vec<String>, depth: usize) -> String {
        let indent = self.indent.as_ref().filter(|_| !items.is_empty());
        let line = |depth| indent.map_or(String::new(), |indent| format!("\n{}", indent.repeat(depth)));
        let between = format!("{}{}", self.separators[0], line(depth + 1));
        format!("{}{}{}", line(depth + 1), items.join(&between), line(depth))
    }

    fn quoted(&self, text: &str) -> String {
        let quoted = serde_json::Value::from(text).to_string();
        let escaped = |unit: u16| match u8::try_from(unit) {
            Ok(byte @ ..=b'~') => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        if self.ensure_ascii { quoted.encode_utf16().map(escaped).collect() } else { quoted }
    }
}
