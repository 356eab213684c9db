//! The benchmarks that are written in Rust. Those in `benchmarks/` run some of them beside the peers.
//!
//! `cargo bench -p einloom --bench timings -- NAME [ARGUMENTS]`

mod attention;
mod call_overhead;
mod eager_loop;
mod growth;
mod layers;
mod many_shapes;
mod measure;
mod research;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;
type Benchmark = fn() -> Outcome;

const BENCHMARKS: [(&str, Benchmark); 7] = [
    ("attention", attention::run),
    ("call_overhead", call_overhead::run),
    ("eager_loop", eager_loop::run),
    ("growth", growth::run),
    ("layers", layers::run),
    ("many_shapes", many_shapes::run),
    ("research", research::run),
];

/// The benchmark's name, and then its own arguments. Cargo adds one that is neither.
fn argument(position: usize) -> Option<String> {
    std::env::args().skip(1).filter(|argument| argument != "--bench").nth(position)
}

/// Whether the benchmark's first argument, if it has one, is a part of the name of this case.
fn is_wanted(case: &str) -> bool {
    argument(1).is_none_or(|part| case.contains(&part))
}

fn main() -> Outcome {
    let names = BENCHMARKS.map(|(name, _)| name).join(", ");
    let Some(wanted) = argument(0) else {
        println!("Name one of these benchmarks: {names}");
        return Ok(());
    };
    let found = BENCHMARKS.iter().find(|(name, _)| *name == wanted);
    found.ok_or(format!("there is no benchmark `{wanted}`, only {names}"))?.1()
}
