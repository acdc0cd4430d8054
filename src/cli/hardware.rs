//! Choosing a real device.

use crate::backends::{Backend, Hardware};
use crate::input::{Error, ErrorKind};

pub(super) const BACKENDS: [Backend; 2] = [Backend::Cuda, Backend::OpenCl];

#[derive(Clone, Copy, Debug, clap::Args)]
pub(super) struct HardwareChoice {
    /// cuda or opencl; by default the first that has a device
    #[arg(long, value_parser = backend)]
    backend: Option<Backend>,
    /// Which of the back end's devices, as `cmdsim devices` numbers them
    #[arg(long, value_name = "N", default_value_t = 0)]
    gpu: usize,
}

fn backend(name: &str) -> Result<Backend, &'static str> {
    BACKENDS
        .into_iter()
        .find(|backend| backend.to_string().eq_ignore_ascii_case(name))
        .ok_or("choose cuda or opencl")
}

impl HardwareChoice {
    pub fn find(self) -> Result<Hardware, Error> {
        let mut missing = Vec::new();
        for backend in BACKENDS
            .into_iter()
            .filter(|&backend| self.backend.is_none_or(|chosen| chosen == backend))
        {
            match Hardware::find(backend) {
                Ok(found) => {
                    let absent = || {
                        Error::input(format!(
                            "{backend} has no device {}; `cmdsim devices` lists them",
                            self.gpu
                        ))
                    };
                    return found.into_iter().nth(self.gpu).ok_or_else(absent);
                }
                Err(error) => missing.extend_from_slice(error.diagnostics()),
            }
        }
        Err(Error::new(ErrorKind::Hardware, missing))
    }
}
