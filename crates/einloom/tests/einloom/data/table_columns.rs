//! What a table's columns become.

use einloom::data::{Dataset, ReadOptions, Task};

use super::{Folder, assert_noted, assert_refused, new_rows, numbers, rows, table, whole};

#[test]
fn numbers_are_standardised_and_categories_one_hot() {
    let data = table("size,fixed,colour,kind\n1,0.1,red,a\nNA,0.1,,b\n3,0.1,blue,a\n", &whole()).unwrap();
    let expected = [[-1_f32, 0., 0., 0., 0., 1.], [0., 1., 0., 1., 0., 0.], [1., 0., 0., 0., 1., 0.]];
    assert_eq!((data.train().0.to_nested(), data.train().1.to_nested()), (Ok(expected), Ok([0, 1, 0])));
    assert_noted(data.notes(), &["missing numbers", "\"size\""]);

    let new = new_rows(&data, "size,fixed,colour\n4,?,green\n").unwrap();
    assert_eq!(new.tensor().to_nested(), Ok([[2_f32, 0., 0., 0., 0., 0.]]));
    assert_noted(new.notes(), &["\"colour\"", "\"green\""]);
}

#[test]
fn the_test_rows_have_no_say_in_the_preparation() {
    let read = |wild: &[usize]| {
        let row = |n| if wild.contains(&n) { "1e6,odd,-1e6".to_owned() } else { format!("{n},c{},{n}.5", n % 2) };
        table(rows("x,c,y", 20, row), &ReadOptions::new().seed(3)).unwrap()
    };
    let tame = read(&[]);
    let held_out = numbers(&tame.preparation().unscale(&tame.test().1));
    let held_out = Vec::from_iter(held_out.into_iter().map(|label| label as usize));
    assert_eq!((held_out.len(), read(&held_out).preparation()), (4, tame.preparation()));
}

#[test]
fn the_task_is_inferred_from_the_labels_unless_it_is_given() {
    let classes = |count, label: fn(usize) -> String, options: ReadOptions| {
        let data = table(rows("x,y", count, |n| format!("{n},{}", label(n))), &options).unwrap();
        data.preparation().classes().map(|classes| classes.join(" "))
    };
    assert_eq!(classes(6, |n| ["10", "9.0", "-1"][n % 3].into(), whole()).unwrap(), "-1 9.0 10");
    assert_eq!(classes(3, |n| ["None", "Mild", "NA"][n].into(), whole()).unwrap(), "Mild NA None");
    assert!(classes(200, |n| (n % 100).to_string(), whole()).is_some());
    assert_eq!(classes(200, |n| (18 + n % 50).to_string(), whole()), None);
    assert_eq!(classes(6, |n| (100 * n).to_string(), whole()), None);
    assert_eq!(classes(6, |n| format!("{}.5", n % 2), whole()), None);
    assert_eq!(classes(6, |n| (n % 2).to_string(), whole().task(Task::Regression)), None);
    assert_eq!(classes(3, |n| ["1", "2", "3+"][n].into(), whole().task(Task::Classification)).unwrap(), "1 2 3+");

    assert_refused(table("x,y\n1,1\n2,2\n3,3+\n", &whole()), &["line 4", "\"3+\"", "classification"]);
    assert_refused(table("x,y\n1,a\n2,b\n", &whole().task(Task::Regression)), &["line 2", "not a number"]);
    assert_refused(table("x,y\n1,a\n2,a\n", &whole()), &["every label is \"a\""]);
    assert_refused(table(rows("x,y", 10_001, |n| format!("1,c{n}")), &whole()), &["10001 classes"]);
}

