//! The compiler's labels and `objdump` are the oracles.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use iced_x86::{Decoder, FlowControl};
use spandrel_image::{CodeMap, Image, Unwinder};
use tempfile::{TempDir, tempdir};

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn build(folder: &TempDir, source: &str, flags: &str) -> PathBuf {
    let program = folder.path().join("program");
    let compiler = if source.ends_with(".cpp") { "c++" } else { "cc" };
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(source);
    output_of(Command::new(compiler).args(flags.split(' ')).arg(source).arg("-o").arg(&program));
    program
}

/// The program with its symbols, and the map that is found without them.
fn labels_and_stripped_map(program: &Path) -> (Image, CodeMap) {
    let labelled = Image::open(program).unwrap();
    output_of(Command::new("strip").arg(program));
    (labelled, Image::open(program).unwrap().code_map())
}

fn label(image: &Image, name: &str) -> u32 {
    image.symbol(name).unwrap().offset as u32
}

/// Whether straight-line code leads from a block to `offset`.
fn is_in_a_block(image: &Image, map: &CodeMap, offset: u32) -> bool {
    let block = *map.blocks.iter().rfind(|&&block| block <= offset).unwrap();
    let code = image.bytes_at(block.into(), (offset - block) as usize).unwrap();
    Decoder::new(64, code, 0).iter().all(|next| matches!(next.flow_control(), FlowControl::Next | FlowControl::Call))
}

#[test]
fn finds_cases_and_avoids_data_in_stripped_programs() {
    let no_tables = "-O2 -fno-asynchronous-unwind-tables";
    for flags in ["-O0", "-O2", "-O2 -fno-pie -no-pie", "-O0 -fno-pie -no-pie", "-O2 -shared -fPIC", no_tables] {
        let folder = tempdir().unwrap();
        let (image, map) = labels_and_stripped_map(&build(&folder, "shapes.c", flags));
        for case in 0..9 {
            assert!(is_in_a_block(&image, &map, label(&image, &format!("case_{case}"))), "{flags}: case {case}");
        }
        for name in ["main", "choose", "interpret", "tricky"] {
            assert!(map.functions.iter().any(|function| function.start == label(&image, name)), "{flags}: {name}");
        }
        for (name, length) in [("after_lock", 1), ("inner_data", 4), ("trailing_data", 4)] {
            let forbidden = label(&image, name)..label(&image, name) + length;
            assert!(!map.blocks.iter().any(|block| forbidden.contains(block)), "{flags}: {name}");
        }
    }
}

#[test]
fn finds_exception_handlers_and_demangles() {
    let folder = tempdir().unwrap();
    let (image, map) = labels_and_stripped_map(&build(&folder, "catch.cpp", "-O1"));
    let handler = label(&image, "handler");
    assert!(is_in_a_block(&image, &map, handler));
    assert_eq!(image.function_name(handler.into()).unwrap(), "shop::guarded(char const*)");
}

#[test]
fn agrees_with_objdump_on_installed_programs() {
    let extra = std::env::var("SPANDREL_TEST_IMAGES").unwrap_or_default();
    for program in ["/usr/bin/cut", "/bin/sed"].into_iter().chain(extra.split_whitespace()) {
        let listing = output_of(Command::new("objdump").args(["-d", "--no-show-raw-insn", "-j", ".text", program]));
        let instructions = listing.lines().filter_map(|line| {
            let (address, text) = line.split_once(":\t")?;
            Some((u32::from_str_radix(address.trim(), 16).ok()?, text))
        });
        let starts: BTreeSet<u32> = instructions.clone().map(|(address, _)| address).collect();
        let is_jcc = |text: &str| text.starts_with('j') && !text.starts_with("jmp");
        let jumps = instructions.filter(|(_, text)| is_jcc(text)).count();

        let map = Image::open(Path::new(program)).unwrap().code_map();
        let text = *starts.first().unwrap()..=*starts.last().unwrap();
        for block in map.blocks.iter().filter(|block| text.contains(block)) {
            assert!(starts.contains(block), "{program}: {block:#x} is not an instruction");
        }
        for end in map.branches.iter().flat_map(|branch| [branch.taken, branch.fallthrough]) {
            assert!(map.blocks.binary_search(&end).is_ok(), "{program}: {end:#x} is not a block");
        }
        assert!(map.functions.windows(2).all(|pair| pair[0].start < pair[0].end && pair[0].end <= pair[1].start));
        println!("{program}: {} blocks, {} of {jumps} branches", map.blocks.len(), map.branches.len());
        assert!(
            jumps > 0 && map.branches.len() * 100 >= jumps * 98,
            "{program}: {} of {jumps} branches",
            map.branches.len()
        );
    }
}

