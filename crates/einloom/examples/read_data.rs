//! Shows what is made of a data set, or with a second path, of new inputs for a model that was trained on it.
//!
//! `cargo run -p einloom --features images --example read_data -- DATA [NEW]`

use einloom::data::{Dataset, ReadOptions};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut paths = std::env::args_os().skip(1);
    let data = Dataset::read(paths.next().ok_or("give the path of a data set")?, &ReadOptions::new())?;
    if let Some(path) = paths.next() {
        let inputs = data.preparation().read(path)?;
        inputs.notes().iter().for_each(|note| eprintln!("note: {note}"));
        println!("{}", inputs.tensor());
        return Ok(());
    }
    data.notes().iter().for_each(|note| eprintln!("note: {note}"));
    println!("{}", data.preparation());
    for (part, (inputs, targets)) in [("train", data.train()), ("test", data.test())] {
        println!("{part}: {} to {}\n{inputs}\n{targets}", inputs.ty(), targets.ty());
    }
    Ok(())
}
