//! `tools`, and its `--format`.

use mcp_host::{Provider, Tool};

use super::list;
use crate::args::{Format, ToolsArgs};
use crate::context::Context;
use crate::failure::Outcome;
use crate::ui;

pub(super) fn run(context: &Context, args: &ToolsArgs) -> Outcome {
    let provider = match args.format {
        None => return list::run::<Tool>(context, &args.list, None),
        Some(Format::Openai) => Provider::OpenAi,
        Some(Format::Anthropic) => Provider::Anthropic,
        Some(Format::Gemini) => Provider::Gemini,
    };
    list::run(context, &args.list, Some(&|tools: &[Tool]| ui::json(&provider.tools(tools))))
}
