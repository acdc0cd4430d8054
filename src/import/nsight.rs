//! Nsight Systems SQLite exports, whose tables and columns come and go between versions.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use cmdsim_models::Grid;
use foldhash::HashMap;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, Row};
use tempfile::NamedTempFile;

use super::json::SIZE_LIMIT;
use super::notes::Note;
use super::properties::GpuProperties;
use super::recording::{
    Correlation, GpuActivity, HostInterval, HostThread, Nanos, Process, RecordedCall, Recording,
    StreamId, SyncRecord, launch_shape,
};
use crate::input::{self, Error, ErrorKind};
use crate::program::command::CommandKind;
use crate::program::range::RangeKind;

/// How Nsight writes "none".
const NONE: i64 = u32::MAX as i64;

/// SQLite reads only files, so any other stream is copied to one. Opened as immutable, a file and
/// its folder are never touched.
pub(super) fn read(stream: input::Stream) -> Result<Recording, Error> {
    let name = stream.name.clone();
    let (path, copy) = match stream.plain_file.as_ref().and_then(|path| path.to_str()) {
        Some(path) => (path.to_owned(), None),
        None => {
            let copy = unpack(stream)?;
            (copy.path().to_string_lossy().into_owned(), Some(copy))
        }
    };
    if holds_a_second_database(&path).unwrap_or(false) {
        return Err(Error::input(format!(
            "{name} holds more than one export; give each as a file of its own"
        )));
    }
    let read = || {
        let escaped =
            path.replace('%', "%25").replace('?', "%3f").replace('#', "%23").replace('/', "%2f");
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let database = Connection::open_with_flags(format!("file:{escaped}?immutable=1"), flags)?;
        // An open file needs no name on Unix, and without one an interrupt leaves nothing behind.
        let _kept = copy.filter(|_| !cfg!(unix));
        let mut recording = Recording::default();
        let export = Export::new(&database)?;
        let is_rocpd = "SELECT 1 FROM sqlite_master WHERE name LIKE 'rocpd%'";
        if database.prepare(is_rocpd)?.exists([])? {
            return Ok(None);
        }
        export.gpus(&mut recording)?;
        export.activities(&mut recording)?;
        export.host(&mut recording)?;
        export.syncs(&mut recording)?;
        Ok(Some(recording))
    };
    let recording = read().map_err(|error: rusqlite::Error| {
        Error::input(format!("{name} is damaged or truncated ({error}); export it again with `nsys export --type sqlite`"))
    })?;
    recording.ok_or_else(|| Error::input(format!("{name} is a rocpd database from rocprofv3 or rocmProfileData, which is not read; record with torch.profiler, and give its export_chrome_trace()")))
}

/// SQLite ignores whatever follows the pages that the header counts.
fn holds_a_second_database(path: &str) -> io::Result<bool> {
    let (mut file, mut header, mut after) = (File::open(path)?, [0; 32], [0; 16]);
    file.read_exact(&mut header)?;
    // A page of 65,536 bytes is written as 1.
    let page_size = u32::from_le_bytes([0, header[16], header[17] & 1, 0]);
    let pages = u32::from_be_bytes([header[28], header[29], header[30], header[31]]);
    file.seek(SeekFrom::Start(u64::from(page_size) * u64::from(pages.max(1))))?;
    file.read_exact(&mut after).map(|()| header.starts_with(&after))
}

fn unpack(stream: input::Stream) -> Result<NamedTempFile, Error> {
    let name = stream.name.clone();
    let failed = |error: io::Error| match error.kind() {
        io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => {
            Error::reading(&name, &error)
        }
        _ => Error::of(
            ErrorKind::Io,
            format!(
                "cannot unpack {name} into {}: {error}; make room there, or set TMPDIR",
                std::env::temp_dir().display()
            ),
        ),
    };
    let mut copy = NamedTempFile::new().map_err(failed)?;
    if io::copy(&mut stream.into_reader().take(SIZE_LIMIT + 1), &mut copy).map_err(failed)?
        > SIZE_LIMIT
    {
        return Err(Error::limit(format!(
            "{name} is over the limit of 16 GiB unpacked; record a shorter run"
        )));
    }
    Ok(copy)
}

struct Export<'d> {
    database: &'d Connection,
    strings: HashMap<i64, String>,
}

fn number(row: &Row<'_>, column: &str) -> Option<i64> {
    row.get(column).ok()
}

fn id(row: &Row<'_>, column: &str) -> Option<i64> {
    number(row, column).filter(|&id| id != NONE && id >= 0)
}

