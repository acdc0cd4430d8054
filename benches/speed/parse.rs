//! A flat file from text to summary, against `ron` only parsing it.

use ron::extensions::Extensions;
use serde::Deserialize;

use crate::{best_of, pipeline};

#[derive(Deserialize)]
#[allow(dead_code, reason = "it is only parsed")]
struct Scenario<'t> {
    #[serde(borrow)]
    queues: Vec<Queue<'t>>,
    host: Vec<Step<'t>>,
}

#[derive(Deserialize)]
#[allow(dead_code, reason = "it is only parsed")]
struct Queue<'t> {
    name: &'t str,
    count: u32,
}

#[derive(Deserialize)]
#[allow(dead_code, reason = "it is only parsed")]
enum Step<'t> {
    Kernel { name: &'t str, queue: &'t str, time: &'t str, share: f64, after: Option<Vec<&'t str>> },
    Write { name: &'t str, queue: &'t str, time: &'t str, after: Option<Vec<&'t str>> },
}

pub fn compare() {
    let text = pipeline::text();
    let options = ron::Options::default().with_default_extension(Extensions::IMPLICIT_SOME);
    let (bare, steps) =
        best_of(5, || options.from_str::<Scenario<'_>>(&text).expect("it parses").host.len());
    let (whole, _) =
        best_of(5, || pipeline::scenario(&text).run().expect("it runs").summary().to_string());
    println!(
        "  {steps} commands: ron alone {bare:.2} s, text to summary {whole:.2} s, ratio {:.2}",
        whole / bare
    );
}
