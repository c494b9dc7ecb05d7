//! Compiles the heap checker's library, which the tracer embeds.

use std::{env, path::Path, process::Command};

const SOURCE: &str = "src/heap/allocator.c";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let library = Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join("allocator.so");
    let status = Command::new("cc")
        .args(["-O2", "-Wall", "-Wextra", "-shared", "-fpic", "-nostdlib", "-fno-builtin", "-fno-stack-protector"])
        .args(["-fvisibility=hidden", "-Wl,-z,now", SOURCE, "-o"])
        .arg(library)
        .status();
    assert!(status.expect("cannot start cc, which Rust needs to link too").success(), "cc cannot compile {SOURCE}");
}