#[test]
fn identifiers_free_text_and_empty_columns_are_left_out_and_noted() {
    let row = |n| format!("{n},{},remark {n},,{},{n},{}", 100 + n, n % 3, n % 2);
    let text = rows(",PassengerId,remark,blank,shop_id,paid,kind", 30, row);
    let data = table(&text, &whole()).unwrap();
    assert_noted(data.notes(), &["left out", "\"column 1\", \"PassengerId\", \"remark\", \"blank\""]);
    assert_eq!(data.train().0.size(1), 3 + 1);
    assert_eq!(numbers(new_rows(&data, "paid,shop_id\n0,0\n").unwrap().tensor()), numbers(&data.train().0)[..4]);

    assert_eq!(table(&text, &whole().ignore(["shop_id"]).categorical(["paid"])).unwrap().train().0.size(1), 30);
    assert_refused(table(&text, &whole().ignore(["shop_id", "6"])), &["no column is left"]);
    assert_refused(table(&text, &whole().ignore(["kind"])), &["cannot be ignored"]);
    assert_refused(table(&text, &whole().label("sort")), &["no column \"sort\"", "\"kind\""]);
}

#[test]
fn each_of_thousands_of_categories_is_described_by_its_labels() {
    let quantity: fn(usize) -> String = |town| format!("{}.5", town * 7 % 100);
    for (label, features) in
        [(quantity, 2), (|town| format!("c{}", town % 3), 4), (|town| format!("c{}", town % 40), 7)]
    {
        let data = table(rows("town,y", 6000, |n| format!("t{},{}", n % 3000, label(n % 3000))), &whole()).unwrap();
        assert!(data.train().0.has_shape([6000, features]));
        let new = new_rows(&data, &rows("town", 3001, |n| format!("t{n}"))).unwrap();
        assert_noted(new.notes(), &["none of its categories: \"t3000\""]);
        let (new, trained) = (new.tensor().to_rows::<f32>().unwrap(), data.train().0.to_rows::<f32>().unwrap());
        for town in 0..3000 {
            let other = (town + 600 + town % 2) % 3000;
            assert_eq!(new[town] == new[other], label(town) == label(other));
            // Of a town's two rows, one knows no label and the other knows only that one's.
            let mut pair = [&trained[town], &trained[town + 3000]];
            pair.sort_by(|first, second| second[0].total_cmp(&first[0]));
            assert_eq!((pair[0], pair[1][0], &pair[1][1..]), (&new[3000], 0.5, &new[town][1..]));
        }
    }
    // The common ones are one-hot as well.
    let towns = rows("town,y", 400, |n| format!("t{},{}", if n < 100 { n % 2 } else { n / 2 }, n % 2));
    assert_eq!(table(towns, &whole()).unwrap().train().0.size(1), 3 + 2);
}

#[test]
fn free_text_counts_by_the_words_that_bear_on_the_label() {
    let row = |n| format!("Item {n} was {} and {},{}", ["Great!", "poor"][n % 2], ["red", "big", "new"][n % 3], n % 2);
    let data = table(rows("review,y", 60, row), &whole()).unwrap();
    let new = new_rows(&data, "review\nso great\nPOOR and red\nfair\n").unwrap();
    assert_eq!(new.tensor().to_nested(), Ok([[1_f32, 0.], [0., 1.], [0., 0.]]));
}

#[test]
fn a_quantity_may_be_named_like_an_identifier() {
    let data = table(rows("index,y", 20, |n| format!("{n}.5,{}", n % 2)), &whole()).unwrap();
    assert_eq!(data.train().0.size(1), 1);
}

#[test]
fn lookalike_categories_are_noted() {
    assert_noted(table("x,y\n1,cat\n2,Cat\n", &whole()).unwrap().notes(), &["look alike", "\"Cat\" and \"cat\""]);
}

#[test]
fn naming_a_label_makes_any_file_a_table() {
    let data = Dataset::read(Folder::new().write("iris.data", "a,1\nb,3\na,2\n"), &whole().label("1")).unwrap();
    assert_eq!(data.train().1.to_nested(), Ok([0, 1, 0]));
}

#[test]
fn a_last_column_of_remarks_prompts_for_the_label() {
    for remarks in ["x,y,remarks\n1,a,ok\n2,b,ok\n", "x,y,remarks\n1,a,ok\n2,b,\n"] {
        assert_refused(table(remarks, &whole()), &["column \"remarks\"", "if the label is not the last column"]);
    }
}
