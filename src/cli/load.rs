//! Reading the files that the command line names.

use std::path::Path;

use super::terminal;
use crate::input::{Error, Stream};
use crate::request::{Input, Loaded, Options};
use crate::scenario::Scenario;

pub(super) fn open(path: &Path) -> Result<Stream, Error> {
    if path == Path::new("-") {
        Stream::new("stdin".to_owned(), std::io::stdin(), 0)
    } else {
        Stream::open_file_or_folder(path)
    }
}

/// A fault in the what-ifs is found first, since a trace may take long.
pub(super) fn read(stream: Stream, options: &Options) -> Result<Input, Error> {
    options.what_ifs()?;
    terminal::while_reading(stream, |stream| Input::read(stream, options))
}

pub(super) fn load(stream: Stream, options: &Options) -> Result<Loaded, Error> {
    options.load(read(stream, options)?, &terminal::notice)
}

/// With the what-ifs applied.
pub(super) fn scenario(path: &Path, options: &Options) -> Result<Scenario, Error> {
    load(open(path)?, options)?.with_what_ifs(&terminal::notice)
}
