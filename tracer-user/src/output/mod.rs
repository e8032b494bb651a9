//! `Report` to text or JSON. Nothing is computed here.

mod inert;
mod json;
mod text;

pub use inert::inert;
pub use json::render as json;
pub use text::{Style, render as text};
