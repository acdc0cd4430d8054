//! What lies in a folder.

use std::path::{Path, PathBuf};

use super::Error;

/// In order of name.
pub(crate) fn paths_in(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let paths = std::fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>());
    let mut paths = paths.map_err(|error| Error::reading(&folder.display().to_string(), &error))?;
    paths.sort();
    Ok(paths)
}

/// In any case, and gzipped or not. A hidden file has none.
pub(crate) fn has_ending(path: &Path, endings: &[&str]) -> bool {
    let file = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let unpacked = file.trim_end_matches(".gz");
    !file.starts_with('.') && endings.iter().any(|ending| unpacked.ends_with(ending))
}

/// The traces of a job's ranks, with rank-2 before rank-10.
pub(super) fn traces_in(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    const READABLE: [&str; 2] = [".json", ".sqlite"];
    const NSIGHT_REPORTS: [&str; 2] = [".nsys-rep", ".qdrep"];
    let (name, mut traces) = (folder.display(), paths_in(folder)?);
    let endings = [READABLE, NSIGHT_REPORTS].concat();
    traces.retain(|path| !path.is_dir() && has_ending(path, &endings));
    // Nsight's reports mostly lie beside their exports.
    if traces.iter().any(|path| has_ending(path, &READABLE)) {
        traces.retain(|path| has_ending(path, &READABLE));
    }
    traces.sort_by_key(|path| path.as_os_str().len());
    if traces.is_empty() {
        return Err(Error::input(format!(
            "{name} is a folder with no .json or .sqlite file in it; give a file, or the folder that holds a trace of each rank"
        )));
    }
    Ok(traces)
}
