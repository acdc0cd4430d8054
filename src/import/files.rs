//! From a file, or a folder of ranks, to its processes.

use std::path::Path;

use rayon::prelude::*;

use super::process::TracedProcess;
use super::recording::Recording;
use super::{GpuChoice, ImportOptions, kineto, nsight};
use crate::input::{Content, Error, Stream, count};
use crate::program::exchange::GPU_LIMIT;

/// Processes whose times are on one clock.
pub(super) type SameClock = Vec<TracedProcess>;

/// In the order of their ranks, or else of their files and devices. It notes the files of a folder that are no traces.
pub(super) fn read(
    stream: Stream,
    options: &ImportOptions,
    notes: &mut Vec<String>,
) -> Result<Vec<SameClock>, Error> {
    if stream.content() != Content::Folder {
        return read_file(stream, options);
    }
    let Stream { name: folder, files, progress, .. } = stream;
    if let (Some(GpuChoice::One(id)), [_, _, ..]) = (options.gpu, &files[..]) {
        return Err(Error::input(format!(
            "--gpu {id} picks a device of one file, and {folder} is a folder; give that rank's file"
        )));
    }
    refuse_too_many(&folder, files.len())?;
    let mut read: Vec<_> = files
        .par_iter()
        .map(|file| {
            let read = Stream::open_counted(file, progress.clone())
                .and_then(|own| read_file(own, options));
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            read.map_err(|error| {
                error.within(&format!("reading {name} as one of the folder's ranks"))
            })
        })
        .collect();
    let is_stray = |own: &Result<_, Error>| own.as_ref().is_err_and(kineto::is_other_json);
    if !read.iter().all(is_stray) {
        let strays = files.iter().zip(&read).filter(|(_, own)| is_stray(own));
        notes.extend(
            strays.map(|(file, _)| format!("skipped {}, which is no trace", file.display())),
        );
        read.retain(|own| !is_stray(own));
    }
    let read = read.into_iter().collect::<Result<Vec<_>, _>>();
    let mut clocks: Vec<_> = read?.into_iter().flatten().collect();
    let rank = |own: &SameClock| own[0].recording.distributed.map(|info| info.rank);
    if clocks.iter().all(|own| rank(own).is_some()) {
        clocks.sort_by_key(rank);
        if let Some([a, b]) = clocks.windows(2).find(|pair| rank(&pair[0]) == rank(&pair[1])) {
            return Err(Error::input(format!(
                "{} and {} are both traces of rank {}; keep one trace of each rank in the folder, all of the same steps",
                a[0].file,
                b[0].file,
                rank(a).unwrap_or_default()
            )));
        }
    }
    Ok(clocks)
}

pub(super) fn refuse_too_many(name: &str, gpus: usize) -> Result<(), Error> {
    if gpus <= GPU_LIMIT as usize {
        return Ok(());
    }
    let limit = count(GPU_LIMIT, "GPU");
    Err(Error::limit(format!("{name} is over the limit of {limit}; give fewer ranks")))
}

fn read_file(stream: Stream, options: &ImportOptions) -> Result<Vec<SameClock>, Error> {
    let (file, content) = (stream.name.clone(), stream.content());
    let recording = read_recording(stream)?;
    let parts = match (options.gpu, &options.process) {
        (Some(GpuChoice::All), None) => recording.split(),
        _ => vec![recording],
    };
    let read: Vec<_> = match <[_; 1]>::try_from(parts) {
        Ok([only]) => vec![TracedProcess::new(only, &file, options)],
        Err(parts) => {
            parts.into_par_iter().map(|own| TracedProcess::new(own, &file, options)).collect()
        }
    };
    let mut processes = read.into_iter().collect::<Result<Vec<_>, _>>()?;
    processes.sort_by_cached_key(|own| {
        (own.devices[0], own.recording.process_name(own.program.commands[0].activity.process))
    });
    // A JSON file with several processes was merged, perhaps from several machines.
    Ok(match content {
        Content::Sqlite => vec![processes],
        _ => processes.into_iter().map(|own| vec![own]).collect(),
    })
}

fn read_recording(stream: Stream) -> Result<Recording, Error> {
    let file = stream.name.clone();
    match stream.content() {
        Content::Json => kineto::read(stream, || {
            Path::new(&file).is_file().then(|| Stream::open(Path::new(&file)).ok()).flatten()
        }),
        Content::Sqlite => nsight::read(stream),
        Content::NsysReport => Err(Error::input(format!(
            "{file} is an Nsight Systems report; first run `nsys export --type sqlite {file}`"
        ))),
        Content::Ron | Content::Csv | Content::Program | Content::Folder => {
            Err(Error::input(format!(
                "{file} is not a profiler trace; give PyTorch's .json or .json.gz, or Nsight Systems' .sqlite"
            )))
        }
    }
}
