//! `einloom devices`, which lists what programs can run on, and the flag that chooses among them.

use std::io::Write;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use einloom::DType;
use einloom::devices::{self, Description};
use einloom::settings::{Device, Settings};
use serde_json::json;

/// The flag of every command.
#[derive(clap::Args)]
pub struct Choice {
    /// What runs programs [default: EINLOOM_DEVICE, or cpu]
    #[arg(long, global = true, ignore_case = true, display_order = 900, value_parser = names())]
    device: Option<Device>,
}

fn names() -> impl TypedValueParser<Value = Device> {
    PossibleValuesParser::new(Device::ALL.iter().map(|device| device.name())).try_map(|name| name.parse::<Device>())
}

impl Choice {
    /// Chooses the device if one is asked for, and fails at once if it cannot be had.
    pub fn install(&self) -> Result<()> {
        if let Some(device) = self.device {
            Settings::new().device(device).install();
            devices::finish(device)?;
        }
        Ok(())
    }
}

/// The flags of `einloom devices`.
#[derive(clap::Args)]
pub struct Options {
    /// Print the results as one JSON object
    #[arg(long)]
    json: bool,
}

/// Runs the command, on the chosen device or else on all, and writes its results to `out`.
pub fn run(options: &Options, choice: &Choice, out: &mut dyn Write) -> Result<()> {
    let wanted = Device::ALL.iter().filter(|&&device| choice.device.is_none_or(|chosen| chosen == device));
    let (mut found, mut missing) = (Vec::new(), Vec::new());
    for &device in wanted {
        match devices::list(device) {
            Ok(all) => found.extend(all.into_iter().enumerate().map(|(position, each)| (each, position == 0))),
            Err(error) => missing.push((device, error.to_string())),
        }
    }
    if options.json {
        let found = Vec::from_iter(found.iter().map(|(description, is_used)| to_json(description, *is_used)));
        let missing = missing.iter().map(|(device, cause)| json!({ "device": device.name(), "cause": cause }));
        return Ok(writeln!(out, "{}", json!({ "devices": found, "unavailable": Vec::from_iter(missing) }))?);
    }
    for (description, is_used) in &found {
        writeln!(
            out,
            "{:10} {} ({})",
            description.device,
            description.name,
            remarks(description, *is_used).join("; ")
        )?;
    }
    missing.iter().try_for_each(|(device, cause)| writeln!(out, "{device:10} unavailable, since {cause}"))?;
    Ok(())
}

fn remarks(description: &Description, is_used: bool) -> Vec<String> {
    let Description { driver, is_software, memory_bytes, dtypes, .. } = description;
    let lacking = Vec::from_iter(DType::ALL.iter().filter(|dtype| !dtypes.contains(dtype)).map(DType::to_string));
    let remarks = [
        Some(driver.clone()),
        is_software.then(|| "in software".into()),
        memory_bytes.map(|bytes| format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30))),
        (!lacking.is_empty()).then(|| format!("without {}", lacking.join(", "))),
        (!is_used).then(|| "not the one in use".into()),
    ];
    remarks.into_iter().flatten().collect()
}

fn to_json(description: &Description, is_used: bool) -> serde_json::Value {
    json!({
        "device": description.device.name(),
        "name": description.name,
        "driver": description.driver,
        "in_use": is_used,
        "software": description.is_software,
        "memory_bytes": description.memory_bytes,
        "dtypes": Vec::from_iter(description.dtypes.iter().map(DType::to_string)),
    })
}
