//! A bench report as one HTML file that needs no other.

use serde_json::json;
use tierline::measure::Report;

use super::agreement;
use super::divergence::Divergence;

/// Studio's own files draw the tiers' charts, so that the two look alike.
const CHART_STYLES: [&str; 2] = [
    include_str!("../../studio/web/base.css"),
    include_str!("../../studio/web/charts.css"),
];
const CHART_MODULES: [&str; 4] = [
    include_str!("../../studio/web/dom.js"),
    include_str!("../../studio/web/format.js"),
    include_str!("../../studio/web/charts.js"),
    include_str!("../../studio/web/figures.js"),
];
const REPLAY_STYLE: &str = include_str!("web/replay.css");
const REPORT_MODULES: [&str; 3] = [
    include_str!("web/agreement.js"),
    include_str!("web/divergences.js"),
    include_str!("web/report.js"),
];

pub(super) struct Page<'a> {
    pub(super) title: String,
    pub(super) method: &'a str,
    pub(super) report: &'a Report,
    pub(super) divergences: Vec<Divergence>,
}

impl Page<'_> {
    pub(super) fn to_html(&self) -> String {
        let data = json!({
            "title": self.title,
            "method": self.method,
            "report": self.report,
            "caveats": self.caveats(),
            "divergences": self.divergences,
        });
        format!(
            include_str!("web/report.html"),
            style = CHART_STYLES.concat() + REPLAY_STYLE,
            charts = joined(&CHART_MODULES),
            report = joined(&REPORT_MODULES),
            // What a user or a model wrote could otherwise close the element that holds it.
            data = data.to_string().replace('<', "\\u003c"),
        )
    }

    fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        for tier in &self.report.tiers {
            let own = tier.replay.iter().flat_map(agreement::tier_caveats);
            caveats.extend(own.map(|caveat| format!("{}: {caveat}.", tier.id)));
        }
        caveats.extend(self.report.replay.iter().flat_map(agreement::caveats));
        caveats
    }
}

/// Modules as one script. In the right order they need no imports, each of which is one line.
fn joined(modules: &[&str]) -> String {
    let lines = modules
        .iter()
        .flat_map(|module| module.split_inclusive('\n'));
    lines
        .filter(|line| !line.starts_with("import "))
        .map(|line| line.strip_prefix("export ").unwrap_or(line))
        .collect()
}
