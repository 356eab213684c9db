//! Commands that run on every rank of a job, for which the first speaks.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use einloom::Tree;
use einloom::distributed::{self, Group};
use flate2::Crc;
use indicatif::ProgressDrawTarget;

/// As often as the bar is drawn on a terminal of our own.
const DRAWS_PER_SECOND: u8 = 20;

/// Runs `work` on this rank, or alone if there is no job.
///
/// Every failure reaches the first rank, which reports it and gives the job its exit code. The others end quietly and
/// well, since a launcher kills the rest as soon as one does not, whether they have had their say or not.
pub fn on_every_rank(work: impl FnOnce(&Group) -> Result<()>) -> Result<()> {
    let mut speaks = true;
    let outcome = distributed::run(|world| {
        speaks = is_first(world);
        work(world)
    });
    if speaks { outcome } else { Ok(()) }
}

pub fn is_first(world: &Group) -> bool {
    world.rank() == 0
}

/// Writes a line to standard error, once for the whole job.
pub fn say(world: &Group, line: impl Display) -> io::Result<()> {
    if is_first(world) { writeln!(io::stderr(), "{line}") } else { Ok(()) }
}

/// Fails unless all ranks' copies of a model are the same. Nothing else would show that they had drifted apart.
pub fn require_same_weights(world: &Group, model: &impl Tree) -> Result<()> {
    let mut checksum = Crc::new();
    for leaf in model.leaves().into_iter().filter(|_| world.size() > 1) {
        checksum.update(bytemuck::cast_slice(&leaf.to_f32_vec()?));
    }
    distributed::agree("weights with the checksum", format_args!("{:08x}", checksum.sum()))
        .context("cannot save the model (if the hosts' processors differ, give all one EINLOOM_ISA)")
}

/// `path`, with this rank's number in place of each `{rank}`.
pub fn own_path(world: &Group, path: &Path) -> PathBuf {
    path.to_str().map_or(path.into(), |text| text.replace("{rank}", &world.rank().to_string()).into())
}

/// Where this rank draws its progress: nowhere, unless it is the first and a terminal will show it.
pub fn progress_target(world: &Group) -> ProgressDrawTarget {
    match is_first(world) {
        false => ProgressDrawTarget::hidden(),
        true if is_relayed_to_terminal() => {
            ProgressDrawTarget::term_like_with_hz(Box::new(console::Term::buffered_stderr()), DRAWS_PER_SECOND)
        }
        true => ProgressDrawTarget::stderr(),
    }
}

/// `mpirun` gives a rank a pipe for standard error, and copies that to its own. Only Linux says what that one is.
fn is_relayed_to_terminal() -> bool {
    let launchers_error = || {
        let status = fs::read_to_string("/proc/self/status").ok()?;
        let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim();
        fs::read_link(format!("/proc/{parent}/fd/2")).ok()
    };
    let is_terminal = |path: PathBuf| path.starts_with("/dev/pts") || path.to_string_lossy().starts_with("/dev/tty");
    env::var_os("OMPI_COMM_WORLD_SIZE").is_some() && launchers_error().is_some_and(is_terminal)
}

#[cfg(test)]
mod tests {
    use einloom::Tensor;

    use super::*;

    #[test]
    fn weights_that_differ_in_one_bit_are_refused() {
        let compare = |weights: [f32; 2]| {
            distributed::simulate(2, |world| require_same_weights(world, &Tensor::scalar(weights[world.rank()])))
        };
        assert!(compare([1.0, 1.0]).is_ok());
        assert!(format!("{:#}", compare([1.0, 1f32.next_up()]).unwrap_err()).contains("the ranks disagree"));
    }
}
