//! Lengths and checksums in the many ways in which programs check them.

use crate::anatomy::{views_on_the_way_to_the_abort, write_seed};
use crate::support::Scene;

/// The seed is a Python expression. Gives the fields of its last view.
#[track_caller]
fn fields(framing: char, seed: &str) -> Vec<String> {
    let scene = Scene::new();
    scene.compile("framings.c", "-O2 -s");
    write_seed(&scene, "", seed);
    let views = views_on_the_way_to_the_abort(&scene, &format!("framings {framing}"));
    serde_json::from_value(views.as_array().unwrap().last().unwrap()["fields"].clone()).unwrap()
}

#[test]
fn a_length_is_of_its_own_read_and_not_of_the_later_ones() {
    let expected = ["0..1: decimal length of 2..8", "8..9: decimal length of 10..14"];
    assert_eq!(fields('c', r"b'5\napple\n3\nfig\n'"), expected);
}

#[test]
fn a_length_that_is_only_compared_grows_with_the_count_that_it_is_tied_to() {
    assert_eq!(fields('p', r"b'\3\6abcdef\0\0'"), ["1..2: byte length of 2..8"]);
}

#[test]
fn an_end_that_is_never_read_shows_a_length() {
    let expected = ["0..1: byte length of 1..11", "2..3: byte length of 3..11"];
    assert_eq!(fields('n', r"b'\12!\10abcdefgh123456789'"), expected);
}

#[test]
fn a_length_may_have_seven_bits_to_a_byte() {
    assert_eq!(fields('v', r"b'\x82\1' + b'a' * 130"), ["0..2: LEB128 length of 2..132"]);
}

#[test]
fn a_length_may_follow_its_range() {
    assert_eq!(fields('t', r"b'some text<abcdefg\10'"), ["17..18: byte length of 9..17"]);
}

#[test]
fn a_range_that_adds_up_to_a_constant_is_kept_so() {
    let seed = r"b'p!abcdef' + struct.pack('>H', -sum(struct.unpack('>4H', b'p!abcdef')) % 65535) + b'\0\0'";
    assert_eq!(fields('b', seed), ["8..10: big-endian internet checksum of 0..12"]);
    assert_eq!(
        fields('h', "(b'abcdefgh' + bytes([-sum(b'abcdefgh') % 256])).hex().encode()"),
        ["8..9: byte sum of 0..9"]
    );
}

#[test]
fn a_checksum_may_cover_its_own_field() {
    let seed = "b'abcdefgh' + struct.pack('<H', sum(b'abcdefgh  ijklmnop')) + b'ijklmnop'";
    assert_eq!(fields('z', seed), ["8..10: little-endian sum of 0..18"]);
}
