//! What all reports can be turned into: text, JSON, tables, charts, pages and files.

use std::any::Any;
use std::io::{self, Write};

use cmdsim_sim::Duration;

use super::picture::Window;
use super::{Audience, Format, Notice, Output, Picture, View};
use crate::chart::Chart;
use crate::export::columns::Columns;
use crate::input::{Diagnostic, Error};
use crate::page::Page;

/// The tables that are too long for a report's JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum TableKind {
    Commands,
    Events,
    Passes,
    Points,
}

/// The answer to a request. It is asked only for the [formats](Self::formats) and the tables that it has.
pub trait Report: Any + Send + Sync {
    /// What the subcommand prints.
    fn text(&self) -> String;

    /// What it prints with `--json`.
    fn json(&self) -> String;

    fn formats(&self) -> Vec<Format> {
        Format::charts_and(&[Format::Html])
    }

    /// Those of its runs.
    fn deadlocks(&self) -> Vec<&Diagnostic> {
        Vec::new()
    }

    /// The length of its time axis, if it has one.
    fn extent(&self) -> Option<Duration> {
        None
    }

    fn chart(&self, _: View, _: Window) -> Result<Chart, Error> {
        unreachable!("it has no chart")
    }

    fn page(&self, _: &Picture, _: Window) -> Result<Page, Error> {
        unreachable!("it has no page")
    }

    /// For a format that is no picture.
    fn write(&self, format: Format, _: &mut dyn Write) -> io::Result<()> {
        unreachable!("it has no .{format}")
    }

    fn table(&self, kind: TableKind) -> Columns<'_> {
        unreachable!("it has no table of {kind:?}")
    }
}

/// A report with no time axis takes any zoom, and ignores it.
fn window(report: &dyn Report, picture: &Picture) -> Result<Window, Error> {
    picture.zoom.window(report.extent().unwrap_or(Duration::LIMIT))
}

fn chart(report: &dyn Report, picture: &Picture, audience: Audience<'_>) -> Result<Chart, Error> {
    let window = window(report, picture)?;
    if picture.zoom.is_given() && (picture.view == View::Response || report.extent().is_none()) {
        audience(Notice::warning("--from and --to do nothing to this chart, which is no timeline"));
    }
    let chart = report.chart(picture.view, window)?.with_style(&picture.style)?;
    chart.warnings().iter().for_each(|warning| audience(Notice::warning(warning)));
    Ok(chart)
}

/// `target` is what a warning calls the picture.
fn encode(chart: &Chart, format: Format, target: &str, audience: Audience<'_>) -> Vec<u8> {
    if let Some(glyph) = chart.missing_glyph().filter(|_| format != Format::Svg) {
        audience(Notice::warning(format!(
            "the bundled font has no {glyph:?}, so {target} shows a box for it; an .svg uses your own fonts"
        )));
    }
    match format {
        Format::Png => chart.to_png(),
        Format::Pdf => chart.to_pdf(),
        _ => chart.to_svg().into_bytes(),
    }
}

fn html(report: &dyn Report, picture: &Picture, audience: Audience<'_>) -> Result<String, Error> {
    let window = window(report, picture)?;
    let page = report.page(picture, window)?.with_style(&picture.style)?;
    if let Some(notice) = page.notice() {
        audience(Notice::Omission(notice.to_owned()));
    }
    Ok(page.to_html())
}

/// A chart or a page, as its file would be.
pub fn render(
    report: &dyn Report,
    format: Format,
    picture: &Picture,
    audience: Audience<'_>,
) -> Result<Vec<u8>, Error> {
    Ok(match format {
        Format::Html => html(report, picture, audience)?.into_bytes(),
        _ => encode(&chart(report, picture, audience)?, format, &format!("a .{format}"), audience),
    })
}

/// Draws the chart and makes the page only if an output needs them, and then once.
pub fn save(
    report: &dyn Report,
    outputs: &[Output],
    picture: &Picture,
    audience: Audience<'_>,
) -> Result<(), Error> {
    window(report, picture)?;
    let (charts, others): (Vec<_>, Vec<_>) = outputs.iter().partition(|own| own.format.is_chart());
    let (pages, others): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|own: &&Output| own.format == Format::Html);
    if !charts.is_empty() {
        let chart = chart(report, picture, audience)?;
        for output in charts {
            let bytes = encode(&chart, output.format, &output.path.to_string_lossy(), audience);
            output.write(audience, |out| out.write_all(&bytes))?;
        }
    }
    if !pages.is_empty() {
        let html = html(report, picture, audience)?;
        pages
            .iter()
            .try_for_each(|output| output.write(audience, |out| out.write_all(html.as_bytes())))?;
    }
    others
        .iter()
        .try_for_each(|output| output.write(audience, |out| report.write(output.format, out)))
}
