//! Downloads from the Hugging Face Hub, through its cache.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::path::{Path, PathBuf};
use std::{env, fmt, fs, iter};

use hf_hub::progress::{DownloadEvent, Progress, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFError, split_id};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use serde::de::IgnoredAny;

use super::gguf::is_gguf_name;
use super::shards::is_pytorch;
use super::{CONFIG, Config, INDEX, Id};
use crate::{Error, ErrorKind, Result};

/// One revision of one model.
#[derive(Clone)]
pub struct Hub {
    client: HFClientSync,
    repository: String,
    revision: String,
    /// The variable that forbids the network, if one does.
    offline: Option<&'static str>,
}

impl Hub {
    /// The model that `id` names, and its folder in the cache, once its first file is there.
    pub fn open(id: &Id<'_>) -> Result<(Hub, PathBuf)> {
        let &Id { text: id, repository, revision, file } = id;
        let client =
            HFClientSync::new().map_err(|cause| Error::new(ErrorKind::Network, format_args!("{id}: {cause}")))?;
        let hub = Hub { client, repository: repository.to_owned(), revision: revision.to_owned(), offline: offline() };
        let mut files = file.map_or(vec![CONFIG, INDEX], |file| vec![file]);
        // One that is in the cache saves asking for the other.
        files.sort_by_key(|file| !hub.is_cached(file));
        let found = files.iter().find_map(|file| Some((file, hub.download(file).transpose()?)));
        let Some((file, path)) = found else {
            let file = files.join(" or ");
            let message =
                format_args!("{id}: there is no such folder, nor a model of that id with the file {file} on the Hub");
            return Err(Error::new(ErrorKind::NotFound, message));
        };
        let path = path?;
        let folder = path.ancestors().nth(file.split('/').count()).unwrap_or(&path).to_owned();
        // The folder is named by its commit. Holding to that keeps the files of two versions apart.
        let revision = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok((Hub { revision, ..hub }, folder))
    }

    /// The path of a file in the model's `folder`, unless the model is known to have none of that name.
    pub fn fetch(&self, folder: &Path, file: &str) -> Result<Option<PathBuf>> {
        let records = folder.ancestors().nth(2).unwrap_or(folder);
        // Python's `snapshot_download` lists a commit's files.
        let listing = Config::read(&records.join("trees").join(format!("{}.json", self.revision)));
        let files = listing.and_then(|listing| listing.get::<BTreeMap<String, IgnoredAny>>("files"));
        if files.is_ok_and(|files| !files.contains_key(file)) {
            return Ok(None);
        }
        let path = self.download(file)?;
        // The client marks an absence only if the reply names the commit, as a mirror's may not. Weights get no mark,
        // since a mirror may lack them only for now. A cache that cannot be written only means asking again.
        if path.is_none() && !file.ends_with(".safetensors") && !is_gguf_name(file) && !is_pytorch(file) {
            let mark = records.join(".no_exist").join(&self.revision).join(file);
            let _ = fs::create_dir_all(mark.parent().unwrap_or(records)).and_then(|()| fs::write(mark, ""));
        }
        Ok(path)
    }

    fn is_cached(&self, file: &str) -> bool {
        let (owner, name) = split_id(&self.repository);
        let model = self.client.model(owner, name);
        model.download_file().filename(file).revision(&self.revision).local_files_only(true).send().is_ok()
    }

    /// The path of a file in the cache. A download takes that path only once it is whole.
    fn download(&self, file: &str) -> Result<Option<PathBuf>> {
        let (owner, name) = split_id(&self.repository);
        let model = self.client.model(owner, name);
        let request = || model.download_file().filename(file).revision(&self.revision);
        let outcome = match (request().local_files_only(true).send(), self.offline) {
            (Err(HFError::LocalEntryNotFound { .. }), None) => request().progress(Bar::start(file)).send(),
            (Err(HFError::LocalEntryNotFound { .. }), Some(variable)) => {
                let cause = format!("the cache has no {file}, nor a record that there is none, and {variable} is set");
                let message = format_args!("{}: {cause}: run this once with the network", self.repository);
                return Err(Error::new(ErrorKind::NotFound, message));
            }
            (cached, _) => cached,
        };
        match outcome {
            Ok(path) => Ok(Some(path)),
            Err(HFError::EntryNotFound { .. }) => Ok(None),
            Err(error) => Err(self.explain(file, &error)),
        }
    }

    fn explain(&self, file: &str, error: &HFError) -> Error {
        let root = iter::successors(error.source(), |&cause| cause.source()).last().unwrap_or(error);
        let (kind, cause) = match error {
            // The Hub does not tell strangers whether a model is private or absent.
            HFError::AuthRequired { context } | HFError::Forbidden { context } => {
                let advice = "check the id, and for a private or gated model, set HF_TOKEN";
                (ErrorKind::NotFound, format!("the Hub does not give its {file} ({}): {advice}", context.status))
            }
            HFError::Request { source, url } if source.is_connect() => {
                let url = url.as_deref().unwrap_or("the Hub");
                (ErrorKind::Network, format!("{file} is not in the cache, and {url} cannot be reached: {root}"))
            }
            HFError::Request { .. } => (ErrorKind::Network, format!("the download of {file} broke off: {root}")),
            HFError::Io(cause) => (ErrorKind::Io, format!("cannot write {file} to the cache: {cause}")),
            _ => (ErrorKind::Network, format!("cannot download {file}: {error}")),
        };
        Error::new(kind, format_args!("{}: {cause}", self.repository))
    }
}

/// The variable that forbids the network, as Python's `huggingface_hub` reads them.
fn offline() -> Option<&'static str> {
    let set = |name| Some((name, env::var(name).ok().filter(|text| !text.is_empty())?));
    let (name, text) = set("HF_HUB_OFFLINE").or_else(|| set("TRANSFORMERS_OFFLINE"))?;
    (einloom::settings::is_true(&text) || text.eq_ignore_ascii_case("on")).then_some(name)
}

impl fmt::Debug for Hub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.repository, self.revision)
    }
}

/// Shows a download on standard error, if that is a terminal.
struct Bar(ProgressBar);

impl Bar {
    fn start(file: &str) -> Progress {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}");
        let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr());
        let bar = bar.with_style(style.expect("the template is valid")).with_finish(ProgressFinish::AndClear);
        Progress::new(Bar(bar.with_message(file.to_owned())))
    }
}

impl ProgressHandler for Bar {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        match event {
            DownloadEvent::Start { total_bytes, .. } => self.0.set_length(*total_bytes),
            DownloadEvent::Progress { files } => {
                files.iter().for_each(|file| self.0.set_position(file.bytes_completed))
            }
            DownloadEvent::AggregateProgress { bytes_completed, .. } => self.0.set_position(*bytes_completed),
            DownloadEvent::Complete => self.0.finish_and_clear(),
        }
    }
}
