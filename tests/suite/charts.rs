//! Charts for print: their size, lanes and colours.

use cmdsim::{Chart, ChartStyle, ColorBy, Trace};
use regex::bytes::Regex;

use crate::support::*;

/// The texts and the rectangles of a chart.
struct Picture {
    texts: Vec<(String, f64, f64)>,
    rects: Vec<(String, [f64; 4])>,
}

impl Picture {
    fn of(svg: &str) -> Self {
        let svg = roxmltree::Document::parse(svg).unwrap();
        let all = |tag| svg.descendants().filter(move |node| node.has_tag_name(tag));
        let number =
            |node: roxmltree::Node, name| node.attribute(name).unwrap().parse::<f64>().unwrap();
        let texts = all("text").map(|node| {
            (node.text().unwrap().trim().to_owned(), number(node, "x"), number(node, "y"))
        });
        let rects = all("rect").map(|node| {
            (
                node.attribute("fill").unwrap().to_owned(),
                ["x", "y", "width", "height"].map(|name| number(node, name)),
            )
        });
        Self { texts: texts.collect(), rects: rects.collect() }
    }

    fn styled(trace: &Trace, style: ChartStyle) -> Self {
        Self::of(&Chart::timeline(trace, ..).with_style(&style).unwrap().to_svg())
    }

    fn has(&self, text: &str) -> bool {
        self.texts.iter().any(|own| own.0 == text)
    }

    fn at(&self, text: &str) -> (f64, f64) {
        let found = self.texts.iter().find(|own| own.0 == text);
        found.map(|own| (own.1, own.2)).unwrap_or_else(|| panic!("no {text} in {:?}", self.texts))
    }

    /// What lies under the middle of a label.
    fn fill_under(&self, text: &str) -> &str {
        let (x, y) = self.at(text);
        let covers = |[left, top, width, height]: [f64; 4]| {
            (left..left + width).contains(&x) && (top..top + height).contains(&y)
        };
        &self.rects.iter().rfind(|rect| covers(rect.1)).unwrap().0
    }
}

fn page_size(pdf: &[u8]) -> [f64; 2] {
    let found = Regex::new(r"/MediaBox ?\[0 0 ([\d.]+) ([\d.]+)\]").unwrap().captures(pdf).unwrap();
    found.extract().1.map(|number| str::from_utf8(number).unwrap().parse().unwrap())
}

