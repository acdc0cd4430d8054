//! Tests through the public API and the command line.

mod accuracy;
mod advice;
mod bad_input;
mod beignet;
mod cm;
mod command_line;
mod compatibility;
mod cuda;
mod device;
mod examples;
mod expressions;
mod field_reports;
mod layers;
mod manual;
mod observers;
mod opencl;
mod outputs;
mod parboil;
mod properties;
mod published;
mod replay;
mod scale;
mod studies;
mod support;
mod sweeps;
