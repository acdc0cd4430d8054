//! How time grows with a run's length and shape, and how sweeps use cores.

use cmdsim::{Import, ImportOptions, Scenario, Sweep};

use crate::{best_of, products};

fn parse(fields: &str, steps: &str) -> Scenario {
    format!("Scenario({fields} host: [{steps}])").parse().expect("the scenario is valid")
}

/// The host runs far ahead, so all commands are pending at once: the worst case for memory.
pub fn long_loop(commands: u64) -> Scenario {
    let pass = r#"Write(name: "w", queue: "q0", size: "10kB"), Kernel(queue: "q1", time: "1us", after: "w")"#;
    parse(
        r#"queues: [(name: "q", count: 2)],"#,
        &format!("Repeat(times: {}, steps: [{pass}])", commands / 2),
    )
}

fn seconds(scenario: &Scenario) -> f64 {
    best_of(3, || scenario.run().expect("it runs").makespan()).0
}

pub fn length() {
    let [short, long] = [1_000_000, 10_000_000].map(|commands| seconds(&long_loop(commands)));
    println!(
        "  1 million commands {short:.3} s, 10 million {long:.3} s, ratio {:.1}",
        long / short
    );
}

/// A million commands however many GPUs there are, half of them parts of all-reduces among all.
pub fn gpus() {
    let [few, many] = [16, 1_024].map(|gpus| {
        let step = r#"Kernel(queue: "q{r}", time: "1ms"), AllReduce(queue: "q{r}", size: "10MB")"#;
        let fields = format!(
            r#"gpus: {gpus}, queues: [(name: "q", count: {gpus}, gpu: "{{i}}")], threads: [(name: "rank",
            count: {gpus}, index: "r", gpu: "{{r}}", steps: [Repeat(times: {}, steps: [{step}])])],"#,
            512_000 / gpus
        );
        seconds(&parse(&fields, ""))
    });
    println!("  16 GPUs {few:.2} s, 1,024 GPUs {many:.2} s, ratio {:.1}", many / few);
}

