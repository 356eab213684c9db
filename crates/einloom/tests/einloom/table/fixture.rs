//! Reads what `scripts/op_table/make.py` writes.

use std::collections::BTreeMap;

use einloom::prelude::*;
use einloom::{Complex64, Kind};

use crate::checks::on_reference;

/// A row's operands, and its expected results.
#[derive(Default)]
pub struct Case {
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
}

/// The cases of an area, by name.
pub fn read(area: &str) -> BTreeMap<String, Case> {
    let path = format!("{}/tests/einloom/table/fixtures/{area}.txt", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}"));
    let (mut cases, mut lines) = (BTreeMap::new(), text.lines().peekable());
    while let Some(name) = lines.next() {
        let mut case = Case::default();
        while let Some(line) = lines.next_if(|line| line.starts_with(' ')) {
            let words = Vec::from_iter(line.split_whitespace());
            let arrays = if words[0] == "in" { &mut case.inputs } else { &mut case.outputs };
            arrays.push(tensor(words[1], words[2], &words[3..]));
        }
        assert!(cases.insert(name.to_owned(), case).is_none(), "{path} has two rows named {name}");
    }
    cases
}

fn tensor(dtype: &str, shape: &str, elements: &[&str]) -> Tensor {
    let dtype = *DType::ALL.iter().find(|known| known.name() == dtype).unwrap();
    let shape: Shape = shape.trim_matches(['(', ')']).split_terminator(',').map(|n| n.parse().unwrap()).collect();
    let floats = || Vec::from_iter(elements.iter().map(|element| element.parse::<f64>().unwrap()));
    let wide = match dtype.kind() {
        Kind::Float => Tensor::from(floats()),
        Kind::Complex => Tensor::from(Vec::from_iter(floats().chunks(2).map(|z| Complex64::new(z[0], z[1])))),
        // A `u64` wraps on its way in, and back again when it is cast.
        _ => Tensor::from(Vec::from_iter(elements.iter().map(|element| element.parse::<i128>().unwrap() as i64))),
    };
    let tensor = wide.cast(dtype).reshape(shape);
    on_reference(|| tensor.evaluate().map(drop)).unwrap();
    tensor
}
