//! The `cmdsim` command.

#[global_allocator]
static ALLOCATOR: cmdsim::cli::Allocator = cmdsim::cli::Allocator;

fn main() -> std::process::ExitCode {
    cmdsim::cli::main()
}
