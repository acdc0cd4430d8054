//! An input file as a stream: decompressed if need be, and told apart by its content.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use flate2::bufread::MultiGzDecoder;

use super::text::decode;
use super::{Error, Source};

/// The largest scenario, device or CSV file, in bytes after decompression.
const TEXT_LIMIT: u64 = 1 << 30;
/// How much of the start is kept to tell the format from.
const HEAD: u64 = 4096;
const GZIP: [u8; 2] = [0x1f, 0x8b];

/// What a file holds, going by its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    /// Or anything else, for the RON parser to complain of.
    Ron,
    Csv,
    Json,
    Sqlite,
    NsysReport,
}

pub(crate) struct Stream {
    pub name: String,
    /// Bytes as stored, or 0 if that is unknown.
    pub size: u64,
    /// How many of those have been read.
    pub progress: Arc<AtomicU64>,
    pub head: Vec<u8>,
    rest: Box<dyn Read + Send>,
}

struct Counted<R>(R, Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&bytes| _ = self.1.fetch_add(bytes as u64, Ordering::Relaxed))
    }
}

impl Stream {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let name = path.display().to_string();
        let file = File::open(path).map_err(|error| Error::reading(&name, &error))?;
        let size = file.metadata().map_or(0, |metadata| metadata.len());
        Self::new(name, file, size)
    }

    pub fn new(name: String, reader: impl Read + Send + 'static, size: u64) -> Result<Self, Error> {
        let progress = Arc::new(AtomicU64::new(0));
        let mut stored = BufReader::with_capacity(1 << 16, Counted(reader, progress.clone()));
        let is_gzip =
            stored.fill_buf().map_err(|error| Error::reading(&name, &error))?.starts_with(&GZIP);
        let mut rest: Box<dyn Read + Send> =
            if is_gzip { Box::new(MultiGzDecoder::new(stored)) } else { Box::new(stored) };
        let mut head = Vec::new();
        // A fault after some content is met again, and judged, by whatever reads on.
        match rest.by_ref().take(HEAD).read_to_end(&mut head) {
            Err(error) if head.is_empty() => Err(Error::reading(&name, &error)),
            _ => Ok(Self { name, size, progress, head, rest }),
        }
    }

    pub fn content(&self) -> Content {
        let (text, ..) = encoding_rs::UTF_8.decode(&self.head);
        let lowered = text.to_lowercase();
        match text.trim_start().chars().next() {
            _ if self.head.starts_with(b"SQLite format 3\0") => Content::Sqlite,
            _ if text.starts_with("NVIDIA Tegra Profiler")
                || self.name.ends_with(".nsys-rep")
                || self.name.ends_with(".qdrep") =>
            {
                Content::NsysReport
            }
            Some('{' | '[') => Content::Json,
            _ if text.contains("Scenario(") || text.contains("host:") => Content::Ron,
            _ if self.name.to_lowercase().ends_with(".json") => Content::Json,
            _ if lowered.contains("_ns") || self.name.to_lowercase().ends_with(".csv") => {
                Content::Csv
            }
            _ => Content::Ron,
        }
    }

    pub fn into_reader(self) -> impl Read + Send {
        Cursor::new(self.head).chain(self.rest)
    }

    pub fn into_source(self) -> Result<Source, Error> {
        let (name, size) = (self.name.clone(), self.size);
        let mut bytes = Vec::new();
        if size <= TEXT_LIMIT {
            _ = bytes.try_reserve_exact(size as usize);
            let mut limited = self.into_reader().take(TEXT_LIMIT + 1);
            limited.read_to_end(&mut bytes).map_err(|error| Error::reading(&name, &error))?;
        }
        if size.max(bytes.len() as u64) > TEXT_LIMIT {
            return Err(Error::limit(format!(
                "{name} is over the limit of 1 GiB; write repeated commands as a Repeat"
            )));
        }
        Ok(Source { text: decode(&name, bytes)?, name })
    }
}
