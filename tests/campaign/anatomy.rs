//! Fields, layers and nodes: learning them, and getting past them.

use serde_json::{Value, json};

use crate::support::Scene;

const SETTINGS: &str = r"b'name=alice smith\nmode=user\nlevel=3\n'";

/// Writes the seed that a Python expression gives.
pub(crate) fn write_seed(scene: &Scene, definitions: &str, expression: &str) {
    let imports = "import base64, binascii, functools, gzip, struct, sys, urllib.parse, zlib";
    scene.write("seed.py", format!("{imports}\n{definitions}\nsys.stdout.buffer.write({expression})"));
    scene.shell("python3 seed.py > seed").exits(0);
}

/// The bridge alone must find the abort, and a plain run must confirm it. Gives the views of the seed's anatomy.
#[track_caller]
pub(crate) fn views_on_the_way_to_the_abort(scene: &Scene, command: &str) -> Value {
    scene.spandrel(&format!("run -o out --stdin seed --vary stdin -j 1 -s 1 -E 1500 --system none --mapping exact --until-alarm -- ./{command}")).exits(1);
    scene.shell("sh out/alarms/*/run.sh").exits(134);
    let explorations = scene.log("out", "exploration");
    explorations.iter().find_map(|one| one["anatomies"].get(0)).unwrap()["views"].clone()
}

fn wrapped(layers: &str) -> Scene {
    let scene = Scene::new();
    scene.compile("wrapped.c", "-O2 -s -lz");
    let encoders = "encoders = dict(r=lambda it: b'REC1' + struct.pack('>I', len(it)) + it + struct.pack('>I', zlib.crc32(it)), \
        z=zlib.compress, d=lambda it: zlib.compress(it)[2:-4], g=lambda it: gzip.compress(it, mtime=0), b=base64.b64encode, \
        a=lambda it: struct.pack('<III', len(it), zlib.crc32(it), len(zlib.compress(it))) + zlib.compress(it), \
        h=binascii.hexlify, p=lambda it: urllib.parse.quote(it, safe='').encode())";
    write_seed(
        &scene,
        encoders,
        &format!("functools.reduce(lambda it, layer: encoders[layer](it), '{layers}'[::-1], {SETTINGS})"),
    );
    scene
}

#[track_caller]
fn check_layers(layers: &str, names: &[&str]) {
    let views = views_on_the_way_to_the_abort(&wrapped(layers), &format!("wrapped {layers}"));
    let contents =
        views.as_array().unwrap().iter().map(|view| view["content"].as_str().unwrap().split(' ').next().unwrap());
    assert_eq!(contents.skip(1).collect::<Vec<_>>(), names, "{views:#}");
}

#[test]
fn a_keyword_and_a_number_are_found_in_a_compressed_record_with_a_length_and_a_crc() {
    let scene = wrapped("rz");
    let views = views_on_the_way_to_the_abort(&scene, "wrapped rz");
    let end = std::fs::read(scene.path("seed")).unwrap().len() - 4;
    let fields =
        [format!("4..8: big-endian length of 8..{end}"), format!("{end}..{}: big-endian CRC-32 of 8..{end}", end + 4)];
    assert_eq!(views[0]["fields"], json!(fields));
    assert_eq!(views[1]["content"], format!("zlib at 10..{end} of view 0"));
}

#[test]
fn the_size_and_the_crc_of_what_a_layer_holds_are_repaired() {
    let fields = views_on_the_way_to_the_abort(&wrapped("a"), "wrapped a")[0]["fields"].to_string();
    for field in [
        "0..4: little-endian length of the decoding",
        "4..8: little-endian CRC-32 of the decoding",
        "8..12: little-endian length of 1",
    ] {
        assert!(fields.contains(field), "{fields}");
    }
}

#[test]
fn lifts_pass_through_raw_deflate_and_hex() {
    check_layers("hd", &["hex", "deflate"]);
}

#[test]
fn lifts_pass_through_base64_and_gzip() {
    check_layers("bg", &["base64", "gzip"]);
}

#[test]
fn lifts_pass_through_percent_encoding() {
    check_layers("p", &["percent-encoding"]);
}

#[test]
fn fields_within_a_layer_are_repaired_too() {
    check_layers("br", &["base64"]);
}

