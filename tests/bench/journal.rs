//! What the journal costs: `cargo bench --bench journal -- DIR`, where DIR holds a finished campaign of one shard.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use spandrel_core::events::{Event, Issued, Job, JobId, Mutated, Mutation, StopReason, Stopped};
use spandrel_core::outcome::Ending;
use spandrel_journal::{Access, Reader, Writer};

const REPEATS: usize = 3;

fn main() -> Result<()> {
    let folder = std::env::args().skip(1).find(|arg| !arg.starts_with('-')).context("name a campaign's folder")?;
    let mut reader = Reader::open(&Path::new(&folder).join("journal/0"), Access::Map)?;
    let mut events = Vec::new();
    while let Some(record) = reader.next()? {
        events.push(Event::decode(record.kind, record.payload)?);
    }
    // Beside the campaign, so that a sync costs what it cost there.
    let scratch = tempfile::tempdir_in(&folder)?;
    time_to_write(&events, &scratch.path().join("copy"))?;
    bytes_for_a_run(&events, &scratch.path().join("uneventful"))?;
    [1_000_000, 10_000_000].into_iter().try_for_each(|records| {
        let long = scratch.path().join(records.to_string());
        lengthen(&events, records, &long)?;
        time_to_read(&long, records)
    })
}

fn create(folder: &Path) -> Result<Writer> {
    let lock = Writer::lock(folder)?;
    let mut reader = Reader::open(folder, Access::Read)?;
    ensure!(reader.next()?.is_none(), "{} holds a journal", folder.display());
    Ok(lock.resume(reader)?.0)
}

fn append(writer: &mut Writer, event: &Event) -> Result<()> {
    writer.append_bytes(event.kind(), &event.encode())?;
    Ok(())
}

/// Encodes and writes everything again, with two syncs for each second that the campaign ran.
fn time_to_write(events: &[Event], folder: &Path) -> Result<()> {
    let (mut writer, began) = (create(folder)?, Instant::now());
    let ticks = events.iter().filter_map(|event| if let Event::Tick(tick) = event { Some(tick) } else { None });
    let campaign = Duration::from_millis(ticks.map(|tick| tick.elapsed_ms).max().context("the campaign never ran")?);
    for slice in events.chunks((events.len() / (2 * campaign.as_secs() as usize + 1)).max(1)) {
        slice.iter().try_for_each(|event| append(&mut writer, event))?;
        writer.sync()?;
    }
    let share = 100.0 * began.elapsed().div_duration_f64(campaign);
    println!("journaling: {:.2?} for a campaign of {campaign:.0?}, or {share:.2}%", began.elapsed());
    Ok(())
}

/// The batches of the built-in mutator, without what they found.
fn bytes_for_a_run(events: &[Event], folder: &Path) -> Result<()> {
    let (mut writer, mut batches, mut runs) = (create(folder)?, BTreeSet::new(), 0);
    for event in events {
        match event {
            Event::Issued(issued) if matches!(issued.job, Some(Job::Mutate(_))) || batches.contains(&issued.id) => {
                batches.insert(issued.id);
                append(&mut writer, event)?;
            }
            Event::Mutated(mutated) => {
                runs += mutated.mutants();
                append(&mut writer, &Mutated { find: None, ..mutated.clone() }.into())?;
            }
            _ => {}
        }
    }
    println!("an uneventful run: {:.3} bytes, over {runs} runs", writer.size() as f64 / runs as f64);
    Ok(())
}

/// The campaign, followed by uneventful batches of 128 runs until the journal has `records`.
fn lengthen(events: &[Event], records: usize, folder: &Path) -> Result<()> {
    let issued = events.iter().rev().filter_map(|event| if let Event::Issued(one) = event { Some(one) } else { None });
    let next_id = issued.clone().map(|issued| issued.id.0 + 1).max().unwrap_or(0);
    let (model, mutation) = issued
        .filter_map(|issued| if let Some(Job::Mutate(batch)) = &issued.job { Some((issued, batch)) } else { None })
        .next()
        .context("the campaign has no batch of the built-in mutator")?;
    let mut writer = create(&folder.join("journal/0"))?;
    events.iter().try_for_each(|event| append(&mut writer, event))?;
    for job in (next_id..).map(JobId).take(records.saturating_sub(events.len()) / 2) {
        let batch = Job::Mutate(Mutation { seed: job.0, next: 0, end: 128, ..mutation.clone() });
        append(&mut writer, &Issued { id: job, job: Some(batch), runs: 128, ..model.clone() }.into())?;
        let mut mutated = Mutated { job, ..Mutated::default() };
        (0..128).for_each(|number| mutated.uneventful.add(number, Ending::Exited { code: 0 }));
        append(&mut writer, &mutated.into())?;
    }
    append(&mut writer, &Stopped { reason: StopReason::Time }.into())?;
    Ok(writer.sync()?)
}

fn time_to_read(folder: &Path, records: usize) -> Result<()> {
    // A lengthened journal has no checkpoint and no test folders until it has been resumed once.
    measure(&["resume", "-j", "1", "-V", "1"], folder)?;
    println!("{records} records:");
    for command in [&["replay"][..], &["status"], &["resume", "-j", "1", "-V", "1ms"]] {
        let mut samples = (0..REPEATS).map(|_| measure(command, folder)).collect::<Result<Vec<_>>>()?;
        samples.sort();
        let (time, kibibytes) = samples[REPEATS / 2];
        print!("  {:6} {time:>8.2?}, {} MiB at most", command[0], kibibytes >> 10);
        match command[0] {
            "replay" => println!(", {:.2} million records a second", records as f64 / time.as_secs_f64() / 1e6),
            _ => println!(),
        }
    }
    Ok(())
}

/// A command's time and peak memory. GNU time starts it, since a child of ours would inherit our peak.
fn measure(command: &[&str], folder: &Path) -> Result<(Duration, u64)> {
    let mut timed = Command::new("/usr/bin/time");
    timed.args(["-q", "-f", "%M", env!("CARGO_BIN_EXE_spandrel")]).args(command).arg(folder);
    let began = Instant::now();
    let output = timed.output().context("cannot run /usr/bin/time")?;
    let (time, stderr) = (began.elapsed(), String::from_utf8_lossy(&output.stderr));
    ensure!(matches!(output.status.code(), Some(0 | 1)), "{stderr}");
    Ok((time, stderr.lines().last().unwrap_or_default().parse()?))
}
