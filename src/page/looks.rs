//! The charts' palette, as the script needs it.

use plotters::style::RGBColor;
use serde::Serialize;
use strum::IntoEnumIterator;

use crate::chart::palette::{Fill, Hatch, category_fill, on_dark, symbol_of};
use crate::input::shorten;
use crate::lanes::categories::{Categories, ColorBy};
use crate::lanes::{BarRole, Lanes};

#[derive(Serialize)]
pub(super) struct Look {
    name: String,
    symbol: &'static str,
    light: [u8; 3],
    dark: [u8; 3],
    hatch: Hatch,
    /// Whether a category's look replaces it.
    is_run: bool,
    /// Whether it must be seen however short it is.
    is_alarm: bool,
}

/// One choice of `--color-by`.
#[derive(Serialize)]
pub(super) struct Colouring {
    by: String,
    /// The last is for the commands in no category.
    looks: Vec<Look>,
    /// For each run and each of its tags.
    positions: Vec<Vec<Option<u8>>>,
}

impl Look {
    fn new(
        name: String,
        symbol: &'static str,
        Fill(colour, hatch): Fill,
        role: Option<BarRole>,
    ) -> Self {
        let [light, dark] = [colour, on_dark(colour)].map(|RGBColor(r, g, b)| [r, g, b]);
        Self {
            name,
            symbol,
            light,
            dark,
            hatch,
            is_run: role.is_some_and(BarRole::is_run),
            is_alarm: role.is_some_and(BarRole::is_alarm),
        }
    }

    pub fn of_roles() -> Vec<Self> {
        let look = |role: BarRole| {
            Self::new(role.to_string(), symbol_of(role).into(), symbol_of(role).fill(), Some(role))
        };
        BarRole::iter().map(look).collect()
    }
}

impl Colouring {
    /// Those that tell any commands apart, and the one that was asked for.
    pub fn all(runs: &[&Lanes], asked: ColorBy) -> Vec<Self> {
        let colouring = |by| {
            let Categories { names, rest, positions } =
                Categories::new(runs, by).filter(|own| own.names.len() > 1 || by == asked)?;
            let named =
                names.into_iter().enumerate().map(|(position, name)| (Some(position), name));
            let looks = named.chain([(None, rest)]).map(|(position, name)| {
                Look::new(shorten(&name, 48), "bar", category_fill(position), None)
            });
            Some(Self { by: by.to_string(), looks: looks.collect(), positions })
        };
        ColorBy::iter().filter_map(colouring).collect()
    }
}
