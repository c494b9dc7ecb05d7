//! The folders of a crate, which are its top-level modules, do not import each other in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Each spreads the methods of a central type over its folders, which all name that type by the crate's root.
const SHARE_A_TYPE: [&str; 2] = ["snapshots/emulator", "snapshots/expr"];

/// By folder, the folders that it imports, each with a file that does so.
type Imports = BTreeMap<String, BTreeMap<String, PathBuf>>;

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn sources(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        return entries(path).iter().flat_map(|entry| sources(entry)).collect();
    }
    let is_product = path.extension().is_some_and(|extension| extension == "rs") && !path.ends_with("tests.rs");
    is_product.then(|| path.to_owned()).into_iter().collect()
}

/// The words and marks of a file, without its comments and the tests at its end.
fn tokens(file: &Path) -> Vec<String> {
    let text = fs::read_to_string(file).unwrap();
    let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let mut spaced = String::new();
    for letter in product.lines().flat_map(|line| line.split("//").next().unwrap().chars().chain([' '])) {
        match letter.is_alphanumeric() || letter == '_' {
            true => spaced.push(letter),
            false => spaced.extend([' ', letter, ' ']),
        }
    }
    spaced.replace(":  :", "::").split_whitespace().map(String::from).collect()
}

/// The first name of a path, or of each path in a group.
fn heads(path: &[String]) -> Vec<&String> {
    let (mut heads, mut depth) = (Vec::new(), 0);
    for (token, next) in path.iter().zip(&path[1..]) {
        depth += i32::from(token == "{") - i32::from(token == "}");
        if depth == 0 {
            return if heads.is_empty() { vec![token] } else { heads };
        }
        heads.extend((depth == 1 && (token == "{" || token == ",")).then_some(next));
    }
    heads
}

/// The folder behind each name at a crate's root. An import through `lib.rs` is an import all the same.
fn owners(source: &Path) -> BTreeMap<String, String> {
    let stem = |path: &PathBuf| path.file_stem().unwrap().to_string_lossy().into_owned();
    let folders: BTreeSet<String> = entries(source).iter().map(stem).collect();
    let mut owners: BTreeMap<_, _> = folders.iter().map(|folder| (folder.clone(), folder.clone())).collect();
    if SHARE_A_TYPE.iter().any(|folder| source.parent().is_some_and(|parent| parent.ends_with(folder))) {
        return owners;
    }
    let root = ["lib.rs", "main.rs"].map(|name| source.join(name)).into_iter().find(|root| root.exists()).unwrap();
    for statement in tokens(&root).split(|token| token == ";") {
        let is_prefix = |token: &&String| ["use", "crate", "self", "::"].contains(&token.as_str());
        let mut path = statement.iter().skip_while(|token| *token != "use").skip_while(is_prefix);
        if let Some(folder) = path.next().filter(|folder| folders.contains(*folder)) {
            for name in path.filter(|token| token.starts_with(char::is_alphabetic)) {
                owners.entry(name.clone()).or_insert_with(|| folder.clone());
            }
        }
    }
    owners
}

fn imports(source: &Path) -> Imports {
    let (owners, mut imports) = (owners(source), Imports::new());
    for file in sources(source) {
        let module = file.strip_prefix(source).unwrap().with_extension("");
        let module: Vec<_> = module.iter().map(|name| name.to_str().unwrap()).filter(|name| *name != "mod").collect();
        let up = ["super", "::"].repeat(module.len());
        let tokens = tokens(&file);
        for start in 0..tokens.len() {
            let after = |prefix: &[&str]| {
                tokens[start..]
                    .split_at_checked(prefix.len())
                    .filter(|(first, _)| *first == prefix)
                    .map(|(_, rest)| rest)
            };
            let Some(path) = after(&["crate", "::"]).or_else(|| after(&up)) else { continue };
            for owner in heads(path).into_iter().filter_map(|name| owners.get(name)).filter(|one| *one != module[0]) {
                imports.entry(module[0].into()).or_default().insert(owner.clone(), file.clone());
            }
        }
    }
    imports
}

/// The imports that lie on a circle.
fn circles(imports: &Imports) -> Vec<String> {
    let reaches = |from: &String, to: &String| {
        let (mut seen, mut pending) = (BTreeSet::new(), vec![from]);
        while let Some(folder) = pending.pop() {
            pending.extend(imports.get(folder).into_iter().flat_map(BTreeMap::keys).filter(|next| seen.insert(*next)));
        }
        seen.contains(to)
    };
    let all = imports.iter().flat_map(|(from, targets)| targets.iter().map(move |(to, file)| (from, to, file)));
    all.filter(|(from, to, _)| reaches(to, from))
        .map(|(_, to, file)| format!("{} imports {to}", file.display()))
        .collect()
}

#[test]
fn no_crate_has_folders_that_import_each_other() {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let top: Vec<_> = entries(repository).into_iter().filter(|path| path.is_dir()).collect();
    let below = top.iter().flat_map(|folder| entries(folder));
    let crates: Vec<_> = below.chain(top.clone()).filter(|path| path.join("Cargo.toml").exists()).collect();
    assert!(crates.contains(&repository.join("core")) && crates.contains(&repository.join("snapshots/emulator")));
    let found: Vec<_> = crates.iter().flat_map(|folder| circles(&imports(&folder.join("src")))).collect();
    assert!(found.is_empty(), "these imports lie on a circle:\n{}", found.join("\n"));
}

#[test]
fn a_circle_is_found_however_it_is_spelt() {
    let closes = |file: &str, text: &str| {
        let source = tempfile::tempdir().unwrap();
        fs::create_dir(source.path().join("low")).unwrap();
        let top = "use crate::low::Low;\npub struct Top;";
        for (name, text) in [("lib.rs", "mod low;\nmod top;\npub use top::{Top};"), ("top.rs", top), (file, text)] {
            fs::write(source.path().join(name), text).unwrap();
        }
        !circles(&imports(source.path())).is_empty()
    };
    assert!(closes("low/mod.rs", "use crate::top::Top;"));
    assert!(closes("low/mod.rs", "use crate::{low::{a, b}, Top};"));
    assert!(closes("low/mod.rs", "use super::top;"));
    assert!(closes("low/deep.rs", "fn f() { super::super::top::f() }"));
    assert!(!closes("low/deep.rs", "use super::top;\nuse crate::{low::{a, top}}; // crate::top"));
}
