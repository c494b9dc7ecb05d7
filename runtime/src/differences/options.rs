//! `--against`, `--round-trip`, `--compare` and `--ignore`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use spandrel_core::alarm::{Aspect, Counterpart, Reference};
use spandrel_core::events::Environment;
use spandrel_core::subject::Subject;
use spandrel_core::system_test::{SystemTest, Variable, Vary};

use crate::program::reference::{PRELOAD, input_of};
use crate::program::{self, LIBRARY_PATH, bytes_of, chooses_libraries, path_of};
use crate::terminal::printable;

const WRONG_ANSWERS: &str = "Wrong answers";
const PRELOAD_SEPARATORS: &[u8] = b": ";

#[derive(Args, Debug, Default, PartialEq)]
pub(crate) struct DifferenceOptions {
    /// Run each test on this program too, and report where the two differ. It may have leading arguments: 'busybox cut'
    #[arg(long, value_name = "OLD", help_heading = WRONG_ANSWERS)]
    against: Option<OsString>,
    /// Feed the program's output to this command, and report where that does not give the input back
    #[arg(long, value_name = "COMMAND", conflicts_with_all = ["against", "compare"], help_heading = WRONG_ANSWERS)]
    round_trip: Option<OsString>,
    /// What --against compares [default: success,stdout,files]
    #[arg(long, value_name = "PARTS", value_delimiter = ',', value_parser = aspect(), help_heading = WRONG_ANSWERS)]
    compare: Vec<Aspect>,
    /// Leave the lines that match out of the comparison
    #[arg(long, value_name = "REGEX", value_parser = pattern, help_heading = WRONG_ANSWERS)]
    ignore: Vec<String>,
}

fn aspect() -> impl TypedValueParser<Value = Aspect> {
    PossibleValuesParser::new(Aspect::ALL.map(Aspect::name))
        .map(|name| Aspect::ALL.into_iter().find(|aspect| aspect.name() == name).expect("it is a possible value"))
}

fn pattern(text: &str) -> Result<String, String> {
    let regex = regex::bytes::Regex::new(text).map_err(|error| error.to_string())?;
    match [&b""[..], b" ", b"a", b"\x01"].iter().all(|line| regex.is_match(line)) {
        true => Err("it matches every line; --compare leaves out a whole output".into()),
        false => Ok(text.into()),
    }
}

impl DifferenceOptions {
    pub(crate) fn names_a_program(&self) -> bool {
        self.against.is_some() || self.round_trip.is_some()
    }

    /// With another option, the command would no longer be the one that the inverse undoes.
    pub(crate) fn round_trip_vary(&self, first_seed: Option<&SystemTest>) -> Option<Vary> {
        let first_seed = first_seed.filter(|_| self.round_trip.is_some())?;
        let is_file = matches!(input_of(first_seed, first_seed), Some((Some(_), _)));
        Some(Vary { stdin: !is_file, files: is_file, ..Vary::default() })
    }

    /// Another command or `--compare` replaces the earlier one, and `--ignore` adds to those before.
    pub(crate) fn add_to(&self, own: &[u8], environment: &mut Environment) -> Result<()> {
        for (counterpart, command) in [(Counterpart::Old, &self.against), (Counterpart::Inverse, &self.round_trip)] {
            let Some(command) = command else { continue };
            let named = parse(counterpart, command, own, &environment.subject)
                .with_context(|| format!("{} {}", counterpart.option(), command.display()))?;
            environment.reference = Some(match environment.reference.take() {
                Some(Reference { compared, ignored, .. }) => Reference { compared, ignored, ..named },
                None => named,
            });
        }
        let Some(reference) = &mut environment.reference else {
            ensure!(*self == Self::default(), "--compare and --ignore need --against or --round-trip");
            return Ok(());
        };
        let option = reference.counterpart.option();
        ensure!(environment.port.is_none(), "{option} cannot be used with --connect; only commands are compared");
        if !self.compare.is_empty() {
            ensure!(reference.counterpart == Counterpart::Old, "--compare needs --against");
            reference.compared = Aspect::ALL.into_iter().filter(|aspect| self.compare.contains(aspect)).collect();
        }
        reference.ignored.extend(self.ignore.iter().cloned());
        reference.ignored.sort();
        reference.ignored.dedup();
        Ok(())
    }
}

