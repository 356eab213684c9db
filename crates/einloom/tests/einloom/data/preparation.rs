//! The saved form of a preparation.

use einloom::data::{Form, Preparation, ReadOptions};

use super::{Folder, assert_refused, contents, numbers, rows, table, whole};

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

/// What the release that wrote version 1 made of `VISITS`. It read no dates or units, and named classes by their numbers.
const OF_VISITS: &str = concat!(
    r#"{"version":1,"inputs":{"table":{"separator":",","decimal_mark":null,"columns":["#,
    r#"{"name":"day","role":{"categories":["01/02/2024","03/04/2024"]}},{"name":"dose","role":{"categories":["5 mg","unknown"]}},"#,
    r#"{"name":"fee","role":{"number":{"scaling":{"mean":20.0,"deviation":10.0},"flags_missing":false}}},"#,
    r#"{"name":"code","role":"label"}]}},"target":{"classes":["7","10"]}}"#,
);
const VISITS: &str = "day,dose,fee,code\n01/02/2024,5 mg,$10,007\n03/04/2024,unknown,$30,010\n";

#[test]
fn version_one_prepares_a_table_as_it_did() {
    let preparation: Preparation = OF_VISITS.parse().unwrap();
    let features = [1.0, 0.0, 1.0, 0.0, -1.0, 0.0, 1.0, 0.0, 1.0, 1.0];
    assert_eq!(numbers(preparation.read(Folder::new().write("new.csv", VISITS)).unwrap().tensor()), features);

    let options = whole().preparation(preparation);
    let data = table(VISITS, &options).unwrap();
    assert_eq!((numbers(&data.train().0), data.train().1.to_nested()), (features.to_vec(), Ok([0, 1])));
    assert_eq!(data.preparation().to_string(), OF_VISITS);
    assert_refused(table(VISITS.replace("010", "011"), &options), &["line 3", "none of the classes"]);
    assert_refused(table("x,y\n1,0\n2,1\n", &whole().preparation(IMAGES.parse().unwrap())), &["of another form"]);
}

#[test]
fn version_two_reads_and_writes_unchanged() {
    const SCALING: &str = r#"{"mean":1.0,"deviation":2.0}"#;
    let table = concat!(
        r#"{"version":2,"inputs":{"table":{"separator":",","decimal_mark":null,"columns":["#,
        r#"{"name":"a","role":{"number":{"scaling":S,"flags_missing":false,"#,
        r#""spelling":{"unit":"kg","markers":["x"],"decimal_mark":","}}}},"#,
        r#"{"name":"b","role":{"times":{"order":"dmy","scaling":S,"cycles":["day","week","month","year"],"#,
        r#""flags_missing":true,"markers":[]}}},"#,
        r#"{"name":"c","role":{"averages":{"commonest":["p"],"summaries":{"p":[0.5,1.0],"q":[0.5,0.0]}}}},"#,
        r#"{"name":"d","role":{"words":["good"]}}]}},"target":{"number":S}}"#,
    );
    let images =
        r#"{"version":2,"inputs":{"deep_images":{"shape":[1,4,4],"scalings":[S]}},"target":{"classes":["a"]}}"#;
    for (text, input) in [(table, "f32(21)"), (images, "f32(1, 4, 4)")] {
        let text = text.replace('S', SCALING);
        let preparation: Preparation = text.parse().unwrap();
        assert_eq!((preparation.to_string(), &*preparation.input_type().to_string()), (text.clone(), input));
        assert_refused(text.replacen("2.0", "0.0", 1).parse::<Preparation>(), &["malformed"]);
    }
    assert_refused(table.replace('S', SCALING).replace("0.5,0.0", "0.5").parse::<Preparation>(), &["malformed"]);
}

#[test]
fn data_comes_out_the_same_under_its_own_preparation() {
    let row = |n: usize| format!("{n} kg,{}/3/2024,t{},{}", 1 + n % 28, n % 150, ["1", "1.0", "2", "NA"][n % 4]);
    let text = rows("weight,day,town,y", 600, row);
    let options = ReadOptions::new();
    let data = table(&text, &options).unwrap();
    let again = table(&text, &options.preparation(data.preparation().to_string().parse().unwrap())).unwrap();
    assert_eq!((contents(&again), again.preparation()), (contents(&data), data.preparation()));
}

#[test]
fn newer_and_damaged_forms_are_refused() {
    assert_refused(r#"{"version":4,"inputs":7}"#.parse::<Preparation>(), &["has version 4"]);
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