#[test]
fn every_chart_has_the_size_that_was_asked_for_in_every_format() {
    let folder = Folder::new();
    for command in [
        "run @scenarios/blur.ron",
        "run @scenarios/work-groups.ron --view units",
        "run @scenarios/real-time.ron --view response",
        "run @scenarios/blur.ron --scale blur=0.5",
        "explain @scenarios/blur.ron",
        "compare @scenarios/blur.ron @scenarios/blur.ron",
        "diff @scenarios/blur.ron @scenarios/blur.ron --scale blur=0.5",
        "sweep @scenarios/chunks.ron --vary chunks=1,2,4 -o t.csv",
        "merge t.csv",
    ] {
        folder.ok(&format!("{command} --width 3.5in --height 10.16cm -o a.pdf -o a.png -o a.svg"));
        let [pdf, png] = ["a.pdf", "a.png"].map(|name| std::fs::read(folder.path(name)).unwrap());
        assert_eq!(page_size(&pdf), [252.0, 288.0], "{command}");
        let pixels = [16, 20].map(|at| u32::from_be_bytes(png[at..at + 4].try_into().unwrap()));
        assert_eq!(pixels, [1050, 1200], "{command}");
        assert_has(&folder.read("a.svg"), &[r#"width="3.5in" height="4in""#]);
        let has = |word: &str| Regex::new(word).unwrap().is_match(&pdf);
        assert!(has("/FontFile2") && has("/ToUnicode") && !has("/Subtype ?/Image"), "{command}");
    }
}

#[test]
fn text_keeps_its_size_in_a_narrower_chart() {
    let trace = example("blur").run().unwrap();
    for (width, points) in [("3in", 216.0), ("7in", 504.0)] {
        let style = ChartStyle::default()
            .width(width.parse().unwrap())
            .font_size("7pt".parse().unwrap())
            .without_title();
        let svg = Chart::timeline(&trace, ..).with_style(&style).unwrap().to_svg();
        assert!(!svg.contains("makespan"));
        let svg = roxmltree::Document::parse(&svg).unwrap();
        let units: f64 = svg
            .root_element()
            .attribute("viewBox")
            .unwrap()
            .split(' ')
            .nth(2)
            .unwrap()
            .parse()
            .unwrap();
        let sizes: Vec<f64> = svg
            .descendants()
            .filter_map(|node| node.attribute("font-size")?.parse().ok())
            .collect();
        assert!(
            sizes.len() > 10 && sizes.iter().all(|size| (size * points / units - 7.0).abs() < 0.01),
            "{sizes:?}"
        );
    }
}

#[test]
fn a_style_that_cannot_be_met_is_refused_with_its_fix() {
    let folder = Folder::new();
    for (flags, advice) in [
        ("--width 3", "3in"),
        ("--width 0.5in", "give at least 1.78in"),
        ("--width 100in", "the limit is 48in"),
        ("--font-size 1pt", "give 4pt to 36pt"),
        ("--height 0.3in", "which needs"),
        ("--lanes cpy", r#""copy""#),
    ] {
        assert_has(
            &folder.refused(&format!("run @scenarios/blur.ron -o a.pdf {flags}")),
            &[advice],
        );
    }
    assert!(!folder.path("a.pdf").exists());
    for (flags, warning) in [
        ("--width 3in", "--width=3in changes only a chart"),
        ("-o a.svg --log-x", "--log-x has no effect"),
        ("-o a.svg --color-by module", "no command in view has a module"),
    ] {
        assert_has(&folder.cmdsim(&format!("run @scenarios/blur.ron {flags}")).err, &[warning]);
    }
}

const LABELLED: &str = r#"Work(label: "think", time: "3ms"), Kernel(label: "x", queue: "a", time: "1ms"),
    Kernel(label: "y", queue: "a", time: "2ms"), Kernel(label: "x", queue: "b", time: "4ms")"#;

#[test]
fn lanes_are_chosen_by_kind_by_name_or_by_pattern() {
    let trace = run(TWO_QUEUES, LABELLED);
    for (lanes, expected) in [
        (&["host"][..], [true, false, false, false]),
        (&["b", "engines"], [false, false, true, true]),
        (&["[ab]"], [false, true, true, false]),
    ] {
        let picture = Picture::styled(&trace, ChartStyle::default().lanes(lanes.iter().copied()));
        assert_eq!(
            ["Host", "Queue a", "Queue b", "Engines"].map(|title| picture.has(title)),
            expected
        );
    }
}

#[test]
fn colours_follow_the_property_that_was_chosen() {
    let trace = run(TWO_QUEUES, LABELLED);
    for (by, expected) in [
        (ColorBy::Kind, [true, true]),
        (ColorBy::Label, [false, true]),
        (ColorBy::Queue, [true, false]),
    ] {
        let picture =
            Picture::styled(&trace, ChartStyle::default().color_by(by).lanes(["commands"]));
        let [first, same_queue, same_label] =
            ["1 ms", "2 ms", "4 ms"].map(|text| picture.fill_under(text));
        assert_eq!([first == same_queue, first == same_label], expected, "{by}");
    }
}

#[test]
fn engines_are_left_out_where_they_would_repeat_the_queues() {
    let one = run("", r#"Write(time: "1ms"), Kernel(time: "1ms")"#);
    assert!(!Picture::styled(&one, ChartStyle::default()).has("Engines"));
    assert!(Picture::styled(&one, ChartStyle::default().lanes(["engines"])).has("Engines"));
    assert!(Picture::styled(&run(TWO_QUEUES, LABELLED), ChartStyle::default()).has("Engines"));
}

#[test]
fn kernels_that_share_the_units_never_share_a_colour() {
    // However many kernels come before it, `small` runs beside `large`.
    for before in 0..24 {
        let steps = format!(
            r#"Kernel(label: "large", queue: "a", time: "100ms", share: 0.5),
            Repeat(times: {before}, steps: [Kernel(queue: "b", time: "1us", share: 0.25)]),
            Kernel(label: "small", queue: "b", time: "90ms", share: 0.25)"#
        );
        let trace = scenario(TWO_QUEUES, &steps, &[]).with_details().run().unwrap();
        let picture = Picture::of(
            &Chart::units(&trace, ..)
                .unwrap()
                .with_style(&ChartStyle::default().lanes(["queues", "units"]))
                .unwrap()
                .to_svg(),
        );
        let fills = ["large", "small"].map(|label| picture.fill_under(label));
        let top = picture.at("Compute units").1;
        let blocks =
            |fill| picture.rects.iter().filter(|rect| rect.0 == fill && rect.1[1] > top).count();
        assert!(
            fills[0] != fills[1] && fills.iter().all(|&fill| blocks(fill) >= 8),
            "after {before}"
        );
    }
}

#[test]
fn a_deadline_beyond_the_period_keeps_off_the_next_pass() {
    let rows = |deadline: &str| {
        let steps = format!(
            r#"Repeat(name: "f", times: 4, every: "10ms", deadline: "{deadline}", steps: [Kernel(time: "8ms")])"#
        );
        let picture = Picture::styled(&run("", &steps), ChartStyle::default().lanes(["loops"]));
        // The last is the legend's.
        let responses: Vec<_> =
            picture.rects.iter().filter(|rect| rect.0 == "#EEE4CC").map(|rect| rect.1[1]).collect();
        responses[..4].iter().map(|&top| top == responses[0]).collect::<Vec<_>>()
    };
    assert_eq!(rows("9ms"), [true; 4]);
    assert_eq!(rows("15ms"), [true, false, true, false]);
}

#[test]
fn one_long_deadline_does_not_squeeze_the_responses() {
    let steps = r#"Repeat(name: "f", times: 20, every: "10ms", deadline: "10s", steps: [Kernel(time: "{1ms + i * 100us}")])"#;
    let picture = Picture::of(&Chart::response_times(&run("", steps)).unwrap().to_svg());
    assert!(picture.has("Response time (ms)") && picture.has("2.0"), "{:?}", picture.texts);
    assert!(
        picture.texts.iter().any(|text| text.0.contains("10 s")),
        "the deadline is still named"
    );
}

#[test]
fn a_trace_has_lanes_for_its_steps() {
    let folder = Folder::new();
    folder.ok("run @tests/data/pytorch/mlp-serial.json.gz -o a.svg -o a.json");
    let picture = Picture::of(&folder.read("a.svg"));
    assert!(
        ["Steps", "on the host", "on the GPU", "ProfilerStep#1"]
            .iter()
            .all(|text| picture.has(text))
    );
    assert_has(&folder.read("a.json"), &["ProfilerStep#1"]);
}

#[test]
fn a_log_axis_spaces_powers_evenly() {
    let gaps = |flag: &str| {
        let folder = Folder::new().with(
            "s.ron",
            r#"Scenario(params: {"n": 1}, host: [Kernel(time: "{n * 1us + 7ms}")])"#,
        );
        folder.ok(&format!("sweep s.ron --vary n=300,900,2700 -o a.svg {flag}"));
        let picture = Picture::of(&folder.read("a.svg"));
        let [a, b, c] = ["300", "900", "2700"].map(|tick| picture.at(tick).0);
        ((c - b) / (b - a) * 100.0).round()
    };
    assert_eq!([gaps("--log-x"), gaps("--log-x=false")], [100.0, 300.0]);
}

#[test]
fn a_deep_zoom_counts_from_its_start_and_a_narrow_chart_keeps_its_names() {
    let trace =
        run(r#"queues: [(name: "compute")]"#, r#"Work(time: "1000s"), Kernel(time: "8us")"#);
    let style = ChartStyle::default().width("1.8in".parse().unwrap()).lanes(["queues"]);
    let picture = Picture::of(
        &Chart::timeline(&trace, us(1_000_000_000)..).with_style(&style).unwrap().to_svg(),
    );
    assert!(
        ["Time after 1000s (µs)", "0", "compute"].iter().all(|text| picture.has(text)),
        "{:?}",
        picture.texts
    );
}

#[test]
fn a_plot_takes_the_users_titles_and_a_timeline_says_that_it_does_not() {
    let (folder, labels) = (Folder::new(), "--x-label Parts&pieces --y-label Time<ms>");
    folder.ok(&format!("sweep @scenarios/chunks.ron --vary chunks=1,2 -o plot.svg {labels}"));
    let text = folder.read("plot.svg");
    let document = roxmltree::Document::parse(&text).unwrap();
    let texts = Vec::from_iter(document.descendants().filter_map(|node| Some(node.text()?.trim())));
    assert!(
        texts.contains(&"Parts&pieces")
            && texts.contains(&"Time<ms>")
            && !texts.contains(&"Makespan (ms)")
    );
    let timeline = folder.cmdsim(&format!("run @scenarios/blur.ron -o run.svg {labels}"));
    assert_has(&timeline.err, &["--x-label has no effect", "--y-label has no effect"]);
    let response =
        folder.cmdsim("run @scenarios/real-time.ron --view response --to 1ms -o run.svg");
    assert_has(&response.err, &["--from and --to do nothing to this chart"]);
}

#[test]
fn a_run_of_no_length_is_still_a_timeline() {
    let folder = Folder::new().with("s.ron", "Scenario(host: [Marker()])");
    assert!(!folder.cmdsim("run s.ron --to 1ms -o run.svg").err.contains("no timeline"));
    assert_has(&folder.refused("run s.ron --from 1ms -o run.svg"), &["after the run's end"]);
}

#[test]
fn a_gpu_chooses_its_lanes() {
    let folder = Folder::new();
    let arguments = ["--lanes", "GPU 1"];
    let outcome = Outcome::of(
        folder.command("run @scenarios/gpus/data-parallel.ron -o one.svg").args(arguments),
    );
    let chart = folder.read("one.svg");
    assert!(outcome.code == 0 && chart.contains("GPU 1") && !chart.contains("GPU 2"));
}

#[test]
fn a_thinned_heat_map_says_so() {
    let text =
        r#"Scenario(params: {"a": 1, "b": 1}, host: [Kernel(time: "{(300 - a + b) * 1us}")])"#;
    let folder = Folder::new().with("a.ron", text);
    folder.ok("sweep a.ron --vary a=1..102 --vary b=1..7 -o map.svg");
    assert_has(&folder.read("map.svg"), &["Only one value of a in 2 is drawn."]);
}
