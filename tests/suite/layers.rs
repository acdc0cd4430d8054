//! The code keeps to what the architecture page says of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::*;

/// Each source file under a path, without its comments and tests, which may name anything.
fn sources(path: &Path) -> Vec<(PathBuf, String)> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) if path.extension().unwrap() != "rs" || path.ends_with("tests.rs") => Vec::new(),
        Err(_) => {
            let text = std::fs::read_to_string(path).unwrap();
            let lines = text.split("#[test]").next().unwrap().lines();
            let code: Vec<_> = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
            vec![(path.to_owned(), code.join("\n"))]
        }
    }
}

fn module(file: &Path) -> &str {
    let top = file.strip_prefix(root().join("src")).unwrap().iter().next().unwrap();
    top.to_str().unwrap().trim_end_matches(".rs")
}

fn quoted(cell: &str) -> Vec<&str> {
    cell.split('`').skip(1).step_by(2).collect()
}

#[test]
fn each_module_uses_only_what_the_table_allows() {
    let page = std::fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let rows = page.split("| Module |").nth(1).unwrap().lines().skip(2);
    let mut table = Vec::new();
    for row in rows.take_while(|line| line.starts_with('|')) {
        let cells: Vec<&str> = row.split('|').collect();
        table.extend(quoted(cells[1]).into_iter().map(|module| (module, quoted(cells[3]))));
    }
    let place = |name: &str| table.iter().position(|(listed, _)| *listed == name);
    let (path, mut uses) = (Regex::new(r"crate::(\w*)").unwrap(), 0);
    for (file, code) in sources(&root().join("src")) {
        if ["lib", "main"].contains(&module(&file)) {
            continue;
        }
        let own = place(module(&file)).unwrap_or_else(|| panic!("{} is in no row", file.display()));
        let banned = &table[own].1;
        for used in path.captures_iter(&code).map(|found| found.extract::<1>().1[0]) {
            let is_allowed = place(used).is_some_and(|used| used <= own) && !banned.contains(&used);
            assert!(is_allowed, "{} uses crate::{used}", file.display());
            uses += 1;
        }
        for word in banned.iter().filter(|word| place(word).is_none()) {
            let word = Regex::new(&format!(r"\b{word}\b")).unwrap();
            assert!(!word.is_match(&code), "{} uses {word}", file.display());
        }
    }
    assert!(uses > 300);
}

fn all_sources() -> Vec<(PathBuf, String)> {
    ["src", "sim/src", "models/src"]
        .iter()
        .flat_map(|folder| sources(&root().join(folder)))
        .collect()
}

#[test]
fn printing_files_and_unsafe_code_stay_in_their_places() {
    let rules: [(&str, &[&str]); 3] = [
        (r"\be?print(ln)?!|process::exit|io::std(out|err)", &["src/cli"]),
        (r"\bunsafe\b", &["src/backends/cuda", "src/backends/opencl", "src/cli/memory.rs"]),
        (r"std::fs|std::path", &["src"]),
    ];
    for (pattern, places) in rules {
        let pattern = Regex::new(pattern).unwrap();
        let users: Vec<_> =
            all_sources().into_iter().filter(|(_, code)| pattern.is_match(code)).collect();
        assert!(!users.is_empty(), "nothing has {pattern}");
        for (file, _) in users {
            let is_in_place = places.iter().any(|place| file.starts_with(root().join(place)));
            assert!(is_in_place, "{} has {pattern}", file.display());
        }
    }
}

#[test]
fn each_type_name_has_one_meaning() {
    let declaration =
        Regex::new(r"(?m)^(?:pub\S* |pub\(in \S+\) )?(?:struct|enum|trait|type) (\w+)").unwrap();
    let mut files = BTreeMap::<String, Vec<PathBuf>>::new();
    for (file, code) in all_sources() {
        for found in declaration.captures_iter(&code) {
            files.entry(found[1].to_owned()).or_default().push(file.clone());
        }
    }
    assert!(files.len() > 300);
    files.retain(|_, files| files.len() > 1);
    assert_eq!(files, BTreeMap::new());
}