fn times(row: &Row<'_>) -> Option<(Nanos, Nanos)> {
    let is_sane = |&(start, end): &(Nanos, Nanos)| {
        -Nanos::MAX / 4 < start && start <= end && end < Nanos::MAX / 4
    };
    number(row, "start").zip(number(row, "end")).filter(is_sane)
}

/// Correlation ids repeat between processes.
fn owner(row: &Row<'_>) -> HostThread {
    let global = number(row, "globalTid").or(number(row, "globalPid")).unwrap_or(0);
    HostThread(Process(global >> 24), global & 0xff_ffff)
}

fn correlation(row: &Row<'_>) -> Option<Correlation> {
    id(row, "correlationId").map(|id| Correlation(owner(row).0, id))
}

fn text(row: &Row<'_>, column: &str) -> Option<String> {
    row.get_ref(column).ok().and_then(|value| {
        if let ValueRef::Text(bytes) = value {
            Some(String::from_utf8_lossy(bytes).into())
        } else {
            None
        }
    })
}

impl<'d> Export<'d> {
    fn new(database: &'d Connection) -> rusqlite::Result<Self> {
        let mut strings = HashMap::default();
        let export = Self { database, strings: HashMap::default() };
        export.each("StringIds", |row| {
            strings.insert(number(row, "id")?, text(row, "value")?);
            Some(())
        })?;
        Ok(Self { strings, ..export })
    }