fn records(rule: char) -> Scene {
    let scene = Scene::new();
    scene.compile("records.c", "-O2 -s");
    let definitions = format!(
        "step = dict(m=lambda sum, byte: sum * 33 + byte & 65535, x=lambda sum, byte: (sum ^ sum >> 7) * 0x2f0b + byte & 65535)\n\
         checksum = lambda it: binascii.crc_hqx(it, 65535) if '{rule}' == 'c' else functools.reduce(step['{rule}'], it, 5381)\n\
         record = lambda it: b'T' + struct.pack('>H', len(it)) + it + struct.pack('<H', checksum(it))"
    );
    write_seed(
        &scene,
        &definitions,
        r"b'HEAD\x1a\0' + b'.' * 20 + b'\3' + record(b'first one') + record(b'second') + record(b'the third')",
    );
    scene
}

#[test]
fn an_offset_a_count_lengths_and_a_crc_of_its_own_are_learned() {
    let views = views_on_the_way_to_the_abort(&records('c'), "records c");
    let mut fields: Vec<_> =
        views[0]["fields"].as_array().unwrap().iter().map(|field| field.as_str().unwrap()).collect();
    fields.sort_by_key(|field| field.split('.').next().unwrap().parse::<u32>().unwrap());
    let expected = [
        "4..6: little-endian offset of 0..26",
        "26..27: byte count of 27..66",
        "28..30: big-endian length of 30..39",
        "39..41: little-endian CRC-16 of 30..39",
        "42..44: big-endian length of 44..50",
        "50..52: little-endian CRC-16 of 44..50",
        "53..55: big-endian length of 55..64",
        "64..66: little-endian CRC-16 of 55..64",
    ];
    assert_eq!(fields, expected);
}

#[test]
fn a_sum_with_a_multiplier_is_learned() {
    let views = views_on_the_way_to_the_abort(&records('m'), "records m");
    assert!(views.to_string().contains("39..41: little-endian sum with multiplier 33 of 30..39"), "{views:#}");
}

#[test]
fn a_checksum_that_follows_no_known_rule_is_worked_out_by_the_program() {
    let views = views_on_the_way_to_the_abort(&records('x'), "records x");
    assert!(!views.to_string().contains("39..41:"), "{views:#}");
}

#[test]
fn mutants_follow_the_anatomy_and_can_be_made_again() {
    let scene = records('c');
    scene.spandrel("run -o out --stdin seed --vary stdin -j 1 -s 1 -E 30000 -- ./records c");
    let log = scene.log("out", "issued,mutations");
    let follows = |job: &Value| log.iter().any(|one| one["job"] == *job && one["follows_anatomy"] == true);
    let batches: Vec<_> = log.iter().filter(|one| one["kind"] == "mutations" && follows(&one["job"])).collect();
    assert!(!batches.is_empty());
    for batch in batches.iter().rev().take(3) {
        scene.spandrel(&format!("replay out --run {}", batch["first_run"])).exits(0);
    }
}

#[test]
fn a_seed_that_the_mutator_has_had_first_still_gets_its_layers() {
    let scene = wrapped("b");
    scene.spandrel("run -o out --stdin seed --vary stdin -j 1 -s 1 -E 3000 --mapping exact -- ./wrapped b");
    let explorations = scene.log("out", "exploration");
    let mut anatomies = explorations.iter().filter_map(|one| one["anatomies"].as_array()).flatten();
    let latest = anatomies.rfind(|anatomy| anatomy["test"] == 0).unwrap();
    assert!(latest["views"][1]["content"].as_str().unwrap().starts_with("base64"), "{latest:#}");
}

#[test]
fn the_position_that_a_search_returns_is_solved_for() {
    for flags in ["-O2", "-O0 -DLOOP", "-O2 -DLOOP"] {
        let scene = Scene::new();
        scene.compile("alphabet.c", flags);
        scene.write("seed", "qwertyup");
        views_on_the_way_to_the_abort(&scene, "alphabet");
    }
}

