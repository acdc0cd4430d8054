//! A file as it was read, and the scenario that options make of it.

use std::path::Path;
use std::sync::Arc;

use super::replay::{HOST_BOUND_WARNING, ReplayReport, ReplayedImport};
use super::{Audience, Notice, Options};
use crate::input::{Content, Error, Source, Stream};
use crate::scenario::Scenario;
use crate::study::explore::Witness;
use crate::trace::Trace;
use crate::whatif::WhatIf;

/// It can be [loaded](Options::load) any number of times.
#[derive(Clone)]
pub struct Input {
    pub(super) name: String,
    pub(super) contents: Contents,
}

#[derive(Clone)]
pub(super) enum Contents {
    Scenario(Arc<Source>),
    Witness(Arc<Source>),
    /// Of results or measurements.
    Table(Arc<Source>),
    Trace(Box<ReplayedImport>),
}

impl Input {
    /// Of the options, only those that choose a part of a profiler trace count here.
    pub fn open(path: &Path, options: &Options) -> Result<Self, Error> {
        Self::read(Stream::open_file_or_folder(path)?, options)
    }

    pub(crate) fn read(stream: Stream, options: &Options) -> Result<Self, Error> {
        let name = stream.name.clone();
        let contents = match stream.content() {
            Content::Csv => Contents::Table(stream.into_source()?.into()),
            Content::Ron | Content::Program => return Ok(Self::of_ron(stream.into_source()?)),
            Content::Json | Content::Sqlite | Content::NsysReport | Content::Folder => {
                Contents::Trace(options.part.import(stream)?.into())
            }
        };
        Ok(Self { name, contents })
    }

    /// A scenario that came from no file.
    pub fn of_text(text: &str) -> Self {
        Self::of_ron(Source::of_text("scenario", text))
    }

    fn of_ron(source: Source) -> Self {
        let kind = if Witness::is_in(&source) { Contents::Witness } else { Contents::Scenario };
        Self { name: source.name.clone(), contents: kind(source.into()) }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// As RON, unless it is a table.
    pub fn text(&self) -> &str {
        match &self.contents {
            Contents::Scenario(own) | Contents::Witness(own) | Contents::Table(own) => &own.text,
            Contents::Trace(replay) => replay.scenario.text(),
        }
    }
}

/// A scenario before its what-ifs.
#[derive(Clone)]
pub struct Loaded {
    pub(super) scenario: Scenario,
    pub(super) what_ifs: Vec<WhatIf>,
    pub(super) replay: Option<Arc<ReplayReport>>,
    /// The scenario's run, if that is the one that its import made.
    pub(super) replayed: Option<Arc<Trace>>,
    /// Whether [`HOST_BOUND_WARNING`] applies.
    pub(super) overstates_host_gains: bool,
}

impl Loaded {
    /// Applies the what-ifs, and says what they could not change.
    pub fn with_what_ifs(&self, audience: Audience<'_>) -> Result<Scenario, Error> {
        let changed = self.scenario.with_what_ifs(&self.what_ifs)?;
        for what_if in &self.what_ifs {
            for warning in what_if.warnings(&self.scenario) {
                audience(Notice::detailed_warning(format!("{what_if}: {warning}")));
            }
        }
        Ok(changed)
    }

    /// With its what-ifs, and to run as the witness says.
    pub fn following(self, witness: &Witness) -> Result<Self, Error> {
        let scenario = self.scenario.with_what_ifs(&self.what_ifs)?.with_witness(witness)?;
        Ok(Self { scenario, what_ifs: Vec::new(), replayed: None, ..self })
    }

    /// What a page's reader must know too, who has not seen the terminal.
    pub(super) fn caveats(&self) -> Vec<String> {
        let host = self.overstates_host_gains.then(|| HOST_BOUND_WARNING.to_owned());
        self.replay.iter().flat_map(|replay| replay.caveats()).chain(host).collect()
    }
}
