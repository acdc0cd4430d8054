//! Writes the process's log through a window that moves along the file, so that memory stays bounded.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{LazyLock, Mutex, OnceLock};
use std::time::Instant;

use super::lock;
use super::system::{Mapping, pthread_atfork};
use crate::log::{self, ApiCall, Entry, Header, HostTime, Serial, Stop};
use crate::wire::Wire;

/// A multiple of every size of page.
const WINDOW: usize = 1 << 18;
/// A program may also make other calls without end.
const MOST_ENTRIES_A_COMMAND: u64 = 32;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);
static IS_STOPPED: AtomicBool = AtomicBool::new(false);
static IS_FORKED: AtomicBool = AtomicBool::new(false);
static HEADER: OnceLock<&Header> = OnceLock::new();
/// Opened by the first entry, so that a child that is forked before then has a log of its own.
static JOURNAL: LazyLock<Option<Mutex<Journal>>> =
    LazyLock::new(|| Journal::open().map(Mutex::new));

struct Journal {
    path: PathBuf,
    window: Mapping,
    /// Of the file, header and all.
    length: u64,
    entries: u64,
    commands: u64,
    most_commands: u64,
    buffer: Vec<u8>,
}

pub(super) fn now() -> HostTime {
    HostTime(START.elapsed().as_nanos() as u64)
}

pub(super) fn is_forked() -> bool {
    IS_FORKED.load(Relaxed)
}

pub(super) fn is_open() -> bool {
    if let Some(header) = HEADER.get().filter(|_| is_forked()) {
        header.has_forked_user.store(1, Relaxed);
    }
    !IS_STOPPED.load(Relaxed) && !is_forked()
}

pub(super) fn stop(why: Stop) {
    if let Some(header) = HEADER.get().filter(|_| !IS_STOPPED.swap(true, Relaxed)) {
        header.stop.store(why as u64, Relaxed);
    }
}

pub(super) fn note_life() {
    HEADER.get().inspect(|header| header.alive_ns.store(now().0, Relaxed));
}

/// After the limit, only what becomes of earlier calls is still written.
pub(super) fn append(entry: &Entry) -> Option<Serial> {
    let mut journal = lock(JOURNAL.as_ref()?);
    let is_command = matches!(entry, Entry::Call { call: ApiCall::Enqueue { .. }, .. });
    journal.commands += u64::from(is_command);
    let most_entries = journal.most_commands.max(1 << 16).saturating_mul(MOST_ENTRIES_A_COMMAND);
    let is_past_limit = journal.commands > journal.most_commands || journal.entries > most_entries;
    if is_past_limit && !matches!(entry, Entry::Progress { .. }) {
        stop(Stop::Limit);
        return None;
    }
    journal.write(entry)
}

extern "C" fn note_fork() {
    IS_FORKED.store(true, Relaxed);
}

/// The file is opened anew each time, since programs close descriptors that they do not know. It is written before
/// it is mapped, since a full disk would else kill the program.
fn window_at(path: &Path, offset: u64) -> Option<Mapping> {
    let file = File::options().read(true).write(true).open(path).ok()?;
    file.write_all_at(&vec![0; WINDOW], offset).ok()?;
    Mapping::new(&file, offset, WINDOW)
}

impl Journal {
    fn open() -> Option<Self> {
        // One process may run several programs in turn.
        const MOST_PROGRAMS: u32 = 1_000;
        let (folder, id) = (PathBuf::from(std::env::var_os(log::FOLDER)?), std::process::id());
        let mut paths = (0..MOST_PROGRAMS).map(|number| folder.join(format!("{id}.{number}.log")));
        let (file, path) = paths.find_map(|path| Some((File::create_new(&path).ok()?, path)))?;
        let window = window_at(&path, 0)?;
        // SAFETY: a header is only integers, and the window is written only after it.
        let header = unsafe { Mapping::new(&file, 0, size_of::<Header>())?.leak() };
        HEADER.set(header).ok()?;
        pthread_atfork(None, None, Some(note_fork));
        let mut journal = Self {
            path,
            window,
            length: size_of::<Header>() as u64,
            entries: 0,
            commands: 0,
            most_commands: std::env::var(log::MOST_COMMANDS).ok()?.parse().ok()?,
            buffer: Vec::new(),
        };
        let name = std::env::args_os().next().unwrap_or_default().to_string_lossy().into_owned();
        journal.write(&Entry::Process { name }).map(|_| journal)
    }

    fn write(&mut self, entry: &Entry) -> Option<Serial> {
        let header = HEADER.get().filter(|own| own.stop.load(Relaxed) != Stop::DiskFull as u64)?;
        self.buffer.clear();
        entry.put(&mut self.buffer);
        let (mut rest, mut length) = (&self.buffer[..], self.length);
        while !rest.is_empty() {
            let used = length as usize % WINDOW;
            if used == 0 {
                let Some(next) = window_at(&self.path, length) else {
                    header.stop.store(Stop::DiskFull as u64, Relaxed);
                    IS_STOPPED.store(true, Relaxed);
                    return None;
                };
                self.window = next;
            }
            let part = rest.split_off(..rest.len().min(WINDOW - used))?;
            self.window.bytes()[used..][..part.len()].copy_from_slice(part);
            length += part.len() as u64;
        }
        (self.length, self.entries) = (length, self.entries + 1);
        header.length.store(length - size_of::<Header>() as u64, Release);
        Some(Serial(self.entries - 1))
    }
}
