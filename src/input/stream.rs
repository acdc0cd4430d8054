//! An input file as a stream: decompressed if need be, and told apart by its content.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};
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

const SOURCE_ENDINGS: [&str; 5] = [".c", ".cpp", ".cu", ".cl", ".py"];

/// What a file holds, going by its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    /// RON, or anything unrecognised, which the RON parser then reports.
    Ron,
    Csv,
    Json,
    Sqlite,
    NsysReport,
    /// An executable or its source, which has yet to be recorded.
    Program,
    /// Of traces.
    Folder,
}

pub(crate) struct Stream {
    pub name: String,
    /// Bytes as stored, or 0 if that is unknown.
    pub size: u64,
    /// How many of those have been read.
    pub progress: Arc<AtomicU64>,
    /// The file, if it holds these very bytes and can be opened again.
    pub plain_file: Option<PathBuf>,
    /// The traces in it, if it is a folder.
    pub files: Vec<PathBuf>,
    head: Vec<u8>,
    rest: Box<dyn Read + Send>,
}

struct Counted<R>(R, Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        crate::interrupt::check();
        self.0.read(buffer).inspect(|&bytes| _ = self.1.fetch_add(bytes as u64, Ordering::Relaxed))
    }
}

/// Gives the same fault at every read once it has met one. flate2 gives a wrong checksum only once, and then
/// an ordinary end of file.
struct Unpacked<R> {
    decoder: MultiGzDecoder<R>,
    fault: Option<(io::ErrorKind, String)>,
}

impl<R: BufRead> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (kind, cause) = match &self.fault {
            Some(fault) => fault,
            None => match self.decoder.read(buffer) {
                Err(error) if error.kind() != io::ErrorKind::Interrupted => {
                    self.fault.insert((error.kind(), error.to_string()))
                }
                result => return result,
            },
        };
        let cause = match kind {
            io::ErrorKind::UnexpectedEof => "it is truncated; copy or download it again".to_owned(),
            io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => {
                format!("it is damaged ({cause}); copy or download it again")
            }
            _ => cause.clone(),
        };
        Err(io::Error::new(*kind, cause))
    }
}

/// A format that is often given by mistake, and what to do instead.
fn foreign(name: &str, head: &[u8]) -> Option<(&'static str, &'static str)> {
    const UNPACK: &str = "unpack it first, since only gzip is read as it is";
    const TORCH: &str = "record with torch.profiler, and give its export_chrome_trace()";
    let holds = |part: &[u8]| head.windows(part.len()).any(|window| window == part);
    Some(match head {
        [b'P', b'K', 3, 4, ..] => {
            ("a zip archive or a workbook", "unpack it first, or save the sheet as CSV")
        }
        [0xfd, b'7', b'z', b'X', b'Z', ..] => ("compressed with xz", UNPACK),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => ("compressed with zstd", UNPACK),
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => ("compressed with bzip2", UNPACK),
        [0x1f, 0x8b, ..] => ("gzipped twice", "unpack it once"),
        [0x89, b'P', b'N', b'G', ..]
        | [b'%', b'P', b'D', b'F', ..]
        | [b'<', b's', b'v', b'g', ..] => ("a picture", "give the scenario or trace itself"),
        [b'{', b'\\', b'r', b't', b'f', ..] => ("rich text", "save it as plain text"),
        [b'{', ..] if holds(b"\"rocprofiler-sdk-tool\"") => {
            ("rocprofv3's JSON, which is not read", TORCH)
        }
        _ if name.trim_end_matches(".gz").ends_with(".xplane.pb")
            || head.starts_with(b"\n")
                && head.contains(&0x12)
                && (holds(b"/device:") || holds(b"/host:")) =>
        {
            (
                "an XPlane profile from JAX or TensorFlow, which is not read",
                "record with `nsys profile -t cuda,nvtx`, and give its `nsys export --type sqlite`",
            )
        }
        _ if head.starts_with(b"version https://git-lfs") => {
            ("a Git LFS pointer", "fetch the file with `git lfs pull`")
        }
        _ if head.get(257..263).is_some_and(|magic| matches!(magic, b"ustar\0" | b"ustar "))
            && head.contains(&0) =>
        {
            ("a tar archive", UNPACK)
        }
        _ => return None,
    })
}

