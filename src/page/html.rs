//! The file itself. All that comes from a user travels as packed data, so none of it can be read as markup.

use std::io::{BufWriter, Write};

use base64::Engine;
use cmdsim_sim::Time;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;

use super::events::EventTable;
use super::layers::PageLane;
use super::looks::{Colouring, Look};
use super::path::PagePath;
use super::{Page, PageTop};
use crate::input::shorten;
use crate::lanes::{LaneKind, TextId};

const TEMPLATE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
/// Modules whose top-level names all differ, each after those that it imports.
const SCRIPTS: [&str; 18] = [
    include_str!("script/data.js"),
    include_str!("script/dom.js"),
    include_str!("script/format.js"),
    include_str!("script/model.js"),
    include_str!("script/view.js"),
    include_str!("script/colours.js"),
    include_str!("script/highlight.js"),
    include_str!("script/choice.js"),
    include_str!("script/bars.js"),
    include_str!("script/arrows.js"),
    include_str!("script/paint.js"),
    include_str!("script/top.js"),
    include_str!("script/details.js"),
    include_str!("script/tree.js"),
    include_str!("script/pointer.js"),
    include_str!("script/controls.js"),
    include_str!("script/link.js"),
    include_str!("script/main.js"),
];

/// `script/data.js` has the same types. Times are in picoseconds.
#[derive(Serialize)]
struct PageData<'a> {
    top: &'a PageTop,
    notice: Option<&'a str>,
    extent: [u64; 2],
    view: [u64; 2],
    bin: Option<u64>,
    looks: Vec<Look>,
    colourings: Vec<Colouring>,
    color_by: String,
    chosen: Option<&'a str>,
    runs: Vec<RunData<'a>>,
}

#[derive(Serialize)]
struct RunData<'a> {
    heading: Option<&'a str>,
    origin: u64,
    cut: Option<(u64, String)>,
    texts: Vec<&'a str>,
    /// For each text that is too long for a bar.
    short_texts: Vec<Option<String>>,
    /// For each of its tags.
    labels: Vec<Option<TextId>>,
    lanes: Vec<PageLane>,
    events: &'a EventTable,
    path: Option<&'a PagePath>,
}

fn ps(time: Time) -> u64 {
    time.elapsed().as_ps()
}

impl Page {
    pub(super) fn data(&self) -> impl Serialize {
        let mut shown = self.shown.iter().flatten();
        let runs = self.runs.all.iter().map(|run| {
            let lanes = run.lanes.lanes.iter().filter(|lane| {
                let is_usual = lane.kind != LaneKind::Engines || !run.lanes.engines_repeat_queues;
                shown.next().map_or(is_usual, |&is_chosen| is_chosen)
            });
            RunData {
                heading: run.heading.as_deref(),
                origin: run.origin.as_ps(),
                cut: run.lanes.cut.map(|(at, outcome)| (ps(at), outcome.to_string())),
                texts: run.lanes.texts.iter().map(String::as_str).collect(),
                short_texts: (run.lanes.texts.iter())
                    .map(|text| Some(shorten(text, 72)).filter(|short| short != text))
                    .collect(),
                labels: run.lanes.tags.iter().map(|tags| tags.label).collect(),
                lanes: lanes
                    .map(|lane| PageLane::new(lane, run.lanes.commands, &run.events))
                    .collect(),
                events: &run.events,
                path: run.path.as_ref(),
            }
        });
        let lanes: Vec<_> = self.runs.all.iter().map(|run| &run.lanes).collect();
        PageData {
            top: &self.top,
            notice: self.notice(),
            extent: <[Time; 2]>::from(self.runs.extent).map(ps),
            view: <[Time; 2]>::from(self.runs.view).map(ps),
            bin: self.runs.bin.map(|bin| bin.as_ps()),
            looks: Look::of_roles(),
            colourings: Colouring::all(&lanes, self.color_by),
            color_by: self.color_by.to_string(),
            chosen: self.chosen.as_deref(),
            runs: runs.collect(),
        }
    }

    /// The whole page.
    pub fn to_html(&self) -> String {
        let mut packer = GzEncoder::new(Vec::new(), Compression::default());
        let mut buffer = BufWriter::new(&mut packer);
        serde_json::to_writer(&mut buffer, &self.data())
            .expect("a page holds only text and numbers");
        buffer.flush().expect("memory can be written");
        drop(buffer);
        let packed = packer.finish().expect("memory can be written");
        let lines = SCRIPTS
            .iter()
            .flat_map(|script| script.lines())
            .filter(|line| !line.starts_with("import "));
        TEMPLATE
            .replacen("/* style */", STYLE, 1)
            .replacen("/* script */", &lines.collect::<Vec<_>>().join("\n"), 1)
            .replacen("/* data */", &base64::engine::general_purpose::STANDARD.encode(packed), 1)
    }
}
