//! Speed and memory, as ratios within one run: `cargo bench`, or `cargo bench -- NAME` for one part.

mod explore;
mod heap;
mod memory;
mod on_simcore;
mod parse;
mod pipeline;
mod products;
mod proofs;
mod scaling;
mod traces;

use std::time::Instant;

/// The least time of a few tries, in seconds, which a busy machine disturbs least.
fn best_of<T>(tries: usize, mut work: impl FnMut() -> T) -> (f64, T) {
    let timed = (0..tries).map(|_| {
        let start = Instant::now();
        let result = work();
        (start.elapsed().as_secs_f64(), result)
    });
    timed.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is at least one try")
}

fn main() {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let [flag, work @ ..] = &arguments[..]
        && flag == memory::PEAK_FLAG
    {
        return memory::print_peak(work);
    }
    let parts: [(&str, fn()); 11] = [
        ("pipeline", pipeline::compare),
        ("parse", parse::compare),
        ("memory", memory::per_command),
        ("length", scaling::length),
        ("shapes", scaling::shapes),
        ("gpus", scaling::gpus),
        ("growth", scaling::growth),
        ("sweep", scaling::sweep),
        ("import", traces::import),
        ("proofs", proofs::task_sets),
        ("explore", explore::against_seeds),
    ];
    for (name, part) in parts
        .into_iter()
        .filter(|(name, _)| arguments.is_empty() || arguments.iter().any(|wanted| wanted == name))
    {
        println!("\n{name}");
        part();
    }
}
