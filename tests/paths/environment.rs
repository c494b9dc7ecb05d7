//! Stubs, callbacks, volatiles, statics and allocations as inputs.

use serde_json::json;

use crate::search::Search;

const TRANSFER: &str = "transfer --stub bus_receive:out=into[count] --stub bus_send --stub chip_select --stub trace";

#[track_caller]
fn search(words: &str, code: i32) -> Search {
    Search::run(&format!("drivers.c --function {words}"), code).passes_in_c("")
}

#[test]
fn a_stub_fills_a_buffer_and_asserts_its_calls() {
    let search = search(&format!("{TRANSFER} --emit unity"), 1).completes_with(5).returns(&[-1, 0, 1]);
    assert_eq!(search.test("verdict", "crash")["args"]["count"], 5);
    let test = search.test("returns", 1);
    let filled = test["stubs"]["bus_receive"][0]["into"].as_array().unwrap();
    assert_eq!((json!(filled.len()), &filled[2]), (test["args"]["count"].clone(), &json!(0x55)));
    assert_eq!(test["calls"][2]["args"]["bytes"], json!([filled[0].as_u64().unwrap() ^ 0x80, filled[1]]));
    assert_eq!(test["calls"][4]["args"]["last"], -6);
    search.scene.shell("cc -I. out/test_transfer.c && ./a.out").exits(0);
    for change in [
        "s/chip_select(0)/chip_select(2)/",
        "s/0x80/0x40/",
        "s/\"sent/\"send/",
        "/chip_select(1);/{h;d};/bus_receive(frame/G",
    ] {
        search.notices("drivers.c", change);
    }
}

#[test]
fn a_function_pointer_is_stubbed_or_bound() {
    let stubbed = search("poll_port --stub port.read:out=1[2]", 0).completes_with(3).returns(&[-1, 0, 3]);
    assert_eq!(stubbed.summary["guessed"], json!(["--array port=1", "--opaque port.done", "--opaque port.context"]));
    assert!(stubbed.summary["assumed"].to_string().contains("`port.read` is not NULL"));
    stubbed.notices("drivers.c", "s/read(header, 2/read(header, 1/");
    search("poll_port --bind port.read=read_ones", 0).completes_with(1).returns(&[0]);
    let guessed = search("poll_port", 0).returns(&[-1, 0, 3]);
    assert_eq!(guessed.summary["guessed"][1], "--stub 'port.read:out=buffer[count]'");
}

#[test]
fn a_register_answers_each_read_anew_and_its_writes_are_asserted() {
    let put = search("put --emit unity", 0).completes_with(4).returns(&[-1, 0, 1, 2]);
    let test = put.test("returns", 1);
    let written = json!({"writes": test["args"]["byte"].as_u64().unwrap() | 0x100, "at": 0x40011004});
    assert_eq!((&test["volatiles"][2], &put.summary["assumed"]), (&written, &json!([])));
    put.scene.shell("cc -I. --coverage out/test_put.c && ./a.out && cc -O2 out/tests.c && ./a.out").exits(0);
    put.notices("drivers.c", "s/0x100;/0x200;/");
    search("edge --array uart=1", 0).completes_with(3).returns(&[0, 1]);
    put.scene.shell("CC=clang-19 $SPANDREL paths drivers.c --function put -o clang").exits(0).says("4 paths");
    put.scene.shell("clang-19 clang/tests.c && ./a.out").exits(0);
}

#[test]
fn statics_of_one_name_are_told_apart() {
    search("first_state --goal branches", 0).returns(&[0, 10]).notices("drivers.c", "s/state = 1;/state = 3;/");
    search("second_state --global second_state::state", 0).returns(&[0, 20]);
    search("second_state --goal branches --fixed statics", 0).returns(&[0]);
}

#[test]
fn each_allocation_can_fail() {
    let pair = search("pair", 1);
    let leaks: Vec<_> = pair.tests.iter().filter(|test| test["verdict"] == "crash").collect();
    assert!(leaks.len() == 2 && leaks.iter().all(|test| test["globals"]["failing_allocation"] != 0), "{leaks:?}");
    search("pair --fixed allocations", 0).completes_with(1);
    assert!(search("unchecked", 0).summary["assumed"][0].to_string().contains("used unchecked"));
    assert_eq!(search("unchecked --goal branches", 1).test("verdict", "crash")["cause"], "NULL or invalid pointer");
}
