//! Campaigns from end to end, through the binary alone.

mod alarm_reports;
mod alarms;
mod anatomy;
mod audit;
mod bad_input;
mod bridge;
mod calls;
mod choices;
mod confinement;
mod damage;
mod differences;
mod doctor;
mod fail_on;
mod fixes;
mod focus;
mod format;
mod framings;
mod generators;
mod grants;
mod grouping;
mod habits;
mod harnesses;
mod hidden_failures;
mod live;
mod manual;
mod past_runs;
mod quick_runs;
mod recipe;
mod record;
mod reports;
mod resume;
mod sanitizers;
mod secrets;
mod servers;
mod spelt_values;
mod suite;
mod suite_verdicts;
mod support;
mod triage;
mod unattended;
mod verdicts;
mod workers;

/// The kinds of events that report system runs.
const WITH_RUNS: &str = "survey,mutations,exploration,lift,check,alarm";
