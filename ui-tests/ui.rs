//! Programs that must not compile, each with a twin that must. Refresh with `TRYBUILD=overwrite`.

use std::fs;
use std::path::Path;

/// Each capability error, and the model that its first line must name.
const CULPRITS: [(&str, &str); 16] = [
    ("text_only_first", "TextOnly<Tiny>"),
    ("text_only_in_the_middle", "TextOnly<Tiny>"),
    ("text_only_last", "TextOnly<Tiny>"),
    ("custom_model", "TextOnly<HouseModel>"),
    ("custom_adapter", "TextOnly<Canned>"),
    ("deliverable", "TextOnly<Tiny>"),
    ("schema_only_with_a_tool", "SchemaOnly<Small>"),
    ("schema_only_pushed", "SchemaOnly<Small>"),
    ("text_only_after_schema_only", "TextOnly<Tiny>"),
    ("forced_deliverable", "UnforcedTools<ClaudeOpus55>"),
    ("host_without_forcing", "UnforcedTools<GroqGptOss120b>"),
    ("manual_thinking", "UnforcedTools<ClaudeHaiku45>"),
    ("blind_first_tier", "GroqGptOss120b"),
    ("blind_fallback", "GroqGptOss120b"),
    ("tier_without_pdfs", "MistralSmall"),
    ("dynamic_chain", "Dynamic"),
];

#[test]
fn programs_compile_only_when_their_chains_are_capable() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("fail/*.rs");
    cases.pass("pass/*.rs");
}

#[test]
fn each_capability_error_is_one_short_error_that_names_its_culprit() {
    for (case, culprit) in CULPRITS {
        let error = fs::read_to_string(format!("fail/{case}.stderr")).unwrap();
        assert!(error.lines().next().unwrap().contains(culprit), "{error}");
        assert!(error.lines().count() <= 30, "{error}");
        assert_eq!(
            error
                .lines()
                .filter(|line| line.starts_with("error"))
                .count(),
            1,
            "{error}"
        );
    }
}

#[test]
fn every_failure_has_a_passing_twin() {
    for case in fs::read_dir("fail").unwrap() {
        let twin = Path::new("pass")
            .join(case.unwrap().file_name())
            .with_extension("rs");
        assert!(twin.exists(), "{} is missing", twin.display());
    }
}
