//! Tests through the public API and the command line. Names cite the rules of docs/semantics.md.

mod bad_input;
mod beignet;
mod cm;
mod command_line;
mod cuda;
mod device;
mod examples;
mod field_reports;
mod observers;
mod opencl;
mod outputs;
mod parboil;
mod properties;
mod published;
mod studies;
mod support;
