//! Output files: each appears whole or not at all.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use same_file::Handle;

use super::{Audience, Notice};
use crate::device::Device;
use crate::input::{Error, ErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    Svg,
    Png,
    Pdf,
    Html,
    Csv,
    Json,
    Dot,
    Ron,
}

impl Format {
    pub const CHARTS: [Self; 3] = [Self::Svg, Self::Png, Self::Pdf];

    pub fn is_chart(self) -> bool {
        Self::CHARTS.contains(&self)
    }

    /// The charts and these.
    pub fn charts_and(others: &[Self]) -> Vec<Self> {
        [&Self::CHARTS, others].concat()
    }
}

/// A file to write, checked before any work is done.
#[derive(Clone, Debug)]
pub struct Output {
    pub path: PathBuf,
    pub format: Format,
}

impl Output {
    pub fn new(path: &Path, allowed: &[Format], inputs: &[&Path]) -> Result<Self, Error> {
        let extension = path.extension().unwrap_or_default();
        let Some(&format) =
            allowed.iter().find(|format| extension.eq_ignore_ascii_case(format.to_string()))
        else {
            let known: Vec<_> = allowed.iter().map(|format| format!(".{format}")).collect();
            return Err(Error::input(format!(
                "cannot tell what to write to {}; end it in {}",
                path.display(),
                known.join(", ")
            )));
        };
        if let Some(up) = target(path).ancestors().find(|up| up.ends_with("..") && !up.exists()) {
            return Err(Error::input(format!(
                "{} leads out of a folder that does not exist; write the path without it",
                up.display()
            )));
        }
        if format != Format::Ron && is_device_file(path) {
            return Err(Error::input(format!(
                "{} is a device file; write to another file",
                path.display()
            )));
        }
        if inputs.iter().any(|input| is_same_file(input, path)) {
            return Err(Error::input(format!(
                "{} is the input; write to another file",
                path.display()
            )));
        }
        if fs::metadata(path).is_ok_and(|file| file.permissions().readonly()) {
            let cause = format!("{} is read-only; write to another file", path.display());
            return Err(Error::of(ErrorKind::Io, cause));
        }
        Ok(Self { path: path.to_owned(), format })
    }

    pub fn all(
        paths: &[PathBuf],
        allowed: &[Format],
        inputs: &[&Path],
    ) -> Result<Vec<Self>, Error> {
        let outputs = paths.iter().map(|path| Self::new(path, allowed, inputs));
        let outputs = outputs.collect::<Result<Vec<_>, _>>()?;
        Self::check_distinct(&outputs).map(|()| outputs)
    }

    pub fn formats(outputs: &[Self]) -> impl Iterator<Item = Format> {
        outputs.iter().map(|output| output.format)
    }

    pub fn check_distinct<'a>(outputs: impl IntoIterator<Item = &'a Self>) -> Result<(), Error> {
        let mut targets = BTreeSet::new();
        match outputs.into_iter().find(|output| !targets.insert(target(&output.path))) {
            Some(twice) => Err(Error::input(format!(
                "{} is named as two outputs; give each its own file",
                twice.path.display()
            ))),
            None => Ok(()),
        }
    }

    /// For work that cannot be done again.
    #[cfg(target_os = "linux")]
    pub fn check_writable(&self) -> Result<(), Error> {
        let target = target(&self.path);
        let attempt = match fs::metadata(&target) {
            Ok(file) if file.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            Ok(file) if !file.is_file() => Ok(()),
            _ => fs::create_dir_all(target.parent().unwrap_or(Path::new("")))
                .and_then(|()| AtomicWriteFile::open(&target)?.discard()),
        };
        attempt.map_err(|error| self.failure(&error))
    }

    fn failure(&self, error: &io::Error) -> Error {
        Error::of(ErrorKind::Io, format!("cannot write {}: {error}", self.path.display()))
    }

    pub fn write(
        &self,
        audience: Audience<'_>,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Error> {
        let attempt = || {
            // A pipe or a device is written as it is, and a link's target is replaced in its stead.
            if fs::metadata(&self.path).is_ok_and(|file| !file.is_file()) {
                let mut pipe = BufWriter::new(fs::File::options().write(true).open(&self.path)?);
                return contents(&mut pipe).and_then(|()| pipe.flush());
            }
            let target = target(&self.path);
            if target.is_symlink() {
                return Err(io::Error::other("its symbolic links form a loop"));
            }
            fs::create_dir_all(target.parent().unwrap_or(Path::new("")))?;
            let mut file = BufWriter::with_capacity(1 << 16, AtomicWriteFile::open(&target)?);
            contents(&mut file)?;
            file.into_inner().map_err(io::IntoInnerError::into_error)?.commit()
        };
        attempt().map_err(|error| self.failure(&error))?;
        audience(Notice::Wrote(self.path.display().to_string()));
        Ok(())
    }
}

/// The file that a path leads to, which need not exist yet.
fn target(path: &Path) -> PathBuf {
    /// As in Linux.
    const MOST_LINKS: usize = 40;
    let follow = |path: &PathBuf| Some(path.parent()?.join(path.read_link().ok()?));
    let start = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let last =
        std::iter::successors(Some(start), follow).take(MOST_LINKS).last().unwrap_or_default();
    let in_real_folder = || Some(last.parent()?.canonicalize().ok()?.join(last.file_name()?));
    in_real_folder().unwrap_or(last)
}

/// Under any name, and also as standard input. Only plain files are opened, since a pipe would block.
fn is_same_file(input: &Path, output: &Path) -> bool {
    let open = |path: &Path| path.is_file().then(|| Handle::from_path(path).ok()).flatten();
    let input = if input == Path::new("-") { Handle::stdin().ok() } else { open(input) };
    input.is_some() && input == open(output)
}

/// Judged by content, since a scenario or another device file may be what names it.
fn is_device_file(path: &Path) -> bool {
    let is_small = |file: fs::Metadata| file.is_file() && file.len() < 1 << 20;
    fs::metadata(path).is_ok_and(is_small) && Device::load(path).is_ok()
}
