//! What quick runs miss: `cargo bench --bench audit -- DIR...`, where each DIR holds a finished campaign of one worker.
//!
//! Every mutant that the journal only counts is run in a fresh process, which knows the edges that were known then.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use spandrel_core::events::{Event, Job, Mutated, Uneventful};
use spandrel_core::state::Campaign;
use spandrel_journal::{Access, Reader};
use spandrel_ptrace_tracer::{Setup, Tracer};

const QUICK_RUNS: u64 = 1_000_000;
const LIMIT: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Tally {
    quick_runs: u64,
    /// Fresh runs that took an edge which the campaign did not know.
    missed_edges: u64,
    /// Records of which some run ends otherwise than it did.
    other_endings: u64,
}

fn main() -> Result<()> {
    let mut is_sound = true;
    for folder in std::env::args().skip(1).filter(|arg| !arg.starts_with('-')) {
        let Tally { quick_runs, missed_edges, other_endings } = audit(Path::new(&folder))?;
        println!("{folder}: {quick_runs} quick runs; {missed_edges} missed an edge; {other_endings} records differ");
        is_sound &= missed_edges + other_endings == 0;
    }
    ensure!(is_sound, "quick runs have missed something");
    Ok(())
}

/// Whatever the journal grants is left out.
fn start(campaign: &Campaign) -> Result<Tracer> {
    let (created, environment) = (campaign.created(), campaign.environment());
    Ok(Tracer::start(&Setup {
        program: PathBuf::from(OsStr::from_bytes(&created.program)),
        env: environment.variables.clone(),
        support: environment.support.clone(),
        clock_seconds: created.clock_seconds,
        cover: environment.cover.clone(),
        skip: environment.skip.clone(),
        dry_run: campaign.progress().tests().next(),
        ..Setup::default()
    })?)
}

fn audit(folder: &Path) -> Result<Tally> {
    let mut reader = Reader::open(&folder.join("journal/0"), Access::Map)?;
    let (mut campaign, mut tally, mut tracer, mut learnt) = (Campaign::default(), Tally::default(), None, 0);
    while let Some(record) = reader.next()?.filter(|_| tally.quick_runs < QUICK_RUNS) {
        let event = Event::decode(record.kind, record.payload)?;
        if let Event::Mutated(mutated) = &event {
            let tracer = match &mut tracer {
                Some(tracer) => tracer,
                None => tracer.insert(start(&campaign)?),
            };
            let edges = campaign.progress().edges();
            tracer.learn(&edges[learnt..]);
            learnt = edges.len();
            repeat(tracer, &campaign, mutated, &mut tally)?;
        }
        campaign.apply(&event)?;
    }
    Ok(tally)
}

fn repeat(tracer: &mut Tracer, campaign: &Campaign, mutated: &Mutated, tally: &mut Tally) -> Result<()> {
    let Some(Job::Mutate(mutation)) = campaign.job(mutated.job) else { anyhow::bail!("a result has no job") };
    let (batch, mut again) = (campaign.batch(mutation).context("a batch has no test")?, Uneventful::default());
    for number in (mutation.next..).take(mutated.uneventful.count()) {
        let test = batch.mutant(campaign, number).context("a batch has no donors")?;
        let run = tracer.run(&test, LIMIT)?;
        if !run.new_edges.is_empty() {
            eprintln!("missed {:?} in {test:?}", run.new_edges);
            tally.missed_edges += 1;
        }
        again.add(number, run.ending);
    }
    if again.digest != mutated.uneventful.digest {
        eprintln!("{:?} where the journal has {:?}", again.endings, mutated.uneventful.endings);
        tally.other_endings += 1;
    }
    tally.quick_runs += mutated.quick.runs;
    Ok(())
}