/// Each shape at a hundredth of its size, repeated, and at full size: the same number of commands.
pub fn shapes() {
    const UNORDERED: &str = r#"queues: [(name: "q", order: OutOfOrder)],"#;
    let looped = |size: u64, before: &str, pass: &str, after: &str| {
        format!(
            "Repeat(times: {}, steps: [{before} Repeat(times: {size}, steps: [{pass}]), {after} Finish()])",
            1_000_000 / size
        )
    };
    let queues = |size: u64| {
        parse(
            &format!(r#"queues: [(name: "q", count: {size})],"#),
            &looped(
                1_000_000,
                "",
                &format!(r#"Kernel(queue: "q{{i % {size}}}", time: "1us")"#),
                "",
            ),
        )
    };
    let gated = |size| {
        parse(
            UNORDERED,
            &looped(
                size,
                r#"UserEvent(name: "u"),"#,
                r#"Kernel(time: "1us", after: "u")"#,
                r#"Signal(event: "u"),"#,
            ),
        )
    };
    let ready = |size| parse(UNORDERED, &looped(size, "", r#"Kernel(time: "1us")"#, ""));
    let chain = |size| {
        parse(UNORDERED, &looped(size, "", r#"Kernel(name: "k", time: "1us", after: "k")"#, ""))
    };
    type Shape<'a> = (&'a str, u64, &'a dyn Fn(u64) -> Scenario);
    let shapes: [Shape<'_>; 4] = [
        ("queues", 1_000, &queues),
        ("waiting on one user event", 100_000, &gated),
        ("ready in one queue", 100_000, &ready),
        ("deep in a chain", 1_000_000, &chain),
    ];
    for (name, size, make) in shapes {
        let (small, large) = (seconds(&make(size / 100)), seconds(&make(size)));
        println!(
            "  {size} {name}: {:.0} ns a command, {:.2} times as much as with {}",
            large * 1e3,
            large / small,
            size / 100
        );
    }
    let waves = |groups: u32, size: u32| {
        seconds(&parse(
            "",
            &format!(
                r#"Repeat(times: 50, steps: [Kernel(groups: {groups}, group_size: {size}, group_time: "1us")])"#
            ),
        ))
    };
    println!(
        "  a million groups cost {:.2} times as much as 31,250 in as many waves",
        waves(1_000_000, 64) / waves(31_250, 2048)
    );
    let contending = |groups: u32| {
        let kernel = |queue: u32, time: u32, groups: u32| {
            format!(
                r#"Kernel(queue: "q{queue}", time: "{time}us", groups: {groups}, group_size: 128, load: (compute: 0.5, memory: 0.6))"#
            )
        };
        let pass = [kernel(0, 2_000, 132), kernel(1, 1_000, groups)].join(", ");
        seconds(&parse(
            r#"device: "h100", queues: [(name: "q", count: 2)],"#,
            &format!("Repeat(times: 200, steps: [{pass}, Finish()])"),
        ))
    };
    let crowded = |queues: u32| {
        let kernel = format!(
            r#"Kernel(queue: "q{{i % {queues}}}", time: "uniform(50us, 300us)", groups: "{{1 + i * 7919 % 3000}}", group_size: "{{64 + 64 * (i % 5)}}", load: (compute: 0.4, memory: 0.5))"#
        );
        let fields = format!(r#"device: "h100", queues: [(name: "q", count: {queues})],"#);
        seconds(&parse(&fields, &format!("Repeat(times: 200, steps: [{kernel}])"))) / 200.0
    };
    let [one, two, four] = [1, 2, 4].map(crowded);
    println!(
        "  a kernel with a load and up to 3,000 groups: {:.0} µs in one queue, {:.0} times that in two, {:.0} times in four",
        one * 1e6,
        two / one,
        four / one
    );
    let (few, many) = (contending(10_000), contending(1_000_000));
    println!(
        "  a million groups with a load, beside another kernel: {:.0} µs, {:.2} times as much as 10,000",
        many * 1e6 / 200.0,
        many / few
    );
}

/// Where two sizes could multiply, ten times the size should take about ten times as long, and not a hundred.
pub fn growth() {
    let report = |name: &str, size: usize, [small, large]: [f64; 2]| {
        println!(
            "  {name}: {small:.4} s at {size}, {large:.4} s at ten times that, ratio {:.1}",
            large / small
        );
    };
    for (small, large) in products::scenarios(8_000).into_iter().zip(products::scenarios(80_000)) {
        let check = |text: String| {
            let scenario: Scenario = text.parse().expect("the scenario is valid");
            best_of(3, || scenario.check().expect("it runs")).0
        };
        report(&format!("check, {}", small.0), 8_000, [small.1, large.1].map(check));
    }
    let moved = |queues: usize| {
        let steps = r#"Kernel(queue: "q{i}", time: "1us"), Write(name: "w", queue: "q{i}", size: "1kB"), Wait(events: "w")"#;
        let text = format!(
            r#"Scenario(flush: Window(2), queues: [(name: "q", count: {queues})], host: [Repeat(times: {queues}, steps: [{steps}])])"#
        );
        let scenario: Scenario = text.parse().expect("the scenario is valid");
        let scenario = scenario
            .with_what_if(&cmdsim::WhatIf::overlap("w").expect("it is a pattern"))
            .expect("it matches");
        best_of(3, || scenario.run().expect("it runs")).0
    };
    report("--overlap, waits on many queues under a window", 8_000, [8_000, 80_000].map(moved));
    for (small, large) in products::traces(1_000).into_iter().zip(products::traces(10_000)) {
        let replay = |text: String| {
            let file = tempfile::NamedTempFile::new().expect("there is a temporary folder");
            std::fs::write(&file, text).expect("there is room");
            let import = || Import::load(&file, &ImportOptions::default()).expect("it imports");
            best_of(3, || import().scenario().run().expect("it runs")).0
        };
        report(&format!("import and replay, {}", small.0), 1_000, [small.1, large.1].map(replay));
    }
}

pub fn sweep() {
    let sweep = Sweep::new(&long_loop(20_000)).seeds(400).expect("it is within the limit");
    let [one, two] = [1, 2].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .expect("threads can start");
        best_of(3, || pool.install(|| sweep.run())).0
    });
    println!("  two threads are {:.2} times as fast as one", one / two);
}
