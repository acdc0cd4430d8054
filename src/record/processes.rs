//! What Linux tells of running processes.

use std::path::PathBuf;

/// A process and all that it has started, as far as Linux still relates them.
pub(super) fn with_descendants(process: i32) -> Vec<i32> {
    let threads =
        std::fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let lists = Vec::from_iter(
        threads.filter_map(|own| std::fs::read_to_string(own.path().join("children")).ok()),
    );
    let children =
        lists.iter().flat_map(|list| list.split_whitespace()).filter_map(|own| own.parse().ok());
    std::iter::once(process).chain(children.flat_map(with_descendants)).collect()
}

pub(super) fn loader_of(process: i32) -> Option<PathBuf> {
    let maps = std::fs::read_to_string(format!("/proc/{process}/maps")).ok()?;
    maps.lines()
        .filter(|line| line.contains("/libOpenCL"))
        .find_map(|line| Some(line[line.find('/')?..].into()))
}

pub(super) fn is_running(process: i32) -> bool {
    let state = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    state.rsplit_once(") ").is_some_and(|(_, rest)| !rest.starts_with('Z'))
}

/// The processes that have this `NAME=VALUE` in their environment.
pub(super) fn with_variable(variable: &str) -> Vec<i32> {
    let has_it = |id: &i32| {
        let environment = std::fs::read(format!("/proc/{id}/environ")).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|own| own == variable.as_bytes())
    };
    let all = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    all.filter_map(|own| own.file_name().to_str()?.parse().ok()).filter(has_it).collect()
}
