//! What a user may choose of a chart, and the layout that follows from it.

use super::Drawing;
use super::font::EM;
use super::length::{Length, LengthUnit};
use super::scene::Scene;
use crate::input::{Error, printable};
use crate::lanes::categories::ColorBy;
use crate::lanes::choice::{LaneKey, choose};

const LONGEST: Length = Length::new(48.0, LengthUnit::In);
const FONT_SIZES: [Length; 2] =
    [Length::new(4.0, LengthUnit::Pt), Length::new(36.0, LengthUnit::Pt)];
/// In ems. Less has no room for names beside an axis.
const LEAST_WIDTH: f64 = 16.0;

/// The size and the contents of a [`Chart`](super::Chart). By default it suits a screen.
///
/// ```
/// use cmdsim::{Chart, ChartStyle, ColorBy, Scenario};
///
/// let trace = Scenario::load("scenarios/blur.ron")?.run()?;
/// let column = ChartStyle::default().width("3.33in".parse()?).without_title().color_by(ColorBy::Label);
/// let pdf = Chart::timeline(&trace, ..).with_style(&column)?.to_pdf();
/// assert!(pdf.starts_with(b"%PDF"));
/// # Ok::<(), cmdsim::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ChartStyle {
    pub(crate) width: Option<Length>,
    pub(crate) height: Option<Length>,
    pub(crate) font_size: Option<Length>,
    pub(crate) no_title: bool,
    pub(crate) lanes: Vec<String>,
    pub(crate) color_by: Option<ColorBy>,
    pub(crate) log_x: Option<bool>,
    pub(crate) log_y: Option<bool>,
    pub(crate) x_label: Option<String>,
    pub(crate) y_label: Option<String>,
}

impl ChartStyle {
    /// Exactly this wide.
    pub fn width(self, width: Length) -> Self {
        Self { width: Some(width), ..self }
    }

    /// Exactly this high, and not as high as its contents like.
    pub fn height(self, height: Length) -> Self {
        Self { height: Some(height), ..self }
    }

    /// The size of all text but the title. It is 9 pt otherwise, or 8 pt in a chart under 7.5 in wide.
    pub fn font_size(self, size: Length) -> Self {
        Self { font_size: Some(size), ..self }
    }

    /// Without the title and the lines under it, which a paper has in its caption.
    pub fn without_title(self) -> Self {
        Self { no_title: true, ..self }
    }

    /// Only these lanes, curves or rows. Each is a kind such as `host` or `queues`, a name, or a regular expression.
    pub fn lanes(self, lanes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { lanes: lanes.into_iter().map(Into::into).collect(), ..self }
    }

    /// What decides the colour of a command.
    pub fn color_by(self, by: ColorBy) -> Self {
        Self { color_by: Some(by), ..self }
    }

    /// Whether a plot's x axis is logarithmic. Otherwise its values decide.
    pub fn log_x(self, is_log: bool) -> Self {
        Self { log_x: Some(is_log), ..self }
    }

    /// Whether a plot's y axis is logarithmic. A distribution then shows its tail.
    pub fn log_y(self, is_log: bool) -> Self {
        Self { log_y: Some(is_log), ..self }
    }

    /// The title of a plot's x axis. It replaces the whole title, so it should name the unit.
    pub fn x_label(self, label: impl Into<String>) -> Self {
        Self { x_label: Some(label.into()), ..self }
    }

    /// The title of a plot's y axis, likewise.
    pub fn y_label(self, label: impl Into<String>) -> Self {
        Self { y_label: Some(label.into()), ..self }
    }

    /// The items that `lanes` chooses by their names; all if it is empty.
    pub(super) fn chosen<'a, T>(
        &self,
        items: &'a [T],
        name: impl Fn(&T) -> &str,
    ) -> Result<Vec<&'a T>, Error> {
        let names: Vec<_> =
            items.iter().map(|item| LaneKey { name: name(item), ..LaneKey::default() }).collect();
        let chosen = choose(&self.lanes, &names)?;
        Ok(items
            .iter()
            .zip(chosen)
            .filter(|&(_, is)| is || self.lanes.is_empty())
            .map(|(item, _)| item)
            .collect())
    }

    /// Refuses sizes that no chart can have.
    pub(crate) fn check(&self) -> Result<(), Error> {
        for (flag, length) in [("--width", self.width), ("--height", self.height)] {
            if let Some(length) = length.filter(|own| own.points() > LONGEST.points()) {
                let limit = Length::from_points(LONGEST.points(), length.unit);
                return Err(Error::limit(format!(
                    "{flag} {length} is too large; the limit is {limit}"
                )));
            }
        }
        let ([least, most], font) = (FONT_SIZES, self.font());
        if !(least.points()..=most.points()).contains(&font.points()) {
            return Err(Error::limit(format!(
                "--font-size {font} is out of range; give {least} to {most}"
            )));
        }
        match self.width.filter(|width| width.points() < LEAST_WIDTH * font.points()) {
            Some(width) => Err(Error::input(format!(
                "--width {width} is too narrow for text of {font}; give at least {}, or a smaller --font-size",
                Length::from_points(LEAST_WIDTH * font.points(), width.unit).rounded_up()
            ))),
            None => Ok(()),
        }
    }

    fn font(&self) -> Length {
        let is_for_paper = self
            .width
            .is_some_and(|width| width.points() < 7.5 * 72.0 && width.unit != LengthUnit::Px);
        self.font_size.unwrap_or(Length::new(if is_for_paper { 8.0 } else { 9.0 }, LengthUnit::Pt))
    }

    /// The chart is drawn once to learn its own height, and again to take up the difference.
    pub(super) fn lay_out(&self, drawing: &dyn Drawing) -> Result<Scene, Error> {
        self.check()?;
        let scale = self.font().points() / EM;
        let width = self.width.unwrap_or(Length::new(drawing.usual_width(), LengthUnit::Px));
        let draw = |spare: f64, is_low: bool| {
            let mut scene = Scene::new(
                width.points() / scale,
                scale,
                self.width.or(self.height).map(|own| own.unit),
            );
            (scene.spare, scene.is_low, scene.has_title) = (spare, is_low, !self.no_title);
            scene.axis_labels = [&self.x_label, &self.y_label]
                .map(|own| Some(printable(own.as_ref()?).into_owned()));
            drawing.draw(&mut scene, self)?;
            let [x, y] = scene.axis_labels.each_ref().map(Option::is_some);
            scene.ignore([("--x-label", x), ("--y-label", y)]);
            Ok::<_, Error>(scene)
        };
        let Some(height) = self.height else {
            return draw(0.0, false).map(|mut scene| {
                scene.height = scene.height.ceil();
                scene
            });
        };
        let (wanted, mut least) = (height.points() / scale, f64::MAX);
        for is_low in [false, true] {
            let mut scene = draw(wanted - draw(0.0, is_low)?.height, is_low)?;
            least = least.min(scene.height);
            if scene.height < wanted + 0.01 {
                scene.height = wanted;
                return Ok(scene);
            }
        }
        Err(Error::input(format!(
            "--height {height} is too low for this chart, which needs {}; or make room with {}--lanes or a smaller --font-size",
            Length::from_points(least * scale, height.unit).rounded_up(),
            if self.no_title { "" } else { "--no-title, " }
        )))
    }
}
