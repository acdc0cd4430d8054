//! The library's errors and notices, as the package's exceptions and warnings.

use cmdsim::request::Notice;
use cmdsim::{Error, ErrorKind};
use pyo3::prelude::*;

pyo3::import_exception!(cmdsim._errors, InputError);
pyo3::import_exception!(cmdsim._errors, FileError);
pyo3::import_exception!(cmdsim._errors, LimitError);

pub fn exception(error: Error) -> PyErr {
    let diagnostics = error.diagnostics().iter().map(|own| {
        let place = own.location().map(|at| (at.file.to_owned(), at.line, at.column));
        (own.message().to_owned(), own.help().map(str::to_owned), place)
    });
    let text = error.to_string();
    let arguments = (text.trim_start_matches("error: ").to_owned(), Vec::from_iter(diagnostics));
    match error.kind() {
        ErrorKind::Io => FileError::new_err(arguments),
        ErrorKind::Limit => LimitError::new_err(arguments),
        _ => InputError::new_err(arguments),
    }
}

/// Issues the warnings, and returns the other notices.
pub fn warn_of(py: Python<'_>, notices: Vec<Notice>) -> PyResult<Vec<String>> {
    let mut notes = Vec::new();
    for notice in notices {
        let warning = match notice {
            Notice::Line(text) | Notice::Detail(text) => {
                notes.push(text);
                continue;
            }
            Notice::Warning(text) | Notice::DetailedWarning(text) | Notice::Omission(text) => text,
            Notice::Placed(diagnostic) => diagnostic.to_string().replacen("error: ", "", 1),
            Notice::Wrote(_) => continue,
        };
        py.import("cmdsim._errors")?.call_method1("warn", (warning,))?;
    }
    Ok(notes)
}
