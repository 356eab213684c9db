//! Amounts, gaps and dates, as people and programs write them.

use einloom::data::{Dataset, ReadOptions};

use super::{assert_noted, assert_refused, contents, new_rows, numbers, rows, table, whole};

/// A table of 60 rows, whose first column is `x`.
fn of_cells(cell: impl Fn(usize) -> String) -> String {
    rows("x,kind", 60, |n| format!("\"{}\",{}", cell(n), ["a", "b"][n % 2]))
}

fn read(cell: impl Fn(usize) -> String) -> Dataset {
    table(of_cells(cell), &whole()).unwrap()
}

#[test]
fn currencies_and_units_give_the_clean_result() {
    let spellings: [fn(usize) -> String; 15] = [
        |n| format!("{} kr", 100_900 + n),
        |n| format!("₹1,00,{}", 900 + n),
        |n| format!("R$ {},00", 100_900 + n),
        |n| format!("Rs. 1,00,{}", 900 + n),
        |n| format!("kr 100 {},-", 900 + n),
        |n| format!("100.{},- €", 900 + n).replace(",-", if n == 0 { ",00" } else { ",-" }),
        |n| format!("CHF 100'{}.–", 900 + n),
        |n| format!("USD{}", 100_900 + n),
        |n| format!("$100,{}", 900 + n),
        |n| format!("${} USD", 100_900 + n),
        |n| format!("{}₽", 100_900 + n),
        |n| format!("{}m2", 100_900 + n),
        |n| format!("{} km/h", 100_900 + n),
        |n| format!("{}e0 sq ft", 100_900 + n),
        |n| format!("{} {}", 100_900 + n, ["year", "years"][n % 2]),
    ];
    let both = |cell: fn(usize) -> String| rows("x,y", 60, |n| format!("\"{0}\",\"{0}\"", cell(n)));
    let clean = table(both(|n| (100_900 + n).to_string()), &whole()).unwrap();
    for spelling in spellings {
        let data = table(both(spelling), &whole()).unwrap();
        assert_eq!(contents(&data), contents(&clean), "{}", spelling(1));
        assert_eq!(numbers(&data.preparation().unscale(&data.train().1))[7].round(), 100_907.0, "{}", spelling(1));
        let new = new_rows(&data, &format!("x\n\"{}\"\n100901\n", spelling(1))).unwrap();
        assert_eq!(numbers(new.tensor()), [numbers(&clean.train().0)[1]; 2], "{}", spelling(1));
    }
    let data = table("x,y\n1,$1.5M\n2,-$300K\n3,($20)\n", &whole()).unwrap();
    let amounts = numbers(&data.preparation().unscale(&data.train().1));
    assert!(amounts.iter().zip([1.5e6, -3e5, -20.0]).all(|(found, right)| (found - right).abs() < 0.5), "{amounts:?}");
}

#[test]
fn amounts_that_cannot_be_compared_are_refused() {
    let refuse = |cell: fn(usize) -> String, causes: &[&str]| assert_refused(table(of_cells(cell), &whole()), causes);
    refuse(|n| format!("{n} {}", ["g", "kg", "kg"][n % 3]), &["line 2", "is not in \"kg\""]);
    refuse(|n| format!("{}{n}", ["€", "$", "$"][n % 3]), &["line 2", "is not in \"$\""]);
    refuse(|n| if n == 9 { "3k".into() } else { n.to_string() }, &["line 11", "not a number"]);
    refuse(|n| if n % 4 == 1 { format!("<{n}.5") } else { format!("{n}.5") }, &["line 3", "not a number"]);
    refuse(|n| if n == 0 { "980 €".into() } else { format!("{n}.200 €") }, &["line 3", "decimal mark"]);
    assert_refused(new_rows(&read(|n| format!("{n} kg")), "x\n3 lb\n"), &["\"3 lb\"", "is not in \"kg\""]);
}

#[test]
fn codes_are_categories() {
    for codes in [["02134", "10001", "00501"], ["1st", "2nd", "3rd"], ["2WD", "4WD", "AWD"], ["0", "1", "2+"]] {
        assert_eq!(read(|n| codes[n % 3].into()).train().0.size(1), 3, "{codes:?}");
    }
}

#[test]
fn any_word_that_recurs_among_numbers_marks_a_gap() {
    for every in [2, 7, 30] {
        let with = |marker: &str| read(|n| if n % every == 0 { marker.into() } else { format!("{n}.5") });
        for marker in ["<NA>", "unknown", "#DIV/0!", ".", "—", "ukjent", "k.A.", "not measured", "<0.5"] {
            let data = with(marker);
            assert_eq!(contents(&data), contents(&with("")), "{marker}");
            assert_eq!(numbers(new_rows(&data, &format!("x\n{marker}\n")).unwrap().tensor()), [0.0, 1.0]);
        }
    }
    let data = read(|n| ["low", "high"].get(n % 4).map_or(n.to_string(), |&word| word.into()));
    assert_eq!(numbers(&data.train().0)[..6], [0.0, 0.0, 1.0, 0.0, 1.0, 0.0]);
    assert_noted(data.notes(), &["missing value", "\"high\", \"low\""]);

    let headless = of_cells(|n| if n % 7 == 0 { "ukjent".into() } else { n.to_string() }).replace('\n', "\n0,");
    assert_eq!(table(headless.split_once('\n').unwrap().1, &whole()).unwrap().train().0.size(0), 60);
}

