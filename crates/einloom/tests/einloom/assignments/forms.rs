//! What a statement tells of itself, and its text.

use einloom::assignments::{Binary, Fetch, Loop, Statement, Symbol, Unary};

use super::running::array;

#[test]
fn recurrent_nodes_are_read_before_they_are_wholly_overwritten() {
    let [data, x, fresh, carried, diagonal] =
        [array("data", [5, 2]), array("x", [2]), array("fresh", [2]), array("carried", [2]), array("diagonal", [2, 2])];
    let (i, some) = (Loop::new("i", 2), Loop::new("some", Symbol::up_to("length", 2)));
    let statement = Statement::sequential([
        x.fetch(Fetch::slice(&data, 0)),
        fresh.accumulate(0, Binary::Add, x.at(i)).initialize_neutral(),
        carried.accumulate(i, Binary::Add, fresh.at(i)),
        diagonal.assign((i, i), 0),
    ]);
    assert_eq!(statement.recurrent_nodes(), [data, carried, diagonal]);
    assert_eq!(x.assign(1 - i, 0).recurrent_nodes(), []);
    assert_eq!(x.assign(some, 0).recurrent_nodes(), std::slice::from_ref(&x));
    assert_eq!(x.assign(i, x.at(i) + 1).recurrent_nodes(), [x]);
}

#[test]
fn blocks_name_a_statement_and_flatten_away() {
    let fill = |value: i32| array("x", []).fetch(Fetch::constant(value));
    let comments = Statement::block("outer", [Statement::noop(), Statement::block("inner", [])]);
    assert!(Statement::noop().is_noop() && comments.is_noop() && comments.flatten().is_empty());
    comments.compile().unwrap().run(&mut Default::default()).unwrap();

    let both =
        Statement::sequential([Statement::block("first step", [fill(1), comments]), Statement::block("2", [fill(2)])]);
    assert!(!both.is_noop());
    assert_eq!(both.name().unwrap(), "first_step__2");
    assert_eq!(Vec::from_iter(both.flatten().iter().map(Statement::to_string)), ["x := 1.0\n", "x := 2.0\n"]);
    assert!(fill(1).name().unwrap_err().to_string().contains("no name"));
}

#[test]
fn arrays_that_share_a_label_get_unique_identifiers() {
    let arrays = ["w", "w", "w_1", "a b)\n"].map(|label| array(label, []));
    let statement = Statement::sequential(arrays.iter().map(|each| each.fetch(Fetch::constant(0))));
    assert_eq!(arrays.map(|each| statement.identifier(&each).unwrap()), ["w_2", "w_3", "w_1", "a_b__"]);
    assert_eq!(statement.identifier(&array("w", [])), None);
}

#[test]
fn a_statement_prints_for_people_and_as_an_s_expression() {
    let (data, x, y) = (array("data", [3, 4]), array("x", [4]), array("y", [2]));
    let (batch, o, k) = (Symbol::up_to("batch", 2), Loop::new("o", 2), Loop::new("k", 3));
    let term = (x.at_or(2 * o + k - 1, 0) + y.merge_buffer().at(o)).unary(Unary::Exp);
    let steps = [x.fetch(Fetch::slice(&data, batch)), y.accumulate(o, Binary::Max, term).initialize_neutral()];
    let statement = Statement::block("pool \"x\"", steps);

    let text = r#""pool \"x\"" {
  x := data[batch]
  for o < 2, k < 3: y[o] max= exp((x[2*o + k - 1] or 0.0) + y.merge[o]), from neutral
}
"#;
    assert_eq!(statement.to_string(), text);
    assert_eq!(statement.compile().unwrap().to_string(), format!("routine pool__x_(batch <= 2)\n{text}"));
    assert_eq!(
        statement.to_sexp(),
        "(sequence (block \"pool \\\"x\\\"\" (fetch x (slice data batch)) (accumulate max neutral (loops (o 2) (k 3)) \
         (at y o) (exp (add (padded (at x (+ (* 2 o) k -1)) 0.0) (at y.merge o))))))"
    );
}
