//! Values that are drawn once for a run, and so are constants to its expressions.

use std::cell::RefCell;
use std::collections::BTreeMap;

use cmdsim_sim::units::SIZE;
use cmdsim_sim::{Distribution, Duration, stable_hash, stream, uunifast};
use indexmap::IndexMap;

use super::{Dimension, Expr, Operator, Rounding, Scope};

const PART_LIMIT: u64 = 10_000;
/// Plain numbers are drawn in millionths.
const MILLION: u64 = 1_000_000;

#[derive(Debug, Default)]
pub(crate) struct Draws {
    seed: u64,
    laws: IndexMap<String, Law>,
    /// Those that have been asked for, by the position of their law and their own index, as text.
    used: RefCell<BTreeMap<(usize, Option<u64>), String>>,
}

#[derive(Debug)]
pub(crate) enum Law {
    /// A nanosecond of it stands for a byte, or for a millionth.
    Independent(Distribution, Dimension),
    /// UUniFast's, in millionths.
    Parts(Vec<u64>),
}

impl Law {
    pub fn parse(draw: &str, text: &str, scope: Scope<'_>) -> Result<Self, String> {
        let call = text
            .split_once('(')
            .and_then(|(name, rest)| Some((name.trim(), rest.trim_end().strip_suffix(')')?)));
        let (name, list) = call.ok_or_else(|| format!("{text:?} is not a distribution, such as uniform(1ms, 2ms) or uunifast(5, 0.8); a fixed value is a parameter"))?;
        let arguments =
            list.split(',').map(|own| Expr::parse(own, scope)).collect::<Result<Vec<_>, _>>()?;
        let dimension = arguments[0].dimension.clone()?;
        let span = |own: &Expr| {
            let scale = match dimension {
                Dimension::Time => 1,
                Dimension::Size => 1_000,
                Dimension::Number => 1_000 * MILLION,
            };
            let ps = own.clone().times(Expr::constant(scale, Dimension::Number)).whole(
                dimension,
                Rounding::Nearest,
                &[],
            )?;
            ps.try_into().ok().map(Duration::from_ps).filter(|&span| span <= Duration::LIMIT)
        };
        let spans = arguments.iter().map(span).collect::<Option<Vec<_>>>();
        let spans = spans.ok_or_else(|| format!("the values in {text:?} must be all times, all sizes or all plain numbers, and none negative or huge"))?;
        match (name, dimension, &spans[..]) {
            ("uunifast", Dimension::Number, &[count, total])
                if count.as_ns() % MILLION == 0
                    && (1..=PART_LIMIT).contains(&(count.as_ns() / MILLION)) =>
            {
                Ok(Self::Parts(uunifast(
                    (count.as_ns() / MILLION) as usize,
                    total.as_ns(),
                    &mut scope.draws.stream(draw, 0),
                )))
            }
            ("uunifast", ..) => Err(
                "write uunifast(count, total), with 1 to 10,000 parts, such as uunifast(5, 0.8)"
                    .to_owned(),
            ),
            _ => Distribution::named(name, &spans)
                .map(|own| Self::Independent(own, dimension))
                .map_err(|cause| format!("{text:?} {cause}")),
        }
    }
}

impl Draws {
    pub fn new(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }

    pub fn names(&self) -> impl Iterator<Item = &String> + Clone {
        self.laws.keys()
    }

    /// Each name and index has its own, so that no draw disturbs another.
    fn stream(&self, name: &str, index: u64) -> impl rand::Rng + use<> {
        stream(self.seed, stable_hash("draws\0".bytes().chain(name.bytes())), index)
    }

    pub fn has(&self, name: &str) -> bool {
        self.laws.contains_key(name)
    }

    pub fn add(&mut self, name: &str, law: Law) {
        self.laws.insert(name.to_owned(), law);
    }

    /// `name`, which it must have, or `name[index]`.
    pub(super) fn get(&self, name: &str, index: Option<u64>) -> Result<Expr, String> {
        let (position, _, law) = self.laws.get_full(name).expect("the name is a draw's");
        let millionths = |count| {
            Expr::binary(
                Operator::Divide,
                Expr::constant(count, Dimension::Number),
                Expr::constant(MILLION, Dimension::Number),
            )
        };
        let (value, text) = match law {
            Law::Independent(distribution, dimension) => {
                let span = distribution.sample(&mut self.stream(name, index.unwrap_or(0)));
                match dimension {
                    Dimension::Time => (Expr::constant(span.as_ps(), *dimension), span.exact()),
                    Dimension::Size => (
                        Expr::constant(span.as_ns().min(SIZE.limit), *dimension),
                        format!("{}B", span.as_ns()),
                    ),
                    Dimension::Number => {
                        (millionths(span.as_ns()), millionths(span.as_ns()).spell(false, &[])?)
                    }
                }
            }
            Law::Parts(parts) => {
                let part = index.and_then(|index| parts.get(index as usize));
                let part = part.ok_or_else(|| {
                    format!(
                        "{name:?} has the parts {name}[0] to {name}[{}]; name one of them",
                        parts.len() - 1
                    )
                })?;
                (millionths(*part), millionths(*part).spell(false, &[])?)
            }
        };
        self.used.borrow_mut().insert((position, index), text);
        Ok(value)
    }

    /// Each value that was used, by the name that it was used under; `None` if there are no draws.
    pub fn into_used(self) -> Option<Vec<(String, String)>> {
        let used = self.used.into_inner().into_iter().map(|((position, index), value)| {
            let name = self.laws.keys()[position].clone();
            (index.map_or(name.clone(), |index| format!("{name}[{index}]")), value)
        });
        (!self.laws.is_empty()).then(|| used.collect())
    }
}
