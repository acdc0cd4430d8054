//! How fast a large profiler trace is imported, from its file to a checked scenario.

use std::io::{Read, Write};
use std::path::Path;

use cmdsim::{Import, ImportOptions};
use serde_json::Value;

use crate::best_of;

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
    let (seconds, _) = best_of(3, || {
        Import::load(file.path(), &ImportOptions::default()).map(drop).expect("it imports")
    });
    println!(
        "  {:.0} MB at {:.0} MB/s",
        large.len() as f64 / 1e6,
        large.len() as f64 / 1e6 / seconds
    );
}
