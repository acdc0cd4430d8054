//! A table as typed columns, whose cells are worked out when they are read. CSV and Arrow are both made from it.

use std::borrow::Cow;
use std::io::{self, Write};

use cmdsim_sim::Duration;
use serde::{Serialize, Serializer};

use crate::input::escape_formula;
use crate::report::Ns;

/// From a row's position to its cell, if that is not empty.
pub type CellOf<'a, T> = Box<dyn Fn(usize) -> Option<T> + Send + Sync + 'a>;

/// A column's type, and how to get its cells.
#[allow(missing_docs, reason = "each is named after its type")]
pub enum Cells<'a> {
    Text(CellOf<'a, Cow<'a, str>>),
    Integer(CellOf<'a, i64>),
    Unsigned(CellOf<'a, u64>),
    /// In nanoseconds.
    Time(CellOf<'a, Duration>),
    Number(CellOf<'a, f64>),
    Flag(CellOf<'a, bool>),
}

macro_rules! constructors {
    ($($name:ident: $variant:ident($type:ty),)*) => {
        impl<'a> Cells<'a> {$(
            #[doc = concat!("A column of `", stringify!($variant), "` cells.")]
            pub fn $name(cell: impl Fn(usize) -> Option<$type> + Send + Sync + 'a) -> Self {
                Self::$variant(Box::new(cell))
            }
        )*}
    };
}

constructors! {
    text: Text(Cow<'a, str>),
    integer: Integer(i64),
    unsigned: Unsigned(u64),
    time: Time(Duration),
    number: Number(f64),
    flag: Flag(bool),
}

/// A whole table.
pub struct Columns<'a> {
    /// How many there are.
    pub rows: usize,
    /// Each under its heading.
    pub all: Vec<(String, Cells<'a>)>,
}

struct CsvCell<'c, 'a>(&'c Cells<'a>, usize);

impl Serialize for CsvCell<'_, '_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(cells, row) = *self;
        match cells {
            Cells::Text(cell) => cell(row).as_deref().map(escape_formula).serialize(serializer),
            Cells::Integer(cell) => cell(row).serialize(serializer),
            Cells::Unsigned(cell) => cell(row).serialize(serializer),
            Cells::Time(cell) => cell(row).map(Ns).serialize(serializer),
            Cells::Number(cell) => cell(row).serialize(serializer),
            Cells::Flag(cell) => cell(row).serialize(serializer),
        }
    }
}

impl<'a> Columns<'a> {
    /// Of so many rows.
    pub fn new(rows: usize, all: impl IntoIterator<Item = (impl Into<String>, Cells<'a>)>) -> Self {
        Self { rows, all: all.into_iter().map(|(name, cells)| (name.into(), cells)).collect() }
    }

    pub(crate) fn write_csv(&self, out: impl Write) -> io::Result<()> {
        let mut csv = csv::WriterBuilder::new().has_headers(false).from_writer(out);
        csv.write_record(self.all.iter().map(|(name, _)| name))?;
        let mut record = Vec::new();
        for row in 0..self.rows {
            record.clear();
            record.extend(self.all.iter().map(|(_, cells)| CsvCell(cells, row)));
            csv.serialize(&record)?;
        }
        csv.flush()
    }
}
