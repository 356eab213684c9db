//! Tables as people save them.

use einloom::data::ReadOptions;

use super::{assert_noted, assert_refused, contents, new_rows, numbers, table, whole};

const CLEAN: &str = "size,colour,price,kind\n1.5,red,1200,café\n2.25,blue,980.5,tea\n-3,red,15000,café\n4,blue,7,tea\n";

#[test]
fn other_spellings_give_the_clean_result() {
    let quoted = String::from_iter(CLEAN.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))));
    let german = CLEAN.replace(',', ";").replace('.', ",");
    let clean = table(CLEAN, &ReadOptions::new()).unwrap();
    for text in [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().to_owned(),
        format!("\n{}", CLEAN.replace('\n', "\n\n  \n,,,\n")),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " | "),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replacen('é', "e\u{301}", 1),
        CLEAN.replace("-3", "−3e0").replace("15000", "\"$15,000.00\"").replace("2.25", "225%"),
        CLEAN.replace("-3", "($3.00)"),
        CLEAN.replace("-3", "3-"),
        quoted.replace(',', ", "),
        quoted,
        german.replace("15000", "15.000").replace("1200", "1\u{a0}200 €"),
        format!("sep=;\n{german}"),
        german,
        CLEAN.split_once('\n').unwrap().1.to_owned(),
        CLEAN.replace("size,colour,price,kind", "0,1,2,3"),
        CLEAN.replace("size,colour,price,kind", "1st,2nd,2024-03-01,kind"),
        CLEAN.replace("size,colour", "Q1: size, colour"),
        format!("# {CLEAN}"),
        format!("# made by hand\n# {CLEAN}"),
    ] {
        let data = table(&text, &ReadOptions::new()).unwrap();
        assert_eq!(contents(&data), contents(&clean), "{text}");
        assert_eq!(data.preparation().classes().unwrap(), ["café", "tea"]);
    }
    let utf16 = Vec::from_iter(format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(contents(&table(utf16, &ReadOptions::new()).unwrap()), contents(&clean));
}

#[test]
fn lines_that_are_not_data_are_left_out_and_noted() {
    let clean = contents(&table(CLEAN, &whole()).unwrap());
    for (text, note) in [
        (format!("Sales\n\n{CLEAN}"), "titles: 1"),
        (format!("Sales,,,\n,,,\n{CLEAN}"), "titles: 1"),
        (format!("Source: registry, exported 2024-03-01\n{CLEAN}"), "titles: 1"),
        (format!("Source: registry, exported 2024-03-01,,\n{CLEAN}"), "titles: 1"),
        (format!("# units: m2, -, NOK, -\n{CLEAN}"), "titles: 1"),
        (format!("Sales of drinks, Oslo, spring, by size\n{CLEAN}"), "titles: 1"),
        (format!("Shop,Oslo\nRows,4\n\nA,b,c,d,e,f\n{CLEAN}"), "titles: 1, 2, 4"),
        (format!("{}{CLEAN}", "# a; b\n".repeat(7)), "titles: 1, 2, 3"),
        (format!("# no header\n{}", CLEAN.split_once('\n').unwrap().1), "titles: 1"),
        (format!("{CLEAN}Total,,17187.5,\n"), "line 6 is left out as a row of totals"),
        (CLEAN.replace("-3", "\u{feff}size,colour,price,kind\n-3"), "copies of the header: 4"),
        (CLEAN.replace("-3", "9,green,9,\n-3"), "no label: 4"),
    ] {
        let data = table(text, &whole()).unwrap();
        assert_eq!(contents(&data), clean);
        assert_noted(data.notes(), &[note]);
    }
}

#[test]
fn quoted_cells_keep_separators_quotes_and_line_breaks() {
    let data = table("x,kind\n1,\"a,b;c\"\n2,\"say \"\"hi\"\"\r\nagain\"\n3,5\" nail\n", &whole()).unwrap();
    assert_eq!(data.preparation().classes().unwrap(), ["5\" nail", "a,b;c", "say \"hi\"\nagain"]);
}