/// The year, the month and the day of row `n`.
fn day(n: usize) -> [usize; 3] {
    [2021 + n % 3, 1 + n % 12, 1 + n * 5 % 28]
}

#[test]
fn dates_in_any_spelling_give_one_result() {
    const MONTHS: [&str; 12] =
        ["Jan", "February", "MAR", "Apr", "May", "June", "Jul", "Aug", "Sept", "oct", "Nov", "Dec"];
    let spellings: [fn([usize; 3]) -> String; 11] = [
        |[y, m, d]| format!("{y}/{m}/{d}"),
        |[y, m, d]| format!("{d:02}/{m:02}/{y}"),
        |[y, m, d]| format!("{m}/{d}/{}", y % 100),
        |[y, m, d]| format!("{d}.{m}.{y}"),
        |[y, m, d]| format!("{d}-{}-{}", MONTHS[m - 1], y % 100),
        |[y, m, d]| format!("{} {d}th, {y}", MONTHS[m - 1]),
        |[y, m, d]| format!("{y}年{m}月{d}日"),
        |[y, m, d]| format!("{y}-{m:02}-{d:02}T00:00:00.000Z"),
        |[y, m, d]| format!("{y}-{m:02}-{d:02} 00:00:00+00:00"),
        |[y, m, d]| format!("{m}/{d}/{y} 12:00 AM"),
        |[y, m, d]| format!("Mon {} {d} 00:00:00 UTC {y}", MONTHS[m - 1]),
    ];
    let clean = read(|n| format!("{}-{:02}-{:02}", day(n)[0], day(n)[1], day(n)[2]));
    assert_noted(clean.notes(), &["dates", "\"x\""]);
    for spelling in spellings {
        let data = read(|n| spelling(day(n)));
        assert_eq!(contents(&data), contents(&clean), "{}", spelling(day(1)));
        // This date does not show its order.
        let new = new_rows(&data, &format!("x\n\"{}\"\n", spelling(day(1)))).unwrap();
        assert_eq!(numbers(new.tensor()), numbers(&clean.train().0.index(1)), "{}", spelling(day(1)));
    }
}

#[test]
fn a_moment_is_a_time_and_a_place_in_each_cycle_that_varies() {
    let features = |cells: &str| {
        let text = rows("x,y", 2, |n| format!("{},{n}", cells.split(',').nth(n).unwrap()));
        Vec::from_iter(numbers(&table(text, &whole()).unwrap().train().0).iter().map(|x| (10.0 * x).round() / 10.0))
    };
    assert_eq!(features("06:00,6:00 pm"), [-1.0, 1.0, 0.0, 1.0, -1.0, 0.0]);
    for cells in ["2023-01,2023-07", "Jan 2023,Jul 2023", "2023 Q1,2023-Q3"] {
        assert_eq!(features(cells), [-1.0, 0.0, 1.0, 1.0, 0.0, -1.0]);
    }
    let monday = [-1.0, 1., 0., 0., 0., 0., 0., 0., 0., 1., 1., 0.];
    assert_eq!(features("2024-04-01,2024-04-16")[..12], monday);
    // The later clock shows the earlier moment.
    assert_eq!(features("2024-04-01T10:00+03:00,2024-04-01T09:00Z")[0], -1.0);

    let data = read(|n| if n % 9 == 0 { "never".into() } else { format!("{}-05-01", 1950 + n) });
    assert_eq!(numbers(&data.train().0.index(0)), [0.0, 0.0, 0.0, 1.0]);
    assert_refused(new_rows(&data, "x\n10:30\n"), &["line 2", "not a date"]);
}

#[test]
fn a_date_that_is_ambiguous_or_impossible_is_refused() {
    let months = |pattern: &str| of_cells(|n| pattern.replace('M', &format!("{:02}", 1 + n % 12)));
    let iso = table(months("2024-M-01"), &whole()).unwrap();
    for (pattern, order) in [("01/M/2024", "dmy"), ("M/01/2024", "mdy"), ("24-M-01", "ymd")] {
        assert_refused(table(months(pattern), &whole()), &["either of two dates", "date order"]);
        assert_eq!(contents(&table(months(pattern), &whole().date_order(order)).unwrap()), contents(&iso));
    }
    assert_refused(new_rows(&iso, "x\n01/02/2024\n"), &["line 2", "write it as in"]);
    assert_refused(table(months("2024-M-01") + "\n2024-02-30,a", &whole()), &["line 62", "not a date"]);
    assert_refused(table(months("2024-M-01"), &ReadOptions::new().date_order("iso")), &["date order must be"]);
}
