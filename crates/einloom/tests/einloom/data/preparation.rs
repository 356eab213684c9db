//! The saved form of a preparation.

use einloom::data::{Form, Preparation};

use super::{assert_refused, table, whole};

const TABLE: &str = concat!(
    r#"{"version":1,"inputs":{"table":{"separator":",","decimal_mark":".","columns":[{"name":"id","role":"unused"},"#,
    r#"{"name":"size","role":{"number":{"scaling":{"mean":2.0,"deviation":0.5},"flags_missing":true}}},"#,
    r#"{"name":"colour","role":{"categories":["blue","red"]}},{"name":"kind","role":"label"}]}},"#,
    r#""target":{"classes":["a","b"]}}"#,
);
const IMAGES: &str = r#"{"version":1,"inputs":{"images":{"shape":[1,28,28]}},"target":{"classes":["0","1","2"]}}"#;
const ARRAYS: &str = concat!(
    r#"{"version":1,"inputs":{"arrays":{"shape":[1],"scalings":[{"mean":0.1,"deviation":2.0}]}},"#,
    r#""target":{"number":{"mean":1.0715660391465826e-75,"deviation":3.0}}}"#,
);
const CHARACTERS: &str =
    r#"{"version":1,"inputs":{"text":{"context":8,"vocabulary":["\n","a"]}},"target":"next_token"}"#;
const BYTES: &str = r#"{"version":1,"inputs":{"text":{"context":8,"vocabulary":null}},"target":"next_token"}"#;

/// Checkpoints hold these, so they must load for ever.
#[test]
fn version_one_reads_and_writes_unchanged() {
    for (text, form, input, outputs) in [
        (TABLE, Form::Features, "f32(4)", 2),
        (IMAGES, Form::Images, "u8(1, 28, 28)", 3),
        (ARRAYS, Form::Features, "f32(1)", 1),
        (CHARACTERS, Form::Text, "i32(8)", 2),
        (BYTES, Form::Text, "i32(8)", 256),
    ] {
        let preparation: Preparation = text.parse().unwrap();
        assert_eq!(preparation.to_string(), text);
        assert_eq!(
            (preparation.form(), &*preparation.input_type().to_string(), preparation.outputs()),
            (form, input, outputs)
        );
    }
    let data = table("id,size,colour,kind\n1,1.5,red,a\n2,2.5,blue,b\n3,,red,a\n", &whole()).unwrap();
    assert_eq!(data.preparation().to_string(), TABLE);
}

#[test]
fn newer_and_damaged_forms_are_refused() {
    assert_refused(r#"{"version":2,"inputs":7}"#.parse::<Preparation>(), &["has version 2"]);
    for damaged in [
        TABLE[..50].to_owned(),
        TABLE.replace("0.5", "0.0"),
        IMAGES.replace("28", "0"),
        IMAGES.replace("28", "99999999999"),
        ARRAYS.replace("[1]", "[2]"),
        ARRAYS.replace("[1]", "[]"),
        CHARACTERS.replace(r"\n", "z"),
        BYTES.replace(r#""next_token""#, r#"{"classes":["a"]}"#),
    ] {
        assert_refused(damaged.parse::<Preparation>(), &["malformed"]);
    }
}
