//! Journals that are torn, damaged, too new or out of room.

use std::fs;

use crate::support::{Scene, number};

const SEGMENT: &str = "out/journal/0/00000000.segment";
const RUN: &str = "run --json -j 1 -s 1 -t 10s --stdin table";

fn finished_campaign() -> (Scene, Vec<u8>) {
    let scene = Scene::new();
    scene.write("table", "a:b:c\n");
    scene.spandrel(&format!("{RUN} -o out -E 400 -- cut -d: -f2")).exits(0);
    let journal = fs::read(scene.path(SEGMENT)).unwrap();
    (scene, journal)
}

#[test]
fn a_torn_tail_is_cut_off_with_a_note() {
    let (scene, journal) = finished_campaign();
    let digest = scene.status("out")["digest"].clone();
    scene.write(SEGMENT, &journal[..journal.len() * 3 / 4 + 5]);
    assert_eq!(scene.status("out")["state"], "interrupted");
    assert_eq!(scene.spandrel("resume --json out").exits(0).says("cut off").json()["digest"], digest);
}

#[test]
fn damage_is_named_and_the_sound_prefix_can_be_salvaged() {
    let (scene, mut journal) = finished_campaign();
    let digest = scene.status("out")["digest"].clone();
    let middle = journal.len() / 2;
    journal[middle] ^= 1;
    scene.write(SEGMENT, &journal);
    scene.shell("cp -a out before").exits(0);
    for command in ["status out", "log out", "replay out", "resume out", "add out table"] {
        scene.spandrel(command).exits(2).says("00000000.segment").says("byte ").says("--salvage");
    }
    scene.spandrel("resume out --salvage elsewhere").exits(2).says("name the new folder with -o");
    scene.spandrel("resume out -- cut -d: -f2").exits(2).says("takes only the folder");
    assert_eq!(scene.spandrel("resume --json out --salvage").exits(0).says("out.salvaged").json()["digest"], digest);
    scene.spandrel("replay out.salvaged").exits(0);
    scene.shell("diff -r before out").exits(0);
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let (scene, mut journal) = finished_campaign();
    journal[8] = 9;
    scene.write(SEGMENT, &journal);
    for command in ["status out", "resume out", "replay out"] {
        scene.spandrel(command).exits(2).says("format 9");
    }
    assert_eq!(fs::read(scene.path(SEGMENT)).unwrap(), journal);
}

/// A limit on file size fails a write in the middle, as a full disk does, and needs no privilege.
#[test]
fn a_full_disk_stops_the_campaign_and_it_resumes_with_room() {
    let (scene, journal) = finished_campaign();
    let blocks = journal.len() / 2 / 512;
    let script = format!("ulimit -S -f {blocks}; exec $SPANDREL {RUN} -o full -E 400 -- cut -d: -f2");
    scene.shell(&script).exits(2).says("00000000.segment").says("resume");
    assert!(number(&scene.status("full")["runs"]) < 400);
    assert_eq!(scene.spandrel("resume --json full").exits(0).json()["digest"], scene.status("out")["digest"]);
}
