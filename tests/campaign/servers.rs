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
fn every_test_meets_the_same_state_and_the_server_is_not_started_again() {
    let scene = scene_with_server(LOGIN);
    let (_listener, port) = taken_port();
    for (mode, is_copied) in [("plain", true), ("fork", true), ("threads", true), ("epoll", false), ("pool", true)] {
        scene.write("starts", "");
        let options = format!("--env STARTS={0} --allow-write {0}", scene.path("starts").display());
        let ended = scene
            .spandrel(&format!(
                "run -o {mode} -i seeds --connect {port} {options} --unit none -j 2 -s 1 -E 100 -t 2s -- ./server {port} {mode}"
            ))
            .exits(0);
        assert!(!ended.stderr.contains("started anew"), "{}", ended.stderr);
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
    let socket = std::net::UdpSocket::bind(("127.0.0.1", port)).unwrap();
    let ended = scene.spandrel(&format!("run -o out --connect 8000 -j 1 -E 2 -- ./stray_server 8000 {port}"));
    ended
        .exits(0)
        .says("bind -1, connect -1, fast open -1, datagram -1, message -1, options 0")
        .says("denied: connect");
    listener.set_nonblocking(true).and(socket.set_nonblocking(true)).unwrap();
    assert_eq!(socket.recv(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_wrong_port_is_explained() {
    let scene = scene_with_server(LOGIN);
    let ended = scene.spandrel("run -o out -i seeds --connect 8001 -- ./server 8000 plain");
    ended.exits(2).says("did not listen on port 8001").says("denied: bind to port 8000");
}

fn scene_with_dialogue(seed: &str) -> Scene {
    let scene = Scene::new();
    scene.compile("dialogue_server.c", "-O1 -w -pthread");
    scene.write("seed", seed);
    scene
}

/// What `--connect` and the server are given, on a port that is free now.
fn places(kind: &str) -> (String, String) {
    let port = taken_port().1;
    match kind {
        "unix" | "unixgram" => ("unix:s.sock".into(), format!("{kind} s.sock")),
        _ => (format!("{}:{port}", &kind[..3]), format!("{kind} {port}")),
    }
}

fn first_alarm(scene: &Scene, out: &str) -> String {
    format!("{out}/{}", scene.status(out)["alarms"][0]["test"].as_str().unwrap())
}

fn replies_to_seed(scene: &Scene, out: &str) -> String {
    let tests = std::fs::read_dir(scene.path(&format!("{out}/tests"))).unwrap().map(|entry| entry.unwrap().path());
    std::fs::read_to_string(tests.min().unwrap().join("expect/stdout")).unwrap()
}

/// Each run has the same random bytes, so a seed can hold the ticket.
fn admitted(scene: &Scene) -> String {
    scene.write("login", "login\n");
    scene.spandrel("run -o ticket -i login --connect 8000 -j 1 -E 1 -- ./dialogue_server tcp 8000 recv").exits(0);
    format!("login\nuse {}", replies_to_seed(scene, "ticket").rsplit_once(' ').unwrap().1)
}

/// The server takes one command from each read, and traps if its shared memory shows an earlier client.
#[test]
fn every_kind_of_server_gets_each_message_apart_starts_once_and_has_quick_runs() {
    let scene = scene_with_dialogue("");
    scene.write("seed", admitted(&scene) + "!nap\navg 12 4\n");
    let kinds = "tcp recv, tcp6 readv, tcp polling, tcp pool, tcp workers, unix pool, udp recv, udp6 recvmsg, \
        tcp edges, tcp6 threads, udp recvmmsg, unixgram recv";
    for (out, (kind, mode)) in kinds.split(", ").filter_map(|words| words.split_once(' ')).enumerate() {
        scene.write("starts", "");
        let (connect, place) = places(kind);
        let options =
            format!("--env STARTS={0} --allow-write {0} --unit none -j 1 -s 1 -E 300", scene.path("starts").display());
        let ended = scene.spandrel(&format!(
            "run -o {out} -i seed --messages lines --connect {connect} {options} -- ./dialogue_server {place} {mode}"
        ));
        assert!(
            !["anew", "do not repeat", "SIGILL"].iter().any(|text| ended.stderr.contains(text)),
            "{}",
            ended.stderr
        );
        assert!(replies_to_seed(&scene, &out.to_string()).ends_with("welcome\nrested\n3\n"), "{kind} {mode}");
        let status = scene.status(&out.to_string());
        assert_eq!(number(&status["timeouts"]), 0, "{kind} {mode}");
        let (quick, forked) = (&status["quick"], status["quick"]["forked"].to_string());
        assert!(number(&quick["runs"]) > 100 && number(&quick["rechecked"]) > 0, "{kind} {mode}: {quick}");
        assert!(!forked.contains("disagreed"), "{kind} {mode}: {quick}");
        assert!(scene.read("starts").len() < 16, "{kind} {mode} started {}", scene.read("starts"));
    }
}

#[test]
fn the_bridge_lifts_into_a_later_message_however_that_is_read() {
    let scene = scene_with_dialogue("");
    scene.write("seed", admitted(&scene) + "open door\nbye\n");
    for (out, (kind, mode)) in
        [("tcp", "readv"), ("udp", "recvmsg"), ("unix", "pool"), ("unixgram", "recvmmsg")].into_iter().enumerate()
    {
        let (connect, place) = places(kind);
        let options = "--system none --unit symbolic -j 1 -s 1 -E 400 --until-alarm";
        let command = format!(
            "run -o {out} -i seed --messages lines --connect {connect} {options} -- ./dialogue_server {place} {mode}"
        );
        scene.spandrel(&command).exits(1);
        let report = scene.read(&format!("{}/report.txt", first_alarm(&scene, &out.to_string())));
        assert!(
            report.contains("< \"welcome\\n\"\n  > \"open sesame-4711\\n\"") || report.contains("SIGFPE"),
            "{report}"
        );
    }
}

#[test]
fn a_ticket_from_a_reply_gets_into_a_later_message() {
    let scene = scene_with_dialogue("login\nuse x\navg 1 0\n");
    let options = "--messages lines --connect 8000 --unit none -j 1 -s 1 -E 20000 --until-alarm";
    scene.spandrel(&format!("run -o out -i seed {options} -- ./dialogue_server tcp 8000 recv")).exits(1).says("SIGFPE");
}

#[test]
fn an_alarm_keeps_the_messages_that_it_needs_and_is_played_in_every_way() {
    let scene = Scene::new();
    scene.compile("dialogue_server.c", "-O1 -w -pthread -DFAULTS");
    for kind in ["tcp", "udp", "unix", "unixgram"] {
        let (connect, place) = places(kind);
        scene.write("seed", "hi\nlogin\nhi\n!spill\nbye\n");
        let command = format!(
            "-i seed --messages lines --connect {connect} --system none --unit none -j 1 -t 200ms --until-alarm"
        );
        scene.spandrel(&format!("run -o {kind} {command} -- ./dialogue_server {place} recv")).exits(1).says("heap");
        let alarm = first_alarm(&scene, kind);
        assert_eq!(
            scene.shell(&format!("ls {alarm}/messages; cat {alarm}/messages/*")).stdout,
            "0001\n0002\nlogin\n!spill\n"
        );
        assert!(scene.read(&format!("{alarm}/report.txt")).contains("> \"login\\n\"\n  < \"ticket t"));
        scene.shell(&format!("sh {alarm}/run.sh")).exits(0).says("ticket t").says("what");
        scene.spandrel(&format!("check {kind} -- ./dialogue_server")).exits(0).says("1 passed");
    }
    scene.write("seed", "login\nhi\n!lock\n");
    let options = "--messages lines --connect 8000 --system none --unit none -j 1 -t 100ms --until-alarm";
    scene
        .spandrel(&format!("run -o hang -i seed {options} -- ./dialogue_server tcp 8000 pool"))
        .exits(1)
        .says("hang in answer");
}

#[test]
fn gdb_gets_the_dialogue() {
    let scene = scene_with_server(ADMIN_LOGIN);
    scene.spandrel("run -o out -i seeds --connect 8000 -j 1 -E 2 -- ./server 8000 plain").exits(1);
    let id = scene.status("out")["alarms"][0]["id"].as_str().unwrap().to_owned();
    let ended = scene.spandrel(&format!("replay out {id} --gdb"));
    match scene.shell("unshare --user --net echo isolated").stdout.contains("isolated") {
        true => ended.says("SIGABRT").says("answer"),
        false => ended.says("run.sh"),
    };
}

#[test]
fn a_login_that_many_tests_begin_with_is_not_made_for_each() {
    let scene = scene_with_dialogue("login\nhi\nhi\nhi\n");
    for (out, (kind, mode)) in [("tcp", "pool"), ("tcp", "workers"), ("udp", "recv")].into_iter().enumerate() {
        scene.write("logins", "");
        let (connect, place) = places(kind);
        let options =
            format!("--env LOGINS={0} --allow-write {0} --unit none -j 1 -s 1 -E 600", scene.path("logins").display());
        scene.spandrel(&format!(
            "run -o {out} -i seed --messages lines --connect {connect} {options} -- ./dialogue_server {place} {mode}"
        ));
        let (status, logins) = (scene.status(&out.to_string()), scene.read("logins").len());
        assert_eq!((number(&status["runs"]), number(&status["timeouts"])), (600, 0));
        assert!(logins < 400, "{kind} {mode}: {logins}");
    }
}

#[test]
fn status_says_when_runs_do_not_repeat() {
    let scene = scene_with_dialogue("!uptime\n");
    scene.spandrel("run -o out -i seed --connect 8000 -j 1 -E 2 -- ./dialogue_server tcp 8000 pool").exits(0);
    scene.spandrel("status out").says("do not repeat");
}

#[test]
fn a_clients_writes_are_recorded_as_messages() {
    let (scene, (_listener, port)) = (scene_with_dialogue(""), taken_port());
    let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let udp = socket.local_addr().unwrap().port();
    let say = |place: String| format!("exec 3>/dev/{place}; echo login >&3; echo chatter; printf hi >&3\n");
    scene.write(
        "client",
        say(format!("tcp/127.0.0.1/{port}")) + &say(format!("udp/127.0.0.1/{udp}")).replace("hi", "ho"),
    );
    for (out, connect, last) in [("stream", port.to_string(), "hi"), ("datagrams", format!("udp:{udp}"), "ho")] {
        scene.spandrel(&format!("record -o {out} --connect {connect} -- bash client")).exits(0).says("1 new");
        assert_eq!(
            scene.shell(&format!("tail -qn 9 {out}/*/messages/0002 {out}/*/messages/0001")).stdout,
            format!("{last}login\n")
        );
    }
    scene.spandrel("run -o out -i stream --connect 8000 -j 1 -E 1 -- ./dialogue_server tcp 8000 recv").exits(0);
    assert!(replies_to_seed(&scene, "out").contains("ticket"));
    scene.spandrel(&format!("record -o none --connect udp:{port} -- bash client")).exits(3).says("sent nothing");
}

#[test]
fn a_server_that_never_reads_is_explained() {
    let scene = scene_with_dialogue("hi\n");
    let ended = scene.spandrel("run -o out -i seed --connect 8000 -j 1 -E 20 -- ./dialogue_server tcp 8000 deaf");
    ended.says("listens but read no message");
}

/// No new edge tells of it, and it stays within the padding of an aligned block.
#[test]
fn a_write_just_past_a_block_that_is_never_freed_is_found() {
    let scene = scene_with_dialogue("!keep a\n");
    scene.compile("dialogue_server.c", "-O1 -w -pthread -DFAULTS");
    let options = "--connect 8000 --unit none -j 1 -s 1 -E 50000 --until-alarm";
    let ended = scene.spandrel(&format!("run -o out -i seed {options} -- ./dialogue_server tcp 8000 pool"));
    ended.exits(1).says("heap overflow (write) in answer");
}
