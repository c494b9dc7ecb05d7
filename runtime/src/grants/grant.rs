//! Each thing that only the user can allow.

use spandrel_core::events::{Environment, OutsideCommand, Started, SystemGenerator};

use crate::test_folder::printable_word;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Grant {
    Unconfined,
    AllowWrite(Vec<u8>),
    AllowRead(Vec<u8>),
    /// Only the names in a folder.
    AllowList(Vec<u8>),
    OnAlarm(Vec<u8>),
    Generator(OutsideCommand),
    /// Spandrel itself reads and writes in this folder.
    Sync(Vec<u8>),
    Compiler(Vec<String>),
    /// Flags can make any compiler start a program or write a file.
    CompilerFlags {
        flags: Vec<String>,
        database: Option<String>,
    },
}

impl Grant {
    pub(super) fn of_environment(environment: &Environment) -> Vec<Self> {
        let writable = environment.allow_write.iter().cloned().map(Self::AllowWrite);
        let readable = environment.allow_read.iter().cloned().map(Self::AllowRead);
        let listable = environment.allow_list.iter().cloned().map(Self::AllowList);
        writable.chain(readable).chain(listable).chain(environment.unconfined.then_some(Self::Unconfined)).collect()
    }

    pub(super) fn of_stretch(started: &Started) -> impl Iterator<Item = Self> {
        let generator = match &started.policy.system {
            SystemGenerator::Command(command) => Some(Self::Generator(command.clone())),
            _ => None,
        };
        [generator, started.on_alarm.clone().map(Self::OnAlarm), started.sync.clone().map(Self::Sync)]
            .into_iter()
            .flatten()
    }

    /// One printable line that says how to give it. No two grants share one, so it also names the grant in the store.
    pub(super) fn as_typed(&self) -> String {
        let words =
            |words: &[String]| Vec::from_iter(words.iter().map(|word| printable_word(word.as_bytes()))).join(" ");
        match self {
            Self::Unconfined => "--unconfined".into(),
            Self::AllowWrite(path) => format!("--allow-write {}", printable_word(path)),
            Self::AllowRead(path) => format!("--allow-read {}", printable_word(path)),
            Self::AllowList(path) => format!("--allow-read {}    # to list it", printable_word(path)),
            Self::OnAlarm(command) => format!("--on-alarm {}", printable_word(command)),
            Self::Generator(OutsideCommand { script, directory }) => {
                let value = printable_word(&[b"exec:", &script[..]].concat());
                format!("--system {value}    # typed in {}", printable_word(directory))
            }
            Self::Sync(folder) => format!("--sync {}", printable_word(folder)),
            Self::Compiler(command) => format!("CC={}", printable_word(words(command).as_bytes())),
            Self::CompilerFlags { flags, database } => {
                let option = |name: &String| format!("--compile-commands {} ", printable_word(name.as_bytes()));
                let database = database.as_ref().map(option).unwrap_or_default();
                format!("{database}-- {}    # only by repeating `spandrel paths`", words(flags))
            }
        }
    }
}
