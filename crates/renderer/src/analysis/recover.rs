//! Reads on past a syntax error, so that one slip does not make all of a template unknown.

use nsconfig_api::TemplateEngine;

use super::shape::UNKNOWN;

pub(super) const MAX_REPAIRS: usize = 16;

/// `source` with a stand-in for the tag in which the parser stopped.
pub(super) fn repaired(engine: TemplateEngine, source: &str, offset: usize) -> Option<String> {
    let before = &source[..source.floor_char_boundary(offset + 2)];
    let start = match engine {
        TemplateEngine::Go => before.rfind("{{")?,
        TemplateEngine::Jinja => before.rfind("{{").max(before.rfind("{%"))?,
    };
    let line = source[start..].lines().next()?;
    let closer = if line.starts_with("{%") { "%}" } else { "}}" };
    let tag = line.find(closer).map_or(line, |end| &line[..end + 2]);
    let keyword = tag[2..].trim_start_matches(['-', ' ']).split(' ').next()?;
    let (stand_in, end) = match (engine, keyword) {
        (TemplateEngine::Go, "if" | "with") => ("{{ with .x }}", "{{ end }}"),
        (TemplateEngine::Go, "range") => ("{{ range .x }}", "{{ end }}"),
        (TemplateEngine::Go, "end") => ("", ""),
        (TemplateEngine::Jinja, "if") => ("{% if true %}", "{% endif %}"),
        (TemplateEngine::Jinja, "elif") => ("{% elif true %}", "{% endif %}"),
        _ => (UNKNOWN, ""),
    };
    // A tag that is sound by now lacks its end.
    Some(match tag == stand_in {
        true => format!("{source}{end}"),
        false => [&source[..start], stand_in, &source[start + tag.len()..]].concat(),
    })
}
