//! CSV files as spreadsheets save them: any usual separator, titles above, blank rows.

use std::borrow::Cow;

use cmdsim_sim::units::Decimal;
use cmdsim_sim::{Duration, Time};

use csv::{ReaderBuilder, StringRecord};

use super::text::unescape_formula;
use super::{Error, ErrorKind, Source};

/// How far down the header may be.
const TITLE_ROWS: usize = 30;

pub(crate) struct Table<'s> {
    source: &'s Source,
    columns: Vec<String>,
    /// Where the header starts.
    offset: usize,
    separator: u8,
}

pub(crate) struct CsvRow<'t> {
    table: &'t Table<'t>,
    cells: StringRecord,
}

impl<'s> Table<'s> {
    /// Finds the header, which is the first line that has all of `required`.
    pub fn new(source: &'s Source, required: &[&str]) -> Result<Self, Error> {
        let mut offset = 0;
        for line in source.text.split_inclusive(['\n', '\r']).take(2 * TITLE_ROWS) {
            for separator in *b",;\t|" {
                let header = reader(line, separator)
                    .into_records()
                    .next()
                    .and_then(Result::ok)
                    .unwrap_or_default();
                let columns: Vec<_> = header.iter().map(|name| name.trim().to_owned()).collect();
                let table = Self { source, columns, offset, separator };
                if required.iter().all(|name| table.column(name).is_some()) {
                    return Ok(table);
                }
            }
            offset += line.len();
        }
        Err(Error::input(format!(
            "{} has no header with the columns {}",
            source.name,
            required.join(", ")
        )))
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column == name).or_else(|| {
            self.columns
                .iter()
                .position(|column| column.replace(' ', "_").eq_ignore_ascii_case(name))
        })
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    pub fn heading(&self, column: usize) -> &str {
        &self.columns[column]
    }

    /// Without blank rows, and without repeats of the header.
    pub fn rows(&self) -> impl Iterator<Item = Result<CsvRow<'_>, Error>> {
        let mut records = reader(&self.source.text[self.offset..], self.separator).into_records();
        let header = records.next().and_then(Result::ok);
        let is_data = move |cells: &StringRecord| {
            Some(cells) != header.as_ref() && cells.iter().any(|cell| !cell.trim().is_empty())
        };
        records.filter(move |record| record.as_ref().map_or(true, &is_data)).map(|record| {
            let row = CsvRow {
                table: self,
                cells: record
                    .map_err(|error| Error::input(format!("{}: {error}", self.source.name)))?,
            };
            if row.cells.iter().skip(self.columns.len()).any(|cell| !cell.trim().is_empty()) {
                return Err(row.error(
                    "",
                    "this row has more cells than the header; put text with a separator in quotes"
                        .to_owned(),
                ));
            }
            Ok(row)
        })
    }
}

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .from_reader(text.as_bytes())
}

impl CsvRow<'_> {
    pub fn text(&self, column: Option<usize>) -> &str {
        unescape_formula(
            column.and_then(|column| self.cells.get(column)).unwrap_or_default().trim(),
        )
    }

    /// A cell's text, with a point in place of a comma that can only mark decimals.
    pub fn number(&self, column: Option<usize>) -> Cow<'_, str> {
        let cell = self.text(column);
        let is_decimal = cell.split_once(',').is_some_and(|(whole, rest)| {
            let could_mark_thousands =
                self.table.separator != b';' && whole.len() <= 3 && rest.len() == 3 && whole != "0";
            let is_digit = |c: char| c.is_ascii_digit();
            whole.ends_with(is_digit)
                && rest.starts_with(is_digit)
                && format!("{whole}.{rest}").parse::<f64>().is_ok()
                && !could_mark_thousands
        });
        if is_decimal { cell.replace(',', ".").into() } else { cell.into() }
    }

    /// Refuses a number such as `3.88E+07`, whose last digits a spreadsheet has dropped.
    pub fn refuse_rounded(&self, column: Option<usize>) -> Result<(), Error> {
        let number = self.number(column);
        let is_rounded = number.split_once(['e', 'E']).is_some_and(|(digits, exponent)| {
            let decimals = digits.split_once('.').map_or(0, |(_, decimals)| decimals.len());
            digits.parse::<f64>().is_ok()
                && exponent.parse().is_ok_and(|exponent: usize| exponent > decimals)
        });
        if !is_rounded {
            return Ok(());
        }
        let (name, cell) =
            (column.map_or("", |column| &self.table.columns[column]), self.text(column));
        Err(self.error(cell, format!("{name} is {cell:?}, which looks rounded; use the file as it was written, or save it with all its digits")))
    }

    /// A cell of nanoseconds; `None` if it is empty.
    pub fn time(&self, column: Option<usize>) -> Result<Option<Time>, Error> {
        let cell = self.text(column);
        if ["", "na", "n/a", "nan", "null", "none", "-"]
            .iter()
            .any(|empty| cell.eq_ignore_ascii_case(empty))
        {
            return Ok(None);
        }
        // Where commas mark decimals, a point may just as well mark thousands.
        let is_ambiguous = self.table.separator == b';'
            && cell
                .split_once('.')
                .is_some_and(|(whole, rest)| whole.len() <= 3 && rest.len() == 3);
        let ps = Decimal::read(&self.number(column))
            .filter(|(_, rest)| rest.is_empty() && !is_ambiguous)
            .and_then(|(ns, _)| ns.times(1_000));
        ps.map(Duration::from_ps).filter(|&time| time <= Duration::LIMIT).map(|time| Some(time.into())).ok_or_else(|| {
            let name = column.map_or("", |column| &self.table.columns[column]);
            self.error(cell, format!("{name} needs nanoseconds from 0 to 100 days, without separators or a unit, not {cell:?}"))
        })
    }

    pub fn error(&self, cell: &str, message: String) -> Error {
        let source = self.table.source;
        let start = self.table.offset
            + self.cells.position().map_or(0, |position| position.byte() as usize);
        let line = source.text[start..].trim_start_matches(['\r', '\n']);
        let at = source.text.len() - line.len()
            + line.lines().next().and_then(|line| line.find(cell)).unwrap_or(0);
        let length = if source.text[at..].starts_with(cell) { cell.len() } else { 0 };
        Error::new(ErrorKind::Input, vec![source.diagnostic(at..at + length, message)])
    }
}
