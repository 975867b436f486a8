//! Expands each argument from the environment: `cargo run --example expand -- '${USER:-nobody}'`.

fn main() -> Result<(), mcp_interp::Error> {
    let mut texts: Vec<String> = std::env::args().skip(1).collect();
    if texts.is_empty() {
        texts.push("Data is in ${DATA_DIR:-${HOME:-.}/data}; $${THIS} is only text.".to_owned());
    }
    for text in &texts {
        println!("{}", mcp_interp::expand(text, |key| std::env::var(key.variable()?).ok())?);
    }
    Ok(())
}
