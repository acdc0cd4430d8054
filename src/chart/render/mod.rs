//! A scene as a file.

mod pdf;
mod svg_png;
