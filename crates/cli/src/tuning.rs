//! `einloom cache`, which shows and clears the tuner's decisions and compiled GPU code, and the flag that tunes.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use einloom::settings::Settings;
use einloom::tuning::{self, Cache, Decision};
use serde_json::json;

/// The flag of the commands that can tune.
#[derive(clap::Args)]
pub struct Tune {
    /// Time a few schedules of each large kernel, and keep the best in the cache
    #[arg(long)]
    tune: bool,
}

impl Tune {
    /// Turns tuning on if it is asked for, and otherwise leaves that to the environment.
    pub fn install(&self) {
        if self.tune {
            Settings::new().tune(true).install();
        }
    }
}

/// The flags of `einloom cache`.
#[derive(clap::Args)]
pub struct Options {
    /// What to do with the cache
    #[arg(value_enum, default_value_t = Action::Show)]
    action: Action,
    /// Print the results as one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    /// List its decisions, and count its GPU code
    Show,
    /// Remove its files, and no others
    Clear,
}

/// Runs the command, and writes its results to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    match (options.action, options.json) {
        (Action::Show, false) => show(&tuning::cache()?, out)?,
        (Action::Show, true) => writeln!(out, "{}", to_json(&tuning::cache()?))?,
        (Action::Clear, false) => writeln!(out, "Files removed  {}", tuning::clear_cache()?)?,
        (Action::Clear, true) => writeln!(out, "{}", json!({ "removed": tuning::clear_cache()? }))?,
    }
    Ok(())
}

fn show(cache: &Cache, out: &mut dyn Write) -> Result<()> {
    writeln!(out, "Folder     {}", cache.folder.display())?;
    writeln!(out, "Decisions  {}, in {} bytes", cache.decisions.len(), cache.bytes)?;
    if cache.unusable > 0 {
        writeln!(out, "Unusable   {} (damaged, unfinished or in another format)", cache.unusable)?;
    }
    if cache.code_files > 0 {
        writeln!(out, "GPU code   {} files, in {} bytes", cache.code_files, cache.code_bytes)?;
    }
    let mut groups = BTreeMap::<_, Vec<&Decision>>::new();
    for each in &cache.decisions {
        groups.entry((&each.version, &each.processor, &each.isa, each.threads)).or_default().push(each);
    }
    for ((version, processor, isa, threads), mut decisions) in groups {
        decisions.sort_by(|one, other| other.speedup.total_cmp(&one.speedup));
        writeln!(out, "\neinloom {version}, {processor}, {isa}, threads: {threads}\nSchedule  Speed-up  Ops")?;
        for Decision { candidate, speedup, ops, .. } in decisions {
            writeln!(out, "{candidate:8}  {speedup:7.2}x  {ops}")?;
        }
    }
    Ok(())
}

fn to_json(cache: &Cache) -> serde_json::Value {
    let decisions = cache.decisions.iter().map(|each| {
        json!({
            "ops": each.ops,
            "candidate": each.candidate,
            "speedup": each.speedup,
            "version": each.version,
            "processor": each.processor,
            "isa": each.isa,
            "threads": each.threads,
        })
    });
    json!({
        "folder": cache.folder.to_string_lossy(),
        "decisions": Vec::from_iter(decisions),
        "unusable": cache.unusable,
        "bytes": cache.bytes,
        "code_files": cache.code_files,
        "code_bytes": cache.code_bytes,
    })
}
