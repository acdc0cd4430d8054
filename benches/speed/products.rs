//! Programs and traces in which two sizes could multiply, each of about `n` commands.

/// Each with a name, its text, and a replacement that takes away the order of its buffers.
pub fn scenarios(n: usize) -> Vec<(&'static str, String, (&'static str, &'static str))> {
    let repeat = |times: usize, steps: &str| format!("Repeat(times: {times}, steps: [{steps}]),");
    let kernel = |fields: &str| format!(r#"Kernel(time: "1us", share: 0, {fields}),"#);
    let scenario = |queues: &str, steps: &[&str]| {
        format!("Scenario(queues: [{queues}], host: [{}])", steps.concat())
    };
    let queues = |count: usize| format!(r#"(name: "q", count: {count})"#);
    let unordered = r#"(name: "q", order: OutOfOrder)"#;
    let forward = repeat(n, &kernel(r#"name: "f", queue: "q{i % 8}", writes: "o{i}""#));
    let backward = repeat(n, &kernel(r#"queue: "q{(i + 0) % 8}", reads: "o{i}""#));
    let join =
        repeat(8, &format!(r#"Marker(queue: "q{{(i + 1) % 8}}", after: "f#{{{n} - 8 + i}}"),"#));
    let [writes, reads] = ["writes", "reads"].map(|verb| kernel(&format!(r#"{verb}: "o{{i}}""#)));
    let phase = n.isqrt();
    let each = r#"queue: "q{i}", writes: "shared""#;
    vec![
        (
            "a forward and a backward pass",
            scenario(&queues(8), &[&forward, &backward]),
            ("(i + 0)", "(i + 1)"),
        ),
        (
            "the same, each on the next queue",
            scenario(&queues(8), &[&forward, &join, &backward.replace("+ 0", "+ 1")]),
            ("- 8 + i", "- 16 + i"),
        ),
        (
            "writes, a barrier, reads",
            scenario(unordered, &[&repeat(n, &writes), "Barrier(),", &repeat(n, &reads)]),
            ("Barrier", "Marker"),
        ),
        (
            "the same in many phases",
            scenario(
                unordered,
                &[&repeat(
                    phase,
                    &[&repeat(phase, &writes), "Barrier(),", &repeat(phase, &reads), "Barrier( ),"]
                        .concat(),
                )],
            ),
            ("Barrier( )", "Marker()"),
        ),
        (
            "Finish() over many queues",
            scenario(&queues(n), &[&repeat(n, &(kernel(each) + "Flush(), Finish()"))]),
            (", Finish()", ""),
        ),
        (
            "the legacy queue among many",
            scenario(
                &(queues(n) + r#", (name: "d", legacy: true)"#),
                &[&repeat(n, &(kernel(each) + &kernel(r#"queue: "d""#)))],
            ),
            ("legacy: true", "legacy: false"),
        ),
    ]
}

/// Launches 20 us apart, each on a thread and a stream, and each followed by a call of this name.
fn trace(n: usize, place: impl Fn(usize) -> (usize, usize), call: &str) -> String {
    let event = |category: &str,
                 name: &str,
                 thread: usize,
                 (ts, dur): (usize, usize),
                 args: String| {
        format!(
            r#"{{"ph":"X","cat":"{category}","name":"{name}","tid":{thread},"ts":{ts},"dur":{dur},"args":{{{args}}}}}"#
        )
    };
    let events = (0..n).flat_map(|i| {
        let ((thread, stream), at, id) = (place(i), 1_000 + 20 * i, 2 * i + 1);
        [
            event(
                "cuda_runtime",
                "cudaLaunchKernel",
                thread,
                (at, 3),
                format!(r#""correlation":{id}"#),
            ),
            event(
                "kernel",
                "k",
                stream,
                (at + 5, 5),
                format!(r#""correlation":{id},"stream":{stream}"#),
            ),
            event(
                "cuda_runtime",
                call,
                thread,
                (at + 4, 8),
                format!(r#""correlation":{}"#, id + 1),
            ),
        ]
    });
    format!(r#"{{"traceEvents":[{}]}}"#, events.collect::<Vec<_>>().join(","))
}

pub fn traces(n: usize) -> Vec<(&'static str, String)> {
    vec![
        ("threads taking turns on a stream", trace(n, |i| (i, 7), "cudaGetLastError")),
        (
            "threads that each share a stream with one",
            trace(n, |i| (i % 2 * i, i / 2), "cudaGetLastError"),
        ),
        ("streams with device syncs", trace(n, |i| (1, i), "cudaDeviceSynchronize")),
        ("streams with stream syncs", trace(n, |i| (1, i), "cudaStreamSynchronize")),
    ]
}