    /// Passes each row of a table, if it exists, and returns how many could not be read.
    fn each(
        &self,
        table: &str,
        mut take: impl FnMut(&Row<'_>) -> Option<()>,
    ) -> rusqlite::Result<usize> {
        // Only real tables: a view in a crafted file could run for ever.
        if !self
            .database
            .prepare("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?1")?
            .exists([table])?
        {
            return Ok(0);
        }
        let mut statement = self.database.prepare(&format!("SELECT * FROM {table}"))?;
        statement.query_map([], |row| Ok(usize::from(take(row).is_none())))?.sum()
    }

    fn string(&self, row: &Row<'_>, column: &str) -> Option<&str> {
        self.strings.get(&number(row, column)?).map(String::as_str)
    }

    fn gpus(&self, recording: &mut Recording) -> rusqlite::Result<usize> {
        self.each("TARGET_INFO_GPU", |row| {
            let figure = |column| number(row, column).and_then(|figure| u32::try_from(figure).ok());
            let gpu = GpuProperties {
                id: id(row, "cuDevice").or(id(row, "id"))?,
                name: text(row, "name")?,
                compute_major: figure("computeMajor").unwrap_or(0),
                compute_minor: figure("computeMinor").unwrap_or(0),
                num_sms: figure("smCount"),
                warp_size: figure("threadsPerWarp"),
                max_threads_per_multiprocessor: figure("maxWarpsPerSm")
                    .zip(figure("threadsPerWarp"))
                    .and_then(|(warps, warp)| warps.checked_mul(warp)),
                regs_per_multiprocessor: figure("maxRegistersPerSm"),
                shared_mem_per_multiprocessor: figure("maxShmemPerSm"),
                shared_mem_per_block: None,
            };
            recording.gpus.insert(gpu.id, gpu);
            Some(())
        })
    }

    fn activities(&self, recording: &mut Recording) -> rusqlite::Result<()> {
        for (table, kind) in [
            ("KERNEL", CommandKind::Kernel),
            ("MEMCPY", CommandKind::Copy),
            ("MEMSET", CommandKind::Fill),
            ("GRAPH_TRACE", CommandKind::Kernel),
        ] {
            let skipped = self.each(&format!("CUPTI_ACTIVITY_KIND_{table}"), |row| {
                let (start, end) = times(row)?;
                // Memory kind 0 is pageable.
                let host =
                    |column| if number(row, column) == Some(0) { "Pageable" } else { "Pinned" };
                let (kind, name) = match (table, number(row, "copyKind")) {
                    ("KERNEL", _) => (
                        kind,
                        self.string(row, "demangledName")
                            .or(self.string(row, "shortName"))
                            .unwrap_or("kernel")
                            .to_owned(),
                    ),
                    ("GRAPH_TRACE", _) => (kind, "CUDA graph".to_owned()),
                    ("MEMSET", _) => (kind, "Memset (Device)".to_owned()),
                    (_, Some(1 | 3 | 11)) => {
                        (CommandKind::Write, format!("Memcpy HtoD ({} -> Device)", host("srcKind")))
                    }
                    (_, Some(2 | 4 | 12)) => {
                        (CommandKind::Read, format!("Memcpy DtoH (Device -> {})", host("dstKind")))
                    }
                    (_, Some(10)) => (kind, "Memcpy PtoP (Device -> Device)".to_owned()),
                    _ => (kind, "Memcpy DtoD (Device -> Device)".to_owned()),
                };
                let (device, stream) =
                    (id(row, "deviceId").unwrap_or(0), StreamId(number(row, "streamId")?));
                let (name, process, correlation) =
                    (recording.intern(&name), owner(row).0, correlation(row));
                recording.activities.push(GpuActivity {
                    device,
                    correlation,
                    bytes: row.get::<_, i64>("bytes").ok().and_then(|bytes| bytes.try_into().ok()),
                    grid: (table == "KERNEL").then(|| shape(row)).flatten(),
                    is_opaque: table == "GRAPH_TRACE",
                    ..GpuActivity::new(kind, name, (start, end), process, stream)
                });
                Some(())
            })?;
            recording.notes.add(Note::Malformed, skipped);
        }
        Ok(())
    }

    fn host(&self, recording: &mut Recording) -> rusqlite::Result<()> {
        for table in ["CUPTI_ACTIVITY_KIND_RUNTIME", "CUPTI_ACTIVITY_KIND_DRIVER"] {
            let skipped = self.each(table, |row| {
                let ((start, end), name) =
                    (times(row)?, self.string(row, "nameId").unwrap_or("call"));
                let is_version = |suffix: &str| suffix.bytes().all(|byte| byte.is_ascii_digit());
                let name = recording.intern(
                    name.rsplit_once("_v")
                        .filter(|(_, suffix)| is_version(suffix))
                        .map_or(name, |(name, _)| name),
                );
                recording.calls.push(RecordedCall {
                    span: HostInterval { name, thread: owner(row), start, end },
                    correlation: correlation(row),
                    operator: None,
                });
                Some(())
            })?;
            recording.notes.add(Note::Malformed, skipped);
        }
        // A mark has no end, and is no range.
        self.each("NVTX_EVENTS", |row| {
            let ((start, end), name) = (
                times(row)?,
                text(row, "text").or_else(|| self.string(row, "textId").map(str::to_owned))?,
            );
            // PyTorch appends ", op_id = 7" and the like.
            let operator = name
                .split_once(", ")
                .filter(|(_, rest)| rest.contains(" = "))
                .map(|(name, _)| name);
            let name = operator.unwrap_or(&name);
            let is_operator =
                name.starts_with("aten::") || operator.is_some() && name.contains("Backward");
            let span =
                HostInterval { name: recording.intern(name), thread: owner(row), start, end };
            recording.spans.push((
                span,
                if is_operator { RangeKind::Operator } else { RangeKind::Annotation },
            ));
            recording.ranges.push(span);
            Some(())
        })?;
        Ok(())
    }

    /// `syncType` is not trusted: it has meant different things. The call's name decides.
    fn syncs(&self, recording: &mut Recording) -> rusqlite::Result<()> {
        // Event ids are reused, so a wait means the latest record before it.
        let mut records = std::collections::BTreeMap::new();
        self.each("CUPTI_ACTIVITY_KIND_CUDA_EVENT", |row| {
            records.insert(
                (owner(row).0, id(row, "eventId")?, correlation(row)?),
                StreamId(id(row, "streamId")?),
            );
            Some(())
        })?;
        self.each("CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", |row| {
            let (call, process) = (correlation(row)?, owner(row).0);
            let earlier = id(row, "eventId").and_then(|event| {
                records
                    .range((process, event, Correlation(process, 0))..(process, event, call))
                    .next_back()
            });
            let source = earlier.map(|(&(.., record), &stream)| (stream, record));
            recording
                .syncs
                .insert(call, SyncRecord { stream: id(row, "streamId").map(StreamId), source });
            Some(())
        })?;
        Ok(())
    }
}

fn shape(row: &Row<'_>) -> Option<Grid> {
    let size = |sides: [&str; 3]| {
        sides.into_iter().try_fold(1i64, |size, side| size.checked_mul(number(row, side)?))
    };
    let memory = ["staticSharedMemory", "dynamicSharedMemory"]
        .map(|column| number(row, column).unwrap_or(0));
    let sizes = [["gridX", "gridY", "gridZ"], ["blockX", "blockY", "blockZ"]].map(size);
    launch_shape(sizes, number(row, "registersPerThread"), memory[0].checked_add(memory[1]))
}
