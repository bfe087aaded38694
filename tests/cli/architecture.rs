//! The source keeps the order that `docs/architecture.md` gives it.

use std::fs;
use std::path::Path;

use regex::Regex;
use walkdir::WalkDir;

/// The modules in the table's first column, from the top.
fn layers(root: &Path) -> Vec<String> {
    let page = fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let rows = page
        .lines()
        .skip_while(|line| !line.starts_with("| in `src/`"))
        .skip(2)
        .take_while(|line| line.starts_with('|'));

    rows.flat_map(|row| row.split('|').nth(1).unwrap().split(','))
        .map(|name| name.trim().trim_matches('`').to_owned())
        .collect()
}

/// The top-level modules that a file names, as `crate::name` or in `crate::{name, name}`.
fn imports(source: &str) -> Vec<String> {
    let path = Regex::new(r"\bcrate::(?:\{([^}]*)\}|(\w+))").unwrap();
    let mut names = Vec::new();

    for found in path.captures_iter(source) {
        let listed = found.get(1).or(found.get(2)).unwrap().as_str();
        let first_parts = listed
            .split(',')
            .filter_map(|item| item.trim().split("::").next());
        names.extend(
            first_parts
                .filter(|name| !name.is_empty())
                .map(str::to_owned),
        );
    }
    names
}

#[test]
fn imports_point_down_the_table() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let layers = layers(root);
    let rank = |name: &str| {
        let found = layers.iter().position(|layer| layer == name);
        found.unwrap_or_else(|| panic!("docs/architecture.md does not list `{name}`"))
    };

    let mut upward = Vec::new();
    for entry in WalkDir::new(root.join("src")) {
        let path = entry.unwrap().into_path();
        let inside = path
            .strip_prefix(root.join("src"))
            .unwrap()
            .with_extension("");
        let Some(module) = inside.iter().next().and_then(|part| part.to_str()) else {
            continue;
        };
        if path.extension() != Some("rs".as_ref()) || ["lib", "main"].contains(&module) {
            continue;
        }

        for name in imports(&fs::read_to_string(&path).unwrap()) {
            if rank(&name) < rank(module) {
                upward.push(format!("{} imports {name}", inside.display()));
            }
        }
    }

    assert_eq!(upward, Vec::<String>::new());
}
