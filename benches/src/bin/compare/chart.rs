//! The ratios as bars on a logarithmic axis, each with a mark at its target.

use crate::report::Comparison;

const WIDTH: usize = 760;
const TOP: usize = 56;
const ROW: usize = 36;
const MET: &str = "#2b7bba";
const MISSED: &str = "#d9822b";

fn x(ratio: f64) -> f64 {
    (330.0 + 125.0 * ratio.clamp(0.1, 1000.0).log10()).round()
}

pub(crate) fn svg(comparisons: &[Comparison]) -> String {
    let bottom = TOP + ROW * comparisons.len();
    let (height, labels) = (bottom + 32, bottom + 18);
    let grid = [0.1, 1.0, 10.0, 100.0, 1000.0].map(|ratio| {
        let x = x(ratio);
        format!(
            r##"<path d="M{x} {TOP}V{bottom}" stroke="#ccc"/>
<text x="{x}" y="{labels}" text-anchor="middle" fill="#555">{ratio}x</text>
"##
        )
    });
    let bars = comparisons.iter().enumerate().map(|(index, found)| bar(found, TOP + ROW * index));
    let body: String = grid.into_iter().chain(bars).collect();
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12">
<rect width="{WIDTH}" height="{height}" fill="#fff"/>
<text x="16" y="24" font-size="15" font-weight="bold">Speed of mcp-host, as a multiple of each peer's</text>
<text x="16" y="42" fill="#555">The black mark is the target. Blue bars meet it and orange bars miss it. The axis is logarithmic.</text>
{body}</svg>
"##
    )
}

fn bar(found: &Comparison, top: usize) -> String {
    let Comparison { key, peer, ratio, target } = found;
    let (start, end, mark) = (x(0.1), x(*ratio), x(*target));
    let colour = if found.is_met() { MET } else { MISSED };
    let decimals = usize::from(*ratio < 10.0) * 2;
    format!(
        r##"<g transform="translate(0 {top})">
<text x="16" y="16">{key}</text><text x="16" y="30" font-size="11" fill="#555">{peer}</text>
<path d="M{start} 18H{end}" stroke="{colour}" stroke-width="18"/>
<path d="M{mark} 5V31" stroke="#000" stroke-width="2"/>
<text x="{}" y="22">{ratio:.decimals$}x</text>
</g>
"##,
        end.max(mark) + 6.0
    )
}
