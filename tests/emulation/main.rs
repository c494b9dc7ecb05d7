//! The emulator against real processes: whole runs, carved calls, and runs on other input than was recorded.

mod built;
mod checks;
mod installed;
mod subject;
