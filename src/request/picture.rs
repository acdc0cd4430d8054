//! The options of charts and pages.

use std::ops::Bound;

use cmdsim_sim::Duration;

use super::flags::{parsed, time};
use super::output::Format;
use super::{Audience, Notice};
use crate::chart::{Chart, ChartStyle, Length};
use crate::input::{Error, split_list};
use crate::lanes::categories::ColorBy;

/// How a report's charts and pages are to look.
#[derive(Clone, Debug, Default)]
pub struct Picture {
    pub zoom: Zoom,
    pub view: View,
    pub style: ChartStyle,
}

impl Picture {
    /// A chart within a page. The page sets its size, and its lanes are not the page's.
    pub(super) fn figure(&self, chart: Chart) -> Result<Chart, Error> {
        chart.with_style(&ChartStyle { color_by: self.style.color_by, ..ChartStyle::default() })
    }
}

/// All that a [`Picture`] is made from.
#[derive(Clone, Debug, clap::Args)]
pub struct PictureArgs {
    #[command(flatten)]
    zoom: Zoom,
    /// What the chart shows
    #[arg(long, value_enum, default_value_t)]
    view: View,
    #[command(flatten)]
    style: StyleArgs,
    #[command(flatten)]
    axes: PlotAxes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum View {
    /// Host threads, queues and engines over time
    #[default]
    Timeline,
    /// The work-groups on each compute unit over time
    Units,
    /// The distribution of each timed loop's response times
    Response,
}

impl PictureArgs {
    pub fn picture(
        &self,
        formats: impl IntoIterator<Item = Format>,
        audience: Audience<'_>,
    ) -> Result<Picture, Error> {
        let style = self.style.style(&self.axes, formats, audience)?;
        Ok(Picture { zoom: self.zoom, view: self.view, style })
    }
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Chart")]
pub struct StyleArgs {
    /// Lay the chart out at this width, such as 3.33in; or in cm, mm, pt or px
    #[arg(long, value_name = "LENGTH", value_parser = parsed::<Length>, allow_hyphen_values = true)]
    width: Option<Length>,
    /// And at this height
    #[arg(long, value_name = "LENGTH", value_parser = parsed::<Length>, allow_hyphen_values = true)]
    height: Option<Length>,
    /// The size of its text, such as 8pt
    #[arg(long, value_name = "LENGTH", value_parser = parsed::<Length>, allow_hyphen_values = true)]
    font_size: Option<Length>,
    /// Leave out the title and the lines under it
    #[arg(long)]
    no_title: bool,
    /// Show only these lanes or curves: names, regular expressions, a GPU such as 'GPU 1', or path, steps, annotations, host, loops, events, queues, commands, engines, units
    #[arg(long, value_name = "A,B")]
    lanes: Vec<String>,
    /// What decides the colour of a command
    #[arg(long, value_enum, value_name = "PROPERTY")]
    color_by: Option<ColorBy>,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Chart")]
pub struct PlotAxes {
    /// Make a plot's x axis logarithmic, or with =false linear
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    log_x: Option<bool>,
    /// The same for its y axis
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    log_y: Option<bool>,
    /// The title of a plot's x axis, with its unit
    #[arg(long, value_name = "TEXT")]
    x_label: Option<String>,
    /// The same for its y axis
    #[arg(long, value_name = "TEXT")]
    y_label: Option<String>,
}

/// Each option that is set, as it is written.
pub(crate) fn style_flags(style: &ChartStyle) -> Vec<String> {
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
        flag("x-label", style.x_label.as_ref()),
        flag("y-label", style.y_label.as_ref()),
    ];
    all.into_iter().flatten().collect()
}

impl StyleArgs {
    /// Checked before any work is done.
    pub fn style(
        &self,
        axes: &PlotAxes,
        formats: impl IntoIterator<Item = Format>,
        audience: Audience<'_>,
    ) -> Result<ChartStyle, Error> {
        let Self { width, height, font_size, no_title, lanes, color_by } = self.clone();
        let PlotAxes { log_x, log_y, x_label, y_label } = axes.clone();
        let lanes =
            lanes.iter().flat_map(|list| split_list(list, ['{', '}'])).map(str::to_owned).collect();
        let style = ChartStyle {
            width,
            height,
            font_size,
            no_title,
            lanes,
            color_by,
            log_x,
            log_y,
            x_label,
            y_label,
        };
        style.check()?;
        let formats = Vec::from_iter(formats);
        if !formats.iter().any(|format| format.is_chart()) {
            let unused = if formats.contains(&Format::Html) {
                ChartStyle { lanes: Vec::new(), color_by: None, ..style.clone() }
            } else {
                style.clone()
            };
            if let Some(flag) = style_flags(&unused).first() {
                audience(Notice::warning(format!(
                    "{flag} changes only a chart; add one, such as -o chart.pdf"
                )));
            }
        }
        Ok(style)
    }
}

/// The part of a timeline to draw.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
#[command(next_help_heading = "Chart")]
pub struct Zoom {
    /// Start the chart at this time, such as 1.5ms
    #[arg(long, value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
    from: Option<Duration>,
    /// End the chart at this time
    #[arg(long, value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
    to: Option<Duration>,
}

pub(super) type Window = (Bound<Duration>, Bound<Duration>);

impl Zoom {
    pub(super) fn is_given(self) -> bool {
        self.from.or(self.to).is_some()
    }

    pub(super) fn window(self, makespan: Duration) -> Result<Window, Error> {
        use Bound::{Included, Unbounded};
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
