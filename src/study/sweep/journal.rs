//! The rows that a sweep has finished, kept beside its output so that it can resume after a kill.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rayon::prelude::*;

use super::results::{Row, SweepResults};
use super::{Shard, Sweep};
use crate::input::{Error, ErrorKind};

/// A line that names the inputs, then a line of JSON for each row. A last line without its end is void.
pub(crate) struct Journal {
    path: PathBuf,
    file: File,
    rows: Vec<Row>,
    pub pending: Vec<usize>,
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::of(ErrorKind::Io, format!("cannot write {}: {error}", path.display()))
}

impl Journal {
    pub fn open(output: &Path, sweep: &Sweep, shard: Option<Shard>) -> Result<Self, Error> {
        let path = output.with_added_extension("partial");
        let failed = |error| unwritable(&path, &error);
        fs::create_dir_all(path.parent().unwrap_or(Path::new(""))).map_err(failed)?;
        let mut file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(&path)
            .map_err(failed)?;
        // Some network file systems cannot lock at all, which is no reason to stop.
        if matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            return Err(Error::input(format!(
                "another sweep is writing {}; wait for it, or write elsewhere",
                output.display()
            )));
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(failed)?;

        let Shard { index, count } = shard.unwrap_or(Shard { index: 0, count: 1 });
        let heading = format!("cmdsim sweep {} {index}/{count}\n", sweep.fingerprint());
        let mut lines =
            bytes.split_inclusive(|&byte| byte == b'\n').take_while(|line| line.ends_with(b"\n"));
        let has_heading = match lines.next() {
            Some(line) if line != heading.as_bytes() => {
                let (output, path) = (output.display(), path.display());
                return Err(Error::input(format!(
                    "cannot resume {output}: its inputs have changed since it began; restore them, or delete {path} to start again"
                )));
            }
            line => line.is_some(),
        };
        let whole: Vec<(Row, usize)> = lines
            .map_while(|line| Some((serde_json::from_slice(line).ok()?, line.len())))
            .collect();
        let length = if has_heading {
            heading.len() + whole.iter().map(|(_, length)| length).sum::<usize>()
        } else {
            0
        };
        file.set_len(length as u64)
            .and_then(|()| file.seek(io::SeekFrom::End(0)))
            .map_err(failed)?;
        if !has_heading {
            file.write_all(heading.as_bytes()).map_err(failed)?;
        }
        let mut rows: Vec<Row> = whole.into_iter().map(|(row, _)| row).collect();
        rows.sort_by_key(|row| row.point);
        rows.dedup_by_key(|row| row.point);
        let pending = (index..sweep.point_count())
            .step_by(count)
            .filter(|point| rows.binary_search_by_key(point, |row| row.point).is_err());
        Ok(Self { pending: pending.collect(), path, file, rows })
    }

    pub fn resumed(&self) -> usize {
        self.rows.len()
    }

    /// Runs what is pending, noting each row as it comes.
    pub fn complete(
        &mut self,
        sweep: &Sweep,
        progress: impl Fn() + Sync,
    ) -> Result<SweepResults, Error> {
        let file = Mutex::new(&self.file);
        let noted = sweep.rows(&self.pending).map(|row| {
            let line = serde_json::to_string(&row)? + "\n";
            file.lock().expect("no writer panics").write_all(line.as_bytes())?;
            progress();
            Ok(row)
        });
        let mut rows = noted
            .collect::<io::Result<Vec<_>>>()
            .map_err(|error| unwritable(&self.path, &error))?;
        rows.append(&mut self.rows);
        Ok(sweep.results(rows))
    }

    /// Once the output is safely written.
    pub fn remove(self) -> Result<(), Error> {
        fs::remove_file(&self.path).map_err(|error| unwritable(&self.path, &error))
    }
}
