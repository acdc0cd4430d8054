//! The options of charts and pages, and writing them.

use cmdsim_sim::Duration;

use super::output::{Format, Output};
use super::terminal;
use crate::chart::{Chart, ChartStyle, Length};
use crate::input::Error;
use crate::lanes::categories::ColorBy;
use crate::page::Page;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Chart")]
pub(super) struct StyleArgs {
    /// Lay the chart out at this width, in in, cm, mm, pt or px, such as 3.33in
    #[arg(long, value_name = "LENGTH", value_parser = length, allow_hyphen_values = true)]
    width: Option<Length>,
    /// And at this height
    #[arg(long, value_name = "LENGTH", value_parser = length, allow_hyphen_values = true)]
    height: Option<Length>,
    /// The size of its text, such as 8pt
    #[arg(long, value_name = "LENGTH", value_parser = length, allow_hyphen_values = true)]
    font_size: Option<Length>,
    /// Leave out the title and the lines under it
    #[arg(long)]
    no_title: bool,
    /// Show only these lanes or curves: names, regular expressions, or path, steps, annotations, host, loops, events, queues, commands, engines, units
    #[arg(long, value_name = "A,B")]
    lanes: Vec<String>,
    /// What decides the colour of a command
    #[arg(long, value_enum, value_name = "PROPERTY", alias = "colour-by")]
    color_by: Option<ColorBy>,
}

#[derive(Clone, Copy, Debug, Default, clap::Args)]
#[command(next_help_heading = "Chart")]
pub(super) struct LogAxes {
    /// Make a plot's x axis logarithmic, or with =false linear
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    log_x: Option<bool>,
    /// The same for its y axis
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    log_y: Option<bool>,
}

/// Each option that is set, as it is written.
pub(super) fn flags(style: &ChartStyle) -> Vec<String> {
    fn flag(name: &str, value: Option<impl std::fmt::Display>) -> Option<String> {
        Some(format!("--{name}={}", value?))
    }
    let all = [
        flag("width", style.width),
        flag("height", style.height),
        flag("font-size", style.font_size),
        style.no_title.then(|| "--no-title".to_owned()),
        flag("lanes", (!style.lanes.is_empty()).then(|| style.lanes.join(","))),
        flag("color-by", style.color_by),
        flag("log-x", style.log_x),
        flag("log-y", style.log_y),
    ];
    all.into_iter().flatten().collect()
}

fn length(text: &str) -> Result<Length, String> {
    text.parse().map_err(|error: Error| error.diagnostics()[0].message().to_owned())
}

/// Splits at commas, but for those within a regular expression's braces.
fn words(list: &str) -> impl Iterator<Item = String> {
    let mut depth = 0;
    let is_between = move |c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == ',' && depth <= 0
    };
    list.split(is_between).map(|word| word.trim().to_owned())
}

impl StyleArgs {
    /// Checked before any work is done.
    pub fn style(
        &self,
        LogAxes { log_x, log_y }: LogAxes,
        outputs: &[Output],
    ) -> Result<ChartStyle, Error> {
        let Self { width, height, font_size, no_title, lanes, color_by } = self.clone();
        let lanes = lanes.iter().flat_map(|list| words(list)).collect();
        let style =
            ChartStyle { width, height, font_size, no_title, lanes, color_by, log_x, log_y };
        style.check()?;
        if !outputs.iter().any(Output::is_chart) {
            let has_page = outputs.iter().any(|output| output.format == Format::Html);
            let unused = if has_page {
                ChartStyle { lanes: Vec::new(), color_by: None, ..style.clone() }
            } else {
                style.clone()
            };
            if let Some(flag) = flags(&unused).first() {
                terminal::note(&format!(
                    "warning: {flag} changes only a chart; add one, such as -o chart.pdf"
                ));
            }
        }
        Ok(style)
    }
}

/// Writes the charts among `outputs`, drawing only if there are any.
pub(super) fn write_charts(
    outputs: &[Output],
    style: &ChartStyle,
    draw: impl FnOnce() -> Result<Chart, Error>,
) -> Result<(), Error> {
    if !outputs.iter().any(Output::is_chart) {
        return Ok(());
    }
    let chart = draw()?.with_style(style)?;
    chart.warnings().iter().for_each(|warning| terminal::note(&format!("warning: {warning}")));
    outputs.iter().filter(|output| output.is_chart()).try_for_each(|output| {
        if let Some(glyph) = chart.missing_glyph().filter(|_| output.format != Format::Svg) {
            terminal::note(&format!(
                "warning: the bundled font has no {glyph:?}, so {} shows a box for it; an .svg uses your own fonts",
                output.path.display()
            ));
        }
        let bytes = match output.format {
            Format::Png => chart.to_png(),
            Format::Pdf => chart.to_pdf(),
            _ => chart.to_svg().into_bytes(),
        };
        output.write(|out| out.write_all(&bytes))
    })
}

/// Writes the pages among `outputs`, making one only if there are any.
pub(super) fn write_pages(
    outputs: &[Output],
    style: &ChartStyle,
    make: impl FnOnce() -> Result<Page, Error>,
) -> Result<(), Error> {
    let mut pages = outputs.iter().filter(|output| output.format == Format::Html).peekable();
    if pages.peek().is_none() {
        return Ok(());
    }
    let page = make()?.with_style(style)?;
    page.notice().into_iter().for_each(|notice| terminal::paragraph("note: ", notice));
    let html = page.to_html();
    pages.try_for_each(|output| output.write(|out| out.write_all(html.as_bytes())))
}

/// The part of a timeline to draw.
#[derive(Clone, Copy, Debug, clap::Args)]
#[command(next_help_heading = "Chart")]
pub(super) struct Zoom {
    /// Start the chart at this time, such as 1.5ms
    #[arg(long, value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
    from: Option<Duration>,
    /// End the chart at this time
    #[arg(long, value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
    to: Option<Duration>,
}

/// A time on the command line, where zero needs no unit.
pub(super) fn time(text: &str) -> Result<Duration, cmdsim_sim::units::UnitError> {
    if text == "0" { Ok(Duration::ZERO) } else { text.parse() }
}

impl Zoom {
    pub fn window(
        self,
        makespan: Duration,
    ) -> Result<impl std::ops::RangeBounds<Duration> + Copy, Error> {
        use std::ops::Bound::{Included, Unbounded};
        match (self.from, self.to) {
            (from, Some(to)) if to <= from.unwrap_or_default() => {
                Err(Error::input("--to must be later than --from"))
            }
            (Some(from), _) if from > makespan => {
                Err(Error::input(format!("--from {from} is after the run's end at {makespan}")))
            }
            (from, to) => Ok((from.map_or(Unbounded, Included), to.map_or(Unbounded, Included))),
        }
    }
}
