//! Builds the pieces of code that the tracer puts into tested processes, and embeds.

use std::{env, path::PathBuf, process::Command};

const ALLOCATOR: &str = "src/heap/allocator.c";
const DRIVER: &str = "src/driver/driver.c";
const AGENT: &str = "agent";

fn build(command: &mut Command, name: &str) -> PathBuf {
    let output = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it")).join(name);
    let status = command.arg("-o").arg(&output).status();
    assert!(status.is_ok_and(|status| status.success()), "cannot build {name} with {command:?}");
    output
}

fn build_drivers() {
    let driver = || {
        let mut cc = Command::new("cc");
        // Tail calls would leave no frame of the driver in a stack.
        cc.args(["-O2", "-Wall", "-Wextra", "-fpic", "-fvisibility=hidden", "-fno-optimize-sibling-calls", DRIVER]);
        cc.args(["-Wl,-z,now,--no-as-needed"]);
        cc
    };
    build(driver().args(["-shared", "-ldl"]), "driver.so");
    // The host needs three libraries whose names leave room for any path.
    let blanks = ["!", "#", "%"].map(|mark| {
        let name = format!("-Wl,-soname,{}", mark.repeat(4096));
        build(Command::new("cc").args(["-shared", "-nostdlib", "-xc", "/dev/null", &name]), &format!("blank{mark}.so"))
    });
    build(driver().args(["-DHOST", "-pie", "-rdynamic"]).args(blanks).arg("-ldl"), "host");
}

fn main() {
    println!("cargo::rerun-if-changed={ALLOCATOR}");
    println!("cargo::rerun-if-changed={AGENT}");
    println!("cargo::rerun-if-changed={DRIVER}");
    build_drivers();
    build(
        Command::new("cc")
            .args(["-O2", "-Wall", "-Wextra", "-shared", "-fpic", "-nostdlib", "-fno-builtin", "-fno-stack-protector"])
            .args(["-fvisibility=hidden", "-Wl,-z,now", ALLOCATOR]),
        "allocator.so",
    );
    // The user's flags stay out: the agent saves only the SSE registers, so it must use no others.
    build(
        Command::new(env::var_os("RUSTC").expect("cargo sets it"))
            .arg(format!("{AGENT}/src/lib.rs"))
            .args(["--edition=2024", "--crate-type=bin", "--crate-name=agent", "--cfg=feature=\"freestanding\""])
            .args(["-Copt-level=3", "-Clto", "-Cpanic=abort", "-Crelocation-model=pie", "-Cdebuginfo=0"])
            .args(["-Clink-arg=-nostdlib", "-Clink-arg=-static", "-Clink-arg=-no-pie"])
            .arg(format!("-Clink-arg=-Wl,-T,{AGENT}/image.ld,--oformat=binary,--build-id=none")),
        "agent.bin",
    );
}
