//! A scene as a file.

mod pdf;
mod plotted;
