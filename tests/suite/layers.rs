//! Each module uses only those that the architecture page lists before it.

use std::path::{Path, PathBuf};

use crate::support::*;

fn files(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

#[test]
fn dependencies_point_one_way() {
    let page = std::fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let rows = page
        .split("| Module |")
        .nth(1)
        .unwrap()
        .lines()
        .skip(2)
        .take_while(|line| line.starts_with('|'));
    let order: Vec<&str> =
        rows.flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2)).collect();
    let mut uses = 0;
    for file in files(&root().join("src")) {
        let top = file.strip_prefix(root().join("src")).unwrap().iter().next().unwrap();
        let module = top.to_str().unwrap().trim_end_matches(".rs");
        if ["lib", "main"].contains(&module) {
            continue;
        }
        let position = order.iter().position(|&listed| listed == module).expect(module);
        let text = std::fs::read_to_string(&file).unwrap();
        // Tests and documentation may name anything.
        let code = text
            .split("#[test]")
            .next()
            .unwrap()
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"));
        for path in code.flat_map(|line| line.split("crate::").skip(1)) {
            let used = path.split(|c: char| !c.is_alphanumeric()).next().unwrap();
            assert!(order[..=position].contains(&used), "{} uses crate::{path}", file.display());
            uses += 1;
        }
    }
    assert!(uses > 300);
}
