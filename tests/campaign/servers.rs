//! `--connect`, on small servers of our own.

use std::io::ErrorKind;
use std::net::TcpListener;

use crate::support::{Scene, number};

const LOGIN: &str = "POST /login HTTP/1.0\r\nContent-Length: 9\r\n\r\nname=nemo";
const ADMIN_LOGIN: &str = "POST /login HTTP/1.0\r\nContent-Length: 20\r\n\r\nname=wilhelmina-7f3a";

/// A port that is taken for as long as the listener lives, so that only a moved `bind` can succeed.
fn taken_port() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn scene_with_server(request: &str) -> Scene {
    let scene = Scene::new();
    scene.compile("server.c", "-O1 -w -pthread");
    scene.write("seeds/login", request);
    scene
}

#[test]
fn a_lift_finds_a_longer_name_and_the_alarm_reproduces() {
    let scene = scene_with_server(LOGIN);
    let (listener, port) = taken_port();
    let command = format!("-i seeds --connect {port} -j 1 -s 1 -E 400 --until-alarm -- ./server {port} plain");
    scene.spandrel(&format!("run -o out --system none --focus is_admin {command}")).exits(1).says("SIGABRT");
    let alarm = format!("out/{}", scene.status("out")["alarms"][0]["test"].as_str().unwrap());
    assert!(scene.read(&format!("{alarm}/request")).ends_with("Content-Length: 20\r\n\r\nname=wilhelmina-7f3a"));
    assert_eq!(scene.spandrel("replay out --json").exits(1).json()["alarms"][0]["reproduced"], true);
    scene.spandrel(&format!("run -o again {}", command.replace("seeds", &alarm))).exits(1);

    scene.shell(&format!("sh {alarm}/run.sh")).exits(2).says("is in use");
    drop(listener);
    scene.shell(&format!("sh {alarm}/run.sh")).exits(134).says("HTTP/1.0 200");
}

#[test]
fn a_value_is_encoded_for_a_server_that_decodes_its_form() {
    let scene = scene_with_server(&LOGIN.replace("1.0", "1.0\r\nContent-Type: application/x-www-form-urlencoded"));
    let options = "--env ADMIN=w+h@x%41 --system none --mapping match --focus is_admin -j 1 -s 1 -E 100 --until-alarm";
    scene.spandrel(&format!("run -o out -i seeds --connect 8000 {options} -- ./server 8000 plain")).exits(1);
    let request = scene.read(&format!("out/{}/request", scene.status("out")["alarms"][0]["test"].as_str().unwrap()));
    assert!(request.ends_with("Content-Length: 19\r\n\r\nname=w%2Bh%40x%2541"), "{request}");
}

/// The server traps on any trace of an earlier request, in its memory, its open file or its folder.
#[test]
fn every_test_meets_the_same_state_and_one_thread_is_not_started_again() {
    let scene = scene_with_server(LOGIN);
    let (_listener, port) = taken_port();
    for (mode, is_copied) in [("plain", true), ("fork", true), ("threads", true), ("epoll", false), ("pool", false)] {
        scene.write("starts", "");
        let options = format!("--env STARTS={0} --allow-write {0}", scene.path("starts").display());
        let ended = scene
            .spandrel(&format!(
                "run -o {mode} -i seeds --connect {port} {options} --unit none -j 2 -s 1 -E 100 -t 2s -- ./server {port} {mode}"
            ))
            .exits(0);
        assert_eq!(ended.stderr.contains("started anew"), mode == "pool", "{}", ended.stderr);
        let status = scene.status(mode);
        assert_eq!((number(&status["runs"]), number(&status["timeouts"])), (100, 0), "{mode}");
        assert_eq!(scene.read("starts").len() < 50, is_copied, "{mode} started {}", scene.read("starts"));
    }
}

#[test]
fn a_crash_after_the_reply_counts_in_every_kind_of_server() {
    let scene = scene_with_server(ADMIN_LOGIN);
    for mode in ["epoll", "fork", "threads", "pool"] {
        let command = format!("run -o {mode} -i seeds --connect 8000 -j 1 -E 2 -- ./server 8000 {mode}");
        scene.spandrel(&command).exits(1).says("SIGABRT");
    }
}

#[test]
fn no_other_port_is_allowed() {
    let scene = Scene::new();
    scene.compile("stray_server.c", "-w");
    let (listener, port) = taken_port();
    let ended = scene.spandrel(&format!("run -o out --connect 8000 -j 1 -E 2 -- ./stray_server 8000 {port}"));
    ended.exits(0).says("bind -1, connect -1, fast open -1, udp -1").says("denied: connect");
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_wrong_port_is_explained() {
    let scene = scene_with_server(LOGIN);
    let ended = scene.spandrel("run -o out -i seeds --connect 8001 -- ./server 8000 plain");
    ended.exits(2).says("did not listen on port 8001").says("denied: bind to port 8000");
}
