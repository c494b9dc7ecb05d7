//! A suite for every function of the files. Each is a search of its own, in a folder of its own.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Arguments, subject};
use crate::exit::Exit;
use crate::folder::Folder;
use crate::terminal::{self, ProgressLine, printable, printable_path};

/// The name of a function's folder.
pub(super) fn folder_name(function: &str) -> String {
    function.trim_start_matches('/').replace([':', '/'], ".")
}

/// The searches in the folder of a run without `--function`. Empty if it is no such folder.
pub(crate) fn suites_in(root: &Path) -> Vec<Folder> {
    let mut paths: Vec<_> = std::fs::read_dir(root).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    let folders = paths.iter().filter(|_| !Folder::is_output(root)).filter_map(|path| Folder::existing(path).ok());
    folders.filter(|folder| spandrel_path_search::latest_search(folder.journals()).is_ok()).collect()
}

pub(super) fn run(arguments: &Arguments, json: bool) -> Result<Exit> {
    let root = &arguments.output;
    ensure!(
        !Folder::is_output(root),
        "{} holds a single search or a campaign; choose another output folder",
        root.display()
    );
    if suites_in(root).is_empty() {
        Folder::for_output(root)?;
    }
    ensure!(
        arguments.parallelism.shard()?.is_none_or(|it| it.count == 1),
        "only the paths of one --function can be shared among shards"
    );
    let functions = subject::functions(&arguments.request()?)?;
    ensure!(!functions.is_empty(), "these files define no function");
    let (pending, (sender, results)) = (Mutex::new(functions.iter().enumerate()), std::sync::mpsc::channel());
    let mut rows = vec![Value::Null; functions.len()];
    std::thread::scope(|scope| {
        for sender in vec![sender; arguments.parallelism.workers() as usize] {
            let next = || pending.lock().ok()?.next();
            scope.spawn(move || {
                std::iter::from_fn(next).try_for_each(|(index, name)| sender.send((index, search(name))))
            });
        }
        let mut progress = ProgressLine::new();
        for (done, (index, result)) in (1..).zip(results) {
            rows[index] = result.unwrap_or_else(|error| json!({ "error": format!("{error:#}") }));
            rows[index]["function"] = functions[index].as_str().into();
            progress.update(|| format!("{done} of {} functions", functions.len()));
        }
    });
    ensure!(rows.iter().any(|row| row["error"].is_null()), "{}", rows[0]["error"].as_str().unwrap_or_default());
    let failures: u64 = rows.iter().filter_map(|row| row["failures"].as_u64()).sum();
    let is_complete = rows.iter().all(|row| row["complete"] == true);
    if json {
        terminal::result(json!({ "complete": is_complete, "failures": failures, "functions": rows }));
    } else {
        print_table(&rows);
        let root = printable_path(root);
        terminal::result(format!(
            "Each suite is in {root}/FUNCTION. `spandrel status` there tells what was guessed, assumed or left open."
        ));
    }
    Ok(match (failures, is_complete) {
        (1.., _) => Exit::Found,
        (0, true) => Exit::NothingFound,
        (0, false) => Exit::Inconclusive,
    })
}

/// Repeats this command for one function. A search forks its workers, which a process with threads must not.
fn search(function: &str) -> Result<Value> {
    let mut words: Vec<_> = std::env::args_os().skip(1).collect();
    let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
    let json = words[..end].iter().all(|word| word != "--json").then(|| "--json".into());
    words.splice(end..end, json.into_iter().chain([format!("--suite={function}").into()]));
    let output = Command::new(std::env::current_exe()?).args(words).stdin(Stdio::null()).output()?;
    serde_json::from_slice(&output.stdout).with_context(|| format!("the search ended with {}", output.status))
}

fn print_table(rows: &[Value]) {
    let name = |row: &Value| printable(row["function"].as_str().unwrap_or_default());
    let width = rows.iter().map(|row| name(row).chars().count()).fold("function".len(), usize::max);
    terminal::result(format!("{:width$}  tests  failures  covered  infeasible  open", "function"));
    for row in rows {
        let count = |value: &Value| value.as_u64().map_or("-".into(), |count| count.to_string());
        let [tests, failures] = ["paths", "failures"].map(|key| count(&row[key]));
        let [covered, infeasible, open] = ["covered", "infeasible", "open"].map(|key| count(&row["goals"][key]));
        let remark = match row["error"].as_str() {
            Some(error) => printable(error.lines().next().unwrap_or_default()),
            None => if row["complete"] == true { "complete" } else { "incomplete" }.into(),
        };
        terminal::result(format!(
            "{:width$}  {tests:>5}  {failures:>8}  {covered:>7}  {infeasible:>10}  {open:>4}  {remark}",
            name(row)
        ));
    }
}