/// Words as a shell splits them: variables, a program, and its arguments. No shell is started.
fn parse(counterpart: Counterpart, command: &OsStr, own: &[u8], own_subject: &Subject) -> Result<Reference> {
    let is_one_path = command.as_bytes().contains(&b'/') && path_of(command.as_bytes()).is_file();
    let words = if is_one_path { Some(vec![bytes_of(command)]) } else { shlex::bytes::split(command.as_bytes()) };
    let words = words.context("it has an unclosed quote")?;
    let mut variables = Vec::from_iter(words.iter().map_while(|word| variable(word).filter(|_| !is_one_path)));
    let Some((name, args)) = words[variables.len()..].split_first() else { bail!("it names no program") };
    let is_quoted = command.as_bytes().iter().any(|byte| b"'\"\\".contains(byte));
    if !is_quoted && args.iter().any(|word| [&b"|"[..], b"&&", b"<", b">"].contains(&&word[..])) {
        bail!("no shell reads it; for a pipeline, write sh -c '...'");
    }
    let mut program = bytes_of(program::locate(OsStr::from_bytes(name))?);
    let is_old = counterpart == Counterpart::Old;
    variables.iter().try_for_each(require_libraries)?;
    if is_old && !own_subject.is_function() && program::is_library(path_of(&program)) {
        ensure!(
            !program.iter().any(|byte| PRELOAD_SEPARATORS.contains(byte)),
            "the loader cannot preload {}, whose path has a space or a colon; copy it to one that has none",
            printable(&program)
        );
        // The loader then takes it for the library of that name which the program asks for.
        variables.push(Variable { name: PRELOAD.into(), value: std::mem::replace(&mut program, own.into()) });
    }
    let subject = program::subject_of(path_of(&program), args, own_subject.calls().filter(|_| is_old))?;
    // Runs have a working directory of their own. A bare word is left alone, since it may name an applet.
    let placed = |arg: &Vec<u8>| {
        if arg.iter().any(|byte| b"./".contains(byte)) && path_of(arg).is_file() { absolute(arg) } else { arg.clone() }
    };
    let (args, compared) = (args.iter().map(placed).collect(), Aspect::USUAL.into());
    Ok(Reference { counterpart, program, subject, args, variables, compared, ignored: Vec::new() })
}

fn variable(word: &[u8]) -> Option<Variable> {
    let (name, value) = word.split_at(word.iter().position(|byte| *byte == b'=')?);
    let is_name = !name.is_empty() && name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    let value = match chooses_libraries(name) {
        true => Vec::from_iter(value[1..].split(|byte| *byte == b':').map(absolute)).join(&b':'),
        false => value[1..].to_vec(),
    };
    is_name.then(|| Variable { name: name.into(), value })
}

/// The loader passes over what it cannot find, and both sides would then be the same build.
fn require_libraries(Variable { name, value }: &Variable) -> Result<()> {
    let has_folders = name == LIBRARY_PATH.as_bytes();
    let separators: &[u8] = if name == PRELOAD { PRELOAD_SEPARATORS } else { b":" };
    // The loader searches for a bare file name, and expands `$ORIGIN`.
    let is_path = |entry: &&[u8]| !entry.is_empty() && !entry.contains(&b'$') && (has_folders || entry.contains(&b'/'));
    let mut paths = value.split(|byte| separators.contains(byte)).filter(is_path);
    match paths.find(|path| chooses_libraries(name) && !path_of(path).exists()) {
        Some(path) => bail!("{} names {}, which does not exist", printable(name), printable(path)),
        None => Ok(()),
    }
}

fn absolute(path: &[u8]) -> Vec<u8> {
    std::path::absolute(path_of(path)).ok().filter(|path| path.exists()).map_or_else(|| path.into(), bytes_of)
}
