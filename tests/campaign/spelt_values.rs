//! Solutions that take more than a change of the bytes that a branch has read.

use crate::support::Scene;

const BRIDGE_ALONE: &str = "run -o out --vary stdin -j 1 -s 1 -E 1500 --system none --unit symbolic --mapping exact";

/// Gives the test of the alarm, whose report must begin with `failure`.
#[track_caller]
fn solved(value: char, seed: &str, failure: &str) -> String {
    let scene = Scene::new();
    scene.compile("spelt_values.c", "-O2 -s");
    scene.write("seed", seed);
    scene.spandrel(&format!("{BRIDGE_ALONE} --stdin seed --until-alarm -- ./spelt_values {value}")).exits(1);
    scene.shell(&format!("head -qn 1 out/alarms/*/report.txt | grep '^{failure}'")).exits(0);
    scene.shell("cat out/alarms/*/stdin").stdout
}

#[test]
fn a_number_is_put_where_there_was_none() {
    assert!(solved('m', "width=deep", "SIGABRT").contains("depth=60417"));
}

#[test]
fn a_float_is_spelt_as_a_double_is() {
    solved('s', "2.5", "SIGABRT");
}

#[test]
fn a_padded_value_stays_in_its_columns() {
    solved('c', &format!("{:\0<24}0000012\0!", "name"), "SIGABRT");
}

#[test]
fn both_operands_of_a_division_get_more_digits() {
    solved('q', "12 5", "SIGFPE");
}

#[test]
fn bytes_that_a_decoder_has_packed_are_solved_letter_by_letter() {
    solved('p', "bbbbbbbbbbbb", "SIGABRT");
}

#[test]
fn a_word_grows_to_hold_a_keyword_that_is_compared_in_pieces() {
    solved('i', "Plum:end of the line", "SIGABRT");
    solved('w', "fig.", "SIGABRT");
}

#[test]
fn the_whole_keyword_is_tried_where_only_its_start_was_compared() {
    solved('x', "pear\n", "SIGABRT");
}

#[test]
fn an_index_that_counts_from_one_is_taken_past_the_end() {
    solved('t', "\x02\x03", "heap overflow");
}

#[test]
fn a_slow_seed_is_solved_after_a_quick_one() {
    let scene = Scene::new();
    scene.compile("slow_branch.c", "-O2 -s");
    scene.write("seeds/1", "slow....");
    scene.write("seeds/2", "fast....");
    scene.spandrel(&format!("{BRIDGE_ALONE} -i seeds --until-alarm -- ./slow_branch")).exits(1);
    assert_eq!(scene.log("out", "exploration")[0]["test"], 1);
}
