//! The `cmdsim` command.

fn main() -> std::process::ExitCode {
    cmdsim::cli::main()
}