#[test]
fn unwinds_and_names_a_stack_through_a_debug_link() {
    let folder = tempdir().unwrap();
    let program = build(&folder, "stack.c", "-O1 -g -fomit-frame-pointer -no-pie");
    let debug = folder.path().join("program.debug");
    output_of(Command::new("objcopy").arg("--only-keep-debug").args([&program, &debug]));
    output_of(Command::new("objcopy").args(["--strip-all", "--add-gnu-debuglink"]).args([&debug, &program]));
    let printed = output_of(&mut Command::new(&program));
    let words: Vec<u64> = printed.split_whitespace().map(|word| word.parse().unwrap()).collect();
    let [rip, rsp, rbp, ref memory @ ..] = words[..] else { panic!("{printed}") };

    let image = Image::open(&program).unwrap();
    let mut unwinder = Unwinder::new();
    unwinder.add(&image, 0);
    let stack = unwinder.stack(rip, rsp, rbp, |address| memory.get(address.checked_sub(rsp)? as usize / 8).copied());
    let names: Vec<_> = stack.iter().map(|&address| image.function_name(address).unwrap()).collect();
    assert_eq!(names, ["inner", "outer", "main"]);
    let call = image.source_line(stack[1]).unwrap();
    assert!(call.file.ends_with("stack.c") && call.line == 12, "{call:?}");
    assert!(image.imports().iter().any(|import| import.name == "printf"));

    fs::write(&debug, "from another build").unwrap();
    assert_eq!(Image::open(&program).unwrap().debug_file(), None);
}

#[test]
fn names_and_lines_survive_dwz_and_link_time_optimisation() {
    for (flags, shares) in [("-g -O1", false), ("-g -O1", true), ("-g -O1 -flto", false), ("-gdwarf-4 -O1 -flto", true)]
    {
        let folder = tempdir().unwrap();
        let program = build(&folder, "inlined.c", flags);
        if shares {
            fs::copy(&program, folder.path().join("twin")).unwrap();
            output_of(Command::new("dwz").args(["-m", "common", "program", "twin"]).current_dir(&folder));
        }
        let image = Image::open(&program).unwrap();
        assert_eq!(image.supplementary_debug_file().unwrap().is_some(), shares);
        let inside = label(&image, "inside").into();
        let calls = image.source_calls(inside).into_iter().map(|call| {
            let line = call.line.unwrap();
            assert!(Path::new(&line.file).is_file(), "{flags}: {line:?}");
            format!("{}:{}", call.function.unwrap(), line.line)
        });
        assert_eq!(calls.collect::<Vec<_>>(), ["i:3", "a_name_that_two_programs_share:7", "f:11"], "{flags}, {shares}");
        assert_eq!(image.function_name(inside).unwrap(), "f");
    }
}

#[test]
fn refuses_other_files_by_name() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("file");
    let refusal = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        Image::open(&path).unwrap_err().to_string()
    };
    let mut program = fs::read("/usr/bin/cut").unwrap();
    assert!(refusal(b"").contains("not an ELF file"));
    assert!(refusal(b"#!/bin/sh\n").contains("is a script"));
    assert!(refusal(&program[..5000]).contains("damaged"));
    program[18] = 183;
    assert!(refusal(&program).contains("AArch64"));
    assert!(Image::open(folder.path()).unwrap_err().to_string().contains("not a regular file"));
}

#[test]
fn damaged_headers_give_an_error_or_a_map_of_bytes_in_the_file() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("file");
    let program = fs::read("/usr/bin/cut").unwrap();
    let mut mapped = 0;
    for at in (0..800).chain(program.len() - 2000..program.len()).step_by(5) {
        let mut damaged = program.clone();
        damaged[at] ^= 0xff;
        fs::write(&path, damaged).unwrap();
        let Ok(image) = Image::open(&path) else { continue };
        let blocks = image.code_map().blocks;
        assert!(blocks.iter().all(|&block| image.bytes_at(block.into(), 1).is_some()), "byte {at}");
        mapped += usize::from(!blocks.is_empty());
    }
    assert!(mapped > 0, "no damaged file had a map, so that case went untested");
}

#[test]
fn finds_options_and_keywords() {
    for flags in ["-O2 -s", "-O2 -s -fno-pie -no-pie"] {
        let folder = tempdir().unwrap();
        let tokens = Image::open(&build(&folder, "options.c", flags)).unwrap().tokens();
        for token in ["--width=", "--quiet", "-w=", "-x", "-depth", "sideways", "until", "unless"] {
            assert!(tokens.contains(&token.into()), "{flags}: {token}");
        }
    }
}