#[test]
fn the_solver_reaches_any_byte_of_a_large_input() {
    let scene = Scene::new();
    scene.compile("far_lock.c", "-O2 -s");
    scene.write("seed", [vec![b'1'; 700_001], b"!".into(), vec![b'1'; 348_000]].concat());
    views_on_the_way_to_the_abort(&scene, "far_lock");
}

#[test]
fn a_length_that_only_steers_a_checksum_is_not_taken_for_part_of_it() {
    let sum = "functools.reduce(lambda sum, byte: sum * 31 + byte & 65535, it, 0)";
    for (flags, checksum, name) in
        [("-O2", "binascii.crc_hqx(it, 0)", "CRC-16"), ("-O2 -DSUM", sum, "sum with multiplier 31")]
    {
        let scene = Scene::new();
        scene.compile("spent_counter.c", flags);
        write_seed(&scene, "it = b'nine more'", &format!(r"b'\x09' + it + struct.pack('<H', {checksum})"));
        let views = views_on_the_way_to_the_abort(&scene, "spent_counter");
        assert!(views.to_string().contains(&format!("10..12: little-endian {name} of 1..10")), "{views:#}");
    }
}

#[test]
fn the_byte_that_an_open_branch_goes_by_is_a_hot_spot() {
    let scene = records('c');
    let views = views_on_the_way_to_the_abort(&scene, "records c");
    let spots = views[0]["hot_spots"].as_array().unwrap();
    assert!(spots.contains(&json!("27..28")), "the first record's kind: {spots:?}");
    let start = |spot: &Value| spot.as_str().unwrap().split('.').next().unwrap().parse::<u32>().unwrap();
    assert!(!spots.iter().any(|spot| (6..26).contains(&start(spot))), "nothing reads the padding: {spots:?}");
}

fn substitutes_of_the_seed(scene: &Scene) -> Vec<String> {
    let explorations = scene.log("out", "exploration");
    let mut anatomies = explorations.iter().filter_map(|one| one["anatomies"].as_array()).flatten();
    let view = &anatomies.find(|anatomy| anatomy["test"] == 0).unwrap()["views"][0];
    let mut substitutes: Vec<String> = serde_json::from_value(view["substitutes"].clone()).unwrap();
    substitutes.sort_unstable();
    substitutes
}

#[test]
fn what_a_table_or_a_string_holds_is_a_substitute_for_the_bytes_that_were_compared_with_it() {
    let scene = Scene::new();
    scene.compile("kinds.c", "-O2 -s -fno-builtin-strcmp");
    scene.write("seed", "Ij5vs-0Tword");
    scene.spandrel("run -o out --stdin seed --vary stdin -j 1 -s 1 -E 500000 --until-alarm -- ./kinds").exits(1);
    let names = ["Ab1x", "Cd2y", "Ef3z", "Gh4w"].map(|name| format!("0..4: {name}"));
    let types = ["k-6L", "m-7N", "o-8P", "q-9R"].map(|name| format!("4..8: {name}"));
    assert_eq!(substitutes_of_the_seed(&scene), [&names[..], &types, &["8..12: the other word".into()]].concat());
}

#[test]
fn the_keywords_of_a_programs_own_loops_are_substitutes() {
    for flags in ["-O0 -s", "-O2 -s"] {
        let scene = Scene::new();
        scene.compile("own_keywords.c", flags);
        scene.write("seed", "one two z");
        scene
            .spandrel("run -o out --stdin seed --vary stdin -j 1 -s 1 -E 500000 --until-alarm -- ./own_keywords")
            .exits(1);
        let mut substitutes = substitutes_of_the_seed(&scene);
        substitutes.retain(|one| one != "8..9: klmnop");
        assert_eq!(substitutes, ["0..3: Quartz9", "4..7: Jumble7"], "{flags}");
    }
}

#[test]
fn short_names_between_the_keywords_of_a_loop_hide_none() {
    let scene = Scene::new();
    scene.compile("many_keywords.c", "-O2 -s");
    scene.write("seed", "one two");
    scene
        .spandrel("run -o out --stdin seed --vary stdin -j 1 -s 1 -E 500000 --until-alarm -- ./many_keywords")
        .exits(1);
    assert_eq!(substitutes_of_the_seed(&scene), ["0..3: Amber1", "0..3: Birch2", "0..3: Cedar3"]);
}
