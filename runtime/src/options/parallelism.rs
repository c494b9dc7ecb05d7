//! `-j` and `--shard`, and what Slurm says about them.

use anyhow::{Result, anyhow};
use clap::Args;
use nix::unistd::{Pid, getpgid, getpgrp};
use spandrel_core::partition::Shard;

use crate::terminal::note;

pub(crate) const MAX_WORKERS: i64 = 1024;
const MAX_SHARDS: u32 = 4096;

fn shard(text: &str) -> Result<Shard, String> {
    text.split_once('/')
        .and_then(|(index, count)| Some(Shard { index: index.parse().ok()?, count: count.parse().ok()? }))
        .filter(|shard| shard.index < shard.count && shard.count <= MAX_SHARDS)
        .ok_or_else(|| format!("expected K/N, with K from 0 to N-1 and N at most {MAX_SHARDS}"))
}

/// How the work is shared out, the same for campaigns and path searches.
#[derive(Args, Clone, Debug, Default, PartialEq)]
#[command(next_help_heading = "Cores and machines")]
pub(crate) struct Parallelism {
    /// Worker processes [default: all cores]
    #[arg(short = 'j', long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_WORKERS))]
    jobs: Option<u32>,
    /// Be machine K, from 0, of N that share DIR [default: from Slurm, inside srun]
    #[arg(long, value_name = "K/N", value_parser = shard)]
    shard: Option<Shard>,
}

impl Parallelism {
    pub(crate) fn workers(&self) -> u32 {
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        self.jobs.unwrap_or_else(|| match slurm_step() {
            // Slurm does not always bind a task to its cores, and then each would see all of them.
            Some(_) => slurm_number("SLURM_CPUS_PER_TASK").unwrap_or(1).clamp(1, cores),
            None => cores,
        })
    }

    /// The number that `-j` gave.
    pub(crate) fn workers_asked(&self) -> Option<u32> {
        self.jobs
    }

    /// The shard that was asked for, by the option or by `srun`.
    pub(crate) fn shard(&self) -> Result<Option<Shard>> {
        match (self.shard, slurm_step()) {
            (None, Some((index, count))) => shard(&format!("{index}/{count}"))
                .inspect(|_| note(format!("note: Slurm makes this shard {index} of {count}; --shard 0/1 works alone")))
                .map(Some)
                .map_err(|cause| anyhow!("Slurm makes this task {index} of {count}; {cause}")),
            (shard, _) => Ok(shard),
        }
    }
}

/// This task's rank and the number of tasks. A batch script has a rank too, but only `srun` sets the step's size.
fn slurm_step() -> Option<(u32, u32)> {
    slurm_number("SLURM_PROCID")
        .zip(slurm_number("SLURM_STEP_NUM_TASKS"))
        .filter(|(_, tasks)| *tasks > 1 && !is_in_slurm_shell())
}

/// Whether the command was typed into the shell of `srun --pty`, where no other task runs it. The variable alone does
/// not tell: an `srun` in that shell inherits it, and `srun --pty` may start Spandrel itself.
fn is_in_slurm_shell() -> bool {
    let is_shell = |task: u32| {
        let stdin = std::fs::read_link(format!("/proc/{task}/fd/0"));
        // An interactive shell gives each command a process group of its own.
        stdin.ok().is_none_or(|path| path.starts_with("/dev/pts"))
            && getpgid(Some(Pid::from_raw(task as i32))) != Ok(getpgrp())
    };
    slurm_number("SLURM_PTY_PORT").is_some()
        && slurm_number("SLURM_PROCID") == Some(0)
        && slurm_number("SLURM_TASK_PID").is_none_or(is_shell)
}

fn slurm_number(name: &str) -> Option<u32> {
    std::env::var(name).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shard_counts_from_zero() {
        assert_eq!(shard("0/2"), Ok(Shard { index: 0, count: 2 }));
        for bad in ["2/2", "0/0", "1", "a/b", "0/5000"] {
            assert!(shard(bad).is_err(), "{bad}");
        }
    }
}
