//! A model's safetensors files, whole or in shards.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use einloom::Tensor;
use einloom::io::Reader;

use super::{Config, Source};
use crate::{ErrorKind, Result};

pub const WHOLE: &str = "model.safetensors";

pub struct Shards {
    readers: RefCell<Vec<Reader>>,
    /// For each tensor, its shard and its name there.
    places: BTreeMap<String, (usize, String)>,
}

impl Shards {
    pub fn open(source: &Source) -> Result<Shards> {
        let files = shard_names(source)?;
        let readers = files.iter().map(|file| Ok(Reader::open(source.file(file)?)?)).collect::<Result<Vec<_>>>()?;
        let mut places = BTreeMap::new();
        for (shard, reader) in readers.iter().enumerate() {
            for stored in reader.names() {
                // The first BERTs came from TensorFlow, with its names.
                let name = stored.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias");
                if places.insert(name, (shard, stored.to_owned())).is_some() {
                    return Err(source.fault(ErrorKind::Format, format_args!("it has the weight `{stored}` twice")));
                }
            }
        }
        Ok(Shards { readers: RefCell::new(readers), places })
    }

    /// Whether opening them is likely to need no download.
    pub fn are_at_hand(source: &Source) -> bool {
        file_names(source).iter().any(|file| source.at_hand(file).is_some())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.places.keys().map(String::as_str)
    }

    /// One of the [`names`](Self::names). It may be a view on its file, and so must not be kept.
    pub fn read(&self, name: &str) -> Result<Tensor> {
        let (shard, stored) = &self.places[name];
        Ok(self.readers.borrow_mut()[*shard].map(stored)?)
    }
}

/// The file of all the weights, and the index that stands in for it.
fn file_names(source: &Source) -> [String; 2] {
    ["safetensors", "safetensors.index.json"].map(|extension| format!("{}.{extension}", source.weights_stem))
}

fn shard_names(source: &Source) -> Result<BTreeSet<String>> {
    let [whole, index] = file_names(source);
    // With the index at hand, there is no need to ask the Hub for the whole.
    let sharded = source.at_hand(&index).is_some() && source.at_hand(&whole).is_none();
    if !sharded && source.find(&whole)?.is_some() {
        return Ok(BTreeSet::from([whole]));
    }
    let Some(index) = source.find(&index)? else {
        let cause = format_args!("it has neither {whole} nor {index}, and weights in other formats are not read");
        return Err(source.fault(ErrorKind::NotFound, cause));
    };
    Ok(Config::read(&index)?.get::<BTreeMap<String, String>>("weight_map")?.into_values().collect())
}
