//! A model's files of weights, whole or in shards: safetensors, or failing those, PyTorch's own.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use einloom::Tensor;
use einloom::io::Reader;

use super::pytorch::Checkpoint;
use super::{Config, Source};
use crate::{ErrorKind, Result};

pub const WHOLE: &str = "model.safetensors";
/// How the name of a file ends that says which shard has each tensor.
const INDEX: &str = ".index.json";

pub struct Shards {
    shards: Vec<Shard>,
    /// For each tensor, its shard and its name there.
    places: BTreeMap<String, (usize, String)>,
}

enum Shard {
    Safetensors(RefCell<Reader>),
    PyTorch(Checkpoint),
}

impl Shards {
    pub fn open(source: &Source) -> Result<Shards> {
        let files = shard_names(source)?;
        let shards = files.iter().map(|file| Shard::open(&source.file(file)?)).collect::<Result<Vec<_>>>()?;
        let mut places = BTreeMap::new();
        for (index, shard) in shards.iter().enumerate() {
            for stored in shard.names() {
                // A checkpoint from training has more beside the weights.
                let name = stored.strip_prefix("state_dict.").unwrap_or(&stored);
                // The first BERTs came from TensorFlow, with its names.
                let name = name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias");
                if let Some((_, stored)) = places.insert(name, (index, stored)) {
                    return Err(source.fault(ErrorKind::Format, format_args!("it has the weight `{stored}` twice")));
                }
            }
        }
        Ok(Shards { shards, places })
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
        match &self.shards[*shard] {
            Shard::Safetensors(reader) => Ok(reader.borrow_mut().map(stored)?),
            Shard::PyTorch(checkpoint) => checkpoint.read(stored),
        }
    }
}

impl Shard {
    fn open(path: &Path) -> Result<Shard> {
        if is_pytorch(path) {
            Checkpoint::open(path).map(Shard::PyTorch)
        } else {
            Ok(Shard::Safetensors(Reader::open(path)?.into()))
        }
    }

    fn names(&self) -> Vec<String> {
        match self {
            Shard::Safetensors(reader) => reader.borrow().names().map(str::to_owned).collect(),
            Shard::PyTorch(checkpoint) => checkpoint.names().map(str::to_owned).collect(),
        }
    }
}

/// Whether a file has the name of one that `torch.save` wrote.
pub fn is_pytorch(file: impl AsRef<Path>) -> bool {
    file.as_ref().extension().is_some_and(|extension| ["bin", "pt", "pth"].iter().any(|it| extension == *it))
}

/// The files that may hold all the weights, or stand in for one that does, from the most preferred on.
fn file_names(source: &Source) -> [String; 6] {
    let stem = source.weights_stem;
    let bin = if stem.contains("pytorch") { format!("{stem}.bin") } else { format!("pytorch_{stem}.bin") };
    let safe = format!("{stem}.safetensors");
    [safe.clone(), safe + INDEX, bin.clone(), bin + INDEX, format!("{stem}.pt"), format!("{stem}.pth")]
}

fn shard_names(source: &Source) -> Result<BTreeSet<String>> {
    let names = file_names(source);
    // With one at hand, there is no need to ask the Hub for those before it.
    let first = names.iter().position(|name| source.at_hand(name).is_some()).unwrap_or(0);
    for name in &names[first..] {
        match source.find(name)? {
            Some(index) if name.ends_with(INDEX) => {
                return Ok(Config::read(&index)?
                    .get::<BTreeMap<String, String>>("weight_map")?
                    .into_values()
                    .collect());
            }
            Some(_) => return Ok(BTreeSet::from([name.clone()])),
            None => {}
        }
    }
    Err(source.fault(ErrorKind::NotFound, format_args!("it has no weights: none of {}", names.join(", "))))
}
