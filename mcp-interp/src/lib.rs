//! Placeholder expansion for configuration values: parse once, render often.
