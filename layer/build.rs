//! Compiles this crate a second time, as the shared library that it carries. `cargo install` installs only programs.

use std::env::{var, var_os};
use std::error::Error;
use std::path::Path;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-check-cfg=cfg(shared_library)");
    let (library, target) = (Path::new(&var("OUT_DIR")?).join("layer.so"), var("TARGET")?);
    if !target.contains("-linux-gnu") {
        return Ok(std::fs::write(library, [])?);
    }
    let mut rustc = Command::new(var("RUSTC")?);
    rustc
        .args(["src/lib.rs", "--edition=2024", "--crate-type=cdylib", "--crate-name=cmdsim_layer"])
        .args(["--cfg=shared_library", "--cap-lints=allow", "--target", &target])
        .args(["-Copt-level=3", "-Clto", "-Cstrip=symbols"])
        // Its thread and its exit handler outlive a loader that unloads its layers.
        .arg("-Clink-arg=-Wl,-z,nodelete")
        .arg("-o")
        .arg(library);
    if let Some(linker) = var_os("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={}", linker.display()));
    }
    if rustc.status()?.success() { Ok(()) } else { Err("the OpenCL layer did not compile".into()) }
}
