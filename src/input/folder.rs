//! A folder of traces, one for each rank of a job.

use std::path::{Path, PathBuf};

use super::Error;

/// The traces that lie in the folder itself, with rank-2 before rank-10.
pub(super) fn traces_in(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    const ENDINGS: [&str; 4] = [".json", ".sqlite", ".nsys-rep", ".qdrep"];
    let name = folder.display().to_string();
    let paths = std::fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>());
    let mut traces = paths.map_err(|error| Error::reading(&name, &error))?;
    let has_ending = |path: &Path, endings: &[&str]| {
        let file = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let unpacked = file.trim_end_matches(".gz");
        !file.starts_with('.') && endings.iter().any(|ending| unpacked.ends_with(ending))
    };
    traces.retain(|path| !path.is_dir() && has_ending(path, &ENDINGS));
    // Nsight's reports mostly lie beside their exports.
    if traces.iter().any(|path| has_ending(path, &ENDINGS[..2])) {
        traces.retain(|path| has_ending(path, &ENDINGS[..2]));
    }
    traces.sort_by_cached_key(|path| (path.as_os_str().len(), path.clone()));
    if traces.is_empty() {
        return Err(Error::input(format!(
            "{name} is a folder with no .json or .sqlite file in it; give a file, or the folder that holds a trace of each rank"
        )));
    }
    Ok(traces)
}
