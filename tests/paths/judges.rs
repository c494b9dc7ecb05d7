//! Preconditions, oracles and bounds.

use crate::search::Search;

#[test]
fn a_precondition_is_the_union_of_its_accepting_paths() {
    Search::run("judges.c --function sign --assume is_outside", 0).completes_with(3).returns(&[-1, 1, 2]);
    // It accepts on 6,561 paths.
    let search = Search::run("judges.c --function count_digits --string text=8 --assume is_hexadecimal", 0);
    for test in search.completes_with(4).tests {
        let text: Vec<u8> = serde_json::from_value(test["args"]["text"].clone()).unwrap();
        assert!(text.len() == 8 && text.iter().all(u8::is_ascii_hexdigit), "{test}");
    }
}

#[test]
fn an_oracle_is_asked_about_every_input_of_a_path() {
    let search = Search::run("judges.c --function magnitude --oracle is_magnitude", 1).completes_with(2);
    assert_eq!(search.test("verdict", "fail")["args"]["x"], i32::MIN);
}

#[test]
fn an_oracle_sees_the_parameters_as_they_were_on_entry() {
    Search::run("judges.c --function take_first --array values=2 --oracle is_first", 0).completes_with(1);
}

#[test]
fn a_loop_bound_counts_turns_in_a_row() {
    Search::run("judges.c --function triangle --loop-bound 3", 3).stays_open_for("--loop-bound").returns(&[0, 2, 4, 6]);
    Search::run("judges.c --function halvings --loop-bound 3", 3).stays_open_for("--loop-bound").returns(&[1, 2, 3]);
    Search::run("judges.c --function triangle --loop-bound 3 --range n=0..3", 0).completes_with(4);
}

#[test]
fn what_never_ends_meets_a_stated_budget() {
    Search::run("judges.c --function spin", 3).stays_open_for("10000000 steps").returns(&[0]);
    Search::run("judges.c --function descend", 3).stays_open_for("10000 nested calls").returns(&[0]);
    let counted = Search::run("judges.c --function triangle --max-forks 50", 3).stays_open_for("50 forks");
    assert_eq!(counted.tests.len(), 50);
}
