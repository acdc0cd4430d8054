//! How fast a large profiler trace is imported, from its file to a checked scenario.

use std::io::{Read, Write};
use std::path::Path;

use cmdsim::{Import, ImportOptions};
use serde_json::Value;

use crate::best_of;
use crate::memory::peak_bytes;

/// A real training step, repeated with later times and new ids.
pub fn import() {
    const COPIES: u32 = 150;
    let packed = std::fs::File::open(
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/data/pytorch/resnet18-train-item.json.gz"),
    );
    let mut text = String::new();
    flate2::read::GzDecoder::new(packed.expect("the trace ships"))
        .read_to_string(&mut text)
        .expect("it unpacks");
    let mut trace: Value = serde_json::from_str(&text).expect("it is JSON");
    let events = trace["traceEvents"].as_array_mut().expect("it has events");
    let mut large = b"{\"traceEvents\": [".to_vec();
    for _ in 0..COPIES {
        for event in events.iter_mut() {
            event["ts"] = event["ts"].as_f64().map(|ts| ts + 100_000.0).into();
            if let Some(id) = event.pointer_mut("/args/correlation") {
                *id = id.as_u64().map(|id| id + 1_000_000).into();
            }
            _ = writeln!(large, "{event},");
        }
    }
    large.extend(b"{}]}");
    let mut file = tempfile::NamedTempFile::new().expect("there is a temporary folder");
    file.write_all(&large).expect("there is room");
    let (megabytes, path) = (large.len() as f64 / 1e6, file.path().to_string_lossy());
    for (what, range) in [("all of it", ""), ("read whole, one step kept", "ProfilerStep")] {
        let (seconds, ()) = best_of(3, || load(&path, range));
        let peak = peak_bytes(&["import", &path, range])
            .map_or("not measured".to_owned(), |bytes| format!("{} MB", bytes / 1_000_000));
        println!(
            "  {megabytes:.0} MB, {what}: {:.0} MB/s, peak memory {peak}",
            megabytes / seconds
        );
    }
}

/// An empty `range` is the whole trace.
pub fn load(path: &str, range: &str) {
    let options = ImportOptions::default();
    Import::load(path, &if range.is_empty() { options } else { options.range(range) })
        .expect("it imports");
}
