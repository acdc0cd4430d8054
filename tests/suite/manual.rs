//! The commands and RON that the manual shows really run.

use crate::support::*;

fn copy_folder(from: &str, folder: Folder) -> Folder {
    let files = std::fs::read_dir(root().join(from)).unwrap().map(|entry| entry.unwrap());
    files.fold(folder, |folder, file| {
        let name = format!("{from}/{}", file.file_name().to_string_lossy());
        if file.path().is_dir() {
            copy_folder(&name, folder)
        } else {
            folder.with(&name, std::fs::read(file.path()).unwrap())
        }
    })
}

/// Those of its headings, as GitHub makes them.
fn anchors(page: &std::path::Path) -> Vec<String> {
    let text = std::fs::read_to_string(page).unwrap().to_lowercase();
    let headings = text
        .lines()
        .filter_map(|line| Some(line.strip_prefix('#')?.trim_start_matches('#').trim()));
    headings
        .map(|own| own.replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-', ""))
        .collect()
}

/// A `ron` block that starts with `// NAME.ron` is saved. In a `console` block each `$ cmdsim` line is
/// run, and every line after it but `...` must be in what it prints.
fn try_page(page: &str) -> usize {
    let mut folder = copy_folder("tests/data", copy_folder("scenarios", Folder::new()));
    let text = std::fs::read_to_string(root().join(page)).unwrap();
    let mut tried = 0;
    for (language, block) in
        text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
    {
        if language == "ron" {
            let name = block
                .lines()
                .next()
                .and_then(|line| line.strip_prefix("// "))
                .unwrap_or_else(|| panic!("{page}: unnamed {block}"));
            folder = folder.with(name, block);
            let is_device = block.contains("Device(");
            assert!(
                folder
                    .cmdsim(&format!("{} {name}", if is_device { "devices" } else { "run" }))
                    .code
                    < 2,
                "{page}: {block}"
            );
            tried += 1;
        }
        for session in block.split("$ cmdsim ").skip(1).filter(|_| language == "console") {
            let (command, shown) = session.split_once('\n').unwrap();
            let outcome = folder.cmdsim(&command.replace('\'', ""));
            assert_eq!(
                outcome.code > 0,
                shown.contains("error: "),
                "{page}: {command}: {}",
                outcome.err
            );
            assert_has(
                &(outcome.err + &outcome.out),
                &shown.lines().filter(|line| line.trim() != "...").collect::<Vec<_>>(),
            );
            tried += 1;
        }
    }
    for target in text
        .split("](")
        .skip(1)
        .filter_map(|rest| rest.split(')').next())
        .filter(|target| !target.contains("://"))
    {
        let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
        let path = root().join(page);
        let path = if file.is_empty() { path } else { path.parent().unwrap().join(file) };
        assert!(path.exists(), "{page} links to {target}");
        assert!(
            anchor.is_empty() || anchors(&path).contains(&anchor.to_owned()),
            "{page} links to {target}"
        );
    }
    tried
}

#[test]
fn every_page_runs_and_its_links_lead_somewhere() {
    let pages = std::fs::read_dir(root().join("docs"))
        .unwrap()
        .map(|entry| format!("docs/{}", entry.unwrap().file_name().to_string_lossy()));
    assert!(pages.chain(["README.md".to_owned()]).map(|page| try_page(&page)).sum::<usize>() >= 20);
}