#[test]
fn a_fault_is_named_with_its_file_and_line() {
    for (text, causes) in [
        (CLEAN.replace("blue,7", "7"), ["line 5", "it has 3 cells, but line 1 has 4"]),
        (CLEAN.replace("15000", "15,000"), ["line 4", "it has 5 cells"]),
        (CLEAN.replace("15000", "15,000").replace('\n', "\r\n\r\n"), ["line 7", "it has 5 cells"]),
        (
            CLEAN.replacen("tea", "\"t\nea\"", 1).replace("15000", "lots"),
            ["line 5", "\"lots\" in the column \"price\""],
        ),
        (CLEAN.replace("1200", "inf"), ["line 2", "too large"]),
        (CLEAN.replace("1200", "\"12,5\"").replace("15000", "1.5"), ["line 2", "not a number like the others"]),
        (CLEAN.replacen("tea", "\"tea", 1), ["line 3", "quote"]),
        (CLEAN.replace("tea", "\"tea"), ["line 3", "quote"]),
        (CLEAN.replace("price", "size"), ["line 1", "columns 1 and 3 are both named \"size\""]),
        (format!("Shape,,Trade,\n{CLEAN}"), ["line 1", "column 2 has no name"]),
        ("a,b\n".to_owned(), ["line 1", "no rows"]),
        (" \n".to_owned(), ["", "it is empty"]),
        ("a b\n1 2\n3 4\n".to_owned(), ["", "only one column"]),
        ("x;y\n980;a\n1.200;b\n".to_owned(), ["line 3", "decimal mark"]),
        ("x,y\n980,a\n\"1,200\",b\n".to_owned(), ["line 3", "decimal mark"]),
        ("2019,2020,kind\n1,2,a\n3,4,b\n5,6,a\n7,8,b\n".to_owned(), ["line 1", "whether the file has a header"]),
        ("1,".repeat(100_000) + "1", ["line 1", "past the limit"]),
    ] {
        assert_refused(table(text, &whole()), &["table.csv", causes[0], causes[1]]);
    }
    assert_refused(table(b"x,y\n1,a\n2,caf\xe9\n", &whole()), &["table.csv: line 3", "UTF-8"]);
}

#[test]
fn options_settle_what_is_ambiguous() {
    let order = |mark| numbers(&table("x;y\n980;a\n1.200;b\n", &whole().decimal_mark(mark)).unwrap().train().0);
    assert_eq!([order(','), order('.')], [[-1.0, 1.0], [1.0, -1.0]]);
    let rows = |header| table("2019,kind\n1,a\n3,b\n5,a\n7,b\n", &whole().header(header)).unwrap().train().0.size(0);
    assert_eq!([rows(true), rows(false)], [4, 5]);
    assert_refused(table(CLEAN, &whole().decimal_mark(';')), &["decimal mark must be"]);
    assert_refused(table(CLEAN, &whole().test_share(f64::NAN)), &["test share must be"]);
}

#[test]
fn a_table_of_words_has_a_header_unless_its_first_row_recurs() {
    let rows = "x,s,e\nb,y,p\nx,y,e\n";
    for text in [rows.to_owned(), format!("cap,surface,class\n{rows}")] {
        assert_eq!(table(text, &whole()).unwrap().train().1.to_nested(), Ok([0, 1, 0]));
    }
}

#[test]
fn new_rows_may_have_their_columns_in_any_order() {
    let data = table(CLEAN, &whole()).unwrap();
    for text in [
        "size,colour,price,kind\n1.5,red,1200,café\n",
        "Price;note;COLOUR;size\r\n1.200;hello;red;1,5\r\n",
        "Source: shop, exported today, by hand\nsize,colour,price\n1.5,red,1200\n",
        "1.5,red,1200,\n",
        "1.5,red,1200",
    ] {
        assert_eq!(numbers(new_rows(&data, text).unwrap().tensor()), numbers(&data.train().0)[..4], "{text}");
    }
    assert_eq!(new_rows(&data, "size,colour,price\n\n1,red,2\n").unwrap().names(), ["line 3"]);
    assert_refused(new_rows(&data, "size,colour\n1,red\n"), &["new.csv", "no column \"price\""]);
    assert_refused(new_rows(&data, "a,b\n1,2\n"), &["none of the names"]);
    assert_refused(new_rows(&data, "size,colour,price\nbig,red,2\n"), &["line 2", "\"big\" in the column \"size\""]);

    let data = table("kind,x,y\na,1,5\nb,3,9\n", &whole().label("kind")).unwrap();
    assert_eq!(numbers(new_rows(&data, "3,5\n").unwrap().tensor()), [1.0, -1.0]);
}

#[test]
fn new_rows_that_do_not_show_their_decimal_mark_have_that_of_like_files() {
    let data = table("x;y\n999,0;a\n1001,0;b\n", &whole()).unwrap();
    assert_eq!(numbers(new_rows(&data, "x;y\n1.002;a\n").unwrap().tensor()), [2.0]);
    assert_eq!(numbers(new_rows(&data, "x,y\n1.500,a\n").unwrap().tensor()), [-998.5]);
    assert_eq!(numbers(new_rows(&data, "x\n1.002\n").unwrap().tensor()), [2.0]);

    let data = table("x,y\n1199,a\n1201,b\n", &whole()).unwrap();
    assert_eq!(numbers(new_rows(&data, "x\n\"1,200\"\n").unwrap().tensor()), [0.0]);
    let data = table("x,z,y\n\"0,5\",0.5,a\n\"2,5\",2.5,b\n", &whole()).unwrap();
    assert_eq!(numbers(new_rows(&data, "x,z\n\"1,500\",1.5\n").unwrap().tensor()), [0.0, 0.0]);
}
