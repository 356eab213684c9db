//! What a table's labels become.

use einloom::data::{ReadOptions, Task};

use super::{assert_noted, assert_refused, rows, table, whole};

fn cycling(labels: &[&str]) -> String {
    rows("x,y", 6 * labels.len(), |n| format!("{n},{}", labels[n % labels.len()]))
}

/// The classes, and those of the first rows.
fn classes(labels: &[&str], options: &ReadOptions) -> (String, Vec<i32>) {
    let data = table(cycling(labels), options).unwrap();
    let targets = data.train().1.to_vec().unwrap();
    (data.preparation().classes().unwrap().join(" "), targets[..targets.len() / 6].to_vec())
}

#[test]
fn a_class_is_the_text_as_typed() {
    let told = whole().task(Task::Classification);
    for options in [whole(), told.clone()] {
        for labels in [
            &["007", "010"][..],
            &["004.1", "004.10", "031.9"],
            &["9007199254740992", "9007199254740993"],
            &["1.0", "2.0", "10.0"],
            &["1st", "2nd", "10th"],
            &["6 months", "36 months"],
        ] {
            assert_eq!(classes(labels, &options), (labels.join(" "), Vec::from_iter(0..labels.len() as i32)));
        }
    }
    for labels in [["1.1", "1.10", "1.2"], ["1000", "1e3", "2000"]] {
        assert_eq!(classes(&labels, &told), (labels.join(" "), vec![0, 1, 2]));
        assert_refused(table(cycling(&labels), &whole()), &["one number", "what the task is"]);
    }
}

#[test]
fn spellings_of_one_whole_number_or_truth_are_one_class() {
    assert_eq!(classes(&["1", "2.0", "1.0", "1"], &whole()), ("1 2.0".into(), vec![0, 1, 0, 0]));
    let truths = ["True", "True", "TRUE", "1", "1.0", "False", "False", "0"];
    assert_eq!(classes(&truths, &whole()), ("False True".into(), vec![1, 1, 1, 1, 1, 0, 0, 0]));
    assert_noted(table(cycling(&truths), &whole()).unwrap().notes(), &["\"TRUE\" as \"True\""]);
    assert_eq!(classes(&["1", "1.0"], &whole().categorical(["y"])), ("1 1.0".into(), vec![0, 1]));
}

#[test]
fn a_gap_is_no_class() {
    assert_eq!(classes(&["cat", "<NA>", "dog", "NaN", "#N/A"], &whole()), ("cat dog".into(), vec![0, 1]));
    assert_eq!(classes(&["0", "NA", "1"], &whole().task(Task::Classification)), ("0 1".into(), vec![0, 1]));
    assert_refused(table(cycling(&["0", "1", "other"]), &whole()), &["\"other\"", "classification"]);

    let amounts = rows("x,y", 40, |n| if n % 4 == 0 { "1,on request".into() } else { format!("{n},{n}.5") });
    assert!(table(amounts, &whole()).unwrap().train().1.has_shape([30, 1]));
}

#[test]
fn a_class_for_nearly_every_row_is_refused_unless_it_is_asked_for() {
    let text = rows("x,y", 400, |n| format!("{n},about {}", n % 380));
    assert_refused(table(&text, &whole()), &["400 labels", "380 classes", "if the label is not the last"]);
    assert_eq!(table(&text, &whole().task(Task::Classification)).unwrap().preparation().outputs(), 380);
}
