//! What a running campaign shows, in a real terminal emulator and in a log.

use nix::sys::signal::Signal;

use crate::support::{Scene, number, wait_for};

const STAGES: [&str; 9] =
    ["blocks", "alarms", "exploring", "runs", "contexts", "queries", "tried", "confirmed", "effective"];

/// A tmux server of the test's own, with a campaign in its one pane.
struct Terminal(Scene);

impl Terminal {
    fn start(columns: u32, variables: &str) -> Self {
        let terminal = Self(Scene::new());
        terminal.0.write("table", "a:b\n");
        let run = format!(
            "env -u NO_COLOR {variables} $SPANDREL run -o out -j 1 -V 4m --stdin table -- cut -d: -f2; read end"
        );
        terminal.tmux(&format!("-f /dev/null new-session -d -x {columns} -y 30 \"{run}\""));
        terminal
    }

    fn tmux(&self, words: &str) -> String {
        self.0.shell(&format!("SHELL=/bin/bash tmux -S socket {words}")).exits(0).stdout
    }

    /// With the scrollback, and with colours as escape sequences.
    fn screen_with(&self, text: &str) -> String {
        wait_for(text, || Some(self.tmux("capture-pane -p -e -S -")).filter(|screen| screen.contains(text)))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.0.shell("tmux -S socket kill-server");
    }
}

#[test]
fn a_narrow_terminal_without_colour_shows_one_panel() {
    let terminal = Terminal::start(40, "NO_COLOR=1");
    terminal.0.status_when("out", |status| number(&status["elapsed_ms"]) > 2000);
    let screen = terminal.screen_with("edges by");
    assert!(STAGES.iter().all(|stage| screen.contains(stage)) && !screen.contains('\x1b'), "{screen}");
    assert_eq!((screen.matches("blocks  ").count(), screen.matches("first seed").count()), (1, 1), "{screen}");
}

#[test]
fn the_summary_takes_the_place_of_the_panel() {
    let terminal = Terminal::start(100, "");
    assert!(terminal.screen_with("edges by").contains('\x1b'));
    terminal.tmux("send-keys C-c");
    let screen = terminal.screen_with("spandrel report out");
    assert!(!screen.contains("edges by") && screen.contains("by a signal"), "{screen}");
}

#[test]
fn a_log_gets_plain_lines() {
    let scene = Scene::new();
    scene.write("table", "a:b\n");
    let running = scene.start("run -o out -j 1 --stdin table -- cut -d: -f2");
    scene.status_when("out", |status| number(&status["elapsed_ms"]) > 2000);
    let log = running.stop(Signal::SIGTERM).stderr;
    assert!(!log.contains(['\x1b', '\r']), "{log}");
    assert!(STAGES.iter().all(|stage| *stage == "exploring" || log.contains(stage)), "{log}");
}

#[test]
fn a_log_says_that_a_hang_is_being_judged() {
    let scene = Scene::new();
    scene.compile("reader.c", "-DSPINS");
    scene.write("word", "spin");
    // A hang is given at least five seconds to end, and a log gets a line that often.
    let ended = scene.spandrel("run -o out -j 1 -t 50 --until-alarm -i word -- ./reader");
    ended.exits(1).says("alarms 0, judging a possible hang");
}