impl Stream {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::open_counted(path, Arc::default())
    }

    /// A file, or a folder of traces.
    #[cfg(feature = "import")]
    pub fn open_file_or_folder(path: &Path) -> Result<Self, Error> {
        if !path.is_dir() {
            return Self::open(path);
        }
        let files = super::folder::traces_in(path)?;
        Ok(Self {
            name: path.display().to_string(),
            size: files.iter().filter_map(|file| Some(file.metadata().ok()?.len())).sum(),
            progress: Arc::default(),
            plain_file: None,
            files,
            head: Vec::new(),
            rest: Box::new(io::empty()),
        })
    }

    /// What is read of it adds to `progress`.
    pub fn open_counted(path: &Path, progress: Arc<AtomicU64>) -> Result<Self, Error> {
        let name = path.display().to_string();
        let file = File::open(path).map_err(|error| Error::reading(&name, &error))?;
        let size = file.metadata().map_or(0, |metadata| metadata.len());
        Self::start(name, file, size, path.is_file().then_some(path), progress)
    }

    pub fn new(name: String, reader: impl Read + Send + 'static, size: u64) -> Result<Self, Error> {
        Self::start(name, reader, size, None, Arc::default())
    }

    fn start(
        name: String,
        reader: impl Read + Send + 'static,
        size: u64,
        file: Option<&Path>,
        progress: Arc<AtomicU64>,
    ) -> Result<Self, Error> {
        let mut stored = BufReader::with_capacity(1 << 16, Counted(reader, progress.clone()));
        let is_gzip =
            stored.fill_buf().map_err(|error| Error::reading(&name, &error))?.starts_with(&GZIP);
        let mut rest: Box<dyn Read + Send> = if is_gzip {
            Box::new(Unpacked { decoder: MultiGzDecoder::new(stored), fault: None })
        } else {
            Box::new(stored)
        };
        let (mut head, plain_file) = (Vec::new(), file.filter(|_| !is_gzip).map(Path::to_owned));
        // A truncation after some content is met again, and judged, by whatever reads on.
        match rest.by_ref().take(HEAD).read_to_end(&mut head) {
            Err(error) if head.is_empty() || error.kind() != io::ErrorKind::UnexpectedEof => {
                Err(Error::reading(&name, &error))
            }
            Ok(0) => Err(Error::input(format!("{name} is empty"))),
            _ => match foreign(&name, &head) {
                Some((format, advice)) => {
                    Err(Error::input(format!("{name} is {format}; {advice}")))
                }
                None => {
                    Ok(Self { name, size, progress, plain_file, files: Vec::new(), head, rest })
                }
            },
        }
    }

    pub fn content(&self) -> Content {
        let (text, ..) = encoding_rs::UTF_8.decode(&self.head);
        let (text, name) = (text.trim_start(), self.name.to_lowercase());
        let has_ending = |ending| name.trim_end_matches(".gz").ends_with(ending);
        let begins = |starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
        if !self.files.is_empty() {
            Content::Folder
        } else if self.head.starts_with(b"SQLite format 3\0") {
            Content::Sqlite
        } else if begins(&["NVIDIA Tegra Profiler"])
            || has_ending(".nsys-rep")
            || has_ending(".qdrep")
        {
            Content::NsysReport
        } else if self.head.starts_with(b"\x7fELF")
            || SOURCE_ENDINGS.into_iter().any(has_ending) && !begins(&["Scenario("])
        {
            Content::Program
        } else if begins(&["{", "["]) {
            Content::Json
        } else if begins(&["Scenario(", "(", "//", "/*", "#!["]) || has_ending(".ron") {
            Content::Ron
        } else if has_ending(".json") {
            Content::Json
        } else if has_ending(".csv") || text.to_lowercase().contains("_ns") {
            Content::Csv
        } else {
            Content::Ron
        }
    }

    pub fn into_reader(self) -> impl Read + Send {
        Cursor::new(self.head).chain(self.rest)
    }

    pub fn into_source(self) -> Result<Source, Error> {
        let (name, size) = (self.name.clone(), self.size);
        if !self.files.is_empty() {
            return Err(Error::input(format!("{name} is a folder; give a file")));
        }
        if matches!(self.content(), Content::Program) {
            return Err(Error::input(format!(
                "{name} is a program, not a scenario or a trace; record an OpenCL one with `cmdsim record -o app.ron -- ./app`, \
                 or profile a CUDA one with torch.profiler or Nsight Systems"
            )));
        }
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
